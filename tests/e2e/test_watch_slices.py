"""A server with more functions than tracefs can probe at once."""
from support import run, wait_until
from support.watching import UNSEEN_START, periods

COUNT = 300
MAIN = r"""
#include <stdio.h>
int main(void) { puts("ready"); fflush(stdout); while (getchar() != EOF); }
"""


def link(tmp_path, count):
    app, source, functions = tmp_path / "large", tmp_path / "main.c", tmp_path / "functions.s"
    source.write_text(MAIN)
    functions.write_text("".join(f".globl f{n}\n.type f{n},%function\nf{n}:\n.cfi_startproc\nnop\nret\n.cfi_endproc\n"
                                 f".size f{n},.-f{n}\n" for n in range(count)))
    run(["gcc", "-o", app, source, functions, "-Wl,-z,noexecstack"])
    return app


def test_a_file_over_the_limit_of_tracefs_is_planned_in_slices(build, blind_daemon, tmp_path, monkeypatch):
    monkeypatch.setenv("PROFD_PROBES", "tracefs")
    (planned,) = blind_daemon().json("watch", "--dry-run", link(tmp_path, 33000))["planned"]
    # All at once would take 11 s, and half of them a quarter of that.
    assert planned["armed"] >= 33000 and planned["arming_ns"] < 4e9


def test_slices_take_turns_and_count_only_for_processes_that_began_with_them(build, serve, blind_daemon, tmp_path,
                                                                             monkeypatch):
    monkeypatch.setenv("PROFD_PROBES", "tracefs:200")
    app = link(tmp_path, COUNT)
    config = "[watch]\nslice_time = 2s\n"
    daemon = blind_daemon(config=config)

    def row():
        return daemon.json("watch")["watches"][0]

    def watched():
        (binary,) = daemon.json("coverage", "--binary", app)["binaries"]
        times = {function["name"]: function.get("watched_ns", 0) for function in binary["functions"]}
        return [times[name] > 0 for name in ("f0", f"f{COUNT - 1}")]

    assert "slice 1 of 2" in daemon.run("watch", "--lines", app).stdout
    server = serve(app)
    wait_until(lambda: (now := row())["slice"] == 2 and now["state"] == "armed", "the second slice", 60)
    assert row()["needs_restart"] and watched() == [True, False]

    daemon.stop()
    daemon = blind_daemon(db=daemon.db, config=config)
    wait_until(lambda: row()["state"] == "armed", "the probes", 60)
    assert row()["slice"] == 2 and row()["needs_restart"] and watched() == [True, False]
    server.finish()
    wait_until(lambda: not row()["needs_restart"], "the server to be gone")
    serve(app)
    wait_until(lambda: watched() == [True, True], "time for the second slice")
    assert UNSEEN_START not in {state for state, *_ in periods(daemon)}
