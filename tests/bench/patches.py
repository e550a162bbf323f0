#!/usr/bin/python3
"""Applies the patches of `deadcode` to real programs, then builds and runs what remains. Needs root."""
import argparse
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dead_lines import PROGRAMS, use  # noqa: E402
from support import BUILD_DIR, Profctl, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.real_programs import KEPT, real_program  # noqa: E402

DEADCODE = ("deadcode", "--min-watched", "0")
STRICT = ["-Werror=unused-function", "-Werror=unused-variable", "-Werror=implicit-function-declaration"]
LARGEST = 10


class Checkout:
    """A copy of a program's source, which compiles again only what a patch may have changed."""

    def __init__(self, name: str, source: Path, folder: Path) -> None:
        self.root = shutil.copytree(source, folder, symlinks=True, ignore=shutil.ignore_patterns(
            "*.o", "*.gc??", "clang", "gcov", "speedtest1-*", ".git", "build", "build-*"))
        self.libraries = ["-lm", "-lcrypt", "-lz"]
        if name == "nginx":
            makefile = (folder / "gcc/Makefile").read_text()
            self.units = sorted(set(re.findall(r"^\t\t(\S+\.c)$", makefile, re.M)))
            self.command = ["gcc", *(f"-I{path}" for path in set(re.findall(r"-I (\S+)", makefile)))]
        elif name == "ninja":
            self.units = [f"src/{path.stem}.cc" for path in sorted(source.glob("gcc/*.o"))]
            self.command = ["g++", "-DNDEBUG", "-DUSE_PPOLL"]
        else:
            self.units, self.command = ["speedtest1.c", "sqlite3.c"], ["gcc", "-DSQLITE_ENABLE_RTREE"]

    def compile(self, units: list[str], suffix: str) -> str:
        def one(unit: str) -> str:
            return run([*self.command, *STRICT, "-c", unit, "-o", f"{unit}.{suffix}"], cwd=self.root, status=None,
                       timeout=600).stderr

        with ThreadPoolExecutor(2) as pool:
            return "".join(pool.map(one, units))

    def apply(self, patch: str, *flags: str) -> None:
        if patch:
            run([need("git"), "apply", *flags], cwd=self.root, input=patch)

    def affected(self, patch: str) -> list[str]:
        """The files that it changes, and those that have the name of something that it removes."""
        changed = set(re.findall(r"^--- a/(.*)", patch, re.M))
        names = set(re.findall(r"^-(?:\w[^(=\[\n]*?)??(\w+) *[(=\[]", patch, re.M))

        def has_name(path: Path) -> bool:
            return not names.isdisjoint(re.findall(r"\w+", path.read_text(errors="replace")))

        if self.command[0] == "gcc" and any(map(has_name, self.root.rglob("*.h"))):
            return self.units
        return [unit for unit in self.units if unit in changed or has_name(self.root / unit)]

    def link(self, changed: list[str]) -> str:
        objects = [f"{unit}.{'new' if unit in changed else 'o'}" for unit in self.units]
        return run([self.command[0], *objects, *self.libraries, "-o", "patched"], cwd=self.root, status=None).stderr


def errors(output: str) -> set[str]:
    return set(re.findall(r"^(\S+:\d+):\d+: error", output, re.M))


def removed(remarks: str) -> int:
    return int(re.findall(r"functions removed: (\d+)", remarks)[0])


def measure(builds: Path, name: str, folder: Path, cuts: int) -> list[Row]:
    ctl = Profctl("--db", folder / "profd.db")
    copy = use(name, real_program(name, "gcc", builds), folder / "before", BUILD_DIR / "profctl", "--db",
               folder / "profd.db", "record", "--probe", "--")
    checkout = Checkout(name, builds / name, folder / "source")
    asking = (*DEADCODE, "--binary", copy, "--source-root", checkout.root)
    whole = ctl.run(*asking, "--format", "patch")
    checkout.apply(whole.stdout)
    complaints = checkout.compile(checkout.units, "o")
    assert not errors(complaints) and not checkout.link([]), complaints
    use(name, checkout.root / "patched", folder / "after")
    print(f"{name}: {removed(whole.stderr)} unreferenced functions removed; it builds and runs", file=sys.stderr)
    changed = checkout.affected(whole.stdout)
    checkout.apply(whole.stdout, "--reverse")
    checkout.compile(changed, "o")

    clean = functions = 0
    largest = sorted((cut for cut in ctl.json(*asking)["binaries"][0]["cuts"] if cut["sites"]),
                     key=lambda cut: -cut["bytes"])[:cuts]
    for cut in largest:
        result = ctl.run(*asking, "--format", "patch", "--cut", cut["id"])
        checkout.apply(result.stdout)
        listed = set(re.findall(r"left to edit: (\S+:\d+)", result.stderr))
        units = checkout.affected(result.stdout)
        found = errors(checkout.compile(units, "new"))
        if not found and units:
            found = set(re.findall(r"undefined reference to (.*)", checkout.link(units)))
        stray = found - listed
        print(f"{name} {cut['id']} {cut['kind']}: {removed(result.stderr)} of {len(cut['functions'])} functions;",
              f"{len(found)} errors; unlisted:", *sorted(stray), file=sys.stderr)
        clean += not stray
        functions += removed(result.stderr) > 0
        checkout.apply(result.stdout, "--reverse")
    return [Row(f"{name}: unreferenced functions removed; it builds and runs", removed(whole.stderr)),
            Row("  left out", whole.stderr.count("left out: ")),
            Row("  largest cuts whose patch removes something", functions),
            Row("  largest cuts with errors only at the listed sites", 100 * clean / max(len(largest), 1), "%",
                at_least=95 if largest else None)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=Path, default=KEPT, help="the folder in which the programs are kept")
    parser.add_argument("--only", choices=PROGRAMS, action="append", help="this program alone")
    parser.add_argument("--cuts", type=int, default=LARGEST, help="how many of the largest cuts to try")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        return report([row for program in options.only or PROGRAMS
                       for row in measure(options.builds, program, Path(name, program), options.cuts)])


if __name__ == "__main__":
    sys.exit(main())
