"""A stripped Go program has the names, lines and verdicts of the unstripped one. Go's own tools are the judges."""
import os
import re
import shutil

import pytest

from support import PROGRAMS_DIR, Profctl, need, need_root, profctl, run
from support.environment import CACHE_DIR
from support.survey import Flag, Survey

CGO = 'package main\n// int from_c(int n) { return n + 1; }\nimport "C"\nfunc init() { sink = int(C.from_c(1)) }\n'
BUILDS = {
    "plain": ([], {}),
    "pie": (["-buildmode=pie"], {}),
    "aarch64": ([], {"GOARCH": "arm64"}),
    "cgo-pie-lld": (["-buildmode=pie", "-ldflags=-linkmode=external -extldflags=-fuse-ld=lld"], {"CGO_ENABLED": "1"}),
}


def build(folder, kind):
    """The program, and a stripped copy."""
    flags, environment = BUILDS[kind]
    shutil.copy(PROGRAMS_DIR / "inlined.go", folder)
    if "CGO_ENABLED" in environment:
        (folder / "c.go").write_text(CGO)
    run([need("go"), "build", *flags, "-o", "whole", *(path.name for path in folder.glob("*.go"))], cwd=folder,
        env=os.environ | {"GOCACHE": str(CACHE_DIR / "go"), "CGO_ENABLED": "0", "CC": "gcc"} | environment,
        timeout=300)
    run([need("llvm-objcopy-22"), "--strip-all", folder / "whole", folder / "stripped"])
    return folder / "whole", folder / "stripped"


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build(tmp_path_factory.mktemp("go"), "plain")


def bare(name):
    """The symbol table adds the calling convention, and before Go 1.21 the table leaves type arguments out."""
    return re.sub(r"\[.*\]|\.abi(0|internal)$", "", name).replace("·", ".")


def own_names(functions):
    return {bare(f.source_name) for f in functions if f.file.endswith("inlined.go")}


@pytest.mark.parametrize("kind", BUILDS)
def test_stripping_loses_nothing(kind, plain, tmp_path):
    whole, stripped = plain if kind == "plain" else build(tmp_path, kind)
    survey, original = Survey(stripped), Survey(whole)
    symbols = [line.split(None, 3) for line in run([need("go"), "tool", "nm", "-size", whole]).stdout.splitlines()]
    expected = {int(row[0], 16): (bare(row[3]), int(row[1])) for row in symbols
                if row[2] in "Tt" and re.match(r"(main|os|runtime)\.(?!e?text)", row[-1])}
    assert len(expected) > 900
    assert {vaddr: (bare(survey.at[vaddr].name), survey.at[vaddr].size) for vaddr in expected} == expected

    assert not any(found.at[vaddr].flags & Flag.INLINING_UNKNOWN for found in (survey, original) for vaddr in expected)
    entered = {survey["main.main"].vaddr, survey["main.ranBusy"].vaddr}
    dead = own_names(survey.deletable(entered))
    assert dead == own_names(original.deletable(entered))
    assert {name for name in dead if "init" not in name} == {
        "main.idleCalled", "main.idleCycle", "main.idleHost", "main.idleInlined", "main.(*box).idleMethod",
        "main.clone"}
    assert not survey["main.ranSame"].hosts and not survey["main.ranLog"].hosts, "no instruction of these is left"
    assert not survey["main.ranTraced"].flags & Flag.MAY_BE_INLINED


@pytest.mark.sanitize
def test_damaged_inlining_gives_no_verdict(plain, tmp_path):
    data = plain[1].read_bytes()
    (tmp_path / "damaged").write_bytes(data.replace(b"\0runtime.add\0", b"_runtime.add\0"))
    assert Survey(plain[1]).deletable(set()) and not Survey(tmp_path / "damaged").deletable(set())


def test_reports_on_a_stripped_program(plain, tmp_path):
    need_root()
    whole, stripped = plain
    profctl("record", "--db", tmp_path / "db", "--probe", "--frequency", "999", "--", stripped)
    client = Profctl("--db", tmp_path / "db")
    assert client.json("top")["functions"][0]["name"] == "main.ranBusy"
    [binary] = client.json("deadcode", "--min-watched", "0")["binaries"]
    assert {f["name"] for f in binary["functions"] if f["name"].startswith("main.")} == {
        "main.idleCalled", "main.idleCycle", "main.idleHost", "main.idleInlined", "main.(*box).idleMethod",
        "main.clone"}

    code = [item for block in client.json("annotate", "--function", "main.main")["blocks"]
            for item in block["instructions"]]
    places = run([need("go"), "tool", "addr2line", whole], input="".join(f"{i['address']}\n" for i in code))
    assert [f"{item['file']}:{item['line']}" for item in code] == places.stdout.splitlines()[1::2]

    client.run("export", "--format", "pprof", "--output", tmp_path / "pprof")
    raw = run([need("go"), "tool", "pprof", "-raw", "-symbolize=none", tmp_path / "pprof"]).stdout
    assert re.search(r"main\.ranBusy \S+inlined\.go:4[45]", raw)
