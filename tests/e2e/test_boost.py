"""profctl boost: more samples for a while, and the same shares."""
import pytest

from support import Profctl, wait_until
from support.database import db_rows
from support.workload import WORK, WORK_MS, assert_amount


def samples_by_rate(daemon):
    daemon.json("status")
    return dict(db_rows(daemon.db, "SELECT frequency_hz, sum(samples) FROM samples GROUP BY 1"))


def test_a_boost_reaches_earlier_children_and_leaves_them_sampled(attach, workload):
    process, daemon = attach(workload, "wait fork [ wait", WORK, "wait", WORK, "wait ] join", frequency=1000)
    assert process.step() != process.pid
    assert daemon.json("boost", "--frequency", 4000, "--for", "1h")["frequency_hz"] == 4000
    assert "boosted from 1,000 Hz" in daemon.run("status").stdout
    process.step()
    assert daemon.json("boost", "--for", 0) == {"frequency_hz": 1000, "configured_frequency_hz": 1000,
                                                "boost_until": None}
    process.step()
    samples = samples_by_rate(daemon)
    for rate in (1000, 4000):
        assert_amount(samples[rate], WORK_MS, rate)


def test_shares_are_the_same_at_both_rates(start_daemon, start_workload, cgroup, workload, compile_program):
    library = compile_program("library.c", "-shared", "-fPIC")
    daemon = start_daemon("--cgroup", cgroup.path, frequency=1000)
    process = start_workload(workload, "wait", WORK, "wait dlopen", library, WORK, "wait")
    cgroup.add(process.pid)
    process.step()
    daemon.run("boost", "--frequency", 5000, "--for", "1h")
    process.step()
    top = daemon.json("top")
    program, loaded = ({key: sum(f[key] for f in top["functions"] if f["binary"] == str(path))
                        for key in ("samples", "share")} for path in (workload, library))
    assert top["weighted"] and loaded["samples"] > 3 * program["samples"]
    assert loaded["share"] == pytest.approx(program["share"], rel=0.35)


def test_a_boost_ends_by_itself(attach, workload):
    _, daemon = attach(workload, "wait", frequency=99)
    daemon.run("boost", "--frequency", 999, "--for", "100ms")
    wait_until(lambda: daemon.json("status")["daemon"]["frequency_hz"] == 99, "the boost to end")


def test_a_boost_that_makes_no_sense_is_refused(attach, workload):
    _, daemon = attach(workload, "wait", frequency=99)
    for flags, words in [(("--frequency", 50, "--for", "1m"), "above the configured 99"), (("--for", "1m"), "a rate"),
                         (("--frequency", 999), "a time"), (("--frequency", 999, "--for", "2d"), "at most a day")]:
        assert words in daemon.run("boost", *flags, status=2).stderr
    assert "--db" in Profctl("--db", daemon.db).run("boost", "--frequency", 999, "--for", "1m", status=2).stderr
