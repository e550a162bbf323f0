"""Imported call stacks against perf's own walk of the same samples."""
import shutil

import pytest

from support import Profctl, run
from support import perf_data as pd
from support.unwinding import End, count_equal, perf_record, perf_stacks, stored_stacks


def load(path, database):
    Profctl("--db", database).run("import", path)
    return stored_stacks(database)


@pytest.mark.sanitize
def test_hard_frames_are_walked_as_perf_walks_them(compile_program, tmp_path):
    recording = perf_record(tmp_path / "data", "dwarf,16384", compile_program("hard_frames.c", "-pthread", "-s"), 30)
    stacks = load(recording, tmp_path / "db")
    assert sum(stack.end == End.COMPLETE for stack in stacks) >= 0.95 * len(stacks) > 50
    assert sum(count_equal(stacks, perf_stacks(recording))) >= 0.9 * len(stacks)
    assert {"second", "hard_frames"} <= {stack.thread for stack in stacks}


def test_frame_pointers_give_the_same_stacks_as_data_and_as_text(compile_program, tmp_path):
    recording = perf_record(tmp_path / "data", "fp", compile_program("hard_frames.c", "-pthread", "-O0"), 30, 5, 8)
    (tmp_path / "text").write_text(run(["perf", "script", "-i", recording, "--show-mmap-events"]).stdout)
    stacks, from_text = load(recording, tmp_path / "db"), load(tmp_path / "text", tmp_path / "other")
    assert {stack.end for stack in stacks} == {End.AS_RECORDED} and max(len(stack.user) for stack in stacks) >= 8
    assert count_equal(from_text, [stack.user for stack in stacks])[0] >= 0.9 * len(stacks)


def test_an_import_with_the_binary_replaces_one_without(compile_program, tmp_path):
    program = shutil.copy(compile_program("hard_frames.c", "-pthread", "-s"), tmp_path / "program")
    recording = perf_record(tmp_path / "data", "dwarf", program, 30, 2, 8)
    program.rename(tmp_path / "hidden")
    before = load(recording, tmp_path / "db")
    (tmp_path / "hidden").rename(program)
    after = load(recording, tmp_path / "db")
    assert len(after) == len(before)
    assert sum(stack.end == End.NO_TABLE for stack in before) > len(before) / 2
    assert sum(stack.end == End.COMPLETE for stack in after) > len(after) / 2


def test_open_calls_in_a_branch_stack_are_the_callers(tmp_path):
    (tmp_path / "data").write_bytes(pd.file_layout(
        [pd.mmap(1, "/absent/a"), pd.sample(2, rest=pd.stack((40, 64), (8, 32)), offset=70)],
        [pd.attr(fields=pd.FIELDS | pd.BRANCH_STACK, branch_type=2048)]))
    assert [stack.frames for stack in load(tmp_path / "data", tmp_path / "db")] == [(("a", 70), ("a", 40), ("a", 8))]
