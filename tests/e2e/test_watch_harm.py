"""A watch changes nothing for those who read, debug or write the file, and gives way to a program that it kills."""
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import llvm_tool, need, need_root, profctl, run, wait_until
from support.watching import STEPS, assert_ran, dead_steps, observed, wait_for_watches

LIBRARY = "-DLIBRARY", "-shared", "-fPIC"
# Holds the file in the way that its second argument says, and hashes a private mapping of it at each line of input.
READER = """
import hashlib, mmap, sys
file = open(sys.argv[1], "rb", buffering=0)
view = file.read() if sys.argv[2] == "stream" else mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
for line in sys.stdin:
    print(hashlib.sha256(view).hexdigest(), flush=True)
"""


class Reader:
    def __init__(self, spawn, path, how="map"):
        self.process = spawn([sys.executable, "-c", READER, path, how], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.first = self.digest()

    def digest(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        return self.process.stdout.readline()


def true_digest(spawn, path, tmp_path):
    return Reader(spawn, shutil.copy(path, tmp_path / "unwatched")).first


@pytest.mark.parametrize("flags", [(), LIBRARY], ids=["program", "library"])
def test_tools_get_the_true_bytes_and_the_watch_goes_on(build, serve, blind_daemon, tmp_path, flags):
    file, daemon = build("file", *flags), blind_daemon()
    with file.open("ab") as end:
        end.write(bytes(100000))  # git maps only large files

    def read():
        run([llvm_tool("llvm-strip"), file, "-o", tmp_path / "stripped"])
        return (tmp_path / "stripped").read_bytes(), run([need("git"), "hash-object", file]).stdout

    before = read()
    daemon.run("watch", file)
    server = serve(build() if flags else file)
    server.ask(f"load {file} step_10" if flags else "run 10 10 1")
    assert observed(daemon, file)["blind_ns"] == 0, "neither a start nor the loader is a reader"
    assert read() == before
    wait_for_watches(daemon, "armed")
    server.ask(f"load {file} step_11" if flags else "run 11 11 1")
    assert dead_steps(daemon, file) == STEPS - {10, 11}
    seen = observed(daemon, file)
    assert seen["blind_ns"] == seen["blind"]["reader_ns"] > 0 and not seen["restart"]


def test_valgrind_runs_a_watched_program(build, blind_daemon):
    app, daemon = build("app", "-gdwarf-4"), blind_daemon()
    expected = run([app], input="run 10 99 1\n").stdout
    daemon.run("watch", app)
    assert run([need("valgrind"), "--tool=none", app], input="run 10 99 1\n").stdout == expected
    wait_for_watches(daemon, "armed")


@pytest.mark.parametrize("from_copy", [False, True], ids=["its own file", "symbols from a copy"])
@pytest.mark.parametrize("back_end", ["links", "tracefs"])
def test_a_debugger_stops_at_its_breakpoint_and_leaves_the_service_whole(build, serve, blind_daemon, spawn, from_copy,
                                                                         back_end, monkeypatch):
    monkeypatch.setenv("PROFD_PROBES", back_end)
    app, daemon = build(), blind_daemon()
    symbols = ["-iex", "set exec-file-mismatch off", shutil.copy(app, app.with_name("kept"))] if from_copy else []
    daemon.run("watch", app)
    server = serve(app)
    gdb = spawn([need("gdb"), "-q", "-nx", *symbols, "-p", server.process.pid], stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if from_copy and back_end == "tracefs":  # nothing can hold this debugger until the definitions are deleted
        wait_for_watches(daemon, "paused")
    print("break step_20\nbreak step_30\necho set\\n\ncontinue", file=gdb.stdin, flush=True)
    while not gdb.stdout.readline().endswith("set\n"):
        pass
    (watch,) = daemon.json("watch")["watches"]
    assert watch["state"] == "paused" and "gdb" in watch["problem"]
    print("run 20 20 1", file=server.process.stdin, flush=True)
    assert "Breakpoint 1, step_20" in gdb.communicate("detach\n", timeout=60)[0]
    server.process.stdout.readline()
    wait_for_watches(daemon, "armed")
    server.step(30)
    assert_ran(daemon, app, {30})
    server.finish()


@pytest.mark.parametrize("first", [True, False], ids=["before the watch", "during it"])
def test_no_probe_is_set_while_a_reader_has_the_file_mapped(build, blind_daemon, spawn, tmp_path, first):
    app, daemon = build(), blind_daemon()
    expected = true_digest(spawn, app, tmp_path)
    reader = first and Reader(spawn, app)
    daemon.run("watch", app)
    reader = reader or Reader(spawn, app)
    assert f"PID {reader.process.pid}" in daemon.run("watch").stdout
    assert reader.first == reader.digest() == expected
    reader.process.communicate()
    wait_for_watches(daemon, "armed")


def test_no_probe_is_set_while_a_reader_from_before_the_watch_has_yet_to_map(build, blind_daemon, spawn):
    app, daemon = build(), blind_daemon()
    with app.open("rb") as file:
        reader = spawn(["sleep", "600"], stdin=file)
    assert f"PID {reader.pid}" in daemon.run("watch", app).stdout
    reader.kill()
    wait_for_watches(daemon, "armed")


def test_a_tool_gets_the_true_bytes_of_a_library_that_it_runs(build, blind_daemon, tmp_path):
    library, daemon = build("libsteps.so.1", *LIBRARY), blind_daemon()
    link = library.with_name("link.so")
    link.symlink_to(library)

    def read(*words):
        run(["env", f"LD_PRELOAD={library}", llvm_tool("llvm-objcopy"), *words, tmp_path / "copy"])
        return (tmp_path / "copy").read_bytes()

    (tmp_path / "arguments").write_text(str(link))
    before = read(link)
    daemon.run("watch", library)
    for words in link, f"@{tmp_path}/arguments":
        wait_for_watches(daemon, "armed")
        assert read(words) == before


def test_a_backup_that_keeps_the_file_open_does_not_keep_it_blind(build, blind_daemon, spawn):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", app)
    run(["tar", "cf", app.with_name("backup.tar"), app])
    assert observed(daemon, app)["blind_ns"] == 0, "tar maps nothing, so the probes stay"
    Reader(spawn, app, "stream")
    wait_for_watches(daemon, "armed")


def test_a_start_waits_for_a_brief_reader_and_is_unseen_after_a_long_one(build, blind_daemon, spawn):
    app, daemon = build(), blind_daemon(config="[watch]\nhold = 1m\n")
    daemon.run("watch", app)
    app.read_bytes()
    run([app], input="run 10 10 1\n")
    assert dead_steps(daemon, app) == STEPS - {10}

    reader = Reader(spawn, app)
    run([app], input="run 20 20 1\n")
    reader.process.communicate()
    wait_for_watches(daemon, "armed")
    assert observed(daemon, app)["restart"]["cause"] == "unseen_start" and not dead_steps(daemon, app)


def test_a_reader_in_another_container_of_the_layer_gets_the_true_bytes(container, blind_daemon, spawn, tmp_path):
    (_, path), (_, other_path), daemon = container("first"), container("second"), blind_daemon()
    expected = true_digest(spawn, path, tmp_path)
    daemon.run("watch", path)
    for view in path, other_path, tmp_path / "layer" / "app":
        reader = Reader(spawn, view)
        assert reader.first == expected
        reader.process.communicate()
        wait_for_watches(daemon, "armed")


def test_truncate_works(build, blind_daemon):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", app)
    run(["truncate", "--size", 0, app])
    wait_for_watches(daemon, "failed")


def test_a_host_that_cannot_protect_readers_needs_the_flag(build, blind_daemon):
    wrapper = ["setpriv", "--bounding-set=-sys_admin"]
    app, daemon = build(), blind_daemon(wrapper=wrapper)
    refusal = daemon.run("watch", app, status=1).stderr
    assert all(words in refusal for words in ("cannot watch", "CAP_SYS_ADMIN", "--unprotected"))
    assert not daemon.json("watch", app, "--unprotected")["watches"][0]["protected"]
    daemon.stop()
    wait_for_watches(blind_daemon(wrapper=wrapper, db=daemon.db), "armed")


def test_a_frozen_daemon_leaves_no_probe_and_holds_nobody(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", app)
    server = serve(app)
    tasks = [task.name for task in Path(f"/proc/{daemon.process.pid}/task").iterdir()]
    freeze = "import ctypes, sys; p = ctypes.CDLL(None).ptrace; [(p(0x4206, int(t), 0, 0), p(0x4207, int(t), 0, 0)) "
    with subprocess.Popen([sys.executable, "-c", freeze + "for t in sys.argv[1:]]; print(flush=True); input()", *tasks],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as debugger:
        debugger.stdout.readline()
        assert run([app]).stdout == "ready\n"
        wait_until(lambda: not server.patched_bytes(), "the probes to go")
        debugger.communicate(b"\n")
    assert daemon.process.wait() == -signal.SIGKILL


@pytest.fixture
def fragile(compile_program, tmp_path):
    need_root()
    return Path(shutil.copy(compile_program("fragile.c", "-g"), tmp_path))


@pytest.mark.parametrize("arguments, words", [(["copy"], "SIGTRAP"), (["copy", "fork"], "SIGTRAP"),
                                              (["check"], "aborted at start-up")])
def test_a_program_that_the_probes_kill_suspends_its_watch(fragile, blind_daemon, arguments, words):
    first = blind_daemon()
    first.run("watch", fragile)
    assert run([fragile, *arguments], status=None).stdout == ""
    wait_until(lambda: "suspended" in first.log, "the suspension")
    assert run([fragile, *arguments]).stdout == "ready\n"
    assert words in first.log and words in " ".join(first.run("status").stdout.split())
    assert 'state="suspended"' in first.run("status", "--format", "prometheus").stdout

    first.stop()
    second = blind_daemon(db=first.db)
    os.rename(shutil.copy(fragile, fragile.with_name("next")), fragile)
    assert run([fragile, *arguments]).stdout == "ready\n"
    assert "--resume" in second.run("watch", fragile, status=1).stderr
    assert observed(second, fragile)["restart"]["cause"] == "suspended"
    assert second.json("watch", fragile, "--resume")["watches"][0]["state"] == "armed"


def test_a_programs_own_business_suspends_nothing(fragile, spawn, blind_daemon):
    daemon = blind_daemon()
    daemon.run("watch", fragile)
    run([fragile])
    run([fragile, "abort"], status=-signal.SIGABRT)
    for _ in range(2):
        stuck = spawn([fragile], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stuck.stdout.readline()
        stuck.send_signal(signal.SIGABRT)
        stuck.wait()
    for mode in "trap", "keep":
        assert spawn([fragile, mode], stdin=subprocess.PIPE, stdout=subprocess.PIPE).stdout.readline() == b"ready\n"
    wait_for_watches(daemon, "armed")
    assert observed(daemon, fragile)["blind_ns"] == 0


def test_a_running_process_that_has_moved_its_code_is_a_refusal(fragile, spawn, blind_daemon):
    daemon = blind_daemon()
    process = spawn([fragile, "copy"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    assert f"PID {process.pid} has moved its code" in daemon.run("watch", fragile, status=1).stderr
    assert run([fragile, "copy"]).stdout == "ready\n"
    assert daemon.json("watch", fragile, "--resume")["watches"][0]["state"] == "armed"


def test_a_recording_says_why_its_program_died(fragile, tmp_path):
    result = profctl("record", "--db", tmp_path / "recording.db", "--probe", "--", fragile, "copy", status=1)
    assert "copies its own code" in result.stderr
