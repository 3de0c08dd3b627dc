"""The `cpu` backend's kernels for fields as they are stored, for downsampling and streaming."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import _voxcli_kernels as native
import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Stored

Array = NDArray[Any]
Grouping = tuple[Array, Array]  # each point's voxel, and each voxel's count, which is at least 1

_CODES = {np.dtype(code): code for code in "bBhHiIfd"}  # the types that a double holds exactly


def _bytes(values: Array) -> NDArray[np.uint8]:
    return values[:, None].view(np.uint8)


def _column(values: Array, scale: float | None = None, offset: float = 0) -> Any:
    return native.column(_bytes(values), _CODES[values.dtype], scale is not None, scale or 0, offset)


class ColumnKernels:
    """`aggregation/in_memory.py` and `cells/borders.py` define the results, in NumPy."""

    def __init__(self, kernels: Any) -> None:
        self._kernels, self._places = kernels.columns, kernels.places

    @staticmethod
    def reads(*columns: Array) -> bool:
        """Whether the kernels can read all of these arrays' types."""
        return all(values.dtype in _CODES for values in columns)

    def places(self, xyz: Sequence[Stored], borders: Sequence[tuple[Any, ...]], table: Array) -> Array:
        columns = [_column(*axis) for axis in xyz]
        self._places(columns, [native.Border(*border) for border in borders], table)
        return table

    def first(self, members: Grouping) -> Array:
        self._kernels.first_points(*members, picked := np.empty(len(members[1]), np.int32))
        return picked

    def lowest(self, values: Array, members: Grouping) -> Array:
        self._kernels.lowest_points(_column(values), *members, picked := np.empty(len(members[1]), np.int32))
        return picked

    def nearest(self, xyz: Sequence[Stored], members: Grouping) -> Array:
        columns = [_column(*axis) for axis in xyz]
        self._kernels.nearest_points(columns, *members, picked := np.empty(len(members[1]), np.int32))
        return picked

    def average(self, values: Stored, members: Grouping, base: Array | None) -> Array:
        base = np.empty(0) if base is None else base
        self._kernels.averages(_column(*values), *members, base, means := np.empty(len(members[1])))
        return means

    def extreme(self, values: Stored, members: Grouping, largest: bool) -> Array:
        self._kernels.extremes(_column(*values), *members, largest, folded := np.empty(len(members[1])))
        return folded

    def majority(self, values: Array, members: Grouping) -> Array:
        self._kernels.votes(_column(values), *members, winners := np.empty(len(members[1])))
        return winners.astype(values.dtype, copy=False)

    def middle(self, values: Array, members: Grouping) -> tuple[Array, ...]:
        self._kernels.middles(_column(values), *members, found := np.empty((3, len(members[1]))))
        return tuple(found.astype(values.dtype, copy=False))

    def add_wide(self, values: Array, rows: Array, places: Array, sums: Array) -> None:
        """As `WideSums.add` in `aggregation/long_sums.py`."""
        self._kernels.add_wide(values, rows, places, sums)

    def partition(self, records: Array, keys: Array, borders: Array) -> tuple[Array, list[int]]:
        """The records sorted by slab, and where each slab ends. `borders` are the keys that start one."""
        partitioned, ends = np.empty(len(records), records.dtype), np.empty(len(borders) + 1, np.int64)
        keys, borders = (np.require(one, np.int64, ["C", "A"]) for one in (keys, borders))
        self._kernels.partition(
            _bytes(np.ascontiguousarray(records)), keys, borders, _bytes(partitioned), ends
        )
        return partitioned, ends.tolist()
