"""Recovering the complete messages of a bag file that has lost its index, as after a crash."""

from __future__ import annotations

import bz2
import collections
import contextlib
import io
import itertools
import sqlite3
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

import lz4.frame

from voxcli.errors import DataError
from voxcli.sources.bags.storage import Message, Topic, zstd

# The size limit for one record, and for one decompressed chunk.
MAX_BYTES = 2 << 30

_DECOMPRESSORS: dict[bytes, Any] = {
    b"bz2": bz2.BZ2Decompressor,
    b"lz4": lz4.frame.LZ4FrameDecompressor,
    b"zstd": zstd.ZstdDecompressor,
}


class Salvaged:
    """A bag file with no usable index. It has the interface of `Whole`, but always reads from the start."""

    seeks = False

    def __init__(self, path: str, head: bytes) -> None:
        self._path, self.cut = path, True
        self._walk = {b"#": self._ros1, b"\x89": self._mcap, b"S": self._sqlite}[head[:1]]
        self._types: dict[str, str] = {}
        self._times = collections.defaultdict(list)
        for message in self._all():
            self._times[message.topic].append(message.time)
        self.topics = {name: Topic(kind, len(self._times[name])) for name, kind in self._types.items()}
        every = list(itertools.chain(*self._times.values()))
        self.span = min(every, default=2**63), max(every, default=0)

    def times(self, topic: str) -> list[int]:
        return self._times[topic]

    def messages(
        self, topics: Collection[str], start: int | None = None, stop: int | None = None
    ) -> Iterator[Message]:
        """Yield the topics' messages in file order. `start` and `stop` are ignored."""
        return (message for message in self._all() if message.topic in topics)

    def _all(self) -> Iterator[Message]:
        self._channels: dict[Any, tuple[str, bool]] = {}
        self._schemas: dict[int, str] = {}
        damage = (
            EOFError,
            KeyError,
            ValueError,
            OSError,
            RuntimeError,
            struct.error,
            sqlite3.Error,
            zstd.ZstdError,
        )
        with open(self._path, "rb") as file:
            try:
                yield from self._walk(file, True)
            except DataError:
                raise
            except damage:
                return

    def _declare(self, channel: Any, topic: str, kind: str, ros1: bool) -> None:
        self._channels[channel] = topic, ros1
        self._types[topic] = kind if "/msg/" in kind else kind.replace("/", "/msg/")

    def _message(self, channel: Any, time: int, data: bytes) -> Message:
        topic, ros1 = self._channels[channel]
        return Message(topic, time, data, ros1)

    def _ros1(self, file: IO[bytes], outermost: bool) -> Iterator[Message]:
        file.seek(13 * outermost)
        while size := file.read(4):
            header, (length,) = (
                _fields(_exactly(file, *struct.unpack("<I", size))),
                struct.unpack("<I", file.read(4)),
            )
            if b"encryptor" in header:
                raise DataError("is encrypted; decrypt it with rosbag first")
            if header[b"op"] == b"\5" and outermost:
                # A chunk that was never closed has no length, and runs to the end of the file.
                yield from self._ros1(
                    _chunk(header[b"compression"], _up_to(file, length or MAX_BYTES)), False
                )
                continue
            data = _exactly(file, length)
            if header[b"op"] == b"\7":
                self._declare(
                    header[b"conn"], header[b"topic"].decode(), _fields(data)[b"type"].decode(), True
                )
            elif header[b"op"] == b"\2":
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                yield self._message(header[b"conn"], seconds * 10**9 + nanoseconds, data)

    def _mcap(self, file: IO[bytes], outermost: bool) -> Iterator[Message]:
        file.seek(8 * outermost)
        while head := file.read(9):
            kind, length = struct.unpack("<BQ", head)
            if kind == 0x0F:  # the end of the data: whatever is wrong, no message is missing
                self.cut = False
                return
            record = io.BytesIO(_up_to(file, length) if kind == 6 else _exactly(file, length))
            if kind == 3:
                (schema,) = struct.unpack("<H", record.read(2))
                self._schemas[schema] = _sized(record).decode()
            elif kind == 4:
                channel, schema = struct.unpack("<HH", record.read(4))
                topic, encoding = _sized(record).decode(), _sized(record)
                self._declare(channel, topic, self._schemas.get(schema, ""), encoding == b"ros1")
            elif kind == 5:
                channel, time = struct.unpack("<H4xQ8x", record.read(22))
                yield self._message(channel, time, record.read())
            elif kind == 6 and outermost:
                record.seek(28)
                compression = _sized(record)
                yield from self._mcap(_chunk(compression, record.read()[8:]), False)

    def _sqlite(self, file: IO[bytes], outermost: bool) -> Iterator[Message]:
        address = f"{Path(self._path).absolute().as_uri()}?immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
            database.execute(
                "PRAGMA writable_schema = ON"
            )  # or a file shorter than its header says is refused
            for channel, topic, kind in database.execute("SELECT id, name, type FROM topics").fetchall():
                self._declare(channel, topic, kind, False)
            # A row at a time, since a cursor reads one ahead and would lose the last whole one.
            query, row = (
                "SELECT id, topic_id, timestamp, data FROM messages WHERE id > ? ORDER BY id LIMIT 1",
                (-1,),
            )
            while row := database.execute(query, row[:1]).fetchone():
                yield self._message(*row[1:])


def _up_to(file: IO[bytes], size: int) -> bytes:
    """Read up to `size` bytes, capped by what the file has left, since a stated length may be corrupt."""
    start, end = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(start)
    return file.read(min(size, end - start, MAX_BYTES))


def _exactly(file: IO[bytes], size: int) -> bytes:
    if len(data := _up_to(file, size)) < size:
        raise EOFError
    return data


def _sized(file: IO[bytes]) -> bytes:
    return _exactly(file, *struct.unpack("<I", file.read(4)))


def _fields(header: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(header), {}
    while file.tell() < len(header):
        name, _, fields[name] = _sized(file).partition(b"=")
    return fields


def _chunk(compression: bytes, data: bytes) -> IO[bytes]:
    """Decompress as much of a possibly truncated chunk as can be recovered."""
    if compression not in (b"", b"none"):
        data = _DECOMPRESSORS[compression]().decompress(data, min(MAX_BYTES, 1000 * len(data) + (1 << 20)))
    return io.BytesIO(data)
