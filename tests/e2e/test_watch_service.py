"""Watches of a unit, a cgroup, a process or a directory, which find their files themselves."""
import os
import time

import pytest
from support import Profctl, wait_until
from support.watching import assert_ran
from support.workload import OTHER

PLUG_IN = "-DLIBRARY", "-shared", "-fPIC"


def watched(daemon):
    return {row["path"] for row in daemon.json("watch")["watches"] if row["state"] == "armed"}


def reported(daemon, *selector):
    return {binary["path"] for binary in daemon.json("deadcode", *selector, "--min-watched", 0)["binaries"]}


@pytest.mark.sanitize
def test_directory_is_followed_and_globs_select(build, serve, blind_daemon, tmp_path):
    app, other, daemon = build("service/app"), build("other"), blind_daemon()
    (app.parent / "link").symlink_to(other)
    (app.parent / "script").write_text("#!/bin/sh\n")
    (app.parent / "script").chmod(0o755)
    daemon.run("watch", app.parent)
    assert watched(daemon) == {str(app)}

    plug_in = build("service/lib/a.so", *PLUG_IN)
    wait_until(lambda: watched(daemon) == {str(app), str(plug_in)}, "the new file", 20)
    serve(app).ask(f"load {plug_in} step_42")
    assert_ran(daemon, plug_in, {42})
    assert reported(daemon, "--binary", "*.so") == {str(plug_in)}
    assert reported(daemon, "--binary", f"{app.parent}/*") == {str(app), str(plug_in)}
    assert "no watched binary matches" in daemon.run("deadcode", "--binary", "z*", status=1).stdout
    assert "as part of" in daemon.run("unwatch", app, status=1).stderr

    daemon.run("watch", app, other)
    daemon.run("unwatch", app.parent)
    assert watched(daemon) == {str(app), str(other)}


@pytest.mark.parametrize("kind", ["unit", "cgroup", "pid"])
def test_service_brings_its_own_files_and_keeps_them(build, serve, blind_daemon, cgroup, tmp_path, kind):
    app, loaded = build(), build("plug/a.so", *PLUG_IN)
    beside, daemon = build("plug/b.so", *PLUG_IN, "-DVERSION=2"), blind_daemon()
    own, server = {str(app), str(loaded), str(beside)}, serve(app)
    unit = cgroup.path / f"watched{os.getpid()}.service"
    unit.mkdir()
    try:
        (unit / "cgroup.procs").write_text(str(server.process.pid))
        server.ask(f"load {loaded} step_41")
        target = f"--{kind}", {"unit": unit.stem, "cgroup": unit, "pid": server.process.pid}[kind]
        rows = daemon.json("watch", *target)["watches"]
        assert {row["path"] for row in rows} == own
        assert {row["path"] for row in rows if row["needs_restart"]} == {str(app), str(loaded)}
        if kind == "unit":
            daemon.run("snapshot", tmp_path / "snapshot")
            merged = Profctl("--db", tmp_path / "merged.db")
            merged.run("merge", tmp_path / "snapshot")
            for source in daemon, Profctl("--db", daemon.db), merged:
                assert reported(source, *target) == own
    finally:
        server.finish()
        unit.rmdir()

    daemon.stop()
    daemon = blind_daemon(db=daemon.db)
    assert watched(daemon) == own
    serve(app).ask(f"load {beside} step_42")
    assert_ran(daemon, beside, {42})
    daemon.run("unwatch", *target)
    assert not watched(daemon) and not daemon.json("watch")["targets"]


def test_what_is_not_there_is_refused(build, blind_daemon):
    daemon = blind_daemon()
    assert "no such process" in daemon.run("watch", "--pid", 99999999, status=1).stderr
    assert "cannot watch" in daemon.run("watch", "--unit", "a/b", status=2).stderr
    assert not daemon.json("watch")["targets"]


def test_configured_cgroup_is_watched_once_it_has_a_process(build, serve, blind_daemon, cgroup):
    app, tool = build(), build("tools/tool", "-DVERSION=2")
    daemon = blind_daemon(config=f"[watch]\ncgroups = {cgroup.path}\npaths = {tool.parent}\n")
    assert watched(daemon) == {str(tool)}
    server = serve(app)
    cgroup.add(server.process.pid)
    wait_until(lambda: watched(daemon) == {str(tool), str(app)}, "the program", 20)
    server.finish()


def test_plug_in_that_is_never_loaded_is_dead_while_its_service_is_watched(build, serve, blind_daemon, tmp_path):
    app, unused = build("service/app"), build("service/a.so", *PLUG_IN)
    early, daemon = serve(app), blind_daemon()

    def status(source, path):
        [binary] = source.json("deadcode", "--binary", path, "--min-watched", "1ms")["binaries"]
        return binary["evidence"]["status"]

    def start():
        time.sleep(0.02)  # The kernel gives the start of a process in ticks.
        server = serve(app)
        server.step(42)
        return server

    daemon.run("watch", app.parent)
    server = start()
    assert status(daemon, unused) == "no-start"
    early.finish()
    wait_until(lambda: status(daemon, unused) == "sufficient", "the finding", 10)

    late = build("service/b.so", *PLUG_IN, "-DVERSION=2")
    wait_until(lambda: str(late) in watched(daemon), "the new file", 20)
    assert [status(daemon, late) for _ in range(2)] == ["no-start"] * 2
    server.finish()
    assert status(daemon, late) == "no-start"
    start()
    wait_until(lambda: status(daemon, late) == "sufficient", "the second finding", 10)

    daemon.run("snapshot", tmp_path / "snapshot")
    merged = Profctl("--db", tmp_path / "merged.db")
    merged.run("merge", tmp_path / "snapshot")
    assert status(merged, unused) == status(merged, late) == "sufficient"


def test_unwatched_program_fails_a_gate(compile_program, start_workload, start_daemon, cgroup):
    workload, other = compile_program("workload.c", "-g"), compile_program("workload.c", *OTHER, name="other")
    daemon = start_daemon("--cgroup", cgroup.path)
    gate = "deadcode", "--cgroup", cgroup.path, "--min-watched", 0, "--fail-over", "1G"
    daemon.run("watch", workload)
    for program, status in (workload, 0), (other, 3):
        process = start_workload(program, "wait work 50 vdso 50 wait")
        cgroup.add(process.pid)
        process.step()
        assert str(program) in daemon.run(*gate, status=status).stdout
        process.finish()
