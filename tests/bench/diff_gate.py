#!/usr/bin/python3
"""How often `diff --fail-over 10%` fails on unchanged work, and whether it fails on a regression."""
import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Daemon, Profctl, run, wait_until  # noqa: E402
from support.environment import BUILD_DIR, PROGRAMS_DIR  # noqa: E402

SWINGS = {"steady": 0, "varying": 0.5}
REGRESSED_PERIODS = 5


def judge(*arguments: object) -> dict:
    answer = subprocess.run([BUILD_DIR / "profctl", "diff", "--json", "--fail-over", "10%", *map(str, arguments)],
                            capture_output=True, text=True)
    assert answer.returncode in (0, 3), answer.stderr
    return json.loads(answer.stdout)


class Service:
    """programs/requests.c under a daemon of its own. Each deploy() starts the next build."""

    def __init__(self, stack: contextlib.ExitStack, folder: Path, swing: float) -> None:
        folder.mkdir()
        script = f"for app in old new; do read go; ../$app 60 {swing} & echo $!; done; wait"
        self.shell = stack.enter_context(subprocess.Popen(["sh", "-c", script], cwd=folder, stdin=subprocess.PIPE,
                                                          stdout=subprocess.PIPE, text=True, start_new_session=True))
        stack.callback(os.killpg, self.shell.pid, signal.SIGKILL)
        self.daemon = stack.enter_context(Daemon(folder, "--pid", self.shell.pid, frequency=8000,
                                                 flush_interval="200ms"))
        self.pid = 0

    def deploy(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
        print(file=self.shell.stdin, flush=True)
        self.pid = int(self.shell.stdout.readline())
        # The window in which it starts is partly idle, which is a real change of load.
        wait_until(lambda: any(p["pid"] == self.pid for p in self.daemon.json("processes")["processes"]), "samples")

    def compare(self, before: Sequence[str], after: Sequence[str]) -> dict:
        return judge("--socket", self.daemon.socket, "--base-since", before[0], "--base-until", before[1],
                     "--since", after[0], "--until", after[1])


def periods(count: int, seconds: float) -> Iterator[tuple[str, str]]:
    """Each is given when it is over."""
    for _ in range(count):
        start = datetime.now(timezone.utc).isoformat()
        time.sleep(seconds)
        yield start, datetime.now(timezone.utc).isoformat()


def compare_jobs(folder: Path, count: int) -> list[dict]:
    """Each single run against the one before, at a rate that leaves little sampling noise to hide behind."""
    ctl, starts, results = Profctl("--db", folder / "jobs.db"), [], []
    for _ in range(count + 1):
        starts.append(datetime.now(timezone.utc).isoformat())
        ctl.run("record", "--frequency", 10000, "--stacks", "off", "--", folder / "old", 20000)
        if len(starts) > 1:
            results.append(judge("--db", folder / "jobs.db", "--base-since", starts[-2], "--since", starts[-1]))
    return results


def report(label: str, results: Sequence[dict]) -> int:
    failed = sum(result["gate"]["outcome"] == "failed" for result in results)
    print(f"{label}: {failed} of {len(results)} failed; {sum(r['total']['gain'] > 10 for r in results)} gained over "
          f"10%; median noise {statistics.median(r['total']['gain_noise'] for r in results):.0f}%; "
          f"{sum(r['significant'] for r in results)} functions listed")
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--diffs", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=1, help="the length of a period")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="profd-")))
        for name, flags in ("old", []), ("new", ["-DREGRESSED"]):
            run(["cc", "-O2", *flags, PROGRAMS_DIR / "requests.c", "-lm", "-o", folder / name])
        jobs = compare_jobs(folder, options.diffs)
        services = {name: Service(stack, folder / name, swing) for name, swing in SWINGS.items()}
        unchanged, regressed = ({name: [] for name in services} for _ in range(2))
        for service in services.values():
            service.deploy()
        (before,) = periods(1, options.seconds)
        for after in periods(options.diffs, options.seconds):
            for name, service in services.items():
                unchanged[name].append(service.compare(before, after))
            before = after
        for service in services.values():
            service.deploy()
        for after in periods(REGRESSED_PERIODS, options.seconds):
            for name, service in services.items():
                regressed[name].append(service.compare(before, after))
    alarms = [report(f"{name}, unchanged", results) for name, results in unchanged.items()]
    alarms.append(report("job, unchanged", jobs))
    caught = [report(f"{name}, regressed", results) for name, results in regressed.items()]
    return 0 if max(alarms) <= options.diffs / 100 and min(caught) == REGRESSED_PERIODS else 3


if __name__ == "__main__":
    sys.exit(main())
