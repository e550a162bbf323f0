"""The rows of scripts/bench that go from a perf.data to an answer, through a new database."""
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.recordings import Case, clang_ip, gcc_branches, small_branches, sqlite_branches
from support import BUILD_DIR, Profctl, llvm_tool, need, run
from support.bench import Comparison, Settings
from support.replica import Recording
from support.timing import FRESH_DB, OUTPUT, Commands, peak_memory, time_in_turns

# Ten times the samples of the same code: the time may follow them, but the memory has nothing more to hold.
MAX_TIME_GROWTH = 12  # ten, and a fifth for noise
MAX_MEMORY_GROWTH = 1.5
BOLT = "llvm-bolt-heatmap"


def last_code_address(binary: Path) -> int:
    segments = re.findall(r"LOAD +\S+ (\S+) \S+ \S+ (\S+) R.E", run([need("readelf"), "-lW", binary]).stdout)
    return max(int(start, 16) + int(size, 16) for start, size in segments) - 1


def address_bound(case: Case) -> str:
    """Without it BOLT takes samples of the libraries mapped after a library for that library's own."""
    return f"--max-address={last_code_address(case.binary):#x}"


def bolt_heatmap(case: Case) -> Commands:
    return [[llvm_tool(BOLT), case.binary, "-p", case.recording, "-o", "theirs", address_bound(case), *case.bolt_flags]]


def ask_for_bolt_files(case: Case) -> list[Any]:
    return ["heatmap", "--binary", case.binary, "--format", "bolt", "--output", "ours", address_bound(case)]


def check_cdfs(folder: Path) -> None:
    ours, theirs = ((folder / name).read_text().splitlines() for name in ("ours.csv", "theirs.csv"))
    assert len(theirs) > 2 and ours == theirs, f"the CDF is not that of {BOLT}"


def import_and_ask(recording: Path, question: Sequence[Any]) -> Commands:
    profctl = [BUILD_DIR / "profctl", "--db", FRESH_DB]
    return [[*profctl, "import", recording], [*profctl, *question]]


def tenfold(case: Case, folder: Path) -> Path:
    Recording(case.recording).write_repeated(folder / "tenfold.data", 10)
    return folder / "tenfold.data"


def stored_samples(folder: Path) -> int:
    return Profctl("--db", folder / FRESH_DB).json("status")["samples"]


def compare(label: str, case: Case, question: Sequence[Any], peer_name: str, peer: Commands, folder: Path,
            settings: Settings, min_time_ratio: float, min_memory_ratio: float | None = None) -> list[Comparison]:
    """Leaves the files that each tool wrote for the plain recording."""
    ours = import_and_ask(case.recording, question)
    # Memory first, which also brings the files into the page cache.
    peer_memory, memory = peak_memory(peer, folder), peak_memory(ours, folder, settings.repeats)
    if settings.quick:
        larger_time = larger_memory = None
        peer_time, time = time_in_turns([peer, ours], folder, settings.repeats)
    else:
        samples, larger = stored_samples(folder), import_and_ask(tenfold(case, folder), question)
        larger_memory = peak_memory(larger, folder, settings.repeats)
        assert stored_samples(folder) == 10 * samples, "the larger import missed samples"
        peer_time, larger_time, time = time_in_turns([peer, larger, ours], folder, settings.repeats)
    return [Comparison(f"{label}: time", time, peer_time, peer_name, min_time_ratio,
                       tenfold=larger_time, max_growth=MAX_TIME_GROWTH),
            Comparison("The same: memory", memory, peer_memory, peer_name, min_memory_ratio,
                       tenfold=larger_memory, max_growth=MAX_MEMORY_GROWTH)]


def heatmap(subject: str, case: Case, folder: Path, settings: Settings, min_time_ratio: float,
            min_memory_ratio: float) -> list[Comparison]:
    lines = compare(f"perf.data to heatmap, {subject}", case, ask_for_bolt_files(case), BOLT, bolt_heatmap(case),
                    folder, settings, min_time_ratio, min_memory_ratio)
    check_cdfs(folder)
    return lines


def ip(folder: Path, settings: Settings) -> list[Comparison]:
    """From 1.8 million IP samples of clang to libLLVM's heatmap, beside llvm-bolt-heatmap."""
    return heatmap("1.8 M IP samples of clang", clang_ip(folder), folder, settings, 30, 10)


def branches(program: str, case: Case, min_ranges: int, folder: Path, settings: Settings) -> list[Comparison]:
    ranges = len(Recording(case.recording).ranges())
    assert ranges > min_ranges, f"{case.recording} has only {ranges} distinct ranges"
    subject = f"{case.recording.stat().st_size / 1e6:.0f} MB of branches of {program}, {ranges:,} distinct ranges"
    return heatmap(subject, case, folder, settings, 20, 5)


def small(folder: Path, settings: Settings) -> list[Comparison]:
    """From 150 MB of branches of a small program to its heatmap, beside llvm-bolt-heatmap."""
    return branches("a small program", small_branches(folder), 0, folder, settings)


def large(folder: Path, settings: Settings) -> list[Comparison]:
    """The same for GCC, with over 100,000 distinct ranges."""
    return branches("GCC", gcc_branches(folder), 100_000, folder, settings)


def top(folder: Path, settings: Settings) -> list[Comparison]:
    """From the IP samples to the hottest functions, beside perf report."""
    case = clang_ip(folder)
    report = [[need("perf"), "report", "--stdio", "--percent-limit", 0.3, "-i", case.recording]]
    lines = compare("Import and `top`, the IP samples", case, ["top"], "perf report", report, folder, settings, 5)
    assert "llvm::" in (folder / OUTPUT).read_text(), "top names no function of LLVM"
    return lines


def export(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """From 150 MB of branches to a profile for Clang, beside llvm-profgen."""
    for program, case in (("a small program", small_branches(folder)), ("SQLite", sqlite_branches(folder))):
        link = folder / case.recording.name  # llvm-profgen writes its scratch files beside it
        link.symlink_to(case.recording)
        question = ["export", "--binary", case.binary, "--format", "llvm-sample", "--output", "ours"]
        larger = [] if settings.quick else [import_and_ask(tenfold(case, folder), question)]
        peer = [[llvm_tool("llvm-profgen"), f"--binary={case.binary}", f"--perfdata={link}", "--format=text",
                 "--output=theirs"]]
        *larger_time, time, peer_time = time_in_turns([*larger, import_and_ask(case.recording, question), peer], folder,
                                                      settings.repeats)
        profiles = {run([llvm_tool("llvm-profdata"), "merge", "--sample", "--text", folder / name]).stdout
                    for name in ("ours", "theirs")}
        assert len(profiles) == 1, "the profile is not that of llvm-profgen"
        yield Comparison(f"perf.data to Clang's profile, branches of {program}", time, peer_time, "llvm-profgen", 5,
                         tenfold=larger_time[0] if larger_time else None, max_growth=MAX_TIME_GROWTH)
