"""Counting votes in a map that is folded a scan at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.maps import CellIndex, Rows, Running
from voxcli.operations.common.folding import Unfoldable

_SIGN_AND_LOW_BITS = np.int32(-(2**31) + 31)


class Ballots:
    """How often each value occurs in each voxel. Each pair of a value and a row is numbered as a cell."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        if dtype.kind == "f" and dtype != np.float32:
            raise Unfoldable
        self._dtype, self._index, self._votes = dtype, CellIndex(), Running("float32", 0, "sum")

    @property
    def nbytes(self) -> int:
        return self._index.nbytes + self._votes.nbytes

    def add(self, values: NDArray[Any], rows: Rows, voxels: int) -> None:
        values = values.astype(self._dtype, copy=False)
        codes = values.view(np.int32) if values.dtype.kind == "f" else values.astype(np.int32)
        if values.itemsize > 4 and (codes != values).any():
            raise Unfoldable
        # Rows are laid out 32 to a line, so that they fill the index's bricks. A negative row keeps its sign.
        cells = np.stack([codes, rows >> 5, rows & _SIGN_AND_LOW_BITS], 1)
        self._votes.add(np.empty((len(rows), 0), np.float32), self._index.rows_of(cells), len(self._index))

    def counted(self, rows: Rows) -> tuple[NDArray[Any], Rows, NDArray[np.int32]]:
        """Each distinct pair's value, the position of its voxel in `rows`, and its number of votes."""
        positions = np.empty_like(rows)
        positions[rows] = np.arange(len(rows), dtype=np.int32)
        cells, pairs = self._index.sorted()
        codes = np.ascontiguousarray(cells[:, 0])
        values = codes.view(np.float32) if self._dtype.kind == "f" else codes.astype(self._dtype)
        return values, positions[cells[:, 1] << 5 | cells[:, 2]], self._votes.counts(pairs)
