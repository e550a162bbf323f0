"""The branches and calls that are estimated from IP samples and call stacks, against traces and known programs."""
import re
from collections import Counter

import pytest

from support import PROGRAMS_DIR, llvm_tool, run
from support.exports import Exported, functions_of
from support.product import Profctl
from support.trace import Mode

PROFILING = ("-g", "-fdebug-info-for-profiling")


def records(exported):
    """Ranges and branches, each by its two ends."""
    ranges, branches = Counter(), Counter()
    for line in exported.file.read_text().splitlines():
        kind, start, end, count, *_ = line.split()
        (branches if kind == "B" else ranges)[int(start, 16), int(end, 16)] += int(count)
    return ranges, branches


def overlap(ours, truth):
    ours_total, true_total = sum(ours.values()), sum(truth.values())
    return sum(min(count / true_total, ours.get(key, 0) / ours_total) for key, count in truth.items())


@pytest.mark.parametrize("architecture", [pytest.param("x86_64", marks=pytest.mark.sanitize), "aarch64"])
def test_ip_samples_give_the_true_branches(compile_program, trace, tmp_path, architecture):
    program = compile_program("branchy.c", *PROFILING, compiler=llvm_tool("clang"), architecture=architecture)
    traced = trace(program, 300, mode=Mode.IP, period=31)
    truth, functions = traced.truth(), functions_of(program).values()
    ranges, branches = records(Exported(traced.perf_data, tmp_path, "bolt", "--estimate", "--binary", program))
    runs = {at: sum(count for (start, end), count in ranges.items() if start <= at <= end) for at in truth.instructions}
    assert overlap(runs, truth.instructions) > 0.97

    def jumps(counts):
        return {(source, target): count for (source, target), count in counts.items() if source and target
                and any(start <= min(source, target) and max(source, target) < start + size
                        for start, size in functions)}

    assert overlap(jumps(branches), jumps(truth.branches)) > 0.9


def test_bolt_takes_an_estimate_as_it_takes_branch_records(compile_program, trace, tmp_path):
    program = compile_program("branchy.c", "-Wl,--emit-relocs", compiler=llvm_tool("clang"))
    traced = trace(program, 300, mode=Mode.IP, period=31)
    said = Exported(traced.perf_data, tmp_path, "bolt", "--estimate", "--binary", program).consume()
    assert "traces mismatching disassembled function contents: 0 " in said
    assert re.search(r"CFG flow conservation gap 0\.\d+% \(weighted\)", said), said
    assert run([tmp_path / "branchy.bolted", 300]).stdout == traced.stdout


def test_only_bolt_has_a_choice_of_estimates(tmp_path):
    database = Profctl("--db", tmp_path / "db")
    database.run("record", "--", "true")
    assert "is for --format bolt" in database.run("export", "--format", "autofdo", "--estimate", status=2).stderr


@pytest.fixture(scope="module")
def dispatched(compile_program, tmp_path_factory):
    program = compile_program("dispatch.c", *PROFILING, compiler=llvm_tool("clang"))
    database = Profctl("--db", tmp_path_factory.mktemp("dispatch") / "db")
    database.run("record", "--frequency", 4000, "--branches", "off", "--", program)
    return program, database


def targets_in(profile, function):
    body = re.search(rf"(?m)^{function}:.*\n(?: .*\n)*", profile)[0]
    return {name: int(count) for name, count in re.findall(r"(?m)(?<=\d) (\w+):(\d+)", body)}


def test_stacks_give_indirect_calls_their_targets_by_calls_and_not_by_time(dispatched, tmp_path):
    program, database = dispatched
    profile = Exported(database, tmp_path, "llvm-sample", "--binary", program).file.read_text()
    for caller in ("by_call", "by_jump"):
        targets = targets_in(profile, caller)
        assert set(targets) == {"often_and_short", "seldom_and_long"}, caller
        assert targets["often_and_short"] > 2 * targets["seldom_and_long"], caller


def test_clang_promotes_a_call_only_with_stacks(dispatched, tmp_path):
    _, database = dispatched
    sources = f"{PROGRAMS_DIR / 'dispatch.c'} -Rpass=pgo-icall-prom"
    assert "to often_and_short" in Exported(database, tmp_path, "llvm-sample").consume(SOURCES=sources)
    assert "Promote" not in Exported(database, tmp_path, "llvm-sample", "--no-stacks").consume(SOURCES=sources)


def test_a_function_follows_its_most_frequent_caller(compile_program, trace, tmp_path):
    source = tmp_path / "chains.c"
    source.write_text("""volatile long sink;
#define SPIN(rounds) for (int i = 0; i < rounds; i++) sink++
#define FUNCTION __attribute__((noipa)) void
FUNCTION hottest(void) { SPIN(80); }
FUNCTION second(void) { SPIN(60); }
FUNCTION calls_second(void) { second(); SPIN(40); }
FUNCTION calls_hottest(void) { hottest(); SPIN(30); }
void (*volatile both[])(void) = { calls_second, calls_hottest };
int main(void) { for (int round = 0; round < 2000; round++) both[round % 2](); }""")
    program = compile_program(source)
    for mode in (Mode.IP, Mode.SAMPLED):
        (tmp_path / mode.name).mkdir()
        recording = trace(program, mode=mode).perf_data
        exported = Exported(recording, tmp_path / mode.name, "symbol-order", "--binary", program)
        order = " ".join(exported.file.read_text().split())
        assert "calls_hottest hottest" in order and "calls_second second" in order


@pytest.mark.parametrize("keys", ["-fdebug-info-for-profiling", "-fpseudo-probe-for-profiling"])
def test_the_flag_that_is_advised_for_merged_calls_gives_them_a_place(compile_program, trace, tmp_path, keys):
    source = tmp_path / "merged.c"
    source.write_text("""volatile long sink, other;
void target(long value) { sink += value; }
void (*volatile pointer)(long) = target;
__attribute__((noinline)) long caller(void (*call)(long), int round) {
    if (round % 8)
        call(sink);
    else
        call(other / round);
    return sink;
}
int main(void) { for (int round = 1; round < 5000; round++) caller(pointer, round); }""")
    advice = "-mllvm -pick-merged-source-locations"
    for name, flags in (("plain", []), ("advised", advice.split())):
        program = compile_program(source, "-g", keys, *flags, compiler=llvm_tool("clang"))
        (tmp_path / name).mkdir()
        exported = Exported(trace(program).perf_data, tmp_path / name, "llvm-sample", "--binary", program)
        assert (advice in exported.warnings) == (not flags)
        assert ("Promote" in exported.consume(SOURCES=f"{source} -Rpass=pgo-icall-prom")) == bool(flags)


def test_names_a_hot_function_that_bolt_skips_and_the_remedy_works(compile_program, trace, tmp_path):
    for name, flags in (("pie", ("-fPIE", "-pie")), ("fixed", ("-fno-pie", "-no-pie"))):
        program = compile_program("branchy.c", "-Wl,--emit-relocs", *flags, compiler=llvm_tool("clang"),
                                  architecture="x86_64")
        (tmp_path / name).mkdir()
        exported = Exported(trace(program, 300, mode=Mode.IP).perf_data, tmp_path / name, "bolt", "--estimate",
                            "--binary", program)
        assert ("jump table of interpret" in exported.warnings) == (name == "pie")
        exported.reply["commands"][-1] += " -v=1"
        assert ("indirect branches for interpret" in exported.consume()) == (name == "pie")


@pytest.mark.parametrize("stripped", [False, True])
def test_a_jump_to_a_cold_part_counts_as_often_as_that_ran(compile_program, trace, tmp_path, stripped):
    source = tmp_path / "parts.c"
    source.write_text("""volatile long sink, never, always = 1;
__attribute__((cold, noipa)) void rare(void) { sink++; }
#define WORK sink = sink * 3 + 1, sink = sink * 5 + 1, sink = sink * 7 + 1
__attribute__((noipa)) void through(void) { for (int i = 0; i < 50; i++) { WORK; if (always) rare(), WORK; WORK; } }
__attribute__((noipa)) void past(void) { for (int i = 0; i < 50; i++) { WORK; if (never) rare(), __builtin_trap(); } }
int main(void) { for (int round = 0; round < 300; round++) through(), past(); }""")
    program = compile_program(source, "-O2", compiler="gcc")
    functions = functions_of(program)
    if stripped:
        run(["strip", "-o", tmp_path / "stripped", program])
        program = tmp_path / "stripped"
    traced = trace(program, mode=Mode.IP, period=31)
    ranges, branches = records(Exported(traced.perf_data, tmp_path, "bolt", "--estimate", "--binary", program))

    def jumps(source, target):
        return sum(count for (start, end), count in branches.items()
                   if 0 <= start - source[0] < source[1] and 0 <= end - target[0] < target[1])

    hot, cold = functions["through"], functions["through.cold"]
    assert jumps(hot, cold) > 0.8 * jumps(cold, hot) > 0
    assert jumps(hot, hot) < 1.3 * jumps(hot, cold)
    leaving = jumps(functions["past"], (0, 1)) + jumps(functions["past"], functions["past.cold"])
    assert leaving < 0.001 * jumps(functions["past"], functions["past"])


def test_code_that_cannot_be_decoded_is_ordered_by_its_samples(compile_program, tmp_path):
    source = tmp_path / "i386.c"
    source.write_text("""void _start(void) {
    for (volatile int i = 0; i < 30000000; i++);
    __asm__("int $0x80" : : "a"(1), "b"(0));
}""")
    database = Profctl("--db", tmp_path / "db")
    database.run("record", "--frequency", 4000, "--", compile_program(source, "-m32", "-nostdlib", "-static"))
    exported = Exported(database, tmp_path, "symbol-order")
    assert exported.file.read_text() == "_start\n" and "the calls are unknown" in exported.warnings


def test_a_slow_function_gets_no_callers_that_the_stacks_deny(compile_program, tmp_path):
    source = tmp_path / "slow.c"
    source.write_text("""#include <time.h>
static unsigned next[1 << 22];
__attribute__((noinline)) unsigned chase(unsigned at) { return next[next[at]]; }
int main(void) {
    unsigned at = 0;
    for (unsigned i = 0; i < 1 << 22; i++) next[i] = (i * 1664525 + 1013904223) % (1 << 22);
    while (clock() < CLOCKS_PER_SEC / 3) for (int i = 0; i < 10000; i++) at = chase(at);
    return at == 1 << 22;
}""")
    program, database = compile_program(source, compiler=llvm_tool("clang")), Profctl("--db", tmp_path / "db")
    database.run("record", "--frequency", 4000, "--branches", "off", "--", program)
    _, branches = records(Exported(database, tmp_path, "bolt", "--estimate", "--binary", program))
    entry = functions_of(program)["chase"][0]
    assert branches[0, entry] < sum(count for (source, target), count in branches.items() if target == entry) / 10


def test_a_program_without_calls_lacks_no_probes_on_them(compile_program, trace, tmp_path):
    source = tmp_path / "flat.c"
    source.write_text("volatile int sink; int main(void) { for (int i = 0; i < 100000; i++) sink += i; }")
    program = compile_program(source, "-g", "-fpseudo-probe-for-profiling", compiler=llvm_tool("clang"))
    exported = Exported(trace(program, mode=Mode.IP).perf_data, tmp_path, "llvm-sample", "--binary", program)
    assert "calls have no pseudo-probes" not in exported.warnings
