"""File I/O on a background thread, in the order submitted."""

from __future__ import annotations

import collections
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_LEAST_ROOM = 8 << 20  # with less, handing the work over would take longer than doing it
_MOST_WAITING = 256


class BackgroundIo:
    """A queue of I/O tasks that hold at most `room` bytes. A later `add` or `wait` raises a task's error."""

    def __init__(self, room: int) -> None:
        self.room = room if room >= _LEAST_ROOM else 0
        # Half is reserved, since a task may keep a larger array alive, and data read ahead takes memory too.
        self._most = self._free = self.room // 2
        self._thread = ThreadPoolExecutor(1, "voxcli") if self.room else None
        self._waiting: collections.deque[tuple[Future[None], int]] = collections.deque()
        self._finished = 0

    def could_hold(self, size: int) -> bool:
        return self._thread is not None and size <= self._most

    def add(self, task: Callable[[], None], size: int) -> int:
        """Queue `task`, or run it now if there is no room. Returns the number to pass to `wait`."""
        while self._waiting and (
            size > self._free or len(self._waiting) >= _MOST_WAITING or self._waiting[0][0].done()
        ):
            self.wait(self._finished + 1)
        if self._thread is None or size > self._free:
            task()
        else:
            self._waiting.append((self._thread.submit(task), size))
            self._free -= size
        return self._finished + len(self._waiting)

    def wait(self, number: int) -> None:
        while self._waiting and self._finished < number:
            self._waiting[0][0].result()
            self._free += self._waiting.popleft()[1]
            self._finished += 1

    def close(self) -> None:
        """Finish the queued tasks, ignoring their errors. Tasks added later run immediately."""
        if self._thread is not None:
            self._thread.shutdown()
        self._thread = None
        self._waiting.clear()
