#!/usr/bin/python3
"""Kills profd at random moments under load. Fails if the database is unsound or a flushed sample is missing."""
import argparse
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Cgroup, Compiler, Daemon, process_group  # noqa: E402
from support.kills import kill_repeatedly  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    with tempfile.TemporaryDirectory(prefix="profd-") as folder, Cgroup() as cgroup:
        workload = Compiler(Path(folder))("workload.c", "-pthread")
        with process_group(["nice", "sh", "-c", 'while "$0" work 20; do :; done', workload]) as load:
            cgroup.add(load.pid)
            daemon = Daemon(Path(folder), "--cgroup", cgroup.path, flush_interval="50ms", analysis_interval="100ms")
            samples = kill_repeatedly(daemon, arguments.kills, arguments.seed)
    assert samples > 0
    print(f"{arguments.kills} kills, and more during start-up: always sound, and all {samples} flushed samples kept")


if __name__ == "__main__":
    main()
