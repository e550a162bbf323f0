#!/usr/bin/python3
"""Sets short profiles of SQLite against a long one: the overlap that `density` expects, and the working set.

It exits with 3 if the overlap is over 3 points from llvm-profdata's, or a settled working set 25% from the long run's.
"""
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import llvm_tool, profctl, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.real_programs import real_program  # noqa: E402

EVENT = "cpu-clock:u"
FREQUENCY_HZ = 20000
WORKLOAD = ("--memdb", "--verify", "--size", "5")
LIMITS = {"timeout": 1800}
SHORT_RUNS = (1, 3, 10, 30)
LONG_RUNS = 300


def sample(program: Path, runs: int, folder: Path) -> tuple[Path, dict[str, Any], dict[str, Any]]:
    """The profile for Clang, and the program's entries in `density` and `heatmap`."""
    database, profile = ("--db", folder / f"{runs}.db"), folder / f"{runs}.prof"
    profctl(*database, "record", "--event", EVENT, "--frequency", FREQUENCY_HZ, "--branches", "off", "--", "sh", "-c",
            f'for i in $(seq {runs}); do "$@" >/dev/null || exit; done', "sh", program, *WORKLOAD, **LIMITS)
    profctl(*database, "export", "--binary", program, "--format", "llvm-sample", "--output", profile, **LIMITS)
    density, heat = (json.loads(profctl(*database, command, "--binary", program, "--json").stdout)["binaries"][0]
                     for command in ("density", "heatmap"))
    return profile, density, heat


def main() -> int:
    program = real_program("sqlite", "clang")
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        long_profile, _, long_heat = sample(program, LONG_RUNS, Path(name))
        rows = [Row("samples of the long run", long_heat["samples"])]
        for runs in SHORT_RUNS:
            profile, density, heat = sample(program, runs, Path(name))
            log = run([llvm_tool("llvm-profdata"), "overlap", "--sample", profile, long_profile]).stdout
            similarity = float(re.findall(r"similarity: ([\d.]+)", log)[0])
            rows += [Row(f"samples of {runs} runs", density["count"]),
                     Row("  density", 1000 * density["density"], "/1000"),
                     Row("  llvm-profdata's similarity", similarity, "%"),
                     Row("  expected overlap", density["overlap"], "%", round(similarity + 3, 1),
                         round(similarity - 3, 1)),
                     Row("  unseen heat", heat["unseen_percent"], "%")]
            for step, whole in zip(heat["working_set"][:3], long_heat["working_set"]):
                rows.append(Row(f"  {step['percent']:g}% set, of the long run's", 100 * step["bytes"] / whole["bytes"],
                                "%", 125, 75 if step["settled"] else None))
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
