"""`watch --lines`: the setting lasts, and blocks count only for processes that had their probes throughout."""
import re

import pytest
from support import profctl, wait_until
from support.database import db_rows
from support.watching import ARMED, OFF, assert_ran, periods, wait_for_watches

SITE_BLOCK = b"\2"


def row(daemon):
    return daemon.json("watch")["watches"][0]


def armed_blocks(daemon):
    """How many blocks the latest period has armed. A site is three numbers in ULEB128, and the second is its kind."""
    daemon.run("watch")
    ((bitmap, sites),) = db_rows(daemon.db, "SELECT armed, sites FROM watch_period JOIN roster r ON r.id = roster_id"
                                            " JOIN site_table s ON s.id = site_table_id"
                                            " ORDER BY evidence_id DESC, position DESC LIMIT 1")
    kinds = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", sites)[1::3]
    return sum(bitmap[i // 8] >> i % 8 & 1 for i, kind in enumerate(kinds) if kind == SITE_BLOCK)


@pytest.mark.sanitize
def test_lines_count_once_the_processes_from_before_have_ended(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", app)
    old = serve(app)
    old.step(10)
    assert not row(daemon)["lines"] and "blocks" not in row(daemon)

    assert f"before its blocks were probed: PID {old.process.pid}." in daemon.run("watch", "--lines", app).stdout
    old.step(11)
    new = serve(app)
    assert row(daemon)["needs_restart"] and row(daemon)["unseen_block_pids"] == [old.process.pid]
    assert armed_blocks(daemon) == 0
    assert_ran(daemon, app, {10, 11})

    old.finish()
    wait_until(lambda: armed_blocks(daemon) > 0, "the blocks to count")
    before = row(daemon)["blocks"]
    new.ask("fork 12")
    assert row(daemon)["blocks"]["known"] > before["known"] and row(daemon)["blocks"]["armed"] < before["armed"]

    # It ran for a while without them, so it is no better than the first.
    assert "blocks" not in daemon.json("watch", "--no-lines", app)["watches"][0]
    assert daemon.json("watch", "--lines", app)["watches"][0]["unseen_block_pids"] == [new.process.pid]
    assert armed_blocks(daemon) == 0
    assert {state for state, *_ in periods(daemon)} == {ARMED, OFF}


def test_lines_outlast_a_restart_and_a_deploy(build, serve, blind_daemon):
    app, first = build(), blind_daemon()
    first.run("watch", "--lines", app)
    assert first.json("watch", app)["watches"][0]["lines"]
    server = serve(app)
    blocks = armed_blocks(first)
    first.stop()

    daemon = blind_daemon(db=first.db)
    assert row(daemon)["lines"] and not row(daemon)["needs_restart"] and armed_blocks(daemon) == blocks > 0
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
