"""One file of a bag: its topics, and its messages from a given time on."""

from __future__ import annotations

import contextlib
import heapq
import importlib
import os
import shutil
import struct
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from voxcli.errors import DataError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD = b"\x28\xb5\x2f\xfd"


class Topic(NamedTuple):
    type: str  # as ROS 2 spells it
    messages: int


class Message(NamedTuple):
    topic: str
    time: int  # when it was recorded, in nanoseconds
    data: bytes
    ros1: bool  # else it is CDR


def unpacked(data: bytes) -> bytes:
    """Decompress a message if ROS 2 compressed it. CDR data never starts with Zstandard's magic number."""
    return zstd.decompress(data) if data[:4] == _ZSTD else data


class Whole:
    """A bag file with an intact index."""

    cut, seeks = False, True

    def __init__(self, path: str) -> None:
        self._ros1 = not path.lower().endswith((".db3", ".mcap"))
        self._reader = importlib.import_module(f"rosbags.rosbag{1 if self._ros1 else 2}").Reader(Path(path))
        self._reader.open()
        self.topics: dict[str, Topic] = {}
        for one in self._reader.connections:
            before = self.topics.get(one.topic, Topic("", 0)).messages
            self.topics[one.topic] = Topic(one.msgtype, before + one.msgcount)
        self.span = self._reader.start_time, self._reader.end_time - 1

    def _connections(self, topics: Collection[str]) -> list[Any]:
        return [one for one in self._reader.connections if one.topic in topics]

    def messages(
        self, topics: Collection[str], start: int | None = None, stop: int | None = None
    ) -> Iterator[Message]:
        if connections := self._connections(topics):  # none would mean all
            for connection, time, data in self._reader.messages(connections, start, stop):
                yield Message(connection.topic, time, data, self._ros1)

    def times(self, topic: str) -> list[int]:
        """The recording times of the topic's messages, from the index if possible, which is far faster."""
        ids = [one.id for one in self._connections([topic])]
        if self._ros1:
            return list(heapq.merge(*([entry.time for entry in self._reader.indexes[one]] for one in ids)))
        storage, times = self._reader.storage, list[int]()
        if hasattr(storage, "dbconn"):
            query = "SELECT timestamp FROM messages WHERE topic_id = ?"
            return sorted(time for one in ids for (time,) in storage.dbconn.execute(query, (one,)))
        for chunk in storage.chunks:
            for offset in filter(None, map(chunk.message_index_offsets.get, ids)):
                storage.bio.seek(offset + 11)  # past the record's kind, length and channel
                (size,) = struct.unpack("<I", storage.bio.read(4))
                times += (time for time, _ in struct.iter_unpack("<QQ", storage.bio.read(size)))
        if len(times) == self.topics[topic].messages:
            return sorted(times)
        return [message.time for message in self.messages([topic])]


def open_storage(path: str, cleanup: contextlib.ExitStack) -> Any:
    """Open a bag file as `Whole`, or as `Salvaged` if its index cannot be read."""
    from voxcli.sources.bags.salvage import Salvaged

    folder = None
    if path.lower().endswith(".zstd"):
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="voxcli-"))
        packed, path = path, os.path.join(folder, "part" + os.path.splitext(path[:-5])[1])
        with zstd.open(packed) as source, open(path, "wb") as copy, contextlib.suppress(EOFError):
            while block := source.read1(1 << 20):  # a truncated file gives a truncated copy
                copy.write(block)
    with open(path, "rb") as file:
        head = file.read(16)
    if not head.startswith((b"#ROSBAG V2.0\n", b"\x89MCAP0\r\n", b"SQLite format 3")):
        raise DataError("is no ROS 1 bag, MCAP file or SQLite bag; check the file, or copy it again")
    try:
        whole = Whole(path)
    except Exception:  # each of the library's readers has its own ways to fail on half a file
        return Salvaged(path, head)
    if folder is not None:  # the open file survives deletion, and a killed process leaves no copy
        shutil.rmtree(folder, ignore_errors=True)
    return whole
