"""Sample profiles by pseudo-probe, against llvm-profgen and in the hands of clang."""
import re
import shutil

import pytest

from support import PROGRAMS_DIR, llvm_tool, need, run
from support.llvm_sample import assert_equals_profgen, export, normalized, rebuild, with_clang
from support.product import imported
from support.trace import Mode

PROBES = ("-g", "-fpseudo-probe-for-profiling")


@pytest.fixture
def build(compile_program):
    return with_clang(compile_program, *PROBES)


@pytest.mark.parametrize("source, architecture, flags", [
    pytest.param("inlined.cc", "x86_64", "", marks=pytest.mark.sanitize),
    ("branchy.c", "aarch64", "-no-pie"),
    ("branchy.c", "x86_64", "-mllvm -enable-fs-discriminator"),
])
def test_equals_profgens(build, trace, tmp_path, source, architecture, flags):
    program = build(source, *flags.split(), architecture=architecture)
    profile = assert_equals_profgen(tmp_path, program, trace(program, 30, mode=Mode.EVERY_RANGE).perf_data)
    for feature in (r"^ !CFGChecksum: [1-9]", r"^\S+:\d+:[1-9]"):
        assert re.search(feature, profile, re.M), feature
    assert (architecture == "x86_64") == bool(re.search(r"^ +\d+: \d+ \S+:\d+", profile, re.M)), "call targets"
    assert ("fs-discriminator" in flags) == bool(re.search(r"^ +\d+\.\d+: ", profile, re.M))


@pytest.mark.parametrize("mode, flags", [(Mode.IP, ()), (Mode.SAMPLED, ("-mllvm", "-enable-fs-discriminator"))])
def test_the_printed_command_applies_counts_after_lines_have_moved(compile_program, trace, tmp_path, mode, flags):
    # The unique names of static functions depend on the file's path.
    source = shutil.copy(PROGRAMS_DIR / "branchy.c", tmp_path / "branchy.c")
    program = compile_program(source, *PROBES, *flags, compiler=llvm_tool("clang"))
    database = imported(tmp_path / "db", trace(program, 100, mode=mode).perf_data)
    advice = export(database, program, tmp_path / "my profile").stderr
    _, before = rebuild(advice, tmp_path, source)
    source.write_text(source.read_text().replace("{\n", "{\n\n\n"))
    said, after = rebuild(advice, tmp_path, source)
    assert re.search(r"^\(0/[1-9]\d*\) of functions' profile are invalid", said, re.M)
    assert after == before and any("3 * n + 1" in line for line in after)


def test_equals_profgens_in_a_library_split_by_a_profile(build, compile_program, trace, tmp_path):
    first = build("branchy.c")
    export(imported(tmp_path / "first.db", trace(first, 1).perf_data), first, tmp_path / "first")
    library = build("branchy.c", "-DLIBRARY", "-shared", "-fPIC", "-fuse-ld=lld", "-fsplit-machine-functions",
                    f"-fprofile-sample-use={tmp_path / 'first'}", "-fprofile-sample-accurate", name="libbranchy.so")
    assert ".cold" in run([llvm_tool("llvm-nm"), library]).stdout
    caller = compile_program("branchy.c", "-DCALLER", library)
    for contexts in (False, True):
        folder = tmp_path / str(contexts)
        folder.mkdir()
        recording = trace(caller, 30, mode=Mode.EVERY_RANGE, call_stacks=contexts).perf_data
        assert_equals_profgen(folder, library, recording, contexts=contexts)


def test_equals_profgens_with_thinltos_names(build, trace, tmp_path):
    (tmp_path / "main.c").write_text("unsigned long run_rounds(long);\nint main(void) { return !run_rounds(30); }\n")
    source = (PROGRAMS_DIR / "branchy.c").read_text()
    (tmp_path / "rounds.c").write_text(source.replace("APART unsigned long run", "unsigned long run"))
    program = build(str(tmp_path / "main.c"), tmp_path / "rounds.c", "-DLIBRARY", "-flto=thin", "-fuse-ld=lld",
                    "-Wl,-mllvm,-import-instr-limit=1000")
    assert ".llvm." in run([llvm_tool("llvm-nm"), program]).stdout
    assert ".llvm." not in assert_equals_profgen(tmp_path, program, trace(program, mode=Mode.EVERY_RANGE).perf_data)


@pytest.mark.parametrize("stripper, linked", [("objcopy", True), ("llvm-objcopy", True), ("objcopy", False)])
def test_a_stripped_binary_gives_the_profile_of_the_whole_one(build, trace, tmp_path, stripper, linked):
    whole, program, debug = build("branchy.c", "-Wl,--build-id"), tmp_path / "branchy", tmp_path / "branchy.debug"
    run([need("objcopy"), "--only-keep-debug", whole, debug])
    run([llvm_tool(stripper) if "llvm" in stripper else need(stripper), "--strip-all",
         *[f"--add-gnu-debuglink={debug}"] * linked, whole, program])
    database = imported(tmp_path / "db", trace(program, 10, mode=Mode.EVERY_RANGE).perf_data)
    export(database, program if linked else whole, tmp_path / "stripped")
    copy = shutil.copy(whole, program)
    export(imported(tmp_path / "whole.db", trace(copy, 10, mode=Mode.EVERY_RANGE).perf_data), copy, tmp_path / "whole")
    assert "!CFGChecksum" in normalized(tmp_path / "stripped")
    assert normalized(tmp_path / "stripped") == normalized(tmp_path / "whole")


def test_functions_that_share_a_name_get_no_counts_of_each_other(build, trace, tmp_path):
    loop = "{ for (int i = 0; i < n; i++) if (sink & i) sink = 3; }"
    start = f"extern volatile int sink; __attribute__((noinline)) static void own(int n) {loop}\n"
    (tmp_path / "weak.c").write_text(start + "__attribute__((weak)) void hook(int n) { if (n) own(n); sink++; }")
    (tmp_path / "main.c").write_text(start + f"""volatile int sink; __attribute__((noinline)) void hook(int n) {loop}
        int main(int n, char **v) {{ for (int i = 0; i < 9999; i++) {{ own(n + 5); hook(n + 5); }} }}""")
    program = build(str(tmp_path / "main.c"), tmp_path / "weak.c", "-fno-unique-internal-linkage-names")
    advice = export(imported(tmp_path / "db", trace(program).perf_data), program, tmp_path / "profile").stderr
    assert "share a name" in advice and "-fno-unique-internal-linkage-names -c" in advice
    assert re.findall(r"^\w+", normalized(tmp_path / "profile"), re.M) == ["main"]
