"""Work on files that a second thread does meanwhile, in the order given."""

from __future__ import annotations

import collections
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_LEAST_ROOM = 8 << 20  # with less, handing the work over would take longer than doing it
_MOST_WAITING = 256


class BackgroundIo:
    """Those that wait hold at most `room` bytes. A task's error is raised by a later `add` or `wait`."""

    def __init__(self, room: int) -> None:
        self.room = room if room >= _LEAST_ROOM else 0
        # The other half is for a larger array of which a task holds a part, and for what one has read.
        self._most = self._free = self.room // 2
        self._thread = ThreadPoolExecutor(1, "voxcli") if self.room else None
        self._waiting: collections.deque[tuple[Future[None], int]] = collections.deque()
        self._finished = 0

    def could_hold(self, size: int) -> bool:
        return self._thread is not None and size <= self._most

    def add(self, task: Callable[[], None], size: int) -> int:
        """Returns the number by which to `wait` for it."""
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
        """What is left is done, though it may fail. Later tasks are done at once."""
        if self._thread is not None:
            self._thread.shutdown()
        self._thread = None
        self._waiting.clear()
