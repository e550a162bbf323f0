#!/usr/bin/python3
"""Measures what `watch --lines` costs while programs warm up, and exits with 3 if a target is missed. Needs root."""
import argparse
import contextlib
import os
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Cgroup, Daemon, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.redis import copy_redis, start_redis  # noqa: E402
from support.sqlite_build import sqlite_objects, sqlite_source  # noqa: E402
from support.usage import cpu_seconds  # noqa: E402

COMMANDS = ("SET k{0} v", "GET k{0}", "INCR n{0}", "LPUSH list {0}", "RPOP list", "SADD set {0}", "HSET hash {0} v",
            "ZADD sorted {0} m{0}", "EXPIRE k{0} 100", "DEL k{0}")


def blocks(daemon: Daemon) -> dict[str, int]:
    (watch,) = daemon.json("watch")["watches"]
    assert watch["state"] == "armed", watch
    return watch["blocks"]


def wait_until_idle(pid: int) -> None:
    """Until the lifting has ended."""
    before = -1.0
    while cpu_seconds(pid) - before > 0.002:
        before = cpu_seconds(pid)
        time.sleep(1)


def sqlite(folder: Path, daemon: Daemon, cgroup: Cgroup) -> list[Row]:
    program = folder / "speedtest1"
    run([need("gcc"), "-O2", "-g", sqlite_source() / "speedtest1.c", sqlite_objects() / "optimized.o", "-o", program,
         "-lm"], timeout=300)
    job = ["--memdb", "--size", 10]

    def job_cpu(file: Path) -> float:
        before = cpu_seconds(os.getpid())
        run([file, *job], cwd=folder, timeout=300)
        return cpu_seconds(os.getpid()) - before

    plain = job_cpu(Path(shutil.copy(program, folder / "plain")))
    daemon.run("watch", "--lines", program)
    armed, before = blocks(daemon)["armed"], cpu_seconds(daemon.process.pid)
    first = job_cpu(program)
    during = cpu_seconds(daemon.process.pid) - before
    wait_until_idle(daemon.process.pid)
    return [Row("SQLite: probes of blocks", armed, at_least=30_000),
            Row("of which were hit", blocks(daemon)["known"], at_least=5000),
            Row("daemon's CPU during the first run", during, "s"),
            Row("and until it is idle", cpu_seconds(daemon.process.pid) - before, "s", at_most=1),
            Row("CPU of the job, unwatched", plain, "s"), Row("its first run", first, "s"),
            Row("its second run", job_cpu(program), "s")]


def request_times_ms(path: Path) -> list[float]:
    times = []
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        for number in range(2000):
            for command in COMMANDS:
                start = time.monotonic()
                connection.sendall(command.format(number).encode() + b"\r\n")
                assert not connection.recv(65536).startswith(b"-")
                times.append(1000 * (time.monotonic() - start))
    return times


def redis(folder: Path, daemon: Daemon, cgroup: Cgroup) -> list[Row]:
    watched, plain = copy_redis(folder / "watched"), copy_redis(folder / "unwatched")
    daemon.run("watch", "--lines", watched)
    with contextlib.ExitStack() as stack:
        cold, usual = (request_times_ms(start_redis(stack, file, cgroup).socket) for file in (watched, plain))
    return [Row("Redis: blocks that were hit", blocks(daemon)["known"], at_least=1000),
            Row(f"slowest of the first {len(cold):,} requests", max(cold), "ms", at_most=20),
            Row("the same, unwatched", max(usual), "ms")]


def redis_crowd(folder: Path, daemon: Daemon, cgroup: Cgroup) -> list[Row]:
    """Each request waits for the traps of those before it."""
    program = copy_redis(folder / "watched")
    daemon.run("watch", "--lines", program)
    with contextlib.ExitStack() as stack:
        table = run([need("redis-benchmark"), "-s", start_redis(stack, program, cgroup).socket, "--csv", "-c", 50,
                     "-n", 20000, "-t", "set,get"], timeout=300).stdout
    slowest = max(float(line.rpartition(",")[2].strip('"')) for line in table.splitlines()[1:])
    return [Row("Redis with 50 clients: blocks that were hit", blocks(daemon)["known"], at_least=1000),
            Row("slowest request", slowest, "ms", at_most=20)]


def million(folder: Path, daemon: Daemon, cgroup: Cgroup) -> list[Row]:
    """20,000 functions of 25 tests, each of which skips a store."""
    (folder / "million.s").write_text(
        ".macro function\n.type f\\@, @function\nf\\@: .cfi_startproc\n"
        ".rept 25\ncmp (%rdi), %esi\nje 1f\nmov %esi, (%rdx)\n1:\n.endr\n"
        "ret\n.cfi_endproc\n.size f\\@, . - f\\@\n.endm\n"
        ".text\n.rept 20000\nfunction\n.endr\n.section .note.GNU-stack\n")
    (folder / "main.c").write_text("int main(void) { return 0; }\n")
    run([need("gcc"), "main.c", "million.s", "-o", "million"], cwd=folder, timeout=300)
    start, before = time.monotonic(), cpu_seconds(daemon.process.pid)
    daemon.run("watch", "--lines", folder / "million", timeout=300)
    rows = [Row("A million blocks: `watch`", time.monotonic() - start, "s", at_most=15),
            Row("its CPU, with the worker's", cpu_seconds(daemon.process.pid) - before, "s"),
            Row("probes of blocks", blocks(daemon)["armed"], at_least=1_000_000)]
    before = cpu_seconds(daemon.process.pid)
    for _ in range(10):
        blocks(daemon)
    rows.append(Row("CPU of a flush and a list of watches", 100 * (cpu_seconds(daemon.process.pid) - before), "ms"))
    before = cpu_seconds(os.getpid())
    run([folder / "million"], timeout=300)
    rows += [Row("CPU of a start and an exit", cpu_seconds(os.getpid()) - before, "s"),
             Row("probes that it was found without", blocks(daemon)["unwatchable"], at_most=0)]
    start = time.monotonic()
    daemon.run("unwatch", folder / "million", timeout=300)
    return [*rows, Row("`unwatch`", time.monotonic() - start, "s")]


def main() -> int:
    parts = {part.__name__: part for part in (sqlite, redis, redis_crowd, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="a part to run (default: all)")
    rows = []
    for name in parser.parse_args().only or parts:
        with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder, Cgroup() as cgroup:
            with Daemon(Path(folder), "--cgroup", cgroup.path, frequency=99) as daemon:
                rows += parts[name](Path(folder), daemon, cgroup)
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
