"""The block map, against llvm-readobj 14 and 22, and against bytes assembled by hand."""
import json
import re

import pytest

from support import ARCHITECTURES, llvm_tool, need, run

FLAGS = ("HasReturn", "HasTailCall", "IsEHPad", "CanFallThrough", "HasIndirectBranch")
MAP = "-fbasic-block-address-map"
LABELS = "-fbasic-block-sections=labels"
LLD = "-fuse-ld=lld"
LIBRARY = ("-shared", "-fPIC", "-nostdlib", LLD)
SMALL = "int g(int); int f(int x) { if (__builtin_expect(x > 5, 0)) return g(x) + g(1); return x; }"


def llvm(*options):
    return tuple(word for option in options for word in ("-mllvm", option))


PGO = llvm("-pgo-analysis-map=all")
# name: (flags, what the functions then have, in the letters of dump_block_map)
BUILDS = {
    "plain": ((), ""),
    "entry-count": (llvm("-pgo-analysis-map=func-entry-count"), "e"),
    "frequency": (llvm("-pgo-analysis-map=bb-freq"), "f"),
    "probability": (llvm("-pgo-analysis-map=br-prob"), "p"),
    "hashes": ((*PGO, *llvm("-emit-bb-hash")), "efph"),
    "ranges": ((*PGO, "-fbasic-block-sections=all"), "efp"),
    "omitted": (llvm("-pgo-analysis-map=func-entry-count", "-basic-block-address-map-skip-bb-entries"), "e"),
    "collected": (("-ffunction-sections", "-Wl,--gc-sections", "-fuse-ld=bfd"), ""),
}


@pytest.fixture
def dump(build_dir):
    def ranges(*paths, problem=None):
        result = run([build_dir / "tests/dump_block_map", *paths], status=1 if problem else 0)
        assert not problem or problem in result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]
    return ranges


@pytest.fixture
def clang(compile_program):
    return lambda *arguments, **settings: compile_program(*arguments, compiler=llvm_tool("clang"), **settings)


def expected_block(entry, beliefs):
    fields = {"Hash": 0, "Frequency": 0, "PostLink Frequency": 0, "Callsite End Offsets": []} | entry | beliefs
    fields["Flags"] = sum(fields.pop(name) << bit for bit, name in enumerate(FLAGS))
    fields["Successors"] = [[to["ID"], to["Probability"], to.get("PostLink Probability", 0)]
                            for to in beliefs.get("Successors", [])]
    return fields


def readobj(binary, has):
    result = run([llvm_tool("llvm-readobj"), "--bb-addr-map", "--elf-output-style=JSON", binary])
    assert not result.stderr
    ranges = []
    for function in (item["Function"] for item in json.loads(result.stdout)[0]["BBAddrMap"]):
        pgo = function.get("PGO analyses", {})
        count = sum(len(part["BB Entries"]) for part in function["BB Ranges"])
        beliefs = pgo.get("PGO BB entries") or [{}] * count
        index = 0
        for part in function["BB Ranges"]:
            blocks = [expected_block(*pair) for pair in zip(part["BB Entries"], beliefs[index:])]
            ranges.append({"Base Address": part["Base Address"], "At": function["At"], "Index": index, "Count": count,
                           "FuncEntryCount": pgo.get("FuncEntryCount", 0), "Has": has, "Blocks": blocks})
            index += len(blocks)
    assert ranges
    return sorted(ranges, key=lambda part: (part["Base Address"], part["Index"]))


def blocks_of(ranges):
    return [block for part in ranges for block in part["Blocks"]]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", BUILDS)
def test_clang_22_c(dump, clang, name, architecture):
    flags, has = BUILDS[name]
    if name == "ranges" and architecture == "aarch64":
        # Clang's driver offers this on x86-64 only.
        flags = (*PGO, "-Xclang", "-fbasic-block-sections=all")
    binary = clang("branchy.c", MAP, LLD, *flags, architecture=architecture)
    ours = dump(binary)
    assert ours == readobj(binary, has)
    assert bool(blocks_of(ours)) == (name != "omitted")
    assert any(part["Index"] for part in ours) == (name == "ranges")


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_clang_22_cxx(dump, clang, architecture):
    binary = clang("unwinding.cc", MAP, *PGO, *LIBRARY, architecture=architecture)
    ours = dump(binary)
    assert ours == readobj(binary, "efp")
    assert any(block["Flags"] & 4 for block in blocks_of(ours))


def test_32_bit_addresses(dump, clang):
    binary = clang("symbols.c", "--target=i386-linux-gnu", MAP, *PGO, *LIBRARY)
    assert dump(binary) == readobj(binary, "efp")


def test_measured_and_post_link_counts(dump, clang, tmp_path):
    (tmp_path / "f.c").write_text(SMALL)
    (tmp_path / "list").write_text("v1\nf f\ng 0:100,1:7,2:93 1:7,2:7 2:100\nc 0 2\n")
    (tmp_path / "profile").write_text("f:5000:999\n 0: 999\n")
    binary = clang(tmp_path / "f.c", "-O1", "-gmlt", MAP, *PGO, *LIBRARY, f"-fprofile-sample-use={tmp_path}/profile",
                   f"-fbasic-block-sections=list={tmp_path}/list", *llvm("-pgo-analysis-map-emit-bb-sections-cfg"),
                   architecture="x86_64")
    ours = dump(binary)
    assert ours == readobj(binary, "efpl")
    assert ours[0]["FuncEntryCount"] >= 999
    assert sorted(block["PostLink Frequency"] for block in blocks_of(ours)) == [7, 100, 100]


@pytest.mark.parametrize("source", ["branchy.c", "unwinding.cc"])
def test_clang_14(dump, compile_program, source):
    binary = compile_program(source, LABELS, *LIBRARY, compiler="clang-14", architecture="x86_64")
    text = run([need("/usr/lib/llvm-14/bin/llvm-readobj"), "--bb-addr-map", binary]).stdout
    theirs = {}
    for function in text.split("Function {")[1:]:
        entries = [dict(re.findall(r"(\w+): (\w+)", entry)) for entry in function.split("{")]
        theirs[int(entries[0]["At"], 16)] = [
            (index, int(entry["Offset"], 16), int(entry["Size"], 16),
             sum((entry.get(name) == "Yes") << bit for bit, name in enumerate(FLAGS)))
            for index, entry in enumerate(entries[1:])]
    assert len(theirs) > 2
    assert {part["At"]: shape(part) for part in dump(binary)} == theirs


def shape(part):
    return [(block["ID"], block["Offset"], block["Size"], block["Flags"]) for block in part["Blocks"]]


def test_map_comes_from_the_debug_file_if_stripped_away(dump, clang, tmp_path):
    binary = clang("branchy.c", MAP, "-Wl,--build-id")
    run([llvm_tool("llvm-objcopy"), "--only-keep-debug", binary, tmp_path / "debug"])
    run([llvm_tool("llvm-objcopy"), "--strip-all", binary, tmp_path / "bare"])
    assert dump(tmp_path / "bare") == []
    assert dump(tmp_path / "bare", tmp_path / "debug") == dump(binary) == readobj(binary, "")


# SMALL as each Clang writes it, with @ for its address.
RECORDS = {
    1: "01 00 @ 03  00 07 08  00 01 01  00 18 01",
    2: "02 00 @ 03  00 00 07 08  02 00 01 01  01 00 18 01",
    3: "03 20 @ 03  00 00 00 07 08  02 00 00 01 01  01 00 02 03 0c 09 01",
    4: "04 60 @ 03  00 00 00 07 08 01 02 03 04 05 06 07 08  02 00 00 01 01 ff ff ff ff ff ff ff ff"
       "  01 00 02 08 0c 04 01 00 00 00 00 00 00 00 00",
    5: "05 20 00 @ 03  00 00 00 07 08  02 00 00 01 01  01 00 02 08 0c 04 01",
}
SPLIT_WITH_PGO = "02 0f 02 @ 01 00 00 07 08  @+16 01 05 02 03 01  64  08 01 05 80 80 80 80 08  04 00"


@pytest.fixture
def assemble(clang, tmp_path):
    def library(*records):
        lines = [".text"] + [f"f{i}: .type f{i},@function; .zero 32" for i in range(len(records))]
        lines.append('.section .llvm_bb_addr_map,"o",@llvm_bb_addr_map,.text')
        for i, record in enumerate(records):
            lines += [f".quad f{i}{word[1:]}" if word[0] == "@" else f".byte 0x{word}" for word in record.split()]
        (tmp_path / "map.s").write_text("\n".join(lines) + "\n")
        return clang(tmp_path / "map.s", *LIBRARY, architecture="x86_64")
    return library


def test_versions_mixed_in_one_section(dump, assemble):
    ours = dump(assemble(*RECORDS.values()))
    assert shape(ours[0]) == [(0, 0, 7, 8), (1, 7, 1, 1), (2, 8, 24, 1)]
    assert [shape(part) for part in ours[1:]] == [[(0, 0, 7, 8), (2, 7, 1, 1), (1, 8, 24, 1)]] * 4
    assert [part["Blocks"][2]["Callsite End Offsets"] for part in ours] == [[], [], [3, 15], [8, 20], [8, 20]]
    assert [part["Has"] for part in ours] == ["", "", "s", "h", ""]


def test_versions_2_to_4_equal_readobj(dump, assemble):
    binary = assemble(RECORDS[2], SPLIT_WITH_PGO, RECORDS[3], RECORDS[4])
    assert [part | {"Has": None} for part in dump(binary)] == readobj(binary, None)


@pytest.mark.parametrize("record, problem", [
    ("06 00 00 @ 00", "version 6 at byte 23"),
    ("02 20 @ 00", "features 0x20 at byte 23"),
    ("05 00 01 @ 00", "features 0x100"),
    (RECORDS[5][:-3], "cut short from byte 23"),
    ("02 00 @ ff ff ff ff 0f", "damaged"),
    ("02 08 00", "damaged"),
    ("02 00 @ 01 00 00 80 80 80 80 10 00", "damaged"),
    ("02 00 @ 01 00 00 01 20", "damaged"),
    ("02 04 @ 01 00 00 01 00 01 00 81 80 80 80 08", "damaged"),
], ids=["version", "early-feature", "feature", "short", "count", "no-ranges", "size", "flags", "probability"])
@pytest.mark.sanitize
def test_bad_record_keeps_those_before_it(dump, assemble, record, problem):
    ours = dump(assemble(RECORDS[2], record), problem=problem)
    assert [len(part["Blocks"]) for part in ours] == [3]
