"""The llvm-sample export beside llvm-profgen's profile."""
import re

import pytest

from .environment import llvm_tool, need
from .process import run
from .product import imported


def export(database, program, output, **settings):
    return database.run("export", "--binary", program, "--format", "llvm-sample", "--output", output, "--force",
                        **settings)


def normalized(profile):
    return run([llvm_tool("llvm-profdata"), "merge", "--sample", "--text", profile]).stdout


def profgen(program, output, *flags):
    return run([llvm_tool("llvm-profgen"), f"--binary={program}", "--format=text", f"--output={output}", *flags]).stdout


def assert_equals_profgen(folder, program, perf_data, *flags):
    database = imported(folder / "db", perf_data)
    export(database, program, folder / "ours")
    script = run([need("perf"), "script", "--show-mmap-events", "-F", "ip,brstack", "-i", perf_data]).stdout
    (folder / "script").write_text(script)
    for cutoff in (60, 99):
        log = profgen(program, folder / "theirs", f"--perfscript={folder / 'script'}", "--show-density",
                      f"--profile-density-cutoff-hot={cutoff * 10000}", *flags)
        ours = normalized(folder / "ours")
        assert ours == normalized(folder / "theirs")
        (report,) = database.json("density", "--binary", program, "--metric", "llvm", "--cutoff", cutoff)["binaries"]
        # llvm-profgen prints one decimal.
        assert report["density"] == pytest.approx(float(re.search(r"density >= ([\d.]+)", log)[1]), abs=0.051)
    return ours
