"""Each export goes to its real consumer, through the very commands that profctl prints."""
import gzip
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support import ARCHITECTURES, Profctl, llvm_tool, need, run
from support.environment import PROGRAMS_DIR
from support.exports import Exported, functions_of, refusal
from support.product import FREQUENCY_HZ
from support.trace import Mode

RELOCATIONS = "-Wl,--emit-relocs"
BOTH_MODES = pytest.mark.parametrize("mode", [Mode.SAMPLED, Mode.IP], ids=["branches", "ip"])

pytestmark = pytest.mark.usefixtures("build_dir")


def llvm_folder(version, tool):
    return need(f"/usr/lib/llvm-{version}/bin/{tool}").parent


def profiled_functions(log):
    """According to the last command."""
    return int(re.findall(r"(\d+) out of \d+ functions in the binary .* have non-empty execution profile", log)[-1])


def source_of(program, function):
    address = hex(functions_of(program)[function][0])
    return run([llvm_tool("llvm-symbolizer"), "--obj", program, address]).stdout.split()[-1].split(":")[0]


def fdata(path):
    """The count of each line, by the rest of it."""
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines() if not line.startswith("no_lbr"))
    return {place: int(count) for place, count in lines}


@BOTH_MODES
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bolt_gets_what_perf2bolt_makes_of_the_recording(compile_program, trace, tmp_path, architecture, mode):
    program = compile_program("branchy.c", RELOCATIONS, "-fuse-ld=lld", compiler=llvm_tool("clang"),
                              architecture=architecture)
    traced = trace(program, mode=mode)
    exported = Exported(traced.perf_data, tmp_path, "bolt", "--binary", program)
    assert profiled_functions(exported.consume()) >= 4
    assert "relocations" not in exported.warnings
    assert trace(tmp_path / "branchy.bolted", mode=Mode.IP).stdout == traced.stdout

    run([llvm_tool("perf2bolt"), program, "-p", traced.perf_data, "-o", tmp_path / "theirs",
         *(["-ba"] if mode == Mode.IP else [])], timeout=60, max_file_bytes=16 << 20)
    ours, theirs = fdata(tmp_path / "the profile.fdata"), fdata(tmp_path / "theirs")
    assert len(theirs) > 30
    assert ours == pytest.approx(theirs, rel=0.03)
    # Only the edge out of a call, into a block that jumps lead to as well, is an estimate.
    assert sum(ours[place] != theirs[place] for place in theirs) <= (0 if mode == Mode.IP else 2)


@pytest.mark.sanitize
def test_bolt_without_relocations_still_orders_blocks(compile_program, trace, tmp_path):
    program = compile_program("branchy.c")
    traced = trace(program)
    exported = Exported(traced.perf_data, tmp_path, "bolt", "--binary", program)
    assert "--emit-relocs" in exported.warnings
    assert profiled_functions(exported.consume()) >= 4
    assert run([tmp_path / "branchy.bolted"]).stdout == traced.stdout


def test_bolt_from_a_stripped_binary_and_then_from_its_own_output(compile_program, trace, tmp_path):
    program = compile_program("branchy.c", RELOCATIONS)
    run([need("strip"), program, "-o", tmp_path / "app"])
    traced = trace(tmp_path / "app")
    exported = Exported(traced.perf_data, tmp_path, "bolt", "--binary", tmp_path / "app")
    assert "UNSTRIPPED" in exported.warnings
    assert profiled_functions(exported.consume(UNSTRIPPED=program)) >= 4

    again = tmp_path / "again"
    again.mkdir()
    exported = Exported(trace(tmp_path / "app.bolted").perf_data, again, "bolt", "--binary", tmp_path / "app.bolted")
    assert profiled_functions(exported.consume()) >= 4
    assert run([again / "app.bolted.bolted"]).stdout == traced.stdout


@pytest.mark.parametrize("version, debug, mode", [(19, "-g", Mode.SAMPLED), (19, "-g", Mode.IP), (22, "-gz", Mode.IP)])
def test_two_rounds_of_bolt_move_functions_and_keep_dwarf(compile_program, trace, tmp_path, version, debug, mode):
    tools = llvm_folder(version, "llvm-bolt")
    program = original = Path(shutil.copy(compile_program("branchy.c", RELOCATIONS, "-g", debug), tmp_path / "app"))
    hottest = []
    for name in ("first", "second"):
        (folder := tmp_path / name).mkdir()
        traced = trace(program, mode=mode)
        exported = Exported(traced.perf_data, folder, "bolt", "--binary", program)
        log = exported.consume(tools, ORIGINAL=original)
        assert profiled_functions(log) >= 4 and "profile is empty" not in log
        program = folder / f"{program.name}.bolted"
        assert run([program]).stdout == traced.stdout
        assert "__hot_start" in log and "-reorder-functions" in exported.reply["commands"][-1]
        assert source_of(program, "collatz") == str(PROGRAMS_DIR / "branchy.c")
        lines = (folder / "the profile.fdata").read_text().splitlines()
        hottest.append({line.split()[1].split("/")[0] for line in lines if line.startswith("1 ")})
    assert {"collatz", "interpret"} <= hottest[0] & hottest[1]


@pytest.mark.parametrize("version", [14, 19, 22])
def test_each_clang_takes_a_profile_of_ip_samples(compile_program, trace, tmp_path, version):
    tools = llvm_folder(version, "clang")
    program = compile_program("branchy.c", "-g", "-fdebug-info-for-profiling", compiler=tools / "clang")
    exported = Exported(trace(program, mode=Mode.IP).perf_data, tmp_path, "llvm-sample", "--binary", program)
    log = exported.consume(tools, SOURCES=f"-Werror -Rpass-analysis=sample-profile {PROGRAMS_DIR / 'branchy.c'}")
    assert len(re.findall(r"Applied [1-9]\d* samples", log)) > 10
    assert ".debug_info" in run([need("readelf"), "-SW", tmp_path / "branchy.o"]).stdout


def test_bolt_output_without_a_way_back_is_refused(compile_program, trace, tmp_path):
    run([llvm_tool("llvm-bolt"), compile_program("branchy.c", RELOCATIONS), "-o", tmp_path / "app"], timeout=60)
    assert "--enable-bat" in refusal(trace(tmp_path / "app"), tmp_path, "bolt")


@pytest.mark.parametrize("flags, mode", [("-pie", Mode.SAMPLED), ("-no-pie", Mode.IP), ("-fuse-ld=lld -gz", Mode.IP)])
def test_gcc_takes_what_create_gcov_makes(compile_program, trace, tmp_path, flags, mode):
    need("create_gcov")
    program = compile_program("branchy.c", "-g", "-gdwarf-4", *flags.split())
    traced = trace(program, mode=mode)
    exported = Exported(traced.perf_data, tmp_path, "autofdo", "--binary", program)
    assert "DWARF" not in exported.warnings
    exported.consume(SOURCES=f"{PROGRAMS_DIR / 'branchy.c'} -fdump-tree-optimized-blocks-details=dump")
    assert run([tmp_path / "a.out"]).stdout == traced.stdout

    parts = re.split(r"^;; Function (\w+)", (tmp_path / "dump").read_text(), flags=re.M)
    hottest_block = {name: max(map(int, re.findall(r"count:? (\d+) \(auto FDO[,)]", body)), default=0)
                     for name, body in zip(parts[1::2], parts[2::2])}
    assert min(hottest_block["collatz"], hottest_block["interpret"]) > 10
    assert hottest_block["main"] < hottest_block["collatz"] / 10

    # What is already in GCC 12's form, as a later create_gcov writes it, is left alone.
    mended = (tmp_path / "the profile.afdo").read_bytes()
    run(["sh", "-ec", exported.reply["commands"][-2]])
    assert (tmp_path / "the profile.afdo").read_bytes() == mended


def test_autofdo_names_what_would_defeat_create_gcov(compile_program, trace, tmp_path):
    program = compile_program("branchy.c", "-g", "-gdwarf-5")
    assert "-gdwarf-4" in Exported(trace(program).perf_data, tmp_path, "autofdo", "--binary", program).warnings


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.sanitize
def test_a_later_create_gcov_is_given_file_offsets(compile_program, tmp_path, linker):
    """Debian has no later one. A script stands in for it, and objdump knows the offset."""
    program = compile_program("branchy.c", "-g", "-gdwarf-4", f"-fuse-ld={linker}")
    listing = run([need("objdump"), "-F", "--disassemble=collatz", program]).stdout
    address, offset = re.search(r"^(\w+) <collatz> \(File Offset: 0x(\w+)\)", listing, re.M).groups()
    assert (int(address, 16) != int(offset, 16)) == (linker == "lld")
    (tmp_path / "samples").write_text(f"S {address} 500\n")
    ctl = Profctl("--db", tmp_path / "profd.db")
    ctl.run("import", tmp_path / "samples", "--binary", program)
    (tmp_path / "create_gcov").write_text('#!/bin/sh\nfor a; do case $a in --profile=*) cat "${a#*=}";; esac; done\n')
    (tmp_path / "create_gcov").chmod(0o755)
    exported = Exported(ctl, tmp_path, "autofdo")
    del exported.reply["commands"][-2:]
    assert exported.consume(tmp_path) == f"0\n1\n{offset}:500\n0\n"


def test_commands_reach_files_whose_names_are_not_text(compile_program, tmp_path):
    program = Path(shutil.copy(compile_program("branchy.c", RELOCATIONS), tmp_path / "it's \udcff\x1b1%s"))
    (tmp_path / "samples").write_text(f"S {functions_of(program)['collatz'][0]:x} 500\n")
    ctl = Profctl("--db", tmp_path / "profd.db")
    ctl.run("import", tmp_path / "samples", "--binary", program)
    exported = Exported(ctl, tmp_path, "bolt")
    assert all(command.isprintable() for command in exported.reply["commands"])
    exported.consume()
    assert Path(f"{program}.bolted").exists()


@pytest.mark.parametrize("format_name, flag, period, cause", [("autofdo", "-g0", 101, "no DWARF"),
                                                              ("autofdo", "-gdwarf-4", 40000, "more than 10 samples"),
                                                              ("symbol-order", "-s", 101, "unstripped")])
def test_a_useless_file_is_not_written(compile_program, trace, tmp_path, format_name, flag, period, cause):
    traced = trace(compile_program("branchy.c", flag), mode=Mode.IP, period=period)
    assert cause in refusal(traced, tmp_path, format_name)


def pages_of(names, functions):
    return len({(functions[name][0] + byte) // 4096 for name in names for byte in range(functions[name][1])})


def test_lld_moves_the_functions_and_saves_the_pages(compile_program, trace, tmp_path):
    program = compile_program("long_tail.c", "-O1", "-g", "-ffunction-sections", "-fuse-ld=lld")
    exported = Exported(trace(program, 3000).perf_data, tmp_path, "symbol-order", "--binary", program)
    assert "-ffunction-sections" not in exported.warnings
    assert exported.consume(SOURCES=f"-O1 {PROGRAMS_DIR / 'long_tail.c'}") == ""

    assert source_of(tmp_path / "a.out", "main") == str(PROGRAMS_DIR / "long_tail.c")
    names, after = exported.file.read_text().splitlines(), functions_of(tmp_path / "a.out")
    steps = [name for name in names if name.startswith("step_")]
    assert len(steps) > 10 and steps[0] == "step_000"
    assert sorted((name for name in after if name.startswith("step_")), key=after.get)[:len(steps)] == steps
    details = exported.reply["details"]
    assert details["pages_before"] == pages_of(names, functions_of(program))
    # The first need not start a page.
    assert 0 <= pages_of(names, after) - details["pages_after"] <= 1
    assert details["pages_after"] < details["pages_before"]


HOSTILE = {"collatz": "two\nlines", "fibonacci": "#comment", "compare": " padded\udcff\x1b[31m"}


@pytest.fixture
def hostile(compile_program, tmp_path):
    renames = (f"--redefine-sym={old}={new}" for old, new in HOSTILE.items())
    run([need("objcopy"), *renames, compile_program("branchy.c", "-g"), tmp_path / "app"])
    return tmp_path / "app"


@pytest.mark.sanitize
def test_symbol_order_leaves_out_names_that_are_no_line(compile_program, hostile, trace, tmp_path):
    exported = Exported(trace(hostile, mode=Mode.IP).perf_data, tmp_path, "symbol-order", "--binary", hostile)
    names = set(exported.file.read_text().splitlines())
    assert {"interpret", "run_rounds"} <= names <= set(functions_of(compile_program("branchy.c", "-g")))
    assert "3 of the functions" in exported.warnings
    assert "without -ffunction-sections" in exported.warnings


def pprof(exported, *flags):
    result = run([need("go"), "tool", "pprof", *flags, exported.file])
    assert result.stderr == ""
    return result.stdout


def pprof_top(exported, *flags):
    text = pprof(exported, "-top", "-sample_index=0", "-nodefraction=0", "-symbolize=none", *flags)
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +\d+ +\S+% +(.*)", text, re.M)
    return +Counter({name: int(flat) for flat, name in rows})


def assert_agrees_with_top(exported):
    """pprof adds up functions of one name, and calls what has none after its binary."""
    top = exported.ctl.json("top", "--limit", 10000)["functions"]
    named, theirs = Counter(), pprof_top(exported, "-noinlines")
    for function in top:
        if "address" in function:
            named[function["name"].strip()] += function["count"]
    assert len(named) >= 2
    assert {name: count for name, count in theirs.items() if not name.startswith("[")} == named
    assert theirs.total() == sum(function["count"] for function in top)
    return theirs


@BOTH_MODES
def test_pprof_agrees_with_top(hostile, trace, tmp_path, mode):
    exported = Exported(trace(hostile, mode=mode).perf_data, tmp_path, "pprof")
    assert "two\\x0alines" in assert_agrees_with_top(exported)
    assert "interpret" in exported.consume()
    assert b"\xff\x1b" not in gzip.decompress(exported.file.read_bytes())
    mappings = pprof(exported, "-raw").split("Mappings")[1]
    for binary in exported.reply["binaries"]:
        assert f"{binary['path']} {binary['build_id']} [FN]" in mappings


@pytest.mark.sanitize
def test_pprof_has_the_lines_and_inlining_that_llvm_symbolizer_finds(compile_program, trace, tmp_path):
    program = compile_program("branchy.c", "-g", "-Dnoinline=hot")  # lets the compiler inline
    exported = Exported(trace(program, mode=Mode.IP).perf_data, tmp_path, "pprof", "--binary", program)
    locations = re.split(r"^ *\d+: (0x\w+) M=\d+", pprof(exported, "-raw").split("Mappings")[0], flags=re.M)
    ours = [re.findall(r"(\S+) (\S+\.[ch]:\d+)", text) for text in locations[2::2]]
    answers = run([llvm_tool("llvm-symbolizer"), "--obj", program, *locations[1::2]]).stdout.strip().split("\n\n")
    theirs = [re.findall(r"(\S+)\n(/\S+\.[ch]:\d+)", text) for text in answers]
    assert sum(len(frames) > 1 for frames in theirs) > 10
    assert ours == theirs


def test_pprof_of_a_live_process_has_all_its_code_and_its_time(attach, workload, tmp_path):
    process, daemon = attach(workload, "wait work 100 kernel 50 jit work 50")
    process.finish()
    daemon.stop()
    exported = Exported(Profctl("--db", daemon.db), tmp_path, "pprof", "--no-stacks")
    assert assert_agrees_with_top(exported)["[anon]"] > 20
    if exported.reply["basis"]["event"].startswith("cpu-clock"):
        total_ms = float(re.search(r"of ([\d.]+)ms total", pprof(exported, "-top", "-unit=ms"))[1])
        assert total_ms == pytest.approx(exported.reply["basis"]["samples"] * 1000 / FREQUENCY_HZ, rel=0.01)
