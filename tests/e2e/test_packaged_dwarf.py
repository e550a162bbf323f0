"""profd and profctl find the parts of DWARF that lie outside a binary, and say when they lack the memory for it."""
import json
import os
import shutil

import pytest

from support import BUILD_DIR, Profctl, need, need_root, run, wait_until
from support.workload import WORK

NOW = ("deadcode", "--min-watched", "0")
SOURCE = """#include <stdio.h>
void inlined(int n) { printf("%d %d\\n", n, n * n); puts("inlined"); }
void unused(int n) { printf("%d\\n", n); puts("unused"); }
int main(int n, char **v) { inlined(n); }
"""


def build(folder, *flags):
    (folder / "out").mkdir(parents=True)
    (folder / "app.c").write_text(SOURCE)
    run([need("gcc"), "-O2", "-g", *flags, "../app.c", "-o", "app"], cwd=folder / "out")
    return folder / "out/app"


def watched(program):
    need_root()
    ctl = Profctl("--db", program.parent / "db")
    ctl.run("record", "--probe", "--", program)
    return ctl


def dead(ctl, *arguments):
    (binary,) = ctl.json(*NOW, *arguments)["binaries"]
    return {(function["name"], function["file"]) for function in binary["functions"]}


@pytest.mark.parametrize("kind", ["common", "split"])
def test_a_watch_has_the_verdicts_of_the_plain_build(build_dir, tmp_path, kind):
    program = build(tmp_path, "-gsplit-dwarf" if kind == "split" else "-gdwarf-4")
    part = program.parent / "app.dwo"
    if kind == "common":
        # As Fedora has it: the name is relative to the debug file, which is found through a link.
        debug, part = tmp_path / "debug/bin/app.debug", tmp_path / "debug/.dwz/package"
        for folder in debug.parent, part.parent:
            folder.mkdir(parents=True)
        run([need("objcopy"), "--only-keep-debug", program, debug])
        run([need("dwz"), "-r", "-m", part, debug, shutil.copy(debug, debug.parent / "twin")])
        run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program])
        (program.parent / "app.debug").symlink_to(debug)
    assert dead(watched(program)) == {("unused", str(tmp_path / "app.c"))}

    # A stranger's file is not believed.
    os.chown(part, 12345, 12345)
    for file in program.parent.glob("db*"):
        file.unlink()
    assert not dead(watched(program))


def test_old_paths_still_name_a_file(build_dir, tmp_path):
    ctl = watched(build(tmp_path))
    for pattern in f"{tmp_path}/out/../app.c", "../app.c", "./out/../*.c":
        assert not dead(ctl, "--ignore", write(tmp_path / "keep", pattern))
    earlier = ctl.run(*NOW, "--json").stdout.replace("/app.c", "/out/../app.c")
    (binary,) = ctl.json(*NOW, "--baseline", write(tmp_path / "baseline", earlier))["binaries"]
    assert binary["changes"] == {"new": 0, "revived": [], "undecided": [], "gone": []}
    assert json.loads(earlier)["binaries"][0]["functions"][0]["file"].endswith("/out/../app.c")


def write(path, text):
    path.write_text(text)
    return path


def test_the_cache_keeps_the_common_file(compile_program, attach, tmp_path):
    program, twin = (shutil.copy(compile_program("workload.c", "-gdwarf-4"), tmp_path / name) for name in "ab")
    run([need("dwz"), "-m", tmp_path / "common", program, twin])
    process, daemon = attach(program, "wait", WORK, "wait")
    process.step()
    daemon.run("status")
    (common,) = wait_until(lambda: list(daemon.db.parent.glob("*.binaries/*.common")), "a cached common file")
    wait_until(common.with_suffix("").exists, "a cached binary")
    for file in program, tmp_path / "common":
        file.unlink()
    result = daemon.run("export", "--binary", "a", "--format", "llvm-sample", "--output", tmp_path / "profile")
    assert "dwz" not in result.stderr and "heavy:" in (tmp_path / "profile").read_text()
    common.unlink()
    assert "dwz common file" in daemon.run("export", "--binary", "a", "--format", "llvm-sample", "--output",
                                           tmp_path / "profile", status=1).stderr


def test_a_lack_of_memory_is_no_lack_of_dwarf(compile_program, attach, tmp_path):
    program, strings = tmp_path / "app", tmp_path / "strings"
    run([need("objcopy"), f"--dump-section=.debug_str={strings}", compile_program("workload.c", "-g"), program])
    os.truncate(strings, 80 << 20)
    run(["objcopy", f"--update-section=.debug_str={strings}", program])
    run(["objcopy", "--compress-debug-sections=zstd", program])
    strings.unlink()
    process, daemon = attach(program, "wait", WORK, "wait", config="[server]\nworker_memory = 64M\n")
    process.step()
    for command in ("annotate", "--function", "heavy"), ("watch", program):
        assert "raise worker_memory" in daemon.run(*command, status=1).stderr
    daemon.stop()
    limited = run(["prlimit", f"--data={60 << 20}", BUILD_DIR / "profctl", "--db", daemon.db, "annotate", "--function",
                   "heavy"], status=1)
    assert "over 60 MiB of memory" in limited.stderr and "ulimit" in limited.stderr
