"""Rows put aside for later: in memory while there is room, and then in files that have no name."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.io.atomic import writing
from voxcli.io.pipes import discard
from voxcli.io.result import Pieces
from voxcli.support.threads import in_threads

_THREADED_BYTES, _MOST_THREADS = 1 << 20, 4


class Spill:
    """The memory and the folder that a run's tapes share. Even a killed process leaves no file there."""

    def __init__(self, folder: str | None, room: int | None, threads: int = 1) -> None:
        self.folder = folder or tempfile.gettempdir()
        self.limited, self.room = room is not None, 2**62 if room is None else room
        self.written, self._threads = 0, min(threads, _MOST_THREADS)
        self.tapes: set[Tape] = set()

    def append(self, additions: Iterable[tuple[Tape, NDArray[Any]]]) -> None:
        """To different tapes, whose files are written side by side: filling the page cache is slow."""
        writes = [(tape, data) for tape, rows in additions if (data := tape._accept(rows))]
        threads = self._threads if sum(len(data) for _, data in writes) >= _THREADED_BYTES else 1
        self.written += sum(in_threads(lambda write: write[0]._write(write[1]), writes, threads))

    def close(self) -> None:
        for tape in list(self.tapes):
            tape.close()


class Tape:
    """An array that grows at its end. The first rows appended, even none, fix its type and row shape."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._held = bytearray()
        self._file: IO[bytes] | None = None
        self._rows = 0
        self._empty: NDArray[Any] = np.empty(0)
        self._name = f"a temporary file in {spill.folder}"
        spill.tapes.add(self)

    def __len__(self) -> int:
        return self._rows

    def append(self, rows: NDArray[Any]) -> None:
        self._spill.append([(self, rows)])

    def _accept(self, rows: NDArray[Any]) -> memoryview | None:
        """Returns what has no room in memory, and is still to be written."""
        if not self._rows:
            self._empty = np.empty((0, *rows.shape[1:]), rows.dtype)
        data = np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data
        self._rows += len(rows)
        if self._file is not None:
            return data
        # A buffer that grows may be copied, so for a moment it is there twice.
        if len(self._held) + 2 * len(data) <= self._spill.room:
            self._spill.room -= len(data)
            self._held += data
            return None
        with writing(self._name):
            self._file = tempfile.TemporaryFile(prefix=".voxcli-", dir=self._spill.folder)  # noqa: SIM115
        self._spill.written += self._write(self._held)
        self._release()
        return data

    def _write(self, data: bytearray | memoryview) -> int:
        assert self._file is not None
        with writing(self._name):
            self._file.seek(0, 2)
            self._file.write(data)
            self._file.flush()
        return len(data)

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        stop = self._rows if stop is None else min(stop, self._rows)
        rows = np.empty((stop - start, *self._empty.shape[1:]), self._empty.dtype)
        raw, offset = rows.reshape(-1).view(np.uint8), start * rows[:1].nbytes
        if self._file is None:
            raw[:] = np.frombuffer(self._held, np.uint8)[offset : offset + len(raw)]
            return rows
        with writing(self._name):
            self._file.seek(offset)
            if self._file.readinto(raw.data) < len(raw):  # type: ignore[attr-defined]
                raise OSError("it has lost rows")
        return rows

    def chunks(self, rows: int, stop: int | None = None) -> Iterator[NDArray[Any]]:
        """At least one chunk."""
        end = self._rows if stop is None else min(stop, self._rows)
        return (self.read(start, min(start + rows, end)) for start in range(0, end or 1, rows))

    def pieces(self, piece_bytes: int) -> Pieces:
        rows = max(1, piece_bytes // max(1, self.read(0, 1).nbytes))
        return Pieces(self._empty.dtype, (self._rows, *self._empty.shape[1:]), self.chunks(rows))

    def _release(self) -> None:
        self._spill.room += len(self._held)
        self._held = bytearray()

    def close(self) -> None:
        self._release()
        if self._file is not None:
            discard(self._file)
        self._spill.tapes.discard(self)


def record(spill: Spill, chunks: Iterable[NDArray[Any]]) -> Tape:
    tape = Tape(spill)
    for chunk in chunks:
        tape.append(chunk)
    return tape


def as_records(**columns: NDArray[Any]) -> NDArray[Any]:
    """Equally long arrays as one, with a field for each."""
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
