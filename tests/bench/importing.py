#!/usr/bin/python3
"""Measures the way from a perf.data to a heatmap beside llvm-bolt-heatmap, and exits with 3 if a target is missed."""
import argparse
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import BUILD_DIR, PROGRAMS_DIR, Compiler, llvm_tool, need, run  # noqa: E402
from support.bench import Row, children_of, peak_resident_mb, resident_mb  # noqa: E402
from support.environment import CACHE_DIR  # noqa: E402
from support.trace import Tracer  # noqa: E402

Commands = Sequence[Sequence[Any]]
BRANCH_BYTES = 150_000_000
LIMITS = {"timeout": 900, "max_file_bytes": 4 << 30}  # BOLT keeps perf script's text in a file


@dataclass(frozen=True)
class Case:
    recording: Path
    binary: Path
    bolt_flags: tuple[str, ...] = ()


def small_branches(folder: Path) -> Case:
    case = Case(CACHE_DIR / "small-branches.data", CACHE_DIR / "branchy")
    if not (case.recording.exists() and case.binary.exists()):
        compiler = Compiler(folder)
        shutil.copy(compiler("branchy.c", "-g"), case.binary)
        trace = Tracer(folder, compiler)
        bytes_per_round = trace(case.binary, 1000).perf_data.stat().st_size / 1000
        shutil.move(trace(case.binary, int(BRANCH_BYTES / bytes_per_round), **LIMITS).perf_data, case.recording)
    return case


def clang_ip(folder: Path) -> Case:
    (library,) = re.findall(r"=> (\S*/libLLVM\S*)", run(["ldd", llvm_tool("clang++")]).stdout)
    case = Case(CACHE_DIR / "clang-ip.data", Path(library).resolve(), ("-ba", "--allow-stripped"))
    if not case.recording.exists():
        # A sample takes 32 bytes, so the size limit ends it after about two million.
        run([need("perf"), "record", "-q", "-N", "-e", "cpu-clock:u", "-c", 20000, "--max-size", "64M",
             "-o", folder / "perf.data", "--", "sh", "-c", 'while "$@"; do :; done', "sh",
             llvm_tool("clang++"), "-w", "-O2", "-c", PROGRAMS_DIR / "templates.cc", "-o", folder / "templates.o"],
            status=None, **LIMITS)
        shutil.move(folder / "perf.data", case.recording)
    return case


CASES = {"branches": small_branches, "ip": clang_ip}


def seconds_of(commands: Commands, folder: Path) -> float:
    for database in folder.glob("profd.db*"):
        database.unlink()
    start = time.monotonic()
    for command in commands:
        run(command, cwd=folder, **LIMITS)
    return time.monotonic() - start


def descendants_of(pid: int) -> list[int]:
    return [process for child in children_of(pid) for process in (child, *descendants_of(child))]


def megabytes_of(commands: Commands, folder: Path) -> float:
    """The most that all its processes held at once. Watching costs CPU time, so this is a run of its own."""
    peak = 0.0
    own = Path("/proc/self/exe").resolve()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(seconds_of, commands, folder)
        while not running.done():
            tree = [pid for pid in descendants_of(os.getpid()) if not runs(pid, own)]  # a copy of us, until it execs
            peak = max([peak, sum(map(resident_mb, tree)), *map(peak_resident_mb, tree)])
            time.sleep(0.001)
        running.result()
    return peak


def runs(pid: int, program: Path) -> bool:
    try:
        return Path(f"/proc/{pid}/exe").readlink() == program
    except OSError:
        return False


def last_code_address(binary: Path) -> int:
    segments = re.findall(r"LOAD +\S+ (\S+) \S+ \S+ (\S+) R.E", run([need("readelf"), "-lW", binary]).stdout)
    return max(int(start, 16) + int(size, 16) for start, size in segments) - 1


def time_in_turns(tools: dict[str, Commands], folder: Path, repeats: int) -> tuple[dict[str, float], list[Row]]:
    """Each tool's median seconds, and rows that show them. A noisy neighbour slows all alike."""
    rounds = [[seconds_of(commands, folder) for commands in tools.values()] for _ in range(repeats)]
    medians, rows = {}, []
    for name, times in zip(tools, zip(*rounds)):
        medians[name] = statistics.median(times)
        rows += [Row(f"{name}, median of {repeats}", medians[name], "s"),
                 Row(f"{name}, slowest less fastest", max(times) - min(times), "s")]
    return medians, rows


def measure(case: Case, folder: Path, repeats: int) -> list[Row]:
    # Without it BOLT takes samples of the libraries mapped after a library for that library's own.
    bound = f"--max-address={last_code_address(case.binary):#x}"
    profctl = [BUILD_DIR / "profctl", "--db", "profd.db"]
    tools: dict[str, Commands] = {
        "profctl": [[*profctl, "import", case.recording],
                    [*profctl, "heatmap", "--binary", case.binary, "--format", "bolt", "--output", "ours", bound]],
        "BOLT": [[llvm_tool("llvm-bolt-heatmap"), case.binary, "-p", case.recording, "-o", "bolt", bound,
                  *case.bolt_flags]],
    }
    megabytes = {name: megabytes_of(commands, folder) for name, commands in tools.items()}
    medians, timings = time_in_turns(tools, folder, repeats)
    rows = [Row(case.recording.name, case.recording.stat().st_size / 1e6, "MB"), *timings]
    rows += [Row(f"{name}, peak resident", peak, "MB") for name, peak in megabytes.items()]
    ours, bolt = (set((folder / name).read_text().splitlines()) for name in ("ours.csv", "bolt.csv"))
    return [*rows,
            Row("CDF rows that differ", max(len(ours - bolt), len(bolt - ours)), at_most=0),
            Row("times faster", medians["BOLT"] / medians["profctl"], at_least=10),
            Row("share of BOLT's memory", megabytes["profctl"] / megabytes["BOLT"], at_most=0.25)]


def main(description: str, cases: dict[str, Callable[[Path], Case]],
         measure_case: Callable[[Case, Path, int], list[Row]]) -> int:
    parser = argparse.ArgumentParser(description=description, epilog=f"The recordings are kept in {CACHE_DIR}.")
    parser.add_argument("--only", choices=cases, help="one recording (default: both)")
    parser.add_argument("--repeats", type=int, default=5, help="timed runs of each tool (default: 5)")
    options = parser.parse_args()
    CACHE_DIR.mkdir(parents=True, exist_ok=True)
    holds = True
    for name in [options.only] if options.only else cases:
        with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
            rows = measure_case(cases[name](Path(folder)), Path(folder), options.repeats)
        print(*rows, sep="\n", end="\n\n", flush=True)
        holds &= all(row.holds for row in rows)
    return 0 if holds else 3


if __name__ == "__main__":
    sys.exit(main(__doc__, CASES, measure))
