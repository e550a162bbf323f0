#!/usr/bin/python3
"""Compares the stacks of real, stripped programs with perf's, and times the walk and the import. Needs root."""
import argparse
import contextlib
import ctypes
import os
import pickle
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.watched_postgres import Postgres  # noqa: E402
from support import BUILD_DIR, Cgroup, Profctl, llvm_tool, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.environment import CACHE_DIR, PROGRAMS_DIR  # noqa: E402
from support.redis import copy_redis, start_redis  # noqa: E402
from support.unwinding import End, count_equal, gdb_record, perf_record, perf_stacks, stored_stacks  # noqa: E402

COPY = "dwarf,65528"
PR_SET_CHILD_SUBREAPER = 36


def redis(folder: Path) -> None:
    with contextlib.ExitStack() as stack:
        server = start_redis(stack, copy_redis(folder / "bin"), stack.enter_context(Cgroup()))
        server.keep_busy(stack, "set,get,lpush,zadd")
        perf_record(folder / "perf.data", COPY, "-p", server.pid, "sleep", 3)


def postgres(folder: Path) -> None:
    server = Postgres(max(Path("/usr/lib/postgresql").glob("*/bin")), folder)
    with contextlib.ExitStack() as stack:
        server.start(stack, 2)
        perf_record(folder / "perf.data", COPY, "-p", server.process.pid, "--", *server.pgbench("-n", "-c", 2, "-T", 3))


def clang(folder: Path) -> None:
    perf_record(folder / "perf.data", COPY, llvm_tool("clang++"), "-O2", "-c", "-x", "c++", "-", "-o", folder / "out",
                frequency=1000, input='#include <regex>\nint f(char *s) { return regex_match(s, std::regex(s)); }')


def rustc(folder: Path) -> None:
    root = Path(run([need("rustc"), "--print", "sysroot"]).stdout.strip())
    perf_record(folder / "perf.data", COPY, root / "bin/rustc", "-O", "--emit=obj", PROGRAMS_DIR / "blocks.rs", "-o",
                folder / "out")


def rust(folder: Path) -> None:
    perf_record(folder / "perf.data", COPY, need("rg"), "-c", r"\w+_\w+\(", "/usr/include")


def go(folder: Path) -> None:
    """perf cannot unwind Go, so gdb does, from the DWARF that is then stripped."""
    program, source = folder / "gofmt", Path(run([need("go"), "env", "GOROOT"]).stdout.strip()) / "src"
    run(["go", "build", "-o", program, "cmd/gofmt"], env=os.environ | {"GOCACHE": str(CACHE_DIR / "go")}, timeout=600)
    stacks = gdb_record(folder / "stopped.data", "main.main", 500, program, "-l", f"{source}/net/", f"{source}/go/")
    (folder / "gdb.pickle").write_bytes(pickle.dumps(stacks))
    run([llvm_tool("llvm-objcopy"), "--strip-all", program])
    os.utime(folder / "stopped.data")
    perf_record(folder / "perf.data", COPY, program, "-l", f"{source}/net/")


PROGRAMS = {each.__name__: each for each in (redis, postgres, clang, rust, rustc, go)}


def seconds(action) -> float:
    """CPU time, with that of the addr2line processes that perf leaves behind."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def compare(name: str, folder: Path, timed: bool) -> list[Row]:
    recording, database = folder / "perf.data", Path(tempfile.mkdtemp(dir=folder)) / "db"
    client = Profctl("--db", database)
    ours_s = seconds(lambda: client.run("import", recording))
    ours = stored_stacks(database)
    ends = Counter(stack.end for stack in ours)
    if name == "go":
        Profctl("--db", database.with_name("stopped")).run("import", folder / "stopped.data")
        compared = stored_stacks(database.with_name("stopped"))
        theirs = pickle.loads((folder / "gdb.pickle").read_bytes())
    else:
        compared, theirs = ours, perf_stacks(recording)
    equal, longer = count_equal(compared, theirs)
    rows = [Row(f"{name}: stacks", len(ours)),
            *(Row(f"  {end.name.lower()}", 100 * ends[end] / len(ours), "%",
                  at_least=99 if end == End.COMPLETE else None) for end in End if ends[end] or end == End.COMPLETE),
            Row("  equal to the oracle's", 100 * equal / len(compared), "%"),
            Row("  or longer where it gave up", 100 * (equal + longer) / len(compared), "%", at_least=99)]
    if not timed:
        return rows
    ours_s += seconds(lambda: client.run("stacks", "--format", "folded"))
    perf_s = seconds(lambda: run(["perf", "script", "-i", recording], timeout=3600, max_file_bytes=1 << 30))
    walk_ns, whole_ns, depth = map(float, run([BUILD_DIR / "tests/time_walks", recording]).stdout.split())
    return [*rows, Row("  frames", depth), Row("  a walk", walk_ns / 1000, "µs", at_most=2),
            Row("  and counting it", whole_ns / 1000, "µs"), Row("  import to folded stacks", ours_s, "s"),
            Row("  times as fast as perf script", perf_s / ours_s, at_least=20)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=list(PROGRAMS), help=", ".join(PROGRAMS))
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, which are used again")
    parser.add_argument("--untimed", action="store_true")
    options = parser.parse_args()
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        for name in options.programs:
            folder = (options.keep or Path(scratch)).resolve() / name
            if not (folder / "perf.data").exists():
                folder.mkdir(parents=True)
                PROGRAMS[name](folder)
            status |= report(compare(name, folder, not options.untimed))
    return status


if __name__ == "__main__":
    sys.exit(main())
