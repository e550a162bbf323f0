"""profctl fleet, on a real ClickHouse server."""
import http.server
import json
import os
import random
import shutil
import threading
import time
import urllib.request

import pytest

from support import Profctl, need_root, profctl, run
from support.clickhouse import free_port
from support.database import db_edit, db_rows
from support.trace import Mode
from support.workload import script

DAY_NS = 86400 * 10**9
MONDAY = 20458  # 2026-01-05
COUNT_MAX = 2**63 - 1
HOSTILE = "/opt/it's \\{batch}'); DROP TABLE x; --<b>"


def literal(value):
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    return "'" + "".join(f"\\x{byte:02x}" for byte in value.encode()) + "'" if isinstance(value, str) else str(value)


class Fleet:
    """A database on the server, with rows that are planted or pushed."""

    def __init__(self, server, folder):
        self.server, self.name, self.path = server, server.new_database(tables=True), folder / "fleet.db"
        self.url = server.url

    def run(self, *arguments, **settings):
        return profctl(*arguments, "--clickhouse", self.url, "--database", self.name, **settings)

    def pull(self, *selector):
        self.run("fleet", "pull", "--output", self.path, *selector)
        return Profctl("--db", self.path)

    def refusal(self, *arguments, status=1):
        return self.run("fleet", "pull", "--output", self.path, *arguments, status=status).stderr

    def sql(self, statement):
        return self.server.query(statement, database=self.name)

    def insert(self, table, **row):
        self.sql(f"INSERT INTO profd1_{table} ({','.join(row)}) VALUES ({','.join(map(literal, row.values()))})")

    def binary(self, identity, path):
        self.insert("binaries", identity=identity, kind="file", build_id=identity, path=path)
        self.insert("paths", identity=identity, path=path)

    def counts(self, identity, host, count, day=MONDAY, event="cpu-clock", version=1, comm="app", unit="", cgroup="",
               period=1000, rate=99, address=16, lost=0, kind=0):
        self.insert("counts", identity=identity, event=event, day=day, origin=f"origin-{host}", version=version,
                    host_id=f"id-{host}", host_name=host, first_ns=day * DAY_NS, last_ns=day * DAY_NS + 60 * 10**9,
                    sampled_ms=60_000, tally_name=["lost"], tally_count=[lost], chunk_kind=[kind],
                    chunk_frequency_hz=[rate], chunk_comm=[comm], chunk_unit=[unit], chunk_cgroup=[cgroup],
                    chunk_total=[count], chunk_period=[min(count * period, COUNT_MAX)], entry_from=[[address]],
                    entry_to=[[0]], entry_count=[[count]], entry_mispredicts=[[0]])

    def watch(self, identity, host, day=MONDAY, version=1):
        start = day * DAY_NS
        self.insert("evidence", identity=identity, source=1, origin=f"origin-{host}", version=version,
                    origin_kind="live", host_id=f"id-{host}", host_name=host, time_ns=start, period_start_ns=[start],
                    period_end_ns=[start + 1000], period_state=[0], period_loaded_ns=[1000], period_starts=[1],
                    period_elders=[0], mark_vaddr=[16], mark_kinds=[4], mark_first_ms=[1], mark_last_ms=[2],
                    mark_samples=[0])

    def rows(self, statement):
        return db_rows(self.path, statement)

    def samples(self, *selector):
        self.pull(*selector)
        return dict(self.rows("SELECT identity, samples FROM binaries WHERE kind = 'file'"))


@pytest.fixture
def fleet(build_dir, clickhouse, tmp_path):
    return Fleet(clickhouse, tmp_path)


@pytest.fixture
def small(fleet):
    fleet.binary("aaaaaa11", "/opt/1/app")
    fleet.counts("aaaaaa11", "north", 5)
    fleet.watch("aaaaaa11", "north")
    return fleet


@pytest.fixture
def meddle(fleet):
    """meddle(change) puts change(statement, reply) -> reply between profctl and the server."""
    class Relay(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            statement = self.rfile.read(int(self.headers["Content-Length"]))
            with direct.open(fleet.server.url + self.path, statement) as answer:
                reply = relay.change(statement.decode(), answer.read())
            self.send_response(200)
            self.send_header("Content-Length", len(reply))
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *arguments):
            pass

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with http.server.HTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,)).start()
        fleet.url = f"http://127.0.0.1:{relay.server_port}"
        yield lambda change: setattr(relay, "change", change)
        relay.shutdown()


def test_selectors_choose_what_is_summed(fleet):
    for identity, path in ("aaaaaa11", "/opt/1/app"), ("bbbbbb22", "/opt/2/app"), ("cccccc33", "/lib/libz.so.1"):
        fleet.binary(identity, path)
    fleet.counts("aaaaaa11", "north", 1, unit="web.service", cgroup="/system.slice/web.service")
    fleet.counts("aaaaaa11", "south", 2, day=MONDAY + 1, cgroup="/system.slice/web.service2")
    fleet.counts("bbbbbb22", "south", 4, day=MONDAY + 2)
    fleet.counts("bbbbbb22", "south", 8, day=MONDAY + 2, event="cycles")
    fleet.counts("cccccc33", "north", 16, comm="gzip")
    fleet.watch("bbbbbb22", "east", day=MONDAY + 9)
    app = {"aaaaaa11": 3, "bbbbbb22": 12}
    assert fleet.samples() == app | {"cccccc33": 16}
    for name in "app", "/opt/1/app", "/opt/3/app", "AAAAAA", "bbbbbb22":
        assert fleet.samples("--binary", name) == app, name
    assert fleet.samples("--binary", "libz") == fleet.samples("--comm", "gzip") == {"cccccc33": 16}
    assert fleet.samples("--host", "north") == fleet.samples("--host", "id-north") == {"aaaaaa11": 1, "cccccc33": 16}
    assert fleet.rows("SELECT count(*) FROM evidence") == [(0,)]
    assert fleet.samples("--event", "cycles") == {"bbbbbb22": 8}
    # A build outside the period comes for its evidence alone.
    assert fleet.samples("--since", "2026-01-06T00:00:30Z", "--until", "2026-01-07T00:00:00Z") == {
        "aaaaaa11": 2, "bbbbbb22": 0}
    assert fleet.samples("--since", "2026-01-10") == {"bbbbbb22": 0}
    # The other build has no counts of these processes, but its evidence bears on the program's dead code.
    for selector in (("--unit", "web"), ("--cgroup", "/system.slice/web.service/"),
                     ("--cgroup", "/system.slice/web.service", "--cgroup", "/absent")):
        assert fleet.samples(*selector) == {"aaaaaa11": 1, "bbbbbb22": 0}
    assert fleet.samples("--binary", "app", "--no-counts") == {"aaaaaa11": 0, "bbbbbb22": 0}
    assert fleet.rows("SELECT count(*) FROM watch_period") == [(1,)]

    listed = json.loads(fleet.run("fleet", "binaries", "--binary", "app", "--json").stdout)["binaries"]
    assert [(b["path"], b["samples"], b["hosts"], b["watching_hosts"]) for b in listed] == [
        ("/opt/2/app", 12, 2, 1), ("/opt/1/app", 3, 2, 0)]


def test_a_user_who_may_change_no_setting_pulls_the_same(small):
    reader = os.environ | {"CLICKHOUSE_USER": "reader"}
    small.pull()
    expected = small.rows("SELECT * FROM samples")
    small.path.unlink()
    small.run("fleet", "pull", "--output", small.path, env=reader)
    assert expected and small.rows("SELECT * FROM samples") == expected
    assert "/opt/1/app" in small.run("fleet", "binaries", env=reader).stdout


def test_only_the_highest_version_counts_and_sums_saturate(small):
    small.sql("SYSTEM STOP MERGES profd1_counts")
    for version, count in (3, 7), (2, 6), (3, 7):
        small.counts("aaaaaa11", "north", count, version=version)
    assert small.samples() == {"aaaaaa11": 7}
    for host in "abc":
        small.counts("aaaaaa11", host, COUNT_MAX)
        assert small.samples() == {"aaaaaa11": COUNT_MAX}


def test_weights_time_and_losses_are_those_of_the_hosts(fleet):
    for identity in "a", "b":
        fleet.binary(identity, f"/bin/{identity}")
    fleet.counts("a", "north", 10, period=100, lost=3)
    fleet.counts("b", "north", 10, period=100, lost=3)
    fleet.counts("a", "south", 10, period=900, lost=4, address=32)
    fleet.counts("b", "west", 10, period=100)
    pulled = fleet.pull()
    basis = pulled.json("top")["basis"]
    assert (basis["seconds"], basis["lost"], basis["samples"], basis["frequency_hz"]) == (180, 7, 40, 99)
    assert [pulled.json("top", "--binary", name)["basis"]["seconds"] for name in "ab"] == [120, 120]
    assert fleet.rows("SELECT samples, period FROM samples WHERE path = '/bin/a' ORDER BY 2") == [
        (10, 1000), (10, 9000)]


def test_more_builds_than_one_statement_holds(fleet):
    builds = "concat(toString(number), '" + "f" * 100 + "')"
    fleet.sql(f"INSERT INTO profd1_binaries (identity, kind, path) SELECT {builds}, 'file', '/x' FROM numbers(3000)")
    fleet.counts("seed", "north", 1)
    columns = "event, day, origin, chunk_kind, chunk_frequency_hz, chunk_comm, chunk_unit, chunk_cgroup, chunk_total," \
              " chunk_period, entry_from, entry_to, entry_mispredicts"
    fleet.sql(f"INSERT INTO profd1_counts (identity, entry_count, {columns}) SELECT {builds}, [[number + 1]], {columns}"
              " FROM profd1_counts ARRAY JOIN range(toUInt64(3000)) AS number")
    assert "does not describe" in fleet.refusal()
    fleet.binary("seed", "/seed")
    fleet.sql(f"INSERT INTO profd1_counts (identity, entry_count, {columns}) SELECT '1500{'f' * 100}', [[1]], "
              f"{columns.replace('origin', 'toString(number)')} FROM profd1_counts"
              " ARRAY JOIN range(toUInt64(300)) AS number WHERE identity = 'seed'")
    assert fleet.samples() == {f"{n}{'f' * 100}": n + 1 + 300 * (n == 1500) for n in range(3000)} | {"seed": 1}


def test_names_are_data(small):
    small.binary(HOSTILE, HOSTILE + "\x1b[31m")
    small.binary("plain", HOSTILE)
    small.counts(HOSTILE, HOSTILE, 7, comm="a'b\\", unit=HOSTILE, cgroup=HOSTILE, event=HOSTILE)
    small.watch(HOSTILE, "\x1b]0;")
    for selector in "--binary", "--host", "--unit", "--cgroup", "--event":
        assert small.samples(selector, HOSTILE)[HOSTILE] == 7, selector
    assert small.samples("--comm", "a'b\\") == {HOSTILE: 7}
    shown = small.pull().run("binaries", "--event", HOSTILE).stdout + small.run("fleet", "binaries").stdout
    assert shown.count("\\x1b[31m") == 2 and "\x1b" not in shown + str(small.rows("SELECT * FROM hosts"))


def test_a_watch_that_is_withdrawn_during_the_pull_is_not_credited(small, meddle):
    def rearm(statement, reply):
        if "period_elders" in statement:
            small.sql("INSERT INTO profd2_withdrawals VALUES"
                      f" ('aaaaaa11', 1, 'origin-north', {MONDAY * DAY_NS}, {MONDAY * DAY_NS + 1000})")
        return reply
    small.watch("aaaaaa11", "south")
    meddle(rearm)
    small.pull()
    assert small.rows("SELECT host_name FROM watch_period JOIN evidence e ON e.id = evidence_id"
                      " JOIN origin o ON o.id = origin_id") == [("south",)]


def test_a_program_brings_its_builds_through_its_renames(fleet):
    for identity, paths in {"a": ["/old"], "b": ["/old", "/middle"], "c": ["/middle", "/new"], "d": ["/new"],
                            "e": ["/other"]}.items():
        for path in paths:
            fleet.binary(identity, path)
        fleet.watch(identity, "north", day=MONDAY + (identity == "d") * 9)
    for selector in ("--binary", "new"), ("--since", "2026-01-10"):
        assert sorted(fleet.samples(*selector)) == ["a", "b", "c", "d"], selector


def test_lost_evidence_counts_until_the_server_has_it(small):
    def losses():
        small.pull()
        return small.rows("SELECT stem, lost_ns FROM lost_evidence")

    version = MONDAY * DAY_NS + 1000
    small.sql("INSERT INTO profd2_losses VALUES"
              f" ('app', 'gone', 'origin-north', {MONDAY * DAY_NS}, {version}, 77, 'live', 'id-north', 'north')")
    assert losses() == [("app", 77)]
    small.binary("gone", "/opt/0/app")
    small.watch("gone", "north")
    assert losses() == []


def test_a_damaged_reply_is_refused_or_harmless(small, meddle):
    def damage(statement, reply):
        if not reply or next(turns) != victim:
            return reply
        at = chance.randrange(len(reply))
        return reply[:-1] if cut else reply[:at] + b"\xff" + reply[at + 1:]
    chance = random.Random(8)
    meddle(damage)
    for victim in range(17):
        for cut in True, False:
            turns = iter(range(99))
            result = small.run("fleet", "pull", "--db", small.path, status=1 if cut else None)
            assert result.returncode == 0 or "malformed" in result.stderr, result.stderr


def test_only_an_earlier_pull_is_replaced(small, workload, tmp_path):
    (tmp_path / "text").write_text("S 1000 1\n")
    small.pull().run("import", tmp_path / "text", "--binary", workload)
    Profctl("--db", tmp_path / "imported").run("import", tmp_path / "text", "--binary", workload)
    (tmp_path / "link").symlink_to(tmp_path / "nowhere")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    for target in *before, tmp_path:
        assert "remove it first" in small.run("fleet", "pull", "--db", target, status=1).stderr
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}


def test_a_failure_says_what_to_do_and_keeps_the_earlier_pull(small):
    small.pull()
    before = small.path.read_bytes()
    assert small.path.stat().st_mode & 0o777 == 0o600
    assert "--comm" in small.refusal("--pid", 1, status=2)
    assert "earlier" in small.refusal("--since", "1d", "--until", "2d", status=2)
    assert "--output" in small.run("fleet", "pull", status=2).stderr
    assert "pull or binaries" in small.run("fleet", status=2).stderr
    assert "cannot write" in small.run("fleet", "pull", "--db", small.path.parent / "no" / "db", status=1).stderr
    for selector in ("--binary", "ap"), ("--host", "south"), ("--since", "2200-01-01"), ("--comm", "sh"):
        assert "fleet binaries" in small.refusal(*selector)
    small.counts("aaaaaa11", "south", 1, kind=9)
    assert "counts are cut short, malformed" in small.refusal()
    for small.name in small.server.new_database(), "absent":
        assert "profctl push" in small.refusal()
    small.url = f"http://127.0.0.1:{free_port()}"
    assert small.url in small.refusal()
    assert small.path.read_bytes() == before and list(small.path.parent.iterdir()) == [small.path]


def as_stored(value, key=""):
    """Evidence keeps milliseconds, and weights are rounded where periods differ."""
    if isinstance(value, dict):
        return {name: as_stored(item, name) for name, item in value.items() if name != "basis"}
    if isinstance(value, list):
        return [as_stored(item) for item in value]
    if key in ("first_ns", "last_ns") and value:
        return value // 10**6 * 10**6
    return pytest.approx(value, rel=1e-4, abs=2e-4) if isinstance(value, float) else value


def assert_same_reports(pulled, source, *commands):
    for command in commands:
        ours, theirs = (database.json(*command) for database in (pulled, source))
        seconds = {"seconds": pytest.approx(theirs["basis"]["seconds"], abs=0.003)}
        assert ours.pop("basis") == theirs["basis"] | seconds and theirs["basis"]["samples"], command
        assert ours == as_stored(theirs), command


@pytest.mark.parametrize("mode", [Mode.IP, Mode.SAMPLED])
def test_recordings_give_the_same_reports_after_push_and_pull(fleet, compile_program, trace, tmp_path, mode):
    program, source = compile_program("branchy.c", "-g"), Profctl("--db", tmp_path / "source.db")
    source.run("import", *(trace(program, mode=mode, period=period).perf_data for period in (101, 211)))
    fleet.run("--db", tmp_path / "source.db", "push")
    pulled = fleet.pull()
    for name in "bolt", "llvm-sample", "autofdo", "symbol-order":
        export = ("export", "--binary", program, "--force", "--format", name)
        assert pulled.run(*export).stdout == source.run(*export).stdout != "", name
    assert_same_reports(pulled, source, *((name, "--binary", program) for name in ("heatmap", "density")))
    coverage = ("coverage", "--binary", program)
    assert pulled.json(*coverage)["binaries"] == as_stored(source.json(*coverage)["binaries"])


@pytest.mark.sanitize
def test_a_watch_gives_the_same_reports_after_push_and_pull(fleet, compile_program, tmp_path):
    need_root()
    workload = compile_program("workload.c", "-pthread", "-g")
    source = Profctl("--db", tmp_path / "source.db")
    # ClickHouse holds no call stacks.
    source.run("record", "--probe", "--stacks", "off", "--frequency", 4000, workload, "work", 50)
    fleet.run("--db", tmp_path / "source.db", "push")
    assert_same_reports(fleet.pull(), source, ["top"], ["heatmap", "--binary", workload])
    for command in ["coverage", "--binary", workload], ["deadcode", "--binary", workload, "--min-watched", 0]:
        expected = as_stored(source.json(*command)["binaries"])
        assert expected[0]["functions"] and fleet.pull("--binary", workload).json(*command)["binaries"] == expected
    assert fleet.pull("--no-counts").json(*command)["binaries"] == expected
    assert fleet.run("--db", fleet.path, "push", status=None).returncode != 0

    fleet.sql("TRUNCATE TABLE profd1_evidence")
    assert "push --resend" in fleet.refusal()
    fleet.run("--db", tmp_path / "source.db", "push", "--resend")
    assert fleet.pull("--binary", workload).json(*command)["binaries"] == expected


def test_a_restored_host_adds_to_the_counts_that_the_server_has(fleet, workload, tmp_path):
    def record(name):
        db = tmp_path / name
        Profctl("--db", db).run("record", "--frequency", 4000, workload, "work", 30)
        fleet.run("--db", db, "push")
        return Profctl("--db", db).json("top")["basis"]

    first = record("host.db")
    (tmp_path / "restored.db").write_bytes((tmp_path / "host.db").read_bytes())
    lost, restored = record("host.db"), record("restored.db")
    pulled = fleet.pull().json("top")["basis"]
    for name in "samples", "seconds":
        assert pulled[name] == pytest.approx(lost[name] + restored[name] - first[name], abs=0.01), name


def test_restores_and_the_cap_neither_lose_nor_double_what_is_pushed_or_merged(fleet, workload, start_workload,
                                                                               start_daemon, tmp_path):
    def send(db):
        sent.update(db_rows(db, "SELECT since, pid, path, samples FROM samples"))
        fleet.run("--db", db, "push")
        Profctl("--db", db).run("snapshot", tmp_path / "snapshot")
        merged.run("merge", tmp_path / "snapshot")

    seed, sent, merged = random.Random(15), set(), Profctl("--db", tmp_path / "merged.db")
    process = start_workload(workload, "wait repeat 1000 [ work 10 wait ]")
    backups = [tmp_path / f"backup{i}.db" for i in range(4)]
    for life, backup in enumerate(backups):
        db = tmp_path / f"host{life}.db"
        if life:
            shutil.copy(seed.choice(backups[:life]), db)
        if life > 1 and life % 2:
            (line,) = seed.choice(db_rows(db, "SELECT line FROM merge_unit GROUP BY 1 ORDER BY min(id)"))
            db_edit(db, f"PRAGMA foreign_keys = ON; DELETE FROM merge_unit WHERE line = {line}")  # as the cap does
        daemon = start_daemon("--pid", process.pid, db=db)
        for step in range(2):
            process.step()
            daemon.run("status")
            if not step:  # in the middle of a line
                db_rows(db, f"VACUUM INTO '{backup}'")
        daemon.stop()
        for source in seed.sample([db, seed.choice(backups[:life + 1])], 2):
            send(source)
        if seed.random() < 0.5:
            fleet.run("--db", tmp_path / "merged.db", "push")
        assert merged.json("status")["samples"] == fleet.pull().json("status")["samples"] == sum(r[3] for r in sent)


def test_counts_dated_in_the_future_are_not_recent(fleet):
    today = time.time_ns() // DAY_NS
    fleet.binary("aa", "/bin/app")
    fleet.counts("aa", "right", 1, day=today - 1)
    fleet.counts("aa", "ahead", 10, day=today + 40)
    assert fleet.pull("--since", "3d").json("status")["samples"] == 1
    assert fleet.pull().json("status")["samples"] == 11


def test_a_rearm_reaches_the_server_and_spares_what_a_restored_host_saw(fleet, compile_program, start_daemon, tmp_path):
    def live(db, *runs, rearm=False):
        daemon = start_daemon("--pid", os.getpid(), db=tmp_path / db)
        daemon.run("watch", *["--rearm"] * rearm, workload)
        for steps in runs:
            run(script(workload, steps))
        daemon.stop()
        fleet.run("--db", tmp_path / db, "push")
        functions = fleet.pull().json("coverage", "--binary", workload)["binaries"][0]["functions"]
        return {function["name"] for function in functions if function["state"] == "executed"}

    need_root()
    workload = compile_program("workload.c", "-pthread", "-g")
    assert "main" in live("host.db", "work 1")
    shutil.copy(tmp_path / "host.db", tmp_path / "restored.db")
    assert live("host.db", rearm=True) == set()
    assert "main" in live("restored.db", "work 1")
    assert "main" in live("host.db", rearm=True)
