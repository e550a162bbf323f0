"""--branches, from the command line and the configuration to the plan."""
from support import BUILD_DIR, Profctl, run


def test_the_setting_is_checked_and_printed(tmp_path):
    (tmp_path / "conf").write_text("[sampling]\nbranches = OFF\n")
    check = [BUILD_DIR / "profd", "--config", tmp_path / "conf", "--check-config"]
    assert "branches = off\n" in run(check).stdout
    assert "branches = on\n" in run([*check, "--branches", "on"]).stdout
    assert "off, auto or on" in run([*check, "--branches", "maybe"], status=2).stderr


def test_on_fails_before_the_command_runs_and_auto_falls_back(tmp_path):
    recording, witness = Profctl("--db", tmp_path / "db"), tmp_path / "ran"
    rest = ["--event", "cpu-clock", "touch", witness]
    assert "cannot sample branch records" in recording.run("record", "--branches", "on", *rest, status=1).stderr
    assert not witness.exists()
    assert '"ip"' in recording.run("record", "--json", "--branches", "auto", *rest).stdout
    assert witness.exists()
