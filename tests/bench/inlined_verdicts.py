#!/usr/bin/python3
"""How many of the functions that are `inlined` without --lines get a verdict with it, and are they right? Needs root."""
import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dead_lines import use  # noqa: E402
from support import BUILD_DIR, Profctl  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.dead_lines import gcov_lines, lines_of  # noqa: E402
from support.real_programs import KEPT, real_program  # noqa: E402


def functions_of(program: Path, folder: Path, *options: str) -> list[dict]:
    copy = use(program, folder, BUILD_DIR / "profctl", "--db", folder / "db", "record", "--probe", *options, "--")
    return Profctl("--db", folder / "db").json("coverage", "--binary", copy)["binaries"][0]["functions"]


def measure(builds: Path, name: str, folder: Path) -> list[Row]:
    counting = real_program(name, "gcov", builds)
    use(counting, folder / "gcov")
    ran, _ = gcov_lines(folder / "gcov" / "counts", counting.parent)
    rows = []
    for compiler in "gcc", "clang":
        program = real_program(name, compiler, builds)
        inlined = {f["address"]: f for f in functions_of(program, folder / compiler) if f["state"] == "inlined"}
        functions = functions_of(program, folder / f"{compiler}-lines", "--lines")
        own = [f for f in functions if f["address"] in inlined and not f.get("only_inlined")]
        only = [f for f in functions if f.get("only_inlined")]
        for reason, count in Counter(f["reason"] for f in own if f["state"] == "inlined").most_common():
            print(f"{name}, {compiler}: {count} {reason}", file=sys.stderr)
        # Another instance of a template may have run on the same line.
        live = {(f.get("file"), f.get("line")) for f in functions if f["state"] != "never-entered"}
        wrong = [f for f in own + only if f["state"] == "never-entered" and "last_line" in f and
                 (f["file"], f["line"]) not in live and lines_of([f]) & ran]
        for function in wrong:
            print(f"{name}, {compiler}: {function['name']} ran", file=sys.stderr)
        rows += [Row(f"{name}, {compiler}: inlined without --lines", len(own)),
                 Row("  with a verdict", judged(own), "%", at_least=90),
                 Row("  of those with a known copy", judged([f for f in own if not inlined[f["address"]]["maybe"]]), "%"),
                 Row("  functions that exist only inlined", len(only)),
                 Row("  with a verdict", judged(only), "%"),
                 Row("  called dead, but ran", len(wrong), at_most=0)]
    return rows


def judged(functions: list[dict]) -> float:
    return 100 * sum(f["state"] in ("executed", "never-entered") for f in functions) / len(functions)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=Path, default=KEPT, help="where the programs are, or are to be built")
    builds = parser.parse_args().builds
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
        return report([row for name in ("nginx", "ninja") for row in measure(builds, name, Path(folder, name))])


if __name__ == "__main__":
    sys.exit(main())
