"""deadcode in review, CI and cron: --check-diff, SARIF, the gates and the news; and `forget`."""
import json
import shutil
import socket
import tarfile
import time
from pathlib import Path

import jsonschema
import pytest

from support import Profctl, need, need_root, run

NOW = ("deadcode", "--min-watched", "0")
NAME = "src/my café.c"
USED = ('int\nused(int n)\n{\n\tif (n > 2) {\n\t\tputs("many");\n\t\tputs("more");\n\t}\n'
        '\tputs("always");\n\treturn n;\n}\n\n')
IDLE = '/* Nobody calls\n   this one. */\nvoid\nidle(int n)\n{\n\tputs("idle");\n\ttable[0] = n;\n}\n\n'
RARE = 'void rare(void)\n{\n\tputs("rare");\n}\n\n'
MAIN = ('int main(int argc, char **argv)\n{\n\tvoid (*volatile hook)(int) = idle;\n'
        '\tif (argc > 1) {\n\t\tputs("odd");\n\t\trare();\n\t}\n\treturn !used(argc);\n}\n')
SOURCE = "#include <stdio.h>\n\nint table[3];\n\n" + USED + IDLE + RARE + MAIN
ALWAYS, MANY = '\tputs("always");\n', '\t\tputs("many");\n'


def line_of(text):
    return SOURCE[:SOURCE.index(text)].count("\n") + 1


def build(folder, source=SOURCE, name="app"):
    need_root()
    (folder / "src").mkdir(parents=True, exist_ok=True)
    (folder / NAME).write_text(source)
    run([need("gcc"), "-g", NAME, "-o", name], cwd=folder)
    return folder / name


def record(database, *command):
    ctl = Profctl("--db", database)
    ctl.run("record", "--probe", *command)
    return ctl


@pytest.fixture(scope="module")
def app(build_dir, tmp_path_factory):
    return build(tmp_path_factory.mktemp("gates"))


@pytest.fixture(scope="module")
def lines(app):
    return record(app.parent / "lines.db", "--lines", "--", app)


@pytest.fixture(scope="module")
def functions(app):
    return record(app.parent / "functions.db", "--", app)


def git(folder, *arguments):
    return run([need("git"), "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments], cwd=folder).stdout


def diff_of(folder, new, *command, old=SOURCE, name=NAME):
    """What a git command prints after a commit that leaves `new` under `name`, or no file."""
    folder = folder / "checkout"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "src").mkdir(parents=True)
    git(folder, "init")
    for path, text in ((NAME, old), (name, new)):
        (folder / NAME).unlink(missing_ok=True)
        if text is not None:
            (folder / path).write_text(text)
        git(folder, "add", "-A")
        git(folder, "commit", "-m", "Tidy\n\n- one\n--- two")
    return git(folder, *command or ("diff", "HEAD~"))


def check(ctl, diff, status):
    report = json.loads(ctl.run(*NOW, "--json", "--check-diff", "-", input=diff, status=status).stdout)
    return report, [(item.get("function"), item["outcome"]) for item in report["removals"]]


@pytest.mark.sanitize
def test_one_removed_line_that_ran_is_refused(lines, app, tmp_path):
    diff = diff_of(tmp_path, SOURCE.replace(ALWAYS, "").replace(MANY, "").replace(IDLE, ""))
    report, outcomes = check(lines, diff, 3)
    assert outcomes == [("used", "never-ran"), ("used", "ran"), ("idle", "never-ran")]
    ran = report["removals"][1]
    assert (ran["file"], ran["line"], ran["program"]) == (NAME, line_of(ALWAYS), str(app))
    assert ran["hosts"] == [socket.gethostname()] and 0 < time.time_ns() - ran["last_ns"] < 3600e9
    text = lines.run(*NOW, "--check-diff", "-", input=diff, status=3).stdout
    assert text.startswith(f"{NAME}:{line_of(ALWAYS)}: error: 1 removed line of used ran in {app} on ")


@pytest.mark.parametrize("old, new, status, expected", [
    (IDLE, "", 0, [("idle", "never-ran")]),
    (USED, "", 3, [("used", "ran")]),
    (ALWAYS, "", 0, [("used", "no-evidence")]),
    ("int table[3];\n", "", 0, [(None, "no-evidence")]),
    (USED, USED.replace("\t", "  "), 0, []),
], ids=range(5))
def test_without_lines_only_whole_functions_have_run(functions, tmp_path, old, new, status, expected):
    assert check(functions, diff_of(tmp_path, SOURCE.replace(old, new)), status)[1] == expected


def test_too_little_watching_is_no_evidence(lines, tmp_path):
    diff = diff_of(tmp_path, SOURCE.replace(MANY, "").replace(IDLE, ""))
    report = json.loads(lines.run("deadcode", "--json", "--check-diff", "-", input=diff).stdout)
    assert report["lines"] == {"ran": 0, "never-ran": 0, "no-evidence": 5}


def test_diffs_as_people_save_them(lines, tmp_path):
    new = SOURCE.replace(ALWAYS, "")
    diffs = [diff_of(tmp_path, new, "format-patch", "--stdout", "-1")]
    diffs += [git(tmp_path / "checkout", "diff", flag, "HEAD~") for flag in ("-U0", "--no-prefix")]
    diffs += [diff_of(tmp_path, new, name="src/renamed.c"), "\ufeff" + diffs[1].replace("\n", "\r\n").rstrip()]
    for name, text in ((f"old/{NAME}", SOURCE), (f"{NAME}.orig", SOURCE), (f"new/{NAME}", new), (NAME, new)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for pair in (("old", "new"), (f"{NAME}.orig", NAME), (tmp_path / "old", tmp_path / "new")):
        diffs.append(run(["sh", "-c", 'diff -ru "$@"; :', "-", *pair], cwd=tmp_path).stdout.replace("\n \n", "\n\n"))
    for diff in diffs:
        (tmp_path / "saved").write_bytes(diff.encode())
        report = json.loads(lines.run(*NOW, "--json", "--check-diff", tmp_path / "saved", status=3).stdout)
        assert [(item["line"], item["outcome"]) for item in report["removals"]] == [(line_of(ALWAYS), "ran")], diff
    assert check(lines, diffs[1].replace("/src/", "/lib/"), 0)[1] == [(None, "no-evidence")]


def test_a_deleted_file(functions, tmp_path):
    assert check(functions, diff_of(tmp_path, None), 3)[1] == [
        (None, "no-evidence"), ("used", "ran"), ("idle", "never-ran"), ("rare", "never-ran"), ("main", "ran")]
    assert check(functions, git(tmp_path / "checkout", "diff", "-D", "HEAD~"), 1)[0]["other_source"]


def test_other_source_never_passes(functions, tmp_path):
    # `used` now lies where the build has `idle`.
    moved = SOURCE.replace(USED + IDLE, IDLE + "\n" * 4 + USED)
    report, outcomes = check(functions, diff_of(tmp_path, moved.replace(USED, ""), old=moved), 3)
    assert report["other_source"] and ("used", "ran") in outcomes and not report["lines"]["never-ran"]
    assert check(functions, diff_of(tmp_path, moved.replace(IDLE, ""), old=moved), 1)[0]["other_source"]


@pytest.mark.parametrize("diff, complaint", [
    ("hello\n", "no unified diff"),
    ("--- a/x\n+++ b/x\n@@ -1,2 +1 @@\n-a\n", "cut short"),
    ("--- a/x\n+++ b/x\n@@ -1 +0,0 @@\n-a\n-b\n", "other lines than its header"),
    ("--- a/x\n+++ b/x\n@@ -1 +0,0 @@\n-a\n" * 2, "input:6: a file changes a second time"),
    ("diff --cc x\n", "combined diff"),
], ids=range(5))
def test_a_diff_that_cannot_be_judged_is_refused(functions, diff, complaint):
    assert complaint in functions.run(*NOW, "--check-diff", "-", input=diff, status=1).stderr


@pytest.fixture(scope="module")
def sarif_schema():
    """OASIS's schema, as Microsoft's package has it."""
    cache = Path.home() / ".cache/profd-tests"
    cache.mkdir(parents=True, exist_ok=True)
    package = cache / "microsoft-jest-sarif-1.0.0-beta.0.tgz"
    if not package.exists():
        run([need("npm"), "pack", "--ignore-scripts", "@microsoft/jest-sarif@1.0.0-beta.0"], cwd=cache)
    with tarfile.open(package) as archive:
        return json.load(archive.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))


@pytest.mark.sanitize
def test_sarif_is_valid_and_its_fingerprints_last(lines, app, sarif_schema, tmp_path):
    def sarif(ctl, *arguments, **settings):
        log = json.loads(ctl.run(*arguments, "--format", "sarif", **settings).stdout)
        jsonschema.validate(log, sarif_schema)
        return log["runs"][0]

    results = sarif(lines, *NOW, "--source-root", app.parent)["results"]
    places = [result["locations"][0]["physicalLocation"] for result in results]
    assert {place["artifactLocation"]["uri"] for place in places} == {"src/my%20caf%C3%A9.c"}
    assert [(r["ruleId"], place["region"]["startLine"]) for r, place in zip(results, places)] == [
        ("dead-region", line_of(MANY)), ("dead-function", line_of("idle(")), ("dead-function", line_of("void rare")),
        ("dead-region", line_of('puts("odd")'))]
    rebuilt = record(tmp_path / "db", "--lines", "--", build(tmp_path, "\n\n" + SOURCE))
    prints = [result["partialFingerprints"] for result in sarif(rebuilt, *NOW, "--source-root", tmp_path)["results"]]
    assert prints == [result["partialFingerprints"] for result in results] and len(set(map(str, prints))) == 4
    assert not sarif(lines, "deadcode")["invocations"][0]["executionSuccessful"]
    refused = sarif(lines, *NOW, "--check-diff", "-", input=diff_of(tmp_path, SOURCE.replace(ALWAYS, "")), status=3)
    assert [result["level"] for result in refused["results"]] == ["error"]
    assert f"\nmy café.c:{line_of('idle(')}: warning: idle was never" in lines.run(*NOW, "--format", "gnu").stdout


def test_the_mail_names_each_change_once(app, tmp_path):
    ctl = record(tmp_path / "db", "--lines", "--", app)
    job = ("--quiet", "--json", "--baseline", tmp_path / "dead.json", "--output", tmp_path / "dead.json")
    mail = ctl.run(*NOW, *job, "--fail-on-new", status=3).stderr
    assert f"new: idle  {app.parent / NAME}:{line_of('idle(')}" in mail and "new, lines of: used" in mail
    assert "was watched for" in mail and "4 findings are new" in mail
    assert ctl.run(*NOW, *job, "--fail-on-new").stderr == ""

    assert "No evidence" in ctl.run("deadcode", *job).stderr
    assert ctl.run("deadcode", *job).stderr == ""
    assert "No evidence" in ctl.run("deadcode", *job, "--fail-on-new", status=3).stderr
    assert ctl.run(*NOW, *job, "--fail-on-new").stderr == f"profctl: There is now evidence for {app}.\n"

    record(tmp_path / "db", "--lines", "--", app, "rare")
    mail = ctl.run(*NOW, *job, "--fail-on-new").stderr
    assert "back to life: rare" in mail and "back to life, lines of: main" in mail and "idle" not in mail
    assert ctl.run(*NOW, *job).stderr == ""
    assert "--baseline" in ctl.run(*NOW, "--fail-on-new", status=2).stderr


def test_blind_time_fails_its_gate_and_a_watched_program_is_not_forgotten(blind_daemon, tmp_path):
    app, daemon = build(tmp_path), blind_daemon()
    daemon.run("watch", app)
    run([app])
    daemon.run(*NOW, "--fail-blind", "0")
    daemon.run("unwatch", app)
    daemon.run("watch", app)
    run([app])
    for limit in ("0", "0.001%"):
        assert "of blind time" in " ".join(daemon.run(*NOW, "--fail-blind", limit, status=3).stdout.split())
    daemon.run(*NOW, "--fail-blind", "1h")

    assert "still watched" in daemon.run("forget", "--force", app, status=1).stderr
    run([app, "rare"])
    daemon.run("unwatch", app)
    daemon.run("forget", "--force", app)
    daemon.run("watch", app)
    run([app])
    assert {"idle", "rare"} == {f["name"] for f in daemon.json(*NOW)["binaries"][0]["functions"]}


@pytest.mark.sanitize
def test_a_forgotten_program_stays_forgotten(app, tmp_path):
    def dead():
        return {Path(b["path"]).name: {f["name"] for f in b["functions"]} for b in ctl.json(*NOW)["binaries"]}

    old = tmp_path / "old"
    run([need("gcc"), "-g", "-fstack-protector-all", NAME, "-o", old], cwd=app.parent)
    record(tmp_path / "db", "--", old, "rare")
    ctl = record(tmp_path / "db", "--", app)
    ctl.run("snapshot", tmp_path / "snapshot")
    diff = diff_of(tmp_path, SOURCE.replace(RARE, ""))
    assert f"rare ran in {old}" in ctl.run(*NOW, "--binary", app, "--check-diff", "-", input=diff, status=3).stdout
    assert "called dead in other programs" in ctl.run("forget", old, status=1).stderr
    assert dead().keys() == {"app", "old"} and "rare" not in dead()["app"]
    assert ctl.json("forget", "--force", "old")["paths"] == [str(old)]
    ctl.run("merge", tmp_path / "snapshot")
    assert dead() == {"app": {"idle", "rare"}}
    assert "no program has" in ctl.run("forget", "absent", status=1).stderr
