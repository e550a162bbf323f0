"""Branch records of a true trace, through the reader of live rings, against the trace."""
from collections import Counter

import pytest

from support import ARCHITECTURES, run
from support.trace import Mode

RANGE, BRANCH = 1, 2
FOREIGN = 2**64 - 1


def replay(build_dir, traced, mapping, kind):
    """The counts and the mispredictions in one mapping, by link-time addresses."""
    summary, *rows = run([build_dir / "tests" / "replay_ring", traced.perf_data]).stdout.splitlines()
    assert int(summary.split()[0]) > 50, summary
    shift = mapping.start - mapping.bias - mapping.file_offset
    counts, mispredicts = Counter(), Counter()
    for row in rows:
        *numbers, path = row.split(" ", 5)
        found, source, target, count, missed = map(int, numbers)
        if (found, path) == (kind, str(mapping.path)):
            key = tuple(None if offset == FOREIGN else offset + shift for offset in (source, target))
            counts[key] += count
            mispredicts[key] += missed
    return counts, mispredicts


@pytest.fixture(params=ARCHITECTURES)
def program(request, compile_program):
    return compile_program("branchy.c", "-fpie", "-pie", architecture=request.param)


def test_ranges_equal_the_trace(build_dir, program, trace):
    traced = trace(program, mode=Mode.EVERY_RANGE)
    assert len(traced.mappings) >= 3  # the program, libc and the loader
    for mapping in traced.mappings:
        assert replay(build_dir, traced, mapping, RANGE)[0] == traced.truth(mapping.path).ranges


def test_branches_and_mispredictions_equal_the_trace(build_dir, program, trace):
    traced = trace(program, mode=Mode.EVERY_BRANCH)
    assert 0 < traced.truth().mispredicts.total() < traced.truth().branches.total()
    for mapping in traced.mappings:
        truth = traced.truth(mapping.path)
        assert replay(build_dir, traced, mapping, BRANCH) == (truth.branches, truth.mispredicts)
