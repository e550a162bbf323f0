"""Call stacks as perf and gdb unwind them and as a database has them. A frame is a file's name and offset."""
import os
import pickle
import re
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from . import perf_data as pd
from .environment import BUILD_DIR, need
from .process import run

Frames = tuple[tuple[str, int], ...]
End = IntEnum("End", "COMPLETE NO_TABLE NO_RULE COPY_SHORT TOO_DEEP AS_RECORDED", start=0)


@dataclass(frozen=True)
class Stack:
    frames: Frames  # innermost first
    end: End
    thread: str

    @property
    def user(self) -> Frames:
        return tuple(frame for frame in self.frames if frame[0] != "[kernel]")


def perf_record(output: Path, call_graph: str, *arguments: Any, frequency: int = 2000, **settings: Any) -> Path:
    """Mappings carry the build-ids, which saves perf its own walk of every stack."""
    run([need("perf"), "record", "-q", "-N", "--buildid-mmap", "--no-bpf-event", "-e", "cpu-clock", "-F", frequency,
         "-m", "16M", "--call-graph", call_graph, "-o", output, *arguments], max_file_bytes=1 << 30, **settings)
    return output


def stored_stacks(database: Path) -> list[Stack]:
    """One for each sample."""
    stacks = []
    for line in run([BUILD_DIR / "tests/dump_stacks", database]).stdout.splitlines():
        count, end, thread, *frames = line.split("\t")
        places = tuple((Path(path).name, int(offset, 16)) for path, offset in (each.rsplit(" ", 1) for each in frames))
        stacks += [Stack(places, End(int(end)), thread)] * int(count)
    return stacks


def perf_stacks(recording: Path) -> list[Frames]:
    """The user's frames of each sample."""
    text = run([need("perf"), "script", "-i", recording, "--no-inline", "--max-stack", 512, "-F", "tid,ip,dso"],
               timeout=900).stdout
    return [tuple((Path(path).name, int(offset, 16)) for offset, path in re.findall(r"(?m)^\t *(\w+) \((.*)\)$", sample)
                  if int(offset, 16) < 1 << 63 and path != "[unknown]")
            for sample in text.split("\n\n") if sample.strip()]


def count_equal(ours: Sequence[Stack], theirs: Sequence[Frames]) -> tuple[int, int]:
    """How many of our stacks are theirs, and how many more begin with three or more frames where they gave up."""
    mine, left = Counter(stack.user for stack in ours), Counter(theirs)
    equal = mine & left
    left -= equal
    longer = 0
    for frames in (mine - equal).elements():
        start = next((frames[:depth] for depth in range(len(frames), 2, -1) if left[frames[:depth]]), None)
        if start:
            left[start] -= 1
            longer += 1
    return equal.total(), longer


def gdb_record(output: Path, start: str, samples: int, *argv: Any) -> list[Frames]:
    """Writes a perf.data of the moments at which gdb stopped the program, from `start` on. Returns gdb's stacks."""
    run([need("gdb"), "-nx", "-batch", "-x", Path(__file__).with_name("gdb_samples.py"), "--args", *argv], timeout=600,
        env=os.environ | {"START": start, "SAMPLES": str(samples), "OUTPUT": str(output), "DEBUGINFOD_URLS": ""})
    lines, taken = pickle.loads(output.read_bytes())
    mappings = [(*(int(end, 16) for end in line[0].split("-")), int(line[2], 16), line[-1]) for line in lines]
    records = [pd.side_record(10, struct.pack("<IIQQQ24xII", pd.PID, pd.PID, low, high - low, offset, 5, 2)
                              + pd.padded(path), 1) for low, high, offset, path in mappings]
    for time, (registers, copy, _) in enumerate(taken, 2):
        records.append(pd.record(9, struct.pack("<QQIIQ", 1, registers[8], pd.PID, pd.PID, time)
                                 + pd.user_stack(registers, copy)))
    output.write_bytes(pd.file_layout(records, [pd.attr(fields=pd.FIELDS | pd.USER_STACK, registers=0xff01ff)]))
    return [tuple((Path(path).name, address - low + offset) for address in addresses
                  for low, high, offset, path in mappings if low <= address < high) for _, _, addresses in taken]
