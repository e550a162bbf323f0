"""Measures profd beside its peers, prints one table in Markdown, and exits with 3 if a target is missed.

It exits with 1 if a row gave a wrong result or could not run. docs/internals/performance.md has the method.
"""
import argparse
import ast
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench import busy_service, dead_code, importing, live, querying  # noqa: E402
from support.bench import Comparison, Settings, rounded  # noqa: E402
from support.environment import CACHE_DIR, CHECKOUT  # noqa: E402

ROWS = {
    "ip": importing.ip,
    "small": importing.small,
    "large": importing.large,
    "top": importing.top,
    "export": importing.export,
    "query": querying.query,
    "history": querying.history,
    "deadcode": dead_code.deadcode,
    "samples": live.ip_samples,
    "stacks": live.stacks,
    "slowdown": busy_service.slowdown,
    "disk": busy_service.disk,
    "memory": live.memory,
    "idle": live.idle,
}
HEADINGS = ("Row", "Work", "profd", "Peer", "Peer ÷ profd", "Target", "profd, ten times the size", "Growth", "Result")


def cells_of(line: Comparison) -> Sequence[str]:
    targets = []
    if line.min_ratio is not None:
        targets.append(f"ratio ≥ {line.min_ratio:g}")
    if line.at_most is not None:
        targets.append(f"≤ {line.at_most:g} {line.ours.unit}".strip())
    if line.tenfold and line.max_growth is not None:
        targets.append(f"growth ≤ {line.max_growth:g}")
    return (line.label, str(line.ours),
            f"{line.peer_name}: {line.peer}" if line.peer else "", rounded(line.ratio) if line.peer else "",
            ", ".join(targets), str(line.tenfold or ""), rounded(line.growth) if line.tenfold else "",
            "" if not targets else "ok" if line.holds else "MISSED")


def lines_of(name: str, settings: Settings) -> Iterator[Sequence[str]]:
    blanks = [""] * (len(HEADINGS) - 2)
    try:
        with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
            yield from map(cells_of, ROWS[name](Path(folder), settings))
    except (pytest.skip.Exception, pytest.fail.Exception) as reason:
        yield (*blanks, f"NOT RUN: {reason.msg}")
    except Exception:  # the other rows can still run
        traceback.print_exc()
        yield (*blanks, "FAILED: see the error output")


def print_line(cells: Sequence[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_list() -> None:
    print("Rows:")
    for name, row in ROWS.items():
        print(f"  {name:<16}{row.__doc__.splitlines()[0]}")
    print("\nOther benchmarks, each a program of its own:")
    for path in sorted(Path(__file__).parent.glob("*.py")):
        if (source := path.read_text()).startswith("#!"):
            print(f"  {path.relative_to(CHECKOUT)}\n      {ast.get_docstring(ast.parse(source)).splitlines()[0]}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__,
                                     epilog=f"Recordings are made once and kept in {CACHE_DIR}.")
    parser.add_argument("--quick", action="store_true", help="one short run of each, and none at ten times the size")
    parser.add_argument("--only", action="append", choices=ROWS, metavar="ROW", help="this row; may be repeated")
    parser.add_argument("--repeats", type=int, metavar="N", help="runs of each tool (default: 3)")
    parser.add_argument("--list", action="store_true", help="name the rows and the other benchmarks")
    options = parser.parse_args()
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if options.list:
        print_list()
        return 0

    settings = Settings(options.repeats or (1 if options.quick else 3), options.quick)
    results = set()
    print_line(HEADINGS)
    print("|---" * len(HEADINGS) + "|")
    for name in options.only or ROWS:
        for number, cells in enumerate(lines_of(name, settings)):
            print_line(["" if number else f"`{name}`", *cells])
            results.add(cells[-1])
    return 1 if results - {"ok", "", "MISSED"} else 3 if "MISSED" in results else 0


if __name__ == "__main__":
    sys.exit(main())
