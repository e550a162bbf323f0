"""Call stacks through imports, snapshots and merges, and as evidence."""
import shutil

import pytest

from support import Profctl, need, run
from support.product import imported

SOURCE = """
static volatile unsigned long sink;
__attribute__((noinline)) void leaf(void) { for (long i = 0; i < 60000000; i++) sink += i; }
__attribute__((noinline)) void only_calls(void) { leaf(); sink++; }
__attribute__((noinline)) void never_runs(void) { leaf(); sink--; }
int main(int argc, char **argv) { argc > 5 ? never_runs() : only_calls(); return 0; }
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A folder with `perf.data` of `app`, which has since moved to `kept`."""
    folder = tmp_path_factory.mktemp("stack_history")
    (folder / "app.c").write_text(SOURCE)
    run([need("gcc"), "-O0", "-g", "-fno-omit-frame-pointer", "-Wl,--build-id", "-o", "app", "app.c"], cwd=folder)
    run([need("perf"), "record", "-q", "-N", "-g", "-o", "perf.data", "-e", "cpu-clock:u", "-F", 2000, "./app"],
        cwd=folder)
    (folder / "kept").mkdir()
    shutil.move(folder / "app", folder / "kept")
    return folder


def folded(ctl):
    return sorted(ctl.run("stacks", "--format", "folded").stdout.splitlines())


@pytest.mark.sanitize
def test_stacks_count_once_and_gain_their_names_by_import_or_merge(recording, tmp_path):
    data, program = recording / "perf.data", recording / "kept" / "app"
    named = imported(tmp_path / "named.db", data, "--binary", program)
    expected = folded(named)
    assert any("main;only_calls;leaf " in line for line in expected)
    named.run("snapshot", tmp_path / "named")

    bare = imported(tmp_path / "bare.db", data)
    assert not any("only_calls" in line for line in folded(bare))
    bare.run("snapshot", tmp_path / "bare")
    bare.run("import", data, "--binary", program)
    assert folded(bare) == expected

    for order in (("bare", "named", "bare"), ("named", "bare")):
        fleet = Profctl("--db", tmp_path / f"fleet{len(order)}.db")
        for name in order:
            fleet.run("merge", tmp_path / name)
        assert folded(fleet) == expected


def test_a_caller_without_samples_has_run_also_in_a_snapshot_of_its_binary(recording, tmp_path):
    ctl = imported(tmp_path / "all.db", recording / "perf.data", "--binary", recording / "kept" / "app")
    ctl.run("snapshot", tmp_path / "part", "--binary", "app")
    for each in (ctl, Profctl("--db", tmp_path / "part")):
        functions = each.json("coverage", "--binary", "app")["binaries"][0]["functions"]
        states = {function["name"]: function["state"] for function in functions}
        assert states["only_calls"] == states["main"] == "executed" != states["never_runs"]
