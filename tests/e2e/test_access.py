"""Who may do what on the socket, and that no client and no file spoils things for another user."""
import contextlib
import json
import os
import select
import re
import shutil
import socket
import stat
import tempfile
from pathlib import Path

import pytest
from support import BUILD_DIR, Profctl, need, need_root, run, wait_until
from support.database import db_dump
from support.workload import OTHER, WORK

GROUP, ALICE, BOB, CAROL = 61000, 61001, 61002, 61003
BUILD_ID = "5eed" * 10
WITH_ID = f"-Wl,--build-id=0x{BUILD_ID}"
WANTS_A_FILE = {"method": "top", "params": {"binary": "/no/such/file"}}


@pytest.fixture
def public(cleanup):
    """A folder that everyone can read, with a profctl."""
    need_root()
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="profd-")))
    folder.chmod(0o755)
    shutil.copy(BUILD_DIR / "profctl", folder)
    return folder


@pytest.fixture
def serve(attach, workload, public):
    """serve(config) -> a daemon with samples, whose socket other users can reach."""
    def start(config="", group=GROUP, **settings):
        process, daemon = attach(workload, "wait", WORK, "wait", config=f"[server]\ngroup = {group}\n{config}",
                                 **settings)
        daemon.socket.parent.chmod(0o755)
        process.step()
        return daemon
    return start


@pytest.fixture
def ask_as(public):
    def ask(daemon, *arguments, group=ALICE, extra_groups=(GROUP,), **settings):
        return run([public / "profctl", "--socket", daemon.socket, *arguments], user=ALICE, group=group,
                   extra_groups=extra_groups, cwd=public, **settings)
    return ask


@pytest.fixture
def connect(cleanup):
    """connect(daemon, uid, request, fd) -> a connection that the kernel says is that user's."""
    def open_one(daemon, uid, request=None, fd=None, gid=GROUP):
        client = cleanup.enter_context(socket.socket(socket.AF_UNIX))
        os.setegid(gid)
        os.seteuid(uid)
        try:
            client.connect(str(daemon.socket))
        finally:
            os.seteuid(0)
            os.setegid(0)
        client.settimeout(30)
        if request:
            socket.send_fds(client, [json.dumps({"version": 1} | request).encode() + b"\n"], [fd] if fd else [])
        return client
    return open_one


@pytest.fixture
def stall(connect, cleanup):
    """stall(daemon, uid) -> a connection whose query wants a file, and the socket on which the wish comes."""
    def start(daemon, uid, request=WANTS_A_FILE):
        ours, theirs = socket.socketpair()
        cleanup.enter_context(ours).settimeout(30)
        with theirs:
            return connect(daemon, uid, request, theirs.fileno()), ours
    return start


def reply(client):
    with client.makefile("rb") as lines:
        return json.loads(lines.readline())


def readable(clients):
    poller = select.poll()
    for client in clients:
        poller.register(client, select.POLLIN)
    return len(poller.poll(0))


def test_members_may_query_and_others_get_nothing(serve, ask_as, connect):
    daemon = serve()
    assert "heavy" in ask_as(daemon, "top").stdout
    assert "heavy" in ask_as(daemon, "top", group=GROUP, extra_groups=()).stdout
    assert "heavy" in ask_as(daemon, "top", extra_groups=range(GROUP - 2000, GROUP + 1)).stdout
    assert json.loads(ask_as(daemon, "watch", "--json").stdout)["watches"] == []
    for groups in ((), (0, GROUP + 1)):
        refused = ask_as(daemon, "status", extra_groups=groups, status=1)
        assert not refused.stdout and f"usermod -aG {GROUP}" in refused.stderr

    member = connect(daemon, ALICE)
    for stranger in [connect(daemon, BOB, gid=BOB) for _ in range(300)]:
        assert reply(stranger)["error"]["code"] == "forbidden" and stranger.recv(1) == b""
    member.sendall(b'{"version":1,"method":"status"}\n')
    assert reply(member)["result"]["samples"]


def test_a_missing_group_admits_nobody(serve, ask_as):
    assert "no such group" in ask_as(serve(group="profd-no-such-group"), "status", group=0, status=1).stderr


def test_members_change_nothing_and_have_no_path_opened(serve, ask_as, connect, public, workload):
    daemon = serve()
    program = shutil.copy(workload, public)
    for command in (("import", program), ("merge", program), ("watch", program), ("unwatch", program),
                    ("boost", "--frequency", 9999, "--for", "1m")):
        assert "only root and the daemon's user" in ask_as(daemon, *command, status=1).stderr
    for method, code in (("finish", "forbidden"), ("identify", "usage"), ("sample_evidence", "usage"),
                         ("plan_probes", "usage")):
        assert reply(connect(daemon, ALICE, {"method": method}))["error"]["code"] == code

    def stored():
        """Without the passing of time, which adds idle windows and so new versions of their unit."""
        return [re.sub(r'^(INSERT INTO "merge_unit" VALUES\((?:\d+,){5})\d+(?=,0,)', r"\1", line)
                for line in db_dump(daemon.db) if not any(t in line for t in ("time_window", "accounting", "'idle'"))]
    daemon.run("status")
    before = stored()
    # A copy is recognised by its content, so this would succeed if the daemon opened the path.
    assert "heavy" in ask_as(daemon, "top", "--binary", program).stdout
    for method in ("top", "heatmap", "coverage", "deadcode", "density", "check", "annotate", "stacks"):
        answer = reply(connect(daemon, ALICE, {"method": method, "params": {"binary": program}}))
        assert "error" in answer or answer["result"]["binaries"] == []
    export = {"method": "export", "params": {"format": "pprof", "output": str(public / "out")}}
    assert "error" in reply(connect(daemon, ALICE, export)) and not (public / "out").exists()
    assert stored() == before


def test_state_is_private_under_any_umask(serve):
    daemon = serve(wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    daemon.run("status")
    wait_until(lambda: list(daemon.db.parent.glob("*.binaries/*:*")), "a cached binary")
    files = list(daemon.db.parent.glob("profd.db*"))
    assert {"profd.db", "profd.db-wal", "profd.db-shm", "profd.db.binaries"} <= {path.name for path in files}
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in files} == {0}


@pytest.mark.parametrize("owner, mode, folder_mode, status", [
    (BOB, 0o755, 0o755, 0), (ALICE, 0o700, 0o700, 0), (BOB, 0o711, 0o755, 1), (BOB, 0o755, 0o700, 1)])
def test_code_goes_only_to_those_who_could_read_the_file(attach, workload, public, ask_as, owner, mode, folder_mode,
                                                         status):
    (folder := public / "home").mkdir(folder_mode)
    program = Path(shutil.copy(workload, folder / "app"))
    os.chown(program, owner, owner)
    program.chmod(mode)
    process, daemon = attach(program, "wait", WORK, "wait", config=f"[server]\ngroup = {GROUP}\n")
    daemon.socket.parent.chmod(0o755)
    process.step()
    daemon.run("status")
    wait_until(lambda: list(daemon.db.parent.glob("*.binaries/*:*[0-9a-f]")), "a cached binary")
    question = "annotate", "--binary", "app", "--function", "heavy"
    ask_as(daemon, *question, status=status)
    program.unlink()
    assert ask_as(daemon, *question, status=status).stdout == ("" if status else daemon.run(*question).stdout)


def test_a_restore_without_the_modes_opens_no_code(attach, workload, public, ask_as):
    program, config = Path(shutil.copy(workload, public / "app")), f"[server]\ngroup = {GROUP}\n"
    program.chmod(0o700)
    process, first = attach(program, "wait", WORK, "wait", config=config)
    process.step()
    first.run("status")
    for copy in wait_until(lambda: list(first.db.parent.glob("*.binaries/*:*[0-9a-f]")), "a cached binary"):
        copy.chmod(0o644)
    first.socket.parent.chmod(0o755)
    assert "may not read" in ask_as(first, "annotate", "--binary", "app", "--function", "heavy", status=1).stderr


def test_code_is_closed_once_its_file_is_seen_to_be_private(attach, workload, public, ask_as):
    program, config = Path(shutil.copy(workload, public / "app")), f"[server]\ngroup = {GROUP}\n"
    process, first = attach(program, "wait", WORK, "wait", config=config)
    process.step()
    first.run("status")
    wait_until(lambda: list(first.db.parent.glob("*.binaries/*:*[0-9a-f]")), "a cached binary")
    first.stop()
    os.chown(program, BOB, BOB)
    program.chmod(0o700)
    process, second = attach(program, "wait", WORK, "wait", config=config, db=first.db)
    process.step()
    second.socket.parent.chmod(0o755)
    assert "may not read" in ask_as(second, "annotate", "--binary", "app", "--function", "heavy", status=1).stderr


def test_stalled_clients_leave_slots_for_others(serve, stall, connect):
    daemon = serve("worker_timeout = 1d")
    wishes = [stall(daemon, ALICE)[1] for _ in range(6)]
    wait_until(lambda: readable(wishes) == 2, "two workers")
    assert "result" in reply(connect(daemon, BOB, {"method": "status"}))
    wishes += [stall(daemon, BOB)[1] for _ in range(6)]
    wait_until(lambda: readable(wishes) == 3, "a third worker")
    late = connect(daemon, CAROL, {"method": "top"})
    assert daemon.json("status")["samples"]
    assert readable(wishes) == 3 and not readable([late])
    # The newcomer waits for this turn and the next, not for all nine that came before it.
    for _ in range(5):
        wait_until(lambda: readable(wishes) == 3 or readable([late]), "the next worker")
        if not readable([late]):
            wishes.remove(first := next(wish for wish in wishes if readable([wish])))
            first.close()
    assert "result" in reply(late)


def test_nobody_can_take_all_connections(serve, stall, connect):
    daemon = serve("worker_timeout = 1d")
    quiet = connect(daemon, CAROL)
    idle = [connect(daemon, ALICE) for _ in range(200)]
    wait_until(lambda: readable(idle) == 200 - 128, "the oldest to be displaced")
    assert reply(idle[0])["error"]["code"] == "busy"
    for client in idle:
        client.close()
    for uid in (ALICE, BOB, CAROL + 1, CAROL + 2):
        for _ in range(128):
            with contextlib.suppress(BrokenPipeError):
                stall(daemon, uid)
    assert daemon.json("status")["samples"]
    quiet.sendall(b"nonsense\n")
    assert reply(quiet)["error"]["code"] == "usage"


def test_patience_for_files_ends(serve, stall, connect, cleanup):
    daemon = serve("worker_timeout = 12s")
    reading, writing = (cleanup.enter_context(open(fd, mode, 0)) for fd, mode in zip(os.pipe(), ("rb", "wb")))
    full, _ = map(cleanup.enter_context, socket.socketpair())
    for fd in (writing.fileno(), full.fileno()):
        os.set_blocking(fd, False)
        with contextlib.suppress(BlockingIOError):
            while os.write(fd, bytes(4096)):
                pass
        os.set_blocking(fd, True)
    assert reply(connect(daemon, ALICE, WANTS_A_FILE, reading.fileno()))["error"]["code"] == "not-found"
    clients = [stall(daemon, ALICE)[0], connect(daemon, ALICE, WANTS_A_FILE, full.fileno())]
    exporting, wishes = stall(daemon, BOB, {"method": "export", "params": {"format": "pprof"}})
    while reply(wishes)["want"] != "output":
        wishes.sendall(b"{}\n")
    socket.send_fds(wishes, [b"{}\n"], [writing.fileno()])
    for client in [*clients, exporting]:
        assert "client took too long" in reply(client)["error"]["message"]


def test_unread_replies_are_bounded(attach, compile_program, connect, public):
    source = public / "many.c"
    source.write_text("".join(f"int f{n}_{'x' * 2000}(void) {{ return {n}; }}\n" for n in range(500)))
    program = compile_program("workload.c", str(source))
    process, daemon = attach(program, "wait work 50 wait", config="[server]\nworker_memory = 56M")
    process.step()
    request, waiting = {"method": "coverage", "params": {"binary": str(program)}}, []
    while len(waiting) < 10:
        waiting.append(connect(daemon, 0, request))
        if b'"busy"' in waiting[-1].recv(100, socket.MSG_PEEK):
            break
    assert 2 <= len(waiting) <= 4 and daemon.json("status")["samples"]
    assert all("result" in reply(client) for client in waiting[:-1])
    assert "result" in reply(connect(daemon, 0, request))


@pytest.fixture
def copy_for(compile_program, tmp_path):
    """copy_for(name, uid, *objcopy_flags) -> that user's copy of one build."""
    need_root()

    def copy(name, uid, *flags):
        run([need("objcopy"), *flags, compile_program("workload.c", "-g", WITH_ID), tmp_path / name])
        os.chown(tmp_path / name, uid, uid)
        return tmp_path / name
    return copy


def names(source, path):
    return {f["name"] for f in source.json("coverage", "--binary", path)["binaries"][0]["functions"]}


LIE = "--redefine-sym=heavy=forged"


@pytest.mark.parametrize("owner, liar_first, by_debug_file",
                         [(0, True, False), (0, False, True), (BOB, True, True), (BOB, False, False)])
def test_another_users_symbols_do_not_rename(copy_for, attach, owner, liar_first, by_debug_file):
    honest, liar = copy_for("honest", owner), copy_for("lies", ALICE, LIE)
    if by_debug_file:
        liar = copy_for("liar", ALICE, "--strip-all", f"--add-gnu-debuglink={liar}")
    first, second = (liar, honest) if liar_first else (honest, liar)
    process, daemon = attach(first, "wait work 30 wait exec", second, "work 30 wait")
    for _ in range(2):
        process.step()
        daemon.run("status")
    assert names(daemon, honest) & {"heavy", "forged"} == {"heavy"}
    assert "ambiguous" in daemon.run("top", "--binary", BUILD_ID, status=1).stderr


def test_a_liar_does_not_name_roots_stripped_file(copy_for, attach):
    honest, liar = copy_for("honest", 0, "--strip-all"), copy_for("liar", ALICE, LIE)
    process, daemon = attach(liar, "wait work 30 wait exec", honest, "work 30 wait")
    for _ in range(2):
        process.step()
        daemon.run("status")
    assert "forged" in names(daemon, liar) - names(daemon, honest)


def test_roots_file_takes_over_from_a_users_copy(copy_for, attach):
    honest, copy = copy_for("honest", 0), copy_for("copy", ALICE, "--strip-debug")
    process, daemon = attach(copy, "wait work 20 wait fork [ exec", honest, "work 200 ] join wait work 200 wait")
    for _ in range(3):
        process.step()
        daemon.run("status")
    assert [b["path"] for b in daemon.json("binaries")["binaries"] if b["build_id"] == BUILD_ID] == [str(honest)]
    daemon.stop()
    assert [path.read_bytes() for path in daemon.db.parent.glob(f"*.binaries/{BUILD_ID}*")] == [honest.read_bytes()]


def test_an_import_keeps_a_liar_apart(copy_for, tmp_path):
    liar, honest, source = copy_for("liar", ALICE, LIE), copy_for("honest", BOB), Profctl("--db", tmp_path / "db")
    for path in (liar, honest):
        source.run("import", path)
    assert names(source, honest) & {"heavy", "forged"} == {"heavy"}

    source = Profctl("--db", tmp_path / "other.db")
    stripped = copy_for("stripped", 0, "--strip-all", f"--add-gnu-debuglink={liar}")
    source.run("import", stripped)
    assert "forged" not in names(source, stripped)


def test_a_watched_liar_changes_no_verdict(copy_for, compile_program, attach, tmp_path):
    honest = copy_for("honest", 0)
    other_code = Path(shutil.copy(compile_program("workload.c", WITH_ID, *OTHER), tmp_path / BUILD_ID[:12]))
    process, daemon = attach(other_code, "wait work 30 wait")

    def verdicts():
        return {f["name"]: f["state"] for f in daemon.json("coverage", "--binary", honest)["binaries"][0]["functions"]}
    daemon.run("watch", honest)
    run([honest, "comm", "idle"])
    wait_until(lambda: verdicts()["main"] == "executed", "the probes to report")
    before = verdicts()
    process.step()
    for name in (BUILD_ID, BUILD_ID[:12]):
        assert "ambiguous" in daemon.run("top", "--binary", name, status=1).stderr
    liar = copy_for("liar", ALICE, LIE)
    daemon.run("watch", liar)
    run([liar, "work", 1])
    bare = copy_for("bare", BOB, "--strip-all")
    daemon.run("watch", bare)
    run([bare, "comm", "idle"])
    assert verdicts() == before and before["heavy"] == "never-entered"


def test_a_daemon_whose_real_user_differs_is_wholly_its_effective_user(attach, workload):
    need_root()
    process, daemon = attach(workload, "wait work 50 wait", wrapper=[need("setpriv"), "--ruid", ALICE])
    process.step()
    assert "Uid:\t0\t0\t0\t0\n" in Path(f"/proc/{daemon.process.pid}/status").read_text()
    assert daemon.json("top")["functions"][0]["name"] == "heavy"
