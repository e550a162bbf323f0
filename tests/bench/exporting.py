#!/usr/bin/python3
"""Measures the way from a perf.data to clang's profile beside llvm-profgen, and exits with 3 if a target is missed."""
import difflib
import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from importing import BRANCH_BYTES, LIMITS, Case, Commands, main, small_branches, time_in_turns  # noqa: E402
from support import BUILD_DIR, Compiler, llvm_tool, run  # noqa: E402
from support.bench import Row  # noqa: E402
from support.environment import CACHE_DIR  # noqa: E402
from support.sqlite_build import sqlite_objects  # noqa: E402
from support.trace import Tracer  # noqa: E402

SQL = """CREATE TABLE t(a INTEGER PRIMARY KEY, b TEXT, c REAL); CREATE INDEX by_b ON t(b);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO t SELECT i, printf('%x', i * 7919 % 10007), i / 3.0 FROM n;
UPDATE t SET b = upper(b) WHERE a % 3 = 0;
SELECT substr(b, 1, 1), count(*), avg(c) FROM t WHERE b LIKE '%a%' GROUP BY 1 ORDER BY 2;"""


def sqlite_branches(folder: Path) -> Case:
    case = Case(CACHE_DIR / "sqlite-branches.data", CACHE_DIR / "sql_runner")
    if not (case.recording.exists() and case.binary.exists()):
        objects = sqlite_objects()
        if not objects:
            sys.exit("cannot get SQLite's source with apt-get; try --only small")
        compiler = Compiler(folder)
        shutil.copy(compiler("sql_runner.c", "-gdwarf-4", objects / "optimized.o", "-lm"), case.binary)
        trace = Tracer(folder, compiler)
        bytes_per_row = trace(case.binary, SQL.format(rows=1000)).perf_data.stat().st_size / 1000
        shutil.move(trace(case.binary, SQL.format(rows=int(BRANCH_BYTES / bytes_per_row)), **LIMITS).perf_data,
                    case.recording)
    return case


CASES = {"small": small_branches, "sqlite": sqlite_branches}


def measure(case: Case, folder: Path, repeats: int) -> list[Row]:
    profctl = [BUILD_DIR / "profctl", "--db", "profd.db"]
    tools: dict[str, Commands] = {
        "profctl": [[*profctl, "import", case.recording],
                    [*profctl, "export", "--binary", case.binary, "--format", "llvm-sample", "--output", "ours"]],
        "llvm-profgen": [[llvm_tool("llvm-profgen"), f"--binary={case.binary}", "--perfdata=perf.data",
                          "--format=text", "--output=theirs"]],
    }
    (folder / "perf.data").symlink_to(case.recording)  # llvm-profgen writes its scratch files beside it
    medians, timings = time_in_turns(tools, folder, repeats)
    rows = [Row(case.recording.name, case.recording.stat().st_size / 1e6, "MB"), *timings]
    ours, theirs = (run([llvm_tool("llvm-profdata"), "merge", "--sample", "--text", folder / name]).stdout.splitlines()
                    for name in ("ours", "theirs"))
    differences = [line for line in difflib.unified_diff(theirs, ours) if line[0] in "+-"][2:]
    return [*rows,
            Row("lines of the profile", len(theirs)),
            Row("lines that differ", len(differences), at_most=0),
            Row("times faster", medians["llvm-profgen"] / medians["profctl"], at_least=5)]


if __name__ == "__main__":
    sys.exit(main(__doc__, CASES, measure))
