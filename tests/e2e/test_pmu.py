"""What profd asks of a hardware PMU, on the driver that programs/fake_pmu.c simulates."""
import os

import pytest

from support import BUILD_DIR, Profctl, run, wait_until
from support.database import db_edit, db_rows
from support.workload import WORK, WORK_MS, Profile, assert_amount

FOREVER = 10**7
A_MINUTE_OF_BURSTS = "UPDATE tally SET count = 30 WHERE name = 'bursts'"


class Pmu:
    def __init__(self, library, folder):
        self.folder = folder
        self.wrapper = ["env", f"LD_PRELOAD={library}", f"PROFD_FAKE_PMU={folder}",
                        f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"]
        for name, text in {"type": "4", "caps/branches": "32", "caps/pmu_name": "skylake"}.items():
            self.put(f"devices/cpu/{name}", text)

    def put(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def held(self):
        """The open events, each as (precise_ip, freq, branches)."""
        events = {}
        for line in (self.folder / "log").read_text().splitlines():
            action, fd, *settings = line.split()
            events[fd] = tuple(map(int, settings))
        return set(events.values()) - {()}


PLAIN, WITH_CALLS, WITH_BRANCHES = (2, 0, 0), (0, 0, 0), (0, 0, 1)


@pytest.fixture
def pmu(compile_program, tmp_path):
    return Pmu(compile_program("fake_pmu.c", "-shared", "-fPIC"), tmp_path / "pmu")


@pytest.fixture
def spinner(compile_program):
    return compile_program("fake_branches.c", "-O2")


def records(daemon):
    return daemon.json("status")["daemon"]["branch_records"]


def test_branch_records_are_held_only_in_bursts_and_boosts(start_daemon, spawn, pmu, spinner):
    daemon = start_daemon("--pid", spawn([spinner, FOREVER]).pid, frequency=99, wrapper=pmu.wrapper)
    wait_until(lambda: records(daemon)["stacks"] and pmu.held() == {PLAIN, WITH_CALLS}, "a burst to pass")
    status = daemon.json("status")["daemon"]
    assert status["mode"] == "branches" and status["counter"]["period"] == 10**9 // 99 | 1
    assert status["branch_records"]["context_switches"] > 0
    assert daemon.json("heatmap")["basis"]["mode"] == "branches"

    daemon.run("boost", "--frequency", 2000, "--for", "1h")
    wait_until(lambda: records(daemon)["throughout"] and WITH_BRANCHES in pmu.held(), "the boost to take branches")
    before = daemon.json("status")["daemon"]
    stacks = before["branch_records"]["stacks"]
    wait_until(lambda: records(daemon)["stacks"] > stacks + 1000, "more stacks than a burst has")
    after = daemon.json("status")["daemon"]
    assert after["branch_records"]["bursts"] == before["branch_records"]["bursts"]
    # A stack does not count as a sample too.
    assert after["samples"] - before["samples"] == pytest.approx(after["branch_records"]["stacks"] - stacks, rel=0.3)
    daemon.run("boost", "--for", 0)
    wait_until(lambda: pmu.held() == {PLAIN, WITH_CALLS}, "the boost to let go")


def sources(ctl, program):
    """What each report rests on, as a set."""
    # The simulated branches are no real ones, which `density` would object to if they were dense enough.
    found = {ctl.json(*command, "--binary", program)["binaries"][0]["source"]
             for command in (["heatmap"], ["density", "--threshold", 10**12])}
    records = {line[0] for line in ctl.run("export", "--binary", program, "--format", "bolt", "--output", "-",
                                           "--force").stdout.splitlines()}
    return found | {"ip" if "S" in records else "branches"}


def test_a_few_bursts_do_not_stand_for_a_whole_run(start_daemon, spawn, pmu, spinner, tmp_path):
    daemon = start_daemon("--pid", spawn([spinner, FOREVER]).pid, frequency=99, wrapper=pmu.wrapper)
    wait_until(lambda: records(daemon)["stacks"] and daemon.json("status")["bursts"], "a burst")
    assert sources(daemon, spinner) == {"ip"}
    daemon.run("check", "--binary", spinner)

    daemon.run("snapshot", tmp_path / "longer")
    db_edit(tmp_path / "longer", A_MINUTE_OF_BURSTS)
    assert sources(Profctl("--db", tmp_path / "longer"), spinner) == {"branches"}

    daemon.run("boost", "--frequency", 4000, "--for", "1h")
    stacks = records(daemon)["stacks"]
    wait_until(lambda: records(daemon)["stacks"] > 3 * stacks, "the boost to outnumber the bursts")
    assert sources(daemon, spinner) == {"branches"}


def test_the_forecast_knows_that_bursts_level_off(start_daemon, spawn, pmu, spinner):
    daemon = start_daemon("--pid", spawn([spinner, FOREVER]).pid, frequency=1000, wrapper=pmu.wrapper,
                          config="[sampling]\ncpu_budget = 100%\n")
    wait_until(lambda: records(daemon)["stacks"] and daemon.json("status")["bursts"], "a burst")
    db_edit(daemon.db, A_MINUTE_OF_BURSTS)
    state = records(daemon)
    burst_hz = max(min(4000, state["kernel_limit_hz"] // 2), 1000) * state["burst_seconds"] / state["interval_seconds"]

    def forecast(threshold):
        return daemon.json("density", "--binary", spinner, "--threshold", threshold)["binaries"][0]["forecast"]

    first = forecast(10**4)
    slow = forecast(10**4 * 10000 / first["seconds"])
    gain = slow["boost"]["frequency_hz"] / burst_hz
    assert slow["boost"]["seconds"] == pytest.approx(min(1.25 * slow["seconds"] / gain + 30, 3600), abs=31)

    # What a boost leaves undone goes at the pace of bursts, and not at the configured rate.
    daemon.run("boost", "--frequency", 2000, "--for", "1h")
    boosted = daemon.json("density", "--binary", spinner, "--threshold", 10**12)["binaries"][0]
    missing = (boosted["samples_factor"] - 1) * boosted["count"]
    assert boosted["forecast"]["seconds"] == pytest.approx(
        missing / boosted["forecast"]["counts_per_second"] * 2000 / burst_hz, rel=0.01)


def test_a_busy_pmu_is_tried_again(start_daemon, spawn, pmu, spinner):
    pmu.put("busy")
    daemon = start_daemon("--pid", spawn([spinner, FOREVER]).pid, frequency=99, wrapper=pmu.wrapper)
    daemon.run("boost", "--frequency", 200, "--for", "1h")
    wait_until(lambda: records(daemon)["error"], "the refusal")
    assert "another program holds" in daemon.run("status").stdout
    (pmu.folder / "busy").unlink()
    wait_until(lambda: WITH_BRANCHES in pmu.held() and not records(daemon)["error"], "another try")


def test_context_switches_are_charged_to_the_budget(start_daemon, spawn, pmu):
    process = spawn(["/usr/bin/python3", "-c", "import time\nwhile True: time.sleep(1e-6)"])
    budget_cpus = 0.002
    daemon = start_daemon("--pid", process.pid, frequency=99, flush_interval="1s", wrapper=pmu.wrapper,
                          config=f"[sampling]\ncpu_budget = {max(100 * budget_cpus / os.cpu_count(), 0.001):.4f}%\n")
    wait_until(lambda: records(daemon)["bursts"], "a burst")
    after = records(daemon)
    assert after["context_switches"] * 8e-6 / after["bursts"] / after["interval_seconds"] <= budget_cpus / 4
    daemon.run("boost", "--frequency", 100, "--for", "1h")
    # The stacks alone come to a fifth of this at most.
    wait_until(lambda: (daemon.json("status")["daemon"]["cpu"]["use"] or 0) * os.cpu_count() > 0.04, "the charge")


@pytest.mark.sanitize
def test_a_recording_has_branch_records_throughout_and_brs_keeps_its_own_event(pmu, spinner, tmp_path):
    pmu.put("devices/cpu/events/branch-brs")
    run([*pmu.wrapper, BUILD_DIR / "profctl", "--db", tmp_path / "db", "record", "--frequency", 999, spinner, 500])
    recording = Profctl("--db", tmp_path / "db")
    assert [recording.json("heatmap", *flags)["basis"][key] for flags in ((), ("--event", "branch-brs"))
            for key in ("event", "mode")] == ["cycles", "ip", "branch-brs", "branches"]


@pytest.mark.parametrize("crowded", [False, True])
def test_the_time_on_a_counter_is_reported(attach, workload, pmu, crowded):
    if crowded:
        pmu.put("crowded")
    process, daemon = attach(workload, "wait fork [", WORK, "] join wait", wrapper=pmu.wrapper)
    process.step()
    Profile(daemon).assert_only(workload)
    counter = daemon.json("status")["daemon"]["counter"]
    assert_amount(counter["running_seconds"] * 1000, WORK_MS, 1000)
    assert counter["running_share"] == pytest.approx(0.5 if crowded else 1, abs=0.03)
    assert ("had a counter for only" in daemon.log) == crowded == ("other programs" in daemon.run("status").stdout)


def test_the_period_follows_an_event_of_unknown_rate(start_daemon, spawn, pmu, spinner):
    daemon = start_daemon("--pid", spawn([spinner, FOREVER]).pid, "--event", "cache-misses", "--branches", "off",
                          frequency=99, wrapper=pmu.wrapper)
    wait_until(lambda: daemon.json("status")["daemon"]["counter"]["period"] == pytest.approx(10**9 / 99, rel=0.1),
               "the period to fit")
    assert pmu.held() == {PLAIN, WITH_CALLS}
    assert db_rows(daemon.db, "SELECT DISTINCT frequency_hz FROM samples") == [(99,)]


def test_shares_are_true_when_the_kernel_varies_the_period(compile_program, tmp_path):
    recording = Profctl("--db", tmp_path / "db")
    recording.run("record", "--event", "page-faults", "--frequency", 4000, compile_program("faulting.c", "-O2"))
    shares = {function["name"]: function["share"] for function in recording.json("top")["functions"]}
    assert (shares["hurried"], shares["leisurely"]) == pytest.approx((64, 36), abs=4)
