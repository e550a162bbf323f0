"""Writes perf.data byte by byte, for the cases that perf cannot be made to record."""
import ctypes
import struct
from collections.abc import Iterable, Mapping, Sequence

IP, TID, TIME, READ, PERIOD, BRANCH_STACK, IDENTIFIER = 1, 2, 4, 1 << 4, 1 << 8, 1 << 11, 1 << 16
USER_STACK = 3 << 12
FIELDS = IP | TID | TIME | IDENTIFIER
EXCLUDE_USER, EXCLUDE_KERNEL, FREQ, SAMPLE_ID_ALL, BUILD_ID = 1 << 4, 1 << 5, 1 << 10, 1 << 18, 1 << 34
FORMAT_LOST = 1 << 4
ATTR_BYTES = 128
HEADER_BYTES = 104
TEXT = 0x400000
PID = 7


def attr(kind: int = 1, config: int = 0, flags: int = FREQ | SAMPLE_ID_ALL, fields: int = FIELDS,
         read_format: int = 0, branch_type: int = 0, registers: int = 0) -> bytes:
    return struct.pack("<IIQQQQQ24xQQ", kind, ATTR_BYTES, config, 1000, fields, read_format, flags,
                       branch_type, registers).ljust(ATTR_BYTES, b"\0")


def padded(text: str) -> bytes:
    return text.encode() + bytes(8 - len(text.encode()) % 8)


def string(text: str) -> bytes:
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind: int, body: bytes = b"", misc: int = 2) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def side_record(kind: int, body: bytes, time: int, misc: int = 2) -> bytes:
    return record(kind, body + struct.pack("<IIQQ", PID, PID, time, 1), misc)


def sample(time: int, event_id: int = 1, rest: bytes = b"", offset: int = 16) -> bytes:
    return record(9, struct.pack("<QQIIQ", event_id, TEXT + offset, PID, PID, time) + rest)


def stack(*entries: tuple[int, int]) -> bytes:
    """Branches between offsets, newest first."""
    return struct.pack("<Q", len(entries)) + b"".join(struct.pack("<QQQ", TEXT + a, TEXT + b, 2) for a, b in entries)


def user_stack(registers: Sequence[int], copy: bytes) -> bytes:
    room = len(copy) + -len(copy) % 8
    return struct.pack(f"<Q{len(registers)}QQ{room}sQ", 2, *registers, room, copy, len(copy))


def two_periods(branches: bool = False) -> bytes:
    """38 samples at the offset 64 that weigh 64%, and 62 at 256 that weigh 36%. Their stacks stay at these places."""
    def one(time: int, offset: int, period: int) -> bytes:
        rest = struct.pack("<Q", period) + (stack(*[(offset + 8, offset)] * 8) if branches else b"")
        return sample(time, rest=rest, offset=offset)
    samples = [one(2 + i, 64, 64 * 62) if i * 38 % 100 < 38 else one(2 + i, 256, 36 * 38) for i in range(100)]
    return file_layout([mmap(1, "/absent/a"), *samples], [attr(fields=FIELDS | PERIOD | branches * BRANCH_STACK)])


def mmap(time: int, path: str, build_id: bytes = b"") -> bytes:
    body = struct.pack("<IIQQQB3x20sII", PID, PID, TEXT, 4096, 0, len(build_id), build_id, 5, 2) + padded(path)
    return side_record(10, body, time, 2 | (1 << 14 if build_id else 0))


def listed_build_id(path: str, build_id: bytes) -> bytes:
    return record(67, struct.pack("<i20sB3x", -1, build_id, len(build_id)) + padded(path), 2 | 1 << 15)


ROUND = record(68)


def compressed(data: bytes, slice_bytes: int, second_form: bool) -> list[bytes]:
    """One zstd stream, cut into records wherever the slices happen to end."""
    room = ctypes.create_string_buffer(2 * len(data) + 1024)
    size = ctypes.CDLL("libzstd.so.1").ZSTD_compress(room, ctypes.c_size_t(len(room)), data,
                                                     ctypes.c_size_t(len(data)), 1)
    packed = room.raw[:size]
    slices = [packed[at:at + slice_bytes] for at in range(0, size, slice_bytes)]
    if second_form:
        return [record(83, struct.pack("<Q", len(each)) + each + b"\xff" * (-len(each) % 8)) for each in slices]
    return [record(81, each) for each in slices]


def pipe_layout(records: Iterable[bytes], attrs: Sequence[bytes] = (attr(),)) -> bytes:
    """The events have the ids 1, 2 and so on."""
    described = [record(64, each + struct.pack("<Q", number)) for number, each in enumerate(attrs, 1)]
    return b"".join([b"PERFILE2", struct.pack("<Q", 16), *described, *records])


def file_layout(records: Iterable[bytes], attrs: Sequence[bytes] = (attr(),),
                features: Mapping[int, bytes] | None = None) -> bytes:
    """The events have the ids 1, 2 and so on."""
    sections = dict(sorted((features or {}).items()))
    ids = b"".join(struct.pack("<Q", number + 1) for number in range(len(attrs)))
    table = b"".join(each + struct.pack("<QQ", HEADER_BYTES + 8 * number, 8) for number, each in enumerate(attrs))
    data = b"".join(records)
    start = HEADER_BYTES + len(ids) + len(table)
    header = struct.pack("<8s9Q24x", b"PERFILE2", HEADER_BYTES, ATTR_BYTES + 16, HEADER_BYTES + len(ids), len(table),
                         start, len(data), 0, 0, sum(1 << bit for bit in sections))
    places, at = [], start + len(data) + 16 * len(sections)
    for content in sections.values():
        places.append(struct.pack("<QQ", at, len(content)))
        at += len(content)
    return b"".join([header, ids, table, data, *places, *sections.values()])
