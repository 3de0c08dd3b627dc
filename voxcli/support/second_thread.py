"""A thread that works on one chunk of points while its caller gets the next ones ready."""

from __future__ import annotations

import collections
import contextvars
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Result = TypeVar("Result")


class SecondThread:
    """It does its work in the order given, and has done all of it when the `with` block ends.

    A later call raises the work's error, but that never hides one of the caller's own. If `threads` is 1,
    the caller does the work itself, at once.
    """

    def __init__(self, threads: int | None, most_waiting: int = 2) -> None:
        self._is_allowed, self._most_waiting = threads != 1, most_waiting
        self._thread: ThreadPoolExecutor | None = None
        self._waiting: collections.deque[Future[Any]] = collections.deque()

    def __enter__(self) -> SecondThread:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        try:
            if error is None:
                self.wait()
        finally:
            if self._thread is not None:
                self._thread.shutdown(cancel_futures=True)

    @property
    def has_time(self) -> bool:
        """Whether it has begun, and is about to run out of work."""
        return bool(self._waiting) and sum(not future.done() for future in self._waiting) < 2

    def start(self, work: Callable[[], object]) -> None:
        """Waits if too much is waiting already."""
        if self._is_allowed:
            self._waiting.append(self._submit(work))
            self.wait(self._most_waiting)
        else:
            work()

    def wait(self, left: int = 0) -> None:
        """Until no more work than that is left."""
        while len(self._waiting) > left:
            self._waiting.popleft().result()

    def results(self, works: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Each result is made while the caller uses the one before.

        The second is begun only once it is asked for, since a caller may just look at the first.
        """
        if not self._is_allowed:
            yield from (work() for work in works)
            return
        made: collections.deque[Future[Result]] = collections.deque()
        for number, work in enumerate(works):
            made.append(self._submit(work))
            if number != 1:
                yield made.popleft().result()
        yield from (future.result() for future in made)

    def _submit(self, work: Callable[[], Result]) -> Future[Result]:
        from concurrent.futures import ThreadPoolExecutor  # which a job on one scan does not load

        self._thread = self._thread or ThreadPoolExecutor(1, "voxcli")
        return self._thread.submit(contextvars.copy_context().run, work)
