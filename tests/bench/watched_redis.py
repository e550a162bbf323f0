#!/usr/bin/python3
"""Compares a watched copy of redis-server with an unwatched one, and exits with 3 if it is slower. Needs root."""
import argparse
import contextlib
import math
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import Cgroup, Daemon, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.redis import copy_redis, start_redis  # noqa: E402

WARM_UP_ROUNDS = 3


def throughput(socket: Path, requests: int) -> float:
    """Pipelined, so that the time goes to Redis's own code and not to the kernel."""
    table = run([need("redis-benchmark"), "-s", socket, "--csv", "-n", requests, "-P", 16, "-r", 10000,
                 "-t", "set,get"], timeout=600).stdout
    return statistics.harmonic_mean([float(line.split(",")[1].strip('"')) for line in table.splitlines()[1:]])


def measure(folder: Path, pairs: int, requests: int, lines: bool) -> list[Row]:
    watched_file, plain_file = copy_redis(folder / "watched"), copy_redis(folder / "plain")
    with contextlib.ExitStack() as stack:
        # Neither is sampled: an unwatched copy that is would void the watched time.
        cgroup, empty = stack.enter_context(Cgroup()), stack.enter_context(Cgroup())
        daemon = stack.enter_context(Daemon(folder, "--cgroup", empty.path, frequency=99))
        daemon.run("watch", *["--lines"] * lines, watched_file)
        watched, plain = (start_redis(stack, file, cgroup).socket for file in (watched_file, plain_file))
        rates: dict[Path, list[float]] = {watched: [], plain: []}
        for pair in range(-WARM_UP_ROUNDS, pairs):
            for socket in (watched, plain) if pair % 2 else (plain, watched):
                rate = throughput(socket, requests)
                if pair >= 0:
                    rates[socket].append(rate)
        (binary,) = daemon.json("deadcode", "--min-watched", 0, "--binary", watched_file)["binaries"]
    losses = [100 * math.log(b / a) for a, b in zip(rates[watched], rates[plain])]
    noise = 2 * statistics.stdev(losses) / math.sqrt(pairs)
    return [
        # Without these two, the probes may have been off while it measured.
        Row("functions never entered", binary["states"]["never-entered"]["functions"], at_least=1000),
        Row("blind time", binary["observed"]["blind_ns"] / 1e9, "s", at_most=0),
        Row("requests a second, unwatched", round(statistics.median(rates[plain]))),
        Row("requests a second, watched", round(statistics.median(rates[watched]))),
        Row("noise: two standard errors", noise, "%"),
        Row("throughput lost, mean of the pairs", statistics.mean(losses), "%",
            at_most=round(max(0.1 if lines else 1, noise), 2)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30, help="how many runs of each server (default: 30)")
    parser.add_argument("--requests", type=int, default=300000, help="of each kind in a run (default: 300000)")
    parser.add_argument("--lines", action="store_true", help="probe basic blocks too")
    options = parser.parse_args()
    if options.pairs < 2:
        parser.error("it takes two pairs or more to know the noise")
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        rows = measure(Path(name), options.pairs, options.requests, options.lines)
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
