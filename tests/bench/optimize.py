#!/usr/bin/python3
"""Rebuilds SQLite and LevelDB from each kind of profile, and times every build on work that was not sampled.

It exits with 3 if a target is missed.
"""
import argparse
import math
import os
import random
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.bench import Row, report  # noqa: E402
from support.optimized_builds import KEPT, LINES, PROBES, Program, leveldb, sqlite  # noqa: E402

PROGRAMS = {"sqlite": sqlite, "leveldb": leveldb}
PLAIN, CEILING, PERF, BOTH = "plain -O2", "instrumented", "perf and llvm-profgen, lines", "Clang with probes, then BOLT"
KEYS = {"lines": LINES, "probes": PROBES}


def routes(program: Program) -> dict[str, Path]:
    builds = {PLAIN: program.compiled(*LINES), CEILING: program.instrumented(), PERF: program.by_perf()}
    for name, keys in KEYS.items():
        builds[f"emulated branch records, {name}"] = program.by_clang(keys, traced=True)
        builds[f"Clang, {name}"] = program.by_clang(keys)
    return builds | {"Clang, lines, --no-stacks": program.by_clang(LINES, "--no-stacks"),
                     "Clang, probes, --contexts": program.by_clang(PROBES, "--contexts"),
                     "lld's order": program.by_lld(),
                     "BOLT": program.by_bolt(builds[PLAIN]),
                     "BOLT, --estimate": program.by_bolt(builds[PLAIN], "--estimate"),
                     BOTH: program.by_bolt(builds["Clang, probes"], "--estimate")}


def time_rounds(builds: dict[str, Path], arguments: str, rounds: int, together: bool) -> dict[str, list[float]]:
    """Each build's CPU seconds in each round. Builds that share one CPU in short turns share its noise too."""
    seconds: dict[str, list[float]] = {name: [] for name in builds}
    results = set()
    order = random.Random(0)
    for _ in range(rounds):
        names = order.sample(list(builds), len(builds))
        for batch in [names] if together else [[name] for name in names]:
            running = {name: subprocess.Popen([builds[name], *arguments.split()], stdout=subprocess.PIPE, text=True)
                       for name in batch}
            for name, process in running.items():
                with process.stdout:
                    results.add(re.search(r"Verification Hash: .*", process.stdout.read())[0])
                _, process.returncode, usage = os.wait4(process.pid, 0)
                assert process.returncode == 0, name
                seconds[name].append(usage.ru_utime + usage.ru_stime)
    assert len(results) == 1, f"the builds compute different results: {results}"
    return seconds


def speed_up(old: Sequence[float], new: Sequence[float]) -> tuple[float, float]:
    """Per cent: the geometric mean over the rounds, which a slow round tilts neither way, and its standard error."""
    logs = [math.log(before / after) for before, after in zip(old, new)]
    ratio = math.exp(statistics.mean(logs))
    return 100 * (ratio - 1), 100 * ratio * statistics.stdev(logs) / math.sqrt(len(logs))


def targets(seconds: dict[str, list[float]], gains: dict[str, float]) -> Iterator[Row]:
    for name in KEYS:
        yield Row(f"Clang, {name}, of branch records",
                  100 * gains[f"Clang, {name}"] / gains[f"emulated branch records, {name}"], "%", at_least=90)
    yield Row("Clang and BOLT, of instrumented", 100 * gains[BOTH] / gains[CEILING], "%", at_least=100)
    ahead, error = speed_up(seconds[PERF], seconds["Clang, lines"])
    yield Row("Clang, lines, ahead of perf", ahead, "%", at_least=round(-2 * error, 2))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     epilog=f"Builds and recordings are kept in {KEPT}. Remove it to sample anew.")
    parser.add_argument("--only", choices=PROGRAMS)
    parser.add_argument("--rounds", type=int, default=60, help="timed runs of each build (default: 60)")
    parser.add_argument("--alone", action="store_true", help="run one build at a time, which needs far more rounds")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    programs = {name: make() for name, make in PROGRAMS.items() if options.only in (None, name)}
    builds = {name: routes(program) for name, program in programs.items()}
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    status = 0
    for name, program in programs.items():
        for label, arguments in program.timed.items():
            seconds = time_rounds(builds[name], arguments, options.rounds, not options.alone)
            gains = {}
            print(f"\n{name}, {label}: {1000 * statistics.mean(seconds[PLAIN]):.0f} ms at {PLAIN}")
            for route in list(seconds)[1:]:
                gains[route], error = speed_up(seconds[PLAIN], seconds[route])
                share = f"{gains[route] / gains[CEILING]:>7.0%} of {CEILING}" if gains[CEILING] > 0 else ""
                print(f"{route:<36}{gains[route]:>6.1f}% ± {error:.1f}{share}")
            # Work on which the true counts do harm has no ceiling to reach.
            if gains[CEILING] > 0:
                status = max(status, report(list(targets(seconds, gains))))
    return status


if __name__ == "__main__":
    sys.exit(main())
