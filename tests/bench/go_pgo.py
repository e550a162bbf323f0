#!/usr/bin/python3
"""Builds Go programs with profd's profile and with Go's own, and compares what the compiler inlines and devirtualizes.

It needs Go 1.22 or later, such as that of `micromamba create -p DIR -c conda-forge go-nocgo`. Two profiles by Go differ
by chance, so the test is of what both make it do. It exits with 3 if profd's misses over 5% of that.
"""
import argparse
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import PROGRAMS_DIR, Profctl, llvm_tool, need, run  # noqa: E402
from support.bench import Row, report  # noqa: E402

DECISIONS = {"inlined": r"hot-budget check allows inlining for call (\S+) \(cost \d+\) at (\S+)",
             "devirtualized": r"(\S+): PGO devirtualizing \w+ call .* to (\S+)"}
HOT = r"hot-node enabled increased budget=\d+ for func=(\S+)"


def compare(go: Path, name: str, folder: Path) -> list[Row]:
    """What is sampled is stripped, and is rebuilt by the command that `export` prints."""
    def build(command: str, flags: str = "") -> str:
        environment = {"GOCACHE": str(folder / "cache")} | os.environ | {
            "PATH": f"{go.parent}:{os.environ['PATH']}", "CGO_ENABLED": "0", "GOFLAGS": flags,
            "SOURCES": f"-o built {source}"}
        return run(["sh", "-c", command], cwd=folder, timeout=1800, env=environment).stderr

    def decisions(command: str) -> dict[str, set]:
        log = build(command, f"'-gcflags={'all=' if name == 'gofmt' else ''}-m -d=pgodebug=1'")
        return {kind: set(re.findall(pattern, log)) for kind, pattern in (DECISIONS | {"hot": HOT}).items()}

    def workload(profile: str) -> list:
        if name == "wrapped":
            return [folder / "sampled", folder / profile]
        root = Path(run([go, "env", "GOROOT"]).stdout.strip()) / "src"
        return [folder / "sampled", "-cpuprofile", folder / profile, "-l", *(root / part for part in (
            "cmd/compile/internal/ssa", "cmd/vendor", "net", "runtime", "crypto"))]

    source = "cmd/gofmt" if name == "gofmt" else shutil.copy(PROGRAMS_DIR / "wrapped.go", folder)
    build("go build $SOURCES")
    run([llvm_tool("llvm-objcopy"), "--strip-all", folder / "built", folder / "sampled"])
    client = Profctl("--db", folder / "db")
    client.run("record", "--frequency", 999, "--", *workload("first"), timeout=600)
    run(workload("second"), timeout=600)
    export = ("export", "--format", "pprof", "--output", folder / "ours")
    flat = client.json(*export, "--no-stacks")
    assert len(flat["commands"]) == 1 and "would gain nothing" in "".join(flat["warnings"])
    _, command = client.json(*export)["commands"]
    ours, first, second = map(decisions, (command, "go build -pgo=first $SOURCES", "go build -pgo=second $SOURCES"))
    # A fuller profile inlines more into a hot function, which can then be too large to be inlined itself.
    outgrown = ours["hot"] - {callee for callee, _ in ours["inlined"]}
    rows = []
    for kind in DECISIONS:
        both = first[kind] & second[kind]
        missed = {each for each in both - ours[kind] if each[0] not in outgrown}
        # The indirect calls of gofmt are too cold for two of Go's profiles to be sure to share one.
        least = None if (name, kind) == ("gofmt", "devirtualized") else 1
        rows += [Row(f"{name}: {kind} by both of Go's", len(both), at_least=least),
                 Row("  of those, by profd's", len(both & ours[kind])),
                 Row("  hot in profd's, but too large", len(both - ours[kind] - missed)),
                 Row("  missed", 100 * len(missed) / max(len(both), 1), "%", at_most=5),
                 Row("  by Go's first", len(first[kind])),
                 Row("  of those, by Go's second", len(both)),
                 Row("  of those, by profd's", len(first[kind] & ours[kind])),
                 Row("  by profd's", len(ours[kind]))]
        for each in sorted(missed):
            print(f"not {kind}:", *each, file=sys.stderr)
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=["wrapped", "gofmt"])
    parser.add_argument("--go", default="go", help="the go command")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the profiles")
    options = parser.parse_args()
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.programs:
            folder = (options.keep or Path(scratch)).resolve() / name
            folder.mkdir(parents=True)
            status |= report(compare(need(options.go), name, folder))
    return status


if __name__ == "__main__":
    sys.exit(main())
