"""Context-sensitive sample profiles, against llvm-profgen and in the hands of clang."""
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field

import pytest

from support import PROGRAMS_DIR
from support.llvm_sample import assert_equals_profgen, export, normalized, rebuild, with_clang
from support.product import Profctl, imported
from support.trace import Mode

PROBES = ("-g", "-fpseudo-probe-for-profiling")
LINES = ("-g", "-fdebug-info-for-profiling")


@dataclass
class Context:
    head: int
    counts: Counter = field(default_factory=Counter)
    # By place and callee.
    calls: Counter = field(default_factory=Counter)


def contexts_of(profile):
    """By their names without brackets. Also reads the functions of a flat profile, without what is inlined."""
    found = {}
    for line in normalized(profile).splitlines():
        if top := re.fullmatch(r"\[?(\S.*?)]?:\d+:(\d+)", line):
            context = found[top[1]] = Context(int(top[2]))
        elif body := re.fullmatch(r" ([\d.]+): (\d+)(.*)", line):
            context.counts[body[1]] = int(body[2])
            context.calls.update({(body[1], name): int(count) for name, count in re.findall(r" (\S+):(\d+)", body[3])})
    return found


def callees(contexts, caller):
    """What apply() calls, when it is called by this function."""
    (context,) = (context for name, context in contexts.items() if re.search(rf"\b{caller}:[\d.]+ @ apply$", name))
    return Counter({callee: count for (_, callee), count in context.calls.items()})


@pytest.fixture
def build(compile_program):
    return with_clang(compile_program)


@pytest.mark.parametrize("source, features", [
    pytest.param("contexts.c", (r"forward:\d+ @ multiplier:", r"odd:\d+ @ even:", r"^\[\S*compare\S*:\d+ @ add]"),
                 marks=pytest.mark.sanitize),
    ("inlined.cc", (r"^ !Attributes: 1", r"^\[_Z[^@]*]")),
])
def test_equals_profgens(build, trace, tmp_path, source, features):
    program = build(source, *PROBES)
    recording = trace(program, 100, period=31, call_stacks=True).perf_data
    profile = assert_equals_profgen(tmp_path, program, recording, contexts=True)
    for feature in features:
        assert re.search(feature, profile, re.M), feature


def test_equals_profgens_with_deep_calls_and_a_caller_without_counts(build, trace, tmp_path):
    steps = (f"__attribute__((noinline)) void f{n}(void) {{ f{n - 1}(); for (int i = 0; i < 9; i++) sink++; }}\n"
             for n in range(1, 40))
    (tmp_path / "deep.c").write_text("volatile int sink; void f0(void) {}\n" + "".join(steps) + """
        __attribute__((noinline)) void repeat(void) { for (int i = 0; i < 999; i++) f39(); }
        int main(void) { repeat(); }""")
    program = build(str(tmp_path / "deep.c"), *PROBES, "-fno-unroll-loops", "-no-pie")
    recording = trace(program, period=1009, call_stacks=True).perf_data
    profile = assert_equals_profgen(tmp_path, program, recording, contexts=True)
    assert "[main:2 @ repeat:" in profile
    assert max(line.count(" @ ") for line in profile.splitlines()) == 32


def test_placed_branches_come_with_the_file_travel_in_snapshots_and_are_no_stacks(build, trace, tmp_path):
    program = shutil.copy(build("contexts.c", *PROBES), tmp_path / "contexts")
    recording = trace(program, 100, period=31, call_stacks=True).perf_data
    program = program.rename(tmp_path / "moved")
    imported(tmp_path / "first.db", recording)
    first = imported(tmp_path / "first.db", recording, "--binary", program)
    first.run("snapshot", tmp_path / "snapshot")
    second = Profctl("--db", tmp_path / "second.db")
    for _ in range(2):
        second.run("merge", tmp_path / "snapshot")
    for database, name in ((first, "first"), (second, "second")):
        assert "shared out" not in export(database, program, tmp_path / name, "--contexts").stderr
    assert (tmp_path / "first").read_text() == (tmp_path / "second").read_text()
    stacks = second.run("stacks", "--format", "folded").stdout.splitlines()
    samples = sum(binary["samples"] for binary in second.json("binaries")["binaries"])
    assert sum(int(line.split()[-1]) for line in stacks) == samples


@pytest.mark.parametrize("flags, architecture, mode, period, is_thin", [
    pytest.param(PROBES, "x86_64", Mode.IP, 31, False, marks=pytest.mark.sanitize),
    (PROBES, "x86_64", Mode.IP, 9001, True),
    (PROBES, "x86_64", Mode.SAMPLED, 31, False),
    (LINES, "aarch64", Mode.SAMPLED, 31, False),
])
def test_stacks_share_out_the_flat_counts(build, trace, tmp_path, flags, architecture, mode, period, is_thin):
    whole = build("contexts.c", *flags, architecture=architecture)
    program = shutil.copy(whole, tmp_path / "contexts")
    recording = trace(program, 3000, mode=mode, period=period, call_stacks=True).perf_data
    # Without the file, an import cannot place the branch records.
    program.unlink()
    database = imported(tmp_path / "db", recording)
    shutil.copy(whole, program)
    export(database, program, tmp_path / "flat")
    assert "shared out" in export(database, program, tmp_path / "contexts.prof", "--contexts").stderr
    flat, contexts = contexts_of(tmp_path / "flat"), contexts_of(tmp_path / "contexts.prof")

    for function in ("add", "multiply"):
        shares = [context.counts for name, context in contexts.items() if name.split(" @ ")[-1] == function]
        for place, count in flat[function].counts.items():
            # A line has the largest count of its blocks, which may be a different one in each context.
            assert count <= sum(share[place] for share in shares) <= count * (1 if flags == PROBES else 1.5), place
    links = [(re.fullmatch(r"(.*):([\d.]+) @ (\S+)", name), context) for name, context in contexts.items()]
    pairs = [(contexts[link[1]].calls[link[2], link[3]], callee.head) for link, callee in links
             if link and link[1] in contexts]
    assert len(pairs) >= 2 and [calls for calls, _ in pairs] == pytest.approx([head for _, head in pairs], abs=2)
    if not is_thin:
        assert callees(contexts, "adder")["add"] > 20 * callees(contexts, "adder")["multiply"]
        assert callees(contexts, "multiplier")["multiply"] > 10 * callees(contexts, "multiplier")["add"]
        assert any("forward:" in name and name.endswith("@ multiply") for name in contexts)


@pytest.mark.parametrize("flags, mode", [(PROBES, Mode.SAMPLED), (PROBES, Mode.IP), (LINES, Mode.IP)])
def test_the_printed_command_inlines_by_context(build, trace, tmp_path, flags, mode):
    program = build("contexts.c", *flags)
    database = imported(tmp_path / "db", trace(program, 1000, mode=mode, period=31, call_stacks=True).perf_data)
    advice = export(database, program, tmp_path / "profile", "--contexts").stderr
    said, applied = rebuild(advice, tmp_path, PROGRAMS_DIR / "contexts.c", "-DMAY_INLINE", "-Rpass=sample-profile")
    assert "'apply' inlined into 'adder' to match profiling context" in said
    assert any("sink *= value" in line for line in applied)


def test_contexts_need_stacks_and_llvms_format(build, trace, tmp_path):
    program = build("contexts.c", *PROBES)
    database = imported(tmp_path / "db", trace(program, 100).perf_data)
    assert "no call stacks" in export(database, program, tmp_path / "profile", "--contexts", status=1).stderr
    assert not (tmp_path / "profile").exists()
    assert "no call stacks" in database.json("density", "--binary", program, "--contexts")["binaries"][0]["reason"]
    for command in (("export", "--format", "bolt"), ("density", "--metric", "bolt")):
        assert "--contexts goes only with" in database.run(*command, "--contexts", status=2).stderr
