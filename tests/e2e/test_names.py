"""Functions get their names from wherever a distribution keeps them, keep them, and show them as inert text."""
import contextlib
import lzma
import os
import pty
import re
import shutil
import subprocess

import pytest

from support import BUILD_DIR, Profctl, need, run
from support.workload import LIBRARY, OTHER, WORK, WORK_MS, Profile, assert_amount

BUILD_ID = "ab" + "cd" * 19


def objcopy(*arguments):
    run([need("objcopy"), *arguments])


@pytest.fixture
def program(compile_program):
    return compile_program("workload.c", "-g", f"-Wl,--build-id=0x{BUILD_ID}")


@pytest.fixture
def stripped(program, tmp_path):
    objcopy("--strip-all", program, tmp_path / "stripped")
    return tmp_path / "stripped"


def write_debug_file(program, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    objcopy("--only-keep-debug", program, path)
    return path


def assert_bounds_without_names(profile, path):
    """The unwind tables still tell the two functions apart."""
    names = tuple(name for (binary, name), _ in profile.functions.most_common() if binary == str(path))[:2]
    assert not re.search("heavy|light", " ".join(names))
    profile.assert_only(path, names)


@pytest.mark.parametrize("place", ["stripped.debug", ".debug/stripped.debug"])
def test_debug_file_by_debuglink(program, stripped, tmp_path, profile_of, place):
    objcopy(f"--add-gnu-debuglink={write_debug_file(program, tmp_path / place)}", stripped)
    profile_of(stripped, "wait", WORK).assert_only(stripped)


def test_debug_file_by_build_id(program, stripped, tmp_path, profile_of):
    write_debug_file(program, tmp_path / "debug" / ".build-id" / BUILD_ID[:2] / f"{BUILD_ID[2:]}.debug")
    config = f"[symbols]\ndebug_directories = {tmp_path / 'debug'}\n"
    profile_of(stripped, "wait", WORK, config=config).assert_only(stripped)


def test_debug_file_of_another_build_is_ignored(compile_program, program, stripped, tmp_path, profile_of):
    debug_file = write_debug_file(program, tmp_path / "stripped.debug")
    objcopy(f"--add-gnu-debuglink={debug_file}", stripped)
    write_debug_file(compile_program("workload.c", *OTHER), debug_file)
    assert_bounds_without_names(profile_of(stripped, "wait", WORK), stripped)


def test_mini_debug_info(program, stripped, tmp_path, profile_of):
    symbols = write_debug_file(program, tmp_path / "symbols")
    objcopy("--strip-all", "--keep-symbol=heavy", "--keep-symbol=light", symbols)
    symbols.write_bytes(lzma.compress(symbols.read_bytes()))
    objcopy(f"--add-section=.gnu_debugdata={symbols}", stripped)
    profile_of(stripped, "wait", WORK).assert_only(stripped)


def test_stripped_library_has_its_exported_names(compile_program, program, profile_of):
    library = compile_program("library.c", *LIBRARY, "-s")
    profile_of(program, "dlopen", library, "wait", WORK).assert_only(library)


def test_cplusplus_is_demangled(compile_program, program, profile_of):
    library = compile_program("library.cc", *LIBRARY, compiler="g++")
    names = ("engine::Wheel<3>::turn(unsigned long)", "engine::Wheel<1>::turn(unsigned long)")
    profile_of(program, "dlopen", library, "wait", WORK).assert_only(library, names)


def test_stripped_copy_gains_names_from_the_original(program, stripped, attach):
    workload, daemon = attach(stripped, "wait", WORK, "wait exec", program, WORK)
    workload.step()
    assert_bounds_without_names(Profile(daemon), stripped)
    workload.finish()
    profile = Profile(daemon)
    [binary] = profile.at(stripped) + profile.at(program)
    profile.assert_only(binary["path"], work_ms=2 * WORK_MS)


def test_names_outlive_the_binary_and_the_daemon(program, tmp_path, attach):
    copy = shutil.copy(program, tmp_path / "server")
    workload, daemon = attach(copy, "wait", WORK)
    workload.finish()
    daemon.stop()  # no query came first: the last flush has to store the names too
    copy.unlink()
    Profile(Profctl("--db", daemon.db)).assert_only(copy)
    _, restarted = attach(program, "wait", db=daemon.db)
    Profile(restarted, "--pid", workload.pid).assert_only(copy)


@pytest.mark.parametrize("launch", ["before-attach", "after-attach"])
def test_hostile_bytes_are_shown_as_text(program, tmp_path, attach, launch):
    raw, shown = b"\x1b[2J\n\xff\"'); --", "\\x1b[2J\\x0a\\xff\"'); --"
    path = tmp_path / os.fsdecode(b"path" + raw)
    objcopy("--redefine-sym", b"heavy=heavy" + raw, program, path)
    first = () if launch == "before-attach" else (program, "wait exec")
    workload, daemon = attach(*first, path, "comm", b"c" + raw, "" if first else "wait", WORK, "wait")
    workload.step()

    Profile(daemon).assert_only(tmp_path / f"path{shown}", (f"heavy{shown}", "light"))
    [process] = [process for process in daemon.json("processes")["processes"] if process["comm"] == f"c{shown}"]
    assert_amount(process["samples"], WORK_MS)
    for command in (["binaries"], ["processes"], ["top"], ["heatmap", "--pid", workload.pid]):
        text = daemon.run(*command, text=False).stdout.decode()
        assert "\\x1b[2J" in text
        assert not re.search(r"[\x00-\x09\x0b-\x1f]|\[2J\n", text)


def test_a_terminal_gets_no_controls_and_a_file_gets_the_true_name(program, tmp_path):
    raw = "\x9b31m\u202e\u200f"
    path, recording = tmp_path / f"path\x1b[2J{raw}", Profctl("--db", tmp_path / "db")
    objcopy("--redefine-sym", f"heavy=heavy{raw}", program, path)
    recording.run("record", "--frequency", 4000, path, "comm", f"c{raw}", "work", 100)

    def on_terminal(*command):
        ours, theirs = pty.openpty()
        with subprocess.Popen([BUILD_DIR / "profctl", "--db", tmp_path / "db", *command], stdout=theirs, stderr=theirs,
                              env=os.environ | {"NO_COLOR": "1"}), open(ours, "rb", buffering=0) as screen:
            os.close(theirs)
            shown = b""
            with contextlib.suppress(OSError):  # which is how a terminal ends
                while piece := screen.read(65536):
                    shown += piece
        return shown.decode()

    exports = [f"export --force --format {name}" for name in ("symbol-order", "coldcov-list", "llvm-sample", "bolt")]
    for command in (*exports, "top", "top --json", "binaries", "processes", "annotate", "annotate --format dot",
                    "heatmap", "heatmap --format svg", "coverage --state executed", "density", "stacks",
                    "stacks --format folded", "stacks --format svg", "top --by line"):
        shown = on_terminal(*command.split())
        assert "x9b" in shown or command in exports[2:], command  # those name no symbol
        assert not re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200f\u202e]", shown), command
    for command in exports[:2]:
        assert f"heavy{raw}" in recording.run(*command.split()).stdout
