#!/usr/bin/python3
"""Thins long recordings of real programs, and sets what `density` forecasts from each part against what it then took.

It exits with 3 if under 95% of the ranges hold the truth. Needs root.
"""
import argparse
import math
import os
import random
import statistics
import struct
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench import long_recordings as programs  # noqa: E402
from support import Compiler, Profctl  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.real_programs import KEPT  # noqa: E402
from support.trace import Tracer  # noqa: E402

# How many samples it takes to pass the wanted overlap, with some to spare.
SAMPLES = {"redis": 200_000, "nginx": 150_000, "ninja": 200_000, "sqlite": 200_000, "postgres": 700_000,
           "clang": 2_600_000, "python": 250_000, "gcc": 1_500_000, "perl": 150_000}
# The taken branches between two emulated branch records.
PERIODS = {"sqlite-branches": 1009, "ninja-branches": 307, "python-branches": 1009, "gcc-branches": 10007,
           "perl-branches": 1009}
WITH_DWARF = ("nginx", "ninja", "sqlite")
STEP = 4
RECORD_SAMPLE = 9


def record(name: str, folder: Path, built: Path) -> None:
    folder.mkdir(parents=True)
    if hasattr(programs, name):
        getattr(programs, name)(folder, built, SAMPLES[name])
        return
    program, *arguments = getattr(programs, f"{name.removesuffix('-branches')}_command")(folder, built)
    if name in SAMPLES:
        programs.repeat(folder, SAMPLES[name], program, *arguments)
    else:
        traced = Tracer(folder, Compiler(folder))(Path(program).resolve(), *arguments, period=PERIODS[name],
                                                  timeout=1800)
        traced.perf_data.rename(folder / "perf.data")


def parts(recording: Path, least: int, scratch: Path) -> Iterator[Profctl]:
    """Databases of all samples, and then each of a random quarter of the one before."""
    data = recording.read_bytes()
    start, size = struct.unpack_from("<QQ", data, 40)
    at, samples, others = start, [], []
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        (samples if kind == RECORD_SAMPLE else others).append((at, length))
        at += length
    random.Random(1).shuffle(samples)
    while len(samples) >= least:
        body = b"".join(data[at:at + length] for at, length in sorted(samples + others))
        # The sections after the data are left out, and so are their bits in the header.
        (scratch / "perf.data").write_bytes(data[:48] + struct.pack("<Q", len(body)) + data[56:72] + bytes(32)
                                            + data[104:start] + body)
        client = Profctl("--db", scratch / f"{len(samples)}.db")
        client.run("import", scratch / "perf.data", timeout=600)
        yield client
        del samples[len(samples) // STEP:]


def trials(name: str, folder: Path, scratch: Path) -> Iterator[tuple[str, dict[str, Any], float]]:
    """What was asked for, the answer, and the true factor."""
    def density(client: Profctl, *flags: Any) -> dict[str, Any]:
        return client.json("density", "--binary", path, "--limit", 1, *flags)["binaries"][0]

    clients = list(parts(folder / "perf.data", 150 if name in SAMPLES else 20, scratch))
    path = clients[0].json("binaries")["binaries"][0]["path"]
    if name in SAMPLES:
        reports = [density(client) for client in clients]
        assert reports[0]["sufficient"], f"{name} needs more samples"
        over, under = next(pair for pair in zip(reports, reports[1:]) if pair[0]["sufficient"] > pair[1]["sufficient"])
        above, below = (math.log((100 - each["overlap"]) / (100 - each["wanted_overlap"])) for each in (over, under))
        enough = under["count"] * (over["count"] / under["count"]) ** (below / (below - above))
        print(f"{name} has enough at {enough:,.0f} samples", file=sys.stderr)
        yield from (("overlap", each, enough / each["count"]) for each in reports if not each["sufficient"])
    for metric in "blocks", "bolt", *(["llvm"] if name.startswith(WITH_DWARF) else []):
        # The thresholds are the densities that the whole reached, and a part of it.
        for reached in 0, 2:
            goal = density(clients[reached], "--metric", metric)
            for client in clients[reached + 1:]:
                each = density(client, "--metric", metric, "--threshold", goal["density"])
                if "samples_factor" in each:
                    yield f"{metric}, {each['source']}", each, goal["count"] / each["count"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=[*SAMPLES, *PERIODS], help=", ".join([*SAMPLES, *PERIODS]))
    parser.add_argument("--keep", type=Path, help="a folder for the recordings, which are used again")
    parser.add_argument("--built", type=Path, default=KEPT, help="a folder that has SQLite, nginx and ninja")
    options = parser.parse_args()
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        for name in options.programs:
            folder = (options.keep or Path(scratch)).resolve() / name
            if not (folder / "perf.data").exists():
                record(name, folder, options.built)
            for kind, each, truth in trials(name, folder, Path(tempfile.mkdtemp(dir=scratch))):
                low, factor, high = (each[f"samples_factor{end}"] for end in ("_low", "", "_high"))
                found[kind].append((low <= truth <= (high or math.inf), high and factor / truth))
                print(f"{name}; {kind}; {each['count']}: {factor:.3g} ({low:.3g} to {high or math.inf:.3g}), truly "
                      f"{truth:.3g}", "" if found[kind][-1][0] else "OUTSIDE", file=sys.stderr, flush=True)
    rows = []
    for kind, results in found.items():
        ratios = [ratio for _, ratio in results if ratio]
        rows += [Row(f"{kind}: forecasts", len(results)), Row("  with only a lower bound", len(results) - len(ratios)),
                 *(Row(f"  the rest over the truth, {each.__name__}", each(ratios))
                   for each in (min, statistics.median, max)),
                 Row("  the range holds it", 100 * statistics.mean(held for held, _ in results), "%", at_least=95)]
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
