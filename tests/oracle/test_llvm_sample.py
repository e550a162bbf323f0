"""The llvm-sample export and its density against llvm-profgen, and in the hands of clang."""
import os
import random
import re
import shutil

import pytest

from support import LLVM_DIR, PROGRAMS_DIR, llvm_tool, need, run
from support.llvm_sample import assert_equals_profgen, export, normalized, profgen, with_clang
from support.product import imported
from support.trace import Mode

PROFILING = ("-g", "-fdebug-info-for-profiling")


@pytest.fixture
def build(compile_program):
    return with_clang(compile_program)


@pytest.mark.parametrize("source, architecture, flags", [
    ("branchy.c", "x86_64", "-gdwarf-4 -no-pie"),
    ("branchy.c", "aarch64", "-gdwarf-5 -pie -fPIE"),
    ("branchy.c", "x86_64", "-gline-tables-only -funique-internal-linkage-names -fbasic-block-sections=all"),
    ("branchy.c", "x86_64", "-gsplit-dwarf"),
    ("inlined.cc", "x86_64", "-mllvm -enable-fs-discriminator"),
    ("inlined.cc", "x86_64", "-gdwarf-5 -pie -fPIE"),
    ("inlined.cc", "aarch64", "-gdwarf-4 -no-pie"),
])
def test_equals_profgens(build, trace, tmp_path, source, architecture, flags):
    program = build(source, *PROFILING, *flags.split(), architecture=architecture)
    profile = assert_equals_profgen(tmp_path, program, trace(program, 60, mode=Mode.EVERY_RANGE).perf_data)
    for feature in (r"^ +\d+\.\d+: [1-9]", r"^ +[\d.]+: \d+ \S+:\d+", r"^\S+:\d+:[1-9]"):
        assert re.search(feature, profile, re.M), feature
    assert source == "branchy.c" or re.search(r"^ +[\d.]+: 0$", profile, re.M)


def test_equals_profgens_with_gccs_clones_and_cold_parts(compile_program, trace, tmp_path):
    program = compile_program("inlined.cc", "-g", "-O3", compiler="g++")
    assert ".cold" in run([llvm_tool("llvm-nm"), program]).stdout
    assert_equals_profgen(tmp_path, program, trace(program, 60, mode=Mode.EVERY_RANGE).perf_data)


def test_equals_profgens_with_a_separate_debug_file(build, trace, tmp_path):
    whole, program, debug = build("branchy.c", *PROFILING), tmp_path / "branchy", tmp_path / "branchy.debug"
    run([need("objcopy"), "--only-keep-debug", whole, debug])
    run([need("objcopy"), "--strip-debug", f"--add-gnu-debuglink={debug}", whole, program])
    assert assert_equals_profgen(tmp_path, program, trace(program, 300).perf_data, f"--debug-binary={debug}")


@pytest.mark.sanitize
def test_drops_the_ranges_that_profgen_drops(build, tmp_path):
    program = build("branchy.c", *PROFILING, "-no-pie")
    listing = run([llvm_tool("llvm-objdump"), "-d", "--section=.text", program]).stdout
    rng, stacks = random.Random(1), []
    for function in listing.split("\n\n"):
        code = [int(address, 16) for address in re.findall(r"^ +(\w+):", function, re.M)]
        for _ in range(len(code) * 3):
            first = rng.randrange(len(code))
            last = min(max(first + rng.randrange(-1, 9), 0), len(code) - 1)
            start, end = (code[at] + (rng.random() < 0.05) for at in (first, last))
            stacks.append(f" {end:x} {end:#x}/{code[0]:#x}/P/-/-/0 {code[-1]:#x}/{start:#x}/P/-/-/0\n")
    (tmp_path / "script").write_text("".join(stacks))
    database = imported(tmp_path / "db", tmp_path / "script", "--binary", program)
    assert export(database, program, tmp_path / "ours").stderr.count("do not fit the binary's instructions") == 1
    profgen(program, tmp_path / "theirs", f"--perfscript={tmp_path / 'script'}")
    assert normalized(tmp_path / "ours") == normalized(tmp_path / "theirs")


@pytest.mark.parametrize("mode, flags", [(Mode.SAMPLED, ("-mllvm", "-enable-fs-discriminator")), (Mode.IP, ())],
                         ids=["branches", "ip"])
def test_the_printed_command_applies_samples(build, trace, tmp_path, mode, flags):
    program = build("inlined.cc", *PROFILING, "-funique-internal-linkage-names", *flags)
    database = imported(tmp_path / "db", trace(program, 300, mode=mode).perf_data)
    command = re.search(r"clang -O2 .*", export(database, program, tmp_path / "my profile").stderr)[0]
    remarks = run(["sh", "-c", f"{command} -Rpass-analysis=sample-profile"], cwd=tmp_path,
                  env={"PATH": f"{LLVM_DIR}:{os.environ['PATH']}", "SOURCES": str(PROGRAMS_DIR / "inlined.cc")}).stderr
    lines = (PROGRAMS_DIR / "inlined.cc").read_text().splitlines()
    applied = {lines[int(line) - 1] for line in re.findall(r"inlined\.cc:(\d+):\d+: remark: Applied [1-9]", remarks)}
    assert any("in a static function" in line for line in applied), remarks


def line_counts(profile):
    counts, path = {}, []
    for line in normalized(profile).splitlines():
        place, value = line.split()[:2] if line[0] == " " else (line.split(":")[0], "")
        path[len(line) - len(line.lstrip()):] = [(place, value.rstrip("0123456789"))]
        if value.isdigit():
            counts[tuple(path)] = int(value)
    return counts


def test_ip_samples_give_the_shape_of_the_true_counts(build, trace, tmp_path):
    program = build("branchy.c", *PROFILING)
    shares = []
    for mode in (Mode.EVERY_RANGE, Mode.IP):
        folder = tmp_path / mode.name
        folder.mkdir()
        database = imported(folder / "db", trace(program, 300, mode=mode, period=31).perf_data)
        export(database, program, folder / "profile")
        counts = line_counts(folder / "profile")
        shares.append({line: count / sum(counts.values()) for line, count in counts.items()})
    assert sum(min(share, shares[1].get(line, 0)) for line, share in shares[0].items()) > 0.9


@pytest.mark.parametrize("flags, status, message", [
    ("-g0 -fpseudo-probe-for-profiling", 0, "calls have no pseudo-probes"),
    ("-g -fpseudo-probe-for-profiling -s", 1, "placed by symbols"),
    ("-g0", 1, "needs DWARF"),
    ("-g", 0, "no discriminators"),
    ("-gline-tables-only", 0, "where functions start"),
])
def test_says_what_is_wrong_with_the_build(build, trace, tmp_path, flags, status, message):
    program = shutil.copy(build("branchy.c", *flags.split()), tmp_path / "branchy")
    database = imported(tmp_path / "db", trace(program, 3000).perf_data)
    assert export(database, program, tmp_path / "profile", status=status).stderr.count(message) == 1
    assert (tmp_path / "profile").exists() == (status == 0)
