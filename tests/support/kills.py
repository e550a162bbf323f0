"""Kills a daemon at random moments, and checks what each kill leaves."""
import contextlib
import random
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path

from .product import Daemon


def inspect_copy(db: Path) -> int:
    """Checks a database and returns its samples. Works on a copy, so that recovering the log is left to profd."""
    with tempfile.TemporaryDirectory() as folder:
        for path in (db, Path(f"{db}-wal")):
            if path.exists():
                shutil.copy(path, folder)
        with contextlib.closing(sqlite3.connect(Path(folder) / db.name)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
            chunks, units = connection.execute("SELECT (SELECT total(samples) FROM samples),"
                                               " (SELECT total(samples) FROM binaries)").fetchone()
    assert chunks == units, "a window was stored in part"
    return int(chunks)


def kill_repeatedly(daemon: Daemon, kills: int, seed: int) -> int:
    """Starts and kills a daemon that is not running. Returns the samples stored in the end."""
    chance = random.Random(seed)
    stored = 0
    for _ in range(kills):
        with daemon:
            flushed = daemon.json("status")["samples"]
            time.sleep(chance.uniform(0, 0.1))  # the moment of the kill, not a wait for anything
            daemon.kill()
        assert flushed >= stored
        stored = inspect_copy(daemon.db)
        assert stored >= flushed
        if chance.random() < 0.3:
            daemon.start()
            time.sleep(chance.uniform(0, 0.04))
            daemon.kill()
            assert inspect_copy(daemon.db) >= stored
        assert not list(daemon.db.parent.glob("*.damaged-*")), daemon.log
    return stored
