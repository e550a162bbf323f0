#!/usr/bin/python3
"""Measures how fast probes are set and lifted in one target process, and exits with 3 if a target is missed."""
import argparse
import contextlib
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Compiler, run, wait_until  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.probes import DRIVER, Prober, Target, definitions, file_offset  # noqa: E402

MANY = 100_000
MANY_IN_TRACEFS = 20_000
FEW = 5_000


def arm_and_end(program: Path, offset: int) -> list[Row]:
    with contextlib.ExitStack() as cleanup:
        target = Target(cleanup, program, offset, MANY)
        start = time.monotonic()
        prober = Prober(cleanup, program, offset, MANY)
        rows = [Row(f"arm {MANY:,}", time.monotonic() - start, "s", at_most=10),
                Row("breakpoints in the target", len(target.breakpoints()), at_least=MANY)]

        start = time.monotonic()
        prober.ask("disarm")
        rows += [Row("clean stop", time.monotonic() - start, "s", at_most=2),
                 Row("breakpoints left", len(target.breakpoints()), at_most=0)]

        prober = Prober(cleanup, program, offset, MANY)
        start = time.monotonic()
        prober.process.kill()
        wait_until(lambda: not target.breakpoints(), "the probes to go", timeout=300)
        return [*rows, Row("kill -9", time.monotonic() - start, "s", at_most=30)]


def arm_and_end_in_tracefs(program: Path, offset: int) -> list[Row]:
    with contextlib.ExitStack() as cleanup:
        target = Target(cleanup, program, offset, MANY_IN_TRACEFS)
        start = time.monotonic()
        prober = Prober(cleanup, program, offset, MANY_IN_TRACEFS)
        rows = [Row(f"arm {MANY_IN_TRACEFS:,}", time.monotonic() - start, "s", at_most=10),
                Row("breakpoints in the target", len(target.breakpoints()), at_least=MANY_IN_TRACEFS)]
        start = time.monotonic()
        prober.ask("disarm")
        rows += [Row("clean stop", time.monotonic() - start, "s", at_most=5),
                 Row("breakpoints left", len(target.breakpoints()), at_most=0)]
        return [*rows, Row("definitions left", len(definitions(prober.pid)), at_most=0)]


def turn_hot(program: Path, offset: int, trials: int, pause: float) -> list[Row]:
    """Without a pause, each trial starts as soon as the last has ended, so old links are still closing."""
    with contextlib.ExitStack() as cleanup:
        target = Target(cleanup, program, offset, FEW)
        Prober(cleanup, program, offset, FEW)
        times = []
        for number in random.Random(1).sample(range(FEW), trials):
            times.append(target.ask(f"hot {number} 0 0") / 1e6)
            time.sleep(pause)
    assert min(times) > 0, "a function had lost its probe before it ran"
    return [Row(f"hot among {FEW:,}, median of {trials}", statistics.median(times), "ms"),
            Row("99th percentile", statistics.quantiles(times, n=100)[98], "ms", at_most=20),
            Row("slowest", max(times), "ms")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="functions that turn hot (default: 1000)")
    parser.add_argument("--pause", type=float, default=0, help="seconds between them (default: 0)")
    parser.add_argument("--tracefs", action="store_true", help="measure the back end for kernels before 6.6")
    options = parser.parse_args()
    if options.tracefs:
        os.environ["PROFD_PROBES"] = "tracefs"
    run([DRIVER])
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
        program = Compiler(Path(folder))("probed.c", "-pthread", f"-DCOUNT={MANY}")
        offset = file_offset(program, "functions")
        rows = [*turn_hot(program, offset, options.trials, options.pause),
                *(arm_and_end_in_tracefs if options.tracefs else arm_and_end)(program, offset)]
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
