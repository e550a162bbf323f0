"""What `profctl coverage` lists and refuses. tests/oracle/test_coverage.py checks the verdicts."""
import pytest

from support import Profctl, run

pytestmark = pytest.mark.sanitize


@pytest.fixture(scope="module")
def sampled(compile_program, tmp_path_factory):
    """A database in which main has 50 samples and _start has 2."""
    folder = tmp_path_factory.mktemp("coverage")
    program = compile_program("branchy.c", "-g", "-no-pie")
    symbols = {line.split()[-1]: line.split()[0] for line in run(["nm", "--defined-only", program]).stdout.splitlines()}
    (folder / "samples.txt").write_text(f"S {symbols['main']} 50\nS {symbols['_start']} 2\n")
    database = Profctl("--db", folder / "profd.db")
    database.run("import", folder / "samples.txt", "--binary", program)
    return database


def report(database, *options):
    binary, = database.json("coverage", *options)["binaries"]
    return binary


def test_samples_alone_call_nothing_dead(sampled):
    binary = report(sampled)
    ran = {f["name"]: (f["samples"], f["evidence"]) for f in binary["functions"] if f["state"] == "executed"}
    assert ran == {"main": (50, ["sample"]), "_start": (2, ["sample"])}
    assert {f["state"] for f in binary["functions"]} <= {"executed", "unseen", "unwatchable"}
    assert binary["totals"]["all"] == {"functions": len(binary["functions"]),
                                       "bytes": sum(f["size"] for f in binary["functions"])}
    assert "unseen does not mean dead" in " ".join(sampled.run("coverage").stdout.split())


def test_cold_functions_are_listed_on_request(sampled):
    assert "_start" not in sampled.run("coverage").stdout
    assert "_start" in sampled.run("coverage", "--cold-threshold", 2).stdout
    assert report(sampled, "--cold-threshold", 1)["totals"]["cold"]["functions"] == 0
    assert [f["name"] for f in report(sampled, "--cold-threshold", 2)["functions"] if f.get("cold")] == ["_start"]


def test_lists_narrow_but_totals_do_not(sampled):
    whole, largest = report(sampled), report(sampled, "--state", "unseen", "--limit", 1)
    assert [f["size"] for f in largest["functions"]] == [
        max(f["size"] for f in whole["functions"] if f["state"] == "unseen")]
    summary = report(sampled, "--summary")
    assert summary["totals"] == largest["totals"] == whole["totals"] and "functions" not in summary


def test_unknown_state_is_refused(sampled):
    assert "never-entered" in sampled.run("coverage", "--state", "dead", status=2).stderr
