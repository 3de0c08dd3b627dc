"""The NumPy type of a layout's records, and samples of a file's records."""

from __future__ import annotations

import functools
import itertools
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


class Windows(NamedTuple):
    """Windows of consecutive values from a file."""

    values: NDArray[Any]  # [windows, length]
    starts: list[int]  # of the windows, in values
    total: int  # of the file's values

    def rows(self, width: int, like: NDArray[Any] | None = None) -> NDArray[Any]:
        """`[windows, rows, width]`: the file's whole rows among the values, or among others `like` them."""
        skips = [-start % width for start in self.starts]
        length = max(self.values.shape[1] - max(skips), 0) // width * width
        windows = zip(self.values if like is None else like, itertools.cycle(skips))
        rows = np.stack([window[skip : skip + length] for window, skip in windows])
        return rows.reshape(len(rows), -1, width)


def sample(source: Source, dtype: np.dtype[Any], length: int, width: int = 1) -> Windows:
    """Windows from all over the file, which start at rows of `width`. A short file is one window."""
    total, size = source.size // dtype.itemsize, dtype.itemsize
    windows = max(1, min(_WINDOWS, total // length))
    length = total if windows == 1 else length
    starts = [(total - length) * (2 * n + 1) // (2 * windows) // width * width for n in range(windows)]
    stored = b"".join([source.read_at(size * start, size * length) for start in starts])
    return Windows(np.frombuffer(stored, dtype).reshape(windows, length), starts, total)
