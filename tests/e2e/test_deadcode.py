"""profctl deadcode, on a program whose unused functions are known."""
import csv
import io
import json
import os
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from support import PROGRAMS_DIR, Profctl, need, need_root, run

NOW = ("deadcode", "--min-watched", "0")
BODY = '{ for (volatile int i = 0; i < %d; i++) printf("%%s %%d\\n", __func__, i); puts("done"); }\n'
HOSTILE = "=1+2,<b>'x'"
SOURCES = {
    "old/legacy.c": f"__attribute__((noipa)) static void helper(void) {BODY % 1}"
                    f"__attribute__((noipa)) void to_be_named(void) {BODY % 2}"
                    'void legacy_export(void) { helper(); to_be_named(); puts("exported"); }\n',
    "lib/used.c": f"__attribute__((noipa)) static void helper(void) {BODY % 3}"
                  'void tools_used(void) { helper(); puts("used"); }\n'
                  f"void tools_idle(void) {BODY % 4}",
    # The kernel cannot probe a lock prefix, so nobody knows whether all of this file is idle.
    "lib/mixed.c": f"void tools_mixed(void) {BODY % 5}"
                   "void locked(int *p) { __atomic_fetch_add(p, 1, __ATOMIC_RELAXED); }\n",
}
DUMP, INDEX, PRICE = "shop::Cart::dump(char const*)", "shop::Cart::operator[](int)", "void shop::price<long>(long)"
DEAD = {DUMP, INDEX, PRICE, "shop::refund()", "shop::voucher()", "helper", HOSTILE, "legacy_export", "tools_idle",
        "tools_mixed"}


def build(folder, *flags):
    for name, text in SOURCES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("#include <stdio.h>\n" + text)
    shutil.copy(PROGRAMS_DIR / "shop.cc", folder)
    run([need("gcc"), "-O2", "-fcf-protection=none", *flags, "shop.cc", *SOURCES, "-o", "shop"], cwd=folder)
    (folder / "shop").write_bytes((folder / "shop").read_bytes().replace(b"to_be_named", HOSTILE.encode()))
    return folder / "shop"


def record(program, *arguments, probe=True):
    need_root()
    ctl = Profctl("--db", program.parent / ("probed.db" if probe else "sampled.db"))
    ctl.run("record", *["--probe"] * probe, "--", program, *arguments)
    return ctl


def names(functions):
    return {f["name"] for f in functions if "file" in f or "::" in f["name"]}


def report_of(ctl, *arguments):
    (binary,) = ctl.json(*NOW, *arguments)["binaries"]
    return binary


@pytest.fixture(scope="module")
def program(build_dir, tmp_path_factory):
    return build(tmp_path_factory.mktemp("release-1"), "-g")


@pytest.fixture(scope="module")
def ctl(program):
    return record(program)


def test_lists_what_never_ran_by_size_with_its_source(ctl, program):
    binary = report_of(ctl)
    functions = binary["functions"]
    assert names(functions) == DEAD
    assert [f["size"] for f in functions] == sorted((f["size"] for f in functions), reverse=True)
    assert binary["totals"]["dead"] == {"functions": len(functions), "bytes": sum(f["size"] for f in functions)}
    size = re.search(r" (\w+) T tools_idle", run([need("nm"), "-S", program]).stdout)[1]
    (idle,) = (f for f in functions if f["name"] == "tools_idle")
    assert (idle["size"], idle["file"], idle["line"]) == (int(size, 16), str(program.parent / "lib/used.c"), 4)
    assert [f["name"] for f in functions if f.get("shared_source")] == [PRICE]
    assert "tiny(int)" in names(binary["maybe_inlined"])
    for group in binary["groups"]:
        for file in group["files"]:
            assert {functions[i].get("file", "") for i in file["members"]} == {file["name"]}
            assert file["bytes"] == sum(functions[i]["size"] for i in file["members"])
    assert binary["groups"][0]["name"] == f"{program.parent}/"
    assert [Path(f).name for f in binary["silent_files"]] == ["legacy.c"]


def test_text_opens_with_what_was_observed_and_repeats_exactly(ctl, tmp_path):
    text = ctl.run(*NOW).stdout
    marks = ["Watched", "Never entered", "Files in which nothing ran", f"{DUMP}  shop.cc:", "may have been inlined"]
    assert [text.index(m) for m in marks] == sorted(text.index(m) for m in marks)
    ctl.run(*NOW, "--output", tmp_path / "report", env=os.environ | {"TZ": "Asia/Tokyo"})
    assert (tmp_path / "report").read_text() == text
    brief = ctl.run(*NOW, "--limit", 1).stdout
    assert DUMP in brief and "tools_idle" not in brief


@pytest.mark.sanitize
def test_gives_namespaces_without_dwarf(build_dir, tmp_path):
    binary = report_of(record(build(tmp_path)))
    assert {f["namespace"] for f in binary["inlining_unknown"]} == {"shop::Cart", "shop", ""}
    assert binary["silent_files"] is None


def test_names_no_file_as_idle_after_link_time_optimization(build_dir, tmp_path):
    binary = report_of(record(build(tmp_path, "-g", "-flto", "-rdynamic")))
    assert binary["functions"] and binary["silent_files"] is None


def test_gate_holds_up_to_the_byte(ctl):
    dead = ctl.json(*NOW)["dead"]["bytes"]
    ctl.run(*NOW, "--fail-over", dead)
    assert "gate fails" in ctl.run(*NOW, "--fail-over", dead - 1, status=3).stdout


def test_no_evidence_is_news_in_every_format_and_fails_a_gate(ctl, program, tmp_path):
    sampled = record(program, probe=False)
    shutil.copy(program.parent / "sampled.db", tmp_path / "empty.db")
    with sqlite3.connect(tmp_path / "empty.db") as db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if re.search("binar|chunk|evidence|window", table):
                db.execute(f"DELETE FROM {table}")
    empty = Profctl("--db", tmp_path / "empty.db")
    gate = ("deadcode", "--quiet", "--fail-over", "1G")
    for source, advice in ((ctl, "another [67]d"), (sampled, "profctl watch"), (empty, "profctl watch")):
        assert re.search(advice, " ".join(source.run(*gate, status=3).stdout.split()))
        assert source.run("deadcode", "--quiet").stdout
        assert not json.loads(source.run(*gate, "--json", status=3).stdout)["sufficient"]
        assert ",no-evidence," in source.run(*gate, "--format", "csv", status=3).stdout
        lcov = source.run(*gate, "--format", "lcov", status=3)
        assert not lcov.stdout and "evidence" in lcov.stderr
    ctl.run(*gate, "--binary", "absent", status=3)
    ctl.run("deadcode", "--binary", "absent", status=1)


def test_weak_evidence_is_marked_and_satisfies_no_gate(ctl):
    report = json.loads(ctl.run("deadcode", "--include-unseen", "--json", "--fail-over", "1G", status=3).stdout)
    (binary,) = report["binaries"]
    assert names(binary["functions"]) == DEAD and all(f["weak"] for f in binary["functions"])
    assert report["dead"]["bytes"] == 0 and not binary["silent_files"]


@pytest.mark.parametrize("pattern, hidden", [
    ("tools_*", {"tools_idle", "tools_mixed"}),
    ("shop::Cart::dump", {DUMP}),
    (INDEX, {INDEX}),
    ("_ZN4shop6refund*", {"shop::refund()"}),
    ("old/", {"helper", HOSTILE, "legacy_export"}),
    ("./lib/u[a-z]ed.c", {"tools_idle"}),
    ("leg*", {"legacy_export"}),
])
@pytest.mark.sanitize
def test_ignore_file(ctl, tmp_path, pattern, hidden):
    (tmp_path / "keep").write_bytes(f"\ufeff# why\r\n\r\n  {pattern} \t# because\r\nstale_*".encode())
    result = ctl.run(*NOW, "--json", "--ignore", tmp_path / "keep")
    (binary,) = json.loads(result.stdout)["binaries"]
    assert names(binary["functions"]) == DEAD - hidden
    assert binary["totals"]["ignored"]["functions"] == len(hidden)
    assert bool(binary["silent_files"]) == ("legacy_export" not in hidden)
    assert re.findall(r"keep:(\d+): '(.*)' matches nothing", result.stderr) == [("4", "stale_*")]


def test_an_ignore_file_that_was_pasted_from_code(ctl, tmp_path):
    (tmp_path / "keep").write_text('\u00a0"legacy_export",\na; b')
    result = ctl.run(*NOW, "--json", "--ignore", tmp_path / "keep")
    assert names(json.loads(result.stdout)["binaries"][0]["functions"]) == DEAD - {"legacy_export"}
    assert "each pattern needs a line of its own" in result.stderr


def test_many_stale_patterns_do_not_bury_the_report(ctl, tmp_path):
    (tmp_path / "keep").write_text("".join(f"stale{i}*\n" for i in range(100)))
    result = ctl.run(*NOW, "--json", "--ignore", tmp_path / "keep")
    assert result.stderr.count("matches nothing") == 20 and "80 more" in result.stderr
    assert len(json.loads(result.stdout)["unused_patterns"]) == 100


def test_quiet_without_news_prints_nothing(ctl, tmp_path):
    (tmp_path / "keep").write_text("*\nstale\n")
    result = ctl.run(*NOW, "--quiet", "--fail-over", 0, "--ignore", tmp_path / "keep")
    assert (result.stdout, result.stderr) == ("", "")
    assert DUMP in ctl.run(*NOW, "--quiet").stdout


@pytest.mark.sanitize
def test_baseline_follows_functions_through_a_rebuild(ctl, tmp_path):
    baseline = tmp_path / "dead.json"
    job = ("--quiet", "--json", "--baseline", baseline, "--output", baseline)
    assert " new, " in ctl.run(*NOW, *job).stderr
    again = ctl.run(*NOW, *job)
    assert (again.stdout, again.stderr) == ("", "")

    later = record(build(tmp_path / "release-2", "-g", "-DNEXT_RELEASE", "-falign-functions=64"), "refund")
    # A report that comes too early to judge must not make the job forget what was dead.
    assert "No evidence" in later.run("deadcode", *job).stderr
    binary = report_of(later, "--baseline", baseline)
    assert names(f for f in binary["functions"] if f.get("new")) == {"shop::coupon()"}
    assert not binary["changes"]["revived"]

    ctl.run(*NOW, "--json", "--output", baseline)
    changes = report_of(later, "--baseline", baseline)["changes"]
    assert (names(changes["revived"]), names(changes["gone"])) == ({"shop::refund()"}, {"shop::voucher()"})
    assert (changes["new"], changes["undecided"]) == (1, [])
    assert "Came back to life" in later.run(*NOW, "--quiet", "--baseline", baseline).stdout


@pytest.mark.parametrize("option, content, complaint", [
    ("--baseline", b"", "not a JSON report"),
    ("--baseline", b'{"binaries": []}', "not a dead-code report"),
    ("--baseline", b'{"report": "deadcode", "binaries": [{"path": "a", "functions": [1]}]}', "binary 1 lacks"),
    ("--baseline", b'{"report": "deadcode",\n"binaries": []}\n{', "input:3: not a JSON report"),
    ("--ignore", "a\n".encode("utf-16"), "UTF-8"),
    ("--ignore", b"".join(b"f%d*\n" % i for i in range(10001)), "10001: more than"),
], ids=range(6))
def test_bad_files_are_refused_and_leave_the_output_alone(ctl, tmp_path, option, content, complaint):
    (tmp_path / "input").write_bytes(content)
    (tmp_path / "output").write_text("earlier")
    assert complaint in ctl.run(*NOW, option, tmp_path / "input", "--output", tmp_path / "output", status=1).stderr
    assert (tmp_path / "output").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_a_long_baseline_and_an_ignore_file_may_be_pipes(ctl):
    earlier = ctl.json(*NOW)
    removed = [{"name": f"é{i}", "source_name": f"é{i}", "size": i} for i in range(5000)]
    earlier["binaries"][0]["functions"] += removed
    piped = ctl.run(*NOW, "--json", "--baseline", "/dev/stdin", input=json.dumps(earlier, indent=1, ensure_ascii=False))
    changes = json.loads(piped.stdout)["binaries"][0]["changes"]
    assert changes == {"new": 0, "revived": [], "undecided": [], "gone": removed}
    text = ctl.run(*NOW, "--limit", 2, "--baseline", "/dev/stdin", input=json.dumps(earlier)).stdout
    assert "since the baseline (5,000):" in text and "and 4,998 more" in text
    assert json.loads(ctl.run(*NOW, "--json", "--ignore", "/dev/stdin", input="*").stdout)["dead"]["functions"] == 0


def test_text_may_not_replace_its_baseline(ctl, tmp_path):
    assert "--json" in ctl.run(*NOW, "--baseline", tmp_path / "a", "--output", tmp_path / "a", status=2).stderr


def test_csv_holds_no_formula(ctl):
    rows = list(csv.DictReader(io.StringIO(ctl.run(*NOW, "--format", "csv").stdout)))
    dead = {row["name"] for row in rows if row["finding"] == "never-entered" and row["file"]}
    assert dead == DEAD - {HOSTILE} | {"\\x3d" + HOSTILE[1:]}


def test_genhtml_reads_lcov(ctl, tmp_path):
    ctl.run(*NOW, "--format", "lcov", "--output", tmp_path / "dead.info")
    result = run([need("genhtml"), tmp_path / "dead.info", "--output-directory", tmp_path / "html"])
    # main, price<char>, tools_used and its helper ran. price<long> shares its line with one of them.
    assert f"(4 of {4 + len(DEAD) - 1} functions)" in result.stdout
    # lcov 2 would like each function's last line, in a form that lcov 1 cannot read.
    assert [line for line in result.stderr.splitlines() if "unsupported" not in line] == []
    assert "<b>" not in (tmp_path / "dead.info").read_text()


@pytest.mark.parametrize("compiler, flags", [("clang++-22", ()), ("g++", ("-flto",))])
def test_code_that_the_optimiser_hid_is_not_to_be_deleted(compile_program, tmp_path, compiler, flags):
    program = compile_program("hidden.cc", "-g", *flags, compiler=compiler)
    database = Profctl("--db", tmp_path / "db")
    database.run("record", "--probe", "--", program)
    rows = csv.DictReader(database.run("deadcode", "--min-watched", 0, "--format", "csv").stdout.splitlines())
    dead = {row["name"]: row["shared_source"] for row in rows if row["finding"] == "never-entered"}
    assert dead == {"unused": "", "double scale<double>(double)": "yes"}


def test_a_new_build_without_samples_is_chosen_over_an_old_one_with_some(compile_program, workload, tmp_path):
    database, app = Profctl("--db", tmp_path / "db"), shutil.copy(workload, tmp_path / "app")
    database.run("record", "--frequency", 4000, "--", app, "work", 20)
    os.unlink(app)
    shutil.copy(compile_program("hidden.cc", "-g", compiler="g++"), app)
    database.run("record", "--frequency", 1, "--probe", "--", app)
    assert "unused" in database.run("deadcode", "--binary", "app", "--min-watched", 0).stdout
