"""Spreading work over local processes or a Dask cluster, so that a worker's death costs one file at most."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol, TypeVar

from zlib_ng import zlib_ng

from voxcli.errors import BackendError, UsageError

Item = TypeVar("Item")
Result = TypeVar("Result")

WORKER_DIED = "its worker died twice, probably out of memory; lower --jobs, or give --memory-limit"

# One message to a worker carries up to this much work: a scan takes less time than a few messages do.
_CHUNK_FILES, _CHUNK_BYTES = 32, 64 << 20


class Pool(Protocol):
    death: type[BaseException]  # what a future raises when its worker died

    def capacity(self) -> int:
        """How many futures may be open at once."""

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]: ...

    def close(self) -> None: ...


class LocalPool:
    """An executor for each worker, since a `ProcessPoolExecutor` fails all its work when one dies."""

    death: type[BaseException] = BrokenProcessPool

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._latest: dict[ProcessPoolExecutor, Future[Any]] = {}

    def capacity(self) -> int:
        return self._workers

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        for executor in [executor for executor, future in self._latest.items() if future.done()]:
            try:
                self._latest[executor] = executor.submit(function, *arguments)
                return self._latest[executor]
            except BrokenProcessPool:
                del self._latest[executor]
                executor.shutdown()
        # Spawned, since a forked child hangs in the LAZ library.
        executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
        with _interrupts_held():
            self._latest[executor] = executor.submit(function, *arguments)
        return self._latest[executor]

    def close(self) -> None:
        if not all(future.done() for future in self._latest.values()):
            for process in multiprocessing.active_children():
                process.kill()
        for executor in self._latest:
            executor.shutdown()


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker inherits the mask, so Ctrl-C cannot make it print a traceback while it starts."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    # zlib's checksum of an .npz takes as long as voxelizing does. This is the same function, vectorised.
    zipfile.crc32 = zlib_ng.crc32  # type: ignore[attr-defined]
    parent = multiprocessing.parent_process()

    def end_with_parent() -> None:
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


class DaskPool:
    """The scheduler gives a lost worker's tasks to others, and gives up on one that keeps killing them."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client, KilledWorker
        except ImportError as error:
            raise UsageError('--scheduler needs Dask; pip install ".[dask]" in a clone of voxcli') from error
        self.death: type[BaseException] = KilledWorker
        try:
            self._client = Client(scheduler_file=address) if os.path.isfile(address) else Client(address)
        except (OSError, ValueError) as error:
            raise BackendError(
                f"{address}: no Dask scheduler answers ({error}); start one with `dask scheduler`"
            ) from error
        self._executor = self._client.get_executor(pure=False)

    def capacity(self) -> int:
        """Asked anew each time, since a job queue's workers come and go."""
        return 2 * max(1, sum(self._client.nthreads().values()))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(function, *arguments)

    def close(self) -> None:
        self._client.close()


def spread(
    pool: Pool,
    work: Callable[[Sequence[Item]], Result],
    items: Sequence[Item],
    size_of: Callable[[Item], int],
    after_death: Callable[[Item], Result],
) -> Iterator[Result]:
    """The results of `work` on chunks of `items`, as they finish.

    The items of a worker that dies are tried again one by one. One that kills a second gets `after_death`.
    """
    waiting, suspects = collections.deque(items), collections.deque[Item]()
    running: dict[Future[Result], tuple[list[Item], bool]] = {}
    while waiting or suspects or running:
        capacity = pool.capacity()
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
            if not isinstance(future.exception(), pool.death):
                yield future.result()
            elif retry:
                yield after_death(chunk[0])
            else:
                suspects.extend(chunk)


def _take_chunk(
    waiting: collections.deque[Item], size_of: Callable[[Item], int], capacity: int
) -> list[Item]:
    """Chunks shrink toward the end, so that the workers finish together."""
    most = min(_CHUNK_FILES, len(waiting) // (2 * capacity))
    chunk = [waiting.popleft()]
    size = size_of(chunk[0])
    while len(chunk) < most and (size := size + size_of(waiting[0])) <= _CHUNK_BYTES:
        chunk.append(waiting.popleft())
    return chunk
