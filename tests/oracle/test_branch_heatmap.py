"""Heatmaps of traced programs, against llvm-bolt-heatmap's from the same perf.data and against the trace."""
import pytest

from support import ARCHITECTURES, llvm_tool, run
from support.product import imported
from support.trace import Mode

FLAGS = {"pie": ("-fpie", "-pie"), "fixed": ("-fno-pie", "-no-pie"), "static": ("-static",)}

pytestmark = [pytest.mark.parametrize("architecture", ARCHITECTURES), pytest.mark.usefixtures("build_dir")]


def assert_same_cdf(traced, binary, folder, *bolt_flags):
    ctl = imported(folder / "profd.db", traced.perf_data)
    ctl.run("heatmap", "--binary", binary, "--format", "bolt", "--output", folder / "ours")
    run([llvm_tool("llvm-bolt-heatmap"), binary, "-p", traced.perf_data, "-o", folder / "bolt", *bolt_flags],
        timeout=60, max_file_bytes=16 << 20)
    ours, bolt = ((folder / name).read_text().splitlines() for name in ("ours.csv", "bolt.csv"))
    assert len(bolt) > 8
    assert ours == bolt


@pytest.mark.parametrize("kind", FLAGS)
def test_cdf_of_a_program(compile_program, trace, tmp_path, architecture, kind):
    program = compile_program("branchy.c", *FLAGS[kind], architecture=architecture)
    assert_same_cdf(trace(program), program, tmp_path)


def test_cdf_where_addresses_are_not_file_offsets(compile_program, trace, tmp_path, architecture):
    program = compile_program("branchy.c", "-fuse-ld=lld", compiler=llvm_tool("clang"), architecture=architecture)
    assert_same_cdf(trace(program), program, tmp_path)


def test_cdf_of_a_shared_library(compile_program, trace, tmp_path, architecture):
    library = compile_program("branchy.c", "-DLIBRARY", "-shared", "-fPIC", name="libbranchy.so",
                              architecture=architecture)
    program = compile_program("branchy.c", "-DCALLER", library, architecture=architecture)
    assert_same_cdf(trace(program), library, tmp_path)


def test_cdf_of_ip_samples(compile_program, trace, tmp_path, architecture):
    program = compile_program("branchy.c", *FLAGS["pie"], architecture=architecture)
    assert_same_cdf(trace(program, mode=Mode.IP), program, tmp_path, "-ba")


def test_the_hot_bytes_are_those_that_ran(compile_program, trace, tmp_path, architecture):
    program = compile_program("branchy.c", *FLAGS["pie"], architecture=architecture)
    traced = trace(program, mode=Mode.EVERY_RANGE)
    ctl = imported(tmp_path / "profd.db", traced.perf_data)
    (report,) = ctl.json("heatmap", "--binary", program, "--block-size", 1)["binaries"]
    heat = {int(address, 16): count for address, count in report["buckets"]}
    truth = traced.truth()
    assert set(heat) == {address for first, last in truth.ranges for address in range(first, last + 1)}
    # The loose ends of a stack add heat, and lie only where a branch starts or lands.
    inner = set(truth.instructions) - {address for branch in truth.branches for address in branch}
    assert {address: heat[address] for address in inner} == {a: truth.instructions[a] for a in inner} != {}
