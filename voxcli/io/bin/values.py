"""Telling measurements from bytes that are read as floats, but were written as something else."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Integers read as floats are below the first. The last allows for a time in nanoseconds.
_LEAST, _MOST_COORDINATE, _MOST = 1e-30, 1e13, 1e25
_NO_RETURN = 3.4e38  # drivers mark a missed return with float32's largest value, or with infinity or NaN
_USUAL_NANS = (0x7FC00000, 0xFFC00000, 0x7FFFFFFF)
_MOST_STRAYS = 0.08  # of a column. A few damaged points do not make another layout
_ENOUGH_ROWS = 32
_LEAST_BITS, _MOST_BITS = np.array([_LEAST, 1e8], np.float32).view(np.uint32)


def are_moderate(values: NDArray[np.float32]) -> bool:
    """Whether none is tiny, very large or NaN. This is quick, and holds for nearly every file."""
    sizes = values.view("<u4") & np.uint32(0x7FFFFFFF)
    # Zero wraps around to the largest number.
    return sizes.max(initial=0) < _MOST_BITS and (sizes - np.uint32(1)).min(initial=_MOST_BITS) > _LEAST_BITS


def impossible_value(table: NDArray[np.float32]) -> tuple[int, float] | None:
    """The first column of which many values are such as no sensor gives, and one of them."""
    most = np.where(np.arange(table.shape[1]) < 3, _MOST_COORDINATE, _MOST).astype(np.float32)
    sizes = np.abs(table)
    tiny, huge = (sizes > 0) & (sizes < _LEAST), (sizes > most) & (sizes < _NO_RETURN)
    # A negative integer, or an opaque colour, is a NaN with bits of its own.
    odd_nan = np.isnan(table) & ~np.isin(table.view("<u4"), _USUAL_NANS)
    filled = (sizes != 0).sum(axis=0)
    odd = tiny | huge | odd_nan
    share = _MOST_STRAYS if len(table) >= _ENOUGH_ROWS else 0.5
    # Ids may be 0 for most points.
    are_many = (odd.sum(axis=0) > share * len(table)) | (2 * tiny.sum(axis=0) > filled)
    for column in np.flatnonzero(are_many & (odd.sum(axis=0) >= 3)):
        return int(column), float(np.sort(table[odd[:, column], column])[0])
    return None


def are_ordinary(values: NDArray[Any], most: float = _MOST_COORDINATE) -> bool:
    """Whether the floats are surely numbers. Unlike `impossible_value`, it gives no benefit of the doubt."""
    sizes = np.abs(values.astype(np.float64))
    is_missing = (np.isinf(sizes) | np.isnan(sizes)).ravel()
    sizes = sizes.ravel()[~is_missing & (sizes.ravel() > 0)]
    if not len(sizes):
        return not is_missing.any()
    low, middle, high = np.sort(sizes)[[len(sizes) // 20, len(sizes) // 2, -1 - len(sizes) // 100]]
    # Bits that are read in the wrong place end up in the exponent.
    return bool(low > middle * 1e-5 and middle > 1e-9 and high < min(most, middle * 1e4))
