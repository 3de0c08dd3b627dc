"""The `cpu` backend's voxels that persist from scan to scan. `csrc/maps.hpp` has the details."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import _voxcli_kernels as native
import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import RowRuns
from voxcli.options.reductions import FOLDS
from voxcli.support.machine import available_cores

Rows = NDArray[np.int32]
Counts = NDArray[np.int32]

MOST_BYTES_A_CELL = 2200  # of a stray one, which takes a brick and a tile of its own


class CellIndex:
    """Gives each z, y, x cell a row, in the order in which they are first seen."""

    def __init__(self) -> None:
        self._native = native.CellIndex()

    def __len__(self) -> int:
        return self._native.size()

    @property
    def nbytes(self) -> int:
        return self._native.bytes()

    def rows_of(self, cells: NDArray[np.int32], slice_size: Callable[[], int] | None = None) -> RowRuns:
        """A cell with a negative x gets -1. `slice_size` says how many to number before asking again."""
        rows, lengths = np.empty(len(cells), np.int32), np.empty(len(cells), np.uint8)
        start = runs = 0
        while start < len(cells):
            some = cells[start : start + slice_size()] if slice_size else cells
            room = slice(runs, runs + len(some))
            start, runs = start + len(some), runs + self._native.number(some, rows[room], lengths[room])
        return RowRuns(rows) if runs == len(cells) else RowRuns(rows[:runs], lengths[:runs])

    def sorted(self, shift: Sequence[int] = (0, 0, 0)) -> tuple[NDArray[np.int32], Rows]:
        """Every cell in ascending order, with `shift` added, and its row."""
        cells, rows = np.empty((len(self), 3), np.int32), np.empty(len(self), np.int32)
        self._native.sorted(shift, cells, rows)
        return cells, rows

    def sorted_rows(self) -> Rows:
        self._native.sorted((0, 0, 0), None, rows := np.empty(len(self), np.int32))
        return rows


class RunningFold:
    """Each row's count of points, and the reduction so far of their values. A mean is kept as its sum."""

    def __init__(self, dtype: str, channels: int, reduce: str, base: RunningFold | None = None) -> None:
        """A sum may have a `base`, which has seen the same points, and so has their counts.

        Its finite values are taken off the points' first channels.
        """
        self._dtype, self._channels, self._base = dtype, channels, base
        self._native = native.Running(dtype == "float64", channels, FOLDS.index(reduce), base is not None)
        self.record_bytes = self._native.record_bytes()

    def add(self, points: NDArray[Any], runs: RowRuns, voxels: int) -> None:
        """`voxels` is how many rows there are by now. Points of a negative row are skipped."""
        base = None if self._base is None else self._base._native
        self._native.add(*runs, points, voxels, base)

    def take(
        self, rows: Rows, threads: int | None = 1, counts: Counts | None = None, by_column: bool = False
    ) -> tuple[NDArray[Any], Counts]:
        """The `[rows, channels]` values and the counts. Giving those, if they are known, spares a look-up.

        With `by_column`, it is the values' columns that are contiguous.
        """
        shape, threads = (len(rows), self._channels), threads or available_cores()
        values = np.empty(shape[::-1] if by_column else shape, self._dtype)
        if counts is None and self._base is None:
            self._native.take(rows, threads, values, by_column, counts := np.empty(len(rows), np.int32))
        else:
            self._native.take(rows, threads, values, by_column, None)
        return values.T if by_column else values, self.counts(rows, threads) if counts is None else counts

    def counts(self, rows: Rows, threads: int | None = 1) -> Counts:
        counts = np.empty(len(rows), np.int32)
        (self._base or self)._native.take(rows, threads or available_cores(), None, False, counts)
        return counts

    @property
    def most_points(self) -> int:
        """In one row."""
        return (self._base or self)._native.most_points()
