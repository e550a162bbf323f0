"""SQLite, nginx and ninja from Debian's source, each by GCC and Clang at -O2 and for gcov. For benchmarks."""
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .debian_source import fetch_source
from .environment import CACHE_DIR, llvm_tool, need
from .process import run
from .sqlite_build import sqlite_source

KEPT = CACHE_DIR / "real-programs"


def _compiler(build: str, cxx: bool = False) -> list:
    tool = llvm_tool("clang++" if cxx else "clang") if build == "clang" else need("g++" if cxx else "gcc")
    return [tool, "-w", *(("-O0", "--coverage") if build == "gcov" else ("-O2", "-gdwarf-4"))]


def _unpack(package: str, folder: Path) -> None:
    if not (folder / "src").is_dir():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        run(["tar", "xf", fetch_source(package, folder), "--strip-components=1"], cwd=folder)


def _sqlite(folder: Path, build: str) -> None:
    shutil.copytree(sqlite_source(), folder, dirs_exist_ok=True)
    run([*_compiler(build), "-DSQLITE_ENABLE_RTREE", "speedtest1.c", "sqlite3.c", "-o", f"speedtest1-{build}", "-lm"],
        cwd=folder, timeout=1800)


def _nginx(folder: Path, build: str) -> None:
    _unpack("nginx", folder)
    tool, *flags = _compiler(build)
    run(["./configure", f"--builddir={build}", f"--with-cc={tool}", f"--with-cc-opt={' '.join(flags)}",
         f"--with-ld-opt={' '.join(flags)}", "--without-http_rewrite_module", "--without-pcre"], cwd=folder,
        timeout=600)
    run([need("make"), "-j2", "-f", f"{build}/Makefile", "binary"], cwd=folder, timeout=1800)


def _ninja(folder: Path, build: str) -> None:
    _unpack("ninja-build", folder)
    (folder / build).mkdir(exist_ok=True)
    objects = {f"src/{path.name}": f"{build}/{path.stem}.o" for path in sorted(folder.glob("src/*.cc"))
               if not re.search(r"test\.cc|win32|\.in\.cc|bench|browse|msvc", path.name)}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda source: run([*_compiler(build, True), "-DNDEBUG", "-DUSE_PPOLL", "-c", source, "-o",
                                          objects[source]], cwd=folder, timeout=600), objects))
    run([*_compiler(build, True), *objects.values(), "-o", f"{build}/ninja"], cwd=folder, timeout=600)


def real_program(name: str, build: str, kept: Path = KEPT) -> Path:
    """`build` is gcc, clang or gcov. It is built unless `kept` has it. Copy it before probing it."""
    folder = kept / name
    program = folder / (f"speedtest1-{build}" if name == "sqlite" else f"{build}/{name}")
    if not program.exists():
        {"sqlite": _sqlite, "nginx": _nginx, "ninja": _ninja}[name](folder, build)
    return program
