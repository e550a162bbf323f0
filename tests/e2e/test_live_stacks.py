"""Call stacks as the daemon and `record` take them."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD_DIR, Profctl, run, wait_until

FOREVER = 10**7
SECRET = bytes(ord("a") + i * i % 23 for i in range(64))


@pytest.fixture
def called(compile_program):
    return compile_program("called.c", "-pthread", "-fomit-frame-pointer", "-fno-optimize-sibling-calls")


def folded(ctl, *flags):
    lines = ctl.run("stacks", "--format", "folded", "--no-inlined", *flags).stdout.splitlines()
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines}


def share(stacks, pattern):
    return sum(count for path, count in stacks.items() if re.search(pattern, path)) / sum(stacks.values())


def run_in(cgroup, *argv):
    run(["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup.path, *argv])


def taken(daemon):
    return daemon.json("status")["daemon"]["call_stacks"]


def test_the_setting_is_checked_and_printed(tmp_path):
    check = [BUILD_DIR / "profd", "--config", "/dev/null", "--check-config"]
    assert "stacks = auto\n" in run(check).stdout
    assert "stacks = off\n" in run([*check, "--stacks", "no"]).stdout
    assert "off, auto or all" in run([*check, "--stacks", "some"], status=2).stderr


@pytest.mark.sanitize
def test_programs_shorter_than_a_period_get_complete_stacks_though_they_are_gone(called, tmp_path):
    program, recording = shutil.copy(called, tmp_path / "gone"), Profctl("--db", tmp_path / "db")
    recording.run("record", "sh", "-c", 'for i in $(seq 20); do "$0" 8; done; rm "$0"', program)
    stacks = folded(recording, "--comm", "gone")
    assert share(stacks, "^_start;.*main;outer;inner;heavy") > 0.7
    assert share(stacks, "incomplete.*heavy") == 0
    assert SECRET not in (tmp_path / "db").read_bytes()


@pytest.mark.parametrize("policy, ratio", [("auto", 0.2), ("all", 1), ("off", 0)])
def test_the_rate_of_stacks_follows_a_boost_and_adds_no_samples(start_daemon, cgroup, called, policy, ratio):
    daemon = start_daemon("--cgroup", cgroup.path, "--stacks", policy, frequency=500,
                          config="[sampling]\nring_size = 16M\n")
    assert taken(daemon)["frequency_hz"] == 500 * ratio
    daemon.run("boost", "--frequency", 2000, "--for", "1h")
    run_in(cgroup, called, 200)
    samples = daemon.json("status")["samples"]
    assert samples == pytest.approx(400, rel=0.25)
    wait_until(lambda: taken(daemon)["stacks"] >= 0.85 * ratio * samples, "the stacks")
    assert taken(daemon)["stacks"] <= 1.15 * ratio * samples


def test_a_thread_that_was_named_before_keeps_its_name_and_its_secret(start_daemon, spawn, called):
    process = spawn([called, FOREVER, "early"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    process.stdout.readline()
    daemon = start_daemon("--pid", process.pid, frequency=2000)
    process.stdin.write(b"\n")
    wait_until(lambda: taken(daemon)["complete"] > 80, "enough stacks to wrap around a buffer")
    process.kill()
    assert share(folded(daemon), "outer;inner") > 0.9
    assert "early" in daemon.run("top", "--by", "thread").stdout

    proc = Path(f"/proc/{daemon.process.pid}")
    holders = 0
    with (proc / "mem").open("rb", buffering=0) as memory:
        for start, end, flags in re.findall(r"^(\w+)-(\w+) rw-p.*?^VmFlags:(.*?)$", (proc / "smaps").read_text(),
                                            re.M | re.S):
            if "dd" not in flags.split():
                memory.seek(int(start, 16))
                holders += SECRET in memory.read(int(end, 16) - int(start, 16))
    assert not holders
    assert re.search(r"Max core file size +[01] ", (proc / "limits").read_text())
    assert not any(SECRET in file.read_bytes() for file in daemon.db.parent.rglob("*") if file.is_file())


def test_no_table_is_made_for_a_process_that_is_filtered_out(start_daemon, cgroup, called, tmp_path):
    daemon = start_daemon("--cgroup", cgroup.path, config="[filter]\nexclude_binaries = hidden\n")
    run_in(cgroup, shutil.copy(called, tmp_path / "hidden"), 100)
    wait_until(lambda: taken(daemon)["stacks"] > 50, "the stacks to give up")
    assert taken(daemon)["complete"] < 10  # the shell that started it is not hidden
    run_in(cgroup, called, 100)  # through the same libc
    wait_until(lambda: taken(daemon)["complete"] > 50, "the other's stacks")
    assert share(folded(daemon), "incomplete") < 0.1


def test_a_thread_and_its_child_keep_their_name_when_the_leader_takes_another(compile_program, tmp_path):
    recording = Profctl("--db", tmp_path / "db")
    recording.run("record", compile_program("leader_renamed.c", "-pthread"))
    shares = {row["thread"]: row["share"] for row in recording.json("top", "--by", "thread")["rows"]}
    assert shares["worker"] > 80
