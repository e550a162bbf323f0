"""Coverage of real programs, against what callgrind and an unoptimized gcov build saw run."""
import bisect
import collections
import json
import re
import shutil

import pytest

from support import PROGRAMS_DIR, Profctl, llvm_tool, need, need_root, run
from support.sqlite_build import sqlite_objects

SQL = """
CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT UNIQUE, price REAL, kind INTEGER);
CREATE TABLE log(entry TEXT);
CREATE TRIGGER note AFTER UPDATE ON item BEGIN INSERT INTO log VALUES (old.name || '>' || new.price); END;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
INSERT INTO item SELECT i, printf('item %d', i), i * 0.25, i % 13 FROM n;
CREATE INDEX by_kind ON item(kind, price);
UPDATE item SET price = price * 2 WHERE name LIKE '%77%';
ANALYZE;
SELECT kind, count(*), round(avg(price), 2) FROM item GROUP BY kind HAVING count(*) > 1 ORDER BY 3 DESC;
SELECT a.name, rank() OVER (ORDER BY b.price) FROM item a LEFT JOIN item b ON b.id = a.id * 2 LIMIT 3;
SELECT json_group_array(entry), date('2020-02-28', '+2 days') FROM (SELECT entry FROM log LIMIT 3);
CREATE VIRTUAL TABLE words USING fts5(body);
INSERT INTO words SELECT name FROM item WHERE kind = 3;
SELECT count(*) FROM words WHERE words MATCH 'item AND 1*';
BEGIN; DELETE FROM item WHERE kind IN (1, 2); ROLLBACK;
ALTER TABLE log RENAME TO journal;
PRAGMA integrity_check;
"""
JOBS = ("drain-int", "drain-double", "rank-long", "tally-int", "tally-double")
# Where valgrind loads a position-independent program.
VALGRIND_BASE = 0x108000


def callgrind_addresses(program, arguments, folder):
    """The link-time address of each instruction of the program that ran."""
    dump = folder / "callgrind.out"
    run([need("valgrind"), "--tool=callgrind", "--dump-instr=yes", "--compress-pos=no", "--compress-strings=no",
         f"--callgrind-out-file={dump}", program, *arguments], timeout=300)
    addresses, owner = set(), None
    for line in dump.read_text().splitlines():
        if line.startswith("ob="):
            owner = line[3:]
        elif line.startswith("0x") and owner in (str(program), "???"):
            # Code outside .text, such as _init, is given no object and keeps its address in the process.
            addresses.add(int(line.split()[0], 16) - (VALGRIND_BASE if owner == "???" else 0))
    return addresses


def gcov_names(program, arguments, notes, folder):
    """The symbols of the source functions that ran."""
    run([program, *arguments], env={"GCOV_PREFIX": str(folder), "GCOV_PREFIX_STRIP": "99"})
    report = json.loads(run([need("gcov"), "--json-format", "--stdout", shutil.copy(notes, folder)], cwd=folder).stdout)
    return {f["name"] for file in report["files"] for f in file["functions"] if f["execution_count"]}


def addresses_of(names, program):
    """Where those functions are in an optimized build, their clones and cold parts included."""
    symbols = (line.split() for line in run(["nm", "--defined-only", program]).stdout.splitlines())
    return {int(address, 16) for address, kind, name in symbols if kind in "TtWw" and name.split(".")[0] in names}


class Verdicts:
    """The report on one probed run, whose output must be that of a plain one."""

    def __init__(self, program, arguments, folder):
        need_root()
        # Probes belong to the file, and other tests may run the original.
        program = shutil.copy(program, folder / "program")
        database = Profctl("--db", folder / "profd.db")
        plain = run([program, *arguments]).stdout
        assert plain and database.run("record", "--probe", "--", program, *arguments, timeout=300).stdout == plain
        self.report, = database.json("coverage", "--binary", program)["binaries"]
        self.dead, = database.json("deadcode", "--binary", program, "--min-watched", "0")["binaries"]
        self.functions = self.report["functions"]
        self._parts = sorted((int(part["address"], 16), part["size"], i) for i, function in enumerate(self.functions)
                             for part in function.get("parts", [function]))
        self.ran = self.holding(callgrind_addresses(program, arguments, folder))

    def holding(self, addresses):
        parts = ((a, self._parts[bisect.bisect(self._parts, (a + 1,)) - 1]) for a in addresses)
        return {i for address, (start, size, i) in parts if 0 <= address - start < size}

    def named(self, positions, state):
        return sorted(self.functions[i]["name"] for i in positions if self.functions[i]["state"] == state)

    def listed(self, kind="functions"):
        return self.holding(int(function["address"], 16) for function in self.dead[kind])

    def check(self, *, at_least, dead_share):
        """`dead_share` of all that did not run: the 99% must not be met by calling the rest inlined or unwatchable."""
        idle = set(range(len(self.functions))) - self.ran
        states = collections.Counter(self.functions[i]["state"] for i in idle)
        print(f"{len(self.functions)} functions, {len(self.ran)} ran; the others: {dict(states)}, of which",
              sum(self.functions[i].get("maybe", False) for i in idle), "may have been inlined")
        assert len(self.functions) >= at_least and len(self.ran) > at_least / 5
        assert self.named(self.ran, "never-entered") == self.named(self.ran, "inlined") == []
        assert self.named(idle, "executed") == []
        assert states["never-entered"] >= 0.99 * (len(idle) - states["inlined"] - states["unwatchable"])
        assert states["never-entered"] >= dead_share * len(idle)

    def check_source(self, addresses):
        ran = self.holding(addresses)
        print(f"gcov saw {len(ran)} of them run, {len(ran - self.ran)} only as inlined copies")
        assert ran - self.ran, "nothing ran only as an inlined copy, so this shows nothing"
        assert self.named(ran, "never-entered") == []
        assert not ran & self.listed()
        return ran


@pytest.fixture(scope="module")
def sqlite_folder():
    return sqlite_objects()


@pytest.fixture(scope="module")
def sqlite(compile_program, sqlite_folder):
    return compile_program("sql_runner.c", "-gdwarf-4", sqlite_folder / "optimized.o", "-lm")


def test_sqlite(sqlite, sqlite_folder, compile_program, tmp_path):
    verdicts = Verdicts(sqlite, [SQL], tmp_path)
    verdicts.check(at_least=2000, dead_share=0.8)
    counting = compile_program("sql_runner.c", sqlite_folder / "gcov.o", "-lgcov", "-lm")
    ran = verdicts.check_source(
        addresses_of(gcov_names(counting, [SQL], sqlite_folder / "gcov.gcno", tmp_path), sqlite))
    # An inlined copy in code that ran may have run, for all that a probe can tell.
    inlined = set(re.findall(r'DW_TAG_inlined_subroutine\n +DW_AT_abstract_origin\t\(0x\w+ "(\w+)"',
                             run([llvm_tool("llvm-dwarfdump"), sqlite], timeout=300).stdout))
    idle = {i for i, function in enumerate(verdicts.functions)
            if "file" in function and function["name"] not in inlined} - ran - verdicts.ran
    print(f"deadcode lists {len(idle & verdicts.listed())} of the {len(idle)} idle functions with no inlined copy")
    assert len(idle & verdicts.listed()) >= 0.98 * len(idle) > 900


def test_stripped_sqlite(sqlite, tmp_path):
    run(["strip", "-o", tmp_path / "stripped", sqlite])
    verdicts = Verdicts(tmp_path / "stripped", [SQL], tmp_path)
    verdicts.check(at_least=2000, dead_share=0.9)
    assert not verdicts.listed() and len(verdicts.listed("inlining_unknown")) > 1000


@pytest.fixture(scope="module")
def ledger_names(compile_program, tmp_path_factory):
    counting = compile_program("ledger.cc", "-O0", "--coverage", compiler="g++")
    return gcov_names(counting, JOBS, next(counting.parent.glob("*.gcno")), tmp_path_factory.mktemp("gcov"))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_templates_exceptions_and_inlining(compiler, compile_program, ledger_names, tmp_path):
    program = compile_program("ledger.cc", "-gdwarf-4", compiler=compiler)
    verdicts = Verdicts(program, JOBS, tmp_path)
    verdicts.check(at_least=150, dead_share=0.65)
    verdicts.check_source(addresses_of(ledger_names, program))


def test_a_stripped_copy_erases_no_debug_information(compile_program, tmp_path):
    need_root()
    full = shutil.copy(compile_program("two_units.c", PROGRAMS_DIR / "two_units_other.c", "-g"), tmp_path / "full")
    run(["strip", "-g", full, "-o", tmp_path / "bare"])

    def dead(name):
        report, = Profctl("--db", tmp_path / name).json("deadcode", "--min-watched", "0")["binaries"]
        return {function["name"] for function in report["functions"]}

    for name, programs in {"full.db": ["full"], "bare.db": ["bare"], "both.db": ["full", "bare"]}.items():
        for program in programs:
            Profctl("--db", tmp_path / name).run("record", "--probe", "--", tmp_path / program)
    (tmp_path / "full").unlink()  # or a report would read it, whatever is stored
    assert "never_run" in dead("full.db") and not dead("bare.db") and dead("both.db") == dead("full.db")
    for target, sources in {"one.db": ["full", "bare"], "other.db": ["bare", "full"], "bare.db": ["full"]}.items():
        for source in sources:
            Profctl("--db", tmp_path / target).run("merge", tmp_path / f"{source}.db")
        assert dead(target) == dead("full.db")
