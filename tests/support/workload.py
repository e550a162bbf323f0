"""Runs tests/programs/workload.c step by step, and compares its profile with what it is known to have done."""
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from .product import FREQUENCY_HZ, Profctl

WORK_MS = 200
WORK = f"work {WORK_MS}"
LIBRARY = ("-shared", "-fPIC")
# A build with other code and other names for its two functions.
OTHER = ("-DSALT=2", "-Dheavy=other_heavy", "-Dlight=other_light")
OTHER_NAMES = ("other_heavy", "other_light")


def script(*parts: str | bytes | Path) -> list[Any]:
    """A command line: strings are split into words, while paths and bytes stay whole."""
    return [word for part in parts for word in (part.split() if isinstance(part, str) else [part])]


class Workload:
    """A started workload, stopped at its first `wait`."""

    def __init__(self, process: subprocess.Popen) -> None:
        self.process = process
        self.library_addresses: list[str] = []
        self.pid = self.reach_wait()

    def reach_wait(self) -> int:
        """Returns the PID of the process that is waiting."""
        for line in self.process.stdout:
            kind, value = line.decode().split()
            if kind == "waiting":
                return int(value)
            self.library_addresses.append(value)
        raise AssertionError(f"the workload ended with {self.process.wait()} before a `wait`")

    def step(self) -> int:
        """Runs to the next `wait`."""
        self.process.stdin.write(b".")
        return self.reach_wait()

    def finish(self) -> None:
        """Runs to the end."""
        self.process.communicate(b".", timeout=60)
        assert self.process.returncode == 0


class Profile:
    """The samples of a selection, by path and by (path, function)."""

    def __init__(self, source: Profctl, *selector: Any, frequency_hz: int = FREQUENCY_HZ) -> None:
        self._frequency_hz = frequency_hz
        self.binaries = source.json("binaries", *selector)["binaries"]
        self.user: Counter[str] = Counter()
        self.functions: Counter[tuple[str, str]] = Counter()
        for binary in self.binaries:
            if binary["kind"] != "kernel":
                self.user[binary["path"]] += binary["samples"]
        for function in source.json("top", "--limit", 1000, *selector)["functions"]:
            self.functions[function["binary"], function["name"]] += function["samples"]

    def at(self, path: str | Path) -> list[dict]:
        """The binaries that were seen at a path."""
        return [binary for binary in self.binaries if binary["path"] == str(path)]

    def assert_within(self, *paths: str | Path) -> None:
        """At least 99% of the user-space samples are in these binaries."""
        inside = sum(self.user[str(path)] for path in paths)
        assert inside >= 0.99 * self.user.total() > 0, self.user

    def assert_split(self, path: str | Path, names: tuple[str, str] = ("heavy", "light"),
                     work_ms: int = WORK_MS) -> None:
        """The two functions have the samples of that much work, divided 3:1."""
        heavy, light = (self.functions[str(path), name] for name in names)
        assert_amount(heavy + light, work_ms, self._frequency_hz, self.functions.most_common(8))
        # Chance alone moves the share of 800 samples by 0.015, so this is six standard deviations.
        assert 0.66 <= heavy / (heavy + light) <= 0.84, (heavy, light)

    def assert_only(self, path: str | Path, names: tuple[str, str] = ("heavy", "light"),
                    work_ms: int = WORK_MS) -> None:
        self.assert_within(path)
        self.assert_split(path, names, work_ms)


def assert_amount(samples: int, work_ms: int, frequency_hz: int = FREQUENCY_HZ, context: Any = None) -> None:
    """Wide enough for a virtual machine's stolen time, but not for half the samples missing or all counted twice."""
    expected = work_ms * frequency_hz / 1000
    assert 0.6 * expected <= samples <= 1.6 * expected, f"{samples} samples instead of about {expected}: {context}"
