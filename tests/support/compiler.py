"""Builds the programs that tests profile."""
import platform
from pathlib import Path

from .environment import PROGRAMS_DIR, need
from .process import run

ARCHITECTURES = ("x86_64", "aarch64")


class Compiler:
    """Compiles each combination of source, flags and compiler once. Copy a result before changing it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._built: dict[tuple, Path] = {}

    def __call__(self, source: str | Path, *flags: str | Path, compiler: str | Path = "gcc",
                 name: str | None = None, architecture: str = platform.machine()) -> Path:
        """`source` is absolute or in tests/programs. The flags follow it, and -O2 unless they say otherwise."""
        source = PROGRAMS_DIR / source
        if architecture != platform.machine():
            if "clang" in Path(compiler).name:
                flags = (f"--target={architecture}-linux-gnu", *flags)
            else:
                compiler = f"{architecture}-linux-gnu-{compiler}"
        key = (source, flags, compiler, name)
        if key not in self._built:
            output = self._folder / str(len(self._built)) / (name or source.stem)
            output.parent.mkdir(exist_ok=True)
            run([need(compiler), "-O2", source, *flags, "-o", output], timeout=300)
            self._built[key] = output
        return self._built[key]
