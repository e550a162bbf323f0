#!/usr/bin/python3
"""Holds what `deadcode` lists of optimised builds of nginx and ninja against gcov on a -O0 build. Needs root."""
import argparse
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from nginx_deploys import CONFIG, REQUESTS, ask  # noqa: E402
from support import BUILD_DIR, Profctl, llvm_tool, need, process_group, run, wait_until  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.dead_lines import gcov_lines, lines_of, listed_as_dead  # noqa: E402
from support.debian_source import fetch_source  # noqa: E402
from support.environment import CACHE_DIR  # noqa: E402

FLAGS = {"gcc": ["-O2", "-g"], "clang": ["-O2", "-g"], "gcov": ["-O0", "--coverage"]}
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
NOT_OF_NINJA = ("_test", "perftest", "win32", ".in.", "bench", "browse", "msvc")


def build_nginx(source: Path, name: str) -> None:
    flags = " ".join(FLAGS[name])
    run(["./configure", f"--builddir={name}", f"--with-cc={llvm_tool('clang') if name == 'clang' else 'gcc'}",
         f"--with-cc-opt={flags} -w", f"--with-ld-opt={flags}", "--without-http_rewrite_module", "--without-pcre"],
        cwd=source, timeout=600)
    run([need("make"), "-j2", "-f", f"{name}/Makefile", "binary"], cwd=source, timeout=1800)


def build_ninja(source: Path, name: str) -> None:
    files = [file for file in (source / "src").glob("*.cc")
             if file.name != "test.cc" and not any(word in file.name for word in NOT_OF_NINJA)]
    (source / name).mkdir(exist_ok=True)
    run([llvm_tool("clang++") if name == "clang" else need("g++"), *FLAGS[name], "-w", "-DNDEBUG", "-DUSE_PPOLL",
         *files, "-o", "ninja"], cwd=source / name, timeout=1800)


def use_nginx(command: list, folder: Path, environment: dict) -> None:
    """In one process and one request at a time, so that every build takes the same paths."""
    (folder / "logs").mkdir()
    (folder / "nginx.conf").write_text("daemon off; master_process off; env GCOV_PREFIX;" + CONFIG.format(folder=folder))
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


PROGRAMS = {"nginx": ("nginx", build_nginx, use_nginx, 90), "ninja": ("ninja-build", build_ninja, use_ninja, 80)}


def program_in(builds: Path, program: str, name: str) -> Path:
    package, build, *_ = PROGRAMS[program]
    source = builds / program
    if not source.exists():
        source.mkdir(parents=True)
        run(["tar", "xf", fetch_source(package, source), "--strip-components=1"], cwd=source)
    if not (source / name / program).exists():
        build(source, name)
    return source / name / program


def use(program: Path, folder: Path, *prefix: object) -> Path:
    """Runs a copy of the program, and returns it."""
    (folder / "work").mkdir(parents=True)
    copy = Path(shutil.copy(program, folder))
    PROGRAMS[program.name][2]([*prefix, copy], folder / "work", {**os.environ, "GCOV_PREFIX": str(folder / "counts")})
    return copy


def measure(builds: Path, program: str, folder: Path) -> list[Row]:
    counting = program_in(builds, program, "gcov")
    use(counting, folder / "0")
    ran, dead = gcov_lines(folder / "0" / "counts", counting.parent)
    rows = [Row(f"{program}: lines that never ran", len(dead))]
    for number, compiler in enumerate(("gcc", "clang"), 1):
        db = folder / f"{compiler}.db"
        copy = use(program_in(builds, program, compiler), folder / str(number),
                   BUILD_DIR / "profctl", "--db", db, "record", "--probe", "--lines", "--")
        binary = listed_as_dead(Profctl("--db", db), copy)
        functions = lines_of(binary["functions"])
        listed = functions | lines_of(binary["regions"])
        for file, line in sorted(listed & ran):
            print(f"{compiler}: {file}:{line} ran, and is listed", file=sys.stderr)
        rows += [Row(f"  {compiler}: in listed functions", 100 * len(functions & dead) / len(dead), "%"),
                 Row(f"  {compiler}: with the regions", 100 * len(listed & dead) / len(dead), "%",
                     at_least=PROGRAMS[program][3]),
                 Row(f"  {compiler}: listed lines that ran", len(listed & ran), at_most=0)]
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=Path, default=CACHE_DIR / "dead-lines",
                        help="where PROGRAM/{gcc,clang,gcov}/PROGRAM are, or are to be built")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        return report([row for program in PROGRAMS for row in measure(options.builds, program, Path(name, program))])


if __name__ == "__main__":
    sys.exit(main())
