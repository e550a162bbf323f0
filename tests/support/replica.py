"""Reads a real perf.data, and makes a longer or shorter one of it, so that a benchmark need not wait for those."""
import array
import itertools
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from .perf_data import HEADER_BYTES, IDENTIFIER, IP, PERIOD, TID, TIME

_SAMPLE, _ROUND = 9, 68


class Recording:
    """A perf.data in plain file layout, whose events have the same fields. It is held in memory."""

    def __init__(self, path: Path) -> None:
        self._file = path.read_bytes()
        attrs, _, self._start, self._size = struct.unpack_from("<4Q", self._file, 24)
        (fields,) = struct.unpack_from("<Q", self._file, attrs + 24)
        assert fields & TIME
        self._time_word = 1 + (fields & (IDENTIFIER | IP | TID)).bit_count()
        self._stack_word = self._time_word + 1 + bool(fields & PERIOD)
        self._words = array.array("Q", self._file[self._start:self._start + self._size])

    def _records(self) -> tuple[list[int], list[tuple[int, int]]]:
        """The first word of each sample, and the extent of each record that is neither a sample nor a round's end."""
        samples, others, at = [], [], 0
        while at < len(self._words):
            kind, end = self._words[at] & 0xffffffff, at + (self._words[at] >> 51)
            if kind == _SAMPLE:
                samples.append(at)
            elif kind != _ROUND:
                others.append((at, end))
            at = end
        return samples, others

    def ranges(self) -> set[tuple[int, int]]:
        """From a branch's target to the next branch. The stack must follow the time or the period."""
        found = set()
        for sample in self._records()[0]:
            at = sample + self._stack_word
            entries = self._words[at + 1:at + 1 + 3 * self._words[at]]  # source, target and flags, the newest first
            found.update(zip(entries[4::3], entries[::3]))
        return found

    def write_first(self, path: Path, count: int) -> None:
        samples, _ = self._records()
        assert len(samples) > count, f"the recording has only {len(samples)} samples"
        self._write(path, [self._words[:samples[count]]], 8 * samples[count])

    def write_repeated(self, path: Path, copies: int) -> None:
        """Each copy of the samples is later than the one before. Mappings are told once, as in a longer run."""
        samples, others = self._records()
        times = [at + self._time_word for at in samples]
        length_ns = max(self._words[at] for at in times) - min(self._words[at] for at in times) + 1
        again = 8 * (len(self._words) - sum(end - at for at, end in others))

        def parts() -> Iterator[array.array]:
            words = self._words[:]
            yield words
            for _ in range(copies - 1):
                for at in times:
                    words[at] += length_ns
                for (_, start), (end, _) in itertools.pairwise([(0, 0), *others, (len(words), 0)]):
                    yield words[start:end]

        self._write(path, parts(), self._size + (copies - 1) * again)

    def _write(self, path: Path, parts: Iterable[array.array], size: int) -> None:
        head, tail = bytearray(self._file[:self._start]), bytearray(self._file[self._start + self._size:])
        struct.pack_into("<Q", head, 48, size)
        for feature in range(int.from_bytes(head[72:HEADER_BYTES], "little").bit_count()):
            (offset,) = struct.unpack_from("<Q", tail, 16 * feature)
            struct.pack_into("<Q", tail, 16 * feature, offset + size - self._size)
        with path.open("wb") as file:
            file.writelines(itertools.chain([head], parts, [tail]))
