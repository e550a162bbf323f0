"""The row of scripts/bench on dead-code reports."""
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support import BUILD_DIR, run
from support.bench import Comparison, Figure, Settings
from support.timing import peak_memory

FUNCTIONS = 1_000_000
USED_FUNCTIONS = 20_000  # as in make_snapshots.c


def measure(command: list[Any], output: Path) -> tuple[float, float]:
    """The seconds, and the CPU seconds of all its processes."""
    started = time.monotonic()
    with output.open("w") as file:
        process = subprocess.Popen(command, stdout=file)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime


def deadcode(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """A dead-code report on a million functions, nearly all of them dead."""
    baseline, output = folder / "baseline.json", folder / "report.txt"
    profctl = [BUILD_DIR / "profctl", "--db", folder / "million.db"]
    report = [*profctl, "deadcode", "--min-watched", "1h"]
    run([BUILD_DIR / "tests/make_snapshots", folder, 1, FUNCTIONS], timeout=300)
    run([*profctl, "merge", *folder.glob("*.snapshot")], timeout=300)
    run([*report, "--json", "--output", baseline], timeout=300, max_file_bytes=4 << 30)
    for label, more, seconds, megabytes, ending in (
            ("`deadcode --limit 3` on a million functions", [], 3, 300, "functions."),
            ("The same with a baseline", ["--baseline", baseline], None, 500, "changed since the baseline.")):
        command = [*report, "--limit", "3", *more]
        wall, cpu = zip(*(measure(command, output) for _ in range(settings.repeats)))
        text = output.read_text()
        omitted = int(text.split("\n  and ")[-1].split()[0].replace(",", ""))
        assert FUNCTIONS - USED_FUNCTIONS < omitted < FUNCTIONS and text.rstrip().endswith(ending)
        yield Comparison(label, Figure(wall, "s"), at_most=seconds)
        yield Comparison("Its CPU time", Figure(cpu, "s"))
        yield Comparison("Its peak memory", peak_memory([command], folder), at_most=megabytes)
