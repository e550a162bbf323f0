"""SQLite as a real program to test on, built from Debian's source once and kept in the cache."""
import hashlib
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .debian_source import fetch_source
from .environment import CACHE_DIR, need
from .process import run

FEATURES = ("-DSQLITE_ENABLE_FTS4", "-DSQLITE_ENABLE_FTS5", "-DSQLITE_ENABLE_RTREE", "-DSQLITE_ENABLE_SESSION",
            "-DSQLITE_ENABLE_PREUPDATE_HOOK")
# Valgrind reads DWARF 4 best.
BUILDS = {"optimized": ("-O2", "-gdwarf-4"), "gcov": ("-O0", "--coverage")}


def sqlite_source() -> Path:
    """A folder with sqlite3.c, sqlite3.h and speedtest1.c."""
    kept = CACHE_DIR / "sqlite-source"
    if kept.is_dir():
        return kept
    CACHE_DIR.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE_DIR) as name:
        folder = Path(name)
        tarball = fetch_source("sqlite3", folder)
        need("tclsh")
        run(["tar", "xf", tarball, "--strip-components=1"], cwd=folder)
        run(["./configure", "--disable-tcl"], cwd=folder, timeout=300)
        run([need("make"), "sqlite3.c"], cwd=folder, timeout=300)
        (folder / "wanted").mkdir()
        for file in ("sqlite3.c", "sqlite3.h", "test/speedtest1.c"):
            shutil.copy(folder / file, folder / "wanted")
        if not kept.is_dir():
            (folder / "wanted").rename(kept)
    return kept


def sqlite_objects() -> Path:
    """A folder with optimized.o, gcov.o and gcov.gcno."""
    recipe = repr((FEATURES, BUILDS, run([need("gcc"), "--version"]).stdout))
    kept = CACHE_DIR / f"sqlite-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if kept.is_dir():
        return kept
    source = sqlite_source()
    with tempfile.TemporaryDirectory(dir=CACHE_DIR) as name:
        folder = Path(name)
        shutil.copy(source / "sqlite3.c", folder)
        (folder / "objects").mkdir()

        def build(kind: str) -> None:
            run(["gcc", *BUILDS[kind], *FEATURES, "-c", "sqlite3.c", "-o", f"objects/{kind}.o"], cwd=folder,
                timeout=900)

        with ThreadPoolExecutor() as pool:
            list(pool.map(build, BUILDS))
        if not kept.is_dir():
            (folder / "objects").rename(kept)
    return kept
