"""What release 0.1.0 wrote opens, answers and merges. support/format_1.py describes the files."""
import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support import BUILD_DIR, Profctl, need, need_root, process_group, profctl, run, wait_until
from support.database import db_edit, db_rows
from support.disk import SmallDisk
from support.format_1 import DATABASES, QUESTIONS, TABLES, unpack, view_rows
from support.workload import script

TASKS = {"browse", "checkout", "refund", "export_orders", "fax_invoice", "gift_wrap", "main"}
# Empty units on so many days and events, which make a migration take time and room.
MORE_UNITS = """
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {})
INSERT INTO merge_unit SELECT NULL, 1, 1, 100 + i / 10000, i % 10000, 1, 0 FROM n;
INSERT INTO event SELECT DISTINCT event_id, 'event ' || event_id FROM merge_unit WHERE event_id >= 100;
"""


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").mkdir()
    return tmp_path / "old"


@pytest.fixture(autouse=True)
def answers(build_dir, old):
    return unpack(old)


def assert_includes(found, expected, where=""):
    """A later release may add fields, and word its messages otherwise."""
    if where.endswith(".warnings"):
        assert len(found) == len(expected), where
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert_includes(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for ours, theirs in zip(found, expected):
            assert_includes(ours, theirs, where)
    else:
        assert found == expected, where


def functions(report, *fields):
    return [{f["name"]: [f.get(field) for field in fields] for f in binary["functions"] if f["name"] in TASKS}
            for binary in report["binaries"]]


def assert_answers(ask, expected, baseline):
    for name in "top", "heatmap":
        assert_includes(ask(*QUESTIONS[name]), expected[name], name)
    for name in "coverage", "deadcode":
        fields = "address", "size", "state", "samples", "evidence", "file", "line"
        assert functions(ask(*QUESTIONS[name]), *fields) == functions(expected[name], *fields), name
    report, before = ask(*QUESTIONS["deadcode"], "--baseline", baseline), expected["baseline"]["binaries"][0]
    assert "fax_invoice" in functions(report)[0]
    assert_includes(report["binaries"][0]["changes"], before["changes"])
    assert_includes(report["binaries"][0]["observed"], {key: before["observed"][key] for key in ("hosts", "samples")})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def format_of(db):
    return db_rows(db, "PRAGMA user_version")[0][0]


def without_ids(views):
    return {view: sorted(repr({key: value for key, value in row.items() if key not in ("binary_id", "process_id")})
                         for row in views[view]) for view in ("hosts", "binaries", "samples", "losses")}


@pytest.mark.parametrize("name", DATABASES)
def test_a_file_answers_as_it_did_and_no_query_changes_it(old, answers, name):
    before, ctl = contents(old), Profctl("--db", old / name)
    assert_answers(ctl.json, answers[name], old / "baseline.json")
    assert_includes(ctl.json("status")["database"], {"path": str(old / name), "format": 1})
    assert contents(old) == before


@pytest.mark.parametrize("name", DATABASES)
def test_a_file_on_a_read_only_disk_answers(old, answers, name):
    def ask(*question):
        remount = 'mount --bind -o ro "$0" "$0" && exec "$@"'
        return json.loads(run([need("unshare"), "-m", "sh", "-c", remount, old, BUILD_DIR / "profctl", "--db",
                               old / name, *question, "--json"], env=os.environ | {"TMPDIR": str(old)}).stdout)
    need_root()
    assert_answers(ask, answers[name], old / "baseline.json")


@pytest.mark.sanitize
def test_a_query_reads_the_log_of_a_killed_daemon_and_leaves_it(old, tmp_path):
    with contextlib.closing(sqlite3.connect(old / "north.db")) as daemon:
        daemon.executescript("UPDATE origin SET host_name = 'renamed' WHERE own")
        before = {name: (old / name).read_bytes() for name in ("north.db", "north.db-wal")}
    for name, data in before.items():
        (tmp_path / name).write_bytes(data)
    assert "renamed" in Profctl("--db", tmp_path / "north.db").run("hosts").stdout
    assert {name: (tmp_path / name).read_bytes() for name in before} == before


def test_old_and_new_files_merge_together_and_count_once(old, answers, tmp_path):
    before = contents(old)
    Profctl("--db", old / "north.db").run("snapshot", tmp_path / "north.snapshot")
    assert format_of(tmp_path / "north.snapshot") > 1
    files = [tmp_path / "north.snapshot", old / "south.snapshot", old / "north.db", old / "merged.db"]
    for number, chosen in enumerate((files[:2], files[1:3], files[::-1])):
        fleet = Profctl("--db", tmp_path / f"{number}.db")
        fleet.run("merge", *chosen)
        assert_answers(fleet.json, answers["merged.db"], old / "baseline.json")
        assert without_ids(view_rows(tmp_path / f"{number}.db")) == without_ids(answers["merged.db"]["views"])
        assert fleet.json("merge", *files)["new_units"] == 0
    assert contents(old) == before


@pytest.mark.parametrize("name", DATABASES[:3])
@pytest.mark.sanitize
def test_a_command_that_writes_migrates_in_place(old, answers, tmp_path, name):
    ctl = Profctl("--db", old / name)
    ctl.run("merge", shutil.copy(old / name, tmp_path))
    assert format_of(old / name) > 1
    assert_includes(view_rows(old / name), answers[name]["views"])
    assert_answers(ctl.json, answers[name], old / "baseline.json")
    # A migrated database has the very tables of a new one, or this would refuse it.
    Profctl("--db", tmp_path / "fleet.db").run("merge", old / name)


@pytest.mark.parametrize("damage, complaint", [
    ("ALTER TABLE chunk ADD COLUMN more INTEGER", "profd's tables"),
    ("DELETE FROM event", "refers to one that is missing"),
    ("UPDATE merge_unit SET samples = samples + 1", "not the sum"),
    ("UPDATE layout SET data = x'01'", "function table"),
])
def test_a_damaged_old_file_is_not_merged(old, tmp_path, damage, complaint):
    db_edit(old / "north.db", damage)
    result = Profctl("--db", tmp_path / "fleet.db").run("merge", old / "south.snapshot", old / "north.db", status=1)
    assert complaint in result.stderr and "north.db" in result.stderr
    assert not (tmp_path / "fleet.db").exists()


def test_a_daemon_goes_on_with_an_old_database(old, answers, attach, workload):
    db = old / "north.db"
    running, daemon = attach(workload, "wait work 30", db=db)
    running.finish()
    assert daemon.json("top", "--binary", workload)["basis"]["samples"]
    assert_includes(daemon.json(*QUESTIONS["heatmap"])["binaries"], answers["north.db"]["heatmap"]["binaries"])
    assert functions(daemon.json(*QUESTIONS["deadcode"])) == functions(answers["north.db"]["deadcode"])
    assert format_of(db) > 1 and db_rows(db, "SELECT path FROM watch") == [("/srv/bin/shop",)]


def test_a_kill_in_mid_migration_loses_nothing(old, answers, tmp_path):
    def interrupt():
        """Whether the kill came before the migration had ended."""
        shutil.copy(old / "north.db", db)
        with process_group([BUILD_DIR / "profd", "--config", os.devnull, "--db", db, "--socket", tmp_path / "s",
                            "--pid", os.getpid()], stderr=subprocess.DEVNULL):
            wait_until(lambda: log.exists() and log.stat().st_size > 1 << 20, "the migration to be under way")
        interrupted = format_of(db) == 1
        ctl.run("merge", old / "south.snapshot")
        assert db_rows(db, "SELECT count(*) FROM merge_unit WHERE event_id >= 100") == [(200_001,)]
        assert db_rows(db, "PRAGMA integrity_check") == [("ok",)]
        assert_includes(ctl.json("top"), answers["merged.db"]["top"])
        return interrupted

    db, log, ctl = tmp_path / "db", tmp_path / "db-wal", Profctl("--db", tmp_path / "db")
    db_edit(old / "north.db", MORE_UNITS.format(200_000))
    wait_until(interrupt, "a kill to come in time")


def test_a_full_disk_leaves_the_old_database_as_it_was(old, answers, spawn, tmp_path):
    def on_disk(*arguments, **settings):
        return run([*disk.wrapper, BUILD_DIR / "profctl", "--db", disk.path / "db", *arguments], **settings)

    disk = SmallDisk(spawn, tmp_path / "disk")
    db_edit(old / "north.db", MORE_UNITS.format(10_000))
    db = Path(shutil.copy(old / "north.db", disk.filler.with_name("db")))
    disk.fill()
    os.truncate(disk.filler, disk.filler.stat().st_size - (200 << 10))
    complaint = on_disk("merge", old / "south.snapshot", status=1).stderr
    assert "nothing was changed" in complaint and "free some space" in complaint
    assert db.read_bytes() == (old / "north.db").read_bytes()
    assert os.statvfs(db).f_bavail * 4096 > 150 << 10
    assert "$TMPDIR" in on_disk("top", status=1, env=os.environ | {"TMPDIR": str(disk.path)}).stderr
    assert_includes(json.loads(on_disk("top", "--json").stdout), answers["north.db"]["top"])
    disk.filler.unlink()
    on_disk("merge", old / "south.snapshot")
    assert_includes(json.loads(on_disk("top", "--json").stdout), answers["merged.db"]["top"])


def test_an_unreadable_function_table_holds_up_only_its_own_samples(old, answers, start_workload, start_daemon,
                                                                    workload):
    def samples():
        return dict(db_rows(db, "SELECT binary_id, sum(samples) FROM samples WHERE host_name = 'north' GROUP BY 1"))

    db, shift_ns = old / "north.db", 100 * 86400 * 10**9
    (table,) = db_rows(db, "SELECT hex(data) FROM layout WHERE binary_id = 1")[0]
    db_edit(db, "DELETE FROM evidence WHERE source = 0; UPDATE layout SET data = x'01' WHERE binary_id = 1")
    held, idle = samples()[1], start_workload(workload, "wait")
    daemon = start_daemon("--pid", idle.pid, "--host-id", "id-north", "--host-name", "north", db=db,
                          analysis_interval="100ms")
    wait_until(lambda: db_rows(db, "SELECT 1 FROM age_clock"), "a pass of upkeep")
    db_edit(db, f"UPDATE time_window SET age_from_ns = age_from_ns - {shift_ns};"
                f" UPDATE merge_unit SET age_from_ns = age_from_ns - {shift_ns}")
    windows = "SELECT DISTINCT since FROM samples WHERE host_name = 'north'"
    wait_until(lambda: samples() == {1: held} and len(db_rows(db, windows)) == 1, "the expiry and the roll-up")
    assert "function table of /srv/bin/shop cannot be read" in daemon.run("status").stdout
    assert "function table" in daemon.run(*QUESTIONS["deadcode"], status=1).stderr
    assert daemon.log.count("function table of /srv/bin/shop cannot be read") == 1

    db_edit(db, f"UPDATE layout SET data = x'{table}' WHERE binary_id = 1")
    wait_until(lambda: not samples(), "the last expiry")
    assert not daemon.json("status")["unreadable_function_tables"]
    first_build = db_rows(db, "SELECT identity FROM binaries WHERE binary_id = 1")[0][0]
    assert daemon.json("coverage", "--binary", first_build)["binaries"][0]["observed"]["samples"] == held


def test_a_server_holds_old_and_new_rows_together(old, answers, clickhouse, workload, tmp_path):
    def pull():
        profctl("fleet", "pull", "--output", tmp_path / "pulled.db", *server)
        return Profctl("--db", tmp_path / "pulled.db")

    database = clickhouse.new_database()
    server = "--clickhouse", clickhouse.url, "--database", database
    for table in TABLES:
        clickhouse.query((old / f"{table}.sql").read_text(), database=database)
        clickhouse.query(f"INSERT INTO {table} FORMAT RowBinary", (old / f"{table}.rows").read_bytes(), database)
    shutil.copy(old / "pulled.db", tmp_path)
    assert_answers(pull().json, answers["pulled.db"], old / "baseline.json")
    assert Profctl("--db", old / "north.db").json("push", *server)["sent"]["counts"] == 0

    # The host is upgraded, and then restored from the same backup twice.
    total = pull().json("status")["samples"]
    for number in range(2):
        host = Profctl("--db", shutil.copy(old / "north.db", tmp_path / f"{number}.db"))
        before = host.json("status")["samples"]
        host.run("record", "--frequency", 4000, "--", *script(workload, "work 30"))
        total += host.json("status")["samples"] - before
        host.run("push", *server, "--resend")
        assert pull().json("status")["samples"] == total
    assert functions(pull().json(*QUESTIONS["deadcode"])) == functions(answers["pulled.db"]["deadcode"])


def test_evidence_pushed_before_and_after_an_upgrade_counts_once(old, clickhouse, tmp_path):
    def pulled():
        profctl("fleet", "pull", "--output", tmp_path / "pulled.db", *server)
        return Profctl("--db", tmp_path / "pulled.db").json(*QUESTIONS["coverage"])["binaries"]

    def push_as_the_release():
        for table in TABLES:
            clickhouse.query(f"INSERT INTO {table} FORMAT RowBinary", (old / f"{table}.rows").read_bytes(), database)

    def ran(rows):
        return clickhouse.query("SELECT DISTINCT identity, origin, vaddr FROM profd1_evidence FINAL"
                                f" ARRAY JOIN mark_vaddr AS vaddr WHERE {rows} ORDER BY identity, origin, vaddr",
                                database=database)

    database = clickhouse.new_database()
    server = "--clickhouse", clickhouse.url, "--database", database
    for table in TABLES:
        clickhouse.query((old / f"{table}.sql").read_text(), database=database)
    push_as_the_release()
    before, all_that_ran = pulled(), ran("1")
    assert before[0]["observed"]["host_watched_ns"] and before[0]["observed"]["samples"]
    assert Profctl("--db", old / "merged.db").json("push", *server)["sent"]["runs"]
    assert pulled() == before
    # The release adds up the marks of every row of samples, and refuses periods or kinds that it does not know.
    assert ran("source = 0 AND run != 0 AND empty(period_state) AND arrayAll(k -> k < 16, mark_kinds)") == all_that_ran
    push_as_the_release()
    assert pulled() == before
