"""Short jobs and roll-out: shares of the probes, the mode without sampling, and the dry run."""
import shutil
import subprocess
import time

import pytest
from support import Profctl, profctl, run, wait_until
from support.database import db_rows
from support.watching import ARMED, OFF, STEPS, UNSEEN_START, assert_ran, observed, periods, steps, wait_for_watches

SMALL_SHARES = "[watch]\nstart_cost = 1ms\n"


def row_of(daemon):
    (row,) = daemon.json("watch")["watches"]
    return row


def run_until(app, daemon, condition, runs=8):
    def attempt():
        for _ in range(runs):
            run([app], input="")
        row = row_of(daemon)
        return row["state"] == "armed" and condition(row)
    wait_until(attempt, "a change of shares", 60)


def runs_by_step(daemon, app):
    (binary,) = daemon.json("coverage", "--binary", app)["binaries"]
    return {int(f["name"][5:]): f.get("watched_runs", 0) for f in binary["functions"] if f["name"].startswith("step_")}


@pytest.mark.sanitize
def test_a_run_counts_only_for_the_share_that_it_started_with(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config=SMALL_SHARES)
    daemon.run("watch", app)
    run_until(app, daemon, lambda row: row["shares"] > 1)
    before = runs_by_step(daemon, app)
    server = serve(app)
    credited = {step for step, runs in runs_by_step(daemon, app).items() if runs > before[step]}
    assert set() < credited < STEPS and row_of(daemon)["armed"] <= 50
    assert {state for state, *_ in periods(daemon)} == {ARMED, OFF}

    server.ask("run 10 99 1")
    assert steps(daemon, app, "executed") == credited

    # The next daemon arms everything, but this process has run most of its life without that.
    daemon.stop()
    second = blind_daemon(db=daemon.db)
    assert row_of(second)["needs_restart"] and periods(second)[-1][0] == UNSEEN_START
    assert not steps(second, app, "never-entered")


def test_shares_take_turns_without_voiding_time(build, blind_daemon):
    app, daemon = build(), blind_daemon(config=SMALL_SHARES + "start_up = 100ms\n")
    daemon.run("watch", app)
    run_until(app, daemon, lambda _: [state for state, *_ in periods(daemon)].count(OFF) >= 2)
    assert observed(daemon, app)["restart"] is None
    assert_ran(daemon, app, set())


def copies_of(daemon, clickhouse, folder):
    """Its data after a snapshot and a merge, and after a push and a pull. Each is done twice, which adds nothing."""
    server = ("--clickhouse", clickhouse.url, "--database", clickhouse.new_database())
    merged, pulled = Profctl("--db", folder / "merged.db"), Profctl("--db", folder / "pulled.db")
    for name in "ab":
        daemon.run("snapshot", folder / name)
        merged.run("merge", folder / name)
        daemon.run("push", *server)
    profctl("fleet", "pull", "--output", folder / "pulled.db", *server)
    return merged, pulled


def times_by_step(source, app):
    (binary,) = source.json("coverage", "--binary", app)["binaries"]
    return {f["name"]: (f["watched_ns"], f["watched_runs"]) for f in binary["functions"]
            if f["name"].startswith("step_") and f["state"] == "never-entered"}


def test_time_in_a_share_is_discounted_in_every_copy(build, serve, blind_daemon, clickhouse, tmp_path):
    app, daemon = build(), blind_daemon(config=SMALL_SHARES)
    daemon.run("watch", app)
    run_until(app, daemon, lambda row: row["shares"] > 1)
    whole_ns = sum(period[3] for period in periods(daemon))
    server = serve(app)
    wait_until(lambda: periods(daemon)[-1][3] > 10 * whole_ns, "the share to outweigh the first runs", 60)
    server.finish()
    all_ns = sum(period[3] for period in periods(daemon))
    times = times_by_step(daemon, app)
    assert all_ns / 6 < max(times.values())[0] <= all_ns / 5
    assert min(times.values())[0] < whole_ns / 5
    assert [times_by_step(copy, app) for copy in copies_of(daemon, clickhouse, tmp_path)] == [times] * 2


def test_a_share_does_not_change_right_after_the_first_run_of_a_job(build, blind_daemon):
    app, daemon = build(), blind_daemon(config=SMALL_SHARES + "start_up = 100ms\n")
    daemon.run("watch", app)
    run_until(app, daemon, lambda row: row["shares"] > 1)

    def turns():
        return [start for state, start, *_ in periods(daemon) if state == OFF]

    run([app], input="")
    before = len(turns())
    wait_until(lambda: len(turns()) > before, "a share that has had no run")
    time.sleep(1.5)  # the longest turn
    began_ns = time.time_ns()
    run([app], input="")
    wait_until(lambda: turns()[-1] > began_ns, "the next share")
    assert turns()[-1] - began_ns >= 5e8


def test_an_hourly_job_has_verdicts_after_a_week(build, blind_daemon, faults, clickhouse, tmp_path):
    app, hours = build(), 7 * 24 + 2
    faults.set(clock=-3600 * hours)
    daemon = blind_daemon(config="[watch]\nstart_cost = 1s\n", wrapper=faults.wrapper)
    daemon.run("watch", app)

    def dead(source):
        (binary,) = source.json("deadcode", "--binary", app)["binaries"]
        return {int(f["name"][5:]) for f in binary["functions"] if f["name"].startswith("step_")}

    for hour in range(hours):
        faults.set(clock=-3600 * hours, passed=3600 * hour)
        run([app], input="run 10 10 1\n" if hour == 100 else "")
        daemon.run("watch")
        if hour == 6 * 24:
            assert max(times_by_step(daemon, app).values())[0] <= 145 * 3600e9
    for source in (daemon, *copies_of(daemon, clickhouse, tmp_path)):
        assert dead(source) == STEPS - {10}
        assert runs_by_step(source, app)[11] == hours


def test_many_starts_shrink_the_share(build, blind_daemon):
    app, daemon = build(), blind_daemon(config="[watch]\nexec_rate = 200\n")
    daemon.run("watch", app)
    run_until(app, daemon, lambda row: row["shares"] > 1)
    assert observed(daemon, app)["restart"] is None


def test_short_runs_beside_a_server_take_no_probe_from_it(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config=SMALL_SHARES)
    daemon.run("watch", app)
    server = serve(app)
    wait_until(lambda: periods(daemon)[-1][3] > 2e8, "the server to be under way")
    for _ in range(6):
        run_until(app, daemon, lambda _: True)
    server.ask("run 10 99 1")
    assert_ran(daemon, app, STEPS)
    assert [state for state, *_ in periods(daemon)] == [ARMED]


def test_without_sampling_watches_work_and_copies_are_noticed(build, start_daemon, spawn):
    app = build()
    copy = shutil.copy(app, app.with_name("copy"))
    shell = spawn(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    daemon = start_daemon("--pid", shell.pid, "--sampling", "off")

    def start(program):
        print(f"echo run 10 10 3000000 | {program} >/dev/null; echo done", file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "done\n"

    daemon.run("watch", app)
    start(app)
    assert_ran(daemon, app, {10})
    start(copy)
    wait_until(lambda: (observed(daemon, app)["restart"] or {}).get("cause") == "unwatched_copy", "the copy")
    assert daemon.json("status")["samples"] == 0 and "off: only watches" in daemon.run("status").stdout
    assert "sampling is off" in daemon.run("top", status=1).stderr
    assert "sampling is off" in daemon.run("boost", "--frequency", 999, "--for", "1s", status=1).stderr


@pytest.mark.sanitize
def test_dry_run_foretells_the_watch_and_changes_nothing(build, serve, blind_daemon):
    app, daemon = build("bin/app"), blind_daemon()
    script = app.with_name("script")
    script.write_text("#!/bin/sh\n")
    server = serve(app)
    planned, refused = daemon.json("watch", "--dry-run", app, script)["planned"]
    assert planned["refusal"] is None and planned["processes"] == 1 and "script" in refused["refusal"]
    for target in ([app.parent], ["--pid", server.process.pid]):
        assert daemon.json("watch", "--dry-run", *target)["planned"] == [planned]
    assert "would be watched" in daemon.run("watch", "--dry-run", app).stdout
    listed = daemon.json("watch")
    assert not server.patched_bytes() and not listed["watches"] and not listed.get("targets")
    assert not db_rows(daemon.db, "SELECT * FROM survey")

    daemon.run("watch", app)
    wait_for_watches(daemon, "armed")
    assert row_of(daemon)["armed"] + row_of(daemon)["unwatchable"] == planned["armed"] + planned["unwatchable"]
    daemon.stop()
    (tight,) = blind_daemon(config="[watch]\nmemory = 1K\n").json("watch", "--dry-run", app)["planned"]
    assert "[watch] memory" in tight["refusal"]
