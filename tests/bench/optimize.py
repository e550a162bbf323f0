#!/usr/bin/python3
"""Rebuilds SQLite with Clang PGO and with BOLT, from profd's samples and from perf's, and times every build.

It exits with 3 if a build from profd's samples is slower than that from perf's by more than the spread.
"""
import argparse
import collections
import hashlib
import math
import random
import re
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import llvm_tool, need, profctl, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.environment import CACHE_DIR  # noqa: E402
from support.sqlite_build import sqlite_source  # noqa: E402

KEPT = CACHE_DIR / "optimize"
COMPILE = ("-O2", "-g", "-fdebug-info-for-profiling", "-fuse-ld=lld", "-Wl,--emit-relocs,--build-id")
CLANG_FLAGS = ("-fsample-profile-use-profi",)
BOLT_FLAGS = ("-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions", "-split-all-cold",
              "--enable-bat")
EVENT = "cpu-clock:u"
FREQUENCY_HZ = 10000
WORKLOAD = ("--memdb", "--verify", "--size", "5")
TRAINING = ("sh", "-c", 'for i in $(seq 150); do "$@" >/dev/null || exit; done', "sh")
LIMITS = {"timeout": 1800}


def kept(name: str, inputs: Sequence[Any], make: Callable[[Path], object]) -> Path:
    """The file that make(path) writes, made once for these inputs. A Path among them stands for its content."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(hashlib.sha256(item.read_bytes() if isinstance(item, Path) else repr(item).encode()).digest())
    path = KEPT / f"{name}-{digest.hexdigest()[:12]}"
    if not path.exists():
        print(f"making {path}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(dir=KEPT) as folder:
            make(Path(folder) / name)
            (Path(folder) / name).rename(path)
    return path


def compiled(source: Path, profile: Path | None = None) -> Path:
    clang = llvm_tool("clang")
    files = [source / "sqlite3.c", source / "speedtest1.c"]
    flags = [*COMPILE, *(CLANG_FLAGS if profile else ())]
    use = [f"-fprofile-sample-use={profile}"] if profile else []
    return kept("pgo" if profile else "plain", [run([clang, "--version"]).stdout, *files, flags, profile],
                lambda output: run([clang, *flags, *use, *files, "-o", output], **LIMITS))


def bolted(plain: Path, profile: Path, *reading: str) -> Path:
    def make(output: Path) -> None:
        fdata = output.with_suffix(".fdata")
        run([llvm_tool("perf2bolt"), plain, *reading, "-ba", "-p", profile, "-o", fdata], **LIMITS)
        run([llvm_tool("llvm-bolt"), plain, "-data", fdata, *BOLT_FLAGS, "-o", output], **LIMITS)

    return kept("bolt", [plain, profile, BOLT_FLAGS], make)


def builds_from_perf(source: Path, plain: Path) -> dict[str, Path]:
    command = [need("perf"), "record", "-q", "-N", "-e", EVENT, "-F", FREQUENCY_HZ]
    recording = kept("perf.data", [plain, command, TRAINING, WORKLOAD],
                     lambda output: run([*command, "-o", output, "--", *TRAINING, plain, *WORKLOAD], **LIMITS))

    def convert(output: Path) -> None:
        # llvm-profgen refuses a recording without branches, so each address becomes a range of one instruction.
        counts = addresses_in(recording, plain)
        ranges = output.with_suffix(".ranges")
        ranges.write_text("".join([f"{len(counts)}\n", *(f"{a:x}-{a:x}:{n}\n" for a, n in counts.items()), "0\n"]))
        run([llvm_tool("llvm-profgen"), f"--binary={plain}", f"--unsymbolized-profile={ranges}", "--use-offset=0",
             "--format=text", f"--output={output}"], **LIMITS)

    return {"BOLT": bolted(plain, recording), "PGO": compiled(source, kept("profgen", [plain, recording], convert))}


def addresses_in(recording: Path, binary: Path) -> collections.Counter[int]:
    """Samples by link-time address, from perf's own function names and offsets."""
    symbols = [line.split() for line in run([llvm_tool("llvm-nm"), "--defined-only", binary]).stdout.splitlines()]
    starts = {name: int(address, 16) for address, kind, name in symbols if kind in "tT"}
    script = run([need("perf"), "script", "-i", recording, "-F", "ip,sym,symoff,dso"], **LIMITS).stdout
    places = re.findall(rf" (\S+)\+0x([0-9a-f]+) \({re.escape(str(binary))}\)", script)
    return collections.Counter(starts[name] + int(offset, 16) for name, offset in places if name in starts)


def builds_from_profd(source: Path, plain: Path, folder: Path) -> dict[str, Path]:
    command = ["record", "--event", EVENT, "--frequency", FREQUENCY_HZ, "--branches", "off"]
    database = kept("profd.db", [plain, command, TRAINING, WORKLOAD],
                    lambda output: profctl("--db", output, *command, "--", *TRAINING, plain, *WORKLOAD, **LIMITS))

    def exported(kind: str, flags: Sequence[str]) -> Path:
        advice = profctl("--db", database, "export", "--binary", plain, "--format", kind, "--output", folder / kind,
                         **LIMITS).stderr
        assert set(flags) <= set(advice.split()), f"the export no longer advises {flags}:\n{advice}"
        return folder / kind

    return {"BOLT": bolted(plain, exported("bolt", BOLT_FLAGS), "--pa"),
            "PGO": compiled(source, exported("llvm-sample", CLANG_FLAGS))}


def time_in_turns(builds: Sequence[Path], rounds: int) -> tuple[dict[Path, list[float]], set[str]]:
    """Each build's user CPU seconds in each round, and the distinct hashes of the queries' results."""
    seconds: dict[Path, list[float]] = {build: [] for build in builds}
    hashes = set()
    order = random.Random(0)
    for _ in range(rounds):
        for build in order.sample(list(seconds), len(seconds)):
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            output = run([build, *WORKLOAD]).stdout
            seconds[build].append(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before)
            (line,) = re.findall(r"Verification Hash: .*", output)
            hashes.add(line)
    return seconds, hashes


def speed_up(old: Sequence[float], new: Sequence[float]) -> tuple[float, float]:
    """Per cent: the geometric mean over the rounds, which a slow round tilts neither way, and its standard error."""
    logs = [math.log(before / after) for before, after in zip(old, new)]
    ratio = math.exp(statistics.mean(logs))
    return 100 * (ratio - 1), 100 * ratio * statistics.stdev(logs) / math.sqrt(len(logs))


def compare(optimizer: str, plain: Sequence[float], ours: Sequence[float], peer: Sequence[float]) -> list[Row]:
    rows = []
    for label, (gain, error), is_checked in (("from profd, speed-up", speed_up(plain, ours), False),
                                             ("from perf, speed-up", speed_up(plain, peer), False),
                                             ("from profd, ahead of perf", speed_up(peer, ours), True)):
        rows += [Row(f"{optimizer} {label}", gain, "%", at_least=round(-2 * error, 2) if is_checked else None),
                 Row("  standard error", error, "%")]
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     epilog=f"Builds and recordings are kept in {KEPT}. Remove it to sample anew.")
    parser.add_argument("--rounds", type=int, default=300, help="timed runs of each build (default: 300)")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs at least 2 rounds")
    source = sqlite_source()
    KEPT.mkdir(exist_ok=True)
    plain = compiled(source)
    peer = builds_from_perf(source, plain)
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
        ours = builds_from_profd(source, plain, Path(folder))
    seconds, hashes = time_in_turns([plain, *ours.values(), *peer.values()], options.rounds)
    rows = [Row(f"plain -O2, mean of {options.rounds}", 1000 * statistics.mean(seconds[plain]), "ms"),
            Row("distinct results", len(hashes), at_most=1)]
    for optimizer in ("PGO", "BOLT"):
        rows += compare(optimizer, seconds[plain], seconds[ours[optimizer]], seconds[peer[optimizer]])
    return report(rows)


if __name__ == "__main__":
    sys.exit(main())
