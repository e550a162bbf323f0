#!/usr/bin/python3
"""Hunts for lines that ran and are listed as dead, in generated programs under many optimisations. Needs root."""
import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from random_programs import RUNTIME, random_program  # noqa: E402
from support import Profctl, llvm_tool, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.dead_lines import Line, gcov_lines, lines_of, listed_as_dead  # noqa: E402

LEVELS = ["-O1", "-O2", "-O3", "-Os", "-O2 -flto"]


@dataclass
class Subject:
    source: Path
    rest: list  # of the command that builds it
    runs: list[tuple[list, set[int]]]  # the arguments of each, and the lines that ran


def compiler(family: str, source: Path) -> list:
    cxx = source.suffix == ".cc"
    if family == "gcc":
        return [need("g++" if cxx else "gcc"), "-w"]
    return [llvm_tool("clang++" if cxx else "clang"), "-w", "-fuse-ld=lld"]


def numbers_in(source: Path, lines: set[Line]) -> set[int]:
    return {number for file, number in lines if file == source.name}


def our_subject(folder: Path, seed: int, suffix: str, options: argparse.Namespace) -> Subject:
    source, traced, runtime = (folder / f"{name}{suffix}" for name in (f"seed{seed}", "traced", "runtime"))
    texts = (*random_program(seed, options.functions, suffix == ".cc"), RUNTIME)
    for path, text in zip((source, traced, runtime), texts):
        path.write_text(text)
    run([*compiler("gcc", source), "-g", "-c", runtime, "-o", "runtime.o"], cwd=folder)
    run([*compiler("gcc", source), traced, "runtime.o", "-o", "traced"], cwd=folder, timeout=600)
    return Subject(source, ["runtime.o"], [([number], set(map(int, run([folder / "traced", number]).stdout.split())))
                                           for number in range(options.inputs)])


def csmith_subject(folder: Path, seed: int) -> Subject:
    """It has no runs if the program does not end."""
    # With its variables and functions static, the optimiser works most of it out and leaves no dead code.
    source, rest = folder / f"csmith{seed}.c", ["-I/usr/include/csmith", "-Dstatic="]
    run([need("csmith"), "--seed", seed, "--max-expr-complexity", 2, "--concise", "--output", source], cwd=folder)
    run([*compiler("gcc", source), "--coverage", source, *rest, "-o", "counted"], cwd=folder, timeout=600)
    try:
        subprocess.run([folder / "counted"], env={**os.environ, "GCOV_PREFIX": str(folder / "counts")}, timeout=2,
                       stdout=subprocess.DEVNULL, check=True)
    except subprocess.TimeoutExpired:
        return Subject(source, rest, [])
    return Subject(source, rest, [([], numbers_in(source, gcov_lines(folder / "counts")[0]))])


def subjects(top: Path, options: argparse.Namespace) -> Iterator[Subject]:
    for seed in range(options.seed, options.seed + options.programs):
        for kind in options.kind or ("c", "cc", "csmith"):
            (folder := top / f"{kind}{seed}").mkdir()
            yield csmith_subject(folder, seed) if kind == "csmith" else our_subject(folder, seed, f".{kind}", options)


def hunt(subject: Subject, family: str, level: str) -> tuple[set[int], set[int], set[int]]:
    """The lines that are listed after some run, those that ran in it, and apart from these the C functions that did.

    A C function is listed on purpose if the compiler has worked out its calls, as the build fails without it.
    """
    program = subject.source.with_name(f"{family}{level.replace(' ', '')}")
    run([*compiler(family, subject.source), "-g", *level.split(), subject.source, *subject.rest, "-o", program],
        cwd=program.parent, timeout=600)
    text, listed, wrong, worked_out = subject.source.read_text().splitlines(), set(), set(), set()
    for number, (arguments, ran) in enumerate(subject.runs):
        database = Profctl("--db", f"{program}.{number}.db")
        database.run("record", "--probe", "--lines", "--", program, *arguments)
        binary = listed_as_dead(database, program)
        found = numbers_in(subject.source, lines_of(binary["functions"] + binary["regions"]))
        for function in binary["functions"] if subject.source.suffix == ".c" else ():
            if (lines := numbers_in(subject.source, lines_of([function]))) & ran:
                print(f"{family} {level}: {subject.source.name}: {function['name']} ran in run {number}",
                      file=sys.stderr)
                worked_out.add(function["line"])
                found -= lines
        for line in sorted((found & ran) - wrong):
            print(f"{family} {level}: {subject.source.name}:{line} ran in run {number}: {text[line - 1].strip()}",
                  file=sys.stderr)
        listed |= found
        wrong |= found & ran
    return listed, wrong, worked_out


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="that of the first program")
    parser.add_argument("--programs", type=int, default=1, help="of each kind")
    parser.add_argument("--functions", type=int, default=300, help="in each of our own programs")
    parser.add_argument("--inputs", type=int, default=4, help="runs of each of our own programs")
    parser.add_argument("--kind", choices=("c", "cc", "csmith"), action="append", help="this kind alone")
    parser.add_argument("--level", action="append", help="these flags alone, as in --level=-O2")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the programs")
    options = parser.parse_args()
    counts = {(family, level): [0, 0, 0] for family in ("gcc", "clang") for level in options.level or LEVELS}
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        for subject in subjects((options.keep or Path(name)).resolve(), options):
            for build, sums in counts.items() if subject.runs else ():
                sums[:] = (total + len(lines) for total, lines in zip(sums, hunt(subject, *build)))
    return report([row for (family, level), (listed, wrong, functions) in counts.items()
                   for row in (Row(f"{family} {level}: lines listed", listed), Row("  that ran", wrong, at_most=0),
                               Row("  C functions that ran", functions))])


if __name__ == "__main__":
    sys.exit(main())
