#!/usr/bin/python3
"""Holds what `deadcode` lists of optimised builds of real programs against gcov on a -O0 build. Needs root."""
import argparse
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from nginx_deploys import CONFIG, REQUESTS, ask  # noqa: E402
from support import BUILD_DIR, Profctl, process_group, run, wait_until  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.dead_lines import gcov_lines, lines_of, listed_as_dead  # noqa: E402
from support.real_programs import KEPT, real_program  # noqa: E402

MANIFEST = """flags = -a
rule copy
  command = cp $flags $in $out && echo "$out: $in" > $out.d
  depfile = $out.d
  deps = gcc
  description = COPY $out
build one: copy input
build two: copy one
build all: phony two
default all
"""


def use_nginx(command: list, folder: Path, environment: dict) -> None:
    """In one process and one request at a time, so that every build takes the same paths."""
    config = CONFIG.format(folder=folder)
    (folder / "logs").mkdir()
    (folder / "nginx.conf").write_text(f"daemon off; master_process off; env GCOV_PREFIX; {config}")
    with process_group([*command, "-p", folder, "-c", "nginx.conf", "-e", "error.log"], env=environment) as process:
        pid = int(wait_until(lambda: (folder / "nginx.pid").exists() and (folder / "nginx.pid").read_text(),
                             "nginx to start", 60))
        for path in REQUESTS * 20:
            assert ask(folder, path)
        wait_until(lambda: Path(f"/proc/{pid}/stat").read_text().split()[2] == "S", "nginx to be idle")
        os.kill(pid, signal.SIGQUIT)
        assert process.wait(120) == 0


def use_ninja(command: list, folder: Path, environment: dict) -> None:
    (folder / "build.ninja").write_text(MANIFEST)
    (folder / "input").write_text("text")
    for arguments in ["-j1"], ["-j1"], ["-t", "clean"]:
        run([*command, *arguments], cwd=folder, env=environment, timeout=120)


def use_sqlite(command: list, folder: Path, environment: dict) -> None:
    run([*command, "--size", 1, "--memdb"], cwd=folder, env=environment, timeout=120)


# How each is used, and the least share of its dead lines that must be listed.
PROGRAMS = {"nginx": (use_nginx, 90), "ninja": (use_ninja, 80), "sqlite": (use_sqlite, None)}


def use(name: str, program: Path, folder: Path, *prefix: object) -> Path:
    """Runs a copy of the program, and returns it."""
    (folder / "work").mkdir(parents=True)
    copy = Path(shutil.copy(program, folder))
    PROGRAMS[name][0]([*prefix, copy], folder / "work", {**os.environ, "GCOV_PREFIX": str(folder / "counts")})
    return copy


def measure(builds: Path, program: str, folder: Path) -> list[Row]:
    use(program, real_program(program, "gcov", builds), folder / "0")
    ran, dead = gcov_lines(folder / "0" / "counts")
    rows = [Row(f"{program}: lines that never ran", len(dead))]
    for number, compiler in enumerate(("gcc", "clang"), 1):
        db = folder / f"{compiler}.db"
        copy = use(program, real_program(program, compiler, builds), folder / str(number),
                   BUILD_DIR / "profctl", "--db", db, "record", "--probe", "--lines", "--")
        binary = listed_as_dead(Profctl("--db", db), copy)
        functions = lines_of(binary["functions"])
        listed = functions | lines_of(binary["regions"])
        for file, line in sorted(listed & ran):
            print(f"{compiler}: {file}:{line} ran, and is listed", file=sys.stderr)
        rows += [Row(f"  {compiler}: in listed functions", 100 * len(functions & dead) / len(dead), "%"),
                 Row(f"  {compiler}: with the regions", 100 * len(listed & dead) / len(dead), "%",
                     at_least=PROGRAMS[program][1]),
                 Row(f"  {compiler}: listed lines that ran", len(listed & ran), at_most=0)]
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=Path, default=KEPT, help="the folder in which the programs are kept")
    parser.add_argument("--only", choices=PROGRAMS, action="append", help="this program alone")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        return report([row for program in options.only or PROGRAMS
                       for row in measure(options.builds, program, Path(name, program))])


if __name__ == "__main__":
    sys.exit(main())
