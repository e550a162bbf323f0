"""However DWARF is shared, split or compressed, the survey is that of the plain build."""
import os
import re
import shutil

import pytest

from support import PROGRAMS_DIR, llvm_tool, need, run
from support.survey import Flag, Survey

C = ("two_units.c", "two_units_other.c")
CXX = ("evaluated.cc", "evaluated_early.cc", "evaluated_remote.cc")


def build(folder, compiler, sources, *flags):
    """Out of its tree, so that every path has a step up."""
    folder.mkdir(exist_ok=True)
    paths = [os.path.relpath(PROGRAMS_DIR / source, folder) for source in sources]
    run([need(compiler), "-O2", "-g", *flags, *paths, "-o", "program"], cwd=folder)
    return folder / "program"


def facts(*arguments):
    return [vars(function) for function in Survey(*arguments).functions]


def is_all_unknown(binary):
    return all(function.flags & Flag.INLINING_UNKNOWN for function in Survey(binary).functions)


def share(binary, common, *flags):
    run([need("dwz"), "-m", common, *flags, binary, shutil.copy(binary, binary.parent / "twin")])


@pytest.mark.parametrize("compiler, sources, flags, form", [
    ("gcc", C, ("-gdwarf-4",), ("-r",)),
    ("gcc", C, ("-flto",), ()),
    ("g++", CXX, (), ()),
    pytest.param("g++", CXX, (), ("--dwarf-5",), marks=pytest.mark.sanitize),
])
def test_common_file(tmp_path, compiler, sources, flags, form):
    binary, common = build(tmp_path / "a", compiler, sources, *flags), tmp_path / "common"
    plain = facts(binary)
    assert {str((PROGRAMS_DIR / source).resolve()) for source in sources} <= {function["file"] for function in plain}
    share(binary, common, *form)
    assert facts(binary) == plain
    run([need("objcopy"), "--compress-debug-sections=zstd", common])
    assert facts(binary) == plain

    run([need("objcopy"), "--remove-section=.debug_info", common])
    assert is_all_unknown(binary), "a damaged one"
    share(build(tmp_path / "b", compiler, sources, *flags, "-O1"), common, *form)
    assert is_all_unknown(binary), "that of another build"
    common.unlink()
    assert is_all_unknown(binary)


def test_imports_that_follow_other_dies(tmp_path):
    # dwz puts the types that location expressions name first.
    (tmp_path / "a.c").write_text("#include <stdio.h>\n"
                                  'int main(int n, char **v) { double unused = n * 1.5; return fputs(*v, stdout); }\n')
    binary = tmp_path / "program"
    run([need("gcc"), "-O2", "-g", tmp_path / "a.c", "-o", binary])
    plain = facts(binary)
    share(binary, tmp_path / "common")
    tags = " ".join(re.findall(r"^ <[01]>.*DW_TAG_(\w+)", run([need("readelf"), "-wiN", binary]).stdout, re.M))
    assert re.search(r"(?<!_unit) imported_unit", tags)
    assert facts(binary) == plain


def test_a_definition_in_a_unit_that_dwz_does_not_import(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.c").write_text("struct first { int a; } first;\n#include <quiet.h>\n"
                                      "int other(int);\nint main(int n, char **v) { quiet(0); return other(n); }\n")
    (tmp_path / "b.c").write_text("#include <quiet.h>\nextern void quiet(int);\nvoid (*kept)(int) = quiet;\n"
                                  "int other(int n) { return n; }\n")
    (tmp_path / "quiet.h").write_text("int printf(const char *, ...);\n"
                                      'inline void quiet(int n) { while (n--) printf("%d %d", n, n * n); }\n')
    binary = tmp_path / "program"
    run([need("gcc"), "-O2", "-gdwarf-5", f"-I{tmp_path}", "src/a.c", "b.c", "-o", binary], cwd=tmp_path)
    plain = facts(binary)
    assert Survey(binary)["quiet"].flags & Flag.MAY_BE_INLINED
    share(binary, tmp_path / "common")
    imported = set(re.findall(r"DW_AT_import +: <alt (\w+)>", run([need("readelf"), "-wiN", binary]).stdout))
    assert len(imported) < run(["readelf", "-wi", tmp_path / "common"]).stdout.count("DW_TAG_partial_unit")
    assert facts(binary) == plain


@pytest.mark.parametrize("compiler, sources, flags, packer", [
    ("gcc", C, ("-gdwarf-4",), "dwp"),
    ("g++", CXX, (), None),
    pytest.param("clang++-22", CXX, (), "llvm-dwp", marks=pytest.mark.sanitize),
])
def test_split(tmp_path, compiler, sources, flags, packer):
    plain = facts(build(tmp_path, compiler, sources, *flags))
    binary = build(tmp_path, compiler, sources, *flags, "-gsplit-dwarf")
    parts = sorted(tmp_path.glob("*.dwo"))
    assert len(parts) == len(sources) and facts(binary) == plain
    if packer:
        run([llvm_tool(packer) if "llvm" in packer else need(packer), *parts, "-o", f"{binary}.dwp"])
        for part in parts:
            part.unlink()
        parts = [tmp_path / "program.dwp"]
    for part in parts:
        run([llvm_tool("llvm-objcopy"), "--compress-debug-sections=zstd", part])
        assert "ZSTD" in run([need("readelf"), "-t", part]).stdout
    assert facts(binary) == plain
    for part in parts:
        part.unlink()
    assert is_all_unknown(binary)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_dwarf(tmp_path, method):
    binary = build(tmp_path, "gcc", C)
    plain = facts(binary)
    run([need("objcopy"), f"--compress-debug-sections={method}", binary])
    assert re.search("ZLIB|ZSTD|zdebug", run([need("readelf"), "-t", binary]).stdout)
    assert facts(binary) == plain


@pytest.mark.parametrize("method", ["zlib", pytest.param("zstd", marks=pytest.mark.sanitize)])
def test_compressed_symbols(tmp_path, method):
    plain = facts(build(tmp_path, "clang-22", C, "-fuse-ld=lld"))
    binary = build(tmp_path, "clang-22", C, "-fuse-ld=lld", f"-Wl,--compress-sections=.s[yt]?tab={method}")
    assert run([need("readelf"), "-t", binary]).stdout.count(method.upper()) == 2
    assert facts(binary) == plain
