"""Density against perf2bolt, against a trace's truth, and its forecast against what then happens."""
import random
import re
import struct

import pytest

from support import ARCHITECTURES, Profctl, llvm_tool, need, run
from support.trace import Mode


def imported(perf_data):
    database = Profctl("--db", perf_data.with_suffix(".db"))
    database.run("import", perf_data)
    return database


def density(database, program, *flags):
    (report,) = database.json("density", "--binary", program, *flags)["binaries"]
    return report


def assert_equals_perf2bolt(program, perf_data, cutoffs, *flags):
    database = imported(perf_data)
    for cutoff in cutoffs:
        log = run([llvm_tool("perf2bolt"), program, "-p", perf_data, "-o", perf_data.with_suffix(".fdata"), *flags,
                   f"--profile-density-cutoff-hot={round(cutoff * 10000)}"]).stdout
        expected = float(re.search(r"density >= ([\d.]+)", log)[1])
        report = density(database, program, "--metric", "bolt", "--cutoff", cutoff)
        # perf2bolt prints one decimal.
        assert report["density"] == pytest.approx(expected, abs=expected * 0.01 + 0.05), cutoff
        assert report["source"] == ("ip" if flags else "branches")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("mode", [Mode.IP, Mode.SAMPLED], ids=["ip", "branches"])
@pytest.mark.parametrize("source, rounds", [("branchy.c", 300), ("long_tail.c", 50000)])
def test_bolt_metric_equals_perf2bolts(compile_program, trace, architecture, mode, source, rounds):
    program = compile_program(source, "-no-pie", architecture=architecture)
    traced = trace(program, rounds, mode=mode, period=31 if mode == Mode.IP else 101)
    assert_equals_perf2bolt(program, traced.perf_data, (80, 99), *(["-ba"] if mode == Mode.IP else []))


@pytest.mark.parametrize("fault", ["doubled", "misplaced"])
def test_bolt_metric_equals_perf2bolts_on_faulty_stacks(compile_program, trace, tmp_path, fault):
    """Hardware writes the newest entry twice, or has one out of its place."""
    program = compile_program("branchy.c", "-no-pie", architecture="x86_64")
    data = bytearray(trace(program, 300, mode=Mode.SAMPLED, period=101).perf_data.read_bytes())
    chance = random.Random(1)
    at, length = struct.unpack_from("<QQ", data, 40)
    end = at + length
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        at += size
        if kind == 9 and size > 32 * 24:
            entries = [data[at - i * 24:at - i * 24 + 24] for i in range(32, 0, -1)]
            if fault == "doubled":
                entries[0][16] |= 0x50  # a count of cycles
                entries = [entries[0], *entries[:-1]]
            else:
                entries.append(entries.pop(chance.randrange(1, 31)))
            data[at - 32 * 24:at] = b"".join(entries)
    (tmp_path / "perf.data").write_bytes(data)
    assert_equals_perf2bolt(program, tmp_path / "perf.data", (30, 60, 80, 99))


def test_bolt_metric_equals_perf2bolts_on_a_real_recording(compile_program, tmp_path):
    program = compile_program("branchy.c")
    run([need("perf"), "record", "-N", "-e", "cpu-clock:u", "-F", 10000, "-o", tmp_path / "perf.data", program, 100000])
    assert_equals_perf2bolt(program, tmp_path / "perf.data", (50, 99), "-ba")


@pytest.fixture
def mapped(compile_program):
    """A program with a block map, and the addresses of each function's blocks as llvm-readobj gives them."""
    program = compile_program("branchy.c", "-no-pie", "-fbasic-block-address-map", compiler=llvm_tool("clang"))
    blocks = {}
    for function in run([llvm_tool("llvm-readobj"), "--bb-addr-map", program]).stdout.split("Function {")[1:]:
        start = int(re.search(r"At: (\w+)", function)[1], 16)
        extents = re.findall(r" Offset: (\w+).*?Size: (\w+)", function, re.S)
        blocks[re.search(r"Name: (\S+)", function)[1]] = [
            range(start + int(offset, 16), start + int(offset, 16) + int(size, 16)) for offset, size in extents]
    return program, blocks


def listed_densities(traced):
    report = density(imported(traced.perf_data), traced.program, "--cutoff", 100, "--threshold", 1e9, "--limit", 99)
    assert report["density"] == report["functions"][0]["density"] == min(f["density"] for f in report["functions"])
    return {function["name"]: function["density"] for function in report["functions"]}


def test_blocks_metric_is_the_mean_count_of_the_blocks(mapped, trace):
    program, blocks = mapped
    traced = trace(program, 20, mode=Mode.EVERY_RANGE)
    ran, found = traced.truth().instructions, listed_densities(traced)
    for name in ("interpret", "collatz", "fibonacci", "compare", "run_rounds"):
        assert found[name] == pytest.approx(sum(ran[b.start] for b in blocks[name] if b) / len(blocks[name])), name


def test_blocks_metric_counts_each_ip_sample_once(mapped, trace):
    program, blocks = mapped
    traced = trace(program, 20, mode=Mode.IP, period=11)
    ips = [int(ip, 16) for ip in run([need("perf"), "script", "-i", traced.perf_data, "-F", "ip"]).stdout.split()]
    found = listed_densities(traced)
    for name in ("interpret", "collatz", "fibonacci", "compare", "run_rounds"):
        assert found[name] == pytest.approx(sum(ip in b for b in blocks[name] for ip in ips) / len(blocks[name])), name


@pytest.mark.parametrize("mode, period", [(Mode.IP, 211), (Mode.SAMPLED, 503)], ids=["ip", "branches"])
def test_forecast_from_the_first_tenth_is_within_a_factor_of_two(compile_program, trace, mode, period):
    program = compile_program("long_tail.c", "-no-pie", architecture="x86_64")
    tenth, whole = (imported(trace(program, n, mode=mode, period=period).perf_data) for n in (100000, 1000000))
    waited = whole.json("top")["basis"]["seconds"] - tenth.json("top")["basis"]["seconds"]
    for metric in ("blocks", "bolt"):
        reached = density(whole, program, "--metric", metric)["density"]
        report = density(tenth, program, "--metric", metric, "--threshold", reached)
        assert 5 < report["samples_factor"] < 20
        assert report["samples_factor_low"] < 10 and report["forecast"]["seconds_low"] < waited
        if mode == Mode.IP:  # the branch records are fewer, and give only a lower bound
            assert report["samples_factor_high"] > 10 and report["forecast"]["seconds_high"] > waited
        assert waited / 2 < report["forecast"]["seconds"] < waited * 2
        assert "boost" not in report["forecast"]


def test_the_factor_allows_for_code_not_seen_yet(compile_program, trace):
    program = compile_program("long_tail.c", "-no-pie", architecture="x86_64")
    reached = density(imported(trace(program, 300000, mode=Mode.IP).perf_data), program)["density"]
    # So few samples depend on where the first one falls, which the leading zeros change.
    reports = [density(imported(trace(program, "0" * zeros + "1000", mode=Mode.IP).perf_data), program,
                       "--threshold", reached) for zeros in range(0, 15, 3)]
    assert all(report["sparse"] and report["shortfall"] < 300 / 4 for report in reports)
    # Real programs that look alike at this point need a seventh as many, so there can only be a lower bound.
    assert all(report["samples_factor_low"] < 300 and report["samples_factor_high"] is None for report in reports)
    assert all(report["samples_factor"] > 1.5 * report["shortfall"] for report in reports)


def test_the_forecast_for_many_equally_hot_functions(compile_program, tmp_path):
    """As in a database server. Most are seen once or never, and yet few are colder than those that were seen."""
    program = compile_program("long_tail.c", "-no-pie")
    starts = re.findall(r"(?m)^(\w+) t step_", run(["nm", program]).stdout)
    samples = random.Random(1).choices(starts, k=20000)

    def first(count):
        (tmp_path / "text").write_text("".join(f"S {address} 1\n" for address in samples[:count]))
        database = Profctl("--db", tmp_path / f"{count}.db")
        database.run("import", tmp_path / "text", "--binary", program)
        return database

    goal = ("--threshold", density(first(20000), program)["density"])
    thin, fuller = (density(first(count), program, *goal) for count in (800, 2000))
    assert thin["samples_factor_low"] < 25 and thin["samples_factor"] < 2 * thin["shortfall"]
    assert fuller["samples_factor_low"] < 10 < fuller["samples_factor_high"]
    few = first(110)
    for flags in goal, ():
        assert density(few, program, *flags)["samples_factor_high"] is None
        assert "It needs at least" in few.run("density", *flags).stdout


def test_functions_that_only_jump_do_not_pin_the_bolt_metric_at_zero(compile_program, trace, tmp_path):
    source = tmp_path / "thunk.c"
    source.write_text("""#include <stdlib.h>
        __attribute__((noipa)) int thunk(void) { return rand(); }
        int main(void) { for (int i = 0; i < 20000; i++) thunk(); }""")
    program = compile_program(source, "-fcf-protection=none", architecture="x86_64")
    assert_equals_perf2bolt(program, trace(program).perf_data, (99,))


def test_branch_records_have_llvms_thresholds(compile_program, trace):
    program = compile_program("branchy.c")
    database = imported(trace(program, 5).perf_data)
    assert [density(database, program, "--metric", name)["threshold"] for name in ("blocks", "bolt")] == [50, 60]


def test_ip_samples_are_enough_when_llvm_profdata_finds_them_close_to_a_long_run(compile_program, trace, tmp_path):
    program = compile_program("long_tail.c", "-g", "-fdebug-info-for-profiling", compiler=llvm_tool("clang"))
    whole = imported(trace(program, 100000, mode=Mode.IP, period=23).perf_data)
    whole.run("export", "--binary", program, "--format", "llvm-sample", "--output", tmp_path / "whole")
    for period, enough in (20011, False), (211, True):
        part = imported(trace(program, 100000, mode=Mode.IP, period=period, seed=2).perf_data)
        for form in "bolt", "autofdo", "llvm-sample":
            advice = part.run("export", "--binary", program, "--format", form, "--output", tmp_path / "part").stderr
            assert ("density" not in advice) == enough
        log = run([llvm_tool("llvm-profdata"), "overlap", "--sample", tmp_path / "part", tmp_path / "whole"]).stdout
        similarity = float(re.search(r"similarity: ([\d.]+)", log)[1])
        assert (similarity >= 90) == enough
        for metric in "blocks", "bolt", "llvm":
            report = density(part, program, "--metric", metric)
            assert report["sufficient"] == enough
            assert report["overlap"] == pytest.approx(similarity, abs=6 if enough else 15)
        assert ("few-samples" not in part.run("check").stdout) == enough


def test_thousands_of_samples_are_thin_for_much_code(compile_program, tmp_path):
    program = compile_program("long_tail.c")
    code = re.findall(r"(?m)^ +([0-9a-f]+):", run([llvm_tool("llvm-objdump"), "-d", "-j", ".text", program]).stdout)
    for count, enough in (1, False), (20, True):
        (tmp_path / "text").write_text("".join(f"S {address} {count}\n" for address in code))
        database = Profctl("--db", tmp_path / f"{count}.db")
        database.run("import", tmp_path / "text", "--binary", program)
        assert density(database, program)["count"] > 2000
        database.run("density", "--require", status=0 if enough else 3)
        assert ("few-samples" not in database.run("check").stdout) == enough
        assert ("thin" not in database.run("export", "--format", "bolt", "--output", tmp_path / "out").stderr.split(
            str(tmp_path))[0]) == enough
