"""What every kind of bag file offers: its channels, and each message by its place."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud

# The columns of a table of places. What a block and an offset are is up to the kind of file.
TIME, BLOCK, OFFSET, CHANNEL = range(4)
BY_TIME, AS_WRITTEN = (TIME, BLOCK, OFFSET), (BLOCK, OFFSET)

# Recorders spell CDR in several ways, so it is the other serializations that are listed.
_FOREIGN = ("json", "protobuf", "flatbuffer", "cbor", "msgpack")


class Message(NamedTuple):
    topic: str
    time: int  # when it was recorded, in nanoseconds
    data: bytes
    ros1: bool  # else it is CDR
    # Gives the fields of the topic's other clouds, for a cloud that has no points and does not list them.
    schema: Callable[[], Cloud | None] | None = None


class Channel(NamedTuple):
    topic: str
    type: str  # as ROS 2 spells it
    ros1: bool


def channel_of(topic: str, kind: str, serialization: str) -> Channel:
    """A type that is not serialized as in ROS gets another name, so that nothing tries to decode it."""
    if serialization.lower() in _FOREIGN:
        return Channel(topic, f"{kind} ({serialization})".lstrip(), False)
    kind = kind.replace("::", "/")
    return Channel(
        topic, kind.replace("/", "/msg/") if kind.count("/") == 1 else kind, serialization == "ros1"
    )


class Part(ABC):
    """One file of a bag. It has no reading position, so any number of readers can take turns."""

    def __init__(self) -> None:
        self.channels: dict[int, Channel] = {}
        self.counts: dict[int, int] = {}  # of each channel's messages
        self.span: tuple[int, int] | None = None  # the first and the last time of recording
        self.cut = False  # it ends before its recorder meant it to
        self._order: Sequence[int] = BY_TIME
        self._found: dict[int, NDArray[np.int64]] = {}

    @abstractmethod
    def data(self, channel: int, block: int, offset: int) -> bytes:
        """The bytes of the message at a place."""

    def _places_of(self, channel: int) -> NDArray[np.int64]:
        """The time, block and offset of each of the channel's messages."""
        return self._found[channel]

    def _take_found(self, found: dict[int, Any]) -> None:
        """Use the places that a walk through the file found, as three numbers for each message."""
        tables = {channel: np.asarray(found[channel], np.int64).reshape(-1, 3) for channel in found}
        self._found = {channel: table for channel, table in tables.items() if len(table)}
        self.counts = {channel: len(table) for channel, table in self._found.items()}
        if times := [table[:, TIME] for table in self._found.values()]:
            self.span = int(min(map(np.min, times))), int(max(map(np.max, times)))
        if self.cut:
            self._order = AS_WRITTEN

    def places(self, channels: Collection[int]) -> NDArray[np.int64]:
        """A row for each message of the channels, in the order of recording."""
        tables = [
            np.insert(self._places_of(channel), CHANNEL, channel, axis=1)
            for channel in channels
            if self.counts.get(channel)
        ]
        table = np.concatenate([np.empty((0, 4), np.int64), *tables])
        return table[np.lexsort([table[:, column] for column in reversed(self._order)])]
