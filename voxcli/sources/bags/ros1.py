"""A ROS 1 bag: by its index, or by a walk through its records if its recorder never wrote one."""

from __future__ import annotations

import array
import collections
import contextlib
import struct
from pathlib import Path

from rosbags.rosbag1 import Reader

from voxcli.errors import DataError
from voxcli.sources.bags.part import TIME, Part, channel_of
from voxcli.sources.bags.records import DAMAGE, MAX_BYTES, Bytes, ChunkCache, decompressed

MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\2", b"\5", b"\6", b"\7"
_NO_CHUNK = 0  # as the block of a message that lies in the file itself


class Ros1(Part):
    """A block is where a chunk starts in the file, and an offset where a message starts in that chunk."""

    def __init__(self, path: str, file: Bytes) -> None:
        super().__init__()
        self._file, self._chunks = file, ChunkCache()
        found: dict[int, array.array[int]] = collections.defaultdict(lambda: array.array("q"))
        try:
            self._read_index(path, found)
        except Exception:  # the library has many ways to fail on half a file
            found.clear()
            self.channels, self.cut, self._file = {}, True, file.written()
            with contextlib.suppress(*DAMAGE):
                self._walk(self._file, _NO_CHUNK, found)
        self._take_found(found)

    def _read_index(self, path: str, found: dict[int, array.array[int]]) -> None:
        with Reader(Path(path)) as reader:
            for connection in reader.connections:
                self.channels[connection.id] = channel_of(connection.topic, connection.msgtype, "ros1")
                for entry in reader.indexes[connection.id]:
                    found[connection.id].extend(entry)
        self._order = (TIME,)  # messages of one time go by their connections

    def _walk(self, records: Bytes, block: int, found: dict[int, array.array[int]]) -> None:
        at = 0 if block else len(MAGIC)
        while at < records.size:
            header, start, length = _record(records, at)
            if header.get(b"encryptor"):
                raise DataError("is encrypted; decrypt it with rosbag first")
            if header[b"op"] == _CHUNK and not block:
                self._walk(self._chunk(at), at, found)
                if not length:
                    return
            elif start + length > records.size:
                raise EOFError
            elif header[b"op"] == _CONNECTION:
                kind = _fields(records.read(start, length))[b"type"]
                topic, name = (text.decode(errors="replace") for text in (header[b"topic"], kind))
                self.channels[_connection(header)] = channel_of(topic, name, "ros1")
            elif header[b"op"] == _MESSAGE:
                if (channel := _connection(header)) not in self.channels:
                    raise KeyError(channel)
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                found[channel].extend((seconds * 10**9 + nanoseconds, block, at))
            elif header[b"op"] == _CHUNK_INFO:  # these follow the last chunk, so no message is missing
                self.cut = False
                return
            at = start + length

    def _chunk(self, block: int) -> Bytes:
        header, start, length = _record(self._file, block)
        # A chunk that was never closed has no length, and runs to the end of the file.
        return decompressed(header[b"compression"], self._file.part(start, length or MAX_BYTES))

    def data(self, channel: int, block: int, offset: int) -> bytes:
        records = self._chunks.get(channel, block, self._chunk) if block else self._file
        header, start, length = _record(records, offset)
        while header[b"op"] == _CONNECTION:  # an index may point at the one before a topic's first message
            header, start, length = _record(records, start + length)
        if header[b"op"] != _MESSAGE or _connection(header) != channel:
            raise EOFError("the index does not lead to a message")
        return records.read(start, length)


def _record(records: Bytes, at: int) -> tuple[dict[bytes, bytes], int, int]:
    """A record's header, and the start and the length of its data."""
    header, end = records.sized(at)
    return _fields(header), end + 4, records.numbers("<I", end)[0]


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(header):
        start, at = at + 4, at + 4 + struct.unpack_from("<I", header, at)[0]
        name, _, fields[name] = header[start:at].partition(b"=")
    return fields


def _connection(header: dict[bytes, bytes]) -> int:
    return int(struct.unpack("<I", header[b"conn"])[0])
