"""Rust and Go programs get their own compilers' commands, or a reason why not. bench/go_pgo.py has a current Go."""
import os
import re
import shutil

import pytest

from support import PROGRAMS_DIR, Profctl, llvm_tool, need, run
from support.environment import CACHE_DIR
from support.exports import Exported, functions_of, refusal
from support.trace import Mode

# Debian's, since rustup's needs its user's home.
TOOLS = "/usr/bin"
SHAPES = PROGRAMS_DIR / "shapes.rs"
CHURN = """unsigned long churn(unsigned long n) {
    for (volatile int i = 0; i < 50; i++)
        n = n * 3 + 1;
    return n;
}"""

pytestmark = pytest.mark.usefixtures("build_dir")


def rust(tool, *arguments, **settings):
    return run([need(f"{TOOLS}/{tool}"), *arguments], env=os.environ | {"PATH": TOOLS}, **settings)


def profiled(code):
    """The functions in LLVM's code that the profile has counts for."""
    counted = re.findall(r'(?m)^(!\d+) = !{!"function_entry_count", i64 [1-9]', code)
    return " ".join(name for name, number in re.findall(r"(?m)^define .*?@(\S+)\(.* !prof (!\d+)", code)
                    if number in counted)


def test_cargo_applies_the_profile_of_a_stable_build(trace, tmp_path):
    """Its names have legacy hashes, which must survive the new flags."""
    (tmp_path / "Cargo.toml").write_text(f'[package]\nname = "shapes"\nversion = "1.0.0"\nedition = "2021"\n'
                                         f'[[bin]]\nname = "shapes"\npath = "{SHAPES}"\n[profile.release]\ndebug = 1\n')
    rust("cargo", "build", "--release", "--offline", cwd=tmp_path)
    program = tmp_path / "target/release/shapes"
    exported = Exported(trace(program, 500).perf_data, tmp_path, "llvm-sample", "--binary", program)
    assert "clang" not in exported.warnings + "".join(exported.reply["commands"])
    exported.consume(TOOLS, RUSTFLAGS="--emit=llvm-ir", CARGO_NET_OFFLINE="true")
    code = "".join(path.read_text() for path in tmp_path.glob("target/release/deps/*.ll"))
    assert "collatz" in profiled(code) and "total" in profiled(code)
    assert "Square" not in profiled(code) and "-Csymbol-mangling-version=v0" in exported.warnings
    assert "if.true.direct_targ" in code, "the call through the trait object became a direct one"


def test_a_program_of_c_and_rust_gets_both_commands(trace, tmp_path):
    (tmp_path / "churn.c").write_text(CHURN)
    run([llvm_tool("clang"), "-O2", "-g", "-fdebug-info-for-profiling", "-c", "churn.c"], cwd=tmp_path)
    sources = f"--cfg mixed -Clink-arg=churn.o {SHAPES}"
    rust("rustc", "-O", "-g", "-Csymbol-mangling-version=v0", *sources.split(), cwd=tmp_path)
    traced = trace(tmp_path / "shapes", 500, mode=Mode.IP)
    exported = Exported(traced.perf_data, tmp_path, "llvm-sample", "--binary", traced.program)
    exported.consume(f"{llvm_tool('clang').parent}:{TOOLS}", SOURCES="-S -emit-llvm churn.c",
                     RUST_SOURCES=f"--emit=llvm-ir {sources}")
    assert "churn" in profiled((tmp_path / "churn.ll").read_text())
    matched = profiled((tmp_path / "shapes.ll").read_text())
    assert "collatz" in matched and "Square" in matched and "rustc" not in exported.warnings


@pytest.mark.parametrize("mangling", [(), ("-Csymbol-mangling-version=v0",)], ids=["default", "v0"])
def test_rust_with_line_tables_alone_can_be_ordered_but_not_matched(trace, tmp_path, mangling):
    rust("rustc", "-O", "-Cdebuginfo=line-tables-only", *mangling, SHAPES, cwd=tmp_path)
    traced = trace(tmp_path / "shapes", 500, mode=Mode.IP)
    exported = Exported(traced.perf_data, tmp_path, "symbol-order", "--binary", traced.program)
    assert "-Cdebuginfo=1" in refusal(traced, tmp_path, "llvm-sample")
    assert "--format llvm-sample" in refusal(traced, tmp_path, "autofdo")
    exported.consume(TOOLS, RUST_SOURCES=f"{SHAPES} -o ordered")
    names, after = exported.file.read_text().split(), functions_of(tmp_path / "ordered")
    assert len(names) > 3 and sorted(names, key=after.__getitem__) == names


def calls_in(pprof):
    """As Go's compiler reads them: the callers and callees in the last two places of each stack."""
    traces = run([need("go"), "tool", "pprof", "-traces", "-symbolize=none", pprof]).stdout.split("-+-")[1:]
    stacks = [re.findall(r"(?m)(main\.\S+)(?: \(inline\))?$", trace) for trace in traces]
    return {(stack[1], stack[0]) for stack in stacks if len(stack) > 1}


@pytest.mark.sanitize
def test_go_gets_the_calls_of_its_own_profile(tmp_path):
    shutil.copy(PROGRAMS_DIR / "wrapped.go", tmp_path)
    run([need("go"), "build", "-ldflags=-s", "wrapped.go"], cwd=tmp_path, timeout=300,
        env=os.environ | {"GOCACHE": str(CACHE_DIR / "go"), "CGO_ENABLED": "0"})
    client = Profctl("--db", tmp_path / "db")
    client.run("record", "--frequency", 999, "--", tmp_path / "wrapped", tmp_path / "own")
    exported = Exported(client, tmp_path, "pprof")
    ours = calls_in(exported.file)
    assert {("main.round", "main.pair.mix"), ("main.round", "main.(*inner).mix")} <= ours
    assert {caller for caller, _ in ours | calls_in(tmp_path / "own")} <= {"main.round", "main.main"}

    is_old = int(re.search(r"go1\.(\d+)", run([need("go"), "version"]).stdout)[1]) < 20
    assert ("Go 1.20 or later" in exported.warnings) == is_old != ("-pgo=" in exported.reply["commands"][-1])
    flat = Exported(client, tmp_path, "pprof", "--no-stacks")
    assert "would gain nothing" in flat.warnings and "-pgo" not in "".join(flat.reply["commands"])
    for form in "llvm-sample", "autofdo", "symbol-order":
        assert "--format pprof" in client.run("export", "--format", form, "--output", tmp_path / "out", status=1).stderr
