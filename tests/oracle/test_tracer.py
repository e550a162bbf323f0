"""The branch recorder is other tests' ground truth, so it is itself checked against perf and LLVM's tools."""
import re
from collections import Counter

import pytest

from support import ARCHITECTURES, llvm_tool, need, run
from support.trace import Mode


@pytest.fixture(scope="module", params=ARCHITECTURES)
def program(request, compile_program):
    return compile_program("branchy.c", "-g", "-no-pie", architecture=request.param)


def perf_script(traced, field):
    return run([need("perf"), "script", "-i", traced.perf_data, "-F", field]).stdout.splitlines()


def stacks(traced):
    return [[tuple(int(a, 16) for a in entry.split("/")[:2]) for entry in line.split()]
            for line in perf_script(traced, "brstack")]


def test_perf_reads_every_range_or_every_branch_once(program, trace):
    traced = trace(program, 10, mode=Mode.EVERY_RANGE)
    truth, read = traced.truth(), stacks(traced)
    assert {len(stack) for stack in read[:-1]} == {32}
    assert truth.ranges == Counter((older[1], newer[0]) for stack in read for newer, older in zip(stack, stack[1:])
                                   if older[1] in truth.instructions)

    traced = trace(program, 10, mode=Mode.EVERY_BRANCH)
    read = Counter(tuple(a if a in truth.instructions else None for a in entry) for s in stacks(traced) for entry in s)
    del read[None, None]
    assert read == traced.truth().branches == truth.branches


def test_the_program_is_mapped_before_its_loader(program, trace):
    events = run([need("perf"), "script", "-i", trace(program, 1).perf_data, "-F", "pid", "--show-mmap-events"]).stdout
    assert re.search(r"MMAP2.* r-xp (.*)", events)[1] == str(program)


def test_ip_samples_follow_the_instructions(program, trace):
    traced = trace(program, 1, mode=Mode.IP, period=1)
    ran = traced.truth().instructions
    assert ran == Counter(ip for line in perf_script(traced, "ip") if (ip := int(line, 16)) in ran)


def test_the_truth_fits_the_disassembly(program, trace):
    truth = trace(program, 10).truth()
    listing = run([llvm_tool("llvm-objdump"), "-d", "--no-show-raw-insn", program]).stdout
    code = {int(address, 16): name for address, name in re.findall(r"^ +([0-9a-f]+):\s+(\S+)", listing, re.M)}
    assert all(re.match(r"j|call|ret|b|[ct]bn?z", code[source]) for source, _ in truth.branches if source)
    covered = Counter()
    for (first, last), count in truth.ranges.items():
        covered.update({address: count for address in range(first, last + 1) if address in code})
    assert covered == truth.instructions


def test_llvm_makes_profiles_of_it(program, trace, tmp_path):
    traced = trace(program)
    assert f" {program}\n" in run([need("perf"), "buildid-list", "-i", traced.perf_data]).stdout
    run([llvm_tool("perf2bolt"), program, "-p", traced.perf_data, "-o", tmp_path / "fdata"])
    assert re.search(r"^1 interpret\S* \w+ 1 collatz\S* 0 \d+ [1-9]", (tmp_path / "fdata").read_text(), re.M)
    run([llvm_tool("llvm-profgen"), "--binary", program, "--perfdata", traced.perf_data, "--format=text",
         "--output", tmp_path / "profile"], cwd=tmp_path)
    assert re.search(r"^collatz:[1-9]", (tmp_path / "profile").read_text(), re.M)


def test_tight_loops_count_and_repeats_and_page_ends_do_not(compile_program, trace):
    program = compile_program("corners.S", "-nostdlib", "-static", architecture="x86_64")
    symbols = map(str.split, run([llvm_tool("llvm-nm"), program]).stdout.splitlines())
    at = {name: int(address, 16) for address, _, name in symbols}
    truth = trace(program).truth()
    assert truth.branches == {(at["tight"], at["tight"]): 9, (at["hop"], at["landing"]): 1, (at["leap"], at["edge"]): 1,
                              (at["leave"], at["exit"]): 1}
    assert [truth.instructions[at[name]] for name in ("tight", "fill", "across")] == [10, 1, 1]
