"""The lines that `deadcode` lists of an optimised program, against gcov on an unoptimised build."""
import os
import re
import shutil

import pytest

from support import PROGRAMS_DIR, Profctl, llvm_tool, need, need_root, run
from support.dead_lines import gcov_lines, lines_of, listed_as_dead
from support.environment import CACHE_DIR

SOURCE = PROGRAMS_DIR / "folded_lines.c"


def record(program, folder, *arguments):
    need_root()
    copy, database = shutil.copy(program, folder), Profctl("--db", folder / "lines.db")
    database.run("record", "--probe", "--lines", "--", copy, *arguments)
    return listed_as_dead(database, copy)


def check_marked_lines(source, binary):
    """Each line that says "dead" is listed, and its guard has the word that follows. Returns all that are listed."""
    text = source.read_text().splitlines()
    listed = lines_of(binary["functions"]) | lines_of(binary["regions"])
    marked = {number: found[1] for number, line in enumerate(text, 1)
              if (found := re.search(r"/[*/] dead(?:: (\w+))?", line))}
    assert marked and not {(source.name, number) for number in marked} - listed
    for region in binary["regions"]:
        if region["file"].endswith(source.name) and (word := marked.get(region["line"])):
            assert word in text[region["guard"]["line"] - 1]
    return listed


@pytest.fixture(scope="module")
def ran(compile_program, tmp_path_factory):
    counts = tmp_path_factory.mktemp("counts")
    run([compile_program(SOURCE, "-O0", "--coverage")], env={"GCOV_PREFIX": str(counts)})
    return gcov_lines(counts)[0]


@pytest.mark.parametrize("compiler, flags", [
    pytest.param("gcc", ["-gdwarf-5"], marks=pytest.mark.sanitize), ("gcc", ["-gdwarf-4", "-gsplit-dwarf"]),
    ("gcc", ["-g", "-flto"]), ("clang", ["-gdwarf-5"])])
def test_no_line_that_ran_is_listed(compile_program, tmp_path, ran, compiler, flags):
    program = compile_program(SOURCE, *flags, compiler=llvm_tool("clang") if compiler == "clang" else compiler)
    listed = check_marked_lines(SOURCE, record(program, tmp_path))
    assert len(ran) > 30
    assert sorted(listed & ran) == []


def test_dwz_changes_nothing(compile_program, tmp_path):
    whole, packed = compile_program(SOURCE, "-gdwarf-4"), tmp_path / "packed" / "program"
    packed.parent.mkdir()
    twin = shutil.copy(shutil.copy(whole, packed), packed.with_name("twin"))
    run([need("dwz"), "-m", packed.with_name("common"), packed, twin])
    (tmp_path / "a").mkdir()
    expected = check_marked_lines(SOURCE, record(whole, tmp_path / "a"))
    assert check_marked_lines(SOURCE, record(packed, tmp_path)) == expected


def said_to_run(source):
    return {(source.name, number) for number, line in enumerate(source.read_text().splitlines(), 1)
            if line.endswith("// runs")}


@pytest.mark.parametrize("compiler, level", [("g++", "-O2"), ("clang++", "-O3")])
def test_no_line_is_listed_that_a_path_went_around(compile_program, tmp_path, compiler, level):
    source = PROGRAMS_DIR / "bypassed_lines.cc"
    program = compile_program(source, "-g", level, PROGRAMS_DIR / "bypassed_callees.cc",
                              compiler=llvm_tool(compiler) if compiler == "clang++" else compiler)
    assert sorted(check_marked_lines(source, record(program, tmp_path)) & said_to_run(source)) == []


def test_without_columns_no_line_is_dead_by_the_one_before_it(compile_program, tmp_path):
    source = PROGRAMS_DIR / "bypassed_lines.cc"
    program = compile_program(source, "-g", "-gno-column-info", PROGRAMS_DIR / "bypassed_callees.cc", compiler="g++")
    listed = lines_of(record(program, tmp_path)["regions"])
    assert listed and sorted(listed & said_to_run(source)) == []


def test_go(tmp_path):
    source, program = PROGRAMS_DIR / "folded_lines.go", tmp_path / "built" / "folded"
    run([need("go"), "build", "-ldflags=-w", "-o", program, source], timeout=300,
        env=os.environ | {"GOCACHE": str(CACHE_DIR / "go"), "CGO_ENABLED": "0"})
    binary = record(program, tmp_path)
    assert not check_marked_lines(source, binary) & said_to_run(source)
    assert {region["file"] for region in binary["regions"]} == {str(source)}
