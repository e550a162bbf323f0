"""`stacks`, the groupings of `top`, `annotate`'s excerpts and pprof's stacks, on a program whose calls are known."""
import re
import shutil
import struct
from collections import Counter
from xml.etree import ElementTree

import pytest

from support import PROGRAMS_DIR, Profctl, need, perf_data, run

SIDE = "<side>&;"
SOURCE = PROGRAMS_DIR / "callers.c"
HOT_LINE = 1 + next(i for i, line in enumerate(SOURCE.read_text().splitlines()) if "the hot line" in line)


def record(db, program, *flags, rounds=12_000_000):
    ctl = Profctl("--db", db)
    ctl.run("record", "--event", "cpu-clock", "--frequency", 2000, *flags, "--", program, rounds)
    return ctl


@pytest.fixture(scope="module", name="program")
def program_fixture(compile_program):
    return compile_program("callers.c", "-g", "-pthread", "-DSALT=1")


@pytest.fixture(scope="module", name="ctl")
def ctl_fixture(program, tmp_path_factory):
    return record(tmp_path_factory.mktemp("callers") / "db", program)


def folded(ctl, *flags):
    lines = [line.rpartition(" ") for line in ctl.run("stacks", "--format", "folded", *flags).stdout.splitlines()]
    assert lines
    return [(stack.split(";"), int(count)) for stack, _, count in lines]


def paths(tree):
    """The share of each path of names from a root."""
    names, shares = [], Counter()
    for node in tree["nodes"]:
        above = () if node["parent"] is None else names[node["parent"]]
        names.append((*above, tree["frames"][node["frame"]]["name"]))
        shares[names[-1]] += node["share"]
    return shares


@pytest.mark.sanitize
def test_callers_and_callees_count_each_stack_once(ctl):
    leaf = ctl.json("stacks", "--function", "leaf")
    callers = paths(leaf["callers"])
    assert callers["leaf", "often"] == pytest.approx(75, abs=15)
    assert callers["leaf", "often"] + callers["leaf", "seldom"] == pytest.approx(callers["leaf",], abs=0.01)
    assert paths(leaf["callees"])["leaf", "mix"] > 2
    often = ctl.json("stacks", "--function", "often")
    assert {path[1] for path in paths(often["callers"]) if path[1:]} == {"main"}
    assert paths(often["callees"])["often", "leaf"] == pytest.approx(callers["leaf", "often"], abs=0.01)
    assert "CALLEES" in ctl.run("stacks", "--function", "mix").stdout


@pytest.mark.sanitize
def test_every_format_has_the_same_stacks(ctl):
    reply, stacks = ctl.json("stacks"), folded(ctl)
    total = reply["stacks"]["samples"]
    assert sum(count for _, count in stacks) == total == sum(node["self_samples"] for node in reply["tree"]["nodes"])
    assert sum(count for stack, count in stacks if "mix" in stack) > 0
    assert not any("mix" in stack for stack, _ in folded(ctl, "--no-inlined"))
    assert not any("often" in stack for stack, _ in folded(ctl, "--thread", SIDE))
    assert all("seldom" in stack for stack, _ in folded(ctl, "--function", "seldom"))
    assert {path[0] for path in paths(reply["tree"]) if "main" in path} >= {"_start"}

    svg = ElementTree.fromstring(ctl.run("stacks", "--format", "svg").stdout)
    seldom, = [box for box in svg.findall("{*}svg") if box.findtext("{*}title").startswith("seldom in callers")]
    share = sum(count for stack, count in stacks if "seldom" in stack) / total
    assert float(seldom.get("width")) / 1180 == pytest.approx(share, abs=0.01)

    one_path = ctl.run("stacks", "--limit", 1).stdout.split("HOT PATHS")[1]
    assert "often" in one_path and "seldom" not in one_path and "seldom" in ctl.run("stacks").stdout


@pytest.mark.sanitize
def test_top_groups_and_gives_cpu_time(ctl):
    plain = ctl.json("top")
    basis, leaf = plain["basis"], plain["functions"][0]
    assert basis["cpu_seconds"] == pytest.approx(basis["samples"] / 2000, rel=0.05) and not basis["cpu_estimated"]
    assert leaf["cores"] == pytest.approx(basis["cpu_seconds"] / basis["seconds"] * leaf["share"] / 100, rel=0.01)
    assert leaf["name"] == "leaf" and leaf["share"] - 0.01 <= leaf["total"]["share"] <= 100

    def rows(*flags):
        assert "CORES" in ctl.run("top", *flags).stdout
        return ctl.json("top", "--limit", 1000, *flags)["rows"]

    totals = {row["name"]: row["total"]["share"] for row in rows("--inclusive")}
    threads = {row["thread"]: row["share"] for row in rows("--by", "thread")}
    assert totals["often"] == pytest.approx(75, abs=15) and threads[SIDE] == pytest.approx(totals["seldom"], abs=2)
    inlined = {row["name"]: row["samples"] for row in rows("--by", "inlined")}
    assert inlined["mix"] + inlined.get("leaf", 0) == leaf["samples"]
    lines = {(row.get("file"), row.get("line")): row["samples"] for row in rows("--by", "line")}
    assert lines[str(SOURCE), HOT_LINE] == inlined["mix"]
    files = rows("--by", "file")
    assert files[0]["file"] == str(SOURCE) and sum(row["samples"] for row in files) == basis["samples"]


@pytest.mark.sanitize
def test_annotate_shows_hot_blocks_with_source_and_finds_inlined_functions(ctl):
    hot, whole = ctl.run("annotate").stdout, ctl.run("annotate", "--all").stdout
    assert f"callers.c:{HOT_LINE}  return (x * x + SALT)" in hot and "--all shows" in hot
    assert hot.count("\n") < 60 and whole.count("\n") > 500
    reply = ctl.json("annotate", "--function", "mix")
    marked = [one for block in reply["blocks"] for one in block["instructions"] if one.get("in_inlined")]
    assert reply["function"]["name"] == "leaf" and {one["line"] for one in marked} == {HOT_LINE}
    assert sum(one["samples"] for one in marked) == reply["inlined"]["samples"] > 0


@pytest.mark.sanitize
@pytest.mark.parametrize("selector", [(), ("--binary", "callers")])
def test_pprof_has_callers_labels_and_start_lines(ctl, tmp_path, selector):
    ctl.run("export", "--format", "pprof", "--output", tmp_path / "out", *selector)
    pprof = [need("go"), "tool", "pprof", "-symbolize=none", "-sample_index=0"]
    raw, traces = (run([*pprof, flag, tmp_path / "out"]).stdout for flag in ("-raw", "-traces"))
    assert "samples/count" in raw and "cpu/nanoseconds" in raw and f"thread:[{SIDE}]" in raw
    assert re.search(rf"mix \S+callers.c:{HOT_LINE}\S* s={HOT_LINE - 2}\b", raw)
    theirs = sum(map(int, re.findall(r"(\d+) +mix \(inline\)\n +leaf\n +seldom\n +\S+", traces)))
    tree = ctl.json("stacks", "--function", "seldom")["callees"]
    assert theirs == sum(node["self_samples"] for node in tree["nodes"]
                         if tree["frames"][node["frame"]]["name"] == "mix") > 0


@pytest.mark.sanitize
def test_over_time_marks_a_deploy_and_a_rollback(compile_program, program, tmp_path):
    path = tmp_path / "app"
    for build in program, program, compile_program("callers.c", "-pthread", "-DSALT=2"), program:
        path.unlink(missing_ok=True)
        shutil.copy(build, path)
        ctl = record(tmp_path / "db", path, "--stacks", "off", rounds=1_000_000)
    reply = ctl.json("top", "--over-time")
    deploy, rollback = reply["deploys"]
    assert deploy["path"] == str(path) and deploy["build"] == rollback["previous"] != rollback["build"]
    assert sum(step["cores"] * step["seconds"] for step in reply["periods"]) == pytest.approx(
        reply["basis"]["cpu_seconds"], rel=0.01)
    assert ctl.run("top", "--over-time").stdout.count("  deploy at") == 2
    for command in ["stacks"], ["top", "--inclusive"], ["top", "--by", "thread"]:
        assert "have no call stacks" in ctl.run(*command, status=1).stderr
    assert "total" not in ctl.json("top")["functions"][0]
    assert "no lines or inlined functions" in ctl.run("top", "--by", "line").stderr


@pytest.mark.parametrize("arguments, status, message", [
    ("stacks --function seldon", 1, "did you mean 'seldom'"),
    ("stacks --thread none", 1, "top --by thread"),
    ("stacks --format folded --limit 3", 2, "leave out --limit"),
    ("top --by colour", 2, "function, inlined, line, file or thread"),
    ("top --over-time --inclusive", 2, "leave out"),
])
def test_mistakes_are_explained(ctl, arguments, status, message):
    assert message in ctl.run(*arguments.split(), status=status).stderr


@pytest.mark.parametrize("config, flags, seconds", [(0, perf_data.FREQ, 0.1), (0, 0, None), (3, perf_data.FREQ, None)],
                         ids=["cycles", "cycles-of-one-period", "cache-misses"])
def test_a_counter_gives_cpu_time_only_where_its_rate_tells(tmp_path, config, flags, seconds):
    samples = [perf_data.sample(2 + i, rest=struct.pack("<Q", 3_000_000)) for i in range(100)]
    event = perf_data.attr(0, config, flags | perf_data.SAMPLE_ID_ALL, perf_data.FIELDS | perf_data.PERIOD)
    (tmp_path / "data").write_bytes(perf_data.file_layout([perf_data.mmap(1, "/absent/a"), *samples], [event]))
    ctl = Profctl("--db", tmp_path / "db")
    ctl.run("import", tmp_path / "data")
    reply = ctl.json("top")
    assert reply["basis"]["cpu_seconds"] == reply["functions"][0]["cpu_seconds"] == seconds
    assert ("about 0.100 CPU seconds" in ctl.run("top").stdout) == bool(seconds)
