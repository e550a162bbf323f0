"""The CPU budget, the filters, and how status shows them."""
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import BUILD_DIR, Profctl, need, run, wait_until
from support.product import FREQUENCY_HZ
from support.workload import LIBRARY, WORK, WORK_MS, assert_amount


def metrics_of(source):
    text = source.run("status", "--format", "prometheus").stdout
    run([need("promtool"), "check", "metrics"], input=text)
    series = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(series)) == len(series)
    return {name: float(value) for name, value in series}


def test_the_rate_falls_over_budget_and_recovers(attach, workload):
    # The kernel's part alone is over this with a tenth of one CPU busy, and an idle daemon is far below it.
    budget = 0.6 / os.cpu_count()
    process, daemon = attach(workload, "wait work 600000", frequency=20000, flush_interval="1s",
                             config=f"[sampling]\ncpu_budget = {budget:.4f}%\n")
    assert "raise cpu_budget" in daemon.log
    process.process.stdin.write(b".")
    wait_until(lambda: "lowering the rate from 20000" in daemon.log, "the rate to fall")
    process.process.kill()
    state = daemon.json("status")["daemon"]
    assert state["frequency_hz"] == state["cpu"]["limit_hz"] < 20000 and state["cpu"]["steps_down"] == 1
    assert "lowered from 20,000" in daemon.run("status").stdout
    assert daemon.json("boost", "--frequency", 20000, "--for", "1h")["frequency_hz"] == 20000
    assert daemon.json("boost", "--for", 0)["frequency_hz"] == state["frequency_hz"]
    wait_until(lambda: "raising the rate" in daemon.log, "the rate to rise")
    assert daemon.json("status")["daemon"]["frequency_hz"] > state["frequency_hz"]


def test_a_timer_in_a_virtual_machine_is_charged_what_it_costs_there(start_daemon, spawn):
    is_guest = " hypervisor" in Path("/proc/cpuinfo").read_text()
    daemon = start_daemon("--pid", spawn(["sleep", "1000"]).pid, "--event", "cpu-clock", frequency=1000,
                          config="[sampling]\ncpu_budget = 1%\n")
    assert ("raise cpu_budget" in daemon.log) == is_guest


def test_a_reload_changes_the_rate_the_budget_and_the_filters(attach, workload):
    process, daemon = attach(workload, "wait", WORK, "wait", frequency=None, config="[sampling]\ncpu_budget = 50%\n")
    (daemon.socket.parent / "profd.conf").write_text(
        f"[sampling]\nfrequency = 2000\ncpu_budget = 75%\n[filter]\nexclude_binaries = {workload}\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.json("status")["daemon"]["frequency_hz"] == 2000, "the new rate")
    process.step()
    status = daemon.json("status")
    assert status["daemon"]["cpu"]["budget"] == 0.75
    assert_amount(status["filtered"], WORK_MS, 2000)


def test_an_excluded_library_leaves_only_a_count(attach, workload, compile_program, tmp_path):
    library = shutil.copy(compile_program("library.c", *LIBRARY), tmp_path / "private-code.so")
    process, daemon = attach(workload, "wait", WORK, "dlopen", library, WORK, "wait",
                             config=f"[filter]\ninclude_binaries = {workload}\nexclude_binaries = private-*\n")
    process.step()
    status = daemon.json("status")
    assert_amount(status["filtered"], WORK_MS, FREQUENCY_HZ)
    assert_amount(status["samples"], WORK_MS, FREQUENCY_HZ)
    assert status["samples"] + status["filtered"] == status["daemon"]["samples"]
    assert "lost" not in str(daemon.json("check")["findings"])
    daemon.stop()
    assert not any(b"private-code" in path.read_bytes() for path in tmp_path.glob("profd.db*") if path.is_file())


@pytest.mark.parametrize("glob", ["alias", "current/work*"])
def test_a_filter_follows_links(attach, workload, tmp_path, glob):
    (tmp_path / "alias").symlink_to(workload)
    (tmp_path / "current").symlink_to(workload.parent)
    process, daemon = attach(workload, "wait work 50 wait", config=f"[filter]\nexclude_binaries = {tmp_path / glob}\n")
    process.step()
    status = daemon.json("status")
    assert status["filtered"] and not status["samples"]


def test_a_previous_release_stays_excluded(start_workload, start_daemon, workload, tmp_path):
    current = tmp_path / "current"
    current.symlink_to(workload.parent)
    process = start_workload(workload, "wait work 50 wait work 50 wait work 50 wait")
    settings = {"config": f"[filter]\nexclude_binaries = {current}/work*\n", "db": tmp_path / "db"}
    daemon = start_daemon("--pid", process.pid, **settings)
    current.unlink()
    current.symlink_to(tmp_path)
    filtered = 0
    for _ in ("after the deploy", "after a restart"):
        process.step()
        status = daemon.json("status")
        assert status["filtered"] > filtered and not status["samples"]
        filtered = status["filtered"]
        daemon.stop()
        daemon = start_daemon("--pid", process.pid, **settings)
    daemon.stop()
    daemon = start_daemon("--pid", process.pid, db=settings["db"])
    process.step()
    assert daemon.json("status")["samples"] and not (tmp_path / "db.links").exists()


@pytest.mark.parametrize("side", ["include", "exclude"])
@pytest.mark.parametrize("kind", ["units", "cgroups"])
def test_processes_are_filtered_by_their_place(start_daemon, start_workload, cgroup, workload, cleanup, side, kind):
    unit = cgroup.path / "chosen.service"
    unit.mkdir()
    inside, outside = (start_workload(workload, "wait work 50 wait") for _ in range(2))
    cleanup.callback(lambda: (inside.finish(), unit.rmdir()))
    (unit / "cgroup.procs").write_text(str(inside.pid))
    glob = "chosen" if kind == "units" else f"*/{cgroup.path.name}"
    daemon = start_daemon("--pid", inside.pid, "--pid", outside.pid, config=f"[filter]\n{side}_{kind} = {glob}\n")
    inside.step()
    outside.step()
    assert [p["pid"] for p in daemon.json("processes")["processes"]] == [(inside if side == "include" else outside).pid]


@pytest.mark.parametrize("section, line, words", [
    ("sampling", "cpu_budget = 1", "not a percentage"), ("sampling", "cpu_budget = 1e1%", "not a percentage"),
    ("sampling", "cpu_budget = 1.2.3%", "not a percentage"), ("sampling", "cpu_budget = 101%", "out of range"),
    ("filter", "exclude_units = /system.slice", "exclude_cgroups"),
    ("filter", "include_binaries = bin/x", "whole path"),
    ("filter", "exclude_cgroups = /sys/fs/cgroup/a", "/proc/PID/cgroup")])
def test_a_setting_that_could_be_misread_is_refused(tmp_path, section, line, words):
    (tmp_path / "conf").write_text(f"[{section}]\n{line}\n")
    assert words in run([BUILD_DIR / "profd", "--config", tmp_path / "conf", "--check-config"], status=2).stderr


def test_metrics_pass_promtool_whatever_the_names(attach, workload, tmp_path):
    program = shutil.copy(workload, os.fsencode(tmp_path) + b'/a"b\\c\xff} 1\t')
    process, daemon = attach(program, "wait", WORK, "wait", analysis_interval="100ms")
    process.step()
    wait_until(lambda: daemon.json("status")["density"], "a density report")
    metrics, status = metrics_of(daemon), daemon.json("status")
    assert metrics["profd_samples_total"] == status["daemon"]["samples"] > 0
    assert metrics["profd_frequency_hertz"] == FREQUENCY_HZ
    assert 0 < metrics["profd_open_descriptors"] < metrics["profd_max_descriptors"]
    assert 0 < metrics["profd_disk_bytes"] < metrics["profd_disk_limit_bytes"] == 1 << 30
    assert any(re.match(r'profd_density\{path=".*/a\\"b\\\\c\\\\xff\} 1\\\\x09"\}', name) for name in metrics)
    daemon.stop()
    stored = metrics_of(Profctl("--db", daemon.db))
    assert "profd_samples_total" not in stored
    assert stored['profd_stored_samples{kind="attributed"}'] == status["accounting"]["attributed"]
