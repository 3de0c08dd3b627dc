"""The NumPy type of a layout's records, and samples of a file's records."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.io.columns import SKIP, RecordLayout
from voxcli.io.source import Source

_WINDOWS = 4


@functools.lru_cache(maxsize=16)
def record_type(layout: RecordLayout) -> np.dtype[Any]:
    """A row of a table if all the columns are floats of one type, and otherwise named fields."""
    types = layout.types
    if len(set(types)) == 1 and types[0].kind == "f" and SKIP not in layout.names:
        return np.dtype((types[0], (len(types),)))
    starts = [0, *itertools.accumulate(dtype.itemsize for dtype in types)]
    kept = [place for place, name in enumerate(layout.names) if name != SKIP]
    return np.dtype(
        {
            "names": list(layout.fields),
            "formats": [types[place] for place in kept],
            "offsets": [starts[place] for place in kept],
            "itemsize": starts[-1],
        }
    )


class Values(NamedTuple):
    """A file as a sequence of values of one type."""

    read: Callable[[int, int], NDArray[Any]]  # from a start, so many
    total: int

    @classmethod
    def of(cls, source: Source, dtype: np.dtype[Any]) -> Values:
        size = dtype.itemsize
        return cls(
            lambda start, count: np.frombuffer(source.read_at(size * start, size * count), dtype),
            source.size // size,
        )

    def as_float32(self) -> Values:
        return Values(lambda start, count: self.read(start, count).astype(np.float32), self.total)

    def windows(self, length: int, width: int = 1) -> Windows:
        """From all over the file. They start at rows of `width`, and a short file is one window."""
        total, count = self.total, max(1, min(_WINDOWS, self.total // length))
        length = total if count == 1 else length
        starts = [(total - length) * (2 * n + 1) // (2 * count) // width * width for n in range(count)]
        return Windows(np.array([self.read(start, length) for start in starts]), starts, self)

    def lone_rows(self, width: int, most: int) -> NDArray[Any]:
        """A table of rows that are spread evenly over the file."""
        rows = self.total // width
        places = np.linspace(0, rows - 1, min(most, rows)).astype(np.int64).tolist()
        return np.array([self.read(place * width, width) for place in places]).reshape(-1, width)


class Windows(NamedTuple):
    """Runs of consecutive values from a file."""

    values: NDArray[Any]  # [windows, length]
    starts: list[int]
    file: Values

    def rows(self, width: int) -> NDArray[Any]:
        """A table of the file's whole rows among the values."""
        skips = [-start % width for start in self.starts]
        length = max(self.values.shape[1] - max(skips), 0) // width * width
        rows = np.stack([one[skip : skip + length] for one, skip in zip(self.values, skips, strict=True)])
        return rows.reshape(-1, width)
