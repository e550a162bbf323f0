"""Clang's cold-function coverage, from the first sample to the list of dead code, with the commands as printed."""
import os
import re
import shutil
from types import SimpleNamespace

import pytest

from support import BUILD_DIR, LLVM_DIR, Profctl, llvm_tool, run

DAY_NS = 86400 * 10**9
KEEP = "__attribute__((noinline))"
SOURCES = {
    "main.cc": f"""
        extern "C" {{ void first(int), second(int), quit(void), a_entry(int), b_entry(int); }}
        volatile unsigned long sink;
        int step(int x) {{ for (int i = 0; i < 9; i++) sink = sink * 31 + x; return x; }}
        extern "C" {KEEP} void spin() {{ for (int i = 0; i < 6000000; i++) step(i); }}
        {KEEP} void odd() __asm__("odd*[name]");
        void odd() {{ for (int i = 0; i < 30000000; i++) sink = sink * sink + 1; }}
        int tiny_live(int x) {{ return x + 1; }}
        int tiny_dead(int x) {{ return x + 2; }}
        static int vanished(int x) {{ return x * 3; }}
        namespace shop {{
        struct Cart {{ Cart(); virtual ~Cart(); virtual void refund(); }};
        Cart::Cart() {{ puts("new"); }}
        Cart::~Cart() {{ puts("gone"); }}
        void Cart::refund() {{ puts("refund"); }}
        struct Idle {{ Idle(); }};
        Idle::Idle() {{ puts("idle"); }}
        template <class T> {KEEP} void price(T x) {{ sink = x; }}
        }}
        int main(int argc, char **) {{
            shop::Cart cart;
            spin(), odd(), first(argc), second(argc), shop::price(tiny_live(argc)), a_entry(argc), b_entry(argc);
            if (argc > 7) shop::price<long>(vanished(argc));
            if (argc == 2) quit();
        }}""",
    "first.cc": f"""extern "C" {{
        {KEEP} static void helper(int x) {{ printf("first %d", x); }}
        void first(int x) {{ helper(x); }}
        void external_dead() {{ puts("dead"); }}
        void quit() {{ _exit(0); }} }}""",
    "second.cc": f"""extern "C" {{
        {KEEP} static void helper(int x) {{ printf("second %d", x); }}
        void second(int x) {{ if (x > 7) helper(x); }} }}""",
    "a/twin.cc": f'{KEEP} static void twin() {{ puts("a"); }} extern "C" void a_entry(int) {{ twin(); }}',
    "b/twin.cc": f'{KEEP} static void twin() {{ puts("b"); }} extern "C" void b_entry(int x) {{ if (x > 7) twin(); }}',
}
DEAD = {("helper", "second.cc"), ("external_dead", "first.cc"), ("tiny_dead", "main.cc"), ("twin", "b/twin.cc"),
        ("shop::Cart::refund", "main.cc"), ("shop::Idle::Idle", "main.cc"), ("void shop::price<long>", "main.cc")}
STATED = ("--followed-recipe", "--ran-for", "8d")


def shell(site, command, **variables):
    tools = f'clang() {{ {llvm_tool("clang++")} "$@"; }}; profctl() {{ {BUILD_DIR}/profctl --db "$DB" "$@"; }}; '
    values = {"PROFILE": "shop.prof", "SOURCES": " ".join(SOURCES), "PROGRAM": "covered", "TIME": "8d", **variables}
    return run(["sh", "-ec", tools + command], cwd=site.folder, env={**os.environ, **values})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = SimpleNamespace(folder=tmp_path_factory.mktemp("coldcov"))
    folder = site.folder
    for name, text in SOURCES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"#include <stdio.h>\n#include <unistd.h>\n{text}\n")
    shell(site, "clang -O2 -g $SOURCES -o shop")
    ctl = Profctl("--db", folder / "sampled.db")
    ctl.run("record", "--frequency", 4000, "--", folder / "shop")
    ctl.run("export", "--format", "llvm-sample", "--output", "shop.prof", cwd=folder)
    printed = ctl.run("export", "--format", "coldcov-list", "--output", "shop.list", cwd=folder).stderr
    site.build, site.take_in = re.findall(r"^\s*((?:clang|profctl import) .*)", printed, re.M)
    shell(site, site.build)
    site.program = folder / "covered"
    run([site.program])
    run([site.program, "ends with _exit"])
    (site.raw,) = (folder / "coldcov").glob("*.profraw")
    site.text = as_text(site.raw)
    return site


@pytest.fixture
def ctl(tmp_path):
    return Profctl("--db", tmp_path / "db")


def as_text(raw):
    run([LLVM_DIR / "llvm-profdata", "merge", "--text", raw, "-o", raw.with_suffix(".txt")])
    return raw.with_suffix(".txt")


def place(site, function):
    return function["name"].split("(")[0], os.path.relpath(function.get("file", "/"), site.folder)


def dead(site, ctl):
    (binary,) = ctl.json("deadcode", "--min-watched", "7d")["binaries"]
    return {place(site, function) for function in binary["functions"]}


def verdicts(site, ctl):
    (binary,) = ctl.json("coverage", "--limit", 1000)["binaries"]
    return {place(site, function): function for function in binary["functions"]}


@pytest.mark.sanitize
def test_the_printed_recipe_names_exactly_the_planted_functions(site, ctl, tmp_path):
    said = shell(site, site.take_in, DB=str(tmp_path / "db")).stdout
    assert dead(site, ctl) == DEAD
    assert "vanished" in said
    found = verdicts(site, ctl)
    for name in ("tiny_live", "main.cc"), ("quit", "first.cc"), ("helper", "first.cc"):
        assert (found[name]["state"], found[name]["evidence"]) == ("executed", ["instrumentation"])
    assert found["spin", "main.cc"]["reason"] == "not instrumented"


def test_clang_obeys_the_list_where_the_profile_is_silent(site, tmp_path):
    (tmp_path / "other.prof").write_text("other:1:1\n 1: 1\n")
    shell(site, site.build.replace("$SOURCES", "-S main.cc"), PROFILE=str(tmp_path / "other.prof"), PROGRAM="main.s")
    flags = set(re.findall(r'__profc_([^\s"(,:]+)', (site.folder / "main.s").read_text()))
    assert "_Z9tiny_deadi" in flags and not {"spin", "odd*[name]"} & flags
    assert r"function:odd\*\[name\]=skip" in (site.folder / "shop.list").read_text()


def test_uncovered_is_dead_only_on_the_users_word_and_time_is_never_added(site, ctl):
    ctl.run("import", "--binary", site.program, site.text)
    assert verdicts(site, ctl)["tiny_dead", "main.cc"]["reason"].startswith("uncovered")
    assert "never-entered" not in {function["state"] for function in verdicts(site, ctl).values()}
    for arguments in (*STATED, "--binary", site.program, site.text), (*STATED, site.raw, site.raw), (site.raw,):
        assert all(file["already_imported"] for file in ctl.json("import", *arguments)["files"])
        assert dead(site, ctl) == DEAD
        assert verdicts(site, ctl)["tiny_dead", "main.cc"]["host_watched_ns"] == 8 * DAY_NS
    ctl.run("import", "--followed-recipe", "--ran-for", "1d", site.raw)
    assert verdicts(site, ctl)["tiny_dead", "main.cc"]["watched_ns"] == DAY_NS


@pytest.mark.sanitize
def test_a_raw_file_finds_its_binary_by_build_id_even_once_that_is_gone(site, ctl, tmp_path):
    ids = [re.search(r"Build ID: (\w+)", run(["readelf", "-n", path]).stdout)[1]
           for path in (site.program, site.folder / "shop")]
    refusal = ctl.run("import", "--binary", site.folder / "shop", site.raw, status=1).stderr
    assert ids[0] in refusal and ids[1] in refusal
    assert ids[0] in ctl.run("import", site.raw, status=1).stderr
    copy = tmp_path / ".build-id" / ids[0][:2] / ids[0][2:]
    copy.parent.mkdir(parents=True)
    shutil.copy(site.program, copy)
    ctl.run("import", "--symfs", tmp_path, site.raw)
    copy.unlink()
    ctl.run("import", *STATED, site.raw)
    assert dead(site, ctl) == DEAD


def test_what_cannot_be_believed_is_refused(site, ctl):
    for arguments, cause in [((site.text,), "--binary"),
                             (("--binary", site.folder / "shop", site.text), "not instrumented"),
                             (("--followed-recipe", site.raw), "--ran-for"),
                             ((site.folder / "shop.prof",), "sample profile"),
                             (("--followed-recipe", "--ran-for", "9999d", site.raw), "3650d")]:
        result = ctl.run("import", *arguments, status=None)
        assert result.returncode and cause in result.stderr


@pytest.mark.parametrize("name, victim", [("twin.cc;_ZL4twinv", ("twin", "a/twin.cc")),
                                          ("other.cc;_ZL4twinv", ("twin", "a/twin.cc")),
                                          ("_ZN4shop4CartD0Ev", ("shop::Cart::~Cart", "main.cc")),
                                          ("_ZThn8_N4shop4Cart6refundEv", ("shop::Cart::refund", "main.cc"))])
def test_a_record_that_may_be_of_other_code_condemns_nothing(site, ctl, tmp_path, name, victim):
    (tmp_path / "text").write_text(f":ir\n:single_byte_coverage\n{name}\n1\n1\n0\n\nexternal_dead\n1\n1\n0\n\n")
    ctl.run("import", "--binary", site.program, *STATED, tmp_path / "text")
    assert dead(site, ctl) == {("external_dead", "first.cc")}
    assert verdicts(site, ctl)[victim]["state"] == "unseen"


def test_counters_show_only_what_ran(site, ctl, tmp_path):
    shell(site, f"clang -O2 -g -fprofile-generate={tmp_path} $SOURCES -o counted; ./counted")
    (raw,) = tmp_path.glob("*.profraw")
    arguments = ("import", "--binary", site.folder / "counted", *STATED, raw)
    assert "absurd" in ctl.run(*arguments, "--max-count", 1000, status=1).stderr
    assert "does not apply" in ctl.run(*arguments).stderr
    found = verdicts(site, ctl)
    assert found["spin", "main.cc"]["state"] == "executed"
    assert {found[name]["state"] for name in DEAD} == {"unseen"}
