"""Every command takes the same build after a deploy or a rollback, and says which."""
import re
import shutil
import subprocess

import pytest

from support import Profctl, llvm_tool, need, run
from support.database import db_edit

SELECTORS = [(), ("--comm", "app"), ("--binary", "app")]


def build_id(path):
    return re.search(r"Build ID: (\w+)", run([need("readelf"), "-n", path]).stdout)[1]


@pytest.fixture
def ctl(tmp_path):
    return Profctl("--db", tmp_path / "profd.db")


@pytest.fixture
def release(compile_program):
    return lambda number: compile_program("releases.c", "-g", "-gdwarf-4", "-Wl,--emit-relocs", f"-DRELEASE={number}")


@pytest.fixture
def deploy(release, tmp_path):
    def copy(number, place="app"):
        path = tmp_path / place
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        shutil.copy(release(number), path)
        return path
    return copy


def record(ctl, *command):
    ctl.run("record", "--frequency", 4000, "--", *command)


def chosen(ctl, folder, *selector):
    """The build-ids that the commands on one build take, and that those on several put first."""
    several = [("export", "--format", "bolt", "--output", folder / "out"), ("density",), ("check",), ("coverage",),
               ("heatmap",), ("heatmap", "--function", "main")]
    return {ctl.json("annotate", *selector)["binary"]["build_id"],
            *(ctl.json(*command, *selector)["binaries"][0]["build_id"] for command in several)}


@pytest.mark.parametrize("selector", SELECTORS, ids=lambda selector: selector[0] if selector else "nothing")
def test_the_current_build_wins_over_the_most_sampled(ctl, deploy, release, tmp_path, selector):
    old, new = build_id(release(1)), build_id(release(2))
    record(ctl, deploy(1), *"aaaaaa")
    record(ctl, deploy(2), "b", "b")
    assert chosen(ctl, tmp_path, *selector) == {new}
    density = ctl.json("density", *selector)
    assert old not in [binary["build_id"] for binary in density["binaries"]]
    assert old[:12] in " ".join(density["warnings"])

    # A rollback counts at once, and still does where the file cannot be seen.
    path = deploy(1)
    assert chosen(ctl, tmp_path, *selector) == {old}
    record(ctl, path, "a")
    path.unlink()
    assert ctl.json("heatmap", *selector)["binaries"][0]["build_id"] == old


def test_releases_in_their_own_directories(ctl, deploy, release, tmp_path):
    record(ctl, deploy(1, "1/app"), *"aaaaaa")
    record(ctl, deploy(2, "2/app"), "b", "b")
    for selector in SELECTORS:
        assert chosen(ctl, tmp_path, *selector) == {build_id(release(2))}
    record(ctl, tmp_path / "1/app", "a")
    assert chosen(ctl, tmp_path, "--comm", "app") == {build_id(release(1))}


def test_an_old_process_that_lingers_does_not_win(ctl, deploy, release, tmp_path):
    with subprocess.Popen([deploy(1), *"a" * 5000], stdout=subprocess.PIPE) as old:
        try:
            record(ctl, deploy(2), "b", "b")
            ctl.run("record", "--frequency", 4000, "--pid", old.pid, "--duration", "300ms")
            while min(each["samples"] / ctl.json("status")["samples"] for each in ctl.json("binaries")["binaries"]
                      if each["path"].endswith("/app")) > 0.04:  # as just after a deploy
                ctl.run("record", "--frequency", 4000, "--pid", old.pid, "--duration", "500ms")
        finally:
            old.kill()
    assert chosen(ctl, tmp_path, "--comm", "app") == {build_id(release(2))}
    assert ctl.json("heatmap", "--pid", old.pid)["binaries"][0]["build_id"] == build_id(release(1))
    before, after = re.findall(r"app \((\w+)\)", ctl.run("diff", "--binary", "app").stdout)[:2]
    assert (before, after) == (build_id(release(1))[:12], build_id(release(2))[:12])


def test_the_path_is_the_one_that_the_selected_processes_ran(ctl, deploy, release, tmp_path):
    """A process is named after the link that started it, which stands in for a unit here."""
    for stage, number in (("stage", 1), ("prod", 1), ("stage", 2), ("prod", 2), ("prod", 1)):
        link = tmp_path / f"{stage}-app"
        link.unlink(missing_ok=True)
        link.symlink_to(deploy(number, f"{stage}/app"))
        record(ctl, link, "a")
    for stage, number in (("prod", 1), ("stage", 2)):
        path = tmp_path / stage / "app"
        for selector in (("--comm", f"{stage}-app"), ("--comm", f"{stage}-app", "--binary", "app")):
            assert chosen(ctl, tmp_path, *selector) == {build_id(release(number))}
            reply = ctl.json("export", "--format", "bolt", "--output", tmp_path / "out", *selector)
            assert reply["binaries"][0]["path"] == str(path) and str(path) in " ".join(reply["commands"])
            assert ("stage/app" if stage == "prod" else "prod/app") not in " ".join(reply["warnings"])
    (tmp_path / "stage/app").unlink()
    assert ctl.json("heatmap", "--binary", tmp_path / "stage/app")["binaries"][0]["build_id"] == build_id(release(2))


def test_a_local_file_does_not_speak_for_another_host(ctl, deploy, release, tmp_path):
    record(ctl, deploy(1), "a")
    record(ctl, deploy(2), "b")
    path = deploy(1)
    db_edit(tmp_path / "profd.db", "UPDATE origin SET host_id = 'far', host_name = 'web1'")
    ctl.run("snapshot", tmp_path / "web1.db")
    fleet = Profctl("--db", tmp_path / "fleet.db")
    record(fleet, path, "a")
    fleet.run("merge", tmp_path / "web1.db")
    # This machine lags behind the deploy.
    db_edit(tmp_path / "fleet.db",
            "UPDATE process SET started_ns = 1 WHERE (SELECT own FROM origin WHERE id = origin_id)")
    for database in (ctl, fleet):
        for selector in (*SELECTORS, ("--binary", path)):
            assert database.json("heatmap", *selector)["binaries"][0]["build_id"] == build_id(release(2))


def test_a_newer_recording_of_this_machine_decides(ctl, deploy, release, tmp_path):
    record(ctl, old := deploy(1, "1/app"), "a")
    record(ctl, deploy(2, "2/app"), "b")
    run([need("perf"), "record", "-qN", "-e", "cpu-clock", "-o", tmp_path / "perf.data", old, "c"], timeout=60)
    ctl.run("import", tmp_path / "perf.data")
    assert chosen(ctl, tmp_path, "--comm", "app") == {build_id(release(1))}


def test_commands_never_name_a_file_that_is_another_build(attach, compile_program, tmp_path):
    sampled = compile_program("workload.c", "-pthread", "-g", "-gdwarf-4")
    path = shutil.copy(sampled, tmp_path / "app")
    process, daemon = attach(path, "wait", "work", 1500, "wait")
    process.step()
    export = ("export", "--pid", process.pid, "--output", tmp_path / "out", "--format")
    assert str(path) in " ".join(daemon.json(*export, "bolt")["commands"])
    path.unlink()
    shutil.copy(compile_program("branchy.c"), path)
    for format_name in ("bolt", "autofdo"):
        reply = daemon.json(*export, format_name)
        assert str(path) not in " ".join(reply["commands"]) and '"$PROFILED"' in " ".join(reply["commands"])
        assert "no longer at" in " ".join(reply["warnings"])
        assert str(sampled) in " ".join(daemon.json(*export, format_name, "--binary", sampled)["commands"])


def test_bolt_outputs_are_told_from_their_original_and_from_each_other(ctl, deploy, release, tmp_path):
    """BOLT changes only the last bit of the build-id, and the same bit each time."""
    record(ctl, path := deploy(1), "a")
    for job, flags in (("b", ()), ("c", ("-reorder-blocks=reverse",))):
        path.unlink()
        run([llvm_tool("llvm-bolt"), release(1), "-o", path, *flags], timeout=60)
        record(ctl, path, job)
    labels = [line.split()[2] for line in ctl.run("binaries").stdout.splitlines() if line.endswith(str(path))]
    assert len(set(labels)) == 3
    hottest = [ctl.json("top", "--binary", label)["functions"][0]["name"] for label in labels]
    assert sorted(hottest) == ["job_a", "job_b", "job_c"]
    top = ctl.run("top").stdout
    for label, function in zip(labels, hottest):
        assert re.search(rf"app \({label}\) +{function}", top)
    for command in ("annotate", "density", "check", "coverage", "heatmap"):
        assert f"({labels[hottest.index('job_c')]})" in ctl.run(command).stdout
