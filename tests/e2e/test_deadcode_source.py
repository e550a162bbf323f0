"""profctl deadcode lists source that can go: not what may have run inlined, nor what another program needs."""
import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import Profctl, need, need_root, run

NOW = ("deadcode", "--min-watched", "0")
WORK = '{ for (clock_t end = clock() + %d; clock() < end;) for (volatile int i = 0; i < 9999; i++); puts(__func__); }\n'
HEAD = "#include <stdio.h>\n#include <time.h>\n"
UTIL = HEAD + f"void parse(void) {WORK % 30000}void unused(void) {WORK % 2}"
CALLS = "void parse(void); int main(void) { parse(); }"
SPARES = "void parse(void); int main(int n, char **v) { if (n > 5) parse(); }"


class Site:
    """A database, and programs that are built for it."""

    def __init__(self, folder):
        need_root()
        self.folder, self.ctl = folder, Profctl("--db", folder / "db")

    def build(self, name, sources, *flags):
        program = self.folder / name
        program.parent.mkdir(exist_ok=True)
        for file, text in sources.items():
            (program.parent / file).write_text(text)
        units = [file for file in sources if not file.endswith(".h")]
        run([need("gcc"), "-O2", "-g", *flags, *units, "-o", program], cwd=program.parent)
        return program

    def run(self, name, sources, *flags, probe=True):
        program = self.build(name, sources, *flags)
        self.ctl.run("record", "--frequency", 2000, *["--probe"] * probe, "--", program)

    def report(self, name, *arguments):
        (binary,) = self.ctl.json(*NOW, "--binary", name, *arguments)["binaries"]
        return binary


@pytest.fixture
def site(build_dir, tmp_path):
    return Site(tmp_path)


def names(functions):
    return {f["name"] for f in functions if not re.match("_|.*register_tm", f["name"])}


def uses(binary):
    return {f["name"]: (f["elsewhere"], Path(f["program"]).name) for f in binary["used_elsewhere"]}


def test_source_that_ran_in_another_program_counts_nowhere(site, tmp_path):
    site.run("search", {"search.c": SPARES, "util.c": UTIL})
    site.ctl.run(*NOW, "--json", "--output", tmp_path / "baseline")
    assert site.report("search")["silent_files"] == [str(tmp_path / "util.c")]

    site.run("billing", {"billing.c": CALLS, "util.c": UTIL})
    binary = site.report("search", "--baseline", tmp_path / "baseline")
    assert names(binary["functions"]) == {"unused"} and binary["silent_files"] == []
    assert uses(binary) == uses(site.report("search", "--one-build")) == {"parse": ("ran", "billing")}
    assert names(binary["changes"]["revived"]) == {"parse"}
    site.ctl.run(*NOW, "--binary", "search", "--fail-over", sum(f["size"] for f in binary["functions"]))
    assert "FNDA:0,parse" not in site.ctl.run(*NOW, "--format", "lcov").stdout
    assert ",used-elsewhere,parse," in site.ctl.run(*NOW, "--format", "csv").stdout
    assert f"[ran in {tmp_path}/billing]" in site.ctl.run(*NOW).stdout


@pytest.mark.parametrize("flags, probe, use, dead", [
    (("-O1",), True, "ran", {"unused"}),
    ((), False, "ran", {"unused"}),
    (("-g0",), False, "ran", set()),
    (("-s", "-rdynamic"), True, "ran", set()),
    (("-flto",), True, "may-have-run", {"unused"}),
], ids=["watched", "sampled", "sampled-names", "stripped", "lto"])
def test_source_is_recognized_in_another_directory(site, flags, probe, use, dead):
    site.run("one/search", {"search.c": SPARES, "util.c": UTIL})
    site.run("two/billing", {"billing.c": CALLS, "util.c": "\n" + UTIL}, *flags, probe=probe)
    binary = site.report("search")
    assert uses(binary)["parse"] == (use, "billing") and names(binary["functions"]) == dead


@pytest.mark.parametrize("probe", [True, False])
def test_header_function_that_exists_only_inlined_elsewhere(site, probe):
    header = HEAD + f"static inline void parse(void) {WORK % 30000}static inline void unused(void) {WORK % 2}"
    site.run("search", {"util.h": header, "search.c": '#include "util.h"\nvoid *kept[] = { parse, unused };\n'
                                                      "int main(void) {}"})
    site.run("billing", {"billing.c": '#include "util.h"\nint main(void) { parse(); }'}, probe=probe)
    binary = site.report("search")
    assert uses(binary) == {"parse": ("may-have-run", "billing")} and names(binary["functions"]) == {"unused"}


def test_another_instance_of_a_template_keeps_its_source(site):
    header = HEAD + f"template <class T> __attribute__((noipa)) void show(T) {WORK % 1}"
    site.run("search", {"show.h": header,
                        "a.cc": '#include "show.h"\nint main(int n, char **) { if (n > 5) show(1); }'})
    site.run("billing", {"b.cc": '#include "show.h"\nint main() { show(1L); }'})
    assert uses(site.report("search")) == {"void show<int>(int)": ("ran", "billing")}


def test_file_is_not_silent_if_another_part_of_it_ran_elsewhere(site):
    trim = ("-ffunction-sections", "-Wl,--gc-sections")
    site.run("search", {"search.c": SPARES.replace("parse", "unused"), "util.c": UTIL}, *trim)
    site.run("billing", {"billing.c": CALLS, "util.c": UTIL}, *trim)
    binary = site.report("search")
    assert names(binary["functions"]) == {"unused"} and binary["silent_files"] == []


@pytest.mark.parametrize("flags, probe", [((), True), (("-g0", "-fno-inline"), False)])
def test_unrelated_programs_keep_their_own_verdicts(site, flags, probe):
    site.run("one/search", {"main.c": HEAD + f"void usage(void) {WORK % 1}int main(void) {{}}"})
    site.run("two/billing", {"main.c": HEAD + f"\n\nstatic void usage(void) {WORK % 30000}"
                                              "int main(void) { usage(); }"}, *flags, probe=probe)
    assert names(site.report("search")["functions"]) == {"usage"}


def test_source_waits_for_a_program_that_was_watched_for_less(site):
    site.run("search", {"search.c": "#include <unistd.h>\nint main(void) { sleep(2); }", "util.c": UTIL})
    site.run("billing", {"billing.c": SPARES, "util.c": UTIL})
    gate = ("deadcode", "--binary", "search", "--min-watched", "1s", "--fail-over", "1G", "--json")
    (binary,) = json.loads(site.ctl.run(*gate, status=3).stdout)["binaries"]
    assert uses(binary) == dict.fromkeys(("parse", "unused"), ("too-early", "billing"))
    assert binary["evidence"]["status"] == "too-short"
    assert names(site.report("search")["functions"]) == {"parse", "unused"}


def test_machine_code_without_debug_information_is_shown_apart(site, tmp_path):
    site.run("search", {"search.c": SPARES, "util.c": UTIL}, "-g0")
    binary = site.report("search")
    assert names(binary["inlining_unknown"]) == {"parse", "unused"} and not binary["functions"]
    assert binary["evidence"]["status"] == "no-debug-info" and binary["totals"]["dead"]["bytes"] == 0
    assert "debug package" in " ".join(site.ctl.run(*NOW, "--fail-over", "1G", status=3).stdout.split())
    rows = csv.DictReader(site.ctl.run(*NOW, "--format", "csv").stdout.splitlines())
    assert {row["finding"] for row in rows if row["name"] == "parse"} == {"inlining-unknown"}
    (covered,) = site.ctl.json("coverage")["binaries"]
    assert [(f["state"], f["inlining_unknown"]) for f in covered["functions"] if f["name"] == "parse"] == [
        ("never-entered", True)]

    # As the first release wrote it, with these functions listed.
    listed = {"path": binary["path"], "functions": binary["inlining_unknown"]}
    (tmp_path / "baseline").write_text(json.dumps({"report": "deadcode", "binaries": [listed]}))
    changes = site.report("search", "--baseline", tmp_path / "baseline")["changes"]
    assert (changes["gone"], changes["revived"], names(changes["undecided"])) == ([], [], {"parse", "unused"})

    (tmp_path / "keep").write_text("*\n")
    site.ctl.run(*NOW, "--fail-over", 0, "--ignore", tmp_path / "keep")


def test_program_with_debug_information_and_no_dead_code_passes_a_gate(site):
    site.run("clean", {"clean.c": "volatile __int128 a, b; int main(int n, char **v) { if (n > 5) a /= b; }"})
    assert "__divti3" in site.ctl.run(*NOW, "--fail-over", 0).stdout


def test_implicit_members_are_not_listed(site):
    source = (HEAD + f"struct Part {{ Part() {{}} Part(const Part &) {WORK % 1}}};\nstruct Whole {{ Part part; }};\n"
              "int main(int n, char **) { Whole a; if (n > 5) Whole b(a); }")
    site.run("app", {"app.cc": source}, "-O0")
    assert names(site.report("app")["functions"]) == {"Part::Part(Part const&)"}


def test_shares_are_of_all_the_text(site):
    blob = 'asm(".pushsection .more, \\"ax\\"; .fill 100000, 1, 0; .popsection");\n'
    site.run("search", {"search.c": blob + SPARES, "util.c": UTIL})
    sections = run([need("readelf"), "-SW", site.folder / "search"]).stdout
    text_bytes = sum(int(size, 16) for size in re.findall(r" (\w+) \w\w +AX ", sections))
    binary = site.report("search")
    assert binary["text_bytes"] == text_bytes > 100000
    assert f" {100 * binary['totals']['dead']['bytes'] / text_bytes:.1f}% of the code" in site.ctl.run(*NOW).stdout
    assert re.search(r"never-entered .* 0\.\d%\n", site.ctl.run("coverage").stdout)


def test_process_brings_its_watched_executable_without_a_sample(site, start_daemon, spawn, cgroup):
    source = HEAD + 'int main(void) { puts("ready"); fflush(stdout); getchar(); }'
    program = site.build(f"idle{os.getpid()}", {"idle.c": source, "util.c": UTIL})
    other = spawn([shutil.copy(need("sleep"), site.folder), "1000"])
    daemon = start_daemon("--pid", other.pid)
    daemon.run("watch", program)
    process = spawn([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "ready\n"
    cgroup.add(process.pid)
    group = re.search("^0::(.*)", Path(f"/proc/{process.pid}/cgroup").read_text(), re.M)[1]
    for selector in (("--pid", process.pid), ("--comm", program.name), ("--cgroup", group)):
        (binary,) = daemon.json(*NOW, *selector)["binaries"]
        assert binary["executable"] and names(binary["functions"]) == {"parse", "unused"}
        assert [b["path"] for b in daemon.json("coverage", *selector)["binaries"]] == [str(program)]
    assert str(program) not in daemon.run(*NOW, "--pid", os.getpid(), "--no-children", status=1).stdout


def test_recorded_process_brings_its_executable_if_only_a_library_was_sampled(site):
    source = "#include <string.h>\nchar text[1 << 26];\nint main(int n, char **v) { memset(text, n, sizeof(text)); }"
    site.run("filler", {"filler.c": source, "util.c": UTIL})
    first = site.ctl.json(*NOW, "--comm", "filler")["binaries"]
    assert [names(b["functions"]) for b in first if b["executable"]] == [{"parse", "unused"}]


@pytest.mark.parametrize("symbol, is_dead", [("_ZN4core3fmt5write17h0123456789abcdefE", True),
                                             ("_RNvMNtCs1_4core3stre4trim", True),
                                             ("_ZN4shop4core5write17h0123456789abcdefE", False),
                                             ("_RINvCs1_4core4dropNtCs2_4shop4CartE", False)])
def test_only_rusts_own_library_may_lack_debug_information(site, tmp_path, symbol, is_dead):
    (tmp_path / "runtime.c").write_text(f"void {symbol}(void) {{}}")
    run([need("gcc"), "-c", "runtime.c"], cwd=tmp_path)
    site.run("app", {"app.c": '#include "util.h"\nvoid rust_eh_personality(void) {} int main(void) {}',
                     "util.h": UTIL}, "runtime.o")
    assert ("unused" in names(site.report("app")["functions"])) == is_dead
