"""Keeping what was worked out from files for as long as those files stay as they were."""

from __future__ import annotations

import contextlib
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, NamedTuple, TypeVar

Value = TypeVar("Value")

# A file's times come from a clock that ticks. Two changes within one tick leave the same times behind.
_FINE_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


class _State(NamedTuple):
    changed: int
    modified: int
    size: int
    inode: int


def _state(path: str) -> _State | None:
    """The times, size and inode of `path`, or None if it is missing. A folder's change with its entries."""
    try:
        status = os.stat(path or os.curdir)
    except OSError:
        return None
    return _State(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)


def _changed_around(state: _State | None, start: int, end: int) -> bool:
    """Whether the file may have changed while it was read, or may yet change without showing it."""
    if state is None:
        return False
    latest = max(state.changed, state.modified)
    tick = _FINE_TICK_NS if latest % 10**9 else _COARSE_TICK_NS
    return start - tick < latest < end + tick


class FileCache(Generic[Value]):
    """Holds values of a total `weight` up to `capacity`, and drops those that were used longest ago.

    It takes no lock, so a fork cannot leave it stuck. At worst two threads make the same value twice.
    """

    def __init__(self, capacity: int, weight: Callable[[Value], int] = lambda _: 1) -> None:
        self._capacity, self._weight = capacity, weight
        self._entries: OrderedDict[Hashable, tuple[Value, dict[str, _State | None]]] = OrderedDict()
        self._held = 0

    def get(self, key: Hashable, make: Callable[[], Value], files: Callable[[Value], Iterable[str]]) -> Value:
        """The value kept under `key` if its `files` are unchanged, or else a new one from `make`."""
        if (entry := self._entries.get(key)) is not None:
            if all(_state(path) == state for path, state in entry[1].items()):
                with contextlib.suppress(KeyError):
                    self._entries.move_to_end(key)
                return entry[0]
            self._drop(key)
        start = time.time_ns()
        value = make()
        states, end = {path: _state(path) for path in files(value)}, time.time_ns()
        if not any(_changed_around(state, start, end) for state in states.values()):
            self._drop(key)
            self._entries[key] = value, states
            self._held += self._weight(value)
            with contextlib.suppress(KeyError):
                while self._held > self._capacity and len(self._entries) > 1:
                    self._held -= self._weight(self._entries.popitem(last=False)[1][0])
        return value

    def _drop(self, key: Hashable) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self._held -= self._weight(entry[0])

    def clear(self) -> None:
        self._entries.clear()
        self._held = 0
