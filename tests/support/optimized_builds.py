"""Real programs, rebuilt from each kind of profile, for tests/bench/optimize.py. Every step is kept in the cache."""
import collections
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .compiler import Compiler
from .debian_source import fetch_source
from .environment import CACHE_DIR, PROGRAMS_DIR, llvm_tool, need
from .process import run
from .product import Profctl
from .sqlite_build import sqlite_source
from .trace import Tracer

KEPT = CACHE_DIR / "optimize"
COMMON = ("-O2", "-gline-tables-only", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--emit-relocs,--build-id")
LINES = ("-fdebug-info-for-profiling", "-mllvm", "-pick-merged-source-locations")
PROBES = ("-fpseudo-probe-for-profiling", "-mllvm", "-pick-merged-source-locations")
EVENT = "cpu-clock:u"
FREQUENCY_HZ = 8000
TRAINING = ("sh", "-c", 'for i in $(seq 45); do "$@" >/dev/null || exit; done', "sh")
# About as many stacks of branch records as that training gives IP samples.
BRANCH_PERIOD = 2500
LIMITS = {"timeout": 1800}


def kept(name: str, inputs: Sequence[Any], make: Callable[[Path], object]) -> Path:
    """The file that make(path) writes, made once for these inputs. A Path among them stands for its content."""
    digest = hashlib.sha256()
    for item in inputs:
        is_file = isinstance(item, Path) and item.is_file()
        digest.update(hashlib.sha256(item.read_bytes() if is_file else repr(item).encode()).digest())
    path = KEPT / f"{name}-{digest.hexdigest()[:12]}"
    if not path.exists():
        print(f"making {path}", file=sys.stderr, flush=True)
        KEPT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=KEPT) as folder:
            make(Path(folder) / name)
            (Path(folder) / name).rename(path)
    return path


@dataclass(frozen=True)
class Program:
    compiler: str
    sources: Sequence[Any]
    trained: str  # the arguments of the run that is sampled
    timed: dict[str, str]  # those of the runs that are timed, by a label

    def compiled(self, *flags: str, **files: Path) -> Path:
        """A flag may name one of the files in braces."""
        clang = llvm_tool(self.compiler)
        command = [clang, *COMMON, *(flag.format(**files) for flag in flags), *self.sources]
        return kept("build", [run([clang, "--version"]).stdout, COMMON, flags, *self.sources, *files.values()],
                    lambda output: run([*command, "-o", output], **LIMITS))

    def sampled(self, build: Path) -> Path:
        command = ["record", "--event", EVENT, "--frequency", FREQUENCY_HZ, "--branches", "off", "--", *TRAINING, build,
                   *self.trained.split()]
        return kept("sampled.db", command, lambda output: Profctl("--db", output).run(*command, **LIMITS))

    def traced(self, build: Path) -> Path:
        def make(output: Path) -> None:
            tracer = Tracer(output.parent, Compiler(output.parent))
            recording = tracer(build, *self.trained.split(), period=BRANCH_PERIOD, **LIMITS).perf_data
            Profctl("--db", output).run("import", recording, **LIMITS)

        return kept("traced.db", [build, self.trained, BRANCH_PERIOD], make)

    def instrumented(self) -> Path:
        counting = self.compiled("-fprofile-generate")

        def make(output: Path) -> None:
            run([counting, *self.trained.split()], env={"LLVM_PROFILE_FILE": f"{output}.raw"}, **LIMITS)
            run([llvm_tool("llvm-profdata"), "merge", f"{output}.raw", "-o", output])

        return self.compiled("-fprofile-use={profile}", profile=kept("profdata", [counting, self.trained], make))

    def by_clang(self, keys: Sequence[str], *options: str, traced: bool = False) -> Path:
        """With the flags that the export advises."""
        build = self.compiled(*keys)
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder) / "profile"
            database = (self.traced if traced else self.sampled)(build)
            (command,) = exported(database, build, "llvm-sample", profile, *options)["commands"]
            advised = [word for option in re.findall(r"-mllvm \S+", command) for word in option.split()]
            return self.compiled(*keys, "-fprofile-sample-use={profile}", *advised, profile=profile)

    def by_lld(self) -> Path:
        build = self.compiled(*LINES)
        with tempfile.TemporaryDirectory() as folder:
            exported(self.sampled(build), build, "symbol-order", Path(folder) / "order")
            return self.compiled(*LINES, "-Wl,--symbol-ordering-file={order}", order=Path(folder) / "order")

    def by_bolt(self, build: Path, *options: str) -> Path:
        """By the commands that the export prints."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            reply = exported(self.sampled(build), build, "bolt", folder / "profile", *options)
            commands = "\n".join(reply["commands"])

            def make(output: Path) -> None:
                path = f"{llvm_tool('llvm-bolt').parent}:{os.environ['PATH']}"
                run(["sh", "-ec", commands], cwd=folder, env=os.environ | {"PATH": path}, **LIMITS)
                shutil.move(folder / f"{build.name}.bolted", output)

            return kept("bolted", [build, folder / "profile", commands.replace(name, "")], make)

    def by_perf(self) -> Path:
        """llvm-profgen refuses a recording without branches, so each address becomes a range of one instruction."""
        build = self.compiled(*LINES)
        command = [need("perf"), "record", "-q", "-N", "-e", EVENT, "-F", FREQUENCY_HZ]

        def make(output: Path) -> None:
            recording, ranges = output.with_suffix(".data"), output.with_suffix(".ranges")
            run([*command, "-o", recording, "--", *TRAINING, build, *self.trained.split()], **LIMITS)
            counts = addresses_in(recording, build)
            ranges.write_text("".join([f"{len(counts)}\n", *(f"{a:x}-{a:x}:{n}\n" for a, n in counts.items()), "0\n"]))
            run([llvm_tool("llvm-profgen"), f"--binary={build}", f"--unsymbolized-profile={ranges}", "--use-offset=0",
                 "--format=text", f"--output={output}"], **LIMITS)

        return self.compiled(*LINES, "-fprofile-sample-use={profile}", "-mllvm", "-sample-profile-use-profi",
                             profile=kept("profgen", [build, command[1:], TRAINING, self.trained], make))


def exported(database: Path, build: Path, kind: str, output: Path, *options: str) -> Any:
    return Profctl("--db", database).json("export", "--binary", build, "--format", kind, "--output", output,
                                          *options)


def addresses_in(recording: Path, binary: Path) -> collections.Counter[int]:
    """Samples by link-time address, from perf's own function names and offsets."""
    symbols = [line.split() for line in run([llvm_tool("llvm-nm"), "--defined-only", binary]).stdout.splitlines()]
    starts = {name: int(address, 16) for address, kind, name in symbols if kind in "tTwW"}
    script = run([need("perf"), "script", "--no-demangle", "-i", recording, "-F", "ip,sym,symoff,dso"], **LIMITS).stdout
    places = re.findall(rf" (\S+)\+0x([0-9a-f]+) \({re.escape(str(binary))}\)", script)
    return collections.Counter(starts[name] + int(offset, 16) for name, offset in places if name in starts)


def sqlite() -> Program:
    source = sqlite_source()
    return Program("clang", [source / "sqlite3.c", source / "speedtest1.c"], "--memdb --size 20",
                   {"another size": "--memdb --verify --size 12",
                    "other queries": "--memdb --verify --size 40 --testset orm"})


def leveldb() -> Program:
    """As one translation unit, like SQLite, so that inlining needs no LTO."""
    def unpack(folder: Path) -> None:
        folder.mkdir()
        run(["tar", "xf", fetch_source("leveldb", folder), "--strip-components=1"], cwd=folder)
        files = [file.relative_to(folder) for part in ("db", "table", "util", "helpers")
                 for file in sorted((folder / part).rglob("*.cc"))]
        (folder / "all.cc").write_text("".join(
            f'#include "{file}"\n' for file in files
            if not re.search(r"test|windows|/c\.cc|leveldbutil|dumpfile|repair|histogram", str(file))))

    source = kept("leveldb", [], unpack)
    return Program("clang++", ["-DNDEBUG", "-DLEVELDB_PLATFORM_POSIX", f"-I{source}", f"-I{source}/include",
                               source / "all.cc", PROGRAMS_DIR / "key_value.cc"],
                   "80000 40 80000 20000 6 1", {"another mix": "30000 100 70000 6000 12 2"})
