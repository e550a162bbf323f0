"""heatmap and top on a real recording, as a user sees them."""
import os
import re
import shutil
import subprocess

import pytest

from support import Profctl, run, wait_until
from support.workload import WORK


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


def window_of(function):
    return "--min-address", function["address"], "--max-address", int(function["address"], 16) + function["size"] - 1


def total(buckets):
    return sum(count for _, count in buckets)


@pytest.mark.sanitize
def test_every_sample_is_in_a_bucket_at_every_size(ctl):
    result = ctl.json("heatmap")
    assert sum(binary["samples"] for binary in result["binaries"]) == result["basis"]["samples"]
    assert sum(binary["share"] for binary in result["binaries"]) == pytest.approx(100, abs=0.01)
    for binary in (b for b in result["binaries"] if b["addresses"] != "none"):
        assert [level["block_size"] for level in (binary, *binary["zoom"])] == [64, 4096, 262144]
        assert {total(level["buckets"]) for level in (binary, *binary["zoom"])} == {binary["samples"]}
        assert sum(s["count"] for s in binary["sections"]) + binary["outside_sections"]["count"] == binary["samples"]


@pytest.mark.sanitize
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
@pytest.mark.sanitize
def test_the_default_is_one_screen(ctl, columns, rows):
    text = screen(ctl, columns, rows, "heatmap")
    assert len(text.splitlines()) < rows
    assert max(map(len, text.splitlines())) <= columns
    assert text.index("app::crunch(int)") < text.index("libc.so.6")
    assert "--function" in text and "\x1b" not in text
    assert "Blank: no code" in text and "~ empty rows" in text
    assert max(map(len, screen(ctl, columns, rows, "top").splitlines())) <= columns


@pytest.mark.parametrize("name", ["app::crunch(int)", "_ZN3app6crunchEi"])
def test_a_function_is_zoomed_by_either_name(ctl, name):
    function = ctl.json("top")["functions"][0]
    (binary,) = ctl.json("heatmap", "--function", name, "--block-size", 1)["binaries"]
    assert total(binary["buckets"]) == function["samples"]
    assert binary["left_out"] == binary["samples"] - function["samples"]
    assert binary["functions"][0]["share"] == pytest.approx(function["share"], abs=0.001)


def test_a_function_s_screen_is_about_that_function_alone(ctl):
    function = ctl.json("top")["functions"][0]
    text = screen(ctl, 80, 24, "heatmap", "--function", function["name"])
    assert text.count(function["name"]) == 1 and f"{function['samples']:,} samples" in text
    assert ".text" not in text and "Left out" not in text
    assert sum(float(share) for share in re.findall(r" ([\d.]+)%$", text, re.M)) == pytest.approx(100, abs=1)


def test_a_sampled_function_beats_namesakes_without_samples(ctl, program):
    assert "plain(long)" in run(["nm", "-C", program]).stdout
    function = next(f for f in ctl.json("top")["functions"] if f["name"] == "plain")
    assert ctl.json("heatmap", "--function", "plain")["min_address"] == function["address"]


def test_only_a_function_gets_cells_under_16_bytes(ctl):
    function = next(f for f in ctl.json("top")["functions"] if f["name"] == "plain")
    assert "cell 1 B" in screen(ctl, 200, 50, "heatmap", "--function", "plain")
    assert "cell 16 B" in screen(ctl, 200, 50, "heatmap", *window_of(function))


def test_an_address_window_draws_only_binaries_with_heat_in_it(ctl):
    text = screen(ctl, 100, 50, "heatmap", *window_of(ctl.json("top")["functions"][0]))
    assert "app::crunch(int)" in text and "Left out by address" in text
    assert "libc.so.6" not in text and "No samples" not in text and ".text" not in text
    assert screen(ctl, 100, 50, "heatmap", "--max-address", 1).count("No samples at these addresses") == 1


@pytest.mark.parametrize("columns", [80, 100, 132, 200])
def test_rows_start_at_round_addresses(ctl, columns):
    rows = re.findall(r"^ *(0x\w+)[ ~]([ .:+oO#@]+) [ <\d]{2}\d\.\d%", screen(ctl, columns, 50, "heatmap"), re.M)
    assert rows
    for address, cells in rows:
        assert len(cells).bit_count() == 1 and int(address, 16) % (16 * len(cells)) == 0


def test_a_server_gets_the_most_rows_and_the_kernel_comes_last(spawn, start_daemon, tmp_path):
    server = spawn(["redis-server", "--port", 0, "--unixsocket", "s", "--save", ""], cwd=tmp_path,
                   stdout=subprocess.DEVNULL)
    wait_until((tmp_path / "s").exists, "redis to listen")
    daemon = start_daemon("--pid", server.pid)
    run(["redis-benchmark", "-s", "s", "-P", 8, "-n", 40000, "-t", "set,get,lpush,zadd"], cwd=tmp_path)
    lines = screen(daemon, 80, 24, "heatmap").splitlines()
    headings = [i for i, line in enumerate(lines) if ", cell " in line]
    names = [os.path.basename(lines[i].split()[0]) for i in headings]
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert headings[0] == 1 + daemon.json("heatmap")["weighted"]
    assert names[0].startswith("redis") and headings[1] - headings[0] > 4
    sampled = [os.path.basename(each["path"]) for each in daemon.json("heatmap")["binaries"]]
    libraries = [name for name in sampled if name not in (names[0], "[kernel]")]
    assert names[1] == libraries[0] and "libc.so.6" in libraries
    assert (names[-1] == "[kernel]") == (daemon.json("heatmap")["basis"]["kernel"] > 0)


def test_weighted_shares_are_labelled(program, tmp_path):
    recording = Profctl("--db", tmp_path / "db")
    for frequency, weighted in ((4000, False), (500, True)):
        recording.run("record", "--event", "cpu-clock", "--frequency", frequency, "--", program)
        for selector in ([], ["--binary", program]):
            assert recording.json("heatmap", *selector)["weighted"] == weighted
            assert ("shares are weighted" in recording.run("heatmap", *selector).stdout) == weighted


def test_the_stored_heatmap_is_the_one_from_the_schedule(attach, workload, tmp_path):
    program = shutil.copy(workload, tmp_path)
    process, daemon = attach(program, "wait", WORK, "wait", flush_interval="50ms", analysis_interval="100ms")
    process.step()
    selector = ("heatmap", "--binary", program)
    (live,) = daemon.json(*selector)["binaries"]
    wait_until(lambda: f"{live['samples']:,} samples" in daemon.run(*selector, "--stored", status=None).stdout,
               "a stored heatmap of all the samples")
    daemon.stop()

    recording = Profctl("--db", daemon.db)
    recording.run("record", "--", program, *WORK.split())
    (stored,) = recording.json(*selector, "--stored")["binaries"]
    assert stored["buckets"] == live["buckets"] != recording.json(*selector)["binaries"][0]["buckets"]
    text = screen(recording, 80, 24, "heatmap", "--stored")
    assert f"Computed {stored['computed']}" in text and live["functions"][0]["name"] in text
    assert len(text.splitlines()) < 24


def test_a_boost_does_not_tilt_the_stored_screen(attach, workload, compile_program):
    program = compile_program("drift.c")
    _, daemon = attach(workload, "wait", analysis_interval="100ms")
    for frequency, percent in (500, 0), (5000, 100):
        recording = Profctl("--db", daemon.db.with_name(f"{frequency}.db"))
        recording.run("record", "--event", "cpu-clock", "--frequency", frequency, "--", program, 20_000_000, percent)
        daemon.run("merge", daemon.db.with_name(f"{frequency}.db"))
    selector = ("heatmap", "--binary", program)
    (live,) = daemon.json(*selector)["binaries"]
    wait_until(lambda: f"{live['samples']:,} samples" in daemon.run(*selector, "--stored", status=None).stdout,
               "a stored heatmap of all the samples")
    text = daemon.run(*selector, "--stored", "--line-size", 1).stdout
    shown = {address: float(share) for address, share in re.findall(r"(?m)^ *(0x\w+)\D+?([\d.]+)%", text)}
    (address, count), weight = max(zip(live["buckets"], live["weights"]), key=lambda pair: pair[1] - pair[0][1])
    assert weight > 2 * count and shown[address] == pytest.approx(100 * weight / live["total"], abs=0.1)


def test_addresses_choose_between_namesakes(ctl):
    function = next(f for f in ctl.json("top")["functions"] if f["name"] == "app::crunch(long)")
    result = ctl.json("heatmap", "--function", "app::crunch", *window_of(function))
    assert result["binaries"][0]["total"] == function["samples"]


def test_a_function_without_samples_says_so(ctl):
    assert "No samples at these addresses" in ctl.run("heatmap", "--function", "idle").stdout


def test_each_block_size_gets_a_map_in_the_output_file(ctl, program, tmp_path):
    assert not ctl.run("heatmap", "--binary", program, "--block-size", "16,4K", "--output", tmp_path / "map").stdout
    text = (tmp_path / "map").read_text()
    assert text.index("cell 16 B") < text.index("cell 4 KiB") < text.index("Working set:")
    assert re.search(r"50% of the heat is in .* of code.* whole 4 KiB pages", " ".join(text.split()))


@pytest.mark.parametrize("count, settled", [(1, False), (10000, True)])
def test_a_short_runs_working_set_is_a_lower_bound(program, tmp_path, count, settled):
    main = int(run(["nm", program]).stdout.split(" T main\n")[0][-16:], 16)
    (tmp_path / "text").write_text(f"S {main:x} {count}\nS {main + 64:x} {2 * count}\n")
    short = Profctl("--db", tmp_path / "db")
    short.run("import", tmp_path / "text", "--binary", program)
    (binary,) = short.json("heatmap")["binaries"]
    assert binary["working_set"][2]["bytes"] == 128 and binary["working_set"][2]["settled"] == settled
    assert binary["unseen_percent"] == pytest.approx(0 if settled else 100 / 3, abs=0.01)
    for form in "text", "svg":
        words = " ".join(re.sub("<.*?>", " ", short.run("heatmap", "--format", form).stdout).split())
        assert f"99% in {'' if settled else 'at least '}128 B" in words


@pytest.mark.sanitize
def test_bolt_files_default_to_the_executable(ctl, program, tmp_path):
    arguments = ("heatmap", "--format", "bolt", "--output", tmp_path / "map")
    assert "skips" not in ctl.run(*arguments, "--binary", "libc.so.6").stderr
    notes = ctl.run(*arguments).stderr
    assert str(program) in notes and re.search(r"skips .*libc\.so\.6.*--binary NAME", notes)
    assert ".text, " in (tmp_path / "map-section-hotness.csv").read_text()


def test_a_refused_export_leaves_no_files(ctl, tmp_path):
    refusal = ctl.run("heatmap", "--function", "idle", "--format", "bolt", "--output", tmp_path / "map", status=1)
    assert "no samples at those addresses" in refusal.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, status, advice", [
    (["--function", "app::crunch"], 1, "app::crunch(long) in heat at 0x"),
    (["--function", "plian"], 1, "did you mean 'plain'"),
    (["--block-size", "64,100"], 2, "'100' is not a larger multiple"),
    (["--stored"], 1, "leave out --stored"),
    (["--stored", "--since", "1h"], 2, "--since cannot change it"),
    (["--line-size", "0"], 2, "--line-size"),
    (["--min-address", "0x20", "--max-address", "0x10"], 2, "swap them"),
    (["--min-address", "here"], 2, "--min-address"),
    (["--format", "png"], 2, "or bolt"),
    (["--format", "bolt"], 2, "--output PREFIX"),
])
def test_mistakes_get_the_next_step(ctl, arguments, status, advice):
    result = ctl.run("heatmap", *arguments, status=status)
    assert advice in result.stderr
    assert not result.stdout
