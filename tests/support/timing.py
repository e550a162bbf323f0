"""The time and the memory that a few commands take. They run in a folder, and the last output goes to OUTPUT there."""
import os
import shlex
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .bench import Figure, children_of, peak_resident_mb, resident_mb
from .process import run

Commands = Sequence[Sequence[Any]]
LIMITS = {"timeout": 900, "max_file_bytes": 4 << 30}  # BOLT keeps perf script's text in a file
OUTPUT = "output.txt"
FRESH_DB = "fresh.db"  # removed before each run


def _remove_database(folder: Path) -> None:
    for file in folder.glob(f"{FRESH_DB}*"):
        file.unlink()


def _milliseconds_of(commands: Commands, folder: Path) -> float:
    """A shell keeps the time, as Python takes milliseconds to start a program and to notice its end."""
    now = "echo ${EPOCHREALTIME/[.,]/}"
    _remove_database(folder)
    script = "\n".join([now, *(f"{shlex.join(map(str, command))} >{OUTPUT}" for command in commands), now])
    start_us, end_us = map(int, run(["bash", "-ec", script], cwd=folder, **LIMITS).stdout.split())
    return (end_us - start_us) / 1000


def time_in_turns(tools: Sequence[Commands], folder: Path, repeats: int) -> list[Figure]:
    """In turns, so that a noisy neighbour slows all alike."""
    rounds = [[_milliseconds_of(commands, folder) for commands in tools] for _ in range(repeats)]
    return [Figure(times, "ms") for times in zip(*rounds)]


def _descendants_of(pid: int) -> list[int]:
    return [process for child in children_of(pid) for process in (child, *_descendants_of(child))]


def _program_of(pid: int) -> Path | None:
    try:
        return Path(f"/proc/{pid}/exe").readlink()
    except OSError:
        return None


def _megabytes_of(commands: Commands, folder: Path) -> float:
    peak, own = 0.0, _program_of(os.getpid())
    _remove_database(folder)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(lambda: [run(command, cwd=folder, **LIMITS) for command in commands])
        while not running.done():
            tree = [pid for pid in _descendants_of(os.getpid()) if _program_of(pid) != own]  # ours, until it execs
            peak = max([peak, sum(map(resident_mb, tree)), *map(peak_resident_mb, tree)])
            time.sleep(0.001)
        running.result()
    return peak


def peak_memory(commands: Commands, folder: Path, repeats: int = 1) -> Figure:
    """The most that all their processes held at once. Watching costs CPU time, so these are runs of their own."""
    return Figure([_megabytes_of(commands, folder) for _ in range(repeats)], "MB")
