"""The rows on what a running daemon costs: CPU for each sample, memory, and being idle."""
import contextlib
import json
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.recordings import sqlite_branches
from support import BUILD_DIR, Cgroup, Compiler, Daemon, need, need_root, process_group, run, wait_until
from support.bench import Comparison, Figure, Settings, children_of, peak_resident_mb
from support.database import db_rows
from support.redis import copy_redis, start_redis
from support.usage import bytes_written, cpu_seconds, wake_ups

DEFAULT_HZ = 99
FLUSH_SECONDS = 10
FAST_HZ = 2500
HOST_CPUS = 64  # ten times as many is about the most that a host has
CROWD = 200
CROWD_BUILDS = 20


def start_daemon(stack: contextlib.ExitStack, folder: Path, cgroup: Cgroup, **settings: Any) -> Daemon:
    """At the defaults, unless the settings say otherwise."""
    folder.mkdir()
    return stack.enter_context(Daemon(folder, "--cgroup", cgroup.path, **({"frequency": None} | settings)))


def start_in(stack: contextlib.ExitStack, cgroup: Cgroup, argv: Sequence[Any]) -> int:
    process = stack.enter_context(process_group(argv))
    cgroup.add(process.pid)
    return process.pid


def ask_database(daemon: Daemon, query: str) -> Any:
    """Unlike a request, this causes no flush and costs the daemon nothing."""
    return db_rows(daemon.db, query)[0][0]


def stored_samples(daemon: Daemon) -> int:
    return ask_database(daemon, "SELECT ifnull(sum(samples), 0) FROM merge_unit")


def perf_record(output: Path, pids: Sequence[int], frequency_hz: int, seconds: float) -> list[Any]:
    return [need("perf"), "record", "-q", "--no-buildid-cache", "-F", frequency_hz, "-o", output,
            "-p", ",".join(map(str, pids)), "--", "sleep", seconds]


def cpu_seconds_of(argv: Sequence[Any]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(argv, stdout=subprocess.DEVNULL, timeout=300)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def samples_in(recording: Path) -> int:
    return run([need("perf"), "script", "-i", recording, "-F", "pid"], timeout=300).stdout.count("\n")


def flush_microseconds(daemon: Daemon, flushes: int) -> Figure:
    """Per sample, from one flush to the next."""
    daemon.run("status")  # reads the binaries, which happens once
    time.sleep(1)
    samples, used, values = stored_samples(daemon), cpu_seconds(daemon.process.pid), []
    for _ in range(flushes):
        wait_until(lambda before=samples: stored_samples(daemon) > before, "a flush")
        time.sleep(1)  # ends at the same point of the interval as it began
        samples_now, used_now = stored_samples(daemon), cpu_seconds(daemon.process.pid)
        values.append((used_now - used) * 1e6 / (samples_now - samples))
        samples, used = samples_now, used_now
    status = daemon.json("status")
    assert status["lost"] + status["dropped"] == 0
    return Figure(values, "µs")


def perf_microseconds(folder: Path, pids: Sequence[int], repeats: int) -> Figure:
    """Per sample, less a very short run, so that starting up and reading symbols do not count for perf either."""
    def cost(seconds: float) -> tuple[float, int]:
        data = folder / "perf.data"
        used = cpu_seconds_of(perf_record(data, pids, 8 * FAST_HZ, seconds))
        return used + cpu_seconds_of([need("perf"), "script", "-i", data]), samples_in(data)

    cost(0.1)  # fills the page cache
    short_seconds, short_samples = cost(0.1)
    runs = [cost(FLUSH_SECONDS / 4) for _ in range(repeats)]
    return Figure([(used - short_seconds) * 1e6 / (samples - short_samples) for used, samples in runs], "µs")


def ip_samples(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """profd's own CPU for each live IP sample, against perf record and perf script."""
    need_root()
    program = Compiler(folder)("wide.c")

    def ours(frequency_hz: int, flushes: int) -> Figure:
        with contextlib.ExitStack() as running:
            daemon = start_daemon(running, folder / str(frequency_hz), cgroup, frequency=frequency_hz,
                                  config="[sampling]\nstacks = off\n")
            time.sleep(0.5)
            return flush_microseconds(daemon, flushes)

    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(Cgroup())
        pids = [start_in(stack, cgroup, [program]) for _ in range(2)]
        yield Comparison(f"CPU for a live IP sample, 2 CPUs at {FAST_HZ:,} Hz", ours(FAST_HZ, settings.repeats),
                         perf_microseconds(folder, pids, settings.repeats), "perf record and script", min_ratio=3,
                         at_most=1, tenfold=None if settings.quick else ours(10 * FAST_HZ, 1), max_growth=1.2)


def replay(folder: Path, cpus: int, seconds: int, source: Path | int) -> dict[str, int]:
    result = json.loads(run([BUILD_DIR / "tests" / "replay", folder / "replay.db", cpus, seconds, source],
                            timeout=300, max_file_bytes=1 << 30).stdout)
    (folder / "replay.db").unlink()
    assert result["lost"] or result["dropped"] or result["stored"] == cpus * seconds * DEFAULT_HZ, result
    return result | {"seconds": seconds}


def stacks(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """32-entry stacks of a host with 64 CPUs, replayed through the rings and stored."""
    recording = sqlite_branches(folder).recording
    seconds = FLUSH_SECONDS * (1 if settings.quick else 3)
    script = [need("perf"), "script", "-i", recording, "-F", "pid,ip,brstack"]
    peer = Figure([cpu_seconds_of(script) * 1e6 / samples_in(recording)], "µs")

    for name, source in (("SQLite", recording), ("100,000 equally hot ranges", 100_000)):
        runs, large = [], []
        for _ in range(settings.repeats):  # in turns, so that a noisy neighbour slows both alike
            runs.append(replay(folder, HOST_CPUS, seconds, source))
            if not settings.quick:
                large.append(replay(folder, 10 * HOST_CPUS, FLUSH_SECONDS, source))

        def line(label: str, unit: str, measure: Any, runs: Any = runs, large: Any = large, **rest: Any) -> Comparison:
            return Comparison(label, Figure([measure(r) for r in runs], unit),
                              tenfold=Figure([measure(r) for r in large], unit) if large else None, **rest)

        against = {"peer": peer, "peer_name": "perf script", "min_ratio": 3} if source == recording else {}
        yield line(f"CPU for a 32-entry stack: {name}", "µs", lambda r: r["cpu_ns"] / r["stacks"] / 1e3, at_most=3,
                   max_growth=1.2, **against)
        yield line(f"{HOST_CPUS} CPUs at 99 Hz, share of a core: {name}", "%",
                   lambda r: r["cpu_ns"] / r["seconds"] / 1e7, at_most=2.5, max_growth=12)
        yield line("The same, lost or dropped", "", lambda r: r["lost"] + r["dropped"], at_most=0, max_growth=1)


def peaks_with_crowd(folder: Path, builds: Sequence[Path], size: int, daemons: int) -> tuple[Figure, Figure, Figure]:
    """Of profd, its largest worker and perf record, through a flush and a round of reports."""
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(Cgroup())
        pids = [start_redis(stack, copy_redis(folder / "redis"), cgroup).pid]
        pids += [start_in(stack, cgroup, [builds[i % len(builds)], size]) for i in range(size - 1)]
        ours = [start_daemon(stack, folder / str(i), cgroup, analysis_interval="11s") for i in range(daemons)]
        perf = stack.enter_context(process_group(perf_record(folder / "perf.data", pids, DEFAULT_HZ, 11),
                                                 preexec_fn=allow_many_files))
        workers, perf_mb = [0.0] * daemons, 0.0
        deadline = time.monotonic() + 120
        while perf.poll() is None or not all(
                ask_database(d, "SELECT count(*) FROM report WHERE method = 'coverage'") >= 8 for d in ours):
            assert time.monotonic() < deadline, "no round of reports"
            for _ in range(100):
                perf_mb = max(perf_mb, peak_resident_mb(perf.pid))
                workers = [max([peak, *map(peak_resident_mb, children_of(daemon.process.pid))])
                           for peak, daemon in zip(workers, ours)]
                time.sleep(0.002)
        assert perf.returncode == 0
        assert all(daemon.json("status")["daemon"]["processes"] == size for daemon in ours)
        return (Figure([peak_resident_mb(daemon.process.pid) for daemon in ours], "MB"), Figure(workers, "MB"),
                Figure([perf_mb], "MB"))


def allow_many_files() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def memory(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """Resident memory at the defaults with 200 processes sampled, against perf record."""
    need_root()
    compiler = Compiler(folder)
    builds = [compiler("dozing.c", f"-Wl,--build-id=0x{i:040x}") for i in range(CROWD_BUILDS)]
    daemon, worker, perf = peaks_with_crowd(folder / "small", builds, CROWD, settings.repeats)
    large = (None, None) if settings.quick else peaks_with_crowd(folder / "large", builds, 10 * CROWD, 1)
    yield Comparison(f"Peak resident memory, {CROWD} processes", daemon, perf, "perf record", min_ratio=1, at_most=25,
                     tenfold=large[0], max_growth=2)
    yield Comparison("The same, of the largest worker while it lasts", worker, tenfold=large[1])


def idle(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """Wake-ups and writes while nothing runs, also with a binary under watch."""
    need_root()
    compiler, seconds = Compiler(folder), 2 * FLUSH_SECONDS
    with contextlib.ExitStack() as stack:
        pids = []
        for watches in (0, 1) if settings.quick else (0, 1, 10):
            cgroup = stack.enter_context(Cgroup())
            daemon = start_daemon(stack, folder / f"idle-{watches}", cgroup)
            start_in(stack, cgroup, ["sleep", "infinity"])
            for i in range(watches):
                program = shutil.copy(compiler("dozing.c", f"-Wl,--build-id=0x{i:040x}"), daemon.db.parent / str(i))
                daemon.run("watch", program)
                start_in(stack, cgroup, [program, 1_000_000])
            daemon.run("status")
            pids.append(daemon.process.pid)
        time.sleep(FLUSH_SECONDS + 4)  # the last news is stored, and the ticks grow long
        before = [(wake_ups(pid), bytes_written(pid)) for pid in pids]
        time.sleep(seconds)
        rates = [Figure([(wake_ups(pid) - then) / seconds], "a second") for pid, (then, _) in zip(pids, before)]
        writes = [Figure([bytes_written(pid) - then], "bytes") for pid, (_, then) in zip(pids, before)]
    yield Comparison("Idle: wake-ups of all threads", rates[0], at_most=1)
    yield Comparison("Idle: written", writes[0], at_most=0)
    yield Comparison("Idle with a watched program: wake-ups", rates[1], at_most=1.5,
                     tenfold=None if settings.quick else rates[2], max_growth=10)
    yield Comparison("Idle with a watched program: written between checkpoints", writes[1], at_most=0,
                     tenfold=None if settings.quick else writes[2], max_growth=1)
