"""Temporary arrays, kept in memory while there is room and then in anonymous files."""

from __future__ import annotations

import functools
import math
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.io.atomic import writing
from voxcli.io.pipes import discard
from voxcli.streaming.background import BackgroundIo


class Spill:
    """The memory and the folder that a run's arrays share. Even a killed process leaves no file there."""

    def __init__(self, folder: str | None, room: int | None, threads: int = 1) -> None:
        self.folder = folder or tempfile.gettempdir()
        self.limited, self.room = room is not None, 2**62 if room is None else room
        # Filling and freeing the page cache take as long as all the rest, so a second thread does them.
        self.background = BackgroundIo(self.room // 2 if threads > 1 else 0)
        self.room -= self.background.room
        self.written = 0
        self.arrays: set[SpillArray] = set()

    def close(self) -> None:
        self.background.close()
        for array in list(self.arrays):
            array.close()


class SpillArray:
    """An array that grows at its end. The first rows appended, even none, fix its type and row shape."""

    def __init__(self, spill: Spill, among: int = 0) -> None:
        """`among` estimates the total rows of all the arrays that are being filled, this one included."""
        self._spill, self._among = spill, among
        self._held = bytearray()
        self._file: IO[bytes] | None = None
        self._rows = self._last_task = 0
        self._empty: NDArray[Any] = np.empty(0)
        self._fetched: NDArray[Any] | None = None
        self._name = f"a temporary file in {spill.folder}"
        spill.arrays.add(self)

    def __len__(self) -> int:
        return self._rows

    def append(self, rows: NDArray[Any]) -> None:
        """Append `rows`. The caller must not change them afterwards, since the write may be deferred."""
        if not self._rows:
            self._empty = np.empty((0, *rows.shape[1:]), rows.dtype)
        data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data
        self._rows += len(rows)
        # A buffer that grows may be copied, so for a moment it is there twice.
        fits = len(self._held) + 2 * len(data) <= self._spill.room
        # Where most will be written anyway, holding it first would be a copy for nothing.
        worth = len(self._held) or self._among * rows[:1].nbytes <= 4 * self._spill.room
        if self._file is None and fits and worth:
            self._spill.room -= len(data)
            self._held += data
            return
        if self._file is None:
            with writing(self._name):
                self._file = tempfile.TemporaryFile(prefix=".voxcli-", dir=self._spill.folder)  # noqa: SIM115
            self._write(self._file, self._held)
            self._release()
        self._write(self._file, data)

    def _write(self, file: IO[bytes], data: bytearray | memoryview) -> None:
        def write() -> None:
            with writing(self._name):
                file.seek(0, 2)
                file.write(data)
                file.flush()

        self._spill.written += len(data)
        self._last_task = self._spill.background.add(write, len(data))

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        stop = self._rows if stop is None else min(stop, self._rows)
        self._spill.background.wait(self._last_task)
        if self._fetched is not None and len(self._fetched) == stop - start == self._rows:
            rows, self._fetched = self._fetched, None
            return rows
        rows = np.empty((stop - start, *self._empty.shape[1:]), self._empty.dtype)
        self._fill(rows, start)
        return rows

    def fetch(self) -> None:
        """Starts reading all rows for the next `read`, if there is room. Nothing is appended after it."""
        size = self._rows * self._empty.itemsize * math.prod(self._empty.shape[1:])
        if self._file is not None and self._spill.background.could_hold(size):
            rows = self._fetched = np.empty((self._rows, *self._empty.shape[1:]), self._empty.dtype)
            self._last_task = self._spill.background.add(lambda: self._fill(rows, 0), size)

    def _fill(self, rows: NDArray[Any], start: int) -> None:
        raw, offset = rows.reshape(-1).view(np.uint8), start * rows[:1].nbytes
        if self._file is None:
            raw[:] = np.frombuffer(self._held, np.uint8)[offset : offset + len(raw)]
            return
        with writing(self._name):
            self._file.seek(offset)
            if self._file.readinto(raw.data) < len(raw):  # type: ignore[attr-defined]
                raise OSError("it has lost rows")

    def chunks(self, rows: int, stop: int | None = None) -> Iterator[NDArray[Any]]:
        """Yield the rows before `stop`, at most `rows` at a time. An empty array yields one empty chunk."""
        end = self._rows if stop is None else min(stop, self._rows)
        return (self.read(start, min(start + rows, end)) for start in range(0, end or 1, rows))

    def _release(self) -> None:
        self._spill.room += len(self._held)
        self._held = bytearray()

    def close(self) -> None:
        self._release()
        self._fetched = None
        if self._file is not None:
            self._spill.background.add(functools.partial(discard, self._file), 0)
        self._spill.arrays.discard(self)


def as_records(**columns: NDArray[Any]) -> NDArray[Any]:
    """Combine arrays of equal length into one structured array, with a field for each."""
    dtype = np.dtype([(name, one.dtype, one.shape[1:]) for name, one in columns.items()], align=True)
    first = next(iter(columns.values()))
    if len(columns) == 1:
        return np.ndarray(len(first), dtype, np.ascontiguousarray(first).reshape(-1).view(np.uint8))
    records = np.empty(len(first), dtype)
    for name, column in columns.items():
        if column.ndim == 2 and column.size and column.strides[1] == column.itemsize:
            row = f"V{column[0].nbytes}"  # NumPy would run a loop for each short row
            records[name].view(row)[:] = column.view(row)
        else:
            records[name] = column
    return records
