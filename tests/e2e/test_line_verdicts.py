"""Verdicts on lines and inlined functions, where they meet builds, other programs, baselines and the fleet."""
import json
import re

import pytest

from support import Profctl, need, need_root, profctl, run
from support.blocks import block_states
from support.database import db_edit

NOW = ("deadcode", "--min-watched", "0")
# Each letter of an argument takes one branch. The comments name the lines.
LIBRARY = """#include <stdio.h>
#include <string.h>

static inline void only_used(const char *text) { printf("used %s\\n", text); }
static inline void only_idle(const char *text) { printf("idle %s %s\\n", text, text); }
void both_used(const char *text) { printf("both %s %d\\n", text, *text); fflush(stdout); fflush(stderr); }

__attribute__((noinline)) void steady(const char *text)
{
    if (strchr(text, 'a'))
        printf("a %s\\n", text); /* a */
    fflush(stdout);
    if (strchr(text, 'b'))
        fprintf(stderr, "b %s\\n", text); /* b */
    fflush(stderr);
    if (strchr(text, 'c'))
        perror(text); /* c */
    fflush(NULL);
}

__attribute__((noinline)) void changing(const char *text)
{
#ifdef CHANGED
    if (!*text)
        putchar('?');
#endif
    if (strchr(text, 'x'))
        printf("x %s\\n", text); /* x */
    fflush(stdout);
    if (strchr(text, 'y'))
        perror(text); /* y */
    fflush(NULL);
}

__attribute__((noinline, flatten)) void hosting(const char *text)
{
    only_used(text);
    both_used(text);
    if (strchr(text, 'i'))
        only_idle(text);
    fflush(NULL);
}
"""
MAIN = """#include <string.h>
#include <time.h>
void steady(const char *), changing(const char *), hosting(const char *);
int main(int count, char **words)
{
    steady(words[1]);
    if (!strchr(words[1], '-'))
        changing(words[1]);
    hosting(words[1]);
    while (strchr(words[1], 's') && clock() < 60000)
        for (volatile int i = 0; i < 99999; i++)
            if (i & 1)
                i += 2;
}
"""
NAMED = {number: name for number, text in enumerate(LIBRARY.splitlines(), 1) for name in re.findall(r"/\* (.) ", text)}


class Site:
    def __init__(self, folder):
        need_root()
        self.folder, self.ctl = folder, Profctl("--db", folder / "db")

    def build(self, name="app", *flags):
        (self.folder / "library.c").write_text(LIBRARY)
        (self.folder / f"{name}.c").write_text(MAIN)
        (self.folder / name).unlink(missing_ok=True)
        run([need("gcc"), "-O2", "-g", *flags, f"{name}.c", "library.c", "-o", name], cwd=self.folder)

    def record(self, letters, name="app", lines=True, ctl=None):
        (ctl or self.ctl).run("record", "--probe", *["--lines"] * lines, "--", self.folder / name, letters)

    def report(self, *arguments, ctl=None):
        (binary,) = (ctl or self.ctl).json(*NOW, "--binary", "app", *arguments)["binaries"]
        return binary


@pytest.fixture
def site(build_dir, tmp_path):
    site = Site(tmp_path)
    site.build()
    return site


def regions(report):
    return {name: region for region in report["regions"] for number, name in NAMED.items()
            if region["file"].endswith("library.c") and region["line"] <= number <= region["last_line"]}


def dead(report):
    return {f["name"] for f in report["functions"] if f.get("file")}


def functions(ctl, *arguments):
    return {f["name"]: f for f in ctl.json("coverage", *arguments)["binaries"][0]["functions"]}


@pytest.mark.sanitize
def test_inlined_functions_get_verdicts_that_baselines_and_gates_use(site, tmp_path):
    site.record("a", lines=False)
    before = functions(site.ctl)
    assert before["both_used"]["state"] == "inlined" and "only_idle" not in before

    site.record("a")
    after = functions(site.ctl)
    assert [after[name]["state"] for name in ("both_used", "only_used")] == ["executed"] * 2
    assert after["only_idle"]["state"] == "never-entered" and after["only_idle"]["only_inlined"]
    assert int(after["only_idle"]["address"], 16) - int(after["hosting"]["address"], 16) < after["hosting"]["size"]
    report = site.report()
    assert dead(report) == {"only_idle"} and set(regions(report)) == set("bcxy")
    site.ctl.run(*NOW, "--fail-over", sum(f["size"] for f in report["functions"] if "file" not in f), status=3)
    assert not site.ctl.json("deadcode")["binaries"][0]["regions"]

    (tmp_path / "ignore").write_text("only_*\nsteady\n")
    ignoring = site.report("--ignore", tmp_path / "ignore")
    assert not dead(ignoring) and set(regions(ignoring)) == set("xy")

    (tmp_path / "baseline").write_text(json.dumps({"report": "deadcode", "binaries": [ignoring]}))
    compared = regions(site.report("--baseline", tmp_path / "baseline"))
    assert {name for name, region in compared.items() if region.get("new")} == set("bc")

    site.ctl.run(*NOW, "--json", "--output", tmp_path / "baseline")
    assert not site.ctl.run(*NOW, "--quiet", "--baseline", tmp_path / "baseline").stdout
    site.record("i")
    assert [f["name"] for f in site.report("--baseline", tmp_path / "baseline")["changes"]["revived"]] == ["only_idle"]


def test_lines_follow_unchanged_functions_across_builds(site):
    site.record("ax")
    site.build("app", "-DCHANGED")
    site.record("b-")
    assert set(regions(site.report())) == {"c"}

    site.record("b")
    report = site.report()
    found, (new, old) = regions(report), report["observed"]["builds"]
    assert set(found) == set("cxy") and set(regions(site.report("--one-build"))) == set("acxy")
    assert found["c"]["watched_ns"] == new["watched_ns"] + old["watched_ns"]
    assert 0 < found["y"]["watched_ns"] <= new["watched_ns"]


def test_a_build_without_lines_adds_no_time_and_its_doubts_end_with_it(site):
    site.record("a", lines=False)
    site.build("app", "-DCHANGED")
    site.record("b")
    report = site.report()
    assert set(regions(report)) == set("acxy") and dead(report) == {"only_idle"}
    for found in [*report["regions"], *(f for f in report["functions"] if "file" in f)]:
        assert 0 < found["watched_ns"] <= report["observed"]["builds"][0]["watched_ns"]

    site.build("app", "-DCHANGED", "-Wl,--build-id=0x12345678")
    site.record("b")
    later = site.report()
    newest = later["observed"]["builds"][0]["watched_ns"]
    assert regions(later)["c"]["watched_ns"] == regions(report)["c"]["watched_ns"] + newest
    assert [f["watched_ns"] > newest for f in later["functions"] if "file" in f] == [True]


@pytest.mark.parametrize("letters, lines, left, idle", [("bx", True, "cy", True), ("i", True, "bcxy", False),
                                                        ("a-", False, "xy", False)])
def test_what_another_program_ran_or_may_have_is_not_listed(site, letters, lines, left, idle):
    site.record("a")
    site.build("billing")
    site.record(letters, "billing", lines)
    report = site.report()
    assert set(regions(report)) == set(left) and ("only_idle" in dead(report)) == idle


def test_the_report_says_when_runs_were_outside_the_verdicts_on_lines(site):
    def warns():
        return any("since run without --lines" in text for text in site.report()["observed"]["caveats"])

    site.record("a")
    assert not warns()
    site.record("ac", lines=False)
    assert warns()
    site.record("a")
    assert not warns()


def test_lines_go_through_snapshots_merges_pushes_and_pulls(site, clickhouse, tmp_path):
    other, plain = Profctl("--db", tmp_path / "other.db"), Profctl("--db", tmp_path / "plain.db")
    server = ("--clickhouse", clickhouse.url, "--database", clickhouse.new_database())
    site.record("ax")
    site.record("b", ctl=other)
    site.record("a", ctl=plain, lines=False)
    for number, ctl in enumerate([site.ctl, other, plain]):
        ctl.run("snapshot", tmp_path / f"{number}.snapshot")
        ctl.run("push", *server)
    profctl("fleet", "pull", "--output", tmp_path / "pulled.db", *server)
    profctl("--db", tmp_path / "merged.db", "merge", *(tmp_path / f"{number}.snapshot" for number in (2, 0, 1)))
    profctl("--db", tmp_path / "reversed.db", "merge", *(tmp_path / f"{number}.snapshot" for number in (1, 0, 2)))

    pulled, *merged = (site.report(ctl=Profctl("--db", tmp_path / f"{name}.db"))
                       for name in ("pulled", "merged", "reversed"))
    assert set(regions(pulled)) == set("cy") and dead(pulled) == {"only_idle"}
    assert [report["regions"] for report in merged] == [pulled["regions"]] * 2


def test_samples_mark_their_blocks_for_longer_than_they_are_kept(site, tmp_path):
    site.record("a")
    before = functions(site.ctl, "--blocks")["main"]["blocks"]
    site.ctl.run("record", "--frequency", 4000, "--", tmp_path / "app", "s")
    site.ctl.run("snapshot", tmp_path / "copy")
    db_edit(tmp_path / "copy", "DELETE FROM chunk")
    after = functions(Profctl("--db", tmp_path / "copy"), "--blocks")["main"]["blocks"]
    assert sum(old["state"] != new["state"] == "executed" for old, new in zip(before, after)) >= 3
    assert after == functions(site.ctl, "--blocks")["main"]["blocks"]


def test_branch_records_mark_the_blocks_that_they_fall_through(site, trace, tmp_path):
    site.record("-")
    traced = trace(tmp_path / "app", "abcxyi", period=5)
    site.ctl.run("import", traced.perf_data)
    ran = set(traced.truth().instructions)
    states = [(code.start in ran, state == "executed") for name, code, state in block_states(site.ctl, "app")
              if name in ("steady", "changing", "hosting")]
    assert len(states) > 10 and all(executed for has_run, executed in states if has_run)
    assert not any(state == "executed" and code.start not in ran
                   for name, code, state in block_states(site.ctl, "app") if name == "changing")
