"""Names, function bounds and code hashes, against binutils and LLVM's tools."""
import collections
import pathlib
import re

import pytest

from support import llvm_tool, need, run

NAMES_NONE, NAMES_DYNSYM, NAMES_MINI_DEBUG_INFO, NAMES_SYMTAB = range(4)
LLD = ("-fuse-ld=lld",)
AARCH64_GCC = "aarch64-linux-gnu-gcc"
FREESTANDING = ("-nostdlib", "-shared", "-fPIC", "-fasynchronous-unwind-tables", *LLD)
# name: (compiler, flags)
BUILDS = {
    "bfd": ("gcc", ()),
    "bfd-one-segment": ("gcc", ("-Wl,-z,noseparate-code", "-no-pie")),
    "bfd-ibt": ("gcc", ("-fcf-protection", "-Wl,-z,ibtplt")),
    "gold": ("gcc", ("-fuse-ld=gold",)),
    "lld": ("clang", LLD),
    "lld-one-segment": ("clang", (*LLD, "-Wl,--no-rosegment")),
    "lld-separate-code": ("clang", (*LLD, "-Wl,-z,separate-code")),
    "aarch64-bfd": (AARCH64_GCC, ("-nostdlib", "-shared", "-fPIC")),
    "aarch64-lld": ("clang", ("--target=aarch64-linux-gnu", *FREESTANDING)),
    "i386": ("clang", ("--target=i386-linux-gnu", *FREESTANDING)),
    "thumb": ("clang", ("--target=armv7-linux-gnueabihf", "-mthumb", *FREESTANDING)),
}

Function = collections.namedtuple("Function", "size name label")


class Dump:
    def __init__(self, text):
        self.rows = collections.defaultdict(list)
        for line in text.splitlines():
            key, *fields = line.split("\t")
            self.rows[key].append(fields)
        self.functions = {int(a, 16): Function(int(s, 16), *names) for a, s, *names in self.rows["function"]}
        self.sizes = {f.name: f.size for f in self.functions.values()}
        self.hash, self.build_id = self.rows["hash"][0][0], self.rows["build_id"][0][0]
        self.names = int(self.rows["names"][0][0])
        self.accepted = [row == ["1"] for row in self.rows["accepted"]]
        self.wants_debug = self.rows["wants_debug"] == [["1"]]


@pytest.fixture
def dump(build_dir):
    return lambda *paths: Dump(run([build_dir / "tests/dump_layout", *paths]).stdout)


@pytest.fixture
def build(compile_program):
    def compile_as(name, *extra):
        compiler, flags = BUILDS[name]
        return compile_program("symbols.c", *flags, *extra, compiler=compiler)
    return compile_as


@pytest.fixture
def objcopy(tmp_path):
    def copy(source, name, *flags, tool="objcopy"):
        run([need(tool), *flags, source, tmp_path / name])
        return tmp_path / name
    return copy


def system_library(name):
    return pathlib.Path(run(["gcc", f"-print-file-name={name}"]).stdout.strip()).resolve()


def assert_has_sized_symbols(ours, path, *flags):
    """Each function of llvm-nm's is there under one of its aliases, and shorter only if another starts inside it."""
    aliases, sizes = collections.defaultdict(set), collections.defaultdict(int)
    listing = run([llvm_tool("llvm-nm"), "--format=sysv", "--defined-only", *flags, path]).stdout
    for name, value, size in re.findall(r"^([^ |@]+)[^|]*\|(\w+)\|[^|]*\| *I?FUNC\|0*([1-9a-f]\w*)\|", listing, re.M):
        aliases[int(value, 16)].add(name)
        sizes[int(value, 16)] = max(sizes[int(value, 16)], int(size, 16))
    assert len(aliases) >= 3
    for address, names in aliases.items():
        function = ours.functions[address]
        assert function.name in names
        if function.size != sizes[address] and function.name != "second_entry":
            assert function.size < sizes[address] and address + function.size in sizes


@pytest.mark.parametrize("name", BUILDS)
def test_functions_match_nm(dump, build, name):
    ours = dump(build(name))
    assert ours.names == NAMES_SYMTAB
    assert_has_sized_symbols(ours, build(name))
    assert {"work", "main", "local_work"} <= ours.sizes.keys()
    assert not {"loop_label", "end_label"} & ours.sizes.keys()
    assert not [symbol for symbol in ours.sizes if symbol.startswith("$")]
    assert [ours.sizes[s] for s in ("sizeless", "outer", "second_entry", "last_label")] == [16, 16, 16, 32]
    assert ".plt" in ours.sizes


@pytest.mark.parametrize("name", [name for name in BUILDS if name not in ("i386", "thumb")])
def test_plt_stubs_match_objdump(dump, build, name):
    objdump = need("aarch64-linux-gnu-objdump" if "aarch64" in name else "objdump")
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run([objdump, "-d", build(name)]).stdout, re.M)
    ours = dump(build(name)).functions
    assert "puts@plt" in dict(stubs).values()
    assert [(address, ours[int(address, 16)].name) for address, _ in stubs] == stubs


def test_libc_with_its_debug_file(dump):
    libc = system_library("libc.so.6")
    bare = dump(libc)
    assert bare.names == NAMES_DYNSYM and bare.wants_debug
    assert_has_sized_symbols(bare, libc, "--dynamic")

    debug = f"/usr/lib/debug/.build-id/{bare.build_id[:2]}/{bare.build_id[2:]}.debug"
    ours = dump(libc, "/bin/true", libc, debug)
    assert ours.accepted == [False, False, True] and ours.names == NAMES_SYMTAB and not ours.wants_debug
    assert_has_sized_symbols(ours, debug)
    assert {"malloc", "calloc", "free", "puts", "printf", "write", "_int_malloc", "strlen@plt"} <= ours.sizes.keys()


def test_libstdcxx_matches_cxxfilt_and_readelf(dump):
    library = system_library("libstdc++.so.6")
    ours = dump(library)
    named = [f for f in ours.functions.values() if f.name]
    labels = run(["c++filt", "--no-verbose"], input="".join(f.name + "\n" for f in named)).stdout.splitlines()
    assert len(named) > 3000 and [f.label for f in named] == labels

    frames = run(["readelf", "--debug-dump=frames,no-follow-links", library]).stdout
    bounds = {int(a, 16): int(b, 16) - int(a, 16) for a, b in re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", frames)}
    unnamed = {address: f.size for address, f in ours.functions.items() if not f.name}
    assert len(unnamed) > 300 and unnamed.items() <= bounds.items()
    assert {address for address, size in bounds.items() if size} <= ours.functions.keys()


@pytest.mark.parametrize("name", ["bfd", "gold", "lld", "aarch64-bfd", "aarch64-lld", "i386"])
@pytest.mark.parametrize("flag", ["--strip-all", "--strip-sections"])
def test_stripped_code_keeps_its_bounds(dump, build, objcopy, name, flag):
    program = build(name, "-Wl,--build-id")
    whole, ours = dump(program), dump(objcopy(program, "stripped", flag, tool=llvm_tool("llvm-objcopy")))
    (address, size), = [(a, f.size) for a, f in whole.functions.items() if f.name == "local_work"]
    assert ours.functions[address] == (size, "", f"fn_{address:x}")
    assert ours.build_id == whole.build_id != "" and ours.rows["segment"] == whole.rows["segment"]


def test_debuglink_is_checked_by_its_crc(dump, build, objcopy):
    program = build("bfd", "-g", "-Wl,--build-id=none")
    debug = objcopy(program, "symbols.debug", "--only-keep-debug")
    other = objcopy(program, "other.debug", "--only-keep-debug", "--strip-symbol=main")
    ours = dump(objcopy(program, "stripped", "--strip-all", f"--add-gnu-debuglink={debug}"), other, debug)
    assert ours.rows["debuglink"] == [["symbols.debug"]] and ours.accepted == [False, True]
    assert ours.functions == dump(program).functions
    assert dump(objcopy(program, "unlinked", "--strip-all"), debug).accepted == [False]


@pytest.mark.parametrize("name", ["bfd", "bfd-one-segment", "lld"])
def test_debug_file_is_refused_as_a_binary(build_dir, build, objcopy, name):
    debug = objcopy(build(name), "debug", "--only-keep-debug")
    assert "separate debug file" in run([build_dir / "tests/dump_layout", debug], status=1).stderr


def test_mini_debug_info(dump, build, objcopy, tmp_path):
    program = build("bfd")
    packed = run([need("xz"), "-c", objcopy(program, "mini", "--only-keep-debug")], text=False).stdout

    def embed(data):
        (tmp_path / "mini.xz").write_bytes(data)
        return dump(objcopy(program, "embedded", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz"))

    ours = embed(packed)
    assert ours.names == NAMES_MINI_DEBUG_INFO and ours.functions == dump(program).functions
    assert embed(packed[:-40]).names == NAMES_NONE


def test_hot_text_of_bolt(dump, build, tmp_path):
    program, bolted = build("bfd", "-Wl,--emit-relocs"), tmp_path / "bolted"
    (tmp_path / "profile").write_text("no_lbr\n1 main 0 100\n")
    run([llvm_tool("llvm-bolt"), program, "-o", bolted, "-data", tmp_path / "profile", "-reorder-functions=exec-count",
         "-hot-text", "-skip-funcs=sizeless.*,outer.*,second_entry.*"])
    symbols = {name: int(value, 16) for value, name in re.findall(r"^(\w+) . (\S+)", run(["nm", bolted]).stdout, re.M)}
    ours = dump(bolted)
    assert [int(value, 16) for value in ours.rows["hot"][0]] == [symbols["__hot_start"], symbols["__hot_end"]]
    assert ours.functions[symbols["main"]].name == "main"


@pytest.mark.parametrize("name, build_id", [(name, "sha1") for name in BUILDS if name not in ("i386", "thumb")] +
                         [(name, build_id) for name in ("bfd-one-segment", "gold", "lld")
                          for build_id in ("none", "0x01020304", "0x" + "ab" * 40)])
def test_hash_survives_stripping_but_no_change_of_code(dump, build, objcopy, tmp_path, name, build_id):
    program = build(name, "-g", f"-Wl,--build-id={build_id}")
    whole = dump(program)
    assert [whole.build_id] == (re.findall(r"Build ID: (\w+)", run(["readelf", "-n", program]).stdout) or [""])

    prefix = "aarch64-linux-gnu-" if "aarch64" in name else ""
    for tool in (need(prefix + "strip"), llvm_tool("llvm-strip")):
        run([tool, program, "-o", tmp_path / "stripped"])
        assert dump(tmp_path / "stripped").hash == whole.hash, tool
    assert dump(objcopy(program, "copy", "--strip-debug", tool=prefix + "objcopy")).hash == whole.hash

    offset, vaddr, _ = (int(field, 16) for field in whole.rows["segment"][0])
    changed, = [address for address, f in whole.functions.items() if f.name == "sizeless"]
    data = bytearray(program.read_bytes())
    data[changed - vaddr + offset] ^= 1
    (tmp_path / "changed").write_bytes(data)
    assert dump(tmp_path / "changed").hash != whole.hash
