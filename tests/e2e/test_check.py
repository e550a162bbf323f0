"""Each finding of `profctl check` is provoked, and healthy profiles raise no error."""
import json
import platform
import re
import shutil
import struct

import pytest

from support import ARCHITECTURES, Profctl, llvm_tool, need, perf_data, run
from support.database import db_edit
from support.environment import CHECKOUT
from support.trace import Mode

CORRUPT = 12297832523381840770
ABOUT_CODE = {"outside-code", "off-instruction", "range-crosses-jump", "flow-imbalance"}


class Checked(Profctl):
    def __init__(self, folder):
        self.folder, self.db = folder, folder / "profd.db"
        super().__init__("--db", self.db)

    def load(self, content, *flags):
        (self.folder / "input").write_bytes(content if isinstance(content, bytes) else content.encode())
        self.run("import", self.folder / "input", *flags)

    def findings(self, *flags, status=0):
        found = json.loads(self.run("check", "--json", *flags, status=status).stdout)["findings"]
        assert all(each["message"] and each["evidence"] and each["remedy"] for each in found)
        return {each["id"]: each for each in reversed(found)}

    def sql(self, statement):
        db_edit(self.db, statement)


@pytest.fixture
def ctl(build_dir, tmp_path):
    return Checked(tmp_path)


class Code:
    """A program's instructions according to llvm-objdump."""

    def __init__(self, path):
        self.path = path
        text = run([llvm_tool("llvm-objdump"), "-d", "--no-show-raw-insn", "--disassemble-symbols=main", path]).stdout
        rows = [(int(address, 16), name) for address, name in re.findall(r"(?m)^ +([0-9a-f]+):\s+(\w+)", text)]
        self.starts = [address for address, _ in rows]
        self.main = self.starts[0]
        self.inside = next(address + 1 for address in self.starts if address + 1 not in self.starts)
        self.jump = next(i for i, (_, name) in enumerate(rows) if name in ("jmp", "b"))


@pytest.fixture(scope="module", params=ARCHITECTURES)
def code(request, compile_program):
    return Code(compile_program("one_loop.c", "-O0", architecture=request.param))


@pytest.fixture(scope="module")
def native(compile_program):
    return Code(compile_program("one_loop.c", "-O0", architecture=platform.machine()))


def assert_at(finding, severity, address):
    assert (finding["severity"], finding["function"], finding["address"]) == (severity, "main", hex(address))
    assert f"{hex(address)} in main" in finding["evidence"]


@pytest.mark.sanitize
def test_a_corrupt_counter(ctl, native):
    ctl.load(f"S {native.main:x} {CORRUPT}\nS {native.starts[-1]:x} 100\n", "--binary", native.path, "--force")
    found = ctl.findings(status=3)
    assert_at(found["absurd-count"], "error", native.main)
    assert_at(found["saturated-count"], "error", native.main)
    assert f"Total count: {2**63 - 1 + 100}\n" in ctl.run("check", status=3).stdout


def test_a_total_that_saturates(ctl, native):
    ctl.load("".join(f"S {at:x} {2**62}\n" for at in native.starts[:3]), "--binary", native.path, "--force")
    assert "total" in ctl.findings(status=3)["saturated-count"]["message"]


def test_max_count_and_allow(ctl, native):
    ctl.load(f"S {native.main:x} 500\n", "--binary", native.path)
    assert ctl.findings("--max-count", 500)["few-samples"]["severity"] == "warning"
    assert_at(ctl.findings("--max-count", 499, status=3)["absurd-count"], "error", native.main)
    for allow in (("--allow", "absurd-count,few-samples"), ("--allow", "absurd-count", "--allow", "few-samples")):
        assert set(ctl.findings("--max-count", 499, *allow)) == {"not-checked"}
        assert "2 silenced" in ctl.run("check", "--max-count", 499, *allow).stdout
    assert "did you mean 'absurd-count'" in ctl.run("check", "--allow", "absurd-cont", status=2).stderr
    assert "--max-count" in ctl.run("check", "--max-count", "0", status=2).stderr


def test_every_id_is_documented(ctl, native):
    ctl.load(f"S {native.main:x} 1\n", "--binary", native.path)
    ids = re.split(r"[, ]+", ctl.run("check", "--allow", "?", status=2).stderr.split("takes: ")[1].strip())
    assert ids == re.findall(r"(?m)^\| `([a-z-]+)` \| (?:error|warning|note|by share)",
                             (CHECKOUT / "docs/reference/check.md").read_text())
    assert [each for each in ids if each.replace("-", "\\-") not in (CHECKOUT / "docs/man/profctl.1").read_text()] == []


def test_more_samples_than_time(ctl, native):
    ctl.load(f"S {native.main:x} {10**12}\n", "--binary", native.path)
    assert "time sampled" in ctl.findings()["not-checked"]["message"]
    ctl.sql("UPDATE time_window SET start_ns = end_ns - 10000000000, frequency_hz = 1000")
    assert "1,000,000,000,000 samples" in ctl.findings(status=3)["impossible-rate"]["evidence"]


@pytest.mark.parametrize("damage", ["UPDATE merge_unit SET samples = samples + 1",
                                    "UPDATE chunk SET total = total + 1 WHERE kind = 2"])
def test_totals_that_do_not_add_up(ctl, native, damage):
    ctl.load(f"S {native.main:x} 5\nB {native.starts[1]:x} {native.main:x} 5 5\n", "--binary", native.path)
    assert "totals-mismatch" not in ctl.findings()
    ctl.sql(damage)
    assert "5, and the total is 6" in ctl.findings(status=3)["totals-mismatch"]["evidence"]


def test_more_mispredictions_than_branches(ctl, native):
    ctl.load(f"B {native.starts[1]:x} {native.main:x} 5 6\n", "--binary", native.path)
    assert_at(ctl.findings(status=3)["totals-mismatch"], "error", native.starts[1])


@pytest.mark.parametrize("rest, dwarfed", [(1000, True), (1001, False)])
def test_one_block_dwarfs_the_rest(ctl, native, rest, dwarfed):
    ctl.load(f"S {native.main:x} 1000000\nS {native.starts[-1]:x} {rest}\n", "--binary", native.path)
    found = ctl.findings()
    assert ("dominant-block" in found) == dwarfed
    if dwarfed:
        assert_at(found["dominant-block"], "warning", native.main)


@pytest.mark.parametrize("count, severity", [(500, "error"), (100, "warning"), (1, "note")])
@pytest.mark.sanitize
def test_addresses_inside_an_instruction(ctl, code, count, severity):
    ctl.load(f"S {code.main:x} 9000\nS {code.inside:x} {count}\n", "--binary", code.path)
    assert_at(ctl.findings(status=3 if severity == "error" else 0)["off-instruction"], severity, code.inside)


def test_a_jump_over_a_lock_prefix(ctl, compile_program, tmp_path):
    (tmp_path / "locking.s").write_text(
        ".globl main; .type main, @function; main: jmp 3f; 1: je 2f; lock; 2: incl (%rsi); ret; 3: jmp 1b;"
        ".size main, . - main")
    code = Code(compile_program(tmp_path / "locking.s", architecture="x86_64"))
    ctl.load(f"S {code.main + 4:x} 500\nS {code.main + 5:x} 500\n", "--binary", code.path)
    assert [each["message"] for each in ctl.json("check")["findings"] if "instruction" in each["message"]] == []


@pytest.mark.sanitize
def test_a_range_across_a_jump(ctl, code):
    ctl.load(f"F {code.main:x} {code.starts[code.jump]:x} 50\n", "--binary", code.path)
    assert not ABOUT_CODE & set(ctl.findings())
    ctl.load(f"F {code.main:x} {code.starts[code.jump + 1]:x} 50\n", "--binary", code.path)
    assert_at(ctl.findings(status=3)["range-crosses-jump"], "error", code.main)


def test_a_block_that_is_entered_and_not_left(ctl, code):
    ctl.load(f"T {code.starts[-1]:x} {code.main:x} {code.starts[code.jump]:x} 5000\n", "--binary", code.path)
    finding = ctl.findings()["flow-imbalance"]
    assert_at(finding, "warning", code.main)
    assert "inflow is 5000 and outflow 0" in finding["evidence"]


def samples(count):
    return [perf_data.sample(1000 * time) for time in range(2, count + 2)]


def test_samples_in_the_elf_header(ctl, native):
    ctl.load(perf_data.file_layout([perf_data.mmap(1, str(native.path)), *samples(20)]), "--binary", native.path)
    assert ctl.findings(status=3)["outside-code"]["message"].startswith("100%")


def test_lost_throttled_and_unattributed_samples(ctl):
    lost = perf_data.side_record(2, struct.pack("<QQ", 1, 100), 5000)
    throttle = perf_data.side_record(5, struct.pack("<QQQ", 6000, 1, 1), 6000)
    ctl.load(perf_data.file_layout([*samples(100), lost, throttle]))
    found = ctl.findings()
    assert found["lost-samples"]["message"].startswith("50%")
    assert found["throttled"]["evidence"] == "1 pauses against 100 samples"
    assert found["unattributed-samples"]["message"].startswith("100%")


def test_losses_are_a_share_of_all_binaries_samples(ctl):
    lost = perf_data.side_record(2, struct.pack("<QQ", 1, 10), 5000)
    mapped = [perf_data.mmap(2_000_000, "/gone/program"), perf_data.sample(3_000_000)]
    ctl.load(perf_data.file_layout([*samples(1000), lost, *mapped]))
    assert set(ctl.findings("--binary", "program")) == {"few-samples", "not-checked"}


def test_a_missing_file_is_said(ctl, native, tmp_path):
    copy = shutil.copy(native.path, tmp_path / "copy")
    ctl.load(f"S {native.inside:x} 5000\n", "--binary", copy)
    moved = copy.rename(tmp_path / "moved")
    report = ctl.json("check")
    assert any("instructions" in each["message"] and "--binary" in each["evidence"] for each in report["findings"])
    assert report["binaries"][0]["summary"]["unit"] == "addresses"
    assert "off-instruction" in ctl.findings("--binary", moved, status=3)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("source, compiler, mode", [("branchy.c", "gcc", Mode.SAMPLED), ("branchy.c", "gcc", Mode.IP),
                                                    ("escapes.cc", "g++", Mode.SAMPLED),
                                                    ("one_loop.c", "gcc", Mode.SAMPLED)])
def test_traced_programs_are_healthy(ctl, compile_program, trace, architecture, source, compiler, mode):
    program = compile_program(source, compiler=compiler, architecture=architecture)
    ctl.run("import", trace(program, mode=mode).perf_data)
    report = ctl.json("check")
    assert [each for each in report["findings"] if each["id"] in ABOUT_CODE and each["severity"] != "note"] == []
    assert {each["summary"]["unit"] for each in report["binaries"] if each["path"] == str(program)} == {"blocks"}


def test_a_profile_of_another_build(ctl, compile_program, trace):
    program, other = compile_program("branchy.c"), compile_program("branchy.c", "-O0")
    ranges = trace(program).truth().ranges
    ctl.load("".join(f"F {start:x} {end:x} {count}\n" for (start, end), count in ranges.items()), "--binary", other)
    assert ABOUT_CODE & {name for name, each in ctl.findings(status=3).items() if each["severity"] == "error"}


def test_a_perf_recording_is_healthy(ctl, workload, tmp_path):
    run([need("perf"), "record", "-q", "-N", "-e", "cpu-clock", "-F", 4000, "-o", tmp_path / "perf.data", workload,
         *"work 100 kernel 10 vdso 10".split()])
    ctl.run("import", tmp_path / "perf.data")
    assert not ABOUT_CODE & set(ctl.findings())


def test_a_live_profile_is_healthy(attach, workload):
    running, daemon = attach(workload, "wait work 100 kernel 10 vdso 10")
    running.finish()
    report = daemon.json("check")
    assert not ABOUT_CODE & {each["id"] for each in report["findings"]}
    assert report["binaries"][0]["summary"]["unit"] == "blocks"


def test_public_recordings_are_healthy(build_dir, shared_dir, tmp_path):
    recordings = sorted((shared_dir / "recordings").glob("perf.data.*"))
    assert recordings
    for recording in recordings:
        source = Profctl("--db", tmp_path / f"{recording.name}.db")
        if source.json("import", recording)["samples"]:
            assert source.json("check")["severities"]["error"] == 0
