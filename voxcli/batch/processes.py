"""A pool of worker processes on this machine."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from voxcli.support.machine import reuse_freed_memory


class WorkerDied(Exception):
    pass


class _Worker:
    """One process, and the pipe to it. Its death fails only the call that it was serving."""

    def __init__(self, start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end,), daemon=True)
        with _interrupts_held(), far_end:
            self._process.start()

    def is_alive(self) -> bool:
        return not self._pipe.closed and self._process.is_alive()

    def call(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            self._pipe.send((function, arguments))
            result, error = self._pipe.recv()
        except (EOFError, OSError):
            self._pipe.close()
            raise WorkerDied from None
        if error is not None:
            raise error
        return result

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        with self._pipe, contextlib.suppress(OSError):
            self._pipe.send(None)
        self._process.join()


class LocalPool:
    deaths: tuple[type[BaseException], ...] = (WorkerDied,)

    def __init__(self, workers: int, may_fork: bool = False) -> None:
        """A forked worker starts at once, but the parent's memory then counts as its own."""
        self._capacity = workers
        self._idle = [_Worker("fork") for _ in range(workers)] if may_fork and _is_safe_to_fork() else []
        self._busy: dict[Future[Any], _Worker] = {}
        self._callers = ThreadPoolExecutor(workers)

    def capacity(self) -> int:
        return self._capacity

    def shares_workers(self) -> bool:
        return False

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._idle += [self._busy.pop(future) for future in list(self._busy) if future.done()]
        self._idle = [worker for worker in self._idle if worker.is_alive()]
        worker = self._idle.pop() if self._idle else _Worker("spawn")
        future = self._callers.submit(worker.call, function, arguments)
        self._busy[future] = worker
        return future

    def close(self) -> None:
        for future, worker in self._busy.items():
            if not future.done():
                worker.kill()
        self._callers.shutdown()
        for worker in (*self._idle, *self._busy.values()):
            worker.close()


def _is_safe_to_fork() -> bool:
    """A forked child can use neither a device nor the threads of a library, such as LAZ's or S3's."""
    if sys.platform != "linux" or "torch" in sys.modules:
        return False
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    """Block SIGINT. A new worker inherits the mask, so Ctrl-C during its start prints no traceback."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Connection) -> None:
    _start_worker()
    with contextlib.suppress(EOFError, ConnectionError):  # the parent has gone
        while (call := pipe.recv()) is not None:
            function, arguments = call
            answer: tuple[Any, Exception | None]
            try:
                answer = function(*arguments), None
            except Exception as error:
                answer = None, error
            pipe.send(answer)


def _start_worker() -> None:
    for name in {"SIGINT", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.SIG_IGN)  # the parent handles these signals
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    reuse_freed_memory()
    gc.freeze()  # searching the parent's objects would copy their pages
    gc.set_threshold(100_000)  # as in the command itself
    parent = multiprocessing.parent_process()

    def end_with_parent() -> None:
        if parent is not None:
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
