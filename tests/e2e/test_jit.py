"""Names for code that is no loaded file's: JIT code, libraries in a zip archive, and the kernel of a recording."""
import contextlib
import os
import re
import shutil
import subprocess
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from support import Cgroup, Daemon, Profctl, need, need_root, process_group, run
from support.product import FREQUENCY_HZ, imported
from support.workload import LIBRARY, OTHER, assert_amount

TWO_IN_ONE_PLACE = "code old run 300 code new run 150".split()


@pytest.fixture
def jit(compile_program):
    return compile_program("jit.c")


@pytest.fixture
def map_of():
    """The path of a process's perf map, which is removed after the test."""
    paths = []
    yield lambda pid: paths.append(Path(f"/tmp/perf-{int(pid)}.map")) or paths[-1]
    for path in paths:
        path.unlink(missing_ok=True)


def samples(ctl, binary="[jit]"):
    found = Counter()
    for function in ctl.json("top", "--limit", 10000)["functions"]:
        if binary in function["binary"]:
            assert function["name"] not in found
            found[function["name"]] = function["samples"]
    return found


def assert_two(found, first="old", second="new"):
    assert_amount(found[first], 300, context=found)
    assert_amount(found[second], 150, context=found)
    assert found[first] + found[second] >= 0.99 * found.total()


def record(tmp_path, *command):
    ctl = Profctl("--db", tmp_path / "live.db")
    return ctl, ctl.run("record", "--frequency", FREQUENCY_HZ, "--", *command, cwd=tmp_path).stdout


def perf_record(tmp_path, *command, flags=("-k", "mono")):
    return run([need("perf"), "record", "-q", "-N", "-o", "perf.data", "-e", "cpu-clock", "-F", FREQUENCY_HZ, *flags,
                "--", *command], cwd=tmp_path).stdout


@contextlib.contextmanager
def under_daemon(tmp_path, *command):
    with Cgroup() as cgroup, Daemon(tmp_path, "--cgroup", cgroup.path) as daemon, process_group(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, cwd=tmp_path,
            preexec_fn=cgroup.enter) as process:
        pid = int(process.stdout.readline())
        assert process.stdout.readline() == b"waiting\n"
        yield daemon, process, pid


def step(process):
    process.stdin.write(b".")
    assert process.stdout.readline() == b"waiting\n"


@pytest.mark.sanitize
@pytest.mark.parametrize("log", ["map", "dump"])
def test_a_sample_has_the_name_that_its_address_had_at_the_time(jit, tmp_path, map_of, log):
    ctl, pid = record(tmp_path, jit, log, *TWO_IN_ONE_PLACE)
    map_of(pid).unlink(missing_ok=True)
    assert_two(samples(ctl))
    assert "[jit]" not in ctl.run("coverage", "--json").stdout + ctl.run("deadcode", "--json", status=None).stdout


def test_reports_join_the_tables_of_several_runs(jit, tmp_path):
    for _ in range(2):
        ctl, _ = record(tmp_path, jit, "dump", *TWO_IN_ONE_PLACE)
    one, other = (process["pid"] for process in ctl.json("processes")["processes"][:2])
    assert ctl.run("heatmap").stdout.count("[jit]") == 1
    assert "none to none" not in ctl.run("diff", "--pid", one, "--base-pid", other).stdout


def test_a_container_has_its_own_tmp_and_pids(jit, tmp_path):
    need_root()
    inside = f"exec 3<{jit}; mount -t tmpfs none /tmp && exec /proc/self/fd/3 map {' '.join(TWO_IN_ONE_PLACE)}"
    ctl, pid = record(tmp_path, need("unshare"), "--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", inside)
    assert int(pid) == 1
    assert_two(samples(ctl))


def test_late_names_reach_stored_samples_and_merge_in_any_order(jit, tmp_path):
    with under_daemon(tmp_path, jit, *"dump code old run 300 wait hold code new run 150 wait".split()) as (
            daemon, process, _):
        daemon.run("snapshot", tmp_path / "early")
        step(process)
        # A buffer that is written out ends within a record.
        with next(tmp_path.glob("jit-*.dump")).open("ab") as dump:
            dump.write(bytes(4))
        assert not samples(daemon)["new"]
        process.communicate(b".")
        named = samples(daemon)
        daemon.run("snapshot", tmp_path / "late")
    assert_two(named)
    for first, second in (("early", "late"), ("late", "early")):
        merged = Profctl("--db", tmp_path / f"{first}.db")
        merged.run("merge", tmp_path / first)
        merged.run("merge", tmp_path / second)
        assert samples(merged) == named


def test_only_the_file_of_the_process_is_believed(jit, tmp_path, map_of):
    need_root()
    line = "500000000000 100 {}\n".format
    with under_daemon(tmp_path, jit, "wait", *"run 30 wait".split() * 5) as (daemon, process, pid):
        path = map_of(pid)
        (tmp_path / "linked").write_text(line("linked"))
        for plant in (lambda: path.symlink_to(tmp_path / "linked"), lambda: os.mkfifo(path),
                      lambda: (path.with_suffix(".new").write_text(line("foreign")),
                               os.chown(path.with_suffix(".new"), 12345, 0), path.with_suffix(".new").rename(path)),
                      lambda: (path.with_suffix(".new").write_text(line("stale")),
                               os.utime(path.with_suffix(".new"), (1e9, 1e9)), path.with_suffix(".new").rename(path))):
            plant()
            step(process)
            assert not samples(daemon) and samples(daemon, "[anon]")
            path.unlink()
        path.write_text(line("own\x1b"))
        step(process)
        assert set(samples(daemon)) == {"own\\x1b"}


def test_an_import_gains_its_names_once_the_jitdump_is_at_hand(jit, tmp_path):
    dump = tmp_path / f"jit-{int(perf_record(tmp_path, jit, 'dump', *TWO_IN_ONE_PLACE))}.dump"
    (tmp_path / "tree").mkdir()
    dump.rename(tmp_path / "tree" / dump.name)
    bare = imported(tmp_path / "bare.db", tmp_path / "perf.data")
    total = samples(bare, "[anon]").total()
    bare.run("snapshot", tmp_path / "bare")
    assert not samples(bare)

    bare.run("import", tmp_path / "perf.data", "--symfs", tmp_path / "tree")
    bare.run("merge", tmp_path / "bare")
    assert_two(samples(bare))
    assert samples(bare).total() == total and not samples(bare, "[anon]")


def test_the_frames_of_node_have_names(tmp_path, map_of):
    work = ("function inner(n) { return n < 2 ? n : inner(n - 1) + inner(n - 2) }"
            "function outer() { return inner(35) + 1 } outer(); console.log(process.pid)")
    ctl, pid = record(tmp_path, need("node"), "--perf-basic-prof", "--interpreted-frames-native-stack", "-e", work)
    map_of(pid)
    assert re.search(r";[^;]*outer[^;]*;[^;]*inner", ctl.run("stacks", "--format", "folded").stdout)


def test_node_has_the_names_that_perf_gives(tmp_path, map_of):
    work = "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) } f(36); console.log(process.pid)"
    path = map_of(perf_record(tmp_path, need("node"), "--perf-basic-prof", "-e", work, flags=()))
    lines = run(["perf", "script", "-F", "ip,sym,dso"], cwd=tmp_path).stdout.splitlines()
    expected = Counter(line.split(None, 1)[1].removesuffix(f" ({path})") for line in lines if str(path) in line)
    expected["[no symbols]"] = expected.pop("[unknown]", 0)
    assert expected.total() > 100
    assert samples(imported(tmp_path / "new.db", tmp_path / "perf.data")) == +expected

    os.utime(path, (1e9, 1e9))
    assert not samples(imported(tmp_path / "stale.db", tmp_path / "perf.data"))


@pytest.mark.sanitize
def test_each_library_in_an_archive_is_a_binary(jit, compile_program, tmp_path):
    command = [jit]
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("text", "packed" * 99, zipfile.ZIP_DEFLATED)
        for name, flags, function, ms in (("a.so", (), "heavy", 300), ("b.so", OTHER, "other_light", 150)):
            library = compile_program("library.c", *LIBRARY, *flags)
            member = zipfile.ZipInfo(name)
            gap = -(archive.fp.tell() + 30 + len(name) + 4) % 4096
            member.extra = b"\xff\xff" + gap.to_bytes(2, "little") + bytes(gap)
            archive.writestr(member, library.read_bytes())
            start = archive.fp.tell() - member.file_size
            symbols = {w[-1]: w[0] for w in map(str.split, run([need("nm"), library]).stdout.splitlines())}
            command += ["member", "app.zip", start + int(symbols[function], 16), "run", ms]
    perf_record(tmp_path, *command)
    for ctl in (record(tmp_path, *command)[0], imported(tmp_path / "imported.db", tmp_path / "perf.data")):
        assert_two(samples(ctl, "app.zip"), "heavy", "other_light")
        assert set(samples(ctl, "app.zip!/b.so")) == {"other_light"}


def test_a_recording_has_kernel_names_only_if_it_is_of_this_boot(tmp_path):
    need_root()
    perf_record(tmp_path, "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=30", "status=none", flags=())
    lines = run(["perf", "script", "-F", "ip,sym"], cwd=tmp_path).stdout.splitlines()
    hottest = Counter(line.split()[1] for line in lines if line.split()[0].startswith("ffff")).most_common(1)[0]
    assert samples(imported(tmp_path / "now.db", tmp_path / "perf.data"), "[kernel]")[hottest[0]] == hottest[1]

    earlier = shutil.copy(tmp_path / "perf.data", tmp_path / "earlier.data")
    os.utime(earlier, (1e9, 1e9))
    text = next(line for line in Path("/proc/kallsyms").open() if line.endswith(" _text\n"))
    here, elsewhere = ((int(text[:16], 16) + shift).to_bytes(8, "little") for shift in (0, 2 << 20))
    moved = tmp_path / "moved.data"
    moved.write_bytes((tmp_path / "perf.data").read_bytes().replace(here, elsewhere))
    for other in (earlier, moved):
        assert set(samples(imported(other.with_suffix(".db"), other), "[kernel]")) == {"[no symbols]"}
