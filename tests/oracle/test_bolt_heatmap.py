"""Our files against llvm-bolt-heatmap's, made from the same counts."""
import re

import pytest

from support import Profctl, llvm_tool, run

HOT = ["_ZN3app6crunchEi", "_ZN3app6crunchEl", "plain"]
FLAGS = {"pie": ("-fpie", "-pie"), "fixed": ("-fno-pie", "-no-pie"), "optimized": ("-fno-pie", "-no-pie", "-Wl,-q")}


def hot_bounds(program):
    """The first and last address of the hot functions, which share no block with another section."""
    symbols = [line.split() for line in run(["nm", "-S", program]).stdout.splitlines()]
    spans = [(int(s[0], 16), int(s[0], 16) + int(s[1], 16) - 1) for s in symbols if len(s) == 4 and s[3] in HOT]
    assert len(spans) == len(HOT)
    return min(spans)[0], max(spans)[1]


def optimize(program, folder):
    """BOLT's output for a profile in which `plain` never ran, so that it has heat outside the hot text."""
    (folder / "fdata").write_text("no_lbr cpu-clock:\n" + "".join(f"1 {name} 0 1000\n" for name in HOT[:2]))
    run([llvm_tool("llvm-bolt"), program, "-o", folder / "heat", "-data", folder / "fdata",
         "-reorder-functions=exec-count", "-lite=0"])
    return folder / "heat"


class Recording:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.ctl = Profctl("--db", folder / "profd.db")
        self.ctl.run("record", "--frequency", 4000, "--", program)
        buckets = self.ctl.json("heatmap", "--binary", program, "--block-size", 1)["binaries"][0]["buckets"]
        assert len(buckets) > 10
        (folder / "counts").write_text("".join(f"S {address[2:]} {count}\n" for address, count in buckets))

    def write_both(self, folder, *flags):
        self.ctl.run("heatmap", "--binary", self.program, "--format", "bolt", "--output", folder / "ours", *flags)
        run([llvm_tool("llvm-bolt-heatmap"), self.program, "-pa", "-p", self.folder / "counts", "-o", folder / "bolt",
             "--print-mappings", *flags], timeout=20, max_file_bytes=16 << 20)


@pytest.fixture(scope="module", params=FLAGS)
def recording(request, build_dir, compile_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    program = compile_program("heat.cc", *FLAGS[request.param], compiler="g++")
    made = Recording(optimize(program, folder) if request.param == "optimized" else program, folder)
    made.optimized = request.param == "optimized"
    return made


def assert_same_csv(folder, suffix, labels):
    """BOLT computes in single precision, so the last digit of a figure may differ."""
    ours, bolt = ([row.split(", ") for row in (folder / (name + suffix)).read_text().splitlines()]
                  for name in ("ours", "bolt"))
    assert ours[0] == bolt[0]
    assert [row[:labels] for row in ours[1:]] == [row[:labels] for row in bolt[1:]]
    for mine, theirs in zip(ours[1:], bolt[1:]):
        assert list(map(float, mine[labels:])) == pytest.approx(list(map(float, theirs[labels:])), abs=1.1e-4), mine
    return {row[0]: row for row in ours[1:]}


def picture(path):
    return re.sub(r"\x1b\[[0-9;]*m", "", path.read_text())


def hot_cells(path):
    return {(address, column) for address, row in re.findall(r"^(0x[0-9a-f]+): (\S+)$", picture(path), re.M)
            for column, cell in enumerate(row) if cell != "."}


@pytest.mark.parametrize("flags", [(), ("--block-size=16,1K",), ("--block-size=100,300",)])
def test_same_files_and_cdf(recording, tmp_path, flags):
    recording.write_both(tmp_path, *flags)
    assert {p.name[4:] for p in tmp_path.glob("ours*")} == {p.name[4:] for p in tmp_path.glob("bolt*")}
    assert len(assert_same_csv(tmp_path, ".csv", labels=1)) > 3


@pytest.mark.parametrize("size", [16, 64])
def test_same_sections_and_cells(recording, tmp_path, size):
    first, last = hot_bounds(recording.program)
    recording.write_both(tmp_path, f"--block-size={size}", "--line-size=32", f"--min-address={first:#x}",
                         f"--max-address={last:#x}")
    rows = assert_same_csv(tmp_path, "-section-hotness.csv", labels=3)
    assert ("[hot text]" in rows) == recording.optimized
    if recording.optimized:
        assert 50 < float(rows["[hot text]"][3]) < 100
    assert hot_cells(tmp_path / "ours") == hot_cells(tmp_path / "bolt") != set()

    for pattern in (r"^  [a-z]/[A-Z] : .*$", r"\n\n((?: {12}[0-9a-f ]+\n){5})"):  # the section legend; the ruler
        ours, bolt = (re.findall(pattern, picture(tmp_path / name), re.M) for name in ("ours", "bolt"))
        assert ours == bolt != []


def test_sizes_that_break_bolt_give_one_clean_row(recording, tmp_path):
    recording.ctl.run("heatmap", "--binary", recording.program, "--format", "bolt", "--output", tmp_path / "ours",
                      "--block-size", "1G", max_file_bytes=1 << 20)
    (row,) = re.findall(r"^0x.*\n.*", picture(tmp_path / "ours"), re.M)
    assert re.fullmatch(r"0x00000000: [A-N]\.{255}\n {12}6", row)
