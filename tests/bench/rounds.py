#!/usr/bin/python3
"""What a round of probes costs a warm Redis, and whether nginx's FastCGI module is found start-up only. Needs root."""
import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import nginx_deploys  # noqa: E402
from support import Cgroup, Daemon  # noqa: E402
from support.real_programs import real_program  # noqa: E402
from support.redis import copy_redis, start_redis  # noqa: E402
from support.watching import periods  # noqa: E402

SHORTEST_DEFAULT_S = 3600


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)


def redis(folder: Path, seconds: float) -> bool:
    """Two servers take the same load at the same time. All that the watched one and profd spend more is the rounds'."""
    files = copy_redis(folder / "watched"), copy_redis(folder / "plain")
    with contextlib.ExitStack() as stack:
        cgroup, empty = stack.enter_context(Cgroup()), stack.enter_context(Cgroup())
        daemon = stack.enter_context(Daemon(folder, "--cgroup", empty.path, frequency=99,
                                            config="[watch]\nstart_up = 1s\nrearm_interval = 1s\n"))
        daemon.run("watch", files[0])
        servers = [start_redis(stack, file, cgroup) for file in files]
        for server in servers:
            server.keep_busy(stack, "set,get")
        time.sleep(2)

        def read() -> list[float]:
            return [len(periods(daemon)), cpu_seconds(daemon.process.pid),
                    *(value for server in servers for value in (cpu_seconds(server.pid), server.commands_served()))]
        before = read()
        time.sleep(seconds)
        rounds, own, watched, served, plain, plain_served = (b - a for a, b in zip(before, read()))
    extra = watched - plain * served / plain_served
    share = (own + max(extra, 0)) / rounds / SHORTEST_DEFAULT_S
    print(f"{rounds} rounds, each {1000 * own / rounds:.0f} ms of CPU in profd and "
          f"{1000 * extra / rounds:.0f} ms in Redis: {share:.4%} of a core at one round an hour")
    return share < 0.001


def nginx(folder: Path, program: Path) -> bool:
    copy = nginx_deploys.prepare(folder, program)
    with Cgroup() as cgroup, Daemon(folder, "--cgroup", cgroup.path, config="[watch]\nstart_up = 2s\n") as daemon:
        daemon.run("watch", copy)
        with nginx_deploys.serving(folder, cgroup):
            for _ in range(140):
                assert nginx_deploys.ask(folder, "/proxy")
                time.sleep(0.05)
            (binary,) = daemon.json("deadcode", "--min-watched", 0)["binaries"]
    files = {Path(file["file"]).name: file for file in binary["startup_files"] if file["nothing_else_ran"]}
    fastcgi = files.get("ngx_http_fastcgi_module.c", {})
    print(f"{len(files)} files ran only at start-up. FastCGI: {fastcgi}")
    return bool(fastcgi.get("tables")) and "ngx_http_proxy_module.c" not in files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nginx", type=Path, help="a ready build with debug information")
    parser.add_argument("--seconds", type=float, default=10, help="of load on Redis; 0 leaves Redis out")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        Path(second).chmod(0o755)
        cheap = not arguments.seconds or redis(Path(first), arguments.seconds)
        found = nginx(Path(second), arguments.nginx or real_program("nginx", "gcc"))
    return 0 if cheap and found else 3


if __name__ == "__main__":
    sys.exit(main())
