"""`profctl watch` and `record --probe`: what is armed when, and that no time counts in which it was not."""
import os

import pytest
from support import BUILD_DIR, Profctl, need_root, profctl, run, wait_until
from support.database import db_rows
from support.watching import (ARMED, ENDED, FORGOTTEN, OFF, OVER_EXEC_RATE, OVER_MEMORY, OVER_TRAP_RATE, READER,
                              STEPS, UNSEEN_START, assert_ran, periods, states, steps, wait_for_watches)


@pytest.mark.sanitize
def test_forking_server_from_watch_to_unwatch(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon()
    (watch,) = daemon.json("watch", app)["watches"]
    assert watch["armed"] > len(STEPS) and not watch["needs_restart"]
    assert [loaded for *_, loaded in periods(daemon)] == [0], "profd's own mapping is no watched time"

    server = serve(app)
    server.step(10)
    server.ask("fork 11")
    server.ask("fork 99")
    assert_ran(daemon, app, {10, 11, 99})
    assert states(daemon, app)["main"] == states(daemon, app)["_start"] == "executed"
    assert str(app) in daemon.run("status").stdout and server.patched_bytes()

    daemon.run("unwatch", "./app", cwd=app.parent)
    assert not server.patched_bytes() and daemon.json("status")["watches"] == []
    assert periods(daemon)[-1][0] == OFF
    assert "is not watched" in daemon.run("unwatch", app, status=1).stderr


def test_library_that_is_loaded_later(build, serve, blind_daemon):
    library, daemon = build("plugin.so", "-DLIBRARY", "-shared", "-fPIC"), blind_daemon()
    server = serve(build())
    daemon.run("watch", library)
    assert not steps(daemon, library, "never-entered")
    server.ask(f"load {library} step_42")
    assert_ran(daemon, library, {42})


@pytest.mark.parametrize("deploy", ["rename", "symlink"])
def test_deploy_arms_the_new_build_and_keeps_the_old_while_it_runs(build, serve, blind_daemon, tmp_path, deploy):
    first, second, daemon = build("v1/app"), build("v2/app", "-DVERSION=2"), blind_daemon()
    (tmp_path / "current").symlink_to("v1")
    app = tmp_path / "current" / "app"
    daemon.run("watch", app)
    old = serve(app)
    if deploy == "rename":
        second.rename(first)
    else:
        (tmp_path / "next").symlink_to("v2")
        (tmp_path / "next").rename(tmp_path / "current")
    wait_for_watches(daemon, "armed", "armed")
    serve(app).step(20)
    old.step(10)
    old.finish()
    wait_for_watches(daemon, "armed")

    (old_id,), (new_id,) = db_rows(daemon.db, "SELECT build_id FROM binary JOIN survey ON binary_id = id ORDER BY id")
    assert_ran(daemon, old_id, {10})
    assert_ran(daemon, new_id, {20})
    if deploy == "rename":
        assert [binary["build_id"] for binary in daemon.json("coverage")["binaries"]] == [new_id]


def test_same_build_under_a_new_inode_continues_its_evidence(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", app)
    old = serve(app)
    build("next").rename(app)
    wait_for_watches(daemon, "armed", "armed")
    serve(app).step(20)
    old.step(10)
    assert_ran(daemon, app, {10, 20})
    assert [state for state, *_ in periods(daemon)] == [ARMED, ARMED]


def test_overwrite_in_place_never_meets_the_old_probes(build, serve, blind_daemon):
    app, second, daemon = build(), build("second", "-DVERSION=2"), blind_daemon()
    expected = run([second], input="run 10 99 3\n").stdout
    daemon.run("watch", app)
    run(["cp", second, app])
    assert run([app], input="run 10 99 3\n").stdout == expected
    assert "changed in place" in daemon.log
    wait_for_watches(daemon, "armed")
    assert [state for state, *_ in periods(daemon)[:3]] == [ARMED, READER, ENDED]
    assert len(db_rows(daemon.db, "SELECT * FROM survey")) == 2


def test_overwrite_is_noticed_without_a_gate_or_a_lease(build, blind_daemon):
    app, second = build(), build("second", "-DVERSION=2")
    os.chown(app, 12345, 12345)
    daemon = blind_daemon(wrapper=["setpriv", "--bounding-set=-lease,-sys_admin"])
    daemon.run("watch", app, "--unprotected")
    run(["cp", second, app])
    wait_until(lambda: "changed in place" in daemon.log)
    wait_for_watches(daemon, "armed")


def test_watch_survives_a_restart_and_the_gap_does_not_count(build, serve, blind_daemon):
    app, first = build(), blind_daemon()
    first.run("watch", app)
    server = serve(app)
    server.step(10)
    first.stop()
    assert not server.patched_bytes()
    before = periods(first)
    assert_ran(Profctl("--db", first.db), app, {10})

    second = blind_daemon(db=first.db)
    server.step(11)
    assert_ran(second, app, {10, 11})
    after = periods(second)
    assert after[:-1] == before and after[-1][1] > before[-1][2]


def test_killing_the_daemon_under_load_harms_nothing(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(flush_interval="50ms")
    commands = [f"run 10 {last} 3000" for last in range(10, 80)]
    expected = [int(line) for line in run([app], input="\n".join(commands) + "\n").stdout.split()[1:]]
    daemon.run("watch", app)
    server = serve(app)
    answers = [server.ask(command) for command in commands[:20]]
    daemon.run("status")
    print(*commands[20:], sep="\n", file=server.process.stdin, flush=True)
    daemon.kill()
    answers += [int(server.process.stdout.readline()) for _ in commands[20:]]
    assert answers == expected
    wait_until(lambda: not server.patched_bytes(), "every probe to go", 30)

    # The steps first ran in order, so what was stored must be the whole of some beginning.
    ran = steps(Profctl("--db", daemon.db), app, "executed")
    assert ran == set(range(10, max(ran) + 1)) and max(ran) >= 29
    periods(daemon)


def test_memory_budget_backs_off_and_recovers(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config="[watch]\nmemory = 64K\nretry = 100ms\n")
    daemon.run("watch", app)
    servers = [serve(app) for _ in range(7)]
    wait_for_watches(daemon, "over-memory")
    assert not servers[0].patched_bytes() and "[watch] memory" in daemon.log
    assert "[watch] memory" in " ".join(daemon.run("status").stdout.split())
    for server in servers[1:]:
        server.finish()
    wait_for_watches(daemon, "armed")
    assert [state for state, *_ in periods(daemon)] == [ARMED, OVER_MEMORY, UNSEEN_START]


def test_exec_rate_budget_backs_off(build, blind_daemon):
    app, daemon = build(), blind_daemon(config="[watch]\nexec_rate = 1\n")
    daemon.run("watch", app)
    for _ in range(8):
        run([app])
    wait_for_watches(daemon, "over-exec-rate")
    assert "exec_rate" in daemon.log and periods(daemon)[-1][0] == OVER_EXEC_RATE


def test_start_up_that_a_back_off_cut_short_settles_nothing(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon(config="[watch]\ntrap_rate = 1\nretry = 100ms\n")
    daemon.run("watch", app)
    server = serve(app)
    server.ask("run 10 89 2")
    wait_until(lambda: [state for state, *_ in periods(daemon)] == [ARMED, OVER_TRAP_RATE, UNSEEN_START], "a retry", 20)
    assert "trap_rate" in daemon.log and not steps(daemon, app, "never-entered")
    server.finish()
    serve(app)
    assert_ran(daemon, app, range(10, 90))


def test_file_with_nothing_left_to_probe_is_still_watched(compile_program, blind_daemon, tmp_path):
    need_root()
    (tmp_path / "empty.c").write_text("int main(void) { return 0; }")
    app, first = compile_program(tmp_path / "empty.c"), blind_daemon()
    first.run("watch", app)
    run([app])
    first.stop()
    (watch,) = blind_daemon(db=first.db).json("watch")["watches"]
    assert (watch["state"], watch["armed"]) == ("armed", 0)


def test_rearm_starts_afresh(build, serve, blind_daemon):
    app, daemon = build(), blind_daemon()
    daemon.run("watch", app)
    server = serve(app)
    server.step(10)
    server.finish()
    assert daemon.json("watch", app)["watches"][0]["known"]
    assert not daemon.json("watch", app, "--rearm")["watches"][0]["known"]
    serve(app).step(11)
    assert_ran(daemon, app, {11})
    assert [state for state, *_ in periods(daemon)] == [ARMED, FORGOTTEN, ARMED]


def test_what_samples_have_shown_needs_no_probe(build, serve, start_daemon):
    app = build()
    server = serve(app)
    daemon = start_daemon("--pid", server.process.pid)
    server.ask("run 10 10 2000000")
    assert daemon.json("watch", app)["watches"][0]["known"]


def test_configured_paths_are_armed_at_start_or_when_they_appear(build, serve, blind_daemon, tmp_path):
    app, later = build(), tmp_path / "later"
    daemon = blind_daemon(config=f"[watch]\npaths = {app} {later}\n")
    assert [row["state"] for row in daemon.json("status")["watches"]] == ["armed", "failed"]
    build("next", "-DVERSION=2").rename(later)
    wait_for_watches(daemon, "armed", "armed")
    assert "[watch] paths" in daemon.run("unwatch", app).stderr


def test_path_that_the_daemon_sees_otherwise_is_armed_but_not_followed(build, blind_daemon):
    app, daemon = build(), blind_daemon()
    result = run(["sh", "-c", 'exec "$@" <"$0"', app, BUILD_DIR / "profctl", "--socket", daemon.socket, "watch",
                  "/proc/self/fd/0"])
    assert " armed, " in result.stdout and "does not find this file" in result.stderr
    assert db_rows(daemon.db, "SELECT * FROM watch") == []


def test_refusals_name_their_cause(build, blind_daemon, tmp_path):
    app, daemon = build(), blind_daemon()
    code = app.read_bytes()
    for content, cause in [(b"#!/bin/sh\n", "script"), (b"", "not an ELF"),
                           (code[:18] + b"\x15\0" + code[20:], "another architecture")]:
        (tmp_path / "file").write_bytes(content)
        assert cause in daemon.run("watch", tmp_path / "file", status=1).stderr
    for name in "profd", "profd-worker", "profctl":
        assert "part of profd" in daemon.run("watch", BUILD_DIR / name, status=1).stderr
    with app.open("ab"):
        assert "open for writing" in daemon.run("watch", app, status=1).stderr
    assert daemon.json("watch")["watches"] == []

    powerless = blind_daemon(wrapper=["setpriv", "--bounding-set=-bpf,-sys_admin"])
    assert "CAP_BPF" in powerless.run("watch", app, status=1).stderr


@pytest.mark.sanitize
def test_record_probes_a_command_from_its_exec(build, tmp_path):
    app, database = build(), tmp_path / "recording.db"
    plain = run([app], input="run 10 12 1\n").stdout
    result = profctl("record", "--db", database, "--probe", "--", "app", input="run 10 12 1\n",
                     env=os.environ | {"PATH": f"/nonexistent:{tmp_path}"})
    assert result.stdout == plain and "deadcode" in result.stderr
    assert_ran(Profctl("--db", database), app, {10, 11, 12})
    assert db_rows(database, "SELECT * FROM watch") == []


def test_record_probes_a_running_process(build, serve, tmp_path):
    app, database = build(), tmp_path / "recording.db"
    result = profctl("record", "--db", database, "--probe", "--pid", serve(app).process.pid, "--duration", "10ms")
    assert "start-up went unseen" in result.stderr
    assert "never-entered" not in states(Profctl("--db", database), app).values()
