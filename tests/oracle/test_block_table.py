"""The blocks that `--lines` probes, against traces by QEMU and against LLVM's disassembler."""
import functools
import os
import platform
import shutil

import pytest

from support import Profctl, llvm_tool, need, need_root, run
from support.blocks import Blocks, Flag, block_states, wrongly_dead
from support.environment import CACHE_DIR, PROGRAMS_DIR

BUILDS = {
    "gcc": ("g++", "x86_64", ()),
    "fixed": ("g++", "x86_64", ("-fno-pie", "-no-pie", "-fcf-protection")),
    "clang": ("clang++", "x86_64", ("-fuse-ld=lld",)),
    "aarch64": ("g++", "aarch64", ()),
}
PROVEN = ("main", "falling_cases", "threaded", "interpret", "twice", "by_assembly", "raise_if", "catches", "allocates",
          "checks", "sorts", "long_switch", "is_entered_late")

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
    doubtful = ["holds_data", "data_after_call", "computes_jump", "restartable"]
    doubtful += ["splits_instruction"] * (name != "aarch64")
    for function in doubtful:
        assert [block.flags & ~Flag.SHARED for block in blocks_of(build(name)).of(function)] == [Flag.UNPROVEN]


def test_go_is_followed_through_new_stacks_and_recovered_panics(executed, tmp_path):
    run([need("go"), "build", "-ldflags=-s", "-o", tmp_path / "blocks", PROGRAMS_DIR / "blocks.go"], timeout=300,
        env=os.environ | {"GOCACHE": str(CACHE_DIR / "go"), "CGO_ENABLED": "0"})
    blocks = Blocks(tmp_path / "blocks")
    assert not blocks.broken_promises(executed(blocks.binary))
    assert all(len(blocks.of(f"main.{name}")) > 3 for name in ("deep", "recovers", "recoversInLoop", "choose"))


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


def outline(blocks, wanted):
    return [(block.vaddr, block.size, block.flags & ~(Flag.SHARED | Flag.ENDS_IN_ERROR), block.shape)
            for block in (blocks.holding(each.vaddr) for each in wanted)]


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


def record(ctl, program, *flags):
    assert ctl.run("record", "--probe", *flags, "--", program).stdout == run([program]).stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")
@pytest.mark.parametrize("symbols", ["built in", pytest.param("later", marks=pytest.mark.sanitize), "earlier",
                                     "after a merge"])
def test_probes_agree_with_the_trace(build, executed, tmp_path, symbols):
    need_root()
    original, program, ctl = build("gcc"), tmp_path / "blocks", Profctl("--db", tmp_path / "db")
    shutil.copy(original, program)
    if symbols != "built in":
        run([need("strip"), program])
    if symbols == "earlier":
        record(ctl, program)
        ctl.run("symbols", original)
    record(ctl, program, "--lines")
    if symbols == "after a merge":
        ctl.run("snapshot", tmp_path / "snapshot")
        ctl = Profctl("--db", tmp_path / "merged")
        ctl.run("merge", tmp_path / "snapshot")
    if symbols in ("later", "after a merge"):
        ctl.run("symbols", original)
    # What is stored must do without the files.
    ctl.run("snapshot", tmp_path / "final")
    program.unlink()
    stored = Profctl("--db", tmp_path / "elsewhere")
    stored.run("merge", tmp_path / "final")
    states = block_states(stored, program)
    assert not wrongly_dead(states, executed(original))
    assert stored.json("coverage", "--binary", program)["binaries"][0]["observed"]["has_dwarf"]
    # Only its entry probe sees raise_if run, and in the earlier run that was all there was.
    judged = set(PROVEN[:-1]) - ({"raise_if"} if symbols == "earlier" else set())
    probed = {block.vaddr for each in judged for block in blocks_of(original).of(each)
              if block.flags & (Flag.PROBEABLE | Flag.PRUNED)}
    assert {code.start for _, code, state in states if state == "never-entered"} & probed == probed - executed(original)
