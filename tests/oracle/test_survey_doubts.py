"""What keeps a function that was never entered from being called dead: missing DWARF, and calls evaluated away."""
import platform
import shutil

import pytest

from support import PROGRAMS_DIR, need, run
from support.survey import Flag, Survey, executed_addresses, gcov_functions

LTO = {"gcc": ("-flto",), "clang": ("-flto=thin", "-fuse-ld=lld")}
C = {"gcc": "gcc", "clang": "clang-22"}
CXX = {"gcc": "g++", "clang": "clang++-22"}
CXX_SOURCES = ("evaluated.cc", PROGRAMS_DIR / "evaluated_early.cc", PROGRAMS_DIR / "evaluated_remote.cc")
OWN = {"main", "by_table", "has_cold_part"}


def unknown(survey):
    return {function.source_name for function in survey.functions if function.flags & Flag.INLINING_UNKNOWN}


def all_unknown(survey):
    return all(function.flags & Flag.INLINING_UNKNOWN for function in survey.functions)


@pytest.fixture
def mixed(compile_program):
    """two_units.c with -g, and its other unit with the flags in `other`."""
    def build(compiler, other, *flags):
        compiling = [flag for flag in flags if flag.startswith("-flto")]
        unit = compile_program("two_units_other.c", "-c", *other, *compiling, compiler=C[compiler], name="other.o")
        unit.with_suffix(".dwo").unlink(missing_ok=True)
        return compile_program("two_units.c", "-g", unit, *flags, compiler=C[compiler])
    return build


@pytest.mark.parametrize("compiler, flags", [("gcc", ()), ("clang", ()), ("gcc", ("-static",)),
                                             ("gcc", ("-static", "-flto")), ("clang", LTO["clang"])])
def test_the_runtime_has_inlined_nothing(mixed, compiler, flags):
    survey = Survey(mixed(compiler, ["-g"], *flags))
    described = [function for function in survey.functions if function.flags & Flag.HAS_DWARF]
    assert len(described) > 10 and not [f.name for f in described if f.flags & Flag.INLINING_UNKNOWN]
    assert "_start" in unknown(survey)


@pytest.mark.parametrize("compiler", C)
@pytest.mark.parametrize("other, flags", [((), ()), (("-g1",), ()), (("-g", "-gsplit-dwarf"), ()), ((), ("-static",))])
def test_a_unit_without_full_dwarf_may_hold_its_own_functions_and_those_of_headers(mixed, compiler, other, flags):
    survey = Survey(mixed(compiler, other, *flags))
    assert all(f.flags & Flag.INLINING_UNKNOWN for f in (survey["never_run"], *survey.named("from_header")))
    assert survey.named("from_header") and not OWN & unknown(survey)


@pytest.mark.parametrize("compiler, other", [("gcc", "-g1"), ("clang", "-g0")])
def test_at_link_time_it_may_hold_any_function(mixed, compiler, other):
    assert all_unknown(Survey(mixed(compiler, [other], *LTO[compiler], "-rdynamic")))


def test_names_alone_show_no_inlining(mixed):
    assert all_unknown(Survey(mixed("gcc", ["-g"]), "--layout"))


@pytest.mark.parametrize("section, spoil", [
    ("info", lambda data: data[:len(data) // 4] + bytes(200) + data[len(data) // 4 + 200:]),
    ("info", lambda data: data[:len(data) // 4] + b"\x7f" * 200 + data[len(data) // 4 + 200:]),
    ("abbrev", lambda data: data.replace(b"\x03\x0e", b"\x03\x7e")),  # names in a form that nobody knows
    ("str", lambda data: data[:1]),
], ids=["zeros", "noise", "form", "names"])
@pytest.mark.sanitize
def test_damaged_dwarf_shows_no_inlining(mixed, tmp_path, section, spoil):
    contents, damaged = tmp_path / "contents", tmp_path / "damaged"
    run([need("objcopy"), "--dump-section", f".debug_{section}={contents}", mixed("gcc", ["-g"]), damaged])
    contents.write_bytes(spoil(contents.read_bytes()))
    run([need("objcopy"), "--update-section", f".debug_{section}={contents}", damaged])
    assert all_unknown(Survey(damaged))


def test_dwz_needs_its_common_file(mixed, tmp_path):
    alone, first, second = (shutil.copy(mixed("gcc", ["-g"]), tmp_path / name) for name in ("alone", "a", "b"))
    run([need("dwz"), alone])
    run([need("dwz"), "-m", tmp_path / "common", first, second])
    (tmp_path / "common").unlink()
    assert not OWN & unknown(Survey(alone)) and all_unknown(Survey(first))


def ran_by_gcov(folder, compiler, *arguments):
    run([need(compiler), "-O0", "--coverage", *arguments, "-o", "program"], cwd=folder)
    run([folder / "program"])
    return {function["name"] for function in gcov_functions(folder) if function["execution_count"]}


def listed(binary, ran, folder, *, vanished):
    """The names that would be listed. At least `vanished` functions must have run with nothing to show for it."""
    survey, entered = Survey(binary), executed_addresses(binary, folder=folder)
    traceless = {f.source_name for f in survey.functions if f.vaddr not in entered and f.size > 32
                 and (not f.hosts or f.flags & Flag.POSSIBLE_HOSTS)} & ran
    assert len(traceless) >= vanished
    return {name for function in survey.deletable(entered) for name in (function.source_name, *function.aliases)}


@pytest.fixture(scope="module")
def cxx_ran(tmp_path_factory):
    """gcov cannot see what the front end evaluates."""
    sources = [PROGRAMS_DIR / source for source in CXX_SOURCES]
    return ran_by_gcov(tmp_path_factory.mktemp("gcov"), "g++", *sources) | {"_Z8constanti"}


@pytest.mark.parametrize("compiler", CXX)
@pytest.mark.parametrize("lto", [False, True])
def test_no_evaluated_cxx_function_is_listed(compile_program, cxx_ran, tmp_path, compiler, lto):
    binary = compile_program(*CXX_SOURCES, "-g", "-rdynamic", *LTO[compiler] * lto, compiler=CXX[compiler])
    names = listed(binary, cxx_ran, tmp_path, vanished=6)
    assert not names & cxx_ran
    assert {"_ZN13idle_override5allowEi", "_Z13idle_functioni"} <= names
    assert lto or "_ZN11idle_remote5allowEi" in names

    survey = Survey(binary)
    assert survey["_ZN8ImplicitD0Ev"].flags & Flag.NO_SOURCE
    assert not any(survey[name].flags & Flag.NO_SOURCE for name in ("main", "_ZN6Strict5allowEi", "_ZN5TokenD2Ev"))


@pytest.mark.parametrize("compiler", C)
@pytest.mark.parametrize("lto", [False, True])
def test_no_evaluated_c_function_with_a_stand_in_is_listed(compile_program, tmp_path, compiler, lto):
    fallback = compile_program("replaced.c", "-g", "-c", "-DFALLBACK", compiler=C[compiler], name="fallback.o")
    binary = compile_program("replaced.c", "-g", fallback, "-rdynamic", *LTO[compiler] * lto, compiler=C[compiler])
    # After GCC's link-time optimiser, nothing tells idle from weak.
    expected = {"idle_loud"} if lto and compiler == "gcc" else {"idle_loud", "idle"}
    assert listed(binary, {"strong", "weak", "isatty"}, tmp_path, vanished=2) == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only on x86-64 do instructions differ in length")
def test_zeroes_between_functions_are_padding(tmp_path):
    """mold pads so. A function without a size reaches over the padding, and one with a size leaves a gap."""
    source = ".globl main\nmain: ret\n"
    for n in range(8):
        source += f".type before{n}, @function\nbefore{n}: ret\n" + f".size before{n}, 1\n" * (n > 3)
        source += f".zero {n % 4 + 1}\n.type after{n}, @function\nafter{n}: .cfi_startproc\npush %rbx\npop %rbx\nret\n"
        source += f".cfi_endproc\n.size after{n}, 3\n"
    (tmp_path / "padded.s").write_text(source)
    run([need("gcc"), "-Wa,--noexecstack", "padded.s", "-o", "padded"], cwd=tmp_path)
    survey = Survey(tmp_path / "padded")
    assert [(survey[f"after{n}"].obstacle, survey[f"after{n}"].flags & Flag.CALLED) for n in range(8)] == [(0, 0)] * 8
