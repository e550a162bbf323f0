"""The daemon's life, its socket, its database and what it does on its own."""
import contextlib
import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support import BUILD_DIR, Profctl, need_root, profctl, run, wait_until
from support.database import db_edit, db_rows
from support.workload import WORK, Profile


@pytest.fixture
def busy(attach, workload):
    """A daemon whose workload has done its work and is waiting."""
    process, daemon = attach(workload, "wait", WORK, "wait")
    process.step()
    return process, daemon


def converse(daemon, data):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(daemon.socket))
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        replies = []
        with contextlib.suppress(ConnectionResetError):
            for line in client.makefile():
                replies.append(json.loads(line))
        return replies


def test_stopping_stores_what_no_flush_has(attach, workload):
    process, daemon = attach(workload, "wait", WORK, flush_interval="1h")
    process.finish()
    daemon.stop()
    Profile(Profctl("--db", daemon.db)).assert_only(workload)
    assert not daemon.socket.exists()


def test_the_file_can_be_read_beside_the_daemon(busy):
    _, daemon = busy
    live = daemon.json("top")
    assert Profctl("--db", daemon.db).json("top") == live


def test_a_database_and_a_socket_have_one_daemon(busy, tmp_path):
    process, daemon = busy
    command = [BUILD_DIR / "profd", "--config", "/dev/null", "--pid", process.pid]
    assert "another profd" in run([*command, "--db", daemon.db, "--socket", tmp_path / "s"], status=1).stderr
    assert "another daemon" in run([*command, "--db", tmp_path / "db", "--socket", daemon.socket], status=1).stderr
    assert daemon.json("status")["samples"] > 0


def test_a_killed_daemon_restarts_over_its_socket_and_knows_its_process(busy):
    process, daemon = busy
    before = daemon.json("processes")["processes"]
    daemon.kill()
    with daemon:
        process.finish()
        after = daemon.json("processes")["processes"]
    assert [p["pid"] for p in after] == [process.pid]
    assert after[0]["samples"] >= before[0]["samples"] > 0


@pytest.mark.parametrize("prepare, complaint", [
    ("CREATE TABLE theirs (x)", "another program's database"),
    ("PRAGMA application_id = 0x70726664; PRAGMA user_version = 999", "upgrade profd"),
])
def test_a_foreign_or_newer_database_is_refused_untouched(tmp_path, prepare, complaint):
    db = tmp_path / "other.db"
    db_edit(db, prepare)
    before = db.read_bytes()
    assert complaint in profctl("--db", db, "top", status=1).stderr
    assert complaint in profctl("--db", db, "record", "true", status=1).stderr
    assert db.read_bytes() == before


@pytest.mark.sanitize
def test_the_views_agree_with_the_commands(busy, workload):
    process, daemon = busy
    status = daemon.json("status")
    assert sum(status["accounting"].values()) == status["samples"] == status["daemon"]["samples"]
    assert db_rows(daemon.db, "SELECT sum(samples) FROM samples") == [(status["samples"],)]
    assert set(db_rows(daemon.db, "SELECT path, samples FROM binaries WHERE samples")) == {
        (b["path"], b["samples"]) for b in daemon.json("binaries")["binaries"]}
    assert db_rows(daemon.db, "SELECT pid, executable FROM processes") == [(process.pid, str(workload))]
    assert db_rows(daemon.db, "SELECT host_name FROM hosts") == [(os.uname().nodename,)]
    assert db_rows(daemon.db, "SELECT * FROM losses") == []


def test_reports_are_recomputed_only_for_changed_counts(attach, workload, compile_program):
    library = compile_program("library.c", "-shared", "-fPIC")
    process, daemon = attach(workload, "wait dlopen", library, WORK, "wait exec", workload, WORK, "wait",
                             flush_interval="50ms", analysis_interval="100ms")

    def current(path):
        """When the kept heatmap was computed, if all the samples were there before that began."""
        samples = daemon.json("binaries", "--binary", path)["binaries"][0]["samples"]
        return db_rows(daemon.db, f"SELECT computed FROM reports WHERE method = 'heatmap' AND path = '{path}'"
                       f" AND json_extract(result, '$.basis.samples') = {samples}"
                       " AND binary_id IN (SELECT binary_id FROM report WHERE method = 'heatmap'"
                       f" AND stamp LIKE '{samples}/%')")

    process.step()
    first = wait_until(lambda: current(library), "the library's heatmap")
    process.step()
    assert wait_until(lambda: current(workload), "the program's heatmap") > first
    assert current(library) == first


def test_a_well_sampled_binary_is_cached_within_the_cap(attach, workload, tmp_path):
    for size, expected in (("1M", [workload.read_bytes()]), ("1K", [])):
        program = shutil.copy(workload, tmp_path / size)
        process, daemon = attach(tmp_path / size, "wait work 300 wait", config=f"[storage]\ncache_size = {size}")
        process.step()
        os.unlink(program)
        daemon.stop()
        assert [path.read_bytes() for path in daemon.db.parent.glob("*.binaries/*")] == expected


@pytest.mark.sanitize
def test_one_connection_carries_good_and_bad_requests(busy):
    replies = converse(busy[1], b'{"version":1,"method":"top","params":{"limit":1}}\n'
                                b'not json\n'
                                b'{"version":2,"method":"top"}\n'
                                b'{"version":1,"method":"identify"}\n'
                                b'{"version":1,"method":"top","params":{"limt":1}}\n'
                                b'{"version":1,"method":"top","params":{"pid":"1"}}\n'
                                b'{"version":1,"method":"status"}')
    assert replies[0]["result"]["functions"][0]["name"] == "heavy"
    assert [reply["error"]["code"] for reply in replies[1:-1]] == ["usage"] * 5
    assert replies[-1]["result"]["samples"] > 0


@pytest.mark.sanitize
def test_an_oversized_request_is_refused(busy):
    assert "64 KiB" in converse(busy[1], b" " * 70000)[0]["error"]["message"]


def test_a_period_selects_its_windows(attach, workload):
    process, daemon = attach(workload, "wait work 50 wait work 50 wait")

    def samples_after_a_step():
        # It says that it waits just before it does, and can still be sampled in between.
        stat = Path(f"/proc/{process.step()}/stat")
        wait_until(lambda: ") S " in stat.read_text())
        return daemon.json("status")["samples"]

    first = samples_after_a_step()
    middle, = db_rows(daemon.db, "SELECT strftime('%Y-%m-%dT%H:%M:%fZ', max(until) + 0.002, 'unixepoch')"
                                 " FROM samples")[0]
    wait_until(lambda: daemon.run("top", "--since", middle, status=1) and db_rows(
        daemon.db, f"SELECT julianday('now') > julianday('{middle}')")[0][0])
    daemon.run("status")
    total = samples_after_a_step()
    assert daemon.json("top", "--until", middle)["basis"]["samples"] == first
    assert daemon.json("top", "--since", middle)["basis"]["samples"] == total - first > 0


def test_a_hangup_loses_nothing(attach, workload):
    process, daemon = attach(workload, "wait", WORK, "wait")
    process.step()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.stop()
    assert db_rows(daemon.db, "SELECT sum(samples) > 100 FROM samples") == [(1,)]


def test_status_says_that_a_target_has_exited(attach, workload):
    process, daemon = attach(workload, "wait")
    process.finish()
    assert "has exited" in daemon.run("status").stdout


@pytest.mark.sanitize
def test_density_and_checks_run_on_the_schedule_and_show_in_status(attach, workload):
    process, daemon = attach(workload, "wait", WORK, "wait", flush_interval="50ms", analysis_interval="100ms")
    process.step()
    asked = daemon.json("density", "--binary", workload)["binaries"][0]["density"]
    found = {finding["id"] for finding in daemon.json("check", "--binary", workload)["findings"]}

    def caught_up():
        status = daemon.json("status")
        return ([row["density"] for row in status["density"] if row["path"] == str(workload)] == [asked] and
                {row["id"] for row in status["findings"] if row["path"] == str(workload)} == found)

    wait_until(caught_up, "the scheduled reports")
    text = daemon.run("status").stdout
    assert asked > 0 and found and f"workload: {asked:.1f}" in text and any(name in text for name in found)


def test_samples_follow_a_change_of_the_host_name(attach, workload):
    need_root()
    process, daemon = attach(workload, "wait work 50 wait work 50 wait", wrapper=["unshare", "--uts"])
    process.step()
    before = daemon.json("status")["samples"]
    namespace = f"/proc/{daemon.process.pid}/ns/uts"
    assert os.readlink(namespace) != os.readlink("/proc/self/ns/uts")
    run(["nsenter", f"--uts={namespace}", "/usr/bin/python3", "-c", "import socket; socket.sethostname('named-late')"])
    process.step()
    after = daemon.json("status")["samples"]
    hosts = {host["host_name"]: host["samples"] for host in daemon.json("hosts")["hosts"]}
    assert hosts == {os.uname().nodename: before, "named-late": after - before}
