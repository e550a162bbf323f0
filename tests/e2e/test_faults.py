"""What goes wrong on a machine in a year; docs/reference/service.md says what profd does about each."""
import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support import BUILD_DIR, Daemon, Profctl, need, need_root, run, wait_until
from support.database import db_edit, db_rows
from support.disk import SmallDisk
from support.kills import inspect_copy, kill_repeatedly
from support.workload import LIBRARY, WORK, Profile, assert_amount

DAY = 86400


def test_kills_leave_a_sound_database_with_all_that_was_flushed(attach, workload):
    process, daemon = attach(workload, "wait work 60000", flush_interval="50ms", analysis_interval="100ms")
    daemon.kill()
    process.process.stdin.write(b".")
    assert kill_repeatedly(daemon, 4, seed=1) > 0


def test_samples_are_flushed_without_being_asked_for(attach, workload):
    process, daemon = attach(workload, "wait", WORK, "wait", flush_interval="50ms")
    process.step()
    wait_until(lambda: db_rows(daemon.db, "SELECT total(samples) FROM samples")[0][0] > 480, "a flush")
    daemon.kill()
    assert_amount(inspect_copy(daemon.db), 200)


def test_a_query_outwaits_an_update_of_the_log_index(attach, workload, faults):
    process, daemon = attach(workload, "wait work 20 wait", flush_interval="1h", wrapper=faults.wrapper)
    process.step()
    samples = daemon.json("status")["samples"]
    faults.set(query=signal.SIGSTOP)
    with subprocess.Popen([BUILD_DIR / "profctl", "--socket", daemon.socket, "status", "--json"],
                          stdout=subprocess.PIPE) as client, open(f"{daemon.db}-shm", "r+b", buffering=0) as index:
        worker = wait_until(lambda: stopped_worker(daemon))
        header = index.read(48)
        os.pwrite(index.fileno(), bytes(48), 0)  # its two copies differ, as in the middle of a commit
        os.kill(worker, signal.SIGCONT)
        with contextlib.suppress(OSError):
            wait_until(lambda: "nanosleep" in Path(f"/proc/{worker}/wchan").read_text())
        os.pwrite(index.fileno(), header, 0)
        assert json.load(client.stdout)["samples"] == samples


@pytest.mark.parametrize("restart", [False, True], ids=["running", "at-start"])
def test_a_full_disk_costs_counted_samples_and_passes(attach, workload, spawn, tmp_path, restart):
    disk = SmallDisk(spawn, tmp_path / "disk")
    process, daemon = attach(workload, "wait", WORK, "wait", WORK, "wait", WORK, "wait", db=disk.path / "db",
                             wrapper=disk.wrapper)
    process.step()
    before = daemon.json("status")["samples"]
    if restart:
        daemon.stop()
        disk.fill()
        daemon.__enter__()
    disk.fill()
    process.step()
    full = daemon.json("status")
    assert "free some space" in full["daemon"]["store_error"]
    assert_amount(full["daemon"]["dropped"], 200)
    assert daemon.json("top")["basis"]["samples"] == full["samples"] >= before
    disk.filler.unlink()
    process.step()
    after = daemon.json("status")
    assert not after["daemon"]["store_error"] and "storing samples again" in daemon.log
    assert after["dropped"] == after["daemon"]["dropped"] >= full["daemon"]["dropped"]
    assert after["samples"] + after["dropped"] == after["daemon"]["samples"] + (before if restart else 0)
    Profile(daemon).assert_split(workload, work_ms=400)


@pytest.mark.parametrize("killed", [False, True], ids=["stop", "kill"])
def test_what_a_full_disk_cost_is_counted_once_after_a_restart(attach, workload, spawn, tmp_path, killed):
    disk = SmallDisk(spawn, tmp_path / "disk")
    process, daemon = attach(workload, "wait", WORK, "wait", db=disk.path / "db", wrapper=disk.wrapper)
    disk.fill()
    process.step()
    live = daemon.json("status")["daemon"]
    assert_amount(live["dropped"], 200)
    disk.fill()
    daemon.kill() if killed else daemon.stop()
    disk.fill()
    for _ in range(2):
        with daemon:
            assert daemon.json("status")["dropped"] == live["dropped"]
            disk.filler.unlink(missing_ok=True)


@pytest.mark.parametrize("free_kib", [0, 64])
def test_a_first_start_on_a_full_disk_waits_for_room(start_workload, workload, spawn, tmp_path, free_kib):
    def start_waiting():
        daemon.start()
        wait_until(lambda: "waits for room" in daemon.run("status", status=1).stderr, "the daemon's answer")

    disk = SmallDisk(spawn, tmp_path / "disk")
    disk.fill()
    os.truncate(disk.filler, disk.filler.stat().st_size - (free_kib << 10))
    daemon = Daemon(tmp_path, "--pid", start_workload(workload, "wait").pid, db=disk.path / "db", wrapper=disk.wrapper)
    try:
        start_waiting()
        daemon.stop()
        start_waiting()
        disk.filler.unlink()
        wait_until(lambda: daemon.run("status", status=None).returncode == 0, "the start")
        assert not daemon.json("status")["daemon"]["set_aside"]
    finally:
        daemon.stop()


def spoil(db, table):
    """Overwrites the root page of a table, or for None the file's header."""
    page = db_rows(db, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")[0][0] if table else 1
    with db.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xa5" * 4096)


@pytest.fixture
def used(attach, workload):
    """A stopped daemon with samples and a watch, whose workload has more to do."""
    process, daemon = attach(workload, "wait work 30 wait", WORK, "wait", flush_interval="50ms")
    process.step()
    daemon.stop()
    db_edit(daemon.db, f"INSERT INTO watch VALUES ('{daemon.db.parent}/absent', 1)")
    db_edit(daemon.db, f"INSERT INTO watch_setting VALUES ('{daemon.db.parent}/absent', 1, 'it crashed', 1)")
    return process, daemon


def assert_begun_anew(daemon, watches=1):
    assert "DATABASE LOST" in daemon.log
    assert "DATABASE LOST" in daemon.run("status").stdout
    assert db_rows(daemon.db, "SELECT path FROM watch") == [(f"{daemon.db.parent}/absent",)] * watches
    if watches:
        assert db_rows(daemon.db, "SELECT unprotected, suspension, lines FROM watch_setting") == [(1, "it crashed", 1)]


@pytest.mark.parametrize("table, watches", [("chunk", 1), ("watch", 0), (None, 0)])
def test_damage_found_at_start_is_set_aside(used, workload, table, watches):
    process, daemon = used
    earlier = Path(f"{daemon.db}.damaged-1")
    earlier.write_text("earlier")
    spoil(daemon.db, table)
    damaged = daemon.db.read_bytes()
    with daemon:
        assert_begun_anew(daemon, watches)
        process.step()
        Profile(daemon).assert_only(workload)
        assert (earlier.read_text(), Path(f"{daemon.db}.damaged-2").read_bytes()) == ("earlier", damaged)
        for path in daemon.db.parent.glob("*.damaged-*"):
            path.unlink()
        assert "DATABASE LOST" not in daemon.run("status").stdout


@pytest.mark.parametrize("finder", ["worker", "writer"])
def test_damage_found_later_is_set_aside_with_the_log(used, finder):
    process, daemon = used
    with daemon:
        spoil(daemon.db, "chunk")
        damaged = daemon.db.read_bytes()
        if finder == "worker":
            daemon.run("top", status=1)
        else:
            # Another connection's write makes the daemon drop the pages that it has cached.
            db_edit(daemon.db, "UPDATE watch SET added_ns = 2")
            process.step()
        assert daemon.process.wait(60) == 1
    assert Path(f"{daemon.db}.damaged-1").read_bytes() == damaged
    assert Path(f"{daemon.db}.damaged-1-wal").exists()
    with daemon:
        assert_begun_anew(daemon)


@pytest.mark.parametrize("size, recorded", [(0, False), (1, False), (None, False), (None, True)])
def test_a_database_that_went_while_stopped_is_no_first_start(used, workload, size, recorded):
    _, daemon = used
    daemon.db.unlink() if size is None else os.truncate(daemon.db, size)
    if recorded:
        assert "DATABASE LOST" in Profctl("--db", daemon.db).run("record", workload, "work", 1).stderr
    with daemon:
        assert "DATABASE LOST" in daemon.run("status").stdout
    with daemon:
        assert daemon.log.count("DATABASE LOST") == (not recorded)
    for path in daemon.db.parent.glob(f"{daemon.db.name}*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with daemon:
        assert "DATABASE LOST" not in daemon.run("status").stdout


def test_a_database_that_is_emptied_in_use_is_replaced(used):
    _, daemon = used
    with daemon:
        os.truncate(daemon.db, 0)
        assert daemon.process.wait(60) == 1
    with daemon:
        assert "DATABASE LOST" in daemon.run("status").stdout


def test_a_deleted_database_is_replaced(used):
    _, daemon = used
    with daemon:
        daemon.db.unlink()
        assert daemon.process.wait(60) == 1
    with daemon:
        assert_begun_anew(daemon)


def test_a_deleted_log_is_noticed_and_saved(used):
    process, daemon = used
    with daemon:
        process.step()
        samples = daemon.json("status")["samples"]
        os.unlink(f"{daemon.db}-wal")
        assert daemon.process.wait(60) == 1 and "write-ahead log" in daemon.log
    with daemon:
        assert daemon.json("status")["samples"] >= samples


def test_a_backup_moved_into_place_is_used(used, tmp_path):
    process, daemon = used
    backup = shutil.copy(daemon.db, f"{daemon.db}.backup")
    samples = inspect_copy(daemon.db)
    with daemon:
        process.step()
        assert daemon.json("status")["samples"] > samples
        os.rename(backup, daemon.db)
        assert daemon.process.wait(60) == 1
    assert inspect_copy(daemon.db) == samples


NEWER = "PRAGMA application_id = 0x70726664; PRAGMA user_version = 999;"
FILL = "CREATE TABLE t (x); INSERT INTO t VALUES (zeroblob(99999));"


@pytest.mark.parametrize("script, damaged", [
    (None, False),
    (FILL, True),
    (NEWER + FILL, True),
    ("PRAGMA journal_mode = WAL;" + FILL, False),
    ("PRAGMA journal_mode = WAL;" + NEWER + FILL, False),
    (FILL + "PRAGMA cache_size = 1; BEGIN; UPDATE t SET x = randomblob(99999);", False),
], ids=["text", "foreign-damaged", "newer-damaged", "foreign-log", "newer-log", "foreign-journal"])
def test_what_is_not_ours_is_refused_untouched(tmp_path, script, damaged):
    db = tmp_path / "left" / "db"
    if script:
        (tmp_path / "live").mkdir()
        with contextlib.closing(sqlite3.connect(tmp_path / "live" / "db")) as connection:
            connection.executescript(script)
            shutil.copytree(tmp_path / "live", db.parent)  # as a crash would leave it
    else:
        db.parent.mkdir()
        db.write_text("notes\n" * 4096)
    if damaged:
        db.write_bytes(db.read_bytes()[:100].ljust(db.stat().st_size, b"\xa5"))

    def contents():
        return {path.name: path.read_bytes() for path in db.parent.iterdir() if path.name != "db-shm"}

    before = contents()
    assert str(db) in run([BUILD_DIR / "profd", "--config", "/dev/null", "--pid", os.getpid(), "--db", db,
                           "--socket", tmp_path / "s"], status=1).stderr
    assert contents() == before


def test_clock_steps_lose_and_double_nothing(attach, workload, faults):
    steps = [0, 90 * DAY, 90 * DAY, 0, -1, -3 * DAY, 0]
    process, daemon = attach(workload, "wait", *["work 50 wait"] * len(steps), flush_interval="50ms",
                             analysis_interval="100ms", wrapper=faults.wrapper)
    for step in steps:
        faults.set(clock=step)
        process.step()
        status = daemon.json("status")
        assert status["samples"] == status["daemon"]["samples"]
        heavy = Profile(daemon).functions[str(workload), "heavy"]
        covered = daemon.json("coverage", "--binary", workload)["binaries"][0]["functions"]
        assert [f["samples"] for f in covered if f["name"] == "heavy"] == [heavy]
        wait_until(lambda: not db_rows(daemon.db, f"""
            SELECT 1 FROM chunk c JOIN merge_unit u ON u.id = unit_id JOIN time_window w ON w.id = window_id
            JOIN binary b ON b.id = u.binary_id LEFT JOIN evidence e USING (binary_id, origin_id, run)
            WHERE path = '{workload}' AND end_ns > max(distilled_ns, ifnull(e.version, 0))"""), "evidence")
    assert db_rows(daemon.db, "SELECT * FROM samples WHERE until - since NOT BETWEEN 0 AND 60") == []
    assert len(daemon.json("processes")["processes"]) == 1


@pytest.mark.parametrize("error", [40 * DAY, -40 * DAY], ids=["ahead", "behind"])
def test_a_start_with_a_wrong_clock_costs_nothing_and_is_not_recent(attach, workload, faults, error):
    process, daemon = attach(workload, "wait", *["work 50 wait"] * 3, flush_interval="50ms", analysis_interval="100ms",
                             wrapper=faults.wrapper)
    daemon.stop()
    samples, windows = [], set()
    for clock in 0, error, 0:
        faults.set(clock=clock)
        with daemon:
            process.step()
            samples.append(daemon.json("status")["daemon"]["samples"])
            wait_until(lambda: not db_rows(daemon.db, "SELECT 1 FROM time_window WHERE age_from_ns IS NULL"), "upkeep")
        earlier, windows = windows, set(db_rows(daemon.db, "SELECT start_ns, end_ns FROM time_window"))
        assert earlier < windows
    stored = Profctl("--db", daemon.db)
    assert stored.json("top")["basis"]["samples"] == sum(samples)
    assert stored.json("top", "--since", "1h")["basis"]["samples"] == samples[0] + samples[2]
    assert ("dated in the future" in stored.run("top", "--since", "1h").stderr) == (error > 0)


def test_a_report_from_the_future_is_not_the_latest(attach, workload, faults):
    faults.set(clock=40 * DAY)
    process, daemon = attach(workload, "wait work 50 wait", flush_interval="50ms", analysis_interval="100ms",
                             wrapper=faults.wrapper)
    process.step()
    wait_until(lambda: daemon.json("status")["reports"], "a report")
    daemon.stop()
    assert Profctl("--db", daemon.db).json("status")["reports"] == []


def test_a_program_installed_before_a_step_back_is_named(attach, workload, faults):
    faults.set(clock=-DAY)
    process, daemon = attach(workload, "wait exec", workload, WORK, "wait", wrapper=faults.wrapper)
    process.step()
    Profile(daemon).assert_split(workload)


def stopped_worker(daemon):
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if path.read_bytes().rpartition(b") ")[2].startswith(b"T %d " % daemon.process.pid):
                return int(path.parent.name)
    return None


def test_a_binary_truncated_while_it_is_read_keeps_its_samples(attach, workload, compile_program, faults, tmp_path):
    library = Path(shutil.copy(compile_program("library.c", *LIBRARY), tmp_path / "library.so"))
    process, daemon = attach(workload, "wait dlopen", library, WORK, "dlclose wait", wrapper=faults.wrapper)
    process.step()
    faults.set(identify=signal.SIGSTOP)
    with subprocess.Popen([BUILD_DIR / "profctl", "--socket", daemon.socket, "status"],
                          stdout=subprocess.DEVNULL) as client:
        while wait_until(lambda: client.poll() is not None or stopped_worker(daemon)) is not True:
            if worker := stopped_worker(daemon):
                if library in [fd.resolve() for fd in Path(f"/proc/{daemon.process.pid}/fd").iterdir()]:
                    os.truncate(library, 1000)
                os.kill(worker, signal.SIGCONT)
    faults.set()
    assert client.returncode == 0 and library.stat().st_size == 1000
    profile = Profile(daemon)
    assert_amount(profile.user[str(library)], 200)
    assert not profile.functions[str(library), "heavy"]


WORKER_FAULTS = pytest.mark.parametrize("fault, complaint", [(signal.SIGKILL, "worker died"),
                                                             (signal.SIGSTOP, "worker took over")])
IMPATIENT = "[server]\nworker_timeout = 1500ms"


@WORKER_FAULTS
def test_a_failed_worker_costs_one_answer(attach, workload, faults, fault, complaint):
    process, daemon = attach(workload, "wait", WORK, "wait", wrapper=faults.wrapper, config=IMPATIENT)
    process.step()
    faults.set(query=fault)
    assert complaint in daemon.run("top", status=1).stderr
    assert not stopped_worker(daemon)
    faults.set()
    Profile(daemon).assert_only(workload)


@WORKER_FAULTS
def test_a_file_whose_worker_failed_is_stored_and_read_later(attach, workload, faults, fault, complaint):
    process, daemon = attach(workload, "wait", WORK, "wait repeat 1000 [ work 20 wait ]", wrapper=faults.wrapper,
                             config=IMPATIENT)
    faults.set(identify=fault)
    process.step()
    assert_amount(Profile(daemon).user[str(workload)], 200)
    assert complaint in daemon.log
    faults.set()
    wait_until(lambda: process.step() and Profile(daemon).functions[str(workload), "heavy"], "names")


def test_the_kernels_names_are_read_again_after_a_crash(attach, workload, faults):
    need_root()
    faults.set(identify=signal.SIGKILL)
    process, daemon = attach(workload, "wait repeat 1000 [ kernel 20 wait ]", wrapper=faults.wrapper)

    def kernel_names():
        process.step()
        return {name for binary, name in Profile(daemon).functions if binary == "[kernel]"}

    assert kernel_names() == {"[no symbols]"}
    faults.set()
    wait_until(lambda: any(name.isidentifier() for name in kernel_names()), "the kernel's names")


def test_few_descriptors_are_enough_for_many_files(attach, workload, compile_program, tmp_path):
    limit = 64 + 4 * os.cpu_count()
    copies = [Path(shutil.copy(compile_program("library.c", *LIBRARY), tmp_path / f"{i}.so")) for i in range(limit)]
    process, daemon = attach(workload, "wait", *(part for copy in copies for part in ("dlopen", copy, "work 2")),
                             "wait", wrapper=[need("prlimit"), f"--nofile={limit}"])
    process.step()
    status = daemon.json("status")
    assert status["samples"] == status["daemon"]["samples"] > 0
    assert any(name == "heavy" for _, name in Profile(daemon).functions)


def test_too_few_descriptors_are_named(tmp_path):
    assert "open files" in run([need("prlimit"), "--nofile=12", BUILD_DIR / "profd", "--config", "/dev/null", "--pid",
                                os.getpid(), "--db", tmp_path / "db", "--socket", tmp_path / "s"], status=1).stderr


def test_little_locked_memory_means_smaller_buffers(attach, workload):
    without = [need("setpriv"), "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    # Not 0: the kernel's own allowance is for all of a user's processes, and other tests may have used it up.
    limit = [need("prlimit"), f"--memlock={os.cpu_count() * 32 * os.sysconf('SC_PAGE_SIZE')}"]
    process, daemon = attach(workload, "wait", WORK, "wait", config="[sampling]\nring_size = 64M",
                             wrapper=[*limit, *without])
    process.step()
    Profile(daemon).assert_only(workload)
