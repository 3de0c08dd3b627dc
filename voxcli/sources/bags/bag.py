"""A bag of one file or several, and finding a topic's n-th message in it."""

from __future__ import annotations

import atexit
import bisect
import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Collection, Iterator
from typing import Any

from voxcli.errors import DataError, VoxcliError, install_hint
from voxcli.io.formats import bag_files
from voxcli.options.text_files import read_text
from voxcli.sources.times import natural_order
from voxcli.support.file_cache import FileCache

# Seeking costs a look at every entry of the index, so each seek serves this many messages.
_MESSAGES_PER_SEEK = 256


class Bag:
    def __init__(self, path: str, files: tuple[str, ...]) -> None:
        try:
            from voxcli.sources.bags.storage import open_storage
        except ImportError as error:
            raise DataError(f"{path}: needs rosbags; {install_hint('ros')}") from error
        self.path, self.files, self._lock = path, files, threading.Lock()
        weakref.finalize(self, (cleanup := contextlib.ExitStack()).close)
        self._parts: list[Any] = []
        for file in files:
            with _errors_naming(file):
                self._parts.append(open_storage(file, cleanup))
        self.types = {name: topic.type for part in self._parts for name, topic in part.topics.items()}
        self._times: dict[tuple[int, str], list[int]] = {}
        self._cursor: tuple[Any, int, int, Iterator[Any]] = (None, 0, 0, iter(()))

    @property
    def duration(self) -> float:
        return (
            max(max(part.span[1] for part in self._parts) - min(part.span[0] for part in self._parts), 0)
            / 1e9
        )

    def _counts(self, topic: str) -> list[int]:
        return [part.topics[topic].messages if topic in part.topics else 0 for part in self._parts]

    def count(self, topic: str) -> int:
        return sum(self._counts(topic))

    def lost(self, topic: str) -> int:
        """How many of the topic's messages are missing; 1 where it is only known that some may be."""
        promised, metadata = 0, os.path.join(self.path, "metadata.yaml")
        if os.path.isfile(metadata):
            import yaml

            with contextlib.suppress(
                yaml.YAMLError, KeyError, TypeError, ValueError
            ):  # the bag is readable without its metadata
                listed = yaml.safe_load(read_text(metadata, "a bag's metadata", 16 << 20))
                rows = listed["rosbag2_bagfile_information"]["topics_with_message_count"]
                promised = sum(
                    int(row["message_count"]) for row in rows if row["topic_metadata"]["name"] == topic
                )
        missing = promised - self.count(topic)
        return (
            missing if 0 < missing <= 1_000_000 else int(missing > 0 or any(part.cut for part in self._parts))
        )

    def messages(self, topics: Collection[str]) -> Iterator[Any]:
        for file, part in zip(self.files, self._parts, strict=True):
            with _errors_naming(file):
                yield from part.messages(topics)

    def message(self, topic: str, number: int) -> Any:
        """The topic's `number`-th message. Access is fastest in ascending order."""
        ends = list(itertools.accumulate(self._counts(topic)))
        place = bisect.bisect_right(ends, number)
        part, wanted = self._parts[place], number - (ends[place - 1] if place else 0)
        with self._lock, _errors_naming(self.files[place]):
            if (place, topic) not in self._times:
                self._times[place, topic] = part.times(topic)
            times, (key, position, end, messages) = self._times[place, topic], self._cursor
            seeks = part.seeks
            if key != (place, topic) or not position <= wanted < end or (seeks and wanted > position + 2):
                position = bisect.bisect_left(times, times[wanted]) if seeks else 0
                end = min(wanted + _MESSAGES_PER_SEEK, len(times)) if seeks else len(times)
                messages = part.messages([topic], times[wanted], times[end - 1] + 1)
            self._cursor = None, 0, 0, iter(())
            message = next(itertools.islice(messages, wanted - position, None))
            self._cursor = (place, topic), wanted + 1, end, messages
        return message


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
    except Exception as error:  # rosbags and its decompressors raise many different types
        raise DataError(f"{file}: is damaged ({error or type(error).__name__}); copy it again") from error


_OPEN_BAGS = FileCache[Bag](64, lambda bag: len(bag.files))
atexit.register(_OPEN_BAGS.clear)  # their generators must end while the modules still exist


def open_bag(path: str) -> Bag:
    """Open a bag, or reuse a recently opened one, so that reading a frame does not reload the index."""

    def opened() -> Bag:
        return Bag(path, tuple(sorted(bag_files(path), key=natural_order)))

    # A forked child must not share the files' positions with its parent.
    return _OPEN_BAGS.get((path, os.getpid()), opened, lambda bag: [path, *bag.files])
