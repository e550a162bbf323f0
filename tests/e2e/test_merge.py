"""profctl snapshot, merge, hosts and --host, on real daemons with different host ids."""
import contextlib
import json
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import Daemon, Profctl, need, process_group, profctl, run
from support.database import db_edit
from support.workload import OTHER, Workload, script

HOSTS = ("ant", "bee", "cat")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}


def flags_of(host):
    return "--host-id", f"id-{host}", "--host-name", host


def sql(path, text):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return database.execute(text).fetchall()


def samples(ctl, *selector):
    return sum(binary["samples"] for binary in ctl.json("binaries", *selector)["binaries"])


class Fleet:
    """Three hosts that ran one program, the last of them another build at the same path."""

    def __init__(self, folder, compile_program):
        self.program, self.snapshots, self.samples = folder / "app", [], {}
        self.databases = [folder / f"{host}.db" for host in HOSTS]
        for host, database in zip(HOSTS, self.databases):
            self.program.unlink(missing_ok=True)
            shutil.copy(compile_program("workload.c", "-pthread", "-g", *OTHER * (host == "cat")), self.program)
            with process_group(script(self.program, "wait work 60 wait work 60"), **PIPES) as process:
                workload = Workload(process)
                with Daemon(folder, "--pid", workload.pid, *flags_of(host), db=database) as daemon:
                    workload.step()
                    daemon.run("snapshot", folder / f"{host}.early")
                    workload.finish()
                    daemon.run("snapshot", folder / f"{host}.late")
                    self.samples[host] = samples(daemon)
            self.snapshots += [folder / f"{host}.early", folder / f"{host}.late"]
        self.merged = Profctl("--db", folder / "fleet.db")
        self.merged.run("merge", *self.snapshots)


@pytest.fixture(scope="module")
def fleet(build_dir, compile_program):
    with tempfile.TemporaryDirectory(prefix="profd-") as folder:
        yield Fleet(Path(folder), compile_program)


@pytest.fixture
def target(tmp_path):
    return Profctl("--db", tmp_path / "target.db")


@pytest.mark.sanitize
def test_each_host_counts_once_and_can_be_selected(fleet):
    hosts = fleet.merged.json("hosts")["hosts"]
    assert [(h["host_name"], h["host_id"], h["samples"]) for h in hosts] == [
        (host, f"id-{host}", fleet.samples[host]) for host in HOSTS]
    assert 0 < samples(Profctl("--db", fleet.snapshots[0])) < fleet.samples["ant"]
    for host, database in zip(HOSTS, fleet.databases):
        assert samples(fleet.merged, "--host", f"id-{host}") == fleet.samples[host]
        assert fleet.merged.json("top", "--host", host) == Profctl("--db", database).json("top")
    assert "profctl hosts" in fleet.merged.run("top", "--host", "dog", status=1).stderr
    assert "id-bee" in fleet.merged.run("hosts").stdout and "bee" in fleet.merged.run("processes").stdout


def test_every_query_gives_one_answer_in_any_order_of_merging(fleet, target):
    for path in [*reversed(fleet.snapshots), *fleet.databases]:
        target.run("merge", path)
    for query in (["hosts"], ["binaries"], ["processes"], ["top"], ["heatmap"], ["density"], ["check"], ["coverage"],
                  ["deadcode", "--binary", "app", "--include-unseen"], ["annotate", "--binary", fleet.program]):
        first, second = (json.loads(ctl.run(*query, "--json", status=None).stdout) for ctl in (fleet.merged, target))
        for answer in first, second:
            answer.pop("generated", None)
        assert first == second, query
    export = ("export", "--format", "llvm-sample", "--force", "--binary", fleet.program)
    assert "other_heavy" in target.run(*export).stdout == fleet.merged.run(*export).stdout


def test_a_snapshot_of_a_program_has_all_its_builds_and_their_evidence(fleet, tmp_path):
    path = tmp_path / "app.db"
    build_id = fleet.merged.json("binaries", "--binary", "app")["binaries"][0]["build_id"]
    fleet.merged.run("snapshot", path, "--binary", build_id, "--since", "1d")
    assert [b["path"] for b in Profctl("--db", path).json("binaries")["binaries"]] == [str(fleet.program)] * 2
    assert sql(path, "SELECT count(*) FROM mark_batch") == [(3,)]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)] and sql(path, "PRAGMA freelist_count") == [(0,)]
    assert fleet.merged.json("snapshot", path, "--host", "bee")["samples"] == fleet.samples["bee"]
    assert "empty" in fleet.merged.run("snapshot", path, "--until", "3d").stderr
    assert fleet.merged.run("snapshot", path, "--pid", 1, status=2)


def test_a_pipe_carries_a_snapshot(fleet, target):
    data = fleet.merged.run("snapshot", "-", text=False).stdout
    assert target.run("merge", "-", input=data, text=False).stderr == b""
    assert samples(target) == sum(fleet.samples.values())
    assert b"-wal" in target.run("merge", "-", input=fleet.databases[0].read_bytes(), text=False).stderr


def test_a_snapshot_replaces_only_a_snapshot(fleet, tmp_path):
    notes, grown = tmp_path / "notes", tmp_path / "grown"
    notes.write_text("precious")
    shutil.copy(fleet.snapshots[0], grown)
    Profctl("--db", grown).run("merge", fleet.snapshots[3])
    for path in notes, grown, fleet.databases[0], fleet.program:
        before = path.read_bytes()
        assert "not an earlier snapshot" in fleet.merged.run("snapshot", path, status=1).stderr
        assert path.read_bytes() == before
    assert profctl("--db", tmp_path / "again", "merge", grown).stdout.endswith("from 2 hosts\n")


def flip_in_counts(path):
    ((blob,),) = sql(path, "SELECT data FROM chunk ORDER BY length(data) DESC LIMIT 1")
    data = bytearray(path.read_bytes())
    data[data.index(blob)] ^= 1
    path.write_bytes(data)


def edited(text):
    """Without its seal, so that the content has to give it away."""
    def edit(path):
        sql(path, "VACUUM")
        sql(path, "PRAGMA journal_mode = WAL")
        db_edit(path, text)
    return edit


DAMAGE = {
    "checksum": flip_in_counts,
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:path.stat().st_size // 8192 * 4096]),
    "no snapshot": lambda path: path.write_text("PERFILE2"),
    "is a directory": lambda path: (path.unlink(), path.mkdir()),
    "no snapshot or database": edited("PRAGMA application_id = 1"),
    "upgrade profd": edited("PRAGMA user_version = 999"),
    "profd's tables": edited("DROP TABLE tally; CREATE VIEW tally AS SELECT 1"),
    "do not add up": edited("UPDATE chunk SET data = x'0181'"),
    "not the sum": edited("UPDATE merge_unit SET samples = samples + 1"),
    "no window": edited("DELETE FROM time_window"),
    "missing": edited("DELETE FROM event"),
    "control characters": edited("UPDATE process SET comm = char(27)"),
    "function table": edited("UPDATE layout SET data = substr(data, 1, length(data) - 1)"),
    "evidence": edited("UPDATE mark_batch SET marks = x'80'"),
    "server's sums": edited("UPDATE origin SET kind = 'sum'"),
}


@pytest.mark.parametrize("words", DAMAGE)
@pytest.mark.sanitize
def test_a_bad_file_is_named_and_nothing_is_merged(fleet, tmp_path, words):
    bad, database = tmp_path / "bad", tmp_path / "db"
    shutil.copy(fleet.snapshots[3], bad)
    shutil.copy(fleet.databases[0], database)
    DAMAGE[words](bad)
    log = profctl("--db", database, "merge", fleet.snapshots[5], bad, status=1).stderr
    assert words in log.partition(f"nothing was merged: {bad} ")[2]
    assert database.read_bytes() == fleet.databases[0].read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"bad", "db"}


def test_sums_are_not_passed_on_or_split(fleet, tmp_path):
    shutil.copy(fleet.snapshots[1], tmp_path / "sums")
    DAMAGE["server's sums"](tmp_path / "sums")
    for command in (["snapshot", tmp_path / "x"], ["merge", fleet.snapshots[0]], ["top", "--host", "ant"],
                    ["top", "--pid", 1]):
        result = profctl("--db", tmp_path / "sums", *command, status=None)
        assert result.returncode and "server's sums" in result.stderr


def test_a_daemon_takes_only_other_hosts(fleet, start_workload, start_daemon, workload, target, tmp_path):
    process = start_workload(workload, "wait work 40 wait work 40")
    daemon = start_daemon("--pid", process.pid, *flags_of("dog"))
    process.step()
    daemon.run("snapshot", tmp_path / "own")
    assert "in its log" in target.run("merge", daemon.db, status=1).stderr
    assert not (tmp_path / "target.db").exists()
    assert Profctl("--db", daemon.db).json("snapshot", tmp_path / "beside")["samples"] > 0
    process.finish()
    own = samples(daemon)
    daemon.run("merge", tmp_path / "own", fleet.snapshots[1])
    hosts = daemon.json("hosts")["hosts"]
    assert {h["host_name"]: h["samples"] for h in hosts} == {"ant": fleet.samples["ant"], "dog": own}


def test_a_recording_imported_on_two_hosts_counts_once(compile_program, tmp_path):
    """Only one of them has the binary, and the file's time differs."""
    program = Path(shutil.copy(compile_program("workload.c", "-pthread"), tmp_path))
    data = tmp_path / "perf.data"
    run([need("perf"), "record", "-q", "-N", "-e", "cpu-clock", "-F", 2000, "-o", data,
         *script(program, "work 40 kernel 10")])
    named, nameless, part = (Profctl("--db", tmp_path / name) for name in ("named", "nameless", "part"))
    total = named.json("import", data)["samples"]
    named.run("snapshot", tmp_path / "some", "--binary", program)
    program.unlink()
    run(["touch", "-d", "3 days ago", data])
    nameless.run("import", data)
    assert "heavy" not in nameless.run("top").stdout
    for order in ("named", "nameless"), ("nameless", "named"), ("some", "nameless"):
        ctl = Profctl("--db", tmp_path / "+".join(order))
        for name in order:
            ctl.run("merge", tmp_path / name)
        assert samples(ctl) == total and "heavy" in ctl.run("top").stdout
    part.run("merge", tmp_path / "some")
    assert samples(part) < total
    part.run("import", data)
    assert samples(part) == total
