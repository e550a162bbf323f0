#!/usr/bin/python3
"""What a watch adds to a start of ripgrep, in alternating runs of a watched and an unwatched copy. Needs root."""
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Cgroup, Daemon  # noqa: E402
from support.watching import observed  # noqa: E402

TARGET_MS = 2
PAIRS = 300


def run_ms(program: str, text: Path) -> float:
    began = time.perf_counter()
    os.waitpid(os.posix_spawn(program, [program, "-q", "needle", str(text)], {}), 0)
    return (time.perf_counter() - began) * 1000


def main(folder: Path) -> bool:
    watched, plain = (str(shutil.copy(shutil.which("rg"), folder / name)) for name in ("watched", "plain"))
    text = folder / "text"
    text.write_text("hay\n" * 100 + "needle\n")
    with Cgroup() as empty, Daemon(folder, "--cgroup", empty.path) as daemon:
        daemon.run("watch", watched)
        first = []
        while len(first) < PAIRS and daemon.json("watch")["watches"][0].get("shares", 1) == 1:
            first += [run_ms(watched, text) for _ in range(4)]
        while daemon.json("watch")["watches"][0]["state"] == "waiting":
            time.sleep(0.05)
        pairs = [(run_ms(watched, text), run_ms(plain, text)) for _ in range(PAIRS)]
        (row,) = daemon.json("watch")["watches"]
        restart = observed(daemon, watched)["restart"]
    added = statistics.median(a - b for a, b in pairs)
    print(f"unwatched: {statistics.median(b for _, b in pairs):.2f} ms; the first {len(first)} runs: "
          f"{statistics.median(first):.1f} ms; then {added:.2f} ms more, with {row['armed']} probes in one of "
          f"{row['shares']} shares; restart of the count: {restart}")
    return added <= TARGET_MS and not restart


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch)))
