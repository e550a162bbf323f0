"""The daemon's threads beside each other and beside a locked database. `scripts/test --threads` runs this file."""
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import BUILD_DIR, run, wait_until
from support.database import db_locked, db_rows
from support.watching import assert_ran, steps, wait_for_watches
from support.workload import WORK, Profile

# On a busy machine, a sanitized daemon can take longer to arm a file than a start is usually held.
PATIENT = "[watch]\nhold = 30s\n"


def ask_later(spawn, daemon, *arguments):
    return spawn([BUILD_DIR / "profctl", "--socket", daemon.socket, *arguments], stdout=subprocess.DEVNULL,
                 stderr=subprocess.PIPE, text=True)


def job_threads(daemon):
    """They keep the name of the main thread, and wait for the writer on a futex."""
    count = 0
    for task in Path(f"/proc/{daemon.process.pid}/task").iterdir():
        try:
            count += (task / "comm").read_text() == "profd\n" and "futex" in (task / "wchan").read_text()
        except OSError:
            continue
    return count


def test_status_answers_under_a_lock_while_queries_wait_and_no_sample_is_lost(attach, workload, spawn):
    process, daemon = attach(workload, "wait", WORK, "wait", WORK, "wait", flush_interval="50ms")
    process.step()
    before = daemon.json("status")
    assert before["daemon"]["store_held_up_seconds"] == 0
    with db_locked(daemon.db):
        process.step()
        queries = [ask_later(spawn, daemon, "top") for _ in range(6)]
        wait_until(lambda: job_threads(daemon) >= 3, "the queries to fill their slots")
        held = daemon.json("status")
        assert all(query.poll() is None for query in queries)
        assert held["samples"] == before["samples"] and held.keys() >= before.keys()
        assert held["daemon"]["store_held_up_seconds"] > 0 and "held up for" in held["daemon"]["store_error"]
        assert "held up for" in daemon.run("status").stdout and "held up for" in daemon.run("watch").stderr
        metrics = daemon.run("status", "--format", "prometheus").stdout.splitlines()
        assert "profd_store_failing 1" in metrics
        assert float(dict(line.rsplit(" ", 1) for line in metrics)["profd_store_held_up_seconds"]) > 0
    after = daemon.json("status")
    assert not after["daemon"]["store_error"] and after["daemon"]["store_held_up_seconds"] == 0
    assert after["samples"] == after["daemon"]["samples"] and not after["dropped"]
    assert all(query.wait(60) == 0 for query in queries)
    Profile(daemon).assert_split(workload, work_ms=400)


def test_watches_and_deploys_go_on_under_a_lock_and_are_stored_after_it(build, serve, blind_daemon):
    app, second, other = build(), build("v2", "-DVERSION=2"), build("other", "-DVERSION=3")
    daemon = blind_daemon(config=PATIENT)
    daemon.run("watch", other)
    unwatched = serve(other)
    with db_locked(daemon.db, "EXCLUSIVE"):
        unwatched.step(30)
        assert "not stored yet" in daemon.run("unwatch", other).stderr and not unwatched.patched_bytes()
        assert "not stored yet" in daemon.run("watch", app).stderr
        first = serve(app)
        first.step(10)
        first.finish()
        kept = shutil.copy(app, app.with_name("v1"))
        shutil.copyfile(second, app)
        serve(app).step(20)
        wait_for_watches(daemon, "armed")
    assert_ran(daemon, app, {20})
    assert steps(daemon, kept, "executed") == {10}
    assert_ran(daemon, other, {30})
    assert db_rows(daemon.db, "SELECT path FROM watch") == [(str(app),)]


@pytest.mark.sanitize
def test_all_kinds_of_work_at_once(build, serve, start_daemon, start_workload, workload, spawn, tmp_path):
    app, second = build(), build("v2", "-DVERSION=2")
    process = start_workload(workload, "wait work 60000")
    daemon = start_daemon("--pid", process.pid, flush_interval="50ms", analysis_interval="100ms", config=PATIENT)
    process.process.stdin.write(b".")
    daemon.run("watch", app)
    old = serve(app)
    wait_until(lambda: daemon.json("status")["samples"], "samples")
    daemon.run("snapshot", tmp_path / "snapshot")
    profile = tmp_path / "profile"
    profile.write_text("S %x 5\n" % int(re.search(r"(\w+) [Tt] heavy\n", run(["nm", workload]).stdout)[1], 16))
    clients = [ask_later(spawn, daemon, *arguments) for arguments in
               (["merge", tmp_path / "snapshot"], ["top"], ["status"], ["watch"], ["doctor"],
                ["import", profile, "--binary", workload], ["boost", "--frequency", "5000", "--for", "1m"])]
    daemon.process.send_signal(signal.SIGHUP)
    second.rename(app)
    serve(app).step(20)
    old.step(10)
    for client in clients:
        assert client.wait(60) == 0, client.stderr.read()
    wait_until(lambda: "reloaded" in daemon.log and daemon.json("status")["reports"], "a reload and a report")
    assert_ran(daemon, app, {20})
    ask_later(spawn, daemon, "top")
    daemon.stop()
    assert "bug" not in daemon.log and not old.patched_bytes()
