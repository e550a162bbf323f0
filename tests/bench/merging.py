#!/usr/bin/python3
"""Merges the snapshots of a made-up fleet and queries the result, and exits with 3 if a target is missed."""
import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import BUILD_DIR, process_group, run  # noqa: E402
from support.bench import Row, children_of, peak_resident_mb, report  # noqa: E402

DEAD_FUNCTIONS = 2000


def family_peak_mb(pid: int) -> float:
    return peak_resident_mb(pid) + sum(family_peak_mb(child) for child in children_of(pid))


def children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def measure(database: Path, *arguments: Any) -> tuple[Any, float, float]:
    """The result, the seconds, and the peak memory of profctl, profd and the worker together."""
    started, peak_mb = time.monotonic(), 0.0
    with tempfile.TemporaryFile() as output, process_group(
            [BUILD_DIR / "profctl", "--db", database, "--json", *arguments], stdout=output) as process:
        while process.returncode is None:
            peak_mb = max(peak_mb, family_peak_mb(process.pid))
            try:
                assert process.wait(0.02) == 0
            except subprocess.TimeoutExpired:
                continue
        output.seek(0)
        return json.load(output), time.monotonic() - started, peak_mb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--kernels", action="store_true", help="give each host the function table of its own kernel")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="profd-merging-") as name:
        database = Path(name) / "fleet.db"
        run([BUILD_DIR / "tests" / "make_snapshots", name, options.hosts, *["kernel"] * options.kernels], timeout=900)
        snapshots = sorted(Path(name).glob("*.snapshot"))
        cpu_before = children_cpu_seconds()
        merged, merge_seconds, merge_mb = measure(database, "merge", *snapshots)
        merge_cpu = children_cpu_seconds() - cpu_before
        again, again_seconds, _ = measure(database, "merge", *snapshots[:10])
        dead, dead_seconds, dead_mb = measure(database, "deadcode", "--binary", "server", "--min-watched", "1h")
        top, top_seconds, top_mb = measure(database, "top")
        assert merged["hosts"] == options.hosts and again["samples"] == top["basis"]["samples"] == merged["samples"]
        assert options.hosts < 20 or len(dead["binaries"][0]["functions"]) == DEAD_FUNCTIONS
        rows = [
            Row("A snapshot", snapshots[0].stat().st_size / 1e6, "MB"),
            Row("The merged database", database.stat().st_size / 1e6, "MB"),
            Row(f"Merging {options.hosts} snapshots", merge_seconds, "s", at_most=60),
            Row("  CPU time", merge_cpu, "s"),
            Row("  peak memory", merge_mb, "MB", at_most=128),
            Row("Merging 10 of them again", again_seconds, "s"),
            Row("deadcode", dead_seconds, "s"),
            Row("  peak memory", dead_mb, "MB"),
            Row("top", top_seconds, "s"),
            Row("  peak memory", top_mb, "MB"),
        ]
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
