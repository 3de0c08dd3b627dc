"""An MCAP file: by its index, or by a walk through its records where it has none.

rosbags refuses a whole file for one channel that is not ROS 2's, and reads none that is cut short.
"""

from __future__ import annotations

import array
import collections
import contextlib
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from voxcli.sources.bags.part import Part, channel_of
from voxcli.sources.bags.records import DAMAGE, Bytes, ChunkCache, decompressed

MAGIC = b"\x89MCAP0\r\n"

_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _CHUNK_INDEX, _STATISTICS, _DATA_END = 2, 3, 4, 5, 6, 8, 11, 15
_HEAD_BYTES = 9  # a record's kind and length
_FOOTER_BYTES = _HEAD_BYTES + 20 + len(MAGIC)
_MESSAGE_FIELDS_BYTES = 22  # its channel, sequence number and two times
_NO_CHUNK = 0  # as the block of a message that lies in the file itself


class Mcap(Part):
    """A block is where a chunk starts in the file, and an offset where a message starts in that chunk."""

    def __init__(self, file: Bytes) -> None:
        super().__init__()
        self._file, self._chunks = file, ChunkCache()
        self._schemas: dict[int, str] = {}
        # For each channel: the block, the place of the message index and the count, of each of its chunks.
        self._indexes: dict[int, list[tuple[int, int, int]]] = collections.defaultdict(list)
        with contextlib.suppress(*DAMAGE):
            if self._read_summary():
                return
        self._indexes.clear()
        self.channels, self.span, self._file = {}, None, file.written()
        found: dict[int, array.array[int]] = collections.defaultdict(lambda: array.array("q"))
        self.cut = True
        with contextlib.suppress(*DAMAGE):
            self._walk(self._file, _NO_CHUNK, found)
        self._take_found(found)

    def _declare(self, kind: int, record: Bytes) -> None:
        if kind == _SCHEMA:
            self._schemas[record.numbers("<H", 0)[0]] = record.sized(2)[0].decode(errors="replace")
        elif kind == _CHANNEL:
            (channel, schema), (topic, end) = record.numbers("<HH", 0), record.sized(4)
            name, serialization = (text.decode(errors="replace") for text in (topic, record.sized(end)[0]))
            self.channels[channel] = channel_of(name, self._schemas[schema] if schema else "", serialization)

    def _read_summary(self) -> bool:
        """Whether the summary at the file's end leads to every message. Each piece of it is optional."""
        end = self._file.size - _FOOTER_BYTES
        kind, _, start = self._file.numbers("<BQQ", end)
        if kind != _FOOTER or not start or self._file.read(self._file.size - len(MAGIC), len(MAGIC)) != MAGIC:
            return False
        summary, stated, times = Bytes.of(self._file.read(start, end - start)), None, list[int]()
        for kind, _, record in _records(summary, 0):
            self._declare(kind, record)
            if kind == _STATISTICS:
                (stated,) = record.numbers("<Q", 0)
            elif kind == _CHUNK_INDEX:
                first, last, block, length = record.numbers("<QQQQ", 0)
                table, after = record.sized(32)
                indexes = sorted((at, channel) for channel, at in struct.iter_unpack("<HQ", table))
                if not indexes and self._has_messages(block):
                    return False
                ends = [at for at, _ in indexes[1:]] + [block + length + record.numbers("<Q", after)[0]]
                for (at, channel), stop in zip(indexes, ends, strict=False):
                    if not at < stop <= self._file.size:
                        return False
                    self._indexes[channel].append((block, at, (stop - at - _HEAD_BYTES - 6) // 16))
                times += (first, last) if indexes else ()
        self.counts = {channel: sum(row[2] for row in rows) for channel, rows in self._indexes.items()}
        self.span = (min(times), max(times)) if times else None
        total = sum(self.counts.values())
        return total > 0 and stated in (None, total) and self.counts.keys() <= self.channels.keys()

    def _has_messages(self, block: int) -> bool:
        return any(kind == _MESSAGE for kind, _, _ in _records(self._chunk(block), 0))

    def _places_of(self, channel: int) -> NDArray[np.int64]:
        if not self._indexes:
            return super()._places_of(channel)
        tables = []
        for block, at, count in self._indexes[channel]:
            entries = np.frombuffer(self._file.sized(at + _HEAD_BYTES + 2)[0], "<i8").reshape(count, 2)
            tables.append(np.insert(entries, 1, block, axis=1))
        return np.concatenate(tables)

    def _walk(self, records: Bytes, block: int, found: dict[int, array.array[int]]) -> None:
        for kind, at, record in _records(records, 0 if block else len(MAGIC)):
            if kind == _MESSAGE:
                channel, time = record.numbers("<H4xq8x", 0)
                if channel not in self.channels:
                    raise KeyError(channel)
                found[channel].extend((time, block, at))
            elif kind == _CHUNK and not block:
                self._walk(self._chunk(at, checked=False), at, found)
            elif kind in (_DATA_END, _FOOTER) and not block:  # whatever else is wrong, no message is missing
                self.cut = False
                return
            else:
                self._declare(kind, record)

    def _chunk(self, block: int, checked: bool = True) -> Bytes:
        size, checksum = self._file.numbers("<QI", block + _HEAD_BYTES + 16)
        compression, end = self._file.sized(block + _HEAD_BYTES + 28)
        (length,) = self._file.numbers("<Q", end)
        records = decompressed(compression, stored := self._file.part(end + 8, length))
        if stored.size < length:  # the file ends here, and the messages before its end are still good
            return records
        if records.size != size:
            raise EOFError("a chunk is not as long as it says")
        if checked and checksum:
            if zlib.crc32(data := records.read(0, size)) != checksum:
                raise EOFError("a chunk does not match its checksum")
            return Bytes.of(data)
        return records

    def data(self, channel: int, block: int, offset: int) -> bytes:
        records = self._chunks.get(channel, block, self._chunk) if block else self._file
        kind, length, stored = records.numbers("<BQH", offset)
        if (kind, stored) != (_MESSAGE, channel):
            raise EOFError("the index does not lead to a message")
        return records.read(offset + _HEAD_BYTES + _MESSAGE_FIELDS_BYTES, length - _MESSAGE_FIELDS_BYTES)


def _records(data: Bytes, at: int) -> Iterator[tuple[int, int, Bytes]]:
    """The kind, start and contents of each record. Only a chunk is of any use if it is not whole."""
    while at < data.size:
        kind, length = data.numbers("<BQ", at)
        record = data.part(at + _HEAD_BYTES, length)
        if not kind or (record.size < length and kind != _CHUNK):
            raise EOFError("a record ends early")
        yield kind, at, record
        at += _HEAD_BYTES + length
