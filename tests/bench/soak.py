#!/usr/bin/python3
"""Churns processes, binaries and clients through a daemon, and exits with 3 if its memory or descriptors grow."""
import argparse
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Cgroup, Compiler, Daemon  # noqa: E402
from support.bench import Row, report, resident_mb  # noqa: E402

PROCESSES_A_SECOND = 88
BINARIES_A_SECOND = 1
CLIENTS = 50
ROUND_SECONDS = 30
QUERIES = (("status",), ("top", "--since", "1m"), ("heatmap", "--since", "10s"), ("processes", "--limit", "5"))


def churn(cgroup: Cgroup, original: Path, folder: Path, seconds: int) -> None:
    """Each binary has other code, runs for a while, and is deleted."""
    cgroup.add(os.getpid())
    start = time.monotonic()
    for number in range(seconds * BINARIES_A_SECOND):
        program = folder / f"brief-{number}"
        program.write_bytes(original.read_bytes().replace(b"MARK00000000", b"MARK%08d" % number))
        program.chmod(0o755)
        for _ in range(PROCESSES_A_SECOND // BINARIES_A_SECOND):
            assert os.waitpid(os.posix_spawn(program, ["brief"], {}), 0)[1] == 0
        program.unlink()
        time.sleep(max(start + (number + 1) / BINARIES_A_SECOND - time.monotonic(), 0))


def ask_all_at_once(daemon: Daemon, pool: ThreadPoolExecutor) -> int:
    """Returns how many failed."""
    answers = pool.map(lambda query: daemon.run(*query, status=None), random.choices(QUERIES, k=CLIENTS))
    failures = [answer.stderr for answer in answers if answer.returncode]
    print(*failures[:1], sep="", end="", file=sys.stderr)
    return len(failures)


def measure(folder: Path, seconds: int) -> list[Row]:
    program = Compiler(folder)("brief.c")
    megabytes: list[float] = []
    descriptors: list[int] = []
    failures = 0
    with Cgroup() as cgroup, Daemon(folder, "--cgroup", cgroup.path, frequency=999) as daemon:
        churner = multiprocessing.Process(target=churn, args=(cgroup, program, folder, seconds))
        churner.start()
        with ThreadPoolExecutor(CLIENTS) as pool:
            while churner.is_alive():
                due = time.monotonic() + ROUND_SECONDS
                while churner.is_alive() and time.monotonic() < due:
                    churner.join(1)
                    megabytes.append(resident_mb(daemon.process.pid))
                    descriptors.append(len(os.listdir(f"/proc/{daemon.process.pid}/fd")))
                failures += ask_all_at_once(daemon, pool)
        assert churner.exitcode == 0
        status = daemon.json("status")

    quarter = len(megabytes) // 4
    (early_mb, late_mb), (early_fds, late_fds) = (
        (statistics.median(series[quarter:2 * quarter]), statistics.median(series[-quarter:]))
        for series in (megabytes, descriptors))
    return [Row("processes started", seconds * PROCESSES_A_SECOND),
            Row("binaries stored", status["database"]["binaries"], at_least=seconds * BINARIES_A_SECOND * 0.9),
            Row("samples", status["samples"]),
            Row("samples lost or dropped", status["lost"] + status["dropped"], at_most=0),
            Row(f"failed queries, {CLIENTS} at a time", failures, at_most=0),
            Row("resident, second quarter", early_mb, "MB"),
            Row("resident, last quarter", late_mb, "MB", at_most=round(early_mb * 1.05, 2)),
            Row("descriptors, second quarter", early_fds),
            Row("descriptors, last quarter", late_fds, at_most=early_fds + 8),
            Row("database", status["database"]["bytes"] / 1e6, "MB")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Needs root.")
    parser.add_argument("--seconds", type=int, default=1200, help="how long (default: 1200)")
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
        rows = measure(Path(folder), parser.parse_args().seconds)
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
