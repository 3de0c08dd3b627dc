"""Sums, products, extremes and ends in NumPy. This defines their bits, for every backend and strategy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_UFUNCS = {"sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def start_of(how: str, dtype: np.dtype[Any]) -> float:
    """What a voxel holds before its first point."""
    if how not in ("min", "max"):
        return int(how == "prod")
    if dtype.kind == "f":
        return np.inf if how == "min" else -np.inf
    return np.iinfo(dtype).max if how == "min" else np.iinfo(dtype).min


def fold_into(folded: Array, values: Array, rows: Array, how: str, is_new: Array | bool = True) -> None:
    """Folds `[N, C]` values into their rows of `folded`, one after another. A mean is kept as its sum.

    `is_new` marks the voxels that have had no point yet.
    """
    if how in ("first", "last"):
        ends, order = np.full(len(folded), -1), slice(None, None, -1 if how == "first" else 1)
        ends[rows[order]] = np.arange(len(rows))[order]  # of repeated rows, the last to be written stays
        taken = np.flatnonzero((ends >= 0) & (is_new | (how == "last")))
        folded[taken] = values.take(ends[taken], axis=0)
        return
    if _UFUNCS[how] is np.add and values.shape[1] % 2 == 0 and values.flags.c_contiguous:
        pair = np.result_type(values, np.complex64)  # a complex sum is two sums for the price of one
        values, folded = values.view(pair), folded.view(pair)
    with np.errstate(all="ignore"):
        for column, target in zip(values.T, folded.T, strict=True):
            if how in ("min", "max"):
                _fold_extremes(_UFUNCS[how], target, rows, column)
            else:
                _UFUNCS[how].at(target, rows, column)  # unlike reduceat, this keeps the order


def _fold_extremes(ufunc: np.ufunc, extremes: Array, rows: Array, column: Array) -> None:
    """Of 0.0 and -0.0 the first wins, which NumPy leaves open."""
    zeros = np.flatnonzero(column == 0)[::-1]
    voxels = rows[zeros]
    earlier = extremes[voxels]
    ufunc.at(extremes, rows, column)
    ties = extremes[voxels] == 0
    extremes[voxels[ties]] = np.where(earlier == 0, earlier, column[zeros])[ties]


def finished(folded: Array, counts: Array, how: str) -> Array:
    """Turns what was folded into the result, in place."""
    if how == "mean":
        with np.errstate(all="ignore"):
            folded /= counts.astype(folded.dtype)[:, None]
    return with_one_nan(folded)


def with_one_nan(values: Array) -> Array:
    """Gives every NaN the same bits, in place, because processors differ in which one they return."""
    if values.dtype.kind == "f" and math.isnan(np.minimum.reduce(values, None, initial=0)):
        values[np.isnan(values)] = np.nan
    return values


def fold_groups(values: Array, rows: Array, counts: Array, how: str) -> Array:
    """The result for `[N, C]` values that are all at hand."""
    folded = np.full((len(counts), values.shape[1]), start_of(how, values.dtype), values.dtype)
    fold_into(folded, values, rows, how)
    return finished(folded, counts, how)
