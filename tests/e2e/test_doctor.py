"""`profctl doctor` on the host as it is. tests/unit/test_doctor.c has the hosts that refuse things."""
import json
import os

from support import Profctl


def test_it_examines_the_daemon_or_else_the_user(attach, workload, tmp_path):
    _, daemon = attach(workload, "wait")
    for ctl, answers in (daemon, "ok"), (Profctl("--socket", tmp_path / "none"), "warning"):
        report = json.loads(ctl.run("doctor", "--json").stdout)
        status = {check["id"]: check["status"] for check in report["checks"]}
        assert (report["uid"], status["daemon"], status["own-processes"]) == (os.geteuid(), answers, "ok")
        assert all(("remedy" in check) == (check["status"] != "ok") for check in report["checks"])
    assert "remedy: " in ctl.run("doctor").stdout
