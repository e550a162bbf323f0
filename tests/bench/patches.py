#!/usr/bin/python3
"""Applies the patches of `deadcode` to real programs, then builds and runs what remains. Needs root."""
import argparse
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from dead_lines import PROGRAMS, use  # noqa: E402
from support import BUILD_DIR, Daemon, Profctl, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402
from support.real_programs import KEPT, real_program  # noqa: E402

DEADCODE = ("deadcode", "--min-watched", "0")
STRICT = ["-Wunused-function", "-Wunused-variable", "-Werror=implicit-function-declaration"]
LARGEST = 10
OWN_PROGRAMS = ("profd", "profd-worker", "profctl")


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


def complaints(output: str) -> list[tuple[str, str]]:
    return re.findall(r"^(\S+:\d+):\d+: (error.*|warning.*-Wunused.*)", output, re.M)


def removed(remarks: str) -> int:
    return int(re.findall(r"functions removed: (\d+)", remarks)[0])


class OwnCheckout(Checkout):
    """profd's own source, with a copy of an unoptimized build of it."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.root = shutil.copytree(build.parent, folder, symlinks=True, ignore=lambda parent, names: [
            name for name in names if Path(parent) == build.parent and name.startswith((".", "build"))])
        self.build = shutil.copytree(build, folder / ".build", symlinks=True,
                                     ignore=shutil.ignore_patterns("tests", "profd.db*"))
        self.command = ["gcc"]
        steps = run([need("ninja"), "-t", "commands", *OWN_PROGRAMS], cwd=self.build).stdout.splitlines()
        self.steps = {step.rsplit(" ../", 1)[1]: step for step in steps if re.search(r" -c \.\./\S+\.c$", step)}
        self.links = [step for step in steps if re.search(r"ar csr|-Wl,", step) and " -c " not in step]
        self.units = sorted(self.steps)

    def compile(self, units: list[str], suffix: str) -> str:
        def one(unit: str) -> str:
            command = f"{self.steps[unit]} -Werror{' -fsyntax-only' * (suffix == 'new')}"
            return run(["sh", "-c", command], cwd=self.build, status=None, timeout=600).stderr

        with ThreadPoolExecutor(2) as pool:
            return re.sub(r"^\.\./", "", re.sub(r"\x1b\[\d*;?\d*[mK]", "", "".join(pool.map(one, units))), flags=re.M)

    def link(self, changed: list[str]) -> str:
        """The patch of a cut is only compiled."""
        return "" if changed else run(["sh", "-c", " && ".join(self.links)], cwd=self.build, status=None).stderr


def use_profd(build: Path, folder: Path) -> None:
    ctl = [build / "profctl", "--db", folder / "used.db"]
    run([*ctl, "record", "--", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done"])
    for command in "top", "heatmap", "density", "binaries", "check":
        run([*ctl, command])


def measure_profd(build: Path, folder: Path, cuts: int) -> list[Row]:
    checkout = OwnCheckout(build.resolve(), folder / "source")
    watched = folder / "watched"
    watched.mkdir()
    with Daemon(folder, "--pid", os.getpid(), frequency=99, config="[watch]\nmemory = 16G\n") as daemon:
        for name in OWN_PROGRAMS:
            daemon.run("watch", shutil.copy(build / name, watched))
        use_profd(watched, folder)
    return try_patches("profd", Profctl("--db", daemon.db), (), checkout, cuts,
                       lambda: use_profd(checkout.build, watched))


def measure(builds: Path, name: str, folder: Path, cuts: int) -> list[Row]:
    copy = use(name, real_program(name, "gcc", builds), folder / "before", BUILD_DIR / "profctl", "--db",
               folder / "profd.db", "record", "--probe", "--")
    checkout = Checkout(name, builds / name, folder / "source")
    return try_patches(name, Profctl("--db", folder / "profd.db"), ("--binary", copy), checkout, cuts,
                       lambda: use(name, checkout.root / "patched", folder / "after"))


def try_patches(name: str, ctl: Profctl, selector: tuple, checkout: Checkout, cuts: int, work: Callable) -> list[Row]:
    asking = (*DEADCODE, *selector, "--source-root", checkout.root)
    # profd's objects are there already, and it builds with -Werror.
    before = {text for _, text in complaints(checkout.compile([] if name == "profd" else checkout.units, "o"))}

    def errors(output: str) -> set[str]:
        return {place for place, text in complaints(output) if text not in before}

    whole = ctl.run(*asking, "--format", "patch")
    checkout.apply(whole.stdout)
    changed = checkout.affected(whole.stdout)
    output = checkout.compile(changed, "o")
    assert not errors(output) and not checkout.link([]), output
    work()
    print(f"{name}: {removed(whole.stderr)} unreferenced functions removed; it builds and runs", file=sys.stderr)
    checkout.apply(whole.stdout, "--reverse")
    checkout.compile(changed, "o")

    clean = functions = 0
    largest = sorted((cut for binary in ctl.json(*asking)["binaries"] for cut in binary["cuts"] if cut["sites"]),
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
        functions += removed(result.stderr) > 0 and bool(found)
        checkout.apply(result.stdout, "--reverse")
    return [Row(f"{name}: unreferenced functions removed; it builds and runs", removed(whole.stderr)),
            Row("  left out", whole.stderr.count("left out: ")),
            Row("  largest cuts whose patch removes code that was in use", functions),
            Row("  largest cuts with errors only at the listed sites", 100 * clean / max(len(largest), 1), "%",
                at_least=95 if largest else None)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=Path, default=KEPT, help="the folder in which the programs are kept")
    parser.add_argument("--only", choices=PROGRAMS, action="append", help="this program alone")
    parser.add_argument("--cuts", type=int, default=LARGEST, help="how many of the largest cuts to try")
    parser.add_argument("--profd", type=Path, metavar="BUILD", help="try profd instead, from a -O0 -g build")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as name:
        if options.profd:
            return report(measure_profd(options.profd, Path(name), options.cuts))
        return report([row for program in options.only or PROGRAMS
                       for row in measure(options.builds, program, Path(name, program), options.cuts)])


if __name__ == "__main__":
    sys.exit(main())
