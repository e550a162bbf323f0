"""The recordings that the benchmarks read. Each is made once, in a scratch folder, and kept in the cache."""
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from support import PROGRAMS_DIR, Compiler, llvm_tool, need, run
from support.environment import CACHE_DIR
from support.replica import Recording
from support.sqlite_build import sqlite_objects
from support.timing import LIMITS
from support.trace import Tracer

IP_SAMPLES = 1_800_000
BRANCH_BYTES = 150_000_000
SQL = """CREATE TABLE t(a INTEGER PRIMARY KEY, b TEXT, c REAL); CREATE INDEX by_b ON t(b);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
INSERT INTO t SELECT i, printf('%x', i * 7919 % 10007), i / 3.0 FROM n;
UPDATE t SET b = upper(b) WHERE a % 3 = 0;
SELECT substr(b, 1, 1), count(*), avg(c) FROM t WHERE b LIKE '%a%' GROUP BY 1 ORDER BY 2;"""


@dataclass(frozen=True)
class Case:
    recording: Path
    binary: Path
    bolt_flags: tuple[str, ...] = ()

    def is_kept(self) -> bool:
        CACHE_DIR.mkdir(parents=True, exist_ok=True)
        return self.recording.exists() and self.binary.exists()


def clang_ip(folder: Path) -> Case:
    """One process, which compiles the same file again and again."""
    (library,) = re.findall(r"=> (\S*/libLLVM\S*)", run(["ldd", llvm_tool("clang++")]).stdout)
    case = Case(CACHE_DIR / "one-clang-ip.data", Path(library).resolve(), ("-ba", "--allow-stripped"))
    if not case.is_kept():
        source = PROGRAMS_DIR / "templates.cc"
        plan = run([llvm_tool("clang++"), "-###", "-w", "-O2", "-c", source, "-o", folder / "templates.o"]).stderr
        compiler = [word for word in shlex.split(plan.splitlines()[-1]) if word != "-disable-free"]
        # A sample takes 32 bytes, so the size limit ends it soon after there are enough.
        run([need("perf"), "record", "-q", "-N", "-e", "cpu-clock:u", "-c", 20000, "--max-size", "56M",
             "-o", folder / "whole.data", "--", *compiler, *[source] * 200], status=None, **LIMITS)
        Recording(folder / "whole.data").write_first(folder / "first.data", IP_SAMPLES)
        shutil.move(folder / "first.data", case.recording)
    return case


def small_branches(folder: Path) -> Case:
    case = Case(CACHE_DIR / "small-branches.data", CACHE_DIR / "branchy")
    if not case.is_kept():
        compiler = Compiler(folder)
        shutil.copy(compiler("branchy.c", "-g"), case.binary)
        trace = Tracer(folder, compiler)
        bytes_per_round = trace(case.binary, 1000).perf_data.stat().st_size / 1000
        shutil.move(trace(case.binary, int(BRANCH_BYTES / bytes_per_round), **LIMITS).perf_data, case.recording)
    return case


def gcc_branches(folder: Path) -> Case:
    case = Case(CACHE_DIR / "gcc-branches.data", CACHE_DIR / "cc1plus", ("--allow-stripped",))
    if not case.is_kept():
        shutil.copy(run([need("g++"), "-print-prog-name=cc1plus"]).stdout.strip(), case.binary)
        arguments = ("-quiet", "-std=c++20", "-O3", "-g", "-Wall", "-Wextra", PROGRAMS_DIR / "varied.cc",
                     "-o", folder / "varied.s")
        trace = Tracer(folder, Compiler(folder))(case.binary, *arguments, period=123, **LIMITS)  # about BRANCH_BYTES
        shutil.move(trace.perf_data, case.recording)
    return case


def sqlite_branches(folder: Path) -> Case:
    case = Case(CACHE_DIR / "sqlite-branches.data", CACHE_DIR / "sql_runner")
    if not case.is_kept():
        objects = sqlite_objects()
        compiler = Compiler(folder)
        shutil.copy(compiler("sql_runner.c", "-gdwarf-4", objects / "optimized.o", "-lm"), case.binary)
        trace = Tracer(folder, compiler)
        bytes_per_row = trace(case.binary, SQL.format(rows=1000)).perf_data.stat().st_size / 1000
        shutil.move(trace(case.binary, SQL.format(rows=int(BRANCH_BYTES / bytes_per_row)), **LIMITS).perf_data,
                    case.recording)
    return case
