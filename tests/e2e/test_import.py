"""What an import does to the database, and how it finds binaries. The formats have tests of their own."""
import os
import shutil

import pytest

from support import Profctl, need, run
from support.database import db_dump
from support.workload import OTHER


def perf_record(program, output, *flags):
    run([need("perf"), "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", 4000, *flags, "-o", output,
         program, "work", 40])
    return output


def build_id(program):
    return run(["readelf", "-n", program]).stdout.split("Build ID: ")[1].split()[0]


def hottest(database, *selector):
    return database.json("top", *selector)["functions"][0]["name"]


@pytest.fixture
def database(tmp_path):
    return Profctl("--db", tmp_path / "db")


@pytest.fixture
def program(workload, tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(workload, tmp_path / "bin/app")
    return tmp_path / "bin/app"


@pytest.fixture
def recording(program, tmp_path):
    return perf_record(program, tmp_path / "perf.data")


@pytest.fixture
def other_build(compile_program):
    return compile_program("workload.c", "-pthread", "-DSALT=2", name="app")


def test_importing_twice_does_not_double(database, recording, tmp_path):
    samples = database.json("import", recording, recording)["samples"]
    again = database.json("import", shutil.copy(recording, tmp_path / "copy"))
    assert again["samples"] == 0 and again["files"][0]["already_imported"]
    assert "imported before" in repr(database.run("import", "-", input=recording.read_bytes(), text=False).stdout)
    assert database.json("status")["samples"] == samples > 50 and hottest(database) == "heavy"


def test_two_recordings_of_one_binary_add_up(database, program, recording, tmp_path):
    total = sum(database.json("import", r)["samples"] for r in (recording, perf_record(program, tmp_path / "second")))
    assert database.json("status")["samples"] == total
    assert [b["path"] for b in database.json("binaries")["binaries"]].count(str(program)) == 1


def test_one_bad_file_keeps_all_out(database, program, recording, tmp_path):
    (tmp_path / "bad").write_bytes(b"\0\1\2")
    database.run("import", recording, tmp_path / "bad", status=1)
    assert not (tmp_path / "db").exists()
    database.run("import", perf_record(program, tmp_path / "second"))
    before = db_dump(tmp_path / "db")
    for bad in ("bad", "absent", "bin"):
        assert str(tmp_path / bad) in database.run("import", recording, tmp_path / bad, status=1).stderr
    assert db_dump(tmp_path / "db") == before


@pytest.mark.parametrize("flags", [(), ("-B",)], ids=["build-id", "no build-id"])
def test_names_come_when_the_binary_does(database, program, tmp_path, flags):
    recording = perf_record(program, tmp_path / "perf.data", *flags)
    moved = program.parent.rename(tmp_path / "elsewhere") / "app"
    assert "--symfs" in database.run("import", recording).stderr
    samples = database.json("status")["samples"]
    assert hottest(database) != "heavy"
    assert hottest(database, "--binary", moved) == hottest(database, "--symfs", moved.parent) == "heavy"
    assert database.json("import", recording, "--binary", moved)["named_binaries"] == 1
    moved.unlink()
    assert hottest(database) == "heavy" and database.json("status")["samples"] == samples


def test_the_binary_alone_gives_its_names(database, program, recording, workload):
    program.unlink()
    database.run("import", recording)
    assert "gained names" in database.run("import", workload).stdout
    assert hottest(database) == "heavy"


def test_symfs_finds_the_binary_under_its_old_path(database, program, recording, tmp_path):
    below = tmp_path / "root" / program.relative_to("/")
    below.parent.mkdir(parents=True)
    program.rename(below)
    database.run("import", recording, "--symfs", tmp_path / "root")
    assert hottest(database) == "heavy"


def test_a_binary_that_the_database_has_needs_no_file(database, program, recording):
    database.run("record", "--frequency", 4000, program, "work", 10)
    program.unlink()
    assert "no names" not in database.run("import", recording).stderr
    assert [b["path"] for b in database.json("binaries")["binaries"]].count(str(program)) == 1


def test_the_wrong_build_is_refused_with_both_ids(database, program, recording, other_build):
    ids = build_id(program), build_id(other_build)
    messages = [database.run("import", recording, "--binary", other_build, status=1).stderr]
    shutil.copy(other_build, program)
    messages.append(database.run("import", recording).stderr)
    messages.append(database.run("top", "--binary", other_build, status=1).stderr)
    assert all(each in message for each in ids for message in messages)
    assert hottest(database) != "heavy"


def test_a_newer_file_is_not_believed_without_a_build_id(database, program, other_build, tmp_path):
    recording = perf_record(program, tmp_path / "perf.data", "-B")
    shutil.copy(other_build, program)
    os.utime(program, (0, recording.stat().st_mtime + 1))
    assert "may have changed" in database.run("import", recording).stderr
    assert hottest(database) != "heavy"


def test_the_client_opens_the_files_for_a_daemon(attach, workload, recording):
    _, daemon = attach(workload, "wait")
    with recording.open("rb") as opened:
        recording.unlink()
        assert daemon.run("import", "-", stdin=opened).stdout.startswith("standard input")
    assert hottest(daemon, "--comm", "app") == "heavy"
    assert "a daemon is using" in Profctl("--db", daemon.db).run("import", workload, status=1).stderr


def test_a_binary_that_was_named_by_mistake_can_be_corrected(database, program, compile_program, tmp_path):
    recording = perf_record(program, tmp_path / "perf.data", "-B")
    wrong = compile_program("workload.c", "-pthread", *OTHER, name="app")
    samples = database.json("import", recording, "--binary", wrong)["samples"]
    assert hottest(database) != "heavy"
    database.run("import", recording)
    assert hottest(database) != "heavy"
    assert database.json("import", recording, "--binary", program)["named_binaries"] == 1
    assert hottest(database) == "heavy" and database.json("status")["samples"] == samples


def test_text_has_the_events_of_its_recording_and_no_age(database, program, tmp_path):
    recording = perf_record(program, tmp_path / "perf.data", "-e", "task-clock:uk")
    (tmp_path / "text").write_text(run(["perf", "script", "-i", recording, "--show-mmap-events"]).stdout)
    assert "nothing shows" not in database.run("import", recording).stderr
    assert "nothing shows" in Profctl("--db", tmp_path / "other").run("import", tmp_path / "text").stderr
    for source in (database, Profctl("--db", tmp_path / "other")):
        assert {event["name"] for event in source.json("status")["events"]} == {"cpu-clock:u", "task-clock"}


def test_a_compressed_file_is_told_how_to_unpack(database, recording):
    run(["gzip", recording])
    assert "zcat" in database.run("import", f"{recording}.gz", status=1).stderr


def test_a_running_process_is_known_by_its_program(database, shared_dir):
    database.run("import", shared_dir / "recordings/perf.data.forkexit-3.8")
    programs = {process["comm"]: process["executable"] for process in database.json("processes")["processes"]}
    assert programs["shill"] == "/usr/bin/shill" and programs["chrome"].endswith("/chrome")


def test_the_kernels_of_recordings_share_one_row(database, shared_dir):
    for name in ("forkexit-3.8", "hw_and_sw-3.4"):
        database.run("import", shared_dir / "recordings" / f"perf.data.{name}")
    top = database.json("top", "--event", "cycles", "--limit", 1000)
    assert [f["samples"] for f in top["functions"] if f["binary"] == "[kernel]"] == [top["basis"]["kernel"]]


def test_an_absurd_count_needs_force(database, program, tmp_path):
    address = run(["nm", program]).stdout.split(" T main\n")[0][-16:]
    text = tmp_path / "text"
    text.write_text(f"S {address} 5\nS {address} 12297832523381840770\n")
    refusal = database.run("import", text, "--binary", program, status=1).stderr
    assert "line 2: the count 12297832523381840770" in refusal
    assert database.json("import", text, "--binary", program, "--force")["samples"] == 2 ** 63 - 1
    text.write_text(f"S {address} {2 ** 56}\n")
    database.run("import", text, "--binary", program)
    database.run("import", text, "--binary", program, "--max-count", 1000, status=1)
    text.write_text(f"S {address} {2 ** 56}\nS {address} 1\n")
    assert f"the count {2 ** 56 + 1}" in database.run("import", text, "--binary", program, status=1).stderr


def test_bare_addresses_with_decimal_digits_are_no_llvm_profile(database, compile_program, tmp_path):
    (tmp_path / "text").write_text("".join(f"{address:>16}\n" for address in ("40100a", "401004", "401008")))
    program = compile_program("workload.c", "-pthread", "-no-pie")
    assert database.json("import", tmp_path / "text", "--binary", program)["samples"] == 3
