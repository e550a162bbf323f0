"""The main job on AArch64, sampling an emulated PMU's cycles, and CPU hotplug, which needs a guest."""
import contextlib
import json
import platform
import re
from collections import Counter

import pytest

from guest.machine import AARCH64, GuestProfctl, Image, boot, fetch_kernel
from support import need, run
from support.blocks import block_states, wrongly_dead
from support.environment import CACHE_DIR, CHECKOUT
from support.probe_forms import Forms
from support.workload import OTHER, OTHER_NAMES, Profile

pytestmark = [pytest.mark.guest, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")]

SYSROOT = CACHE_DIR / "aarch64-sysroot"
FREQUENCY_HZ = 1000
WORK_MS = 200
CGROUP = "/sys/fs/cgroup/sampled"
ONLINE = "/sys/devices/system/cpu/cpu1/online"


@pytest.fixture(scope="module")
def workload(compile_program):
    return compile_program("workload.c", "-static", "-g", architecture="aarch64")


@pytest.fixture(scope="module")
def forms(compile_program, tmp_path_factory):
    return Forms(compile_program, tmp_path_factory.mktemp("forms"), "aarch64")


@pytest.fixture(scope="module")
def blocks(compile_program):
    return compile_program("blocks.cc", "-g", compiler="g++", architecture="aarch64")


@pytest.fixture(scope="module")
def guest(build_dir, compile_program, workload, forms, blocks, tmp_path_factory):
    need("aarch64-linux-gnu-gcc")
    cross = build_dir / "aarch64"
    run([CHECKOUT / "scripts/cross-build", SYSROOT, cross, "-Dwerror=true", "-Doptimization=0",
         "-Ddebug=false"], timeout=900, max_file_bytes=1 << 30)
    fetch_kernel(AARCH64, SYSROOT)
    image = Image(tmp_path_factory.mktemp("guest") / "root", SYSROOT)
    for program in (cross / "profd", cross / "profctl", cross / "profd-worker", workload, forms.program, blocks,
                    compile_program("workload.c", "-static", *OTHER, name="other", architecture="aarch64"),
                    compile_program("hard_frames.c", "-pthread", "-fomit-frame-pointer",
                                    "-mbranch-protection=standard", architecture="aarch64"),
                    compile_program("watched.c", "-g", architecture="aarch64")):
        image.add_program(program)
    with boot(image, AARCH64) as running:
        running.run(f"mkdir {CGROUP}; mkfifo go; printf '[sampling]\\ncpu_budget = off\\n' >profd.conf")
        # The kernel would take the emulated CPU's slow interrupts for a reason to lower the rate.
        running.run("sysctl -w kernel.perf_cpu_time_max_percent=0")
        yield running


@contextlib.contextmanager
def daemon(guest, target=""):
    guest.run("rm -rf state status log; mkdir state; (profd --config profd.conf --db state/db --socket state/socket"
              f" --frequency {FREQUENCY_HZ} {target} & echo $! >pid; wait $!; echo $? >status) >log 2>&1 &")
    guest.run("until grep listening log; do test -s status && cat log && exit 1; sleep 0.2; done")
    try:
        yield GuestProfctl(guest, "--socket", "state/socket")
    finally:
        ended = guest.run("kill $(cat pid); until test -s status; do sleep 0.1; done; cat status log").stdout
    assert ended.startswith("0\n"), ended


def wait_for_reopened(guest, count):
    """Exactly that many. The guest does the polling, and seldom, because a query costs it much."""
    guest.run("until sleep 1; profctl --socket state/socket status --json >reply;"
              f" grep -E '\"cpus_reopened\": ?{count}\\b' reply; do :; done", timeout=90)
    return json.loads(guest.run("cat reply").stdout)


@pytest.fixture(scope="module")
def sampled(guest):
    """The database of the whole host, on a CPU that has been away."""
    with daemon(guest) as live:
        guest.run(f"echo 0 >{ONLINE}; echo 1 >{ONLINE}")
        assert wait_for_reopened(guest, 1)["daemon"]["event"] == "cycles"
        guest.run(f"taskset 2 workload work {WORK_MS}", user="alice")
        counter = live.json("status")["daemon"]["counter"]
        assert counter["period"] == 10**9 // FREQUENCY_HZ | 1 and counter["running_share"] > 0.95
    guest.run("mv state sampled")
    return GuestProfctl(guest, "--db", "sampled/db")


def test_cycles_divide_as_the_work_does(sampled):
    Profile(sampled, "--comm", "workload", frequency_hz=FREQUENCY_HZ).assert_only("/bin/workload", work_ms=WORK_MS)


def test_idle_cycles_are_no_kernel_time(sampled):
    assert sampled.json("status")["idle"] > 0
    assert 0 not in [process["pid"] for process in sampled.json("processes")["processes"]]


def disassemble(program, function):
    """{address: mnemonic}, by binutils."""
    listing = run(["aarch64-linux-gnu-objdump", "--no-show-raw-insn", f"--disassemble={function}", program]).stdout
    return {int(address, 16): name for address, name in re.findall(r"(?m)^ +(\w+):\t(\S+)", listing)}


def test_heatmap_and_annotate_agree_with_objdump(sampled, workload):
    expected = disassemble(workload, "heavy")
    heavy = ("--binary", "/bin/workload", "--function", "heavy")
    blocks = sampled.json("annotate", *heavy)["blocks"]
    instructions = {int(each["address"], 16): each for block in blocks for each in block["instructions"]}
    names = {address: each["text"].split()[0] for address, each in instructions.items()}
    assert {address: "mov" if name == "movz" else name for address, name in names.items()} == expected
    loop = max(blocks, key=lambda block: block["samples"])
    assert loop["id"] in [successor["id"] for successor in loop["successors"]]
    assert loop["samples"] >= 0.95 * sum(block["samples"] for block in blocks)

    (binary,) = sampled.json("heatmap", *heavy, "--block-size", 4)["binaries"]
    heat = {int(address, 16): count for address, count in binary["buckets"]}
    assert heat == {address: each["samples"] for address, each in instructions.items() if each.get("samples")}
    assert len(heat) > 1
    assert "heavy" in sampled.run("heatmap").stdout


def test_stacks_have_the_known_callers_without_frame_pointers_and_with_signed_returns(guest):
    guest.run("grep -w paca /proc/cpuinfo")
    # The emulated CPUs take turns, so a busy second one would use up the program's time.
    guest.run(f"taskset 1 profctl --db stacks.db record --frequency {FREQUENCY_HZ} hard_frames {WORK_MS}")
    recording = GuestProfctl(guest, "--db", "stacks.db")
    stacks = Counter()
    for line in recording.run("stacks", "--format", "folded", "--no-inlined").stdout.splitlines():
        path, weight = line.rsplit(" ", 1)
        stacks[path] += float(weight)

    def share(pattern):
        return sum(weight for path, weight in stacks.items() if re.search(pattern, path)) / stacks.total()

    counted = sum(process["samples"] for process in recording.json("processes")["processes"])
    assert stacks.total() >= 0.9 * counted > WORK_MS
    assert share(r"\[incomplete") <= 0.01, stacks
    main = "_start;__libc_start_main;[^;]+;main"
    callers = [f"{main};signalled;(raise|gsignal);([^;]+;)+handle", f"{main};realigned",
               f"{main};qsort_r;([^;]+;)*compare", "^([^;]+;){2,3}threaded"]
    for caller in callers:
        assert share(f"{caller};spin") > 0.15, stacks
        assert share(f"{caller};spin;leaf$") > 0 and share(f"{caller};spin;[^;]*clock_gettime;") > 0, stacks
    assert share(f"({'|'.join(callers)});spin") >= 0.99 * share("spin|leaf|clock_gettime"), stacks


def test_probes_find_the_dead_code(guest):
    with daemon(guest, f"--cgroup {CGROUP}") as live:  # which is empty, so all evidence is the probes'
        live.run("watch", "/bin/watched")
        commands = "printf 'run 10 49 3\\nfork 99\\n' | watched"
        probed = guest.run(commands).stdout
        (binary,) = live.json("deadcode", "--min-watched", "0s")["binaries"]
        live.run("unwatch", "/bin/watched")
    dead = {function["name"] for function in binary["functions"]}
    assert {name for name in dead if re.match("step_|main", name)} == {f"step_{n}" for n in range(50, 99)}
    assert probed == guest.run(commands).stdout


def test_no_block_that_ran_is_called_dead(guest, blocks, trace):
    with daemon(guest, f"--cgroup {CGROUP}") as live:
        live.run("watch", "--lines", "/bin/blocks")
        watched = guest.run("blocks").stdout
        states = block_states(live, "/bin/blocks")
        live.run("unwatch", "/bin/blocks")
    traced = trace(blocks)
    executed = set(traced.truth().instructions)
    assert not wrongly_dead(states, executed)
    unrun = [state for _, code, state in states if executed.isdisjoint(code)]
    assert unrun.count("never-entered") > 0.7 * len(unrun) and "executed" not in unrun
    assert watched == traced.stdout


def test_probed_instructions_do_what_they_do_unwatched(guest, forms):
    with daemon(guest, f"--cgroup {CGROUP}") as live:
        live.run("watch", "/bin/forms")
        watched = guest.run("forms").stdout
    forms.assert_same(guest.run("forms").stdout, watched)


@pytest.fixture
def waiting(guest):
    """The PID of a process in the cgroup, which works, runs another program, and works twice more. CPU 1 is offline."""
    work = f"wait work {WORK_MS}"
    guest.run(f"echo 0 >{ONLINE}; rm -f ready; echo $$ >{CGROUP}/cgroup.procs;"
              f" workload {work} wait exec /bin/other {work} {work} wait <>go >ready 2>&1 &")
    pid = int(guest.run("until test -s ready; do sleep 0.1; done; cat ready").stdout.split()[1])
    yield pid
    guest.run(f"kill {pid}; echo 1 >{ONLINE}")


def step_on_cpu_1(guest, pid):
    """Returns the CPU time that it took, in steps. On a busy host the workload can overshoot."""
    used = f"cut -d ' ' -f 1 /proc/{pid}/schedstat"
    before, after = guest.run(f"n=$(wc -l <ready); taskset -p 2 {pid} >/dev/null; {used}; printf . >go;"
                              f" while test $(wc -l <ready) = $n; do sleep 0.2; done; {used}").stdout.split()
    return (int(after) - int(before)) / 1e6 / WORK_MS


def samples_in(live, pid, *names):
    return sum(each["samples"] for each in live.json("top", "--pid", pid)["functions"] if each["name"] in names)


def about(steps):
    """The samples of so many steps of work at the configured rate."""
    return pytest.approx(steps * WORK_MS * FREQUENCY_HZ / 1000, abs=0.3 * WORK_MS * FREQUENCY_HZ / 1000)


def test_process_is_followed_to_a_new_cpu(guest, waiting):
    """QEMU notices the overflow of a second counter only when the first overflows, so both get one rate."""
    with daemon(guest, f"--pid {waiting} --stacks all") as live:
        guest.run(f"echo 1 >{ONLINE}")
        wait_for_reopened(guest, 1)
        guest.run(f"echo 0 >{ONLINE}; echo 1 >{ONLINE}")  # which events that follow a process survive
        steps = step_on_cpu_1(guest, waiting)
        assert samples_in(live, waiting, "heavy", "light") == about(steps)


def test_cgroup_is_sampled_on_a_new_cpu_and_after_an_unseen_absence(guest, waiting):
    with daemon(guest, f"--cgroup {CGROUP} --stacks off") as live:
        guest.run(f"echo 1 >{ONLINE}")
        wait_for_reopened(guest, 1)
        first = step_on_cpu_1(guest, waiting)
        live.run("boost", "--frequency", 2 * FREQUENCY_HZ, "--for", "1h")

        # Stopped, profd sees neither that the CPU is missing nor the exec that its dead events do not report.
        guest.run(f"kill -STOP $(cat pid); echo 0 >{ONLINE}; echo 1 >{ONLINE}")
        step_on_cpu_1(guest, waiting)
        guest.run("kill -CONT $(cat pid)")
        wait_for_reopened(guest, 2)
        boosted = step_on_cpu_1(guest, waiting)
        live.run("boost", "--for", 0)
        last = step_on_cpu_1(guest, waiting)
        assert samples_in(live, waiting, "heavy", "light") == about(first)
        # A step can take far longer here, and not all of that time is sampled. Otherwise the two bounds meet.
        samples, least, most = samples_in(live, waiting, *OTHER_NAMES), about(2 + 1), about(2 * boosted + last)
        assert samples in (least, most) or least.expected < samples < most.expected
