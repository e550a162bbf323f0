"""What all exports have in common. Each format is tested against its consumer in tests/oracle."""
import shutil

import pytest

from support import Profctl, run
from support.workload import WORK

pytestmark = pytest.mark.sanitize


@pytest.fixture
def planted(workload, tmp_path):
    """planted(count) -> a database with that many samples at the start of main()."""
    def plant(count):
        address = run(["nm", workload]).stdout.split(" T main\n")[0][-16:]
        (tmp_path / "text").write_text(f"S {address} {count}\n")
        database = Profctl("--db", tmp_path / "db")
        database.run("import", tmp_path / "text", "--binary", workload, "--force")
        return database
    return plant


def test_a_profile_with_an_error_needs_force_and_leaves_the_old_file(planted, tmp_path):
    database, output = planted(2 ** 60), tmp_path / "out"
    output.write_text("old")
    assert "absurd-count" in database.run("export", "--format", "bolt", "--output", output, status=1).stderr
    assert output.read_text() == "old" and not list(tmp_path.glob("*out?*"))
    assert "absurd-count" in database.run("export", "--format", "bolt", "--output", output, "--force").stderr
    assert str(2 ** 60) in output.read_text()


def test_a_thin_profile_gets_a_warning_and_the_command_comes_last(planted, tmp_path):
    output = tmp_path / "it's here"
    lines = planted(3).run("export", "--format", "bolt", "--output", output).stderr.splitlines()
    assert any("density" in line for line in lines) and lines[-1].startswith("  llvm-bolt")
    assert any(f"'{tmp_path}/it'\\''s here'" in line for line in lines)


def test_nothing_is_written_without_samples_or_a_format(planted, tmp_path):
    database, output = planted(3), ("--output", tmp_path / "out")
    assert "llvm-sample" in database.run("export", *output, status=2).stderr
    assert "llvm-sample" in database.run("export", "--format", "llvm", *output, status=2).stderr
    database.run("export", "--format", "bolt", "--until", "2020-01-01", *output, status=1)
    assert not (tmp_path / "out").exists()


def test_a_daemon_exports_the_selected_program(attach, workload):
    process, daemon = attach(workload, "wait", WORK, "wait")
    process.step()
    order = daemon.run("export", "--pid", process.pid, "--format", "symbol-order").stdout.split()
    assert order.index("heavy") < order.index("light")


def test_the_database_and_the_binary_are_not_overwritten(planted, workload, tmp_path):
    database = planted(3)
    for precious in (tmp_path / "db", shutil.copy(workload, tmp_path / "app")):
        before = precious.read_bytes()
        assert "remove it first" in database.run("export", "--format", "bolt", "--output", precious, status=1).stderr
        assert precious.read_bytes() == before


def test_an_unstripped_copy_gives_names_and_is_the_file_in_the_commands(compile_program, tmp_path):
    full = compile_program("workload.c", "-pthread", "-gdwarf-4")
    run(["strip", full, "-o", tmp_path / "stripped"])
    database = Profctl("--db", tmp_path / "db")
    database.run("record", "--frequency", 4000, "--", tmp_path / "stripped", "work", 100)
    assert "heavy" in database.run("export", "--format", "symbol-order", "--binary", full).stdout.split()
    assert f"--binary={full} " in database.run("export", "--format", "autofdo", "--binary", full).stderr
