"""The rows of scripts/bench that ask a running daemon for a heatmap."""
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.importing import BOLT, MAX_TIME_GROWTH, ask_for_bolt_files, bolt_heatmap, check_cdfs, tenfold
from bench.recordings import clang_ip
from support import BUILD_DIR, Daemon, Profctl, process_group, run
from support.bench import Comparison, Settings
from support.timing import LIMITS, Commands, time_in_turns

HISTORY_REPEATS = 5  # times the usual number, as no peer has to be waited for
HISTORY_CPUS = 4


def imported(recording: Path, db: Path) -> int:
    """Returns the PID of the recording's one process."""
    Profctl("--db", db).run("import", recording, **LIMITS)
    (process,) = Profctl("--db", db).json("processes")["processes"]
    return process["pid"]


@contextlib.contextmanager
def serving(db: Path) -> Iterator[Daemon]:
    """A daemon that holds the database and samples a process that sleeps."""
    folder = db.with_suffix(".run")
    folder.mkdir()
    with process_group(["sleep", "infinity"]) as sleeper, \
            Daemon(folder, "--pid", sleeper.pid, frequency=None, db=db,
                   config="[storage]\nretention = 3650d\n") as daemon:  # the recording may be old
        yield daemon


def asking(daemon: Daemon, *question: Any) -> Commands:
    return [[BUILD_DIR / "profctl", "--socket", daemon.socket, *question]]


def query(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """A heatmap from a daemon that holds the IP samples, beside running llvm-bolt-heatmap again."""
    case = clang_ip(folder)
    recordings = [case.recording] if settings.quick else [tenfold(case, folder), case.recording]
    tools = [bolt_heatmap(case)]
    with contextlib.ExitStack() as daemons:
        for number, recording in enumerate(recordings):
            selector = ["--pid", imported(recording, folder / f"{number}.db")]
            daemon = daemons.enter_context(serving(folder / f"{number}.db"))
            tools += [asking(daemon, "heatmap", *selector), asking(daemon, *ask_for_bolt_files(case), *selector)]
        peer, *larger, screen, files = time_in_turns(tools, folder, settings.repeats)
    check_cdfs(folder)
    larger_screen, larger_files = larger or (None, None)
    # The counts are higher, but there are no more of them.
    yield Comparison("`heatmap --pid` from a daemon that holds the IP samples", screen, peer, BOLT, 100,
                     tenfold=larger_screen, max_growth=2)
    yield Comparison("The same with `--format bolt`, for libLLVM", files, peer, BOLT, 100,
                     tenfold=larger_files, max_growth=2)


def history(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """A heatmap of a day of a busy process, beside one of an hour."""
    db = folder / "history.db"
    hours = [1, 24] if settings.quick else [1, 24, 240]
    imported(clang_ip(folder).recording, db)
    pid = int(run([BUILD_DIR / "tests/history", db, HISTORY_CPUS, hours[-1]], **LIMITS).stdout)
    questions = [["heatmap", "--pid", pid, "--since", f"{each}h"] for each in hours]
    with serving(db) as daemon:
        for length, question in zip(hours, questions):
            share = daemon.json(*question)["basis"]["samples"] / (HISTORY_CPUS * 99 * 3600 * length)
            assert 0.9 < share < 1.3, f"the last {length} hours have {share:.2f} of the samples that they should"
        hour, day, *days = time_in_turns([asking(daemon, *each) for each in questions], folder,
                                         HISTORY_REPEATS * settings.repeats)
    yield Comparison("`heatmap --pid` over a day of history", day, hour, "profd, over an hour", 0.5,
                     tenfold=days[0] if days else None, max_growth=MAX_TIME_GROWTH)
