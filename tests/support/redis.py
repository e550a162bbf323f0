"""A Redis of one's own, as a real service to sample or watch. It listens on a Unix socket only."""
import contextlib
import os
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .cgroup import Cgroup
from .environment import need
from .process import process_group, run, wait_until


@dataclass(frozen=True)
class Redis:
    pid: int
    socket: Path

    def keep_busy(self, stack: contextlib.ExitStack, commands: str) -> int:
        """Sends each of the commands in turn, pipelined, until `stack` unwinds. Returns the client's PID."""
        return stack.enter_context(process_group(
            [need("redis-benchmark"), "-s", self.socket, "-l", "-q", "-n", 100_000 if "," in commands else 2**31 - 1,
             "-P", 32, "-r", 100_000, "-t", commands], stdout=subprocess.DEVNULL)).pid

    def commands_served(self) -> int:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.socket))
            connection.sendall(b"INFO stats\r\n")
            return int(re.findall(rb"total_commands_processed:(\d+)", connection.recv(65536))[0])


def copy_redis(folder: Path) -> Path:
    """Probes belong to an inode, so each server gets a file of its own."""
    folder.mkdir()
    return Path(shutil.copy(need("redis-server"), folder / "redis-server"))


def start_redis(stack: contextlib.ExitStack, program: Path, cgroup: Cgroup) -> Redis:
    path = program.parent / "redis.sock"
    process = stack.enter_context(process_group(
        [program, "--port", 0, "--unixsocket", path, "--dir", program.parent, "--save", "", "--logfile", "log"],
        preexec_fn=lambda: cgroup.add(os.getpid())))
    wait_until(lambda: run([need("redis-cli"), "-s", path, "ping"], status=None).returncode == 0, "Redis")
    return Redis(process.pid, path)
