"""Roll-ups, expiry and the size cap in a running daemon, whose database is made older between runs."""
import contextlib
import re
import sqlite3

from support import Daemon, run, wait_until
from support.product import BUILD_DIR
from support.workload import WORK

DAY_NS = 86400 * 10**9
UNDATED = "SELECT 1 FROM time_window WHERE age_from_ns IS NULL"


def query(db, text):
    with contextlib.closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(text).fetchall()


def age(db, days):
    """As if a daemon had run for that long."""
    query(db, f"UPDATE age_clock SET now_ns = now_ns + {days * DAY_NS}")


def evidence(daemon, program):
    functions = daemon.json("coverage", "--binary", program)["binaries"][0]["functions"]
    return {f["name"]: (f["state"], f.get("samples")) for f in functions}


def test_answers_survive_a_roll_up_and_evidence_survives_expiry(attach, start_workload, workload, tmp_path):
    process, first = attach(workload, "wait", WORK, flush_interval="50ms", analysis_interval="100ms")
    process.finish()
    top, seen = first.json("top", "--binary", workload), evidence(first, workload)
    wait_until(lambda: not query(first.db, UNDATED), "a pass of upkeep")
    first.stop()
    windows = f"SELECT DISTINCT since FROM samples WHERE path = '{workload}'"
    assert len(query(first.db, windows)) > 2
    # The process is short-lived and will be folded, which forgets how long it had waited before its first sample.
    ((seconds,),) = query(first.db, f"SELECT max(until) - min(since) FROM samples WHERE path = '{workload}'")
    idle = start_workload(workload, "wait")

    age(first.db, 4)
    with Daemon(tmp_path, "--pid", idle.pid, db=first.db, analysis_interval="100ms") as daemon:
        wait_until(lambda: len(query(first.db, windows)) <= 2, "the roll-up")  # two if it ran across midnight
        rolled = daemon.json("top", "--binary", workload)
        assert [(f["name"], f["samples"]) for f in rolled["functions"]] == [
            (f["name"], f["samples"]) for f in top["functions"]]
        assert abs(rolled["basis"]["seconds"] - seconds) < 0.01
        assert evidence(daemon, workload) == seen
        assert "(ended)" in daemon.run("processes").stdout

    with Daemon(tmp_path, "--pid", idle.pid, db=first.db, analysis_interval="100ms",
                config="[storage]\nretention = 2d\nmax_size = 64M\n") as daemon:
        wait_until(lambda: not query(first.db, windows), "the expiry")
        assert evidence(daemon, workload) == seen
        assert re.search(r"Disk .* of 64 MiB .* kept for 2d", daemon.run("status").stdout)


def test_an_expired_import_can_be_imported_again(start_workload, workload, tmp_path):
    idle, profile = start_workload(workload, "wait"), tmp_path / "profile"
    address = re.search(r"(\w+) [Tt] heavy\n", run(["nm", workload]).stdout)[1]
    profile.write_text(f"S {int(address, 16):x} 5\n")
    imported = "SELECT sum(samples) FROM merge_unit JOIN origin o ON o.id = origin_id WHERE NOT own"
    with Daemon(tmp_path, "--pid", idle.pid, analysis_interval="100ms") as daemon:
        for _ in range(2):
            assert "already" not in daemon.run("import", profile, "--binary", workload).stdout
            wait_until(lambda: query(daemon.db, "SELECT 1 FROM evidence"), "evidence")
            assert query(daemon.db, imported) == [(5,)]
            wait_until(lambda: not query(daemon.db, UNDATED), "a pass of upkeep")
            query(daemon.db, f"UPDATE merge_unit SET age_from_ns = age_from_ns - {32 * DAY_NS}")
            wait_until(lambda: query(daemon.db, imported) == [(None,)], "the expiry")


def test_ninety_days_stay_under_the_cap(tmp_path):
    report = run([BUILD_DIR / "tests/ninety_days", tmp_path / "db", 1, 2500, 90, 16], timeout=300).stdout
    assert re.search(r" [1-9]\d* dropped for the cap", report)
