"""A daemon with nothing to sample leaves its files alone."""
import shutil
import time
from pathlib import Path

from support import need_root, wait_until
from support.usage import wake_ups


def writes_nothing_for_ten_flushes(daemon):
    def stamps():
        return [(status.st_mtime_ns, status.st_size) for status in map(Path.stat, (daemon.db, log))]

    log, pid = Path(f"{daemon.db}-wal"), daemon.process.pid
    before, flushes = stamps(), wake_ups(pid, "profd-write")
    wait_until(lambda: wake_ups(pid, "profd-write") >= flushes + 10, "ten flush intervals")
    return stamps() == before


def test_flushes_upkeep_and_reports_write_nothing_once_samples_stop(attach, workload):
    process, daemon = attach(workload, "wait work 50 wait", flush_interval="100ms", analysis_interval="100ms")
    process.step()
    wait_until(lambda: daemon.json("status")["reports"], "a round of reports")
    wait_until(lambda: writes_nothing_for_ten_flushes(daemon), "a quiet time", 20)


def test_a_watch_writes_only_checkpoints_and_loses_no_time(start_daemon, spawn, compile_program, tmp_path):
    need_root()
    program = shutil.copy(compile_program("dozing.c"), tmp_path / "dozing")
    daemon = start_daemon("--pid", spawn(["sleep", "1000"]).pid, flush_interval="100ms")
    daemon.run("watch", program)
    launched = time.monotonic_ns()
    spawn([program, 1_000_000])
    wait_until(lambda: daemon.json("watch")["watches"][0]["processes"], "the start to be noticed")
    noticed = time.monotonic_ns()
    wait_until(lambda: writes_nothing_for_ten_flushes(daemon), "a quiet time", 20)
    asked = time.monotonic_ns()
    (binary,) = daemon.json("deadcode", "--min-watched", 0, "--binary", program)["binaries"]
    assert asked - noticed <= binary["observed"]["watched_ns"] <= time.monotonic_ns() - launched
