"""heatmap and top on a real recording, as a user sees them."""
import os

import pytest

from support import Profctl, run


@pytest.fixture(scope="module")
def program(compile_program):
    return compile_program("heat.cc", compiler="g++")


@pytest.fixture(scope="module")
def ctl(build_dir, program, tmp_path_factory):
    bound = Profctl("--db", tmp_path_factory.mktemp("heatmap") / "profd.db")
    bound.run("record", "--frequency", 4000, "--", program)
    return bound


def screen(ctl, columns, rows, *arguments):
    return ctl.run(*arguments, env=os.environ | {"COLUMNS": str(columns), "LINES": str(rows)}).stdout


def total(buckets):
    return sum(count for _, count in buckets)


def test_every_sample_is_in_a_bucket_at_every_size(ctl):
    result = ctl.json("heatmap")
    assert sum(binary["samples"] for binary in result["binaries"]) == result["basis"]["samples"]
    assert sum(binary["share"] for binary in result["binaries"]) == pytest.approx(100, abs=0.01)
    for binary in (b for b in result["binaries"] if b["addresses"] != "none"):
        assert [level["block_size"] for level in (binary, *binary["zoom"])] == [64, 4096, 262144]
        assert {total(level["buckets"]) for level in (binary, *binary["zoom"])} == {binary["samples"]}
        assert sum(s["count"] for s in binary["sections"]) + binary["outside_sections"]["count"] == binary["samples"]


def test_top_accounts_for_every_sample(ctl, program):
    whole, short = ctl.json("top", "--limit", 1000), ctl.json("top", "--limit", 2)
    assert sum(function["samples"] for function in whole["functions"]) == whole["basis"]["samples"]
    assert short["functions"] == whole["functions"][:2]
    assert short["rest"]["count"] == sum(function["samples"] for function in whole["functions"][2:])

    first = whole["functions"][0]
    assert (first["name"], first["binary"]) == ("app::crunch(int)", str(program))
    assert f"{int(first['address'], 16):016x} {first['size']:016x} T _ZN3app6crunchEi" in run(
        ["nm", "-S", program]).stdout


@pytest.mark.parametrize("columns, rows", [(60, 30), (80, 24), (200, 50)])
def test_the_default_is_one_screen(ctl, columns, rows):
    text = screen(ctl, columns, rows, "heatmap")
    assert len(text.splitlines()) < rows
    assert max(map(len, text.splitlines())) <= columns
    assert text.index("app::crunch(int)") < text.index("libc.so.6")
    assert "--function" in text and "\x1b" not in text
    assert max(map(len, screen(ctl, columns, rows, "top").splitlines())) <= columns


@pytest.mark.parametrize("name", ["app::crunch(int)", "_ZN3app6crunchEi"])
def test_a_function_is_zoomed_by_either_name(ctl, name):
    function = ctl.json("top")["functions"][0]
    (binary,) = ctl.json("heatmap", "--function", name, "--block-size", 1)["binaries"]
    assert total(binary["buckets"]) == function["samples"]
    assert binary["left_out"] == binary["samples"] - function["samples"]
    assert binary["functions"][0]["share"] == pytest.approx(function["share"], abs=0.001)
    assert f"Left out by address: {binary['left_out']:,} samples" in ctl.run("heatmap", "--function", name).stdout


def test_addresses_choose_between_namesakes(ctl):
    function = next(f for f in ctl.json("top")["functions"] if f["name"] == "app::crunch(long)")
    result = ctl.json("heatmap", "--function", "app::crunch", "--min-address", function["address"],
                      "--max-address", hex(int(function["address"], 16) + function["size"] - 1))
    assert result["binaries"][0]["total"] == function["samples"]


def test_a_function_without_samples_says_so(ctl):
    assert "No samples at these addresses" in ctl.run("heatmap", "--function", "idle").stdout


def test_each_block_size_gets_a_map_in_the_output_file(ctl, program, tmp_path):
    assert not ctl.run("heatmap", "--binary", program, "--block-size", "16,4K", "--output", tmp_path / "map").stdout
    text = (tmp_path / "map").read_text()
    assert text.index("cell 16 B") < text.index("cell 4 KiB") < text.index("Working set:")


def test_bolt_files_default_to_the_executable(ctl, program, tmp_path):
    assert str(program) in ctl.run("heatmap", "--format", "bolt", "--output", tmp_path / "map").stderr
    assert ".text, " in (tmp_path / "map-section-hotness.csv").read_text()


def test_a_refused_export_leaves_no_files(ctl, tmp_path):
    refusal = ctl.run("heatmap", "--function", "idle", "--format", "bolt", "--output", tmp_path / "map", status=1)
    assert "no samples at those addresses" in refusal.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, status, advice", [
    (["--function", "app::crunch"], 1, "app::crunch(long) in heat at 0x"),
    (["--function", "plian"], 1, "did you mean 'plain'"),
    (["--block-size", "64,100"], 2, "'100' is not a larger multiple"),
    (["--line-size", "0"], 2, "--line-size"),
    (["--min-address", "0x20", "--max-address", "0x10"], 2, "swap them"),
    (["--min-address", "here"], 2, "--min-address"),
    (["--format", "png"], 2, "text or bolt"),
    (["--format", "bolt"], 2, "--output PREFIX"),
])
def test_mistakes_get_the_next_step(ctl, arguments, status, advice):
    result = ctl.run("heatmap", *arguments, status=status)
    assert advice in result.stderr
    assert not result.stdout
