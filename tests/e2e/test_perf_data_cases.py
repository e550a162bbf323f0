"""perf.data that perf cannot be made to record here: far out of order, from other machines, cut short or damaged."""
import bisect
import json
import random
import struct
from collections import Counter

import pytest

from support import Profctl
from support.database import db_rows
from support import perf_data as pd

PLAIN = [pd.mmap(1, "/absent/a"), *(pd.sample(time) for time in range(2, 12))]
START = len(pd.file_layout([]))


class Importer(Profctl):
    def __init__(self, folder):
        super().__init__("--db", folder / "db")
        self.folder = folder

    def load(self, *contents, status=0):
        """Several contents are the files of a directory."""
        path = self.folder / "perf.data"
        if len(contents) == 1:
            path.write_bytes(contents[0])
        else:
            path.mkdir()
            for number, content in enumerate(contents):
                (path / (f"data.{number - 1}" if number else "data")).write_bytes(content)
        return self.run("import", path, "--json", status=status)

    def binaries(self, field="samples"):
        return {binary["path"]: binary[field] for binary in self.json("binaries")["binaries"]}

    def sql(self, query):
        return db_rows(self.folder / "db", query)


@pytest.fixture
def importer(tmp_path):
    return Importer(tmp_path)


@pytest.mark.parametrize("shape", ["rounds", "no rounds", "compressed", "compressed2", "directory"])
@pytest.mark.sanitize
def test_a_sample_counts_for_what_was_mapped_at_its_time(importer, shape):
    chance = random.Random(shape)
    changes = [1, *sorted(chance.sample(range(2, 40000), 30))]
    rings = [[], [], []]
    expected = Counter()
    for time in range(1, 40000):
        path = f"/absent/{bisect.bisect(changes, time) % 5}"
        chance.choice(rings).append((time, pd.mmap(time, path) if time in changes else pd.sample(time)))
        expected[path] += time not in changes
    records = []
    if shape == "rounds":
        # Each ring is read a little later than the one before it.
        for start in range(-3000, 40000, 3000):
            for number, ring in enumerate(rings):
                records += [each for time, each in ring if 0 <= time - start - 900 * number < 3000]
            records.append(pd.ROUND)
    else:
        records = [each for ring in rings for _, each in ring]
    if shape.startswith("compressed"):
        records = pd.compressed(b"".join(records), 997, second_form=shape.endswith("2"))

    if shape == "directory":
        result = importer.load(pd.file_layout([], features={24: struct.pack("<Q", 1)}),
                               *(b"".join(each for _, each in ring) for ring in rings))
    else:
        result = importer.load(pd.file_layout(records))
    assert importer.binaries() == expected
    assert "cut short" not in result.stderr and "time order" not in result.stderr


@pytest.mark.parametrize("time, flags", [(0, pd.SAMPLE_ID_ALL), (5, pd.SAMPLE_ID_ALL), (5, 0)])
def test_without_telling_times_the_files_order_holds(importer, time, flags):
    records = [pd.mmap(time, "/absent/a"), pd.sample(time), pd.mmap(time, "/absent/b"), *[pd.sample(time)] * 2]
    importer.load(pd.file_layout(records, [pd.attr(flags=flags)]))
    assert importer.binaries() == {"/absent/a": 1, "/absent/b": 2}


def test_more_changes_than_can_be_queued_are_played_early_with_a_warning(importer):
    long_path = "/absent/" + "x" * 4000
    records = [each for time in range(10, 10000, 2) for each in (pd.mmap(time, long_path), pd.sample(time + 1))]
    assert "time order" not in importer.load(pd.file_layout(records)).stderr
    assert importer.binaries() == {long_path: len(records) // 2}
    assert "time order" in importer.load(pd.file_layout([*records, pd.sample(11)])).stderr


def test_events_get_their_live_names(importer):
    events = [(pd.attr(0, 4 << 32), "cpu_core/cycles:ppp/"), (pd.attr(0, 7 << 32), "cpu_atom/cycles:ppp/"),
              (pd.attr(0, 0, pd.EXCLUDE_KERNEL), "cpu-cycles:uH"), (pd.attr(0, 0, pd.EXCLUDE_USER), "cycles:k"),
              (pd.attr(4, 1), "cpu_core/mem-loads,ldlat=30/P"), (pd.attr(8, 1), "mem-loads:pp"),
              (pd.attr(2, 1), "sched:sched_switch"), (pd.attr(4, 0xc0), ""), (pd.attr(1, 9), "dummy:HG")]
    names = struct.pack("<II", len(events), pd.ATTR_BYTES) + b"".join(a + bytes(4) + pd.string(n) for a, n in events)
    importer.load(pd.file_layout([pd.sample(5, number) for number in range(1, len(events))],
                                 [attr for attr, _ in events], {12: names}))
    assert dict(importer.sql("SELECT event, sum(samples) FROM samples GROUP BY event")) == {
        "cycles": 2, "cycles:u": 1, "cycles:k": 1, "mem-loads": 2, "sched:sched_switch": 1, "r00c0": 1}


@pytest.mark.parametrize("piped", [False, True])
def test_host_rate_time_of_day_and_build_ids_are_kept(importer, piped):
    listed = pd.listed_build_id("/absent/a", b"\xab" * 16)
    features = {3: pd.string("far"), 28: b"unknown", 29: struct.pack("<IIQQ", 1, 1, 1700000000 * 10**9, 11)}
    described = [pd.record(80, struct.pack("<Q", bit) + content) for bit, content in features.items()]
    importer.load(pd.pipe_layout([*described, *PLAIN, listed]) if piped else
                  pd.file_layout(PLAIN, features=features | {2: listed}))
    assert importer.sql("SELECT host_name, frequency_hz, until FROM samples") == [("far", 1000, 1700000000)]
    assert importer.binaries("build_id") == {"/absent/a": "ab" * 16}


@pytest.mark.parametrize("asked", [False, True])
def test_a_mappings_build_id_is_believed_only_if_it_was_asked_for(importer, asked):
    attrs = [pd.attr(), pd.attr(config=9, flags=pd.SAMPLE_ID_ALL | pd.BUILD_ID * asked)]
    importer.load(pd.file_layout([pd.mmap(1, "/absent/a", b"\xcd" * 20), pd.sample(2)], attrs))
    assert (importer.binaries("build_id")["/absent/a"] or "") == "cd" * 20 * asked


@pytest.mark.parametrize("total, expected", [(0, 43), (40, 43), (50, 53)])
def test_perfs_total_of_losses_is_not_added_to_the_rings(importer, total, expected):
    losses = [pd.side_record(2, struct.pack("<QQ", 1, 40), 20), pd.side_record(13, struct.pack("<Q", 3), 21),
              pd.side_record(13, struct.pack("<Q", total), 0)]
    importer.load(pd.file_layout([*PLAIN, *losses], [pd.attr(read_format=pd.FORMAT_LOST)]))
    assert importer.sql("SELECT sum(count) FROM losses WHERE name = 'lost'") == [(expected,)]


def test_payloads_are_not_read_as_records(importer):
    payload = pd.sample(3) * 5000
    importer.load(pd.pipe_layout([pd.record(66, struct.pack("<I4x", len(payload))), payload, *PLAIN,
                                  pd.record(71, struct.pack("<Q32x", 40)), payload[:40], pd.sample(20)]))
    assert importer.binaries() == {"/absent/a": 11}


def patched(content, at, value):
    return content[:at] + struct.pack("<Q", value) + content[at + 8:]


WHOLE = pd.file_layout(PLAIN, features={3: pd.string("far")})


@pytest.mark.parametrize("content", [WHOLE, patched(pd.file_layout(PLAIN), 48, 0), pd.pipe_layout(PLAIN)],
                         ids=["file", "unfinished", "pipe"])
def test_a_file_cut_short_gives_its_whole_records(importer, content):
    first = content.index(PLAIN[1])
    for size in [first - 9, *range(first + 1, len(content), 38), len(content) - 1]:
        result = importer.load(content[:size])
        assert json.loads(result.stdout)["files"][0]["samples"] == min(max(size - first, 0) // 40, 10), size
        assert "cut short" in result.stderr, size


MALFORMED = {
    "byte 50: it ends within its header": WHOLE[:50],
    "big-endian": b"2ELIFREP" + WHOLE[8:],
    "first version": b"PERFFILE" + WHOLE[8:],
    "byte 8: a header cannot have 3 bytes": patched(WHOLE, 8, 3),
    "byte 16: a table of 144 bytes cannot hold events of 0 bytes": patched(WHOLE, 16, 0),
    "byte 24: the table of events ends after the file": patched(WHOLE, 24, 2**64 - 8),
    "byte 40: the records are said to start": patched(WHOLE, 40, 2**63),
    f"byte {START - 16}: an event's ids": patched(WHOLE, START - 8, 2**40),
    f"byte {START}: a record of 0 bytes": patched(WHOLE, START, 9),
    f"byte {START + 40}: a record runs past": pd.file_layout([pd.sample(1), pd.sample(2)[:-8]]),
    f"byte {START + 40}: a record of type 9 and 16 bytes": pd.file_layout([pd.sample(1), pd.record(9, bytes(8))]),
    f"byte {START}: a record of type 10": pd.file_layout([pd.record(10, b"x" * 96)]),
    f"byte {START}: zstd": pd.file_layout([pd.record(81, b"x" * 32)]),
    "holds one of type 81": pd.file_layout(pd.compressed(pd.record(81), 99, False)),
    "the id 3, which no event has": pd.file_layout([pd.sample(1, 3)], [pd.attr()] * 2),
    "disagree": pd.file_layout([], [pd.attr(), pd.attr(fields=pd.IP)]),
    "byte 16: a record comes before any event": pd.pipe_layout(PLAIN, []),
    "the sizes in the table of build-ids": pd.file_layout(PLAIN, features={2: bytes(64)}),
    "import the directory": pd.file_layout(PLAIN, features={24: struct.pack("<Q", 1)}),
    "over 4096 events": pd.pipe_layout([], [pd.attr()] * 4097),
}


@pytest.mark.parametrize("message", MALFORMED)
def test_a_malformed_file_is_refused_with_the_place_and_the_cause(importer, message):
    assert message in importer.load(MALFORMED[message], status=1).stderr


def test_a_fault_in_a_directory_names_the_file(importer):
    assert "data.1: at byte 40" in importer.load(WHOLE, pd.sample(1), pd.sample(2) + bytes(8), status=1).stderr


def test_a_gap_in_a_directory_is_refused(importer):
    importer.load(pd.file_layout(PLAIN), b"", b"", b"")
    (importer.folder / "perf.data/data.1").unlink()
    assert "data.1 is missing" in importer.run("import", importer.folder / "perf.data", status=1).stderr
