"""`watch --lines`: the setting lasts, and blocks count only for processes that had their probes throughout."""
import pytest
from support import profctl, wait_until
from support.database import db_rows
from support.watching import ARMED, OFF, assert_ran, periods, wait_for_watches


def row(daemon):
    return daemon.json("watch")["watches"][0]


def armed_sites(daemon):
    """How many sites the latest period has armed."""
    daemon.run("watch")
    ((bitmap,),) = db_rows(daemon.db, "SELECT armed FROM watch_period JOIN roster ON roster.id = roster_id"
                                      " ORDER BY evidence_id DESC, position DESC LIMIT 1")
    return sum(bin(byte).count("1") for byte in bitmap)


@pytest.mark.sanitize
def test_lines_count_once_the_processes_from_before_have_ended(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", app)
    old = serve(app)
    old.step(10)
    functions = armed_sites(daemon)
    assert not row(daemon)["lines"] and "blocks" not in row(daemon)

    assert f"before its blocks were probed: PID {old.process.pid}." in daemon.run("watch", "--lines", app).stdout
    old.step(11)
    new = serve(app)
    assert row(daemon)["needs_restart"] and row(daemon)["unseen_block_pids"] == [old.process.pid]
    assert armed_sites(daemon) == functions
    assert_ran(daemon, app, {10, 11})

    old.finish()
    wait_until(lambda: armed_sites(daemon) > functions, "the blocks to count")
    before = row(daemon)["blocks"]
    new.ask("fork 12")
    assert row(daemon)["blocks"]["known"] > before["known"] and row(daemon)["blocks"]["armed"] < before["armed"]

    # It ran for a while without them, so it is no better than the first.
    assert "blocks" not in daemon.json("watch", "--no-lines", app)["watches"][0]
    assert daemon.json("watch", "--lines", app)["watches"][0]["unseen_block_pids"] == [new.process.pid]
    assert armed_sites(daemon) == functions
    assert {state for state, *_ in periods(daemon)} == {ARMED, OFF}


def test_lines_outlast_a_restart_and_a_deploy(build, serve, blind_daemon):
    app, first = build(), blind_daemon()
    first.run("watch", "--lines", app)
    assert first.json("watch", app)["watches"][0]["lines"]
    server = serve(app)
    sites = armed_sites(first)
    first.stop()

    daemon = blind_daemon(db=first.db)
    assert row(daemon)["lines"] and not row(daemon)["needs_restart"] and armed_sites(daemon) == sites
    server.finish()
    build("next", "-DVERSION=2").rename(app)
    serve(app)
    wait_for_watches(daemon, "armed")
    assert row(daemon)["blocks"]["known"] and row(daemon)["blocks"]["armed"]


def test_blocks_of_a_function_entered_while_lifted_are_lost(build, serve, blind_daemon):
    app, first = build(), blind_daemon()
    first.run("watch", "--lines", app)
    server = serve(app)
    before = row(first)
    first.stop()
    server.ask("wait")
    after = row(blind_daemon(db=first.db))
    assert after["unwatchable"] == before["unwatchable"] + 1
    assert after["blocks"]["unwatchable"] > before["blocks"]["unwatchable"]


def test_blocks_whose_probes_a_process_discards_are_lost(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", "--lines", app)
    server = serve(app)
    assert not row(daemon)["blocks"]["unwatchable"]
    for step in range(10, 100, 5):
        server.ask(f"discard {step}")
    server.ask("discard 99")
    assert row(daemon)["blocks"]["unwatchable"]


def test_lines_by_config(build, blind_daemon):
    app = build()
    daemon = blind_daemon(config=f"[watch]\nline_paths = {app}\n")
    assert row(daemon)["blocks"]["armed"]
    assert "line_paths" in daemon.run("watch", "--no-lines", app).stderr and not row(daemon)["lines"]


def test_flags_that_make_no_sense(build_dir):
    assert "only with --probe" in profctl("record", "--lines", "--", "true", status=2).stderr
    assert "contradict" in profctl("watch", "--lines", "--no-lines", "app", status=2).stderr
    assert "takes the path" in profctl("watch", "--lines", status=2).stderr
