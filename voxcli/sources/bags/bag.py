"""A bag of one file or several, and finding a topic's n-th message in it."""

from __future__ import annotations

import atexit
import bisect
import collections
import contextlib
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import DataError, VoxcliError, install_hint
from voxcli.io.formats import bag_files, sqlite_logs, watched_bag_files
from voxcli.sources.bags.messages import cloud_of, is_cloud
from voxcli.sources.bags.metadata import lacks_an_earlier_file, own_files, read_metadata
from voxcli.sources.bags.part import Message, Part
from voxcli.support.file_cache import FileCache
from voxcli.warning import DataWarning


class Bag:
    def __init__(self, path: str) -> None:
        try:
            from voxcli.sources.bags.storage import open_storage
        except ImportError as error:
            raise DataError(f"{path}: needs rosbags; {install_hint('ros')}") from error
        self.path, self._lock, self._metadata = path, threading.Lock(), read_metadata(path)
        files, self.warnings = own_files(path, bag_files(path), self._metadata)
        # All that messages come from. A batch stamps these, and nothing may be written over them.
        self.files = (*files, *(log for file in files for log in sqlite_logs(file)))
        weakref.finalize(self, (cleanup := contextlib.ExitStack()).close)
        opened: dict[str, Part | None] = {}
        for file in files:
            with _errors_naming(file):
                opened[file] = open_storage(file, cleanup)
        self._parts = self._with_messages(opened)
        self.types: dict[str, str] = {}
        self._channels: dict[str, list[list[int]]] = {}  # of each topic, in each part
        self._name_topics()
        # For each topic, how many of its messages lie before each part, and last how many there are.
        self._starts = {
            topic: [0, *itertools.accumulate(map(_count, self._parts.values(), channels))]
            for topic, channels in self._channels.items()
        }
        self._places: dict[tuple[int, str], NDArray[np.int64]] = {}
        self._outlines: dict[str, Cloud | None] = {}
        self.warnings += self._part_warnings()
        earlier_parts = list(self._parts.values())[:-1]
        self.has_a_hole = any(part.cut for part in earlier_parts) or lacks_an_earlier_file(
            files, self._metadata
        )

    def _with_messages(self, opened: dict[str, Part | None]) -> dict[str, Part]:
        """Without the last file, if the recorder was stopped before it had put a message there."""
        if len(opened) > 1:
            file, last = next(reversed(opened.items()))
            if last is None or (last.cut and not last.counts):
                del opened[file]
                cause = "holds no message and is left out, so the bag may end early"
                self.warnings.append(DataWarning("cut-bag", cause, source=file))
        for file in (file for file, part in opened.items() if part is None):
            raise DataError(f"{file}: is empty; copy it again, or remove it")
        return {file: part for file, part in opened.items() if part is not None}

    def _name_topics(self) -> None:
        """A topic may have had several types. Clouds keep its name, or else the most frequent type does."""
        counts = collections.Counter[tuple[str, str]]()
        for part in self._parts.values():
            for number, channel in part.channels.items():
                counts[channel.topic, channel.type] += part.counts.get(number, 0)
        names: dict[tuple[str, str], str] = {}
        taken = set()
        for topic, kind in sorted(
            counts, key=lambda key: (not (counts[key] and is_cloud(key[1])), -counts[key])
        ):
            names[topic, kind] = f"{topic} ({kind})" if topic in taken else topic
            taken.add(topic)
        self.types = {names[key]: key[1] for key in counts}
        self._channels = {name: [[] for _ in self._parts] for name in self.types}
        for place, part in enumerate(self._parts.values()):
            for number, channel in part.channels.items():
                self._channels[names[channel.topic, channel.type]][place].append(number)

    def _part_warnings(self) -> Iterator[DataWarning]:
        seen: dict[object, str] = {}
        for place, (file, part) in enumerate(self._parts.items(), 1):
            if part.cut and place < len(self._parts):
                yield DataWarning(
                    "cut-bag", "is cut short, so later scans have other numbers", "copy it again", file
                )
            twin = seen.setdefault((part.span, sum(part.counts.values())), file)
            if twin != file and part.span and part.span[0] < part.span[1]:
                raise DataError(
                    f"{file}: seems to be a copy of {twin}, so its scans would count twice; move one out of "
                    "the folder, or name the files"
                )

    @property
    def duration(self) -> float:
        times = [time for part in self._parts.values() for time in part.span or ()]
        return (max(times) - min(times)) / 1e9 if times else 0.0

    def count(self, topic: str) -> int:
        return self._starts.get(topic, [0])[-1]

    def lost(self, topic: str) -> int:
        """How many of the topic's messages are missing; 1 where it is only known that some may be."""
        held = sum(
            self.count(name) for name, kind in self.types.items() if name in (topic, f"{topic} ({kind})")
        )
        missing = self._metadata.counts.get(topic, 0) - held
        if 0 < missing <= 1_000_000:
            return missing
        return int(missing > 0 or any(part.cut for part in self._parts.values()))

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """The messages of the topics, in the order of recording."""
        known = [topic for topic in dict.fromkeys(topics) if topic in self._channels]
        for place, (file, part) in enumerate(self._parts.items()):
            names = {channel: topic for topic in known for channel in self._channels[topic][place]}
            with self._lock, _errors_naming(file):
                places = part.places(sorted(names))
            for row in places:
                time, block, offset, channel = row.tolist()
                yield self._read(file, names[channel], time, block, offset, channel)

    def message(self, topic: str, number: int) -> Message:
        """The topic's `number`-th message. Access is fastest in ascending order."""
        if not 0 <= number < self.count(topic):
            raise DataError(f"{self.path}: has no message {number} on {topic}; run again if it has changed")
        place = bisect.bisect_right(self._starts[topic], number) - 1
        file = list(self._parts)[place]
        if (place, topic) not in self._places:
            with self._lock, _errors_naming(file):
                self._places[place, topic] = self._parts[file].places(self._channels[topic][place])
        return self._read(
            file, topic, *self._places[place, topic][number - self._starts[topic][place]].tolist()
        )

    def _read(self, file: str, topic: str, time: int, block: int, offset: int, channel: int) -> Message:
        part = self._parts[file]
        with self._lock, _errors_naming(file):
            data = part.data(channel, block, offset)
        return Message(topic, time, data, part.channels[channel].ros1, functools.partial(self._schema, topic))

    def _schema(self, topic: str) -> Cloud | None:
        """No points, in the fields of the topic's first cloud that has any."""
        if topic not in self._outlines:
            found = None
            for number in range(self.count(topic)):
                with contextlib.suppress(DataError):  # reported when that scan is read
                    if len(
                        cloud := cloud_of(
                            self.message(topic, number)._replace(schema=None), self.types[topic]
                        )
                    ):
                        found = cloud.take(np.empty(0, np.intp))
                        break
            self._outlines[topic] = found
        return self._outlines[topic]


def _count(part: Part, channels: list[int]) -> int:
    return sum(part.counts.get(channel, 0) for channel in channels)


@contextlib.contextmanager
def _errors_naming(file: str) -> Iterator[None]:
    try:
        yield
    except VoxcliError as error:
        raise DataError(f"{file}: {error}") from error
    except OSError as error:
        raise DataError(f"{file}: cannot be read ({error.strerror or error}); check the path") from error
    except MemoryError:
        raise
    except Exception as error:  # SQLite and the decompressors raise many different types
        raise DataError(
            f"{file}: is damaged ({str(error) or type(error).__name__}); copy it again"
        ) from error


_OPEN_BAGS = FileCache[Bag](64, lambda bag: len(bag.files))
atexit.register(_OPEN_BAGS.clear)  # their files must be closed while the modules still exist


def open_bag(path: str) -> Bag:
    """Open a bag, or reuse a recently opened one, so that reading a frame does not reload the index."""
    # A forked child must not share a connection to SQLite, or a lock, with its parent.
    return _OPEN_BAGS.get((path, os.getpid()), lambda: Bag(path), lambda _: watched_bag_files(path))
