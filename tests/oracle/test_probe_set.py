"""The probe engine, judged by what the target ran and by the bytes in the target's memory."""
import ctypes
import os
import re
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from support import missing, need, need_root, run, wait_until
from support.probes import DRIVER, Prober, Target, definitions, file_offset

pytestmark = pytest.mark.sanitize

COUNT = 256
ALL = set(range(COUNT))
PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_DETACH = 0x4206, 0x4207, 17


links_only = pytest.mark.parametrize("back_end", ["links"], indirect=True)
tracefs_only = pytest.mark.parametrize("back_end", ["tracefs"], indirect=True)


@pytest.fixture(autouse=True, params=["links", "tracefs"])
def back_end(request, monkeypatch):
    monkeypatch.setenv("PROFD_PROBES", request.param)


@pytest.fixture
def program(build_dir, compile_program, tmp_path):
    """A copy, as probes belong to the inode."""
    check = run([DRIVER], status=None)
    if check.returncode:
        assert "cannot be loaded" not in check.stderr
        missing(check.stderr)
    return Path(shutil.copy(compile_program("probed.c", "-pthread", f"-DCOUNT={COUNT}", "-DODD"), tmp_path))


@pytest.fixture
def offset(program):
    return file_offset(program, "functions")


@pytest.fixture
def target(cleanup, program, offset):
    return Target(cleanup, program, offset, COUNT)


@pytest.fixture
def prober(cleanup, program, offset, target):
    return Prober(cleanup, program, offset, COUNT)


def positions(pairs):
    return {position for position, _ in pairs}


def test_exactly_what_ran_is_hit_and_lifted(target, prober):
    ran = set(range(3, 200, 7))
    assert target.breakpoints() == ALL
    before = time.monotonic_ns()
    assert target.ask("call 3 200 7") == sum(ran) + len(ran)
    after = time.monotonic_ns()
    state = prober.ask()
    assert positions(state["hit"]) == ran
    assert all(before <= when <= after for _, when in state["hit"])
    assert (state["hits"], state["armed"]) == (len(ran), COUNT - len(ran))

    wait_until(lambda: target.breakpoints() == ALL - ran, "the probes that were hit to go")
    assert target.ask("call 3 200 7") == sum(ran) + len(ran)
    assert prober.ask()["traps"] == state["traps"]

    final = prober.ask("disarm")
    assert not target.breakpoints()
    target.ask(f"call 0 {COUNT} 1")
    assert prober.ask() == final
    assert (final["hit"], final["armed"], final["failure"]) == (state["hit"], 0, "")


def test_threads_that_race_with_relinking_lose_no_hit(target, prober):
    for first in range(0, COUNT, 64):
        assert target.ask(f"race {first} {first + 63} 0") == 80 * sum(range(first + 1, first + 64))
    state = prober.ask()
    cold = set(range(63, COUNT, 64))
    assert (positions(state["hit"]), state["hits"]) == (ALL - cold, COUNT - len(cold))
    wait_until(lambda: target.breakpoints() == cold, "the probes that were hit to go")


@links_only
def test_many_probes_are_split_among_tables_and_none_is_missed(cleanup, program, compile_program, tmp_path):
    count = 7000
    large = Path(shutil.copy(compile_program("probed.c", "-pthread", f"-DCOUNT={count}"), tmp_path / "large"))
    offset = file_offset(large, "functions")
    target = Target(cleanup, large, offset, count)
    prober = Prober(cleanup, large, offset, count)

    def links_by_table():
        threads = [comm.parent for comm in Path(f"/proc/{prober.pid}/task").glob("*/comm")
                   if comm.read_text() in ("probe-disarmer\n", "probe-keeper\n")]
        return [sum("link" in fd.readlink().name for fd in (thread / "fd").iterdir()) for thread in threads]

    before = wait_until(lambda: len(links_by_table()) > 1 and links_by_table(), "a second table")
    assert max(before) < 100
    hot = {5, 3000, 6990}
    for number in hot:
        assert target.ask(f"hot {number} 0 0") > 0
    assert target.breakpoints() == set(range(count)) - hot

    target.ask("race 6900 7000 0")
    ran = hot | set(range(6900, 7000))
    wait_until(lambda: target.breakpoints() == set(range(count)) - ran, "the probes that were hit to go")
    assert positions(prober.ask()["hit"]) == ran
    prober.ask("disarm")
    assert not target.breakpoints()


def test_refusals_are_found_before_any_process_runs(cleanup, program, offset):
    prober = Prober(cleanup, program, offset, COUNT + 5)
    assert positions(prober.at_start["refused"]) == set(range(COUNT, COUNT + 4))
    assert str(program) not in Path(f"/proc/{prober.pid}/maps").read_text()
    target = Target(cleanup, program, offset, COUNT + 5)
    assert target.breakpoints() == ALL | {COUNT + 4}
    program.unlink()
    assert target.ask(f"hot {COUNT - 1} 0 0") > 0
    assert target.breakpoints() == ALL - {COUNT - 1} | {COUNT + 4}


def test_the_starter_tells_of_every_start(cleanup, program, offset):
    prober = Prober(cleanup, program, offset, COUNT, starter=file_offset(program, "_start"))
    pids = [Target(cleanup, program, offset, COUNT).pid for _ in range(3)]
    state = prober.ask()
    assert [pid for pid, _ in state["started"]] == pids
    assert (state["starts"], state["traps"]) == (3, 0)


def test_a_flood_of_starts_keeps_its_count(cleanup, program, offset, target):
    prober = Prober(cleanup, program, offset, 0, starter=offset)
    for _ in range(2):
        for _ in range(50):
            target.ask("race 0 1 0")
        state = prober.ask()
        assert 1000 < len(state["started"]) < 4000
        assert {pid for pid, _ in state["started"]} == {target.pid}
    assert state["starts"] == 8000


@links_only
def test_a_start_outside_our_pid_namespace_has_no_pid(cleanup, program, offset, target):
    need_root()
    prober = Prober(cleanup, program, offset, 0, starter=offset,
                    prefix=[need("unshare"), "--pid", "--fork", "--mount-proc"])
    target.ask("call 0 1 1")
    assert [pid for pid, _ in prober.ask()["started"]] == [0]


def test_no_probe_outlives_kill_9_or_can_be_inherited(target, prober):
    assert not [fd for fd in Path(f"/proc/{prober.pid}/fd").iterdir() if re.search("link|perf", fd.readlink().name)]
    assert target.breakpoints() == ALL
    prober.process.kill()
    wait_until(lambda: not target.breakpoints(), "the probes to go")


@tracefs_only
def test_definitions_go_at_a_stop_or_the_next_start_and_those_of_others_stay(cleanup, program, offset, target, prober):
    copy = Path(shutil.copy(program, program.with_name("other")))
    other_target, other = Target(cleanup, copy, offset, COUNT), Prober(cleanup, copy, offset, COUNT)
    prober.process.kill()
    wait_until(lambda: not target.breakpoints(), "the probes to go")
    assert len(definitions(prober.pid)) == COUNT

    successor = Prober(cleanup, program, offset, COUNT)
    assert [len(definitions(each.pid)) for each in (prober, successor, other)] == [0, COUNT, COUNT]
    target.ask("call 9 10 1")
    wait_until(lambda: len(definitions(successor.pid)) == COUNT - 1, "the old event to go")
    successor.process.stdin.close()
    assert successor.process.wait() == 0
    assert not definitions(successor.pid)
    assert other_target.breakpoints() == ALL


def test_a_stopped_owner_is_continued(target, prober):
    prober.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, prober.pid, os.WSTOPPED)
    target.ask("call 9 10 1")
    wait_until(lambda: target.breakpoints() == ALL - {9}, "the probe to go")
    assert not prober.ask()["failure"]


@links_only
def test_a_failed_relink_lifts_everything_and_says_since_when(target, prober):
    resource.prlimit(prober.pid, resource.RLIMIT_NOFILE, (2, 2))
    before = time.monotonic_ns()
    target.ask("call 9 10 1")
    wait_until(lambda: not target.breakpoints(), "the probes to go")
    state = prober.ask()
    assert "Too many open files" in state["failure"]
    assert before < state["since_ns"] < time.monotonic_ns()
    assert positions(state["hit"]) == {9}


@links_only
def test_a_stuck_thread_ends_in_lifted_probes(target, prober):
    def disarmers():
        return [int(comm.parent.name) for comm in Path(f"/proc/{prober.pid}/task").glob("*/comm")
                if comm.read_text() == "probe-disarmer\n"]

    (thread,) = wait_until(disarmers, "the thread to take its name")
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, thread, None, None) == 0
    try:
        assert ptrace(PTRACE_INTERRUPT, thread, None, None) == 0
        target.ask("call 9 10 1")
        wait_until(lambda: not target.breakpoints(), "the probes to go")
        assert "stuck" in prober.ask()["failure"]
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)
    assert prober.ask("disarm")["armed"] == 0


def test_an_offset_beyond_the_file_is_refused(program):
    assert "the file ends before it" in run([DRIVER, program, 0, 1 << 30, 1, 1], status=1).stderr


@links_only
@pytest.mark.parametrize("kept, status", [("+bpf", 1), ("+perfmon", 1), ("+bpf,+perfmon", 0)])
def test_two_capabilities_are_needed_and_enough(program, offset, kept, status):
    need_root()
    result = run([need("setpriv"), f"--bounding-set=-all,{kept}", DRIVER, program, 0, offset, 1, 1], status=status)
    assert ("CAP_BPF and CAP_PERFMON" in result.stderr) == bool(status)
