"""The inline stack of every instruction, against llvm-symbolizer."""
import json
import os
import random
import re
import shutil
import subprocess

import pytest

from support import PROGRAMS_DIR, llvm_tool, need, run

C, CXX = ("two_units.c", "two_units_other.c"), ("unwinding.cc",)
COLLECT = ("-ffunction-sections", "-Wl,--gc-sections")
PROFILING, SPLIT = "-fdebug-info-for-profiling", "-gsplit-dwarf"
# Enough inlining, in loops, for range lists and for discriminators on calls.
NESTED = """
static volatile int sink;
static inline int leaf(int x) { if (__builtin_expect(x == 77, 0)) __builtin_abort(); return sink * x; }
static inline int middle(int x) { int n = 0; for (int i = leaf(x); i < x; i += leaf(i)) n += leaf(n); return n; }
int NAME(int x) { return x & 1 ? middle(x) : middle(sink) + leaf(x); }
"""
# name: (compiler, sources, flags)
BUILDS = {
    "gcc-4": ("gcc", C, ("-gdwarf-4",)),
    "gcc-lto": ("gcc", C, ("-g", "-flto")),
    "gcc-c++": ("g++", CXX, ("-gdwarf-5",)),
    "clang-4": ("clang-22", C, ("-gdwarf-4", PROFILING)),
    "clang-lines-only": ("clang-22", C, ("-gmlt",)),
    "clang-lto": ("clang-22", C, ("-g", "-flto", "-fuse-ld=lld", PROFILING)),
    "clang-c++": ("clang++-22", CXX, ("-g", PROFILING, "-fuse-ld=lld", *COLLECT)),
    "gcc-4-split": ("gcc", C, ("-gdwarf-4", SPLIT)),
    "gcc-5-split": ("gcc", C, ("-gdwarf-5", SPLIT, "-gz")),
    "gcc-c++-split": ("g++", CXX, ("-gdwarf-5", SPLIT, "-fdebug-types-section")),
    "clang-4-split": ("clang-22", C, ("-gdwarf-4", SPLIT, PROFILING, *COLLECT)),
    "clang-5-split": ("clang-22", C, ("-gdwarf-5", SPLIT, PROFILING)),
    "clang-64-bit-split": ("clang-22", C, ("-gdwarf-5", "-gdwarf64", SPLIT)),
    "clang-single-split": ("clang-22", C, ("-g", "-gsplit-dwarf=single")),
    "clang-4-inlining-split": ("clang-22", C, ("-gdwarf-4", SPLIT, "-fsplit-dwarf-inlining", *COLLECT)),
    "clang-5-inlining-split": ("clang-22", C, ("-gdwarf-5", SPLIT, "-fsplit-dwarf-inlining")),
    "clang-c++-split": ("clang++-22", CXX, ("-g", SPLIT, PROFILING)),
}


def build(folder, name, extra_units=2):
    compiler, sources, flags = BUILDS[name]
    sources = [PROGRAMS_DIR / source for source in sources]
    (folder / "objects").mkdir(parents=True)
    for number in range(extra_units):
        sources.append(folder / f"unit{number}.c")
        sources[-1].write_text(NESTED.replace("NAME", f"unit{number}"))
    objects = [f"objects/{source.stem}.o" for source in sources]
    for source, output in zip(sources, objects):
        run([need(compiler), "-O2", *flags, "-c", source, "-o", output], cwd=folder)
    run([compiler, "-O2", *flags, *objects, "-rdynamic", "-o", "program"], cwd=folder)
    return folder / "program"


def instructions(binary):
    text = run([llvm_tool("llvm-objdump"), "-d", "--no-show-raw-insn", binary]).stdout
    return "".join(f"0x{address}\n" for address in re.findall(r"^ +([0-9a-f]+):", text, re.M))


def frame(name, file, *numbers):
    return (name, file, *map(int, numbers))


def symbolizer(binary, tmp_path):
    # Without symbols, it names the outermost frame from DWARF too.
    bare = tmp_path / "no-symbols"
    run([llvm_tool("llvm-objcopy"), "--strip-all", "--keep-section=.debug_*", "--wildcard", binary, bare])
    bare.write_bytes(hide_dynamic_symbols(bytearray(bare.read_bytes())))
    output = run([llvm_tool("llvm-symbolizer"), "--inlines", "--no-demangle", "--no-debuginfod", "--output-style=JSON",
                  f"--obj={bare}"], input=instructions(binary)).stdout
    stacks = [[frame(at["FunctionName"], at["FileName"] and os.path.normpath(at["FileName"]), at["StartLine"],
                     at["Line"], at["Column"], at["Discriminator"])
               for at in reversed(json.loads(line)["Symbol"])] for line in output.splitlines()]
    return [[] if stack == [frame("", "", 0, 0, 0, 0)] else stack for stack in stacks]


def hide_dynamic_symbols(image):
    first, count = int.from_bytes(image[40:48], "little"), int.from_bytes(image[60:62], "little")
    for kind in range(first + 4, first + 64 * count, 64):
        if image[kind:kind + 4] == b"\x0b\0\0\0":
            image[kind] = 1
    return image


@pytest.fixture
def stacks(build_dir):
    def look_up(binary, *symfs, addresses=None):
        result = run([build_dir / "tests/dump_inline_stacks", binary, *symfs], input=addresses or instructions(binary))
        rows = [line.split("\t") for line in result.stdout.splitlines()]
        return [[frame(*row[at:at + 6]) for at in range(0, len(row) - 1, 6)] for row in rows], result.stderr
    return look_up


@pytest.mark.parametrize("name", BUILDS)
def test_every_instruction(stacks, tmp_path, name):
    binary = build(tmp_path, name)
    ours, problem = stacks(binary)
    assert not problem
    assert ours == symbolizer(binary, tmp_path)
    assert max(map(len, ours)) >= 3
    if PROFILING in BUILDS[name][2]:
        assert any(call[5] for stack in ours for call in stack[:-1])


@pytest.mark.parametrize("name, packer", [("gcc-4-split", "dwp"), ("clang-5-split", "llvm-dwp")])
def test_package(stacks, tmp_path, name, packer):
    binary = build(tmp_path, name)
    expected = symbolizer(binary, tmp_path)
    run([llvm_tool(packer) if "llvm" in packer else need(packer), *tmp_path.glob("objects/*.dwo"), "-o",
         f"{binary}.dwp"])
    shutil.rmtree(tmp_path / "objects")
    assert stacks(binary) == (expected, "")


def test_moved_missing_and_stale_files(stacks, tmp_path):
    binary = build(tmp_path / "tree", "gcc-5-split", extra_units=16)
    expected, objects = symbolizer(binary, tmp_path), tmp_path / "tree/objects"
    assert stacks(binary) == (expected, "")

    objects.rename(tmp_path / "symfs")
    assert stacks(binary, tmp_path / "symfs") == (expected, "")
    ours, problem = stacks(binary)
    assert "of 18 source files" in problem and ".dwo was not found" in problem and "--symfs" in problem
    assert [stack[0][3:] for stack in ours if stack] == [stack[-1][3:] for stack in expected if stack and stack[-1][1]]
    assert {stack[0][0] for stack in ours if stack} == {""}

    shutil.copytree(tmp_path / "symfs", objects)
    shutil.copy(objects / "unit1.dwo", objects / "unit2.dwo")
    ours, problem = stacks(binary)
    assert "of 1 source file is" in problem and "objects/unit2.dwo is of another build" in problem
    assert {theirs[0][0] for mine, theirs in zip(ours, expected) if mine != theirs} == {"unit2"}
    assert stacks(binary, tmp_path / "symfs") == (expected, "")
    elsewhere = [address for address, stack in zip(instructions(binary).split(), expected)
                 if stack and stack[0][0] == "unit1"]
    assert stacks(binary, addresses="\n".join(elsewhere))[1] == ""

    shutil.copy(tmp_path / "symfs/unit2.dwo", binary.parent)
    assert stacks(binary) == (expected, "")


@pytest.mark.parametrize("compiler, flags", [("gcc", ("-fuse-ld=gold",)), ("clang-22", (SPLIT, "-fuse-ld=lld"))])
def test_calls_in_a_discarded_function_do_not_cover_real_code(stacks, tmp_path, compiler, flags):
    # The oracle is misled here, so it gets the same program without the function.
    (tmp_path / "program.c").write_text(
        NESTED.replace("NAME", "used") + "int main(void) { return used(sink); }\n"
        "#ifdef UNUSED\n__attribute__((flatten)) void unused(void) {\n" + "sink = leaf(sink);\n" * 400 + "}\n#endif\n")
    for name in "USED", "UNUSED":
        run([need(compiler), "-O2", "-g", *flags, *COLLECT, f"-D{name}", "program.c", "-o", name], cwd=tmp_path)
    assert stacks(tmp_path / "UNUSED") == (symbolizer(tmp_path / "USED", tmp_path), "")


@pytest.mark.parametrize("name, form", [("gcc-4", ()), ("gcc-c++", ("--dwarf-5",))])
def test_dwz_common_file(stacks, tmp_path, name, form):
    binary, common = build(tmp_path, name), tmp_path / "common"
    before = symbolizer(binary, tmp_path)
    run([need("dwz"), "-m", common, "-M", "/usr/lib/debug/.dwz/common", *form, binary,
         shutil.copy(binary, tmp_path / "twin")])
    symfs = tmp_path / "symfs"
    link = tmp_path / "link"
    run([need("objcopy"), f"--dump-section={'.debug_sup' if form else '.gnu_debugaltlink'}={link}", binary,
         tmp_path / "copy"])
    by_id = ".build-id/{:.2}/{}.debug".format(link.read_bytes()[-20:].hex(), link.read_bytes()[-19:].hex())
    for place in "usr/lib/debug/.dwz/common", ".dwz/common", "common", by_id:
        (symfs / place).parent.mkdir(parents=True, exist_ok=True)
        common = common.rename(symfs / place)
        assert stacks(binary, symfs) == (before, "")
    assert "dwz common file /usr/lib/debug/.dwz/common, which is missing" in stacks(binary)[1]


@pytest.mark.parametrize("name, packed", [("clang-5-split", False), ("clang-5-split", True), ("gcc-4-split", False)])
@pytest.mark.sanitize
def test_damage_costs_frames_only(build_dir, tmp_path, name, packed):
    binary, victim = build(tmp_path, name), tmp_path / "objects/unit0.dwo"
    if packed:
        run([llvm_tool("llvm-dwp"), victim, "-o", f"{binary}.dwp"])
        victim.unlink()
        victim = tmp_path / "program.dwp"
    whole, addresses, generator, answers = victim.read_bytes(), instructions(binary), random.Random(1), set()
    for _ in range(40):
        damaged = bytearray(whole)
        for _ in range(4):
            damaged[generator.randrange(len(whole))] = generator.randrange(128)
        victim.write_bytes(damaged)
        result = subprocess.run([build_dir / "tests/dump_inline_stacks", binary], input=addresses.encode(),
                                capture_output=True, check=True, timeout=30)
        answers.add(result.stdout)
    assert len(answers) > 3
