"""profctl deadcode groups dead functions by the sites that keep them, and the compiler agrees with the groups."""
import os
import re
import subprocess

import pytest

from support import Profctl, format_1, need, need_root, run, wait_until

NOW = ("deadcode", "--min-watched", "0")
# One definition or site on each line, so that a test can delete lines.
PROGRAM = r"""#include <stdio.h>
#include <stdlib.h>
#define BODY(x) { for (int i = 0; i < n; i++) printf("%s %d %d\n", __func__, i, n * i); x; puts(__func__); }
#define OWN __attribute__((noinline))
OWN void shared(int n) BODY()
OWN void leaf(int n) BODY()
void (*inner[])(int) = { leaf, 0 };
static inline __attribute__((always_inline)) void tucked(int n) { inner[n & 1](n); }
OWN void branch(int n) BODY(tucked(n); shared(n))
OWN void handler(int n) BODY(shared(n))
OWN void used(int n) BODY()
void ping(int n);
OWN void pong(int n) BODY(if (n) ping(n - 1))
OWN void ping(int n) BODY(if (n) pong(n - 1))
OWN void below(int n) BODY()
OWN void orphan(int n) BODY(below(n))
OWN __attribute__((noreturn)) void die(int n) { BODY() BODY() BODY() BODY() BODY() BODY() BODY() BODY() exit(1); }
void (*commands[])(int) = { used,
    handler,
};
int main(int n, char **v) {
    if (n == 7) branch(n);
    commands[n - 1](n);
    if (n == 9) die(n);
    return 0;
}
"""
LINES = PROGRAM.splitlines()


def line_of(text):
    (number,) = [i + 1 for i, line in enumerate(LINES) if text in line]
    return number


def record(folder, source, *flags, compiler="gcc", name="p.c", lines=False):
    need_root()
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(source)
    run([need(compiler), "-O2", "-g", name, *flags, "-o", "p"], cwd=folder)
    ctl = Profctl("--db", folder / "db")
    ctl.run("record", "--probe", *["--lines"] * lines, "--", folder / "p")
    return ctl


def cuts_of(ctl, *arguments):
    """By the names of their functions."""
    (binary,) = ctl.json(*NOW, *arguments)["binaries"]
    assert {(f["name"], f["cut"]) for f in binary["functions"] if "cut" in f} == {
        (name, cut["id"]) for cut in binary["cuts"] for name in cut["functions"]}
    return {" ".join(sorted(cut["functions"])): cut for cut in binary["cuts"]}


def sites(cut):
    return {(site["kind"], site["holder"], site.get("line")) for site in cut["sites"]}


@pytest.mark.parametrize("compiler, flags", [
    pytest.param("gcc", ["-pie"], marks=pytest.mark.sanitize), ("gcc", ["-fno-pie", "-no-pie", "-gdwarf-4"]),
    ("clang", ["-pie"])])
def test_dead_code_is_grouped_by_what_keeps_it(build_dir, tmp_path, compiler, flags):
    ctl = record(tmp_path, PROGRAM, *flags, compiler=compiler)
    (tmp_path / "p").unlink()
    cuts = cuts_of(ctl)
    call, table = ("call", "main", line_of("n == 7")), ("table", "commands", line_of("(*commands"))
    assert {names: (cut["kind"], sites(cut)) for names, cut in cuts.items()} == {
        "branch leaf": ("call", {call}), "handler": ("table", {table}), "shared": ("table", {call, table}),
        "ping pong": ("unreferenced", set()), "below orphan": ("unreferenced", set()),
        "die": ("call", {("call", "main", line_of("n == 9"))})}
    assert set(cuts["shared"]["needs"]) == {cuts["branch leaf"]["id"], cuts["handler"]["id"]}
    assert [names for names, cut in cuts.items() if cut["ends_in_error"]] == ["die"] == list(cuts)[-1:]
    assert cuts["die"]["bytes"] > cuts["handler"]["bytes"]

    cut = cuts["branch leaf"]
    assert [item["name"] for item in cut["objects"] + cut["inlined"]] == ["inner", "tucked"]
    gone = {item["line"] for item in cut["objects"] + cut["inlined"]} | {line_of("void leaf"), line_of("void branch")}
    for deleted, status in (gone, 1), (gone | {call[2]}, 0):
        (tmp_path / "q.c").write_text("\n".join(line for i, line in enumerate(LINES, 1) if i not in deleted))
        assert subprocess.run([need("gcc"), "q.c"], cwd=tmp_path, capture_output=True).returncode == status


def test_ids_outlast_a_rebuild_and_a_snapshot(build_dir, tmp_path):
    first = cuts_of(record(tmp_path / "a", PROGRAM))
    record(tmp_path / "b", "\n\n" + PROGRAM, "-O1", lines=True).run("snapshot", tmp_path / "snapshot")
    merged = Profctl("--db", tmp_path / "merged")
    merged.run("merge", tmp_path / "snapshot")
    second = {names.replace(" tucked", ""): cut for names, cut in cuts_of(merged).items()}
    assert {names: cut["id"] for names, cut in first.items()} == {names: cut["id"] for names, cut in second.items()}


def test_ignored_code_keeps_what_it_needs_and_why_shows_the_chain(build_dir, tmp_path):
    ctl = record(tmp_path, PROGRAM)
    (tmp_path / "keep").write_text("branch\norphan\n")
    assert set(cuts_of(ctl, "--ignore", tmp_path / "keep")) == {"handler", "ping pong", "die"}
    assert "in no cut" in ctl.run(*NOW, "--why", "below", "--ignore", tmp_path / "keep").stdout

    (why,) = ctl.json(*NOW, "--why", "leaf")["binaries"][0]["why"]
    assert [site["holder"] for site in why["chain"]] == ["main", "branch", "tucked", "inner"]
    text = ctl.run(*NOW, "--why", "leaf").stdout
    assert f"main names branch  {tmp_path}/p.c:{line_of('n == 7')}\n" in text and why["cut"]["id"] in text
    assert "Nothing in the binary names it" in ctl.run(*NOW, "--why", "orphan").stdout
    assert "not listed as dead" in ctl.run(*NOW, "--why", "used").stdout
    assert "no function" in ctl.run(*NOW, "--why", "lea", status=1).stderr
    ctl.run(*NOW, "--why", "leaf", "--fail-over", "0", status=2)


def test_exported_code_is_never_unreferenced(build_dir, tmp_path):
    cuts = cuts_of(record(tmp_path, PROGRAM, "-rdynamic"))
    assert cuts["below orphan"]["kind"] == cuts["ping pong"]["kind"] == "export"
    assert {site["target"] for site in cuts["below orphan"]["sites"]} == {"below", "orphan"}
    assert cuts["branch leaf"]["kind"] == "call"


def test_a_file_goes_with_its_last_function(build_dir, tmp_path):
    head = "\n".join(LINES[:4])
    (tmp_path / "extra.c").write_text(head + "\nOWN void two(int n) BODY()\nOWN void one(int n) BODY(two(n))\n")
    cuts = cuts_of(record(tmp_path, PROGRAM, "extra.c"))
    assert {names: cut["files"] for names, cut in cuts.items() if cut["files"]} == {"one two": [f"{tmp_path}/extra.c"]}


def test_a_virtual_method_is_held_by_its_vtable(build_dir, tmp_path):
    source = "\n".join(LINES[:4]) + """
struct A { virtual void run(int); int a; }; struct B { virtual void rare(int) = 0; };
struct C : A, B { void rare(int) override; };
void A::run(int n) BODY()
void C::rare(int n) BODY()
int main(int n, char **) { static C c; A *volatile a = &c; a->run(n); }
"""
    (cut,) = [cut for names, cut in cuts_of(record(tmp_path, source, compiler="g++", name="p.cc")).items()
              if re.search(r"C::rare", names)]
    assert cut["kind"] == "vtable" and ("vtable", "vtable for C", 8) in sites(cut)


def test_each_export_of_a_library_is_a_site(start_daemon, tmp_path):
    need_root()
    (tmp_path / "l.c").write_text(PROGRAM.replace("int main", "int start").replace("OWN void leaf", "static void leaf"))
    (tmp_path / "m.c").write_text("int start(int, char **); int main(int n, char **v) { return start(n, v); }")
    run([need("gcc"), "-O2", "-g", "-shared", "-fPIC", "l.c", "-o", "libl.so"], cwd=tmp_path)
    run([need("gcc"), "m.c", tmp_path / "libl.so", "-o", "m"], cwd=tmp_path)
    daemon = start_daemon("--pid", os.getpid(), frequency=99)
    daemon.run("watch", tmp_path / "libl.so")
    run([tmp_path / "m"])
    cuts = wait_until(lambda: cuts_of(daemon, "--binary", tmp_path / "libl.so"), "cuts", 20)
    assert {site["target"] for site in cuts["below"]["sites"]} == {"below", "orphan"}
    assert cuts["below"]["needs"] == [cuts["orphan"]["id"]] and cuts["orphan"]["kind"] == "export"
    assert ("call", "start", line_of("n == 7")) in sites(cuts["branch"])
    assert sites(cuts["leaf"]) == {("table", "inner", line_of("(*inner"))}


def test_a_survey_of_the_first_release_has_no_cuts_and_says_what_to_do(build_dir, tmp_path):
    format_1.unpack(tmp_path)
    ctl = Profctl("--db", tmp_path / "north.db")
    (binary,) = ctl.json(*NOW, "--binary", "shop")["binaries"]
    assert binary["functions"] and binary["cuts"] == [] and "profctl symbols" in binary["cuts_problem"]
    assert "not stored" in ctl.run(*NOW, "--binary", "shop", "--why", binary["functions"][0]["name"]).stdout
