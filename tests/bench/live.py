#!/usr/bin/python3
"""Measures what profd costs while it samples busy CPUs, and exits with 3 if a target is missed. Needs root."""
import argparse
import contextlib
import os
import resource
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Cgroup, Compiler, Daemon, process_group  # noqa: E402
from support.bench import Row, children_of, peak_resident_mb  # noqa: E402


def workers_of(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        return [child for child in children_of(pid) if Path(f"/proc/{child}/comm").read_text() == "profd-worker\n"]
    return []


def watch_workers(daemon: Daemon, seconds: float) -> float:
    """Lets the time pass, and returns the peak memory of the largest worker that it caught sight of."""
    peak = 0.0
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        peak = max([peak, *map(peak_resident_mb, workers_of(daemon.process.pid))])
        time.sleep(0.05)
    return peak


def stop_and_count_cpu_seconds(daemon: Daemon) -> float:
    """Its whole life: start-up, every thread, every worker and the last flush."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    daemon.stop()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@contextlib.contextmanager
def busy_cgroup(command: Sequence[str | Path], copies: int) -> Iterator[Cgroup]:
    with Cgroup() as cgroup, contextlib.ExitStack() as processes:
        for _ in range(copies):
            processes.enter_context(process_group(command, preexec_fn=lambda: cgroup.add(os.getpid())))
        yield cgroup


def measure(folder: Path, command: Sequence[str | Path], cpus: int, frequency_hz: int, seconds: float) -> list[Row]:
    with busy_cgroup(command, cpus) as cgroup, \
            Daemon(folder, "--cgroup", cgroup.path, frequency=frequency_hz) as daemon:
        worker_mb = watch_workers(daemon, seconds)
        status = daemon.json("status")
        daemon_mb = peak_resident_mb(daemon.process.pid)
        cpu_seconds = stop_and_count_cpu_seconds(daemon)
    return [
        # With far fewer samples something else had the CPUs, and the other rows are of a lighter load.
        Row("samples", status["samples"], at_least=int(0.9 * cpus * frequency_hz * seconds)),
        Row("lost or dropped", status["lost"] + status["dropped"], at_most=0),
        Row("CPU per sample, workers included", cpu_seconds * 1e6 / status["samples"], "us", at_most=2),
        Row("peak resident, profd", daemon_mb, "MB", at_most=32),
        Row("peak resident, largest worker seen", worker_mb, "MB"),
        Row("database", daemon.db.stat().st_size / 1e6, "MB"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to sample (default: 60)")
    parser.add_argument("--frequency", type=int, default=10000, help="in Hz (default: 10000)")
    parser.add_argument("--cpus", type=int, default=2, help="how many copies of the workload to run (default: 2)")
    parser.add_argument("--command", type=shlex.split, help="the workload (default: tests/programs/wide.c)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        folder = Path(name)
        command = options.command or [Compiler(folder)("wide.c")]
        rows = measure(folder, command, options.cpus, options.frequency, options.seconds)
    print(*rows, sep="\n")
    return 0 if all(row.holds for row in rows) else 3


if __name__ == "__main__":
    sys.exit(main())
