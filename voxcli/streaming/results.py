"""Arrays of a result that are filled in another order than they are written."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxcli.io.result import Pieces
from voxcli.streaming.stream import Job
from voxcli.streaming.tape import Tape, as_records


class Scattered:
    """An array that holds `fill` wherever nothing is put. No place may be put to twice."""

    def __init__(self, job: Job, shape: tuple[int, ...], dtype: DTypeLike, fill: int) -> None:
        self._job, self._shape, self._dtype, self._fill = job, shape, np.dtype(dtype), fill
        self._length = int(np.prod(shape))
        self._key = np.int32 if self._length < 2**31 - 1 else np.int64
        self._tape = Tape(job.spill)
        self.put(np.empty(0, int), np.empty(0))

    def put(self, places: NDArray[Any], values: NDArray[Any]) -> None:
        """`places` are positions in the flattened array."""
        keys, values = places.astype(self._key, copy=False), values.astype(self._dtype, copy=False)
        self._tape.append(as_records(key=keys, value=values))

    def pieces(self) -> Pieces:
        pieces = self._job.dealer(16, 80).scatter(self._tape, self._length, self._fill)
        return Pieces(self._dtype, self._shape, pieces)
