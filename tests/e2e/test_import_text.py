"""`perf script` text against perf's own reading of the recording, and BOLT's text against llvm-bolt-heatmap."""
import collections
import itertools
import json
import re
import struct

import pytest

from support import Profctl, llvm_tool, need, run
from support import perf_data as pd

SHOW = ("--show-mmap-events", "--show-task-events")
SCRIPT = "work 30 thread [ comm 12 work 20 ] fork [ work 20 ] join kernel 5 vdso 5".split()
RETYPED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "tabs": lambda text: re.sub(r"(?<![a-z]) +| +(?![a-z1])", "\t", text),
    "no padding": lambda text: re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", text)),
    "capitals": lambda text: re.sub(r"(?<![\w/-])(0x)?[0-9a-f]+(?![\w-])", lambda m: m[0].upper(), text),
}


def perf_script(data, *flags):
    return run([need("perf"), "script", "-i", data, *flags]).stdout


def symbols(program):
    rows = [line.split() for line in run(["nm", "-S", program]).stdout.splitlines()]
    return {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4}


class Imported(Profctl):
    def __init__(self, path, text, *flags, status=0):
        super().__init__("--db", path.with_suffix(".db"))
        path.write_bytes(text if isinstance(text, bytes) else text.encode(errors="surrogateescape"))
        result = self.run("import", path, "--json", *flags, status=status)
        self.log, self.report = result.stderr, None if status else json.loads(result.stdout)

    def functions(self):
        counts = {f["name"]: f["samples"] for f in self.json("top", "--limit", 1000)["functions"]}
        return counts.get("heavy"), counts.get("light")


@pytest.fixture
def load(build_dir, tmp_path):
    numbers = itertools.count()
    return lambda *arguments, **settings: Imported(tmp_path / str(next(numbers)), *arguments, **settings)


class Recorded:
    def __init__(self, program, data, *flags):
        self.program, self.data = program, data
        run([need("perf"), "record", "-q", "-N", "-e", "cpu-clock:u", "-F", 2000, *flags, "-o", data, program, *SCRIPT])
        names = collections.Counter(line.split()[1] for line in perf_script(data, "-G", "-F", "ip,sym").splitlines())
        self.samples, self.functions = names.total(), (names["heavy"], names["light"])
        assert names["heavy"] > 20


@pytest.fixture(scope="module")
def fixed(compile_program):
    return compile_program("workload.c", "-pthread", "-no-pie", name="cc 1")


@pytest.fixture(scope="module")
def recorded(compile_program, fixed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    pie = compile_program("workload.c", "-pthread", "-g", name="a: 1")
    return {"plain": Recorded(pie, folder / "plain", "--buildid-mmap", "--sample-cpu", "-d"),
            "chains": Recorded(pie, folder / "chains", "-g"),
            "dwarf": Recorded(pie, folder / "dwarf", "--call-graph", "dwarf,512"),
            "fixed": Recorded(fixed, folder / "fixed", "-g")}


@pytest.mark.parametrize("name, flags", [
    ("plain", SHOW), ("plain", ("--show-mmap-events", "--header", "--ns")), ("plain", (*SHOW, "-F", "ip")),
    ("plain", (*SHOW, "-F", "comm,pid,tid,cpu,misc,time,period,event,addr,ip,sym,dso")),
    ("plain", (*SHOW, "-F", "comm,period,ip,sym")), ("plain", (*SHOW, "-F", "tid,time,period,ip")),
    ("chains", SHOW), ("chains", (*SHOW, "-F", "ip,dso")), ("chains", (*SHOW, "-F", "pid,ip,sym,dso")),
    ("dwarf", (*SHOW, "--no-inline")), ("fixed", SHOW), ("fixed", ()), ("fixed", ("-G", "-F", "ip")),
])
def test_counts_are_those_of_perf(load, recorded, name, flags):
    recording = recorded[name]
    named = () if "--show-mmap-events" in flags else ("--binary", recording.program)
    database = load(perf_script(recording.data, *flags), *named)
    assert database.functions() == recording.functions
    assert database.json("status")["samples"] == recording.samples


@pytest.mark.sanitize
def test_processes_keep_their_names(load, recorded):
    database = load(perf_script(recorded["plain"].data, *SHOW))
    assert [p["comm"] for p in database.json("processes")["processes"]] == ["a: 1", "a: 1"]


@pytest.mark.parametrize("how", RETYPED)
def test_retyped_perf_script(load, recorded, how):
    recording = recorded["chains"]
    text = perf_script(recording.data, *SHOW).replace(str(recording.program), "/app")
    assert load(RETYPED[how](text), "--binary", recording.program).functions() == recording.functions


def test_addresses_that_cannot_be_placed_are_refused(load, recorded):
    plain, chains = recorded["plain"], recorded["chains"]
    assert "--binary" in load(perf_script(plain.data), status=1).log
    assert "--show-mmap-events" in load(perf_script(plain.data), "--binary", plain.program, status=1).log
    # In a call chain, older perf versions print the offset in a file that they do not name.
    offsets = re.sub(r"(?m)^\t *[0-9a-f]+([0-9a-f]{3})$", lambda found: f"\t{'1' + found[1]:>16}",
                     perf_script(chains.data, *SHOW, "-F", "ip"))
    assert "more than one file" in load(offsets, status=1).log
    assert "add ip" in load(perf_script(plain.data, *SHOW, "-F", "comm,tid,time"), status=1).log


@pytest.mark.parametrize("name, fields", [("branch-4.14", "ip,brstack"), ("branch-4.14", "+brstack"),
                                          ("callgraph_and_branch-3.8", "+brstack")])
def test_real_branch_stacks(load, shared_dir, name, fields):
    data = shared_dir / "recordings" / f"perf.data.{name}"
    stacks = perf_script(data, "-G", "-F", "ip,brstack").splitlines()
    entries = sum(not entry.startswith("0x0/0x0/") for line in stacks for entry in line.split()[1:])
    report = load(perf_script(data, *SHOW, "-F", fields)).report
    assert (report["samples"], report["branch_entries"]) == (len(stacks), entries)


def test_offsets_are_not_taken_for_branches(load, shared_dir):
    text = perf_script(shared_dir / "recordings" / "perf.data.branch-4.14", *SHOW, "-F", "+brstackoff")
    assert "brstackoff" in load(text, status=1).log


@pytest.mark.parametrize("name", ["forkexit-3.8", "armv7.perf_3.14-3.8"])
def test_text_and_its_recording_agree_on_every_binary(load, shared_dir, name):
    data = shared_dir / "recordings" / f"perf.data.{name}"
    ours, whole = ({b["path"]: b["samples"] for b in load(content).json("binaries")["binaries"]}
                   for content in (perf_script(data, *SHOW), data.read_bytes()))
    assert ours == whole and len(ours) > 10


def aggregated(program):
    """A record of every kind, with branches and runs inside heavy() and light()."""
    (a, a_size), (b, b_size) = symbols(program)["heavy"], symbols(program)["light"]
    a_end, b_end = a + a_size - 1, b + b_size - 1
    return (f"E cycles\nB {a_end:x} {b:x} 9 2\nF {a:x} {a_end:x} 100\nf {b:x} {b_end:x} 30\nr {a + 9:x} {a + 20:x} 7\n"
            f"T {a_end:x} {b + 4:x} {b + 17:x} 55\nR {b_end:x} {a + 2:x} {a + 5:x} 11\nF {a:x} {a_end:x} 1\n"
            f"T {a:x} {b:x} ffffffffffffffff 3\nB X:0 {a:x} 4 0\n")


@pytest.mark.parametrize("kind", ["branches", "samples"])
def test_cdf_is_that_of_bolt(load, fixed, tmp_path, kind):
    start = symbols(fixed)["heavy"][0]
    text = aggregated(fixed) if kind == "branches" else "".join(f"S {start + i * 3:x} {i * i + 1}\n" for i in range(20))
    (tmp_path / "counts").write_text(text)
    load(text, "--binary", fixed).run("heatmap", "--format", "bolt", "--block-size=4", "--output", tmp_path / "ours")
    run([llvm_tool("llvm-bolt-heatmap"), fixed, "-pa", "-p", tmp_path / "counts", "--block-size=4", "-o",
         tmp_path / "bolt"], timeout=20, max_file_bytes=16 << 20)
    ours, bolt = ([float(cell) for row in (tmp_path / name).read_text().splitlines()[1:] for cell in row.split(",")]
                  for name in ("ours.csv", "bolt.csv"))
    assert ours == pytest.approx(bolt, abs=1.1e-4) and len(ours) > 10


@pytest.mark.sanitize
def test_retyped_bolt_text_is_the_same_recording(load, fixed, tmp_path):
    text = aggregated(fixed)
    database = load(text, "--binary", fixed)
    forms = [retype(text) for retype in RETYPED.values()]
    forms += [text.lower(), text.upper().replace("CYCLES", "cycles"), text.replace(" 40", " 0x40")]
    for number, form in enumerate(forms):
        (tmp_path / f"form{number}").write_bytes(form.encode())
    files = database.json("import", *tmp_path.glob("form*"), "--binary", fixed)["files"]
    assert [file["already_imported"] for file in files] == [True] * len(forms)


@pytest.mark.parametrize("text, complaint", [
    ("S {0} 1\n\r\nS {0}\n", "line 3: wrong number of fields"),
    ("S {0} -1\n", "line 1: '-1' is not a count"),
    ("S {0} 18446744073709551616\n", "below 2^64"),
    ("S 1{0:0>16} 1\n", "not a 64-bit address"),
    ("S {0} 1\nQ 1 2\n", "line 2: 'Q' is no kind"),
    ("S {0} 1\nS \0 1\n", "line 2 has a NUL"),
    ("S 7f0000001000 1\n", "none of its addresses"),
    ("S abcdef12:{0} 1\n", "build abcdef12"),
    (" {0} 0x{0}/0x{0}/P/-/-/0\n {0} 0x{0}/0xzz/P/-/-/0\n", "line 2: '0x"),
    ("10\n {0} 0x{0}/0x{0}/P/-/-/0\n", "line 1 is a repeat count"),
    ("{0}\nWarning: lost some\n{0}\n", "line 2: 'Warning"),
    ("{0}\nPERF_RECORD_MMAP2 1/1: [0x1000(\n", "line 2: a damaged mapping"),
    ("{0}\n" + "x" * (1 << 20) + "\n", "line 2 is over 1 MiB"),
], ids=itertools.count())
@pytest.mark.sanitize
def test_malformed_text_is_refused(load, fixed, text, complaint):
    assert complaint in load(text.format(f"{symbols(fixed)['heavy'][0]:x}"), "--binary", fixed, status=1).log


def test_bolt_text_needs_its_binary_and_utf8(load, fixed):
    assert "--binary" in load(aggregated(fixed), status=1).log
    assert "UTF-16" in load(aggregated(fixed).encode("utf-16"), "--binary", fixed, status=1).log


@pytest.mark.parametrize("line, samples", [
    ("S {0:x} 12", 24), (" {0:16x}", 2), ("{0:x}", 2), ("app 7 1.5: cycles: {0:x} heavy", 2),
    ("app 7 1.5: cycles:\n\t{0:16x}", 2), ("{0:x} 0x{0:x}/0x{0:x}/P/-/-/0", 2)])
def test_a_last_line_needs_no_line_end(load, fixed, line, samples):
    database = load("\n".join([line.format(symbols(fixed)["heavy"][0])] * 2), "--binary", fixed)
    assert (database.report["samples"], database.log) == (samples, "")


@pytest.mark.parametrize("line, cut, samples", [
    ("S {0:x} 12", 3, 12), ("R {0:x} {0:x} 401000 5", 2, 0), (" {0:16x}", 1, 1), ("{0:x}", 1, 1),
    ("app 7 1.5: cycles:\n\t{0:16x}", 1, 1), ("app 7 1.5: cycles: {0:16x} {0:16x}", 17, 1),
    ("{0:x} 0x{0:x}/0x{0:x}/P/-/-/0", 10, 1)])
def test_a_last_line_that_was_cut_is_not_misread(load, fixed, line, cut, samples):
    database = load("\n".join([line.format(symbols(fixed)["heavy"][0])] * 2)[:-cut], "--binary", fixed)
    assert database.report["samples"] == samples and "was left out" in database.log


@pytest.mark.parametrize("symbol, linked, slide", [
    ("_text", 0xffffffff81000000, 0x2a400000), ("_stext", 0xffffffff810001c8, 0x2a400000),
    ("_text", 0xffffffff81000000, 0), ("_text", 0xffff800080000000, 0x3456a7e00000),
    ("_stext", 0xffff800080010000, 0x3456a7e00000)])
def test_the_kaslr_offset_is_taken_off(load, tmp_path, symbol, linked, slide):
    start, address = linked + slide, (linked & ~0xfff) + 0x5000
    mapping = struct.pack("<iIQQQ", -1, 0, start, 1 << 24, start) + pd.padded(f"[kernel.kallsyms]{symbol}")
    sample = pd.record(9, struct.pack("<QQIIQ", 1, address + slide, pd.PID, pd.PID, 2), misc=1)
    data = tmp_path / "kernel.data"
    data.write_bytes(pd.file_layout([pd.side_record(1, mapping, 1, misc=1), sample]))
    for content in (data.read_bytes(), perf_script(data, *SHOW)):
        for first, samples in ((address, 1), (address + 1, 0)):
            kernel, = load(content).json("heatmap", "--min-address", hex(first),
                                         "--max-address", hex(address + 1))["binaries"]
            assert len(kernel["buckets"]) == samples


@pytest.mark.parametrize("flags", [SHOW, (*SHOW, "-F", "comm,ip"), ("--show-mmap-events", "-F", "pid,ip")])
def test_idle_samples_are_not_kernel_time(load, shared_dir, flags):
    data = shared_dir / "recordings/perf.data.raw_callgraph_branch-3.4"
    idle = perf_script(data, "-G", "-F", "tid").split().count("0")
    whole, text = (load(content).json("status") for content in (data.read_bytes(), perf_script(data, "-G", *flags)))
    assert whole["idle"] == text["idle"] == idle > 50
    assert whole["accounting"]["kernel"] == text["accounting"]["kernel"] <= 513 - idle
