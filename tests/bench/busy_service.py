"""The rows on a busy Redis at the defaults: how much slower it runs, and the disk that its hours take."""
import contextlib
import functools
import math
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.live import DEFAULT_HZ, FLUSH_SECONDS, ask_database, perf_record, samples_in, start_daemon, stored_samples
from support import Cgroup, Compiler, Daemon, need_root, run
from support.bench import Comparison, Figure, Settings
from support.faults import Faults
from support.redis import Redis, copy_redis, start_redis
from support.usage import cpu_seconds
from support.workload import LIBRARY

MIXED_COMMANDS = "set,get,incr,lpush,lpop,sadd,hset,spop,zadd,zpopmin,mset"
# The rate, the intervals and the clocks all run this many times as fast, so each window holds what it would.
PACE = 200
ANALYSIS_SECONDS = 300
# At these rates, stacks would overflow the buffer that suits the default, and a lost one costs neither time nor disk.
LARGE_RINGS = "[sampling]\nring_size = 16M\n"
BOOST_HZ = 101 * DEFAULT_HZ
TURN_SECONDS = 0.1
# Once for each build, its symbols are read and its file is copied. The copy waits for 500 samples.
WARM_UP_SECONDS = 3.5 * FLUSH_SECONDS
STEADY_SECONDS = 4 * FLUSH_SECONDS


@dataclass(frozen=True)
class Hour:
    """The state at the end of an hour. Sizes are in bytes."""

    samples: int
    cpu_seconds: float
    history: int
    history_and_names: int
    log_peak: int
    copies: int
    total: int


def database_bytes(daemon: Daemon) -> int:
    return ask_database(daemon, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")


def take_stock(daemon: Daemon, empty_bytes: int, log_peak: int) -> Hour:
    database = database_bytes(daemon)
    names = ask_database(daemon, "SELECT sum(pgsize) FROM dbstat WHERE name = 'layout'")
    copies = sum(file.stat().st_size for file in Path(f"{daemon.db}.binaries").iterdir())
    others = sum(Path(f"{daemon.db}{suffix}").stat().st_size for suffix in ("-shm", ".reserve"))
    return Hour(stored_samples(daemon), cpu_seconds(daemon.process.pid), database - names - empty_bytes,
                database - empty_bytes, log_peak, copies, database + log_peak + copies + others)


def check_stacks(daemon: Daemon) -> None:
    stacks = daemon.json("status")["daemon"]["call_stacks"]
    assert stacks["complete"] > 0.95 * (stacks["stacks"] + stacks["lost"]), stacks


@functools.cache
def live_through(hours: int) -> tuple[list[Hour], float]:
    """A real daemon's hours, and the bytes that perf.data takes for a sample of the same load."""
    need_root()
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name, contextlib.ExitStack() as stack:
        folder, cgroup = Path(name), stack.enter_context(Cgroup())
        clock = Faults(Compiler(folder)("faults.c", *LIBRARY), folder / "clock")
        redis = start_redis(stack, copy_redis(folder / "redis"), stack.enter_context(Cgroup()))
        redis.keep_busy(stack, MIXED_COMMANDS)
        run(perf_record(folder / "perf.data", [redis.pid], DEFAULT_HZ * PACE, 4))
        perf_bytes = (folder / "perf.data").stat().st_size / samples_in(folder / "perf.data")

        daemon = start_daemon(stack, folder / "profd", cgroup, frequency=DEFAULT_HZ * PACE, wrapper=clock.wrapper,
                              config=LARGE_RINGS,
                              flush_interval=f"{FLUSH_SECONDS * 1000 // PACE}ms",
                              analysis_interval=f"{ANALYSIS_SECONDS * 1000 // PACE}ms")
        empty_bytes, log, log_peak, ends = database_bytes(daemon), Path(f"{daemon.db}-wal"), 0, []
        cgroup.add(redis.pid)
        while stored_samples(daemon) == 0:  # reading the binaries would take minutes by the fast clock
            time.sleep(0.01)
        began, added = time.monotonic(), 0
        while len(ends) < hours:
            time.sleep(0.02)
            # Time goes by the samples, so an hour is that of a whole CPU even if Redis gets only part of one.
            elapsed = stored_samples(daemon) / DEFAULT_HZ
            added = max(added, int(elapsed - (time.monotonic() - began)))
            clock.set(passed=added)
            log_peak = max(log_peak, log.stat().st_size)
            if elapsed >= 3600 * (len(ends) + 1):
                ends.append(take_stock(daemon, empty_bytes, log_peak))
        assert ask_database(daemon, "SELECT count(DISTINCT run) FROM merge_unit") == 1, "the clock seemed to be set"
        status = daemon.json("status")
        assert status["lost"] + status["dropped"] == 0
        check_stacks(daemon)
    return ends, perf_bytes


def hours_for(settings: Settings) -> int:
    return 2 if settings.quick else 10


def disk(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """Disk for an hour of a busy service at the defaults, against perf.data."""
    hours, perf_bytes = live_through(hours_for(settings))
    first, last = hours[0], hours[-1]
    perf = Figure([perf_bytes * first.samples / 1e3], "kB")

    def line(label: str, field: str, **rest: object) -> Comparison:
        return Comparison(label, Figure([getattr(first, field) / 1e3], "kB"),
                          tenfold=None if settings.quick else Figure([getattr(last, field) / 1e3], "kB"), **rest)

    yield line(f"Disk for an hour of Redis, {first.samples:,} samples, without function tables", "history", peer=perf,
               peer_name="perf.data", at_most=2000, max_growth=10)
    yield line("With them, the kernel's too, which are stored once for each build", "history_and_names", peer=perf,
               peer_name="perf.data")
    yield line("Once for each build: copies of binaries and debug files", "copies")
    yield line("The WAL at its largest", "log_peak")
    yield line("All of these, the empty database and the reserve", "total", peer=perf, peer_name="perf.data")


def log_throughput(daemon: Daemon, redis: Redis, boosted: bool) -> float:
    daemon.run("boost", *(("--frequency", BOOST_HZ, "--for", "1m") if boosted else ("--for", 0)))
    time.sleep(0.02)  # the window that the change closed is being stored
    served, began = redis.commands_served(), time.monotonic()
    time.sleep(TURN_SECONDS)
    return math.log((redis.commands_served() - served) / (time.monotonic() - began))


def with_error(value: float, error: float) -> Figure:
    return Figure([value - error, value, value + error], "%")


def slowdown(folder: Path, settings: Settings) -> Iterator[Comparison]:
    """Slowdown of a busy service at the defaults, derived from turns at a hundred times the rate."""
    hours, _ = live_through(hours_for(settings))
    scheduled = 100 * (hours[-1].cpu_seconds - hours[0].cpu_seconds) / 3600 / (len(hours) - 1)
    cpus = sorted(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        cgroup = stack.enter_context(Cgroup())
        redis = start_redis(stack, copy_redis(folder / "redis"), cgroup)
        os.sched_setaffinity(redis.pid, cpus[:1])
        os.sched_setaffinity(redis.keep_busy(stack, "zadd"), cpus[-1:])
        daemon = start_daemon(stack, folder / "profd", cgroup, config=LARGE_RINGS)
        time.sleep(WARM_UP_SECONDS)
        used = cpu_seconds(daemon.process.pid)
        time.sleep(STEADY_SECONDS)
        steady = 100 * (cpu_seconds(daemon.process.pid) - used) / STEADY_SECONDS

        losses = []
        for pair in range(30 * settings.repeats):
            rates = {boosted: log_throughput(daemon, redis, boosted) for boosted in (pair % 2 == 0, pair % 2 == 1)}
            losses.append(rates[False] - rates[True])
        check_stacks(daemon)

    # Samples take a share of the service's time, which is in proportion to the rate.
    def at_default(loss: float) -> float:
        return 100 * (1 - math.exp(-loss)) * DEFAULT_HZ / (BOOST_HZ - DEFAULT_HZ)

    mean = statistics.mean(losses)
    kernel = at_default(mean)
    error = at_default(mean + 2 * statistics.stdev(losses) / math.sqrt(len(losses))) - kernel
    yield Comparison("Slowdown of Redis at the defaults, with two standard errors",
                     with_error(kernel + steady + scheduled, error), Figure([1], "%"), "others' published ceiling",
                     at_most=0.35)
    yield Comparison("Of that, the kernel's taking of samples", with_error(kernel, error))
    yield Comparison("Of that, profd's collecting and storing, as if on the same CPU", Figure([steady], "%"))
    yield Comparison("Of that, its roll-ups and reports, likewise", Figure([scheduled], "%"))
