"""Surveys against readelf, objdump, llvm-dwarfdump, callgrind and gcov."""
import platform
import re
from pathlib import Path

import pytest

from support import ARCHITECTURES, PROGRAMS_DIR, llvm_tool, need, run
from support.survey import Flag, Obstacle, Survey, executed_addresses, gcov_functions

OTHER = PROGRAMS_DIR / "two_units_other.c"
FOLD = ("-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
BUILDS = {
    "gcc": ("gcc", "-g"),
    "gcc-lto": ("gcc", "-g", "-flto", "-rdynamic"),
    "gcc-fixed": ("gcc", "-gdwarf-4", "-O3", "-fno-pie", "-no-pie"),
    "clang": ("clang-22", "-g"),
    "clang-lto": ("clang-22", "-g", "-flto=thin", "-fuse-ld=lld"),
    "clang-folded": ("clang-22", "-g", *FOLD),
    "clang-lines": ("clang-22", "-gmlt"),
}
CXX_BUILDS = {"gcc": ("g++", "-g"), "clang": ("clang++-22", "-g", *FOLD), "clang-lines": ("clang++-22", "-gmlt")}


@pytest.fixture
def two_units(compile_program):
    return lambda compiler, *flags, **more: compile_program("two_units.c", OTHER, *flags, compiler=compiler, **more)


def stripped(binary, folder):
    run([llvm_tool("llvm-objcopy"), "--strip-all", binary, folder / "stripped"])
    return folder / "stripped"


def gcov(tmp_path_factory, compiler, *sources):
    folder = tmp_path_factory.mktemp("gcov")
    run([need(compiler), "-O0", "--coverage", *(PROGRAMS_DIR / source for source in sources), "-o", "program"],
        cwd=folder)
    run([folder / "program"])
    return gcov_functions(folder)


@pytest.fixture(scope="module")
def c_truth(tmp_path_factory):
    return gcov(tmp_path_factory, "gcc", "two_units.c", OTHER)


@pytest.fixture(scope="module")
def cxx_truth(tmp_path_factory):
    return gcov(tmp_path_factory, "g++", "variants.cc")


def dead_functions(binary, folder):
    survey, executed = Survey(binary), executed_addresses(binary, folder=folder)
    dead = survey.never_entered(executed)
    assert not [f.name for f in dead if not executed.isdisjoint(range(f.vaddr, f.vaddr + f.size))]
    return dead


@pytest.mark.parametrize("build", BUILDS)
def test_nothing_that_gcov_saw_run_is_dead(two_units, c_truth, tmp_path, build):
    dead = dead_functions(two_units(*BUILDS[build]), tmp_path)
    ran = {(Path(function["file"]).name, function["name"]) for function in c_truth if function["execution_count"]}
    places = {(Path(function.file).name, function.source_name) for function in dead}
    assert not places & ran
    assert {("two_units_other.c", "never_run"), ("two_units_other.c", "namesake"),
            ("two_units.c", "by_table")} <= places


@pytest.mark.parametrize("build", CXX_BUILDS)
def test_no_cxx_function_that_gcov_saw_run_is_dead(compile_program, cxx_truth, tmp_path, build):
    compiler, *flags = CXX_BUILDS[build]
    dead = dead_functions(compile_program("variants.cc", *flags, compiler=compiler), tmp_path)
    names = {name for function in dead for name in (function.source_name, *function.aliases)}
    assert not names & {function["name"] for function in cxx_truth if function["execution_count"]}
    assert "_Z4showIdEvT_" in names
    assert "_ZN4BothC1EPKc" in names or build == "clang-lines"  # which says only that some Both() was inlined


@pytest.mark.parametrize("build", ["gcc", "gcc-lto", "clang"])
def test_lines_are_those_of_gcov(two_units, c_truth, build):
    truth = {(Path(f["file"]).name, f["name"]): (f["start_line"], f["end_line"]) for f in c_truth}
    functions = [f for f in Survey(two_units(*BUILDS[build])).functions
                 if (Path(f.file).name, f.source_name) in truth and f.obstacle != Obstacle.COLD_PART
                 and not f.flags & Flag.MAY_BE_INLINED]
    assert len(functions) > 8
    for function in functions:
        first, last = truth[Path(function.file).name, function.source_name]
        assert function.line == first and last - 1 <= function.last_line <= last, function


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("compiler", ["g++", "clang++-22"])
def test_every_inlined_copy_has_its_host(compile_program, compiler, architecture):
    flags = CXX_BUILDS["gcc" if compiler == "g++" else "clang"][1:]
    binary = compile_program("variants.cc", *flags, compiler=compiler, architecture=architecture)
    survey, checked, host = Survey(binary), 0, None
    for die in run([llvm_tool("llvm-dwarfdump"), binary]).stdout.split("\n\n"):
        if "DW_TAG_subprogram" in die and "DW_AT_declaration" not in die:
            start = re.search(r"(?:DW_AT_low_pc\t\(|\n +\[)(0x\w+)", die)
            host = start and survey.at.get(int(start[1], 16))
        elif "DW_TAG_inlined_subroutine" in die and host:
            for guest in survey.named(re.search(r'DW_AT_abstract_origin\t\(0x\w+(?: "(.*)")?', die)[1] or "?"):
                assert host.leader in {guest.leader, *(survey.functions[at].leader for at in guest.hosts)}
                checked += 1
    assert checked


@pytest.mark.parametrize("flags", [("-g",), (), ("-g", "-flto", "-rdynamic")])
def test_clones_go_to_the_static_of_their_own_file(two_units, flags):
    survey = Survey(two_units("gcc", *flags))
    first, second = [function for function in survey.functions if function.source_name == "namesake"]
    assert first.flags & second.flags & Flag.CLONE and first.flags & Flag.LOCAL
    assert first.leader != second.leader
    copies = {function.leader for function in survey.functions if function.source_name == "from_header"}
    assert len(copies) == (1 if flags else 2)


def test_aliases_folding_and_resolvers(two_units):
    survey = Survey(two_units(*BUILDS["clang-folded"]))
    assert survey["twin_a"] is survey["twin_b"] and survey["other_name"] is survey["has_cold_part"]
    assert survey["chosen"].flags & Flag.RESOLVER and not survey["implementation"].flags & Flag.RESOLVER


@pytest.mark.parametrize("layout_only", [False, True])
def test_variants_and_thunks_are_one_function(compile_program, layout_only):
    survey = Survey(compile_program("variants.cc", "-g", compiler="g++"), *["--layout"] * layout_only)

    def leaders(pattern):
        found = [function.leader for function in survey.functions if re.fullmatch(pattern, function.name)]
        assert len(found) > 1
        return set(found)

    assert len(leaders(r"_Z(T.*_)?N4BothD\dEv.*")) == len(leaders(r"_Z(T.*_)?N4Both5rightEi")) == 1
    assert len(leaders(r"_ZN4BothC\dEi.*")) == 1 and len(leaders(r"_ZN4BothC\dE.*")) == 2
    assert survey.functions[survey["main.cold"].leader] is survey["main"]
    assert survey["main"].obstacle == (Obstacle.NOT_SURVEYED if layout_only else Obstacle.NONE)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("flags", [("gcc",), ("gcc", "-fno-pie", "-no-pie"),
                                   ("clang-22", "-fuse-ld=lld", "-Wl,--pack-dyn-relocs=relr"),
                                   ("clang-22", "-fuse-ld=lld")])
def test_stripped_starts_need_proof(two_units, tmp_path, flags, architecture):
    binary = two_units(*flags, architecture=architecture)
    named, bare = Survey(binary), Survey(stripped(binary, tmp_path))
    assert named.has_symbols and not bare.has_symbols
    for name in ("by_pointer", "by_table", "implementation", "never_run", "has_cold_part"):
        assert bare.at[named[name].vaddr].obstacle == Obstacle.NONE, name
    for function in (named["outer"], *named.named("has_cold_part.cold")):
        assert bare.at[function.vaddr].obstacle == Obstacle.UNPROVEN_START
    assert named.starter is named["_start"] and bare.starter.vaddr == named.starter.vaddr


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_hand_written_entries(compile_program, tmp_path, architecture):
    library = compile_program("entries.S", "-shared", architecture=architecture)
    survey = Survey(library)
    expected = {"refused": Obstacle.INSTRUCTION, "accepted": Obstacle.NONE, "side": Obstacle.SIDE_ENTRY,
                "no": Obstacle.NO_UNWIND_ENTRY, "jumps": Obstacle.NONE, "fallen": Obstacle.NONE}
    functions = [function for function in survey.functions if function.name.split("_")[0] in expected]
    assert len(functions) >= 15
    assert {f.name: f.obstacle for f in functions} == {f.name: expected[f.name.split("_")[0]] for f in functions}
    assert survey["fallen_into"].flags & Flag.CALLED and not survey["follows_a_return"].flags & Flag.CALLED
    assert Survey(stripped(library, tmp_path)).starter.vaddr == survey.starter.vaddr == survey["_init"].vaddr


def test_dwarf_from_a_debug_file_and_lines_from_a_skeleton(two_units, tmp_path):
    binary = two_units(*BUILDS["gcc"])
    run([need("objcopy"), "--only-keep-debug", binary, tmp_path / "debug"])
    survey = Survey(stripped(binary, tmp_path), tmp_path / "debug")
    assert survey.has_dwarf and survey.functions.index(survey["main"]) in survey["outer"].hosts
    binary = two_units("clang-22", "-gdwarf-5", "-gsplit-dwarf")
    for part in binary.parent.glob("*.dwo"):
        part.unlink()
    split = Survey(binary)
    assert not split.has_dwarf and not split["main"].flags & Flag.HAS_DWARF
    assert split["main"].file.endswith("two_units.c")


@pytest.mark.sanitize
def test_a_string_table_without_an_end(two_units, tmp_path):
    """libdw would read on past it, which the sanitized build sees."""
    strings, damaged = tmp_path / "strings", tmp_path / "damaged"
    run([need("objcopy"), "--dump-section", f".debug_str={strings}", two_units(*BUILDS["gcc"]), damaged])
    strings.write_bytes(b"x" * strings.stat().st_size)
    run([need("objcopy"), "--update-section", f".debug_str={strings}", damaged])
    survey = Survey(damaged)
    assert survey.has_dwarf and survey.functions.index(survey["main"]) in survey["outer"].hosts


@pytest.fixture(scope="module")
def sqlite(compile_program, tmp_path_factory):
    source = tmp_path_factory.mktemp("sqlite") / "query.c"
    source.write_text("""#include <sqlite3.h>
        int main(void) { sqlite3 *db; sqlite3_open(":memory:", &db);
            return sqlite3_exec(db, "create table t(a); insert into t values (1); select sum(a) from t", 0, 0, 0);
        }""")
    return compile_program(source, "-l:libsqlite3.a", "-lm")


def test_sqlite_starts_and_calls(sqlite):
    survey, image = Survey(sqlite), sqlite.read_bytes()
    frames = run([need("readelf"), "--debug-dump=frames", sqlite]).stdout
    unwound = {int(start, 16) for start in re.findall(r"FDE .* pc=(\w+)\.\.", frames)}
    text = run([need("objdump"), "-d", "-F", sqlite]).stdout
    offsets = {int(vaddr, 16): int(offset, 16)
               for vaddr, offset in re.findall(r"^(\w+) <.*> \(File Offset: (\w+)\):", text, re.M)}
    call = "call" if platform.machine() == "x86_64" else "bl"
    called = {int(target, 16) for body in text.split("\n\n")
              for target in re.findall(rf"\t{call} *\t?(\w+) <[\w.]+> ", body)
              if int(target, 16) != int(body.split(maxsplit=1)[0], 16)}
    probed = [function for function in survey.functions if not function.obstacle]
    assert len(probed) > 0.99 * sum(f.obstacle != Obstacle.COLD_PART for f in survey.functions) > 2000
    assert {f.name for f in probed if f.vaddr not in unwound} <= {"_init", "frame_dummy"}
    assert all(offsets[f.vaddr] == f.file_offset < len(image) for f in probed)
    assert called <= {f.vaddr for f in survey.functions if f.flags & Flag.CALLED} and len(called) > 1000


@pytest.mark.parametrize("strip", [False, True])
def test_sqlite_against_callgrind(sqlite, tmp_path, strip):
    assert len(dead_functions(stripped(sqlite, tmp_path) if strip else sqlite, tmp_path)) > 1500
