"""programs/probed.c as a target, and oracle/drive_probes.c to probe it."""
import contextlib
import json
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .environment import BUILD_DIR, need
from .process import process_group, run

DRIVER = BUILD_DIR / "tests" / "drive_probes"
STRIDE = 64


def file_offset(program: Path, symbol: str) -> int:
    listing = run([need("readelf"), "-lsW", program]).stdout
    address = re.findall(rf"\d+: (\w+) .* {symbol}$", listing, re.MULTILINE)[0]
    ((offset, start),) = re.findall(r"LOAD +(\S+) (\S+) .* R E", listing)
    return int(address, 16) - int(start, 16) + int(offset, 16)


def definitions(pid: int) -> list[str]:
    """Those that this process has made in tracefs, which need not be mounted here."""
    listing = run([need("unshare"), "--mount", "sh", "-c", "cd /sys/kernel; test -e tracing/events ||"
                   " mount -t tracefs none tracing; cat tracing/uprobe_events"]).stdout
    return re.findall(rf"^p:profd_\w+/p[0-9a-f]+_[0-9a-f]+_{pid:x}_.*", listing, re.MULTILINE)


class Conversation:
    """A process that answers a line with a line of JSON, and is killed when `cleanup` unwinds."""

    def __init__(self, cleanup: contextlib.ExitStack, argv: Sequence[Any]) -> None:
        self.process = cleanup.enter_context(
            process_group(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        self.pid = self.process.pid

    def ask(self, line: str = "") -> Any:
        assert self.process.stdin
        print(line, file=self.process.stdin, flush=True)
        return self.read()

    def read(self) -> Any:
        assert self.process.stdout
        return json.loads(self.process.stdout.readline())


class Target(Conversation):
    def __init__(self, cleanup: contextlib.ExitStack, program: Path, offset: int, count: int) -> None:
        super().__init__(cleanup, [program])
        self._address = self.ask("where 0 0 0")
        self._original = program.read_bytes()[offset:offset + count * STRIDE]

    def breakpoints(self) -> set[int]:
        """The functions whose first byte in memory differs from the file's."""
        with open(f"/proc/{self.pid}/mem", "rb") as memory:
            memory.seek(self._address)
            code = memory.read(len(self._original))
        return {i for i, (now, then) in enumerate(zip(code[::STRIDE], self._original[::STRIDE])) if now != then}


class Prober(Conversation):
    def __init__(self, cleanup: contextlib.ExitStack, program: Path, offset: int, count: int, starter: int = 0,
                 prefix: Sequence[Any] = ()) -> None:
        cleanup.callback(run, [DRIVER, program])
        super().__init__(cleanup, [*prefix, DRIVER, program, starter, offset, count, STRIDE])
        self.at_start = self.read()
