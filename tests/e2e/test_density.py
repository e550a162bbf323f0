"""The density command as a gate and as advice."""
import os
import re
import shutil

import pytest

from support import Profctl, run
from support.trace import Mode


@pytest.fixture
def recorded(compile_program, trace, tmp_path):
    """A database of a program that spends its time in itself and in a library, and the paths of the two."""
    library = shutil.copy(compile_program("branchy.c", "-DLIBRARY", "-shared", "-fPIC"), tmp_path / "libbranchy.so")
    program = compile_program("branchy.c", "-DCALLER", library)
    database = Profctl("--db", tmp_path / "profd.db")
    database.run("import", trace(program, 200, mode=Mode.IP).perf_data)
    return database, library


@pytest.mark.sanitize
def test_the_gate_turns_at_the_threshold(recorded):
    database, library = recorded
    select = ("density", "--binary", library)
    (report,) = database.json(*select)["binaries"]
    assert (report["metric"], report["wanted_overlap"], report["cutoff"]) == ("blocks", 90, 99)
    assert report["sufficient"] == (report["density"] >= report["threshold"])

    assert "Dense enough" in database.run(*select, "--require", "--threshold", report["density"] * 0.999).stdout
    above = ("--threshold", report["density"] * 1.001)
    database.run(*select, "--require", *above, status=3)
    text = database.run(*select, *above).stdout
    assert "Not dense enough" in text and "IP samples" in text and "further sampling takes" in text
    (holding,) = database.json(*select, *above)["binaries"][0]["functions"]
    assert holding["density"] == report["density"] and holding["name"] in text


def test_limit_cuts_the_list_but_not_its_count(recorded):
    database, library = recorded
    (report,) = database.json("density", "--binary", library, "--threshold", 1e6, "--limit", 2)["binaries"]
    assert len(report["functions"]) == 2 < report["hot_functions_below"] == report["hot_functions"]


def test_a_missing_file_gets_a_reason_and_does_not_pass(recorded):
    database, library = recorded
    database.run("density", "--require", "--threshold", 0.001)
    library.unlink()
    database.run("density", "--require", "--threshold", 0.001, status=3)
    missing, *others = database.json("density", "--threshold", 0.001)["binaries"]
    assert (missing["path"], missing["density"], missing["sufficient"]) == (str(library), None, False)
    assert "--binary" in missing["reason"]
    assert others and all(other["sufficient"] for other in others)


def test_no_samples_do_not_pass(recorded):
    assert "no samples" in recorded[0].run("density", "--require", "--comm", "nobody", status=1).stderr


@pytest.mark.parametrize("flag, value", [("metric", "lines"), ("cutoff", 0), ("cutoff", 101), ("cutoff", "most"),
                                         ("threshold", -1), ("threshold", "nan")])
def test_bad_values_are_usage_errors(recorded, flag, value):
    assert flag in recorded[0].run("density", f"--{flag}", value, status=2).stderr


def test_a_daemon_suggests_a_boost_that_it_accepts(attach, workload):
    running, daemon = attach(workload, "wait work 300 wait", frequency=200)
    running.step()
    select = ("density", "--pid", running.pid, "--threshold", 1e5)
    boost = re.search(r"profctl (boost --frequency \d+ --for \w+)\n", daemon.run(*select).stdout)
    daemon.run(*boost[1].split())
    forecast = daemon.json(*select)["binaries"][0]["forecast"]
    assert forecast["live"] and forecast["seconds"] > 60 and "boost" not in forecast


def test_a_daemon_does_not_forecast_from_old_samples(attach, workload, compile_program, trace):
    _, daemon = attach(workload, "wait")
    traced = trace(compile_program("branchy.c"), 20, mode=Mode.IP)
    yesterday = traced.perf_data.stat().st_mtime - 86400
    os.utime(traced.perf_data, (yesterday, yesterday))
    daemon.run("import", traced.perf_data)
    assert "No forecast: no recent samples" in daemon.run("density", "--binary", traced.program).stdout


def test_corrupt_counts_do_not_pass(workload, tmp_path):
    address = run(["nm", workload]).stdout.split(" T main\n")[0][-16:]
    (tmp_path / "text").write_text(f"S {address} 12297832523381840770\n")
    database = Profctl("--db", tmp_path / "db")
    assert "2^63 - 1" in database.run("import", tmp_path / "text", "--binary", workload, "--force").stderr
    assert "absurd-count" in database.run("density", "--require", status=3).stdout
