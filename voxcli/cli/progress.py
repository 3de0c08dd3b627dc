"""A progress bar on stderr, if that is a terminal."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from voxcli.cli.reports import is_quiet
from voxcli.support.words import counted

_OWN_UNITS = {"writing": "voxel", "comparing": "scan"}


class _Display(contextlib.ExitStack):
    """Shows nothing, and loads nothing, until it is first told something."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: Any = None
        self._is_wanted = sys.stderr is not None and sys.stderr.isatty() and not is_quiet()

    def show(self, done: int, total: int, text: str) -> None:
        if not self._is_wanted:
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            columns = (BarColumn(), TextColumn("{task.description}"))
            self._bar = self.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
            self._task = self._bar.add_task(text)
        self._bar.update(self._task, completed=done, total=total, description=text)


def _time_left(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left"


@contextlib.contextmanager
def file_progress(total: int) -> Iterator[Callable[[int], None]]:
    """The callback takes how many more files have finished."""
    start, done = time.monotonic(), 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        rate = done / max(time.monotonic() - start, 1e-3)
        text = f"{done:,} of {total:,} files, {rate:,.1f} files/s, {_time_left((total - done) / rate)}"
        display.show(done, total, text)

    with _Display() as display:
        display.show(0, total, "starting")
        yield advance


@contextlib.contextmanager
def stream_progress(unit: str = "point") -> Iterator[Callable[[str, int, int], None]]:
    """The callback takes the step, and how many of how many points it has done."""
    current, start = "", time.monotonic()
    latest = start

    def update(step: str, done: int, total: int) -> None:
        nonlocal current, start, latest
        if step != current:
            current, start = step, latest
        latest = time.monotonic()
        left = f", {_time_left((latest - start) * (total - done) / done)}" if done else ""
        count = counted(done, _OWN_UNITS.get(step, unit))
        display.show(done, total, f"{step}: {count}, {done / total if total else 1:.0%}{left}")

    with _Display() as display:
        yield update
