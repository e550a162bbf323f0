"""profctl annotate against llvm-objdump, true traces, a real PGO build and Graphviz."""
import json
import re

import pytest

from support import ARCHITECTURES, Profctl, llvm_tool, need, run
from support.environment import PROGRAMS_DIR
from support.trace import Mode

MAP = ("-g", "-fbasic-block-address-map", "-mllvm", "-pgo-analysis-map=all")
SUCCESSOR = re.compile(r"BB\d+:\[[^]]*\]")

pytestmark = pytest.mark.usefixtures("build_dir")
each_architecture = pytest.mark.parametrize("architecture", ARCHITECTURES)


@pytest.fixture
def ctl(tmp_path):
    return Profctl("--db", tmp_path / "profd.db")


@pytest.fixture(scope="module")
def training(compile_program, tmp_path_factory):
    """Clang's flag for a profile in which the branch of drift.c is taken 95 times in 100."""
    folder = tmp_path_factory.mktemp("training")
    program = compile_program("drift.c", "-fprofile-instr-generate", compiler=llvm_tool("clang"))
    run([program, 4000, 95], env={"LLVM_PROFILE_FILE": str(folder / "raw")})
    run([llvm_tool("llvm-profdata"), "merge", folder / "raw", "-o", folder / "merged"])
    return f"-fprofile-instr-use={folder / 'merged'}"


def instructions(report):
    return [instruction for block in report["blocks"] for instruction in block["instructions"]]


@each_architecture
def test_labels_and_beliefs_are_llvm_objdumps(compile_program, trace, ctl, architecture):
    program = compile_program("branchy.c", *MAP, compiler=llvm_tool("clang"), architecture=architecture)
    ctl.run("import", trace(program, 5).perf_data)
    theirs = run([llvm_tool("llvm-objdump"), "--disassemble-symbols=interpret", "--symbolize-operands",
                  "--pretty-pgo-analysis-map", program]).stdout
    ours = ctl.run("annotate", "--all", "--function", "interpret").stdout
    label = re.compile(r"^<(BB\d+)> \((?:Entry count: (\d+), )?Frequency: ([\d.e-]+)", re.M)
    assert len(label.findall(theirs)) > 8
    assert [(name, entry, float(frequency)) for name, entry, frequency in label.findall(ours)] == [
        (name, entry, pytest.approx(float(frequency))) for name, entry, frequency in label.findall(theirs)]
    assert [sorted(SUCCESSOR.findall(block)) for block in ours.split("\n<")] == [
        sorted(SUCCESSOR.findall(block)) for block in theirs.split("\n<")]
    operand = re.compile(r"([0-9a-f]+):\s.*<(BB\d+|collatz|fibonacci)>$", re.M)
    assert set(operand.findall(ours)) >= set(operand.findall(theirs)) != set()
    assert "static guesses" in " ".join(ours.split()) and "~" not in re.sub(r"; \S+:\d+ .*", "", ours)
    assert max(map(len, ours.splitlines())) <= 100

    listed = instructions(ctl.json("annotate", "--function", "interpret"))
    places = run([llvm_tool("llvm-addr2line"), "-e", program, *(each["address"] for each in listed)]).stdout
    assert [each.get("line", 0) for each in listed] == [
        int(re.search(r":(\d+|\?)", place)[1].replace("?", "0")) for place in places.splitlines()]


@each_architecture
@pytest.mark.parametrize("mapped", [True, False])
@pytest.mark.sanitize
def test_counts_are_the_traces(compile_program, trace, ctl, architecture, mapped):
    program = compile_program("branchy.c", *(MAP if mapped else ()), architecture=architecture,
                              compiler=llvm_tool("clang") if mapped else "gcc")
    traced = trace(program, 5, mode=Mode.EVERY_RANGE)
    ctl.run("import", traced.perf_data)
    truth = traced.truth()
    report = ctl.json("annotate", "--function", "interpret")
    blocks = [block for block in report["blocks"] if block["size"]]
    assert not report["estimated"] and report["block_source"] == ("map" if mapped else "disassembly")
    assert [block["count"] for block in blocks] == [truth.instructions[int(block["address"], 16)] for block in blocks]
    assert sum(block["share"] for block in blocks) == pytest.approx(100, abs=3)
    checked = 0
    for block in blocks:
        last = int(block["instructions"][-1]["address"], 16)
        for edge in block["successors"]:
            taken = truth.branches[last, int(edge["address"] or "0", 16)]
            if taken > 100:
                assert edge["probability"] == pytest.approx(taken / block["count"], abs=0.06)
                assert edge["mispredicts"] == pytest.approx(truth.mispredicts[last, int(edge["address"], 16)],
                                                            rel=0.2, abs=3)
                checked += 1
    assert checked


@each_architecture
@pytest.mark.parametrize("mode", [Mode.SAMPLED, Mode.IP])
def test_the_branch_that_turned_is_first(compile_program, trace, ctl, training, architecture, mode):
    program = compile_program("drift.c", *MAP, training, compiler=llvm_tool("clang"), architecture=architecture)
    ctl.run("import", trace(program, 4000, 5, mode=mode, period=37 if mode == Mode.SAMPLED else 7).perf_data)
    binary, = ctl.json("annotate", "--drift")["binaries"]
    first, *others = binary["branches"]
    source = (PROGRAMS_DIR / "drift.c").read_text().splitlines()
    assert first["function"] == "choose" and "the branch that drifts" in source[first["line"] - 1]
    assert max(edge["probability"] - edge["compiler"]["probability"]
               for edge in first["successors"]) == pytest.approx(0.9, abs=0.05)
    assert binary["beliefs"] == "profile" and binary["estimated"] == (mode == Mode.IP)
    if mode == Mode.IP:
        assert 50 < first["drift"] <= 90 and not others and binary["undecided"]
    else:
        assert first["drift"] == pytest.approx(90, abs=5) and others[0]["drift"] < 5
        assert not first["within_noise"] and others[-1]["within_noise"]
    assert bool(re.search(r"at least \d+%.* at most \d+%", ctl.run("annotate", "--drift").stdout)) == (mode == Mode.IP)
    assert "lower --min-count" in " ".join(ctl.run("annotate", "--drift", "--min-count", 10**9).stdout.split())


def test_a_slow_arm_is_no_drift(compile_program, ctl, tmp_path):
    clang = llvm_tool("clang")
    run([compile_program("slow_arms.c", "-fprofile-generate", compiler=clang), 25600],
        env={"LLVM_PROFILE_FILE": str(tmp_path / "raw")})
    run([llvm_tool("llvm-profdata"), "merge", tmp_path / "raw", "-o", tmp_path / "merged"])
    program = compile_program("slow_arms.c", *MAP, f"-fprofile-use={tmp_path / 'merged'}", compiler=clang)
    ctl.run("record", "--frequency", 10000, "--branches", "off", "--", program, 20_000_000)
    binary, = ctl.json("annotate", "--drift")["binaries"]
    assert binary["branches"] == [] and binary["undecided"] >= 3
    edges = [edge for name in ("misses", "divides", "multiplies")
             for edge in ctl.json("annotate", "--function", name)["blocks"][0]["successors"]]
    assert all(edge["min_probability"] <= edge["compiler"]["probability"] <= edge["max_probability"] for edge in edges)
    assert any(edge.get("probability", 0) > edge["compiler"]["probability"] + 0.3 for edge in edges), "time misleads"


def test_time_shows_a_branch_that_turned_and_misses_do_not(compile_program, ctl, training, tmp_path):
    program = compile_program("drift.c", *MAP, training, compiler=llvm_tool("clang"))
    ctl.run("record", "--frequency", 10000, "--branches", "off", "--", program, 50_000_000, 5)
    first, = ctl.json("annotate", "--drift")["binaries"][0]["branches"]
    assert first["function"] == "choose" and 10 < first["drift"] <= 90
    lines = [f"S {each['address'][2:]} {each['samples']}\n"
             for each in instructions(ctl.json("annotate", "--function", "choose")) if each["samples"]]
    (tmp_path / "text").write_text("".join(["E cache-misses\n", *lines]))
    ctl.run("import", tmp_path / "text", "--binary", program)
    assert ctl.json("annotate", "--drift", "--event", "cache-misses")["binaries"][0]["branches"] == []


@each_architecture
def test_bounds_hold_the_traces_probabilities(compile_program, trace, ctl, architecture):
    program = compile_program("drift.c", architecture=architecture)
    traced = trace(program, 20000, 2, mode=Mode.IP, period=7)
    ctl.run("import", traced.perf_data)
    ran, bounded = traced.truth().instructions, 0
    entry = ctl.json("annotate", "--function", "choose")["blocks"][0]
    for edge in entry["successors"]:
        assert edge["min_probability"] <= ran[int(edge["address"], 16)] / 20000 <= edge["max_probability"]
        bounded += edge["max_probability"] < 0.5
    assert bounded == 1


def test_cold_parts_come_with_their_parent(compile_program, trace, ctl):
    program = compile_program("drift.c", architecture="x86_64")
    ctl.run("import", trace(program, 2000, 5).perf_data)
    report = ctl.json("annotate", "--function", "steady")
    assert [part["name"] for part in report["parts"]] == ["steady", "steady.cold"]
    cold = {block["id"] for block in report["blocks"] if block["part"]}
    assert len({block["id"] for block in report["blocks"]}) == len(report["blocks"])
    assert any(edge["id"] in cold and edge["count"]
               for block in report["blocks"] if not block["part"] for edge in block["successors"])
    for name in "steady.cold", report["blocks"][-1]["address"]:
        assert ctl.json("annotate", "--function", name, "--binary", program)["blocks"] == report["blocks"]


def test_the_ranges_of_a_mapped_function_keep_their_ids(compile_program, trace, ctl):
    program = compile_program("drift.c", *MAP, "-fbasic-block-sections=all", compiler=llvm_tool("clang"),
                              architecture="x86_64")
    traced = trace(program, 500, 5, mode=Mode.EVERY_RANGE)
    ctl.run("import", traced.perf_data)
    report, ran = ctl.json("annotate", "--function", "steady"), traced.truth().instructions
    blocks = {block["label"]: block for block in report["blocks"]}
    assert len(report["parts"]) > 2 and sorted(blocks) == [f"BB{i}" for i in range(len(blocks))]
    assert all(edge["label"] in blocks for edge in blocks["BB0"]["successors"])
    assert all(block["count"] == ran[int(block["address"], 16)] for block in report["blocks"])


def test_mistakes_are_explained(compile_program, trace, ctl):
    for flags in (), ("-O1",):
        ctl.run("import", trace(compile_program("drift.c", *flags), 500, 5).perf_data)
    assert "did you mean 'choose'" in ctl.run("annotate", "--function", "chose", status=1).stderr
    # Two builds of one program are no ambiguity, but two programs are.
    assert "several builds" in ctl.run("annotate", "--function", "choose").stderr
    ctl.run("import", trace(compile_program("drift.c", "-Os", name="other"), 500, 5).perf_data)
    assert "fits 2 functions" in ctl.run("annotate", "--function", "choose", status=1).stderr
    assert "-pgo-analysis-map=all" in ctl.run("annotate", "--drift", status=1).stderr
    for flags in ("--limit", 3), ("--format", "svg"), ("--drift", "--format", "dot"), ("--function", "0xg"):
        assert flags[-2] in ctl.run("annotate", *flags, status=2).stderr


@pytest.mark.sanitize
def test_graphviz_draws_every_block_and_names_are_inert(compile_program, trace, ctl, tmp_path):
    name, program = 'a"];x->y\\N&lt;\x1b[2J\\', tmp_path / "renamed"
    run([llvm_tool("llvm-objcopy"), f"--redefine-sym=interpret={name}", f"--redefine-sym=collatz={name}2",
         compile_program("branchy.c", *MAP, compiler=llvm_tool("clang")), program])
    ctl.run("import", trace(program, 5).perf_data)
    report = ctl.json("annotate", "--function", name)
    assert "\x1b" not in ctl.run("annotate", "--function", name).stdout
    ctl.run("annotate", "--function", name, "--format", "dot", "--output", tmp_path / "graph.dot")
    drawn = run([need("dot"), "-Tjson", tmp_path / "graph.dot"])
    graph = json.loads(drawn.stdout)
    assert not drawn.stderr
    assert {node["name"] for node in graph["objects"] if node["shape"] == "box"} == {
        f"b{block['id']}" for block in report["blocks"]}
    assert len(graph["edges"]) == sum(len(block["successors"]) for block in report["blocks"])
    assert name.replace("\x1b", "\\x1b") in [step.get("text") for step in graph["_ldraw_"]]


def test_a_live_run_gives_samples_and_no_counts(compile_program, ctl):
    program = compile_program("drift.c", *MAP, compiler=llvm_tool("clang"))
    ctl.run("record", "--frequency", 4000, "--branches", "off", "--", program, 20_000_000, 5)
    report = ctl.json("annotate")
    assert report["function"]["name"] == "choose" and report["estimated"]
    assert sum(each["samples"] for each in instructions(report)) == pytest.approx(report["function"]["samples"], abs=3)
    assert report["function"]["samples"] == ctl.json("top")["functions"][0]["samples"]
    for text in ctl.run("annotate").stdout, ctl.run("annotate", "--format", "dot").stdout:
        assert re.search(r"samples [\d,]+, share", text) and not re.search(r"(?<!entry )count \S*\d", text)


def test_widening_instructions_have_the_assemblers_names(compile_program, ctl, tmp_path):
    lines = ["movslq (%rdx), %rax", "movslq %eax, %rax", "movzbl (%rax), %eax", "movzwl %ax, %eax", "movsbq %al, %rax",
             "cwtl", "cltq", "cltd", "cqto", "ret"]
    (tmp_path / "widen.s").write_text(".globl f; .type f, @function; f:\n" + "\n".join(lines) + "\n.size f, . - f\n")
    library = compile_program(tmp_path / "widen.s", "-shared", "-nostdlib", architecture="x86_64")
    (tmp_path / "text").write_text(f"S {run([llvm_tool('llvm-nm'), '-D', library]).stdout.split()[0]} 1\n")
    ctl.run("import", tmp_path / "text", "--binary", library)
    assert [i["text"] for block in ctl.json("annotate")["blocks"] for i in block["instructions"]] == lines
