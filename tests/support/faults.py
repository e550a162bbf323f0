"""programs/faults.c, which moves a daemon's clock and makes its workers fail."""
import os
import struct
from pathlib import Path


class Faults:
    """`library` is the built program, and `path` a file to steer it through. Start the daemon with `wrapper`."""

    def __init__(self, library: Path, path: Path) -> None:
        self._path = path
        path.write_bytes(bytes(32))
        self.wrapper = ["env", f"LD_PRELOAD={library}", f"PROFD_FAULTS={path}",
                        f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"]

    def set(self, clock: int = 0, identify: int = 0, query: int = 0, passed: int = 0) -> None:
        with self._path.open("r+b") as file:
            file.write(struct.pack("4q", clock, identify, query, passed))
