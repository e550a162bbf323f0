"""Blocks, edges and their counts against traces of every branch, and instructions against llvm-objdump."""
import bisect
import functools
import platform
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support import ARCHITECTURES, BUILD_DIR, llvm_tool, need, run
from support.trace import Mode

IP, RANGE, BRANCH = range(3)
NEXT, CALL, CONDITIONAL, JUMP, INDIRECT_CALL, INDIRECT_JUMP, RETURN, STOP, INVALID = range(9)
FOREIGN, COUNT_MAX = 2**64 - 1, 2**63 - 1
MAP = ("-fbasic-block-address-map",)
BELIEFS = (*MAP, "-mllvm", "-pgo-analysis-map=all")


@dataclass
class Block:
    start: int
    size: int
    count: int
    landing_pad: int
    # By destination: (count, mispredicts, whether the compiler has a belief).
    edges: dict = field(default_factory=dict)


@dataclass
class Function:
    start: int
    size: int
    mapped: int
    name: str
    blocks: list = field(default_factory=list)
    # By address: (flow, target, text).
    instructions: dict = field(default_factory=dict)


def dump(binary, mode="blocks", counts=()):
    text = "".join(" ".join(f"{FOREIGN if n is None else n:x}" for n in count) + "\n" for count in counts)
    functions = []
    for line in run([BUILD_DIR / "tests/dump_blocks", mode, binary], input=text).stdout.splitlines():
        kind, first, second, third, last = line.split(" ", 4)
        numbers = int(first, 16), int(second, 16), int(third, 16)
        if kind == "instruction":
            functions[-1].instructions[numbers[0]] = (*numbers[1:], last)
        elif kind == "function":
            functions.append(Function(*numbers, last))
        elif kind == "block":
            functions[-1].blocks.append(Block(*numbers, int(last)))
        else:
            functions[-1].blocks[-1].edges[numbers[0]] = (*numbers[1:], int(last))
    return functions


def named(functions, name):
    return next(function for function in functions if function.name == name)


def records(truth):
    return [(RANGE, *pair, count, 0) for pair, count in truth.ranges.items()] + \
        [(BRANCH, *pair, count, truth.mispredicts[pair]) for pair, count in truth.branches.items()]


@functools.cache
def objdump(binary):
    # Given a debug file, it would disassemble that, which has no code.
    text = run([llvm_tool("llvm-objdump"), "-dz", "--no-show-raw-insn", "--debug-file-directory=/dev/null",
                binary]).stdout
    return {int(address, 16): rest for address, rest in re.findall(r"^ *([0-9a-f]+): *\t(.*)", text, re.M)}


def jumps_taken(binary, truth):
    """The branches that are neither calls nor returns, and whether each is indirect."""
    text = objdump(binary)
    return {(source, target): bool(re.match(r"(notrack\s+)?jmpq?\s+\*|br\s", text[source]))
            for source, target in truth.branches
            if source in text and not re.match(r"(rep\s+)?(call|ret|blr?\s)", text[source])}


def check_counts(binary, truth, functions):
    jumps = jumps_taken(binary, truth)
    text = objdump(binary)
    addresses = sorted(text)
    checked = 0
    for function in functions:
        if not function.name or function.name == "_start" or "@plt" in function.name:
            continue
        for block in (block for block in function.blocks if block.size):
            where, end = f"{function.name} at {block.start:x}", block.start + block.size
            skip = block.landing_pad and text[block.start].strip() == "nop"
            assert block.count == truth.instructions[block.start + skip], where
            taken, missed = Counter(), Counter()
            for source, target in (pair for pair in jumps if block.start <= pair[0] < end):
                taken[target or FOREIGN] += truth.branches[source, target]
                missed[target or FOREIGN] += truth.mispredicts[source, target]
            last = addresses[bisect.bisect_left(addresses, end) - 1]
            following = next((other for other in function.blocks if other.start >= end and other.size), None)
            if following and not following.landing_pad:
                taken[following.start] += sum(n for (a, b), n in truth.ranges.items() if a <= last < b)
                # Returns to the end of the block, after a call that is its last instruction.
                taken[following.start] += sum(n for pair, n in truth.branches.items()
                                              if pair[1] == end and pair not in jumps
                                              and re.match(r"call|blr?\s", text[last]))
            assert {to: edge[0] for to, edge in block.edges.items() if edge[0]} == +taken, where
            assert {to: edge[1] for to, edge in block.edges.items() if edge[1]} == +missed, where
            checked += bool(block.count)
    assert checked > 100


BUILDS = [
    ("g++", ()), ("g++", ("-O0",)), ("g++", ("-fno-pie", "-no-pie")),
    ("clang++-22", MAP), ("clang++-22", (*MAP, "-O0")), ("clang++-22", (*BELIEFS, "-fno-pie", "-no-pie")),
    ("clang++-22", (*BELIEFS, "-fbasic-block-sections=all")),
]


@pytest.fixture
def build(compile_program):
    def compile_flow(compiler, *flags, **settings):
        return compile_program("flow.cc", *flags, *["-fuse-ld=lld"] * ("clang" in compiler), compiler=compiler,
                               **settings)
    return compile_flow


@pytest.mark.parametrize("architecture,compiler,flags", [
    pytest.param(architecture, compiler, flags, id=" ".join((architecture, compiler, *flags)))
    for architecture in ARCHITECTURES for compiler, flags in BUILDS
    if architecture == "x86_64" or "-fbasic-block-sections=all" not in flags])
def test_counts_and_targets_equal_the_trace(build, trace, architecture, compiler, flags):
    binary = build(compiler, *flags, architecture=architecture)
    truth = trace(binary, period=100000).truth()
    for mode in ("blocks", "recovered")[:1 + ("clang" in compiler)]:
        functions = dump(binary, mode, records(truth))
        assert named(functions, "nested").mapped == ("clang" in compiler and mode == "blocks")
        assert any(block.landing_pad and block.count for function in functions for block in function.blocks)
        check_counts(binary, truth, functions)

    # Without the profile's help, every jump within the program has its block and its edge.
    functions = dump(binary, "recovered")
    blocks = [block for function in functions for block in function.blocks]
    starts = [block.start for block in blocks]
    jumps = {pair: indirect for pair, indirect in jumps_taken(binary, truth).items() if pair[1]}
    assert sum(jumps.values()) > 100
    assert [f"{target:x}" for _, target in jumps if target not in starts and in_code(functions, target)] == []
    if "-O0" not in flags and "-fbasic-block-sections=all" not in flags:
        assert [f"{source:x}" for source, target in jumps if in_code(functions, source)
                and target not in blocks[bisect.bisect(starts, source) - 1].edges] == []
        # And no table was read past its end. Without a bound, nearly any byte passes for an AArch64 entry.
        for name, cases in ("cascade", 32), ("long_cascade", 96), ("unchecked", 32):
            edges = max(len(block.edges) for block in named(functions, name).blocks)
            assert edges == cases or (edges > cases and (architecture, name) == ("aarch64", "unchecked"))


def in_code(functions, address):
    return any(0 <= address - f.start < f.size and f.name and "@plt" not in f.name for f in functions)


def libc(architecture):
    folder = f"/lib/{architecture}-linux-gnu" if architecture == platform.machine() else \
        f"/usr/{architecture}-linux-gnu/lib"
    return Path(folder) / "libc.so.6"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_libc_disassembles_as_llvm_objdump_does(architecture):
    theirs = objdump(libc(architecture))
    addresses, count = sorted(theirs), 0
    for function in dump(libc(architecture), "text"):
        within = addresses[bisect.bisect_left(addresses, function.start):
                           bisect.bisect_left(addresses, function.start + function.size)]
        # LLVM gives the lock prefix a line of its own.
        assert list(function.instructions) == [a for a in within if theirs.get(a - 1, "").strip() != "lock"]
        for address, (flow, target, text) in function.instructions.items():
            assert flow != INVALID and text != "(bad)"
            direct = re.match(r"(j\w+|callq|xbegin|b|bl|b\.\w+|[ct]bn?z)\t(?:.*, )?0x(\w+) <", theirs[address])
            assert (target if flow in (CALL, CONDITIONAL, JUMP) else None) == (direct and int(direct[2], 16)), text
            if direct:
                assert text.split()[0] == direct[1].replace("callq", "call") and text.endswith(f" 0x{target:x}")
        count += len(within)
    assert count > 0.95 * len(theirs) > 200000


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_recovery_finds_the_targets_taken_in_libc(build, trace, architecture):
    recording = trace(build("g++", architecture=architecture), period=100000)
    for name in "libc.so", "libgcc_s.so", "ld-linux":
        binary = next(mapping.path for mapping in recording.mappings if mapping.path.name.startswith(name))
        functions = dump(binary)
        bounds = [function.start for function in functions]
        starts = {block.start for function in functions for block in function.blocks}
        flows = {address: flow for function in dump(binary, "text")
                 for address, (flow, _, _) in function.instructions.items()}
        targets = {target for source, target in recording.truth(binary).branches
                   if target and flows.get(source) in (CONDITIONAL, JUMP, INDIRECT_JUMP)
                   and bisect.bisect(bounds, source) == bisect.bisect(bounds, target)}
        assert len(targets & starts) >= 0.99 * len(targets) > 50, name


def test_a_bolted_binary_does_not_use_its_map(build, trace, tmp_path):
    binary, bolted = build("clang++-22", *MAP, "-Wl,--emit-relocs", "-fno-pie", "-no-pie"), tmp_path / "bolted"
    (tmp_path / "profile").write_text("no_lbr\n1 nested 0 100\n1 catching 0 100\n")
    run([llvm_tool("llvm-bolt"), binary, "-o", bolted, "-data", tmp_path / "profile", "-reorder-blocks=reverse"])
    assert ".llvm_bb_addr_map" in run([need("readelf"), "-SW", bolted]).stdout
    truth = trace(bolted, period=100000).truth()
    functions = dump(bolted, counts=records(truth))
    assert not any(function.mapped for function in functions)
    check_counts(bolted, truth, functions)


def test_a_map_that_cuts_an_instruction_is_not_used(build, tmp_path):
    binary = build("clang++-22", *MAP, architecture="x86_64")
    function = named(dump(binary), "nested")
    image = bytearray(binary.read_bytes())
    code = next(int(offset, 16) - int(address, 16) for address, offset in
                re.findall(r"\.text +PROGBITS +(\w+) (\w+)", run([need("readelf"), "-SW", binary]).stdout))
    first = function.blocks[0]
    image[code + first.start:code + first.start + first.size + 4] = b"\x90" * (first.size - 1) + b"\xb8\0\0\0\0"
    (tmp_path / "patched").write_bytes(image)
    functions = dump(tmp_path / "patched")
    assert not named(functions, "nested").mapped and named(functions, "cascade").mapped


@pytest.mark.parametrize("architecture,code,sizes", [
    ("x86_64", "jmp 1f; .byte 0x48, 0xb8; 1: xor %eax, %eax; ret; .fill 8, 1, 0xcc", [2, 3]),
    ("x86_64", "ret; je 1f; lock; 1: incl (%rdi); ret", [1, 2, 4]),
    ("aarch64", "ldr w0, 2f; b 1f; 2: .word 0x14000000; 1: ret", [8, 4]),
])
def test_data_in_code_is_in_no_block(compile_program, tmp_path, architecture, code, sizes):
    (tmp_path / "data.s").write_text(f".globl f; .type f, %function; f: {code}; .size f, . - f\n")
    binary = compile_program(tmp_path / "data.s", "-shared", "-nostdlib", architecture=architecture)
    assert [block.size for block in named(dump(binary), "f").blocks] == sizes


def test_counts_saturate_and_impossible_ranges_are_dropped(build):
    binary = build("g++")
    step, catching = (named(dump(binary, "text"), name) for name in ("step", "catching"))
    ranges = [(RANGE, step.start, end, COUNT_MAX, 0) for end in step.instructions]
    ranges.append((RANGE, catching.start, max(catching.instructions), 5, 0))
    functions = dump(binary, counts=ranges)
    assert [block.count for block in named(functions, "step").blocks] == [COUNT_MAX]
    assert not any(block.count for block in named(functions, "catching").blocks)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_estimates_from_even_samples_follow_the_truth(build, trace, architecture):
    binary = build("g++", architecture=architecture)
    truth = trace(binary, mode=Mode.IP, period=100000).truth()
    samples = [(IP, address, 0, count, 0) for address, count in truth.instructions.items()]
    estimated, measured = (named(dump(binary, counts=counts), "nested") for counts in (samples, records(truth)))
    error = total = 0
    for ours, theirs in zip(estimated.blocks, measured.blocks, strict=True):
        assert ours.count == 5 * theirs.count
        assert not ours.edges or sum(edge[0] for edge in ours.edges.values()) == ours.count
        error += sum(abs(ours.edges[to][0] / 5 - edge[0]) for to, edge in theirs.edges.items())
        total += theirs.count
    assert error < 0.1 * total
