"""Result arrays that are filled in any order, and then written out sequentially."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxcli.io.npy_writing import Pieces
from voxcli.streaming.spill import SpillArray, as_records
from voxcli.streaming.storage import Storage

_STRETCHES = 32  # each may be an open file
_BLOCK_ROWS = 1 << 15


def _place(piece: NDArray[Any], keys: NDArray[Any], first_key: int, values: NDArray[Any]) -> None:
    """In blocks, whose indices stay in the cache."""
    for start in range(0, len(keys), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        piece[np.subtract(keys[block], first_key, dtype=np.intp)] = values[block]


class Scattered:
    """A disk-backed array that holds `fill` where nothing is put. Each position may be set only once."""

    def __init__(self, storage: Storage, shape: tuple[int, ...], dtype: DTypeLike, fill: float) -> None:
        self._shape, self._dtype, self._fill = shape, np.dtype(dtype), fill
        self._partitioner, length = storage.partitioner(16, 80), int(np.prod(shape))
        self._key = np.int32 if length < 2**31 - 1 else np.int64
        # Values are spilled by stretch of the array, which is then filled with no search for its values.
        stretch = max(self._partitioner.capacity, -(-length // _STRETCHES))
        self._ends = np.array([*range(stretch, length, stretch), length])
        self._arrays = [SpillArray(storage.spill, length) for _ in self._ends]

    def put(self, places: NDArray[Any], values: NDArray[Any]) -> None:
        """`places` are positions in the flattened array."""
        rows = self._partitioner.chunk_rows
        for start in range(0, len(places), rows):
            keys, own = places[start : start + rows], values[start : start + rows]
            records = as_records(
                key=keys.astype(self._key, copy=False), value=own.astype(self._dtype, copy=False)
            )
            self._partitioner.append(self._arrays, self._ends[:-1], records, keys)

    def put_rows(self, places: NDArray[Any], rows: NDArray[Any], first: int) -> None:
        """Store point map entries: a slab's `rows` plus `first`.

        Negative rows (dropped points) are skipped.
        """
        kept = ... if rows.min(initial=0) >= 0 else rows >= 0
        self.put(places[kept], rows[kept] + first)

    def pieces(self) -> Pieces:
        return Pieces(self._dtype, self._shape, self._filled())

    def _filled(self) -> Iterator[NDArray[Any]]:
        done = 0
        for array, end in zip(self._arrays, self._ends.tolist(), strict=True):
            for slab in self._partitioner.split(array):
                records = slab.read()
                keys, values = records["key"], records["value"]
                last = int(keys.max()) + 1
                for start, piece in self._blank(done, last):
                    inside = (
                        ... if len(piece) == last - done else (keys >= start) & (keys < start + len(piece))
                    )
                    _place(piece, keys[inside], start, values[inside])
                    yield piece
                done = last
            yield from (piece for _, piece in self._blank(done, end))
            done = end

    def _blank(self, begin: int, end: int) -> Iterator[tuple[int, NDArray[Any]]]:
        most = self._partitioner.capacity
        for start in range(begin, end, most):
            yield start, np.full(min(most, end - start), self._fill, self._dtype)
