"""Symbols that arrive after a stripped program ran give every report what the unstripped one would have had."""
import http.server
import os
import re
import shutil
import subprocess
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

from support import BUILD_DIR, Profctl, need, need_root, run, wait_until
from support.watching import STEPS, dead_steps

NOW = ("deadcode", "--min-watched", "0")
SOURCE = """#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#define KEPT __attribute__((noipa))
KEPT void hot(void) { for (clock_t end = clock() + 60000; clock() < end;) for (volatile int i = 0; i < 99999; i++); }
KEPT void orphan(void) { puts("nothing"); puts("refers"); puts("to"); puts("this"); }
KEPT void by_offset(void) { puts("reached"); puts("by"); puts("arithmetic"); puts("alone"); }
KEPT void spared(void) { puts("called"); puts("but not today"); }
void guest(void) { puts("inlined"); puts("into main"); }
KEPT __attribute__((cold)) void complain(void) { puts("odd"); }
KEPT void split(int n) { if (n > 7) { complain(); printf("%d", n); } puts("split"); puts("ends"); }
int main(int n, char **v)
{
    hot(); guest();
    ((void (*)(void))((char *)hot + atol(v[1])))();
    if (n > 5) { spared(); split(n); }
}
"""


def take_apart(full, folder):
    """The stripped copy and the debug file."""
    stripped, debug = folder / full.name, folder / f"{full.name}.debug"
    run([need("objcopy"), "--only-keep-debug", full, debug])
    run([need("strip"), "-o", stripped, full])
    return stripped, debug


def build_id(path):
    return run([need("readelf"), "-n", path]).stdout.split("Build ID: ")[1].split()[0]


def dead(ctl, *arguments):
    (binary,) = ctl.json(*NOW, *arguments)["binaries"]
    return {(f["name"], f["file"], f["line"]) for f in binary["functions"]}


def hottest(ctl, *arguments):
    return ctl.json("top", *arguments)["functions"][0]["name"]


def needs(ctl, name="app"):
    return [b["needs"] for b in ctl.json("symbols")["binaries"] if b["path"].endswith(f"/{name}")]


@pytest.fixture(scope="module")
def fleet(build_dir, tmp_path_factory):
    """A snapshot of the stripped program under watch, and the dead code that watching the unstripped one shows."""
    need_root()
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "app.c").write_text(SOURCE)
    for name in "full", "host", "store":
        (folder / name).mkdir()
    full = folder / "full" / "app"
    run([need("gcc"), "-O2", "-g", folder / "app.c", "-o", full])
    at = {name: int(address, 16) for address, name in re.findall(r"(\w+) T (\w+)", run([need("nm"), full]).stdout)}
    stripped, debug = take_apart(full, folder / "store")
    deployed = shutil.copy(stripped, folder / "host")
    truth, host = Profctl("--db", folder / "truth.db"), Profctl("--db", folder / "host.db")
    for ctl, program in (truth, full), (host, deployed):
        ctl.run("record", "--frequency", 2000, "--probe", "--", program, str(at["by_offset"] - at["hot"]))
    host.run("snapshot", folder / "snapshot")
    os.unlink(deployed)
    expected = dead(truth)
    assert {name for name, _, _ in expected} >= {"orphan", "spared", "split"}
    assert not {name for name, _, _ in expected} & {"by_offset", "guest", "hot"}
    return SimpleNamespace(full=full, stripped=stripped, debug=debug, snapshot=folder / "snapshot", dead=expected)


@pytest.fixture
def merged(fleet, tmp_path):
    ctl = Profctl("--db", tmp_path / "db")
    ctl.run("merge", fleet.snapshot)
    assert not dead(ctl) and hottest(ctl).startswith("fn_") and needs(ctl) == ["symbols"]
    return ctl


@pytest.mark.sanitize
def test_a_merged_stripped_watch_gets_the_verdicts_of_the_unstripped_one(fleet, merged, tmp_path):
    given = shutil.copy(fleet.full, tmp_path / "given")
    assert "with lines and inlining" in merged.run("symbols", given).stdout
    os.unlink(given)
    assert dead(merged) == fleet.dead and hottest(merged) == "hot" and not needs(merged)
    assert "app.c" in merged.run("annotate", "--function", "hot").stdout

    merged.run("merge", fleet.snapshot)
    merged.run("snapshot", tmp_path / "onward")
    for order in (fleet.snapshot, tmp_path / "onward"), (tmp_path / "onward", fleet.snapshot):
        further = Profctl("--db", tmp_path / f"{order[0].name}.db")
        for snapshot in order:
            further.run("merge", snapshot)
        assert dead(further) == fleet.dead and hottest(further) == "hot"


def test_a_debug_file_alone_gives_names_and_asks_for_the_binary(fleet, merged):
    assert "also give the binary" in merged.run("symbols", fleet.debug).stdout
    assert hottest(merged) == "hot" and needs(merged) == ["binary"] and not dead(merged)
    advice = " ".join(merged.run(*NOW).stdout.split())
    assert "the binary too" in advice and "with -g" not in advice + merged.run(*NOW, "--format", "csv").stderr
    states = {f["name"]: f["state"] for f in merged.json("coverage")["binaries"][0]["functions"]}
    assert (states["by_offset"], states["spared"]) == ("executed", "never-entered")
    merged.run("symbols", fleet.stripped)
    assert dead(merged) == fleet.dead


def test_a_tree_given_before_the_merge_is_kept(fleet, tmp_path):
    tree = shutil.copytree(fleet.debug.parent, tmp_path / "tree" / "usr")
    (tree / "loop").symlink_to("..")
    (tree / "itself").symlink_to("itself")
    (tree / "again").symlink_to("app.debug")
    (tree / "copyright").write_text("text")
    os.mkfifo(tree / "pipe")
    ctl = Profctl("--db", tmp_path / "db")
    assert ctl.json("symbols", tree.parent)["kept"] == 2
    shutil.rmtree(tree)
    ctl.run("merge", fleet.snapshot)
    assert dead(ctl) == fleet.dead and hottest(ctl) == "hot"


def test_symfs_and_import_name_the_dead_code_too(fleet, merged):
    for folder in fleet.full.parent, fleet.debug.parent:
        assert dead(merged, "--symfs", folder) == fleet.dead and hottest(merged, "--symfs", folder) == "hot"
    assert not dead(merged)
    merged.run("import", fleet.full)
    assert dead(merged) == fleet.dead


def test_wrong_damaged_and_foreign_files_change_nothing(fleet, merged, cleanup, tmp_path):
    whole = fleet.full.read_bytes()
    files = {
        "cut short": fleet.debug.read_bytes()[:-200],
        "no ELF file": b"text",
        "no symbols": fleet.stripped.read_bytes(),
        "other code": whole.replace(b"\x31\xed\x49\x89\xd1", b"\x31\xed\x49\x89\xd2").replace(
            b"\x1f\x20\x03\xd5", b"\x3f\x20\x03\xd5"),
        "could have forged": whole,
    }
    for complaint, contents in files.items():
        (tmp_path / "file").write_bytes(contents)
        os.chown(tmp_path / "file", 12345 if "forged" in complaint else 0, 0)
        assert complaint in merged.run("symbols", tmp_path / "file", status=1).stderr
    (ran_at,) = (b["path"] for b in merged.json("symbols")["binaries"] if b["watched"])
    shutil.move(tmp_path / "file", ran_at)
    cleanup.callback(os.unlink, ran_at)
    os.chown(ran_at, 12345, 0)
    assert not dead(merged) and hottest(merged).startswith("fn_")


def test_a_recording_whose_binary_is_gone(fleet, tmp_path):
    program = shutil.copy(fleet.stripped, tmp_path)
    run([need("perf"), "record", "-N", "-e", "cpu-clock:u", "-o", tmp_path / "perf.data", program, "0"])
    os.unlink(program)
    ctl = Profctl("--db", tmp_path / "db")
    ctl.run("import", tmp_path / "perf.data")
    ctl.run("symbols", fleet.debug)
    assert hottest(ctl) == "hot" and needs(ctl) == ["binary"]
    ctl.run("symbols", fleet.stripped)
    assert not needs(ctl) and "app.c" in ctl.run("annotate", "--function", "hot").stdout


@pytest.mark.parametrize("how", ["package", "command", "beforehand"])
def test_a_running_watch_gains_symbols(build, blind_daemon, serve, tmp_path, how):
    (tmp_path / "elsewhere").mkdir()
    full = build("full/app")
    program, debug = take_apart(full, tmp_path)
    debug = debug.rename(tmp_path / "elsewhere" / "file")
    daemon = blind_daemon(config=f"[symbols]\ndebug_directories = {tmp_path}/debug\n")
    if how == "beforehand":
        daemon.run("symbols", debug)
    daemon.run("watch", program)
    server = serve(program)
    server.step(10)
    if how == "command":
        daemon.run("symbols", debug)
    elif how == "package":
        assert not dead_steps(daemon, program)
        installed = tmp_path / "debug" / ".build-id" / build_id(full)[:2] / f"{build_id(full)[2:]}.debug"
        installed.parent.mkdir(parents=True)
        debug.rename(installed)
    wait_until(lambda: dead_steps(daemon, program) == STEPS - {10}, "the verdicts")
    server.step(11)
    assert dead_steps(daemon, program) == STEPS - {10, 11}


def download(folder, url, *arguments, wrapper=(), **settings):
    environment = {**os.environ, "DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(folder / "downloads"),
                   "no_proxy": "127.0.0.1"}
    return run([*wrapper, BUILD_DIR / "profctl", "--db", folder / "db", "symbols", "--debuginfod", *arguments],
               env=environment, **settings)


def test_debuginfod_serves_a_dwz_program_with_the_names_that_perf_gives(build_dir, spawn, tmp_path):
    need_root()
    served = tmp_path / "served"
    served.mkdir()
    (tmp_path / "app.cc").write_text("""#include <algorithm>
        #include <ctime>
        #include <map>
        #include <vector>
        int main() {
            std::map<long, long> table;
            std::vector<long> all;
            for (long i = 0; i < 300000; i++) all.push_back(table[i * 7919 % 1009] += i);
            for (int i = 0; clock() < 200000; i++) std::sort(all.begin(), all.end(), [i](long a, long b) {
                return (a ^ i * 777) < (b ^ i * 777); });
            return all[0] < 0;
        }""")
    run([need("g++"), "-O2", "-g", tmp_path / "app.cc", "-o", tmp_path / "app"])
    shutil.copy(tmp_path / "app", tmp_path / "twin")
    run([need("dwz"), "-m", served / "common", "-M", "/nowhere/common", tmp_path / "app", tmp_path / "twin"])
    program, _ = take_apart(tmp_path / "app", served)
    run([need("strip"), "-o", tmp_path / "ran", tmp_path / "app"])
    run([need("perf"), "record", "-N", "-e", "cpu-clock:u", "-o", tmp_path / "perf.data", tmp_path / "ran"])
    (tmp_path / "app").rename(tmp_path / "ran")
    lines = run([need("perf"), "script", "-i", tmp_path / "perf.data", "-F", "ip,sym,dso", "--no-demangle"]).stdout
    linked = [line.split()[1] for line in lines.splitlines() if line.endswith("/ran)")]
    expected = Counter(run([need("c++filt")], input="\n".join(linked)).stdout.splitlines())
    (tmp_path / "ran").unlink()
    ctl = Profctl("--db", tmp_path / "db")
    ctl.run("import", tmp_path / "perf.data")

    # It listens on every address, so it gets a network that has only loopback.
    script = f'{need("ip")} link set lo up && echo && exec {need("debuginfod")} -F -d :memory: "$0"'
    server = spawn(["unshare", "--net", "sh", "-c", script, served], stdout=subprocess.PIPE,
                   stderr=subprocess.DEVNULL, env={"PATH": os.defpath})
    assert server.stdout.readline() == b"\n"
    url, inside = "http://127.0.0.1:8002", ["nsenter", "--net", "--target", str(server.pid)]

    def has(path, kind):
        shutil.rmtree(tmp_path / "polled", ignore_errors=True)
        return not run([*inside, need("debuginfod-find"), kind, build_id(path)], status=None,
                       env={"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": tmp_path / "polled"}).returncode
    wait_until(lambda: has(program, "debuginfo") and has(program, "executable") and has(served / "common", "debuginfo"))
    assert "--max-size" in download(tmp_path, url, "--max-size", "1K", wrapper=inside, status=1).stderr
    said = download(tmp_path, url, wrapper=inside).stdout
    assert "with lines and inlining" in said and "common file" not in said
    shutil.rmtree(tmp_path / "downloads")
    found = Counter({f["name"]: f["samples"] for f in ctl.json("top", "--binary", "ran", "--limit", 999)["functions"]})
    assert sum(expected.values()) > 100 and sum((found & expected).values()) >= 0.99 * sum(expected.values())
    ctl.run("export", "--binary", "ran", "--format", "llvm-sample", "--output", tmp_path / "profile")
    assert re.search(r"^ +[\d.]+: _ZNSt3map", (tmp_path / "profile").read_text(), re.M)


def test_a_server_that_sends_another_build_or_stalls(fleet, merged, compile_program, cleanup, tmp_path):
    other, stalls, done = compile_program("watched.c", "-g").read_bytes(), threading.Event(), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if build_id(fleet.full) not in self.path:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(other)
            if stalls.is_set():
                done.wait()

    server = cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup.callback(server.shutdown)
    cleanup.callback(done.set)
    url = f"http://127.0.0.1:{server.server_port}"
    assert "another build's" in download(tmp_path, url, status=1).stderr
    stalls.set()
    assert "--timeout" in download(tmp_path, url, "--timeout", "200ms", status=1).stderr
    assert "DEBUGINFOD_URLS" in download(tmp_path, "", status=2).stderr
    assert needs(merged) == ["symbols"]


def test_a_common_file_may_come_last(fleet, merged, tmp_path):
    for name in "app", "twin":
        shutil.copy(fleet.full, tmp_path / name)
    run([need("dwz"), "-m", tmp_path / "common", "-M", "/nowhere/file", tmp_path / "app", tmp_path / "twin"])
    assert build_id(tmp_path / "common") in merged.run("symbols", tmp_path / "app").stdout
    assert dead(merged) <= fleet.dead
    assert "common file" not in merged.run("symbols", tmp_path / "common").stdout
    assert dead(merged) == fleet.dead


def test_a_second_push_carries_the_symbols(fleet, merged, clickhouse, tmp_path):
    server = ("--clickhouse", clickhouse.url, "--database", clickhouse.new_database(tables=True))
    merged.run("push", *server)
    merged.run("symbols", fleet.full)
    merged.run("push", *server)
    Profctl().run("fleet", "pull", "--output", tmp_path / "pulled.db", *server)
    pulled = Profctl("--db", tmp_path / "pulled.db")
    assert dead(pulled) == fleet.dead and hottest(pulled) == "hot"
