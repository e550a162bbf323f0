"""The source line of every instruction, against llvm-symbolizer."""
import json
import os
import random
import re

import pytest

from support import PROGRAMS_DIR, llvm_tool, need, run

COLLECT = ("-ffunction-sections", "-Wl,--gc-sections")
# name: (compiler, source, flags)
BUILDS = {
    "gcc-2": ("gcc", "branchy.c", ("-gdwarf-2",)),
    "gcc-4-zdebug": ("gcc", "branchy.c", ("-gdwarf-4", "-gz=zlib-gnu")),
    "gcc-5-compressed": ("gcc", "branchy.c", ("-gdwarf-5", "-gz")),
    "gcc-lto": ("gcc", "branchy.c", ("-g", "-flto")),
    "gcc-c++": ("g++", "unwinding.cc", ("-g",)),
    "clang-4": ("clang-22", "branchy.c", ("-gdwarf-4", "-fdebug-info-for-profiling")),
    "clang-5-64-bit": ("clang-22", "branchy.c", ("-gdwarf-5", "-gdwarf64")),
    "clang-split": ("clang-22", "branchy.c", ("-g", "-gsplit-dwarf")),
    "clang-c++": ("clang++-22", "unwinding.cc", ("-g", "-fdebug-types-section", "-fuse-ld=lld", *COLLECT)),
}


def instructions(binary):
    text = run([llvm_tool("llvm-objdump"), "-d", "--no-show-raw-insn", binary]).stdout
    return [f"0x{address}" for address in re.findall(r"^ +([0-9a-f]+):", text, re.M)]


def symbolizer(binary, addresses):
    output = run([llvm_tool("llvm-symbolizer"), "--no-inlines", "--functions=none", "--no-debuginfod",
                  "--output-style=JSON", f"--obj={binary}"], input="\n".join(addresses) + "\n").stdout
    places = [json.loads(line)["Symbol"][0] for line in output.splitlines()]
    return [(os.path.normpath(at["FileName"]), at["Line"], at["Column"], at["Discriminator"]) if at["Line"] else None
            for at in places]


@pytest.fixture
def lines(build_dir):
    def look_up(addresses, *paths, status=0):
        output = run([build_dir / "tests/dump_lines", *paths], input="\n".join(addresses) + "\n", status=status).stdout
        rows = [line.split("\t") for line in output.splitlines()]
        return [(file, *map(int, rest)) if file and rest[0] != "0" else None for file, *rest in rows]
    return look_up


def assert_same_as_symbolizer(lines, binary, *paths):
    addresses = instructions(binary)
    ours = lines(addresses, *(paths or [binary]))
    assert ours == symbolizer(binary, addresses)
    assert len(set(ours)) > 20
    return ours


@pytest.mark.parametrize("name", BUILDS)
def test_every_instruction(lines, compile_program, name):
    compiler, source, flags = BUILDS[name]
    binary = compile_program(source, *flags, compiler=compiler)
    if "zdebug" in name:
        # LLVM no longer reads this old kind of compression.
        assert_same_as_symbolizer(lines, compile_program(source, flags[0]), binary)
    else:
        assert_same_as_symbolizer(lines, binary)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_aarch64(lines, compile_program, compiler):
    assert_same_as_symbolizer(lines, compile_program("branchy.c", "-g", compiler=compiler, architecture="aarch64"))


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
def test_relative_sources_get_full_paths(lines, tmp_path, compiler, version):
    run([need(compiler), "-O2", f"-gdwarf-{version}", "programs/branchy.c", "-o", tmp_path / "out"],
        cwd=PROGRAMS_DIR.parent)
    ours = assert_same_as_symbolizer(lines, tmp_path / "out")
    assert (PROGRAMS_DIR / "branchy.c").resolve() in {PROGRAMS_DIR.joinpath(at[0]).resolve() for at in ours if at}
    assert all(os.path.isabs(at[0]) for at in ours if at)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ("-gdwarf-4",)), ("gcc", ("-gdwarf-5", "-Wl,-z,noseparate-code")), ("gcc", ("-g", "-fuse-ld=gold")),
    ("clang-22", ("-g", "-fuse-ld=lld")),
])
def test_discarded_function_does_not_cover_real_code(lines, compile_program, tmp_path, compiler, flags):
    # The oracles are misled here, so they get the same program without the function.
    source = tmp_path / "program.c"
    source.write_text(f'#include "{PROGRAMS_DIR}/branchy.c"\n#ifdef UNUSED\nvoid unused(void) {{\n'
                      + '__asm__ volatile(".zero 64");\n' * 300 + "}\n#endif\n")
    without, binary = (compile_program(source, *flags, *COLLECT, define, compiler=compiler)
                       for define in ("-DUSED", "-DUNUSED"))
    assert instructions(binary) == instructions(without)
    assert_same_as_symbolizer(lines, without, binary)


def test_separate_debug_file(lines, compile_program, tmp_path):
    binary = compile_program("branchy.c", "-g")
    run(["objcopy", "--only-keep-debug", "--compress-debug-sections", binary, tmp_path / "debug"])
    run(["objcopy", "--strip-all", binary, tmp_path / "bare"])
    assert lines(["0x1000"], tmp_path / "bare", status=1) == []
    assert_same_as_symbolizer(lines, binary, tmp_path / "bare", tmp_path / "debug")


@pytest.mark.parametrize("version", [4, 5])
def test_lines_need_no_dwz_common_file(lines, compile_program, tmp_path, version):
    binary = compile_program("branchy.c", f"-gdwarf-{version}")
    for name in "ab":
        (tmp_path / name).write_bytes(binary.read_bytes())
    run([need("dwz"), "-m", tmp_path / "common", tmp_path / "a", tmp_path / "b"])
    assert b".gnu_debugaltlink" in (tmp_path / "a").read_bytes()
    assert_same_as_symbolizer(lines, binary, tmp_path / "a")


def test_debians_libc(lines):
    libc = run(["gcc", "-print-file-name=libc.so.6"]).stdout.strip()
    notes = run(["readelf", "-nSW", libc]).stdout
    build_id = re.search(r"Build ID: (\w+)", notes)[1]
    debug = f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    start, size = (int(field, 16) for field in re.search(r" \.text +\w+ +(\w+) \w+ (\w+)", notes).groups())
    addresses = [hex(address) for address in range(start, start + size, 97)]
    ours = lines(addresses, libc, debug)
    # The directories are relative, and LLVM repeats them.
    for address, mine, theirs in zip(addresses, ours, symbolizer(debug, addresses), strict=True):
        assert (mine and (os.path.basename(mine[0]), mine[1:])) == \
            (theirs and (os.path.basename(theirs[0]), theirs[1:])), address
    assert "malloc/malloc.c" in {at[0] for at in ours if at}


@pytest.mark.sanitize
def test_damaged_dwarf_costs_lines_only(build_dir, compile_program, tmp_path):
    binary = compile_program("branchy.c", "-g")
    sections = re.findall(r"\.debug_(?:info|abbrev|line|rnglists) +\w+ +\w+ (\w+) (\w+)",
                          run(["readelf", "-SW", binary]).stdout)
    addresses, generator, answers = "\n".join(instructions(binary)), random.Random(1), set()
    for offset, size in sections * 10:
        damaged = bytearray(binary.read_bytes())
        for _ in range(3):
            damaged[int(offset, 16) + generator.randrange(min(int(size, 16), 200))] = generator.randrange(256)
        (tmp_path / "damaged").write_bytes(damaged)
        result = run([build_dir / "tests/dump_lines", tmp_path / "damaged"], input=addresses, status=None)
        assert result.returncode in (0, 1) and not result.stderr
        answers.add(result.stdout)
    assert len(answers) > 3
