"""`profctl check FILE` against what clang's programs write and what llvm-profdata makes of it."""
import json
import os
import random
import re
import struct

import pytest

from support import llvm_tool, need, profctl, run

CORRUPT = 12297832523381840770
MARK = 123457
PROGRAM = f"""
#include <string.h>
static int twice(int x) {{ return 2 * x; }}
int (*volatile call)(int) = twice;
volatile int sum;
char to[64], from[64];
__attribute__((noinline)) void marked(int i) {{ sum += i; }}
int never(int x) {{ return x > 3 && x < 9 ? call(x) : 0; }}
int main(void) {{
    for (int i = 0; i < {MARK}; i++) marked(i);
    for (int i = 0; i < 900; i++) if (i % 3 && i != 7) sum = call(i); else memcpy(to, from, i % 50);
}}
"""
SAMPLE = ("work:750:3\n 0: 0\n 2.1: 30\n 3.1: 20 leaf:20 ns::f(int, char):4\n 4: sq:70\n  1: 10\n  2: deep:5\n"
          "   1: 5\n 5: 6\n !Attributes: 1\n\n# again\nleaf:260:20\n 1: 20\nwork:9:30\n 2.1: 4\n 4: sq:1\n  1: 1\n")
IR = ("-fprofile-generate",)
CONTINUOUS = (*IR, "-mllvm", "-runtime-counter-relocation")
BUILDS = {
    "counters": IR,
    "plain names": (*IR, "-mllvm", "-enable-name-compression=false"),
    "front end with bitmaps": ("-fprofile-instr-generate", "-fcoverage-mapping", "-fcoverage-mcdc"),
    "continuous": (*CONTINUOUS, "-mllvm", "-disable-vp"),
    "timestamps": (*IR, "-mllvm", "-pgo-temporal-instrumentation"),
    "entry coverage": (*IR, "-mllvm", "-pgo-function-entry-coverage"),
    "block coverage with timestamps": (*IR, "-mllvm", "-pgo-block-coverage", "-mllvm", "-pgo-temporal-instrumentation"),
}


def write_raw(folder, flags, compiler=None, source=PROGRAM, language="c"):
    run([compiler or llvm_tool("clang"), *flags, "-Wl,--build-id=0xabcdef", "-x", language, "-", "-o", folder / "p"],
        input=source)
    continuous = "%c" if "-runtime-counter-relocation" in flags else ""
    run([folder / "p"], env={**os.environ, "LLVM_PROFILE_FILE": f"{folder}/{continuous}p.profraw"})
    return folder / "p.profraw"


def profdata(*arguments):
    return run([llvm_tool("llvm-profdata"), *arguments]).stdout


def summary_lines(text):
    return [line for line in text.splitlines() if re.match(r"Total (fu|nu|co)|Maximum [fi]|\d+ blocks", line)]


def assert_same_summary(path, *flags, oracle=None):
    expected = summary_lines(profdata("show", "--detailed-summary", *flags, oracle or path))
    assert len(expected) == 21 and summary_lines(profctl("check", path).stdout) == expected


def checked(*arguments, status=0):
    return json.loads(profctl("check", "--json", *arguments, status=status).stdout)


def put(folder, content, name="input"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.fixture(scope="module")
def raw(build_dir, tmp_path_factory):
    return write_raw(tmp_path_factory.mktemp("raw"), IR)


@pytest.mark.parametrize("build", BUILDS)
def test_raw_and_its_text_have_llvms_summary(build_dir, tmp_path, build):
    path = write_raw(tmp_path, BUILDS[build])
    assert_same_summary(path)
    assert_same_summary(put(tmp_path, profdata("merge", "--text", path)))
    file = checked(path)["files"][0]
    assert (file["format"], file["build_ids"], file["coverage"]) == ("llvm-raw", ["abcdef"], "coverage" in build)


def test_continuous_mode_lacks_the_values_that_it_declares(raw, tmp_path):
    assert_same_summary(write_raw(tmp_path, CONTINUOUS), oracle=raw)


def test_clang_14_writes_an_older_layout(build_dir, tmp_path):
    path = write_raw(tmp_path, IR, need("clang-14"))
    assert_same_summary(path, oracle=put(tmp_path, run([need("llvm-profdata-14"), "merge", "--text", path]).stdout))


def test_vtables_lie_between_the_names_and_the_values(build_dir, tmp_path):
    source = "struct A { virtual int f() { return 0; } } a, *volatile p = &a; int main() { return p->f(); }"
    flags = (*IR, "-fno-rtti", "-mllvm", "-enable-vtable-value-profiling")
    path = write_raw(tmp_path, flags, source=source, language="c++")
    assert struct.unpack_from("<Q", path.read_bytes(), 13 * 8) != (0,)
    assert_same_summary(path)


@pytest.mark.sanitize
def test_joined_raw_profiles(raw, tmp_path):
    assert_same_summary(put(tmp_path, raw.read_bytes() + bytes(16) + raw.read_bytes()))


@pytest.mark.sanitize
def test_sample_text_has_llvms_summary(build_dir, tmp_path):
    assert_same_summary(put(tmp_path, SAMPLE), "--sample")
    draw = random.Random(6).randrange
    lines = []
    for _ in range(40):
        lines.append(f"f{draw(15)}:{draw(999)}:{draw(99)}")
        depth = 1
        for _ in range(draw(30)):
            depth, inlined = 1 + draw(depth), draw(3) == 0
            lines.append(f"{' ' * depth}{draw(4)}.{draw(2)}: {f'g{draw(2)}:' if inlined else ''}{draw(1000)}")
            depth += inlined
    assert_same_summary(put(tmp_path, "\n".join(lines) + "\n"), "--sample")


def test_the_absurd_count_is_named_in_raw_and_text(raw, tmp_path):
    data = raw.read_bytes()
    # The first function's counters come first, and main's loop has the same count.
    damaged = data.replace(struct.pack("<Q", MARK), struct.pack("<Q", CORRUPT), 1)
    text = profdata("merge", "--text", put(tmp_path, damaged, "bad.profraw"), "--failure-mode=warn")
    assert re.search(rf"^marked\n(.+\n)+{CORRUPT}\n", text, re.M)
    result = checked(raw, tmp_path / "bad.profraw", put(tmp_path, text), status=3)
    errors = [each for each in result["findings"] if each["severity"] == "error"]
    assert [(each["file"], each["function"], each["evidence"]) for each in errors] == [
        (str(tmp_path / name), "marked", f"a counter is {CORRUPT} in marked") for name in ("bad.profraw", "input")]


@pytest.mark.parametrize("text, what", [
    ("ok:1:1\n 1: 1\nbad:N:1\n 1: N\n", "a line's count"),
    ("bad:1:1\n 1: in:1\n  1: N\nok:1:1\n 1: 1\n", "a line's count"),
    ("ok:1:1\n 1: 1\nbad:1:N\n 1: 1\n", "the head count"),
    ("bad:N:1\n 1: 1\n", "a total"),
    ("bad:1:1\n 1: 1 ok:N\n", "a call target's count"),
    (":ir\nbad\n1\n1\n5\n1\n0\n1\n1\nu.c;ok:N\n", "a profiled value's count"),
])
@pytest.mark.sanitize
def test_every_kind_of_count_is_checked(build_dir, tmp_path, text, what):
    path = put(tmp_path, text.replace("N", str(CORRUPT)))
    finding = checked(path, status=3)["findings"][0]
    assert (finding["id"], finding["evidence"]) == ("absurd-count", f"{what} is {CORRUPT} in bad")
    assert checked(path, "--allow", "absurd-count")["allowed"][0]["function"] == "bad"


def test_limits(build_dir, tmp_path):
    path = put(tmp_path, SAMPLE)
    assert checked(path, "--max-count", 34)["findings"] == []
    assert checked(path, "--max-count", 33, status=3)["findings"][0]["function"] == "work"
    twice = put(tmp_path, f"f:1:1\n 1: {CORRUPT}\n 1: {CORRUPT}\n")
    assert checked(twice, "--allow", "absurd-count", status=3)["findings"][0]["id"] == "saturated-count"
    assert "--since selects stored samples" in profctl("check", path, "--since", "1d", status=2).stderr


def test_line_ends_and_byte_order_mark_change_nothing(raw, tmp_path):
    for text in SAMPLE, profdata("merge", "--text", raw):
        plain = profctl("check", "-", input=text).stdout
        assert profctl("check", "-", input="\ufeff" + text.replace("\n", "\r\n").rstrip()).stdout == plain


@pytest.mark.parametrize("text, cause", [
    ("", "it is empty"),
    ("hello\n", "not an LLVM profile"),
    (":ir\nf\n1\n2\n5\n", "ends after line 5, before a count"),
    (":ir\nf\n1\n1\n18446744073709551616\n", "line 5: expected a count below 2^64"),
    (":ir\nf\n1\n0\n", "line 4: expected at least one counter"),
    (":ir\n:new\n", "line 2: expected a known flag"),
    ("f:1:1\n\t1: 1\n", "line 2: expected an indent of spaces"),
    ("f:1:1\n 65536: 1\n", "line 2: expected a line offset"),
    ("f:1:1\n 1: 1 g\n", "line 2: expected call targets"),
    ("f:1:18446744073709551616\n", "line 1: expected NAME:TOTAL:HEAD"),
])
@pytest.mark.sanitize
def test_malformed_text_is_refused(build_dir, tmp_path, text, cause):
    assert cause in profctl("check", put(tmp_path, text), status=1).stderr


def test_an_unreadable_file_does_not_hide_the_others(build_dir, tmp_path):
    files = [tmp_path / "absent", put(tmp_path, "f:1:1\n 1: 1 g\n", "malformed"), tmp_path,
             put(tmp_path, f"f:1:1\n 1: {CORRUPT}\n", "corrupt")]
    result = profctl("check", *files, "--json", status=1)
    report = json.loads(result.stdout)
    assert ["error" in file for file in report["files"]] == [True, True, True, False]
    assert len(result.stderr.splitlines()) == 3
    assert {finding["file"] for finding in report["findings"]} == {str(files[3])}
    text = profctl("check", *files, status=1).stdout
    assert "absurd-count" in text and text.count("(not checked)") == 3


@pytest.mark.sanitize
def test_damaged_raw_profiles_are_refused(raw, tmp_path):
    data = raw.read_bytes()
    records = 128 + 16
    flipped = [data[:at] + b"\xee\xee" + data[at + 2:] for at in (records, records + 18, 3 * 8 + 6)]
    for damaged in (data[:12], data[:100], data[:300], data[:-8], data + b"trailing", *flipped):
        assert re.search(r"byte \d+: .* damaged", profctl("check", put(tmp_path, damaged), status=1).stderr)


def test_other_encodings_are_refused_with_the_way_out(raw, tmp_path):
    data = raw.read_bytes()
    profdata("merge", raw, "-o", tmp_path / "indexed")
    profdata("merge", "--sample", "--extbinary", put(tmp_path, SAMPLE), "-o", tmp_path / "binary")
    for path, way_out in ((tmp_path / "indexed", "--text"), (tmp_path / "binary", "--sample --text"),
                          (put(tmp_path, data[:8] + b"\x0b" + data[9:]), "--text")):
        assert f"`llvm-profdata merge {way_out} FILE" in profctl("check", path, status=1).stderr
