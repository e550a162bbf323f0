"""diff on real recordings of a program whose split of work is known; see programs/shifting.c."""
import os
import random
import shutil
import time
from datetime import datetime, timezone

import pytest

from support import Profctl, need, need_root, run, wait_until
from support.environment import PROGRAMS_DIR

# Chance moves a change between two runs of 1,200 samples by 2 points at most.
POINTS = 10


def now():
    return datetime.now(timezone.utc).isoformat()


def start_of_a_second():
    second = int(time.time())
    wait_until(lambda: int(time.time()) > second, "the next second")


@pytest.fixture(scope="module")
def build(build_dir, compile_program):
    return lambda *flags: compile_program("shifting.c", PROGRAMS_DIR / "shifting_other.c", *flags)


@pytest.fixture
def ctl(tmp_path):
    return Profctl("--db", tmp_path / "profd.db")


@pytest.fixture
def deploy(ctl, tmp_path):
    """deploy(program, *split) records a run of it at the one path that all builds share."""
    def record(program, *split, flags=(), path=tmp_path / "app"):
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        shutil.copy(program, path)
        ctl.run("record", "--frequency", 4000, *flags, "--", path, *split)
    return record


def rows(result):
    """By name; the two statics by their files, where those are known."""
    return {os.path.basename(f["file"]) if f["name"] == "step" and "file" in f else f["name"]: f
            for f in result["functions"]}


def assert_changes(result, expected):
    """`expected` is in points of the program's own time, since the kernel's part varies with the machine's load."""
    found = rows(result)

    def own_share(name, side):
        own = sum(binary[side]["share"] for binary in result["binaries"] if os.path.basename(binary["path"]) == "app")
        return 100 * found[name][side]["share"] / own

    assert {name: own_share(name, "after") - own_share(name, "before") for name in expected} == pytest.approx(
        expected, abs=POINTS)
    for row in map(found.get, expected):
        assert row["change"] == pytest.approx(row["after"]["share"] - row["before"]["share"], abs=0.01)
    assert not any(found[name]["within_noise"] for name, change in expected.items() if abs(change) >= 20)


def state_changes(result):
    """Without _fini, which takes no probe and is seen only if a sample happens to hit it."""
    return {f["name"]: (f["before"], f["after"]) for f in result["binaries"][0]["coverage"]["functions"]
            if f["name"] != "_fini"}


def test_a_build_is_compared_with_the_one_before(ctl, deploy, build):
    need_root()
    deploy(build("-g", "-DSALT=9"), 100, flags=["--probe"])
    deploy(build("-g"), 40, 0, 30, 5, 25, flags=["--probe"])
    deploy(build("-g", "-DSECOND"), 0, 40, 5, 30, 25, flags=["--probe"])
    result = ctl.json("diff", "--binary", "app", "--binary-only")
    assert_changes(result, {"parse": -40, "render": 40, "shifting.c": -25, "shifting_other.c": 25, "removed": -25,
                            "added": 25})
    assert {name: f["only_in"] for name, f in rows(result).items() if "only_in" in f} == {
        "removed": "before", "added": "after"}
    ranks = [(f["significant"], f["gain"]) for f in result["functions"]]
    assert ranks == sorted(ranks, reverse=True)
    assert list(rows(ctl.json("diff", "--binary", "app", "--limit", 2))) == ["render", "parse"]

    changes = state_changes(result)
    assert set(list(changes)[:2]) == {"parse", "render"}
    assert changes.pop("padding")[0] == "absent"
    changes.pop("_fini", None)  # it has no probe, and now and then one side has a sample in it
    assert changes == {"parse": ("executed", "never-entered"), "render": ("never-entered", "executed"),
                       "removed": ("executed", "absent"), "added": ("absent", "executed")}

    (binary,) = result["binaries"]
    for side in "before", "after":
        selector = "--binary", binary[side]["build_id"]
        assert binary[side]["working_set"] == ctl.json("heatmap", *selector)["binaries"][0]["working_set"][:3]
        assert binary["coverage"][side]["totals"]["executed"] == (
            ctl.json("coverage", *selector)["binaries"][0]["totals"]["executed"])
    text = ctl.run("diff", "--binary", "app", env=os.environ | {"COLUMNS": "80"}).stdout
    assert all(part in text for part in ("added [new]", "removed [gone]", "step (shifting_other.c)", "never-entered"))
    assert max(map(len, text.splitlines())) <= 80


def test_namesakes_without_files_are_summed_and_versioned_folders_are_followed(ctl, deploy, build, tmp_path):
    deploy(build(), 50, 0, 40, 10, path=tmp_path / "v1" / "app")
    middle = now()
    deploy(build("-DSECOND"), 10, 40, 10, 40, path=tmp_path / "v2" / "app")
    for selector in ("--binary", tmp_path / "v2" / "app"), ("--base-until", middle):
        result = ctl.json("diff", *selector)
        assert_changes(result, {"parse": -40, "render": 40, "step": 0})
        assert rows(result)["step"]["pooled"] and rows(result)["step"]["after"]["share"] > 40
        assert "coverage" not in result["binaries"][0]


def test_a_period_is_compared_with_the_one_before(ctl, deploy, build):
    need_root()
    start = time.time()
    deploy(build("-g"), 75, 0, 25, flags=["--probe"])
    middle, length = now(), time.time() - start
    deploy(build("-g"), 0, 75, 25, flags=["--probe"])
    wait_until(lambda: time.time() > start + 2 * length, "a period as long as the first")
    result = ctl.json("diff", "--since", middle)
    assert_changes(result, {"parse": -75, "render": 75})
    assert sum(result[side]["basis"]["samples"] for side in ("before", "after")) == ctl.json("status")["samples"]
    # parse() no longer ran, which first entries cannot show.
    assert state_changes(result) == {"render": ("not-yet-seen", "executed")}
    assert "cannot show what no longer runs" in " ".join(ctl.run("diff", "--since", middle).stdout.split())


def test_the_heading_names_every_process_and_cgroup(ctl, deploy, build):
    for _ in range(3):
        deploy(build(), 20)
    processes = ctl.json("processes", "--comm", "app")["processes"]
    first, second, third = (process["pid"] for process in processes)
    cgroup = processes[0]["cgroup"]
    text = ctl.run("diff", "--pid", first, "--pid", second, "--base-pid", third,
                   "--cgroup", cgroup, "--cgroup", "/absent").stdout
    assert f"Before: pid {third} from" in text
    assert f"After: pid {first}, {second} cgroup {cgroup}, /absent from" in text


def test_no_sample_is_on_both_sides(ctl, deploy, build, attach, workload):
    first = now()
    deploy(build(), 100)
    for arguments in (["--base-since", first], ["--binary", "app", "--base-binary", "app"], ["--base-comm", "app"],
                      ["--since", "1h", "--base-since", "2h", "--base-until", "now"]):
        assert "overlap" in ctl.run("diff", *arguments, status=2).stderr

    running, daemon = attach(workload, "wait work 100 wait work 100 wait work 100 wait", flush_interval="1h")
    running.step()
    earlier = daemon.json("top")["basis"]["samples"]
    start_of_a_second()
    daemon.json("top")  # each query closes the window
    running.step()
    middle = now()
    running.step()
    result = daemon.json("diff", "--since", middle, "--base-since", "1h")
    assert "counts only in the later" in result["notes"][0]
    assert result["before"]["basis"]["samples"] == pytest.approx(earlier, abs=5)
    assert result["after"]["basis"]["samples"] > 1.3 * earlier


def test_hosts_are_compared(start_workload, start_daemon, workload, build, tmp_path):
    need_root()
    for host, split in ("one", "75 0 25"), ("two", "0 75 25"):
        app = tmp_path / host / "app"
        app.parent.mkdir()
        shutil.copy(build("-g"), app)
        running = start_workload(workload, "wait exec", app, split)
        daemon = start_daemon("--pid", running.pid, "--host-id", host)
        daemon.run("watch", app)
        running.finish()
        daemon.run("snapshot", tmp_path / f"{host}.snapshot")
    fleet = Profctl("--db", tmp_path / "fleet.db")
    fleet.run("merge", *tmp_path.glob("*.snapshot"))
    result = fleet.json("diff", "--host", "two", "--base-host", "one")
    assert_changes(result, {"parse": -75, "render": 75})
    assert state_changes(result) == {"parse": ("executed", "never-entered"), "render": ("never-entered", "executed")}
    assert "Before: host one" in fleet.run("diff", "--host", "two", "--base-host", "one").stdout
    for after in [], ["--host", os.uname().nodename]:
        assert "overlap" in fleet.run("diff", *after, "--base-host", "one", status=2).stderr


@pytest.fixture
def load(ctl, tmp_path):
    """load(program, lines) imports BOLT's text, in which {name} stands for a function's address."""
    def add(program, lines):
        symbols = [line.split() for line in run([need("nm"), "--defined-only", program]).stdout.splitlines()]
        addresses = {name.split(".")[0]: address for address, _, name in symbols}
        (tmp_path / "counts").write_text(lines.format(**addresses))
        ctl.run("import", tmp_path / "counts", "--binary", program)
    return add


@pytest.mark.parametrize("before, after, complaint", [
    ("E cycles\nS {parse} 9\n", "E instructions\nS {parse} 9\n", "different events"),
    ("E cycles\nS {parse} 9\n", "E cycles\nF {parse} {parse} 9\n", "different kinds"),
])
def test_unlike_counts_are_refused(ctl, load, build, before, after, complaint):
    load(build(), before)
    load(build("-DSECOND"), after)
    assert complaint in ctl.run("diff", "--binary", build("-DSECOND"), "--base-binary", build(), status=1).stderr


def test_ranges_have_no_known_noise(ctl, load, build):
    load(build(), "F {parse} {parse} 30\nF {render} {render} 10\n")
    load(build("-DSECOND"), "F {parse} {parse} 100\nF {render} {render} 300\n")
    result = ctl.json("diff", "--binary", build("-DSECOND"), "--base-binary", build())
    assert {name: (f["change"], f["within_noise"]) for name, f in rows(result).items()} == {
        "parse": (-50, None), "render": (50, None)}
    assert "only shares" in ctl.run("diff", "--binary", build("-DSECOND"), "--base-binary", build(),
                                    "--fail-over", "10%", status=1).stderr


def test_stripped_code_is_neither_matched_by_address_nor_called_gone(ctl, deploy, build):
    deploy(build(), 100)
    deploy(build("-s", "-DSECOND"), 100)
    result = ctl.json("diff", "--binary", "app")
    assert_changes(result, {"parse": -100, "[unnamed functions]": 100})
    assert "only_in" not in rows(result)["parse"]


@pytest.mark.sanitize
def test_chance_is_noise_and_a_real_change_is_not(ctl, load, compile_program, tmp_path):
    names, chance = [f"f{i}" for i in range(200)], random.Random(1)
    (tmp_path / "many.c").write_text("".join(f"int {name}(void) {{ return SALT + {name[1:]}; }}\n" for name in names)
                                     + "int main(void) { return 0; }\n")
    old, new = (compile_program(tmp_path / "many.c", f"-DSALT={salt}") for salt in (1, 2))
    weights = [1 / (i + 1) for i in range(len(names))]
    for program, draws in (old, 50000), (new, 5000):
        load(program, "".join(f"S {{{name}}} 1\n" for name in chance.choices(names, weights, k=draws)))
        weights[20] *= 2
    result = ctl.json("diff", "--binary", new, "--base-binary", old, "--limit", 1000)
    beyond = [f["name"] for f in result["functions"] if not f["within_noise"]]
    assert "f20" in beyond and len(beyond) == result["beyond_noise"] <= 3 and result["compared"] == 200


def test_errors_say_what_to_do(ctl, load, build):
    load(build(), "S {parse} 9\n")
    for arguments, status, words in (
            ([], 2, "`diff --since 1h`, builds with `diff --binary NAME`, or hosts"),
            (["--binary", "shifting"], 1, "no earlier build"),
            (["--base-binary", "shifting"], 2, "needs --binary"),
            (["--base-since", "soon"], 2, "--base-since: "),
            (["--base-since", "1h", "--base-until", "2h"], 2, "earlier than --base-until"),
            (["--since", "1h", "--binary-only"], 2, "needs --binary"),
            (["--since", "1h", "--fail-over", "much"], 2, "--fail-over: "),
            (["--since", "1h", "--per", "hour"], 2, "second"),
            (["--base-host", "nowhere"], 1, "the before side: there is no host")):
        assert words in ctl.run("diff", *arguments, status=status).stderr
