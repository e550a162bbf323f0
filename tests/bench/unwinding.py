#!/usr/bin/python3
"""Compares the stacks of real, stripped programs with perf's, and times the walk and the import. Needs root."""
import argparse
import contextlib
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.watched_postgres import Postgres  # noqa: E402
from support import BUILD_DIR, Cgroup, Profctl, llvm_tool, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.environment import CACHE_DIR, PROGRAMS_DIR  # noqa: E402
from support.redis import copy_redis, start_redis  # noqa: E402
from support.unwinding import End, count_equal, perf_record, perf_stacks, stored_stacks  # noqa: E402

COPY = "dwarf,65528"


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
    perf_record(folder / "perf.data", COPY, llvm_tool("clang++"), "-O2", "-c", PROGRAMS_DIR / "blocks.cc", "-o",
                folder / "out")


def rust(folder: Path) -> None:
    root = Path(run([need("rustc"), "--print", "sysroot"]).stdout.strip())
    perf_record(folder / "perf.data", COPY, root / "bin/rustc", "-O", "--emit=obj", PROGRAMS_DIR / "blocks.rs", "-o",
                folder / "out", frequency=5000)


def go(folder: Path) -> None:
    """perf needs Go's DWARF, so it gets the whole program, and profd a stripped copy."""
    stripped = folder / "symfs" / folder.relative_to("/") / "gofmt"
    stripped.parent.mkdir(parents=True)
    run([need("go"), "build", "-ldflags=-compressdwarf=false -B 0x0123456789abcdef", "-o", folder / "gofmt",
         "cmd/gofmt"], env=os.environ | {"GOCACHE": str(CACHE_DIR / "go")}, timeout=600)
    run([llvm_tool("llvm-objcopy"), "--strip-all", folder / "gofmt", stripped])
    perf_record(folder / "perf.data", COPY, folder / "gofmt", "-l",
                Path(run(["go", "env", "GOROOT"]).stdout.strip()) / "src/net/")


PROGRAMS = {each.__name__: each for each in (redis, postgres, clang, rust, go)}


def seconds(action) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def compare(name: str, folder: Path, timed: bool) -> list[Row]:
    recording, database = folder / "perf.data", Path(tempfile.mkdtemp(dir=folder)) / "db"
    client, symfs = Profctl("--db", database), ("--symfs", folder / "symfs") if name == "go" else ()
    ours_s = seconds(lambda: client.run("import", recording, *symfs))
    ours = stored_stacks(database)
    ends = Counter(stack.end for stack in ours)
    equal, longer = count_equal(ours, perf_stacks(recording))
    rows = [Row(f"{name}: stacks", len(ours)),
            *(Row(f"  {end.name.lower()}", 100 * ends[end] / len(ours), "%",
                  at_least=99 if end == End.COMPLETE else None) for end in End if ends[end] or end == End.COMPLETE),
            Row("  equal to perf's", 100 * equal / len(ours), "%"),
            Row("  or longer where perf gave up", 100 * (equal + longer) / len(ours), "%", at_least=99)]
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
