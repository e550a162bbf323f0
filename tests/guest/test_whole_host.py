"""What only a machine of our own can show: whole-host mode, and Debian's restrictions on ordinary users."""
import platform
import re

import pytest

from guest.machine import USERS, GuestProfctl, Image, boot
from support import wait_until
from support.workload import OTHER, OTHER_NAMES, Profile

pytestmark = [pytest.mark.guest, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")]

# An emulated CPU is slow to take an interrupt, so it is sampled less often and for longer.
FREQUENCY_HZ = 500
WORK_MS = 1600


@pytest.fixture(scope="module")
def guest(build_dir, compile_program, tmp_path_factory):
    image = Image(tmp_path_factory.mktemp("guest") / "root")
    for name in ("profd", "profctl", "profd-worker"):
        image.add_program(build_dir / name)
    image.add_program(compile_program("workload.c", "-static"))
    image.add_program(compile_program("workload.c", "-static", *OTHER, name="other"))
    with boot(image) as running:
        yield running


@pytest.fixture(scope="module")
def host(guest):
    """The database of a profd without a target, during whose life two users and the kernel worked."""
    guest.run("mkfifo -m 666 go")
    guest.run(f"taskset 1 workload wait work {WORK_MS} kernel 600 <>go >ready 2>&1 &", user="alice")
    guest.run("until test -s ready; do sleep 0.1; done")
    guest.run(f"(profd --config /dev/null --db /run/host.db --socket /run/host.sock --frequency {FREQUENCY_HZ}"
              " --cpu-budget off & echo $! >pid; wait $!; echo $? >status) >log 2>&1 &")
    live = GuestProfctl(guest, "--socket", "/run/host.sock")
    wait_until(lambda: guest.run("test -s status && cat log", status=None).stdout
               or live.run("status", status=None).returncode == 0, "profd to answer")
    guest.run("echo >go")
    # In turn, since the emulated CPUs share one clock, which runs twice as fast while both are busy.
    guest.run("while pidof workload; do sleep 1; done")
    guest.run(f"taskset 2 other work {WORK_MS}", user="bob")
    assert live.json("status")["lost"] == 0
    assert guest.run("kill $(cat pid); until test -s status; do sleep 0.1; done; cat status").stdout == "0\n", \
        guest.run("cat log").stdout
    return GuestProfctl(guest, "--db", "/run/host.db")


@pytest.fixture
def paranoid_2(guest):
    guest.run("sysctl -w kernel.perf_event_paranoid=2")
    yield
    guest.run("sysctl -w kernel.perf_event_paranoid=3")


@pytest.mark.parametrize("user, program, names", [("alice", "workload", ("heavy", "light")),
                                                  ("bob", "other", OTHER_NAMES)])
def test_every_users_processes_are_sampled(host, user, program, names):
    [process] = [p for p in host.json("processes")["processes"] if p["comm"] == program]
    assert process["uid"] == USERS[user]
    profile = Profile(host, "--pid", process["pid"], "--comm", program, frequency_hz=FREQUENCY_HZ)
    profile.assert_only(f"/bin/{program}", names, WORK_MS)


def test_kernel_samples_are_named(host):
    functions = host.json("top", "--comm", "workload")["functions"]
    # On a starved host the emulator's own interrupts outweigh the system call.
    assert any(re.search("read_zero|clear_user|rep_stos", f["name"]) for f in functions if f["binary"] == "[kernel]")


def test_next_to_nothing_is_unmapped(host):
    user = Profile(host).user
    assert user["[unmapped]"] <= 0.01 * user.total()


@pytest.mark.parametrize("command", ["profctl doctor", "profctl --db refused.db record -- workload work 8",
                                     "profd --config /dev/null --db refused.db --socket refused.sock"])
def test_user_is_told_about_debians_restriction(guest, command):
    assert guest.run("sysctl -n kernel.perf_event_paranoid").stdout == "3\n"
    result = guest.run(command, user="alice", status=1)
    assert re.search(r"kernel\.perf_event_paranoid ?= ?-?[012]", result.stdout + result.stderr)


def test_doctor_is_content_with_root(guest):
    assert "cpu-clock" in guest.run("profctl doctor").stdout


def test_record_needs_no_root_at_level_2(guest, paranoid_2):
    database = GuestProfctl(guest, "--db", "own.db", user="bob")
    database.run("record", "--frequency", FREQUENCY_HZ, "--", "workload", "work", WORK_MS)
    profile = Profile(database, frequency_hz=FREQUENCY_HZ)
    profile.assert_only("/bin/workload", work_ms=WORK_MS)
