"""What the benchmarks share: their results, and the memory of processes.

A row of scripts/bench is a function of a scratch folder and the Settings, with a docstring of one line. It yields a
Comparison for each line of the table. It calls need(), need_root() or missing() if it cannot run, and asserts that the
results are right. The other benchmarks print Rows.
"""
import contextlib
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    repeats: int
    quick: bool  # shorter runs, and none at ten times the size


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Figure:
    """One value for each run."""

    values: Sequence[float]
    unit: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __str__(self) -> str:
        low, high = rounded(min(self.values)), rounded(max(self.values))
        text = f"{rounded(self.median)} {self.unit}".strip()
        return text if low == high else f"{text} ({low} to {high})"


@dataclass(frozen=True)
class Comparison:
    """Less is better in every figure, and the targets are about medians."""

    label: str
    ours: Figure
    peer: Figure | None = None
    peer_name: str = ""
    min_ratio: float | None = None  # of the peer's figure to ours: 20 for "20 times faster" or "a twentieth"
    at_most: float | None = None  # in the unit of ours
    tenfold: Figure | None = None  # ours, for a job ten times the size
    max_growth: float | None = None  # of tenfold to ours

    @property
    def ratio(self) -> float | None:
        return _quotient(self.peer, self.ours)

    @property
    def growth(self) -> float | None:
        return _quotient(self.tenfold, self.ours)

    @property
    def holds(self) -> bool:
        return ((self.min_ratio is None or self.ratio >= self.min_ratio)
                and (self.at_most is None or self.ours.median <= self.at_most)
                and (self.max_growth is None or self.growth is None or self.growth <= self.max_growth))


def _quotient(above: Figure | None, below: Figure) -> float | None:
    if above is None:
        return None
    if below.median == 0:
        return float("inf") if above.median else 1.0
    return above.median / below.median


@dataclass(frozen=True)
class Row:
    label: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def holds(self) -> bool:
        return ((self.at_most is None or self.value <= self.at_most)
                and (self.at_least is None or self.value >= self.at_least))

    def __str__(self) -> str:
        value = f"{self.value:.2f}" if isinstance(self.value, float) else self.value
        targets = [f"{words} {limit}" for words, limit in (("at most", self.at_most), ("at least", self.at_least))
                   if limit is not None]
        verdict = f"{', '.join(targets):<18}{'ok' if self.holds else 'MISSED'}" if targets else ""
        return f"{self.label:<36}{value:>10} {self.unit:<4}{verdict}".rstrip()


def report(rows: list[Row]) -> int:
    """Prints them, and returns the exit status."""
    print(*rows, sep="\n", flush=True)
    return 0 if all(row.holds for row in rows) else 3


def resident_mb(pid: int, field: str = "VmRSS") -> float:
    """Zero for a process that has ended."""
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{field}:"):
                return int(line.split()[1]) * 1024 / 1e6
    return 0.0


def peak_resident_mb(pid: int) -> float:
    return resident_mb(pid, "VmHWM")


def children_of(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        return [int(c) for file in Path(f"/proc/{pid}/task").glob("*/children") for c in file.read_text().split()]
    return []
