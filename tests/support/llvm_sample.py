"""The llvm-sample export beside llvm-profgen's profile."""
import os
import re
import struct

import pytest

from .environment import LLVM_DIR, llvm_tool, need
from .process import run
from .product import imported


def export(database, program, output, *flags, **settings):
    return database.run("export", "--binary", program, "--format", "llvm-sample", "--output", output, "--force",
                        *flags, **settings)


def normalized(profile):
    return run([llvm_tool("llvm-profdata"), "merge", "--sample", "--text", profile]).stdout


def profgen(program, output, *flags):
    return run([llvm_tool("llvm-profgen"), f"--binary={program}", "--format=text", f"--output={output}", *flags]).stdout


def script_with_chains(perf_data):
    """A traced run as llvm-profgen reads it. perf script would print offsets in the call chains, not addresses."""
    data, lines = perf_data.read_bytes(), []
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        words = struct.unpack_from(f"<{length // 8}Q", data, at)
        if kind == 10:
            path = data[at + 72:data.index(0, at + 72)].decode()
            lines.append("PERF_RECORD_MMAP2 1/1: [{:#x}({:#x}) @ {:#x} 0:0 0 0]: r-xp {}".format(*words[2:5], path))
        elif kind == 9:
            chain, branches = words[7:6 + words[5]], words[7 + words[5]:]
            lines += ["", *(f"\t{address:16x}" for address in chain),
                      "".join(f" {a:#x}/{b:#x}/P/-/-/0 " for a, b in zip(branches[::3], branches[1::3]))]
        at += length
    return "\n".join(lines) + "\n"


# Its own default is to decide the inlining itself, and to write the result as a flat profile.
PLAIN_CONTEXTS = ("--csspgo-preinliner=0", "--gen-cs-nested-profile=0", "--csprof-max-context-depth=32")


def assert_equals_profgen(folder, program, perf_data, *flags, contexts=False):
    ours_flags, flags = (["--contexts"], flags + PLAIN_CONTEXTS) if contexts else ([], flags)
    database = imported(folder / "db", perf_data)
    export(database, program, folder / "ours", *ours_flags)
    script = script_with_chains(perf_data) if contexts else run([need("perf"), "script", "--show-mmap-events", "-F",
                                                                 "ip,brstack", "-i", perf_data]).stdout
    (folder / "script").write_text(script)
    for cutoff in (60, 99):
        log = profgen(program, folder / "theirs", f"--perfscript={folder / 'script'}", "--show-density",
                      f"--profile-density-cutoff-hot={cutoff * 10000}", *flags)
        ours = normalized(folder / "ours")
        assert ours == normalized(folder / "theirs")
        (report,) = database.json("density", "--binary", program, "--metric", "llvm", "--cutoff", cutoff,
                                  *ours_flags)["binaries"]
        # llvm-profgen prints one decimal.
        assert report["density"] == pytest.approx(float(re.search(r"density >= ([\d.]+)", log)[1]), abs=0.051)
    return ours


def rebuild(advice, folder, source, *flags):
    """Runs the printed command. Returns what Clang said, and the source lines at which it applied counts."""
    command = re.search(r"clang -O2 .*", advice)[0]
    said = run(["sh", "-c", f'{command} -Rpass-analysis=sample-profile -mllvm -report-profile-staleness "$@"', "sh",
                *flags], cwd=folder, env={"PATH": f"{LLVM_DIR}:{os.environ['PATH']}", "SOURCES": str(source)}).stderr
    assert "warning" not in said, said
    assert not re.search(r"^\([1-9]\d*/\d+\) of .* invalid", said, re.M), said
    lines = source.read_text().splitlines()
    applied = re.findall(rf"{source.name}:([1-9]\d*):\d+: remark: Applied [1-9]", said)
    return said, {lines[int(line) - 1] for line in applied}


def with_clang(compile_program, *always):
    """A function that compiles C or C++ with Clang, with these flags before its own."""
    def build(source, *flags, **settings):
        compiler = llvm_tool("clang++" if source.endswith(".cc") else "clang")
        return compile_program(source, *always, *flags, compiler=compiler, **settings)
    return build
