"""The lines that gcov counts, and those that profd lists as dead. A line is the name of its file and its number."""
import json
import shutil
from pathlib import Path

from .environment import need
from .process import run
from .product import Profctl

Line = tuple[str, int]


def gcov_lines(counts: Path) -> tuple[set[Line], set[Line]]:
    """The lines that ran and those that did not, outside the system's headers. `counts` was the GCOV_PREFIX."""
    for data in counts.rglob("*.gcda"):
        shutil.copy(Path("/", data.relative_to(counts)).with_suffix(".gcno"), data.parent)
    output = run([need("gcov"), "--json-format", "--stdout", *counts.rglob("*.gcda")], cwd=counts, timeout=300).stdout
    ran, counted = set(), set()
    for unit in output.splitlines():
        for file in json.loads(unit)["files"]:
            if not file["file"].startswith("/usr/"):
                name = Path(file["file"]).name
                counted |= {(name, line["line_number"]) for line in file["lines"]}
                ran |= {(name, line["line_number"]) for line in file["lines"] if line["count"]}
    return ran, counted - ran


def lines_of(entries: list[dict]) -> set[Line]:
    return {(Path(entry["file"]).name, number) for entry in entries
            if entry.get("file") and not entry["file"].startswith("/usr/")
            for number in range(entry["line"], entry["last_line"] + 1)}


def listed_as_dead(source: Profctl, program: Path) -> dict:
    (binary,) = source.json("deadcode", "--binary", program, "--min-watched", 0)["binaries"]
    return binary
