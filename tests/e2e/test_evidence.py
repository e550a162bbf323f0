"""That a function ran stays known when its samples are gone."""
import pytest
from support import Profctl, wait_until
from support.database import db_edit, db_rows
from support.workload import WORK

pytestmark = pytest.mark.sanitize


def functions(source, program):
    return {f["name"]: f for f in source.json("coverage", "--binary", program)["binaries"][0]["functions"]}


def test_evidence_counts_each_sample_once_and_outlives_it(attach, workload):
    process, daemon = attach(workload, "wait", WORK, "wait", WORK, "wait", flush_interval="50ms",
                             analysis_interval="100ms")
    for _ in range(2):
        process.step()
        samples = {f["name"]: f["samples"] for f in daemon.json("top", "--binary", workload)["functions"]}
        assert functions(daemon, workload)["heavy"]["samples"] == samples["heavy"]
        wait_until(lambda: db_rows(daemon.db, "SELECT 1 FROM evidence JOIN binaries USING (binary_id)"
                                              f" WHERE path = '{workload}' AND time_ns / 1e9 >="
                                              f" (SELECT max(until) FROM samples WHERE path = '{workload}')"),
                   "evidence")
    wait_until(lambda: db_rows(daemon.db, "SELECT 1 FROM reports WHERE method = 'coverage'"), "the scheduled report")
    daemon.stop()
    db_edit(daemon.db, "DELETE FROM chunk")
    heavy = functions(Profctl("--db", daemon.db), workload)["heavy"]
    assert (heavy["state"], heavy["samples"]) == ("executed", samples["heavy"])
