"""Functions that ran get their probes again, so that start-up code and disused code can be told from the rest."""
import time
from datetime import datetime, timezone

import pytest
from support import Profctl, profctl, wait_until
from support.database import db_rows
from support.watching import STEPS, periods, wait_for_watches

QUICK = "[watch]\nstart_up = 500ms\nrearm_interval = 1s\n"


def functions(source, app):
    (binary,) = source.json("coverage", "--binary", app)["binaries"]
    return {function["name"]: function for function in binary["functions"]}


def report(source, app, *flags):
    (binary,) = source.json("deadcode", "--binary", app, "--min-watched", 0, *flags)["binaries"]
    return binary


def dead(source, app, *flags):
    return {function["name"] for function in report(source, app, *flags)["functions"]}


def now():
    return "--since", datetime.now(timezone.utc).isoformat()


def await_round(daemon):
    """Each begins a period."""
    count = len(periods(daemon))
    wait_until(lambda: len(periods(daemon)) > count, "a round", 20)


def await_label(daemon, app, name):
    wait_until(lambda: functions(daemon, app)[name].get("startup_only"), f"{name} to be start-up only", 20)


@pytest.mark.sanitize
def test_since_lists_what_stopped_running_but_not_what_a_start_or_a_thread_needs(
        build, serve, blind_daemon, tmp_path, clickhouse):
    app, daemon = build(), blind_daemon(config=QUICK)
    daemon.run("watch", app)
    server, other = serve(app), serve(app)
    server.ask("run 10 12 1")
    await_label(daemon, app, "step_10")
    server.ask("run 11 11 1")
    other.ask("run 20 21 1")
    other.finish()
    await_round(daemon)
    await_round(daemon)
    server.ask("run 22 23 1")
    server.ask("wait")
    await_round(daemon)
    await_round(daemon)
    since = now()
    server.ask("")
    began_ns = time.time_ns()
    server.step(23)

    found = functions(daemon, app)
    assert found["step_23"]["first_ns"] < began_ns - 10**6 <= found["step_23"]["last_ns"]
    assert not found["main"].get("startup_only")
    daemon.run("snapshot", tmp_path / "snapshot")
    profctl("--db", tmp_path / "merged.db", "merge", tmp_path / "snapshot")
    fleet = "--clickhouse", clickhouse.url, "--database", clickhouse.new_database(tables=True)
    daemon.run("push", *fleet)
    profctl("fleet", "pull", "--output", tmp_path / "pulled.db", *fleet)
    never = {f"step_{n}" for n in STEPS - {10, 11, 12, 20, 21, 22, 23}}
    for source in daemon, Profctl("--db", tmp_path / "merged.db"), Profctl("--db", tmp_path / "pulled.db"):
        assert dead(source, app) == never
        assert dead(source, app, *since) == never | {"step_22"}
        early = {f["name"] for f in report(source, app, *since)["startup_only"] if "file" in f}
        assert early == {"step_10", "step_12"}
    (file,) = (file for file in report(daemon, app)["startup_files"] if file["file"])
    assert (file["functions"], file["nothing_else_ran"], file["tables"]) == (2, False, ["steps"])
    (listed,) = daemon.json("report", "--binary", app, "--min-watched", 0)["deadcode"]["binaries"]
    assert {name for name, finding, file, *_ in listed["rows"] if finding == "startup-only" and file} == early
    assert "Ran only at start-up" in daemon.run("deadcode", "--binary", app, "--min-watched", 0).stdout


def test_time_without_a_probe_proves_nothing(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config="[watch]\nstart_up = 200ms\n")
    daemon.run("watch", app)
    server = serve(app)
    server.step(10)
    await_label(daemon, app, "step_10")
    server.step(20)
    time.sleep(0.01)
    since = now()
    server.step(20)
    assert "step_20" not in dead(daemon, app, *since) and "step_21" in dead(daemon, app, *since)

    daemon.stop()
    second = blind_daemon(db=daemon.db)
    wait_for_watches(second, "armed")
    since = now()
    server.step(20)
    assert "step_20" not in dead(second, app, *since) and "step_21" in dead(second, app, *since)


def test_a_reader_meets_no_probe_of_a_round_and_does_not_end_the_proof(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config=QUICK)
    original = app.read_bytes()
    daemon.run("watch", app)
    server = serve(app)
    server.step(10)
    await_label(daemon, app, "step_10")
    server.ask("run 20 21 1")
    await_round(daemon)
    await_round(daemon)
    since = now()
    with app.open("rb") as file:
        assert server.patched_bytes() == 0 and file.read() == original
    wait_for_watches(daemon, "armed")
    server.step(21)
    assert dead(daemon, app, *since) & {"step_10", "step_20", "step_21"} == {"step_20"}


def test_a_probe_that_a_process_has_lost_proves_nothing(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config="[watch]\nstart_up = 200ms\nrearm_interval = 2s\n")
    daemon.run("watch", "--lines", app)
    server = serve(app)
    server.step(10)
    await_label(daemon, app, "step_10")
    server.ask("run 20 90 1")
    await_round(daemon)
    since = now()
    wait_until(lambda: {"step_20", "step_90"} <= dead(daemon, app, *since), "both to be disused")
    server.ask("discard 90")
    server.step(90)
    assert dead(daemon, app, *since) & {"step_20", "step_90"} == {"step_20"}


def test_exit_code_of_the_last_build_is_not_dead_in_the_next(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config=QUICK)
    daemon.run("watch", app)
    server = serve(app)
    server.step(10)
    await_label(daemon, app, "step_10")
    server.step(30)
    server.finish()
    build("next", "-DVERSION=2").rename(app)
    serve(app)
    wait_for_watches(daemon, "armed")
    since = now()
    wait_until(lambda: "step_31" in dead(daemon, app, *since), "watched time")
    assert "step_30" not in dead(daemon, app, *since)


def test_a_round_that_does_not_fit_the_budget_costs_the_watch_nothing(build, serve, blind_daemon):
    """Its code has about five pages. The first probes may have them all, and a round would need them again."""
    app, daemon = build(), blind_daemon(config=QUICK + "memory = 32K\n")
    daemon.run("watch", app)
    server = serve(app)
    server.ask("run 10 98 1")
    wait_until(lambda: "not probing again" in daemon.log, "a refused round", 20)
    assert dead(daemon, app) >= {"step_99"} and not report(daemon, app)["startup_only"]
    assert db_rows(daemon.db, "SELECT DISTINCT state FROM watch_period") == [(0,)]
