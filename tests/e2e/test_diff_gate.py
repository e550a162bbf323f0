"""diff as a gate on CPU time, on a build that regresses inside libc; see programs/requests.c."""
import json
import shutil
from datetime import datetime, timedelta, timezone
from xml.etree import ElementTree

import pytest

from support import Profctl, wait_until
from support.database import db_rows
from support.usage import wake_ups

GATE = "diff", "--binary", "app", "--fail-over"


@pytest.fixture(scope="module")
def builds(build_dir, compile_program):
    return [compile_program("requests.c", *flags, "-lm") for flags in ([], ["-DREGRESSED"])]


def record(folder, program, *arguments, flags=()):
    (folder / "app").unlink(missing_ok=True)
    shutil.copy(program, folder / "app")
    ctl = Profctl("--db", folder / "profd.db")
    ctl.run("record", "--frequency", 2000, *flags, "--", folder / "app", *arguments)
    return ctl


@pytest.fixture(scope="module")
def regressed(builds, tmp_path_factory):
    folder = tmp_path_factory.mktemp("regressed")
    return [record(folder, program, 10000) for program in builds][-1]


@pytest.mark.sanitize
def test_a_regression_in_libc_heads_the_diff_with_its_caller_and_fails_the_gate(regressed):
    failed = regressed.run(*GATE, "10%", "--json", status=3)
    assert "over the 10% of --fail-over" in failed.stderr
    result = json.loads(failed.stdout)
    first, total = result["functions"][0], result["total"]
    assert "libc" in first["binary"] and first["significant"] and first["caller"]["name"] == "reply"
    assert first["caller"]["gain"] == pytest.approx(first["gain"], rel=0.3)
    assert (result["per"], result["gate"]["outcome"]) == ("run", "failed")
    assert total["gain"] == pytest.approx(100 * (total["after"]["cpu"] / total["before"]["cpu"] - 1), abs=0.1)
    assert sum(binary["gain"] for binary in result["binaries"]) == pytest.approx(total["gain"], abs=0.01)
    assert result["binaries"][0]["path"].endswith("/app")


def test_the_text_opens_with_cores_and_folds_noise_away(regressed):
    text = regressed.run(*GATE, "100000%").stdout
    assert "cores before" in text.splitlines()[0] and "gained the most, under reply." in text
    quiet = [f["name"] for f in regressed.json("diff", "--binary", "app")["functions"] if not f["significant"]]
    assert quiet and "Within noise" in text
    assert not any(name in line.split()[4:5] for name in quiet for line in text.splitlines())


def test_an_improvement_passes_and_the_binary_alone_can_be_asked_for(regressed):
    (binary,) = regressed.json("diff", "--binary", "app", "--binary-only")["binaries"]
    back = regressed.json("diff", "--binary", binary["before"]["identity"], "--base-binary",
                          binary["after"]["identity"], "--fail-over", "0%")
    assert back["gate"]["outcome"] == "passed" and back["total"]["gain"] < -30


@pytest.mark.sanitize
def test_the_flame_graph_is_red_where_it_grew(regressed, tmp_path):
    regressed.run(*GATE, "10%", "--format", "svg", "--output", tmp_path / "change.svg", status=3)
    boxes = ElementTree.parse(tmp_path / "change.svg").getroot().findall("{*}svg")
    fills = {box.find("{*}title").text.split()[0]: box.find("{*}rect").get("fill") for box in boxes}
    assert fills["reply"] == "#ff6060" != fills["parse"]


def test_more_runs_are_no_regression_and_no_stacks_are_needed(builds, compile_program, tmp_path):
    record(tmp_path, builds[0], 5000, flags=["--stacks", "off"])
    for _ in range(3):
        ctl = record(tmp_path, compile_program("requests.c", "-DSALT=2", "-lm"), 5000, flags=["--stacks", "off"])
    total = ctl.json("diff", "--binary", "app")["total"]
    assert (total["before"]["runs"], total["after"]["runs"]) == (1, 3)
    assert total["after"]["cpu"] == pytest.approx(total["after"]["cpu_seconds"] / 3, rel=0.001)
    total = ctl.json("diff", "--binary", "app", "--per", "second")["total"]
    assert total["after"]["cpu"] == total["after"]["cores"]
    assert "no call stacks" in ctl.run("diff", "--binary", "app", "--format", "svg", status=1).stderr


def test_a_command_that_was_cut_off_is_no_run_of_a_job(builds, tmp_path):
    for program, duration in zip(builds, ("30ms", "60ms")):
        ctl = record(tmp_path, program, 20000, flags=["--stacks", "off", "--duration", duration])
    total = ctl.json("diff", "--binary", "app")["total"]
    assert total["after"]["cpu"] == total["after"]["cores"]


def test_a_service_is_compared_in_cores_however_long_each_side_is(builds, spawn, start_daemon, cgroup, tmp_path):
    daemon = start_daemon("--cgroup", cgroup.path, frequency=2000)
    for program, samples in zip(builds, (150, 600)):
        (tmp_path / "app").unlink(missing_ok=True)
        shutil.copy(program, tmp_path / "app")
        service = spawn(["sh", "-c", f"echo $$ >{cgroup.path}/cgroup.procs; exec {tmp_path}/app 60 0"])
        wait_until(lambda: daemon.json("status")["samples"] > samples, "samples of the service")
        daemon.run("top")  # ends a window
        service.kill()
        service.wait()
        for _ in range(2):
            daemon.run("top")  # the next build starts after an empty window, as a recording would
    result = daemon.json("diff", "--binary", "app")
    before, after = (result[side]["basis"] for side in ("before", "after"))
    assert result["per"] == "second" and "libc" in result["functions"][0]["binary"]
    assert result["total"]["gain"] == pytest.approx(100 * (after["cores"] / before["cores"] - 1), abs=0.5)
    daemon.run("snapshot", tmp_path / "snapshot.db")
    assert Profctl("--db", tmp_path / "snapshot.db").json("diff", "--binary", "app")["per"] == "second"


def test_the_windows_in_which_a_service_is_idle_count_in_its_cores(attach, workload, tmp_path):
    def now():
        daemon.run("status")  # ends a window
        return datetime.now(timezone.utc)

    def idle():
        flushes = wake_ups(daemon.process.pid, "profd-write")
        wait_until(lambda: wake_ups(daemon.process.pid, "profd-write") >= flushes + 20, "empty windows")

    process, daemon = attach(workload, "wait work 10 wait work 300 wait", flush_interval="50ms")
    start = now()
    process.step()
    idle()
    middle = now()
    process.step()
    periods = "--base-since", start.isoformat(), "--since", middle.isoformat()
    result = daemon.json("diff", *periods, "--until", now().isoformat())
    assert result["total"]["after"]["cores"] > 2 * result["total"]["before"]["cores"]
    assert result["before"]["basis"]["seconds"] == pytest.approx((middle - start).total_seconds(), rel=0.2)

    idle()
    waited = (datetime.now(timezone.utc) - middle).total_seconds()
    daemon.run("snapshot", tmp_path / "snapshot.db")
    basis = Profctl("--db", tmp_path / "snapshot.db").json("top", "--since", middle.isoformat())["basis"]
    assert basis["seconds"] >= 0.99 * waited
    assert basis["cores"] == pytest.approx(basis["cpu_seconds"] / basis["seconds"], rel=0.01)


def test_a_side_loses_only_the_shared_window_and_the_time_before_its_process(builds, spawn, start_daemon, cgroup):
    daemon = start_daemon("--cgroup", cgroup.path, frequency=2000)
    start = datetime.now(timezone.utc)
    wait_until(lambda: datetime.now(timezone.utc) - start > timedelta(seconds=0.3), "the first window to age")
    born = datetime.now(timezone.utc)
    spawn(["sh", "-c", f"echo $$ >{cgroup.path}/cgroup.procs; exec {builds[0]} 60 0"])
    wait_until(lambda: daemon.json("status")["samples"] > 50, "samples of the service")
    ((end,),) = db_rows(daemon.db, "SELECT max(end_ns) FROM time_window")
    middle = datetime.now(timezone.utc)
    samples = daemon.json("status")["samples"]
    wait_until(lambda: daemon.json("status")["samples"] > samples + 50, "more samples")
    before = daemon.json("diff", "--base-since", start.isoformat(), "--since", middle.isoformat())["before"]["basis"]
    assert before["samples"] > 50 and before["seconds"] <= end / 1e9 - born.timestamp() + 0.03
