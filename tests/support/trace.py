"""Runs a real program under qemu-user, and gives both a perf.data of the run and the truth about it.

Threads are traced; child processes are not. A signal looks like a branch to its handler. A conditional branch to the
very next instruction counts as not taken. Code must not be unmapped and replaced, and the program must exit rather than
exec or be killed. A branch is "mispredicted" if it went elsewhere the time before. Time is a nanosecond an instruction.
"""
import enum
import functools
import platform
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .compiler import Compiler
from .environment import DEBIAN_RELEASE, need
from .process import run

_SOURCES = Path(__file__).parent / "tracer"
# Debian 13's QEMU takes no plugins, so scripts/install-deps puts Debian 12's beside it.
PLUGIN_SUFFIX = "-bookworm" if DEBIAN_RELEASE == "trixie" else ""
_ELF_MACHINES = {62: "x86_64", 183: "aarch64"}


class Mode(enum.IntEnum):
    """What the recording holds. A stack of 32 branches has only 31 ranges, so no mode is exact for both."""

    # A stack every `period` taken branches, give or take half.
    SAMPLED = 0
    # Every range once. Each stack's oldest entry repeats the newest of the stack before, so the 32nd, 63rd, 94th...
    # branch of a thread is there twice, unless it is its last: branch counts are about 1/31 too high.
    EVERY_RANGE = 1
    # Every taken branch once. The range between two stacks is missing: range counts are about 1/32 too low.
    EVERY_BRANCH = 2
    # No stacks: an IP sample every `period` instructions, give or take half.
    IP = 3


@dataclass(frozen=True)
class Mapping:
    start: int
    size: int
    file_offset: int
    bias: int
    path: Path


@dataclass
class Truth:
    """The whole run within one binary, whatever the mode, in link-time addresses."""

    # By (from, to). An end in another binary is None.
    branches: Counter = field(default_factory=Counter)
    mispredicts: Counter = field(default_factory=Counter)
    # By (a branch's target, the next taken branch). A thread's code before its first branch and after its last is in
    # no range.
    ranges: Counter = field(default_factory=Counter)
    # By address. An instruction with a `rep` prefix counts once, however often it repeats.
    instructions: Counter = field(default_factory=Counter)


class Trace:
    def __init__(self, program: Path, perf_data: Path, stdout: str, truth: str) -> None:
        self.program, self.perf_data, self.stdout = program, perf_data, stdout
        self.mappings: list[Mapping] = []
        self._rows: dict[str, list[tuple[int, ...]]] = {"instruction": [], "path": []}
        for line in truth.splitlines():
            kind, *fields = line.split(" ", 5)
            if kind == "mapping":
                self.mappings.append(Mapping(*map(int, fields[:4]), Path(fields[4])))
            else:
                self._rows[kind].append(tuple(map(int, fields)))

    def truth(self, binary: Path | None = None) -> Truth:
        """Of the program, or of one of its libraries."""
        path = (binary or self.program).resolve()
        mappings = [mapping for mapping in self.mappings if mapping.path == path]
        assert mappings, f"no code of {path} ran"

        def linked(address: int) -> int | None:
            return next((address - m.bias for m in mappings if 0 <= address - m.start < m.size), None)

        truth = Truth()
        for address, count in self._rows["instruction"]:
            if count and linked(address) is not None:
                truth.instructions[linked(address)] += count
        for *addresses, count, mispredicts in self._rows["path"]:
            entered_at, source, target = map(linked, addresses)
            if entered_at is not None and source is not None:
                truth.ranges[entered_at, source] += count
            if (source, target) != (None, None):
                truth.branches[source, target] += count
                truth.mispredicts[source, target] += mispredicts
        return truth


class Tracer:
    """Keeps its recordings in `folder`. A recording of every branch takes 26 bytes for each."""

    def __init__(self, folder: Path, compiler: Compiler) -> None:
        self._folder, self._compiler = folder, compiler

    @functools.cached_property
    def _plugin(self) -> Path:
        return self._compiler(*sorted(_SOURCES.glob("*.c")), "-shared", "-fPIC", "-Wall", name="tracer.so")

    def __call__(self, program: Path, *arguments: Any, mode: Mode = Mode.SAMPLED, period: int = 101, seed: int = 1,
                 call_stacks: bool = False, **settings: Any) -> Trace:
        """With `call_stacks`, each sample has its true call chain too.

        The settings are those of run(), whose limits on time and file size apply.
        """
        assert period > 0
        with program.open("rb") as file:
            architecture = _ELF_MACHINES[file.read(20)[18]]
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        options = {"file": self._plugin, "mode": mode.value, "period": period, "seed": seed, "comm": program.name[:15],
                   "chains": int(call_stacks), "output": folder / "perf.data", "truth": folder / "truth"}
        plugin = ",".join(f"{key}={value}".replace(",", ",,") for key, value in options.items())
        libraries = [] if architecture == platform.machine() else ["-L", f"/usr/{architecture}-linux-gnu"]
        result = run([need(f"qemu-{architecture}{PLUGIN_SUFFIX}"), *libraries, "-seed", seed, "-plugin", plugin,
                      program, *arguments], **({"env": {}} | settings))
        return Trace(program, folder / "perf.data", result.stdout, (folder / "truth").read_text())
