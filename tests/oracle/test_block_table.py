"""The blocks that `--lines` probes, against traces by QEMU and against LLVM's disassembler."""
import functools
import platform
import shutil

import pytest

from support import Profctl, llvm_tool, need, need_root, run
from support.blocks import Blocks, Flag, block_states, wrongly_dead

BUILDS = {
    "gcc": ("g++", "x86_64", ()),
    "fixed": ("g++", "x86_64", ("-fno-pie", "-no-pie", "-fcf-protection")),
    "clang": ("clang++", "x86_64", ("-fuse-ld=lld",)),
    "aarch64": ("g++", "aarch64", ()),
}
PROVEN = ("main", "falling_cases", "threaded", "interpret", "twice", "by_assembly", "raise_if", "catches", "allocates",
          "checks", "sorts", "is_entered_late")

blocks_of = functools.cache(Blocks)


@pytest.fixture(scope="module")
def build(compile_program):
    def make(name, *more):
        compiler, architecture, flags = BUILDS[name]
        return compile_program("blocks.cc", "-g", *flags, *more, architecture=architecture,
                               compiler=llvm_tool(compiler) if name == "clang" else compiler)
    return make


@pytest.fixture(scope="module")
def executed(trace):
    return functools.cache(lambda program: set(trace(program).truth().instructions))


@pytest.mark.parametrize("name", BUILDS)
def test_blocks_are_entered_at_their_probes_only(build, executed, name):
    blocks = blocks_of(build(name))
    assert not blocks.broken_promises(executed(blocks.binary))
    assert not blocks.misplaced_probes()
    assert not [function for function in PROVEN if len(blocks.of(function)) < 2]


@pytest.mark.parametrize("name", BUILDS)
def test_code_that_cannot_be_proven_keeps_its_entry_probe_alone(build, name):
    doubtful = ["holds_data", "data_after_call", "computes_jump"] + ["splits_instruction"] * (name != "aarch64")
    for function in doubtful:
        assert [block.flags & ~Flag.SHARED for block in blocks_of(build(name)).of(function)] == [Flag.UNPROVEN]


def test_no_probe_breaks_an_exclusive_sequence(build):
    load, store, done = blocks_of(build("aarch64")).of("exclusive")
    assert not store.flags & Flag.PROBEABLE and done.flags & Flag.PROBEABLE


@pytest.mark.parametrize("name", BUILDS)
def test_error_paths(build, executed, name):
    blocks = blocks_of(build(name))
    for function in "falling_cases", "allocates", "checks":
        (failing,) = [block for block in blocks.of(function) if block.flags & Flag.ENDS_IN_ERROR]
        assert failing.vaddr not in executed(blocks.binary)
    entry = next(block for block in blocks.of("catches") if block.function == "catches")
    assert not entry.flags & Flag.ENDS_IN_ERROR
    assert sum(bool(block.flags & Flag.ENDS_IN_ERROR) for block in blocks.of("catches")) >= 3
    assert not any(block.flags & Flag.ENDS_IN_ERROR for block in blocks.of("interpret") + blocks.of("sorts"))


def test_only_a_block_that_merely_decides_is_pruned(build):
    blocks = blocks_of(build("gcc"))
    (pruned,) = [block for block in blocks.of("sorts") if block.flags & Flag.PRUNED]
    assert [block.flags & Flag.PROBEABLE for block in blocks.all if blocks.dominator(block) is pruned] == [1, 1]


def outline(blocks, functions):
    return [(block.vaddr, block.size, block.flags & ~(Flag.SHARED | Flag.ENDS_IN_ERROR), block.shape)
            for block in blocks.all if any(each.vaddr == block.vaddr for each in functions)]


@pytest.mark.parametrize("removed", [["--strip-all"], ["--remove-section=.eh_frame_hdr"]])
def test_blocks_need_neither_symbols_nor_the_unwind_index(build, tmp_path, removed):
    whole = blocks_of(build("gcc"))
    run([need("objcopy"), *removed, whole.binary, tmp_path / "less"])
    wanted = [block for function in PROVEN for block in whole.of(function)]
    assert outline(Blocks(tmp_path / "less"), wanted) == outline(whole, wanted)


@pytest.mark.parametrize("name", ["fixed", "aarch64"])
def test_shapes_follow_the_code_and_not_its_address(build, name):
    moved = build(name, "-Wl,-Ttext-segment=0x900000,--section-start=.bss=0xa01230", "-DFACTOR=61")
    before, after = blocks_of(build(name)), blocks_of(moved)
    assert before.of("sorts")[0].vaddr != after.of("sorts")[0].vaddr
    assert [each for each in PROVEN if before.of(each)[0].shape != after.of(each)[0].shape] == ["sorts"]


@pytest.mark.sanitize
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
@pytest.mark.parametrize("stripped", [False, True])
def test_probes_agree_with_the_trace(build, executed, tmp_path, stripped):
    need_root()
    original, program, ctl = build("gcc"), tmp_path / "blocks", Profctl("--db", tmp_path / "db")
    shutil.copy(original, program)
    if stripped:
        run([need("strip"), program])
    assert ctl.run("record", "--probe", "--lines", "--", program).stdout.startswith(run([original]).stdout)
    if stripped:
        ctl.run("symbols", "add", original)
    states = block_states(ctl, program)
    assert not wrongly_dead(states, executed(original))
    probed = {block.vaddr for each in PROVEN[:-1] for block in blocks_of(original).of(each)
              if block.flags & (Flag.PROBEABLE | Flag.PRUNED)}
    assert {code.start for _, code, state in states if state == "never_entered"} & probed == probed - executed(original)
