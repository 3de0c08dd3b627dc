"""Spreading work over local processes or a Dask cluster, so that a worker's death costs one file at most."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol, TypeVar

from voxcli.errors import BackendError, UsageError, install_hint

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKER_DIED = "its worker died twice, probably out of memory; lower --jobs, or give --memory-limit"

# Files go to a worker in chunks of up to this size, since messaging can take longer than a scan does.
_CHUNK_FILES, _CHUNK_BYTES = 32, 64 << 20


class Pool(Protocol):
    deaths: tuple[type[BaseException], ...]  # what a future raises when its worker died

    def capacity(self) -> int:
        """How many futures may be open at once."""

    def shares_workers(self) -> bool:
        """Whether one death may take the work of several futures with it."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]: ...

    def close(self) -> None: ...


class _DiedBefore(Exception):
    """An earlier attempt at this task started and never finished, so its worker died."""


def _only_once(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function`, or raise `_DiedBefore` if a worker has already died running this task.

    Dask would otherwise retry it three more times, and that setting applies to the whole cluster.
    """
    from distributed import Event

    started = Event(name)
    try:
        if started.is_set():
            raise _DiedBefore
        started.set()
        return function(*arguments)
    finally:
        started.clear()


class DaskPool:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client, KilledWorker
        except ImportError as error:
            raise UsageError(f"--scheduler needs Dask; {install_hint('dask')}") from error
        self.deaths: tuple[type[BaseException], ...] = (KilledWorker, _DiedBefore)
        try:
            self._client = Client(scheduler_file=address) if os.path.isfile(address) else Client(address)
        except (OSError, ValueError) as error:
            raise BackendError(
                f"{address}: no Dask scheduler answers ({error}); start one with `dask scheduler`"
            ) from error
        self._executor = self._client.get_executor(pure=False)

    def capacity(self) -> int:
        """Twice the cluster's current thread count, which changes as a job queue's workers come and go."""
        return 2 * max(1, sum(self._client.nthreads().values()))

    def shares_workers(self) -> bool:
        return max(self._client.nthreads().values(), default=1) > 1

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(_only_once, f"voxcli-{os.urandom(8).hex()}", function, *arguments)

    def close(self) -> None:
        self._client.close()


def spread(
    pool: Pool,
    work: Callable[[Sequence[Item]], Result],
    items: Sequence[Item],
    size_of: Callable[[Item], int],
    after_death: Callable[[Item], Result],
) -> Iterator[Result]:
    """Yield the results of `work` on chunks of `items`, as they finish.

    If a worker dies, its items are retried one by one. An item that kills a second worker is passed to
    `after_death`, which supplies its result.
    """
    waiting, suspects = collections.deque(items), collections.deque[Item]()
    running: dict[Future[Result], tuple[list[Item], bool]] = {}
    while waiting or suspects or running:
        # If tasks share a worker, a retried item runs alone, so that a second death can be attributed to it.
        suspicious = suspects or any(retry for _, retry in running.values())
        capacity = 1 if suspicious and pool.shares_workers() else pool.capacity()
        while (waiting or suspects) and len(running) < capacity:
            retry = bool(suspects)
            chunk = [suspects.popleft()] if retry else _take_chunk(waiting, size_of, capacity)
            running[pool.submit(work, chunk)] = chunk, retry
        for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
            chunk, retry = running.pop(future)
            if future.cancelled():
                raise BackendError(
                    "the cluster cancelled the work; check the scheduler, then run the same command again"
                )
            if not isinstance(future.exception(), pool.deaths):
                yield future.result()
            elif retry:
                yield after_death(chunk[0])
            else:
                suspects.extend(chunk)


def _take_chunk(
    waiting: collections.deque[Item], size_of: Callable[[Item], int], capacity: int
) -> list[Item]:
    """Pop the next chunk of items. Chunks shrink toward the end, so that the workers finish together."""
    most = min(_CHUNK_FILES, len(waiting) // (2 * capacity))
    chunk = [waiting.popleft()]
    size = size_of(chunk[0])
    while len(chunk) < most and (size := size + size_of(waiting[0])) <= _CHUNK_BYTES:
        chunk.append(waiting.popleft())
    return chunk
