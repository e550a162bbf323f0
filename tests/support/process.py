"""Running other programs so that none outlives its test, hangs it or fills the disk."""
import contextlib
import os
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
_STARTING = threading.Lock()


def wait_until(condition: Callable[[], T], what: str = "a condition", timeout: float = 60) -> T:
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what} after {timeout} s"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def _start(argv: Sequence[Any], max_file_bytes: int | None, **arguments: Any) -> subprocess.Popen:
    """The child inherits the limit. A preexec_fn would make Python fork, which costs more than most commands do."""
    with _STARTING:
        usual, allowed = resource.getrlimit(resource.RLIMIT_FSIZE)
        if max_file_bytes is not None and (usual == resource.RLIM_INFINITY or max_file_bytes < usual):
            resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, allowed))
        try:
            return subprocess.Popen([a if isinstance(a, bytes) else str(a) for a in argv], **arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (usual, allowed))


@contextlib.contextmanager
def process_group(argv: Sequence[Any], max_file_bytes: int | None = None,
                  **arguments: Any) -> Iterator[subprocess.Popen]:
    """Popen in a process group of its own, which is killed on the way out."""
    with _start(argv, max_file_bytes, start_new_session=True, **arguments) as process:
        try:
            yield process
        finally:
            if process.returncode is None:  # once it is reaped, its number may be someone else's
                os.killpg(process.pid, signal.SIGKILL)


def run(argv: Sequence[Any], *, status: int | None = 0, timeout: float = 60, max_file_bytes: int = 256 << 20,
        input: str | bytes | None = None, text: bool = True, **arguments: Any) -> subprocess.CompletedProcess:
    """Runs a program within a time and a file size limit, and captures its output. status=None accepts any."""
    defaults = {"stdin": subprocess.DEVNULL if input is None else subprocess.PIPE, "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE, "errors": "surrogateescape" if text else None}
    with process_group(argv, max_file_bytes, **(defaults | arguments)) as process:
        stdout, stderr = process.communicate(input, timeout)
    assert status in (None, process.returncode), f"{process.args} exited with {process.returncode}:\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
