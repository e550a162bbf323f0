"""The SVG heatmap, read back with an XML parser and compared with the JSON of the same recording."""
import os
import re
import shutil
from xml.etree import ElementTree

import pytest

from support import Profctl, need, run, wait_until

SVG = "{http://www.w3.org/2000/svg}"
CELL = re.compile(r"(0x[0-9a-f]+)-(0x[0-9a-f]+): (?!no samples)(.*)")
CEILINGS = {0: 0.1, 0.1: 0.3, 0.3: 1, 1: 3, 3: 10, 10: 100}
HOSTILE = "</title><script>a()</script>]]>&x;\"'"


def record(folder, program):
    bound = Profctl("--db", folder / "profd.db")
    bound.run("record", "--frequency", 4000, "--", program)
    return bound


@pytest.fixture(scope="module")
def program(compile_program):
    return compile_program("heat.cc", compiler="g++")


@pytest.fixture(scope="module")
def ctl(build_dir, program, tmp_path_factory):
    return record(tmp_path_factory.mktemp("svg"), program)


def draw(ctl, *arguments):
    root = ElementTree.fromstring(ctl.run("heatmap", "--format", "svg", *arguments).stdout)
    assert {element.tag.removeprefix(SVG) for element in root.iter()} <= {"svg", "title", "rect", "text", "path"}
    for element in root.iter():
        assert 0 <= float(element.get("x", 0)) < float(root.get("width"))
        assert 0 <= float(element.get("y", 0)) < float(root.get("height"))
    return root


def words(root):
    return "\n".join(text.text or "" for text in root.iter(SVG + "text"))


def hot_cells(root):
    """{first address: (last address, level, names)}"""
    tips = [title.text.split("\n") for title in root.iter(SVG + "title")]
    return {int(cell[1], 16): (int(cell[2], 16), cell[3], tip[1:]) for tip in tips if (cell := CELL.fullmatch(tip[0]))}


def test_the_coloured_cells_are_the_buckets(ctl):
    options = "--binary", "heat", "--block-size", 16
    root, (binary,) = draw(ctl, *options, "--line-size", 32), ctl.json("heatmap", *options)["binaries"]
    cells = hot_cells(root)
    assert {(first, cell[0]) for first, cell in cells.items()} == {
        (int(address, 16), int(address, 16) + 15) for address, _ in binary["buckets"]}
    for address, count in binary["buckets"]:
        level, share = cells[int(address, 16)][1], 100 * count / binary["samples"]
        floor = 0 if level.startswith("under") else float(level.split("%")[0])
        assert floor * 0.9 <= share <= CEILINGS[floor] * 1.1
    assert any("app::crunch(int)" in names for _, _, names in cells.values())
    for part in (f"{binary['samples']:,} samples", ".text ", "Working set", "+0x80",
                 f"Hottest:\n{binary['functions'][0]['share']:.1f}%\napp::crunch(int)"):
        assert part in words(root)


def test_the_zoom_options_apply(ctl):
    function = ctl.json("top")["functions"][0]
    start = int(function["address"], 16)
    cells = hot_cells(draw(ctl, "--function", function["name"]))
    assert cells and all(last >= start and first < start + function["size"] for first, (last, _, _) in cells.items())
    nothing = draw(ctl, "--max-address", 1)
    assert not hot_cells(nothing) and "No samples at these addresses" in words(nothing)
    assert "one of them" in ctl.run("heatmap", "--format", "svg", "--json", status=2).stderr


def test_stored_maps_are_drawn(attach, workload):
    running, daemon = attach(workload, "wait work 100 wait", analysis_interval="1s")
    running.step()
    wait_until(lambda: "heavy" in daemon.run("heatmap", "--stored", status=None).stdout, "a stored heatmap")
    text = words(draw(daemon, "--stored"))
    assert re.search(r"Stored heatmaps.*Hottest:.*heavy.*Computed ", text, re.DOTALL)
    assert "Shares are of each binary's own heat." in text


def test_a_large_map_is_cut_and_says_so(ctl):
    root = draw(ctl, "--block-size", "1,2,4,8,16,32,64,128", "--line-size", 4096)
    assert "go on with --min-address 0x" in words(root)
    assert words(root).split("\n").count("+0x0") > len(re.findall("^0x", words(root), re.MULTILINE)) == 16384 // 4096


@pytest.mark.sanitize
def test_hostile_names_stay_text(build_dir, program, tmp_path):
    copy = tmp_path / os.fsdecode(b"<a>&\x1b\xff\xef\xbf\xbe")
    shutil.copy(program, copy)
    name = os.fsdecode(HOSTILE.encode() + b"\x01\xef\xbf\xbf" + b"\xcc\x81" * 20000)
    run([need("objcopy"), "--redefine-sym", f"_ZN3app6crunchEi={name}", "--rename-section", ".text=<&>", copy])
    root = draw(record(tmp_path, copy))
    assert HOSTILE + r"\x01\xef\xbf\xbf" in words(root)
    assert r"<a>&\x1b\xff\xef\xbf\xbe" in root.find(SVG + "title").text
    assert "<&> " in words(root)
    assert max(len(element.text or "") for element in root.iter()) < 2000
