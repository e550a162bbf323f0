"""What the benchmarks share: a row of results, and the memory of processes."""
import contextlib
from dataclasses import dataclass
from pathlib import Path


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
