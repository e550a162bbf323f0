#!/usr/bin/python3
"""How many of the functions that are `inlined` without --lines get a verdict with it, and are they right?"""
import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from block_truth import JOBS, build  # noqa: E402
from support import BUILD_DIR, Profctl, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.dead_lines import Line, gcov_lines, lines_of  # noqa: E402
from support.real_programs import KEPT, real_program  # noqa: E402


def use(name: str, folder: Path, *command: object) -> None:
    (work := folder / "work").mkdir(parents=True)
    settings = {"cwd": work, "timeout": 300, "env": {"PATH": "/usr/bin:/bin", "GCOV_PREFIX": str(folder / "counts")}}
    JOBS[name](lambda *arguments: run([*command, *arguments], **settings).stdout, work)
    shutil.rmtree(work)


def functions_of(name: str, program: Path, db: Path, *options: str) -> list[dict]:
    use(name, program.parent, BUILD_DIR / "profctl", "--db", db, "record", "--probe", *options, "--", program)
    return Profctl("--db", db).json("coverage", "--binary", program)["binaries"][0]["functions"]


def lines_that_ran(name: str, folder: Path, builds: Path) -> set[Line]:
    counting = real_program(name.split("-")[0], "gcov", builds)
    use(name, folder, counting)
    return gcov_lines(folder / "counts")[0]


def measure(name: str, folder: Path, builds: Path) -> list[Row]:
    folder.mkdir()
    program = build(name, folder, builds)
    inlined = {f["address"]: f for f in functions_of(name, program, folder / "entries.db") if f["state"] == "inlined"}
    functions = functions_of(name, program, folder / "lines.db", "--lines")
    own = [f for f in functions if f["address"] in inlined and not f.get("only_inlined")]
    certain = [f for f in own if not inlined[f["address"]]["maybe"]]
    only = [f for f in functions if f.get("only_inlined")]
    rows = [Row(f"{name}: inlined without --lines", len(own)), Row("  with a verdict", judged(own), "%", at_least=90),
            Row("  of them with a known copy", len(certain)), Row("  with a verdict", judged(certain), "%"),
            Row("  only inlined", len(only)), Row("  with a verdict", judged(only), "%")]
    if "-" not in name:
        return rows
    ran = lines_that_ran(name, folder, builds)
    # Another instance of a template may have run on the same line.
    live = {(f.get("file"), f.get("line")) for f in functions if f["state"] != "never-entered"}
    wrong = [f["name"] for f in own + only if f["state"] == "never-entered" and "last_line" in f and
             (f["file"], f["line"]) not in live and lines_of([f]) & ran]
    for function in wrong:
        print(f"{name}: {function} ran", file=sys.stderr)
    return rows + [Row("  called dead, but ran", len(wrong), at_most=0)]


def judged(functions: list[dict]) -> float:
    return 100 * sum(f["state"] in ("executed", "never-entered") for f in functions) / max(len(functions), 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=Path, default=KEPT, help="where the programs are, or are to be built")
    builds = parser.parse_args().builds
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
        return report([row for name in JOBS for row in measure(name, Path(folder, name), builds)])


if __name__ == "__main__":
    sys.exit(main())
