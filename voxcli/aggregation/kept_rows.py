"""The voxels of the first chunks' points, kept so that later passes need not look them up again."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import RowRuns

# The system takes a block of this size back as soon as it is freed, which it does not do with small arrays.
_BLOCK_BYTES = 16 << 20


class KeptRows:
    """One thread may `add` while another packs."""

    def __init__(self) -> None:
        self.chunks: collections.deque[tuple[RowRuns, int]] = collections.deque()  # with the voxels by then
        self._loose: collections.deque[tuple[RowRuns, int]] = collections.deque()
        self.count, self.nbytes, self._room = 0, 0, np.empty(0, np.uint8)

    def add(self, runs: RowRuns, voxels: int) -> None:
        self._loose.append((runs, voxels))
        self.count += 1
        self.nbytes += sum(_padded_size(values) for values in runs if values is not None)

    def pack(self) -> None:
        """Copies what was added into blocks, after which it is among the `chunks`."""
        while self._loose:
            runs, voxels = self._loose.popleft()
            lengths = None if runs.lengths is None else self._copy(runs.lengths)
            self.chunks.append((RowRuns(self._copy(runs.rows), lengths), voxels))

    def _copy(self, values: NDArray[Any]) -> NDArray[Any]:
        size = _padded_size(values)
        if size > len(self._room):
            self._room = np.empty(max(size, _BLOCK_BYTES if self.nbytes > _BLOCK_BYTES // 8 else 0), np.uint8)
        copy, self._room = self._room[: values.nbytes].view(values.dtype), self._room[size:]
        copy[:] = values
        return copy


def _padded_size(values: NDArray[Any]) -> int:
    return -(-values.nbytes // 8) * 8
