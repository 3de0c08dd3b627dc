"""Checked type conversions. `astype` wraps, truncates and rounds silently; these functions detect it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxcli.errors import DataError
from voxcli.support.meanings import is_measured


def _always_holds(dtype: np.dtype[Any], stored: np.dtype[Any]) -> bool:
    # NumPy calls int64 to float64 safe.
    rounds = stored.kind in "iu" and dtype.kind == "f" and stored.itemsize >= dtype.itemsize
    return np.can_cast(stored, dtype) and not rounds


def _within(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    """A mask of the floats within an integer type's range. Converting the others depends on the processor."""
    limits, wide = np.iinfo(dtype), values.astype(np.promote_types(values.dtype, np.float64), copy=False)
    return (wide >= float(limits.min)) & (wide < float(limits.max + 1))


def _converts_exactly(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.bool_]:
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
        same = converted.astype(values.dtype) == values
    if values.dtype.kind == "f":
        return same | np.isnan(values) if dtype.kind == "f" else same & _within(values, dtype)
    return same & (_within(converted, values.dtype) if dtype.kind == "f" else (converted < 0) == (values < 0))


def holds(dtype: DTypeLike, values: NDArray[Any]) -> bool:
    """Whether every value survives the conversion."""
    dtype = np.dtype(dtype)
    return _always_holds(dtype, values.dtype) or bool(_converts_exactly(values, dtype).all())


def cast(values: NDArray[Any], dtype: DTypeLike, what: str, fix: str) -> NDArray[Any]:
    """The same values in another type, or an error that starts with `what` and names a lost one."""
    dtype = np.dtype(dtype)
    if not holds(dtype, values):
        raise DataError(f"{what} {dtype} but holds {values[~_converts_exactly(values, dtype)][0]}; {fix}")
    return values.astype(dtype, copy=False)


def common_type(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    """The type in which to join arrays: NumPy's choice, unless only a 64-bit integer holds them all."""
    usual = np.result_type(*(values.dtype for values in arrays))
    exact = (one for one in (usual, np.int64, np.uint64) if all(holds(one, values) for values in arrays))
    return np.dtype(next(exact, usual))


_BLOCK_ROWS = 32_768  # which stay in the cache


class Float32Loss:
    """Measures, chunk by chunk, the error of rounding a field's finite values to float32."""

    def __init__(self, name: str = "") -> None:
        self._is_measured, self._is_whole = is_measured(name), False
        self.moved = 0.0  # the largest error so far
        self._low, self._high = np.inf, -np.inf

    def add(self, values: NDArray[Any]) -> None:
        self._is_whole = values.dtype.kind != "f"
        for start in range(0, len(values), _BLOCK_ROWS):
            self._add_block(np.ascontiguousarray(values[start : start + _BLOCK_ROWS]))

    def _add_block(self, values: NDArray[Any]) -> None:
        with np.errstate(all="ignore"):
            wide = values.astype(np.float64)
            wide -= values.astype(np.float32)
            self.moved = float(np.fmax.reduce(np.abs(wide, out=wide), initial=self.moved))
        if self._is_whole and self.moved < 1 and not holds(np.float32, values):
            self.moved = 1  # a large integer's error can vanish in the float64 subtraction
        if not np.isfinite(ends := np.array([values.min(), values.max()], np.float64)).all():
            ends = values[np.isfinite(values)]
        self._low, self._high = (
            float(np.min(ends, initial=self._low)),
            float(np.max(ends, initial=self._high)),
        )

    @property
    def span(self) -> float:
        return max(self._high - self._low, 0)

    @property
    def noticeable(self) -> bool:
        """Whether the error exceeds 0.001, or a small share of the field's span or magnitude.

        The relative limits matter for fields in degrees, and for tiny values. A measurement in whole ticks,
        such as the nanoseconds within a scan, may lose a millionth of its span.
        """
        if self._is_measured and self._is_whole:
            return self.moved > 1e-6 * self.span
        size = max(abs(self._low), abs(self._high))
        return self.moved > min(1e-3, 1e-4 * self.span or np.inf, 1e-6 * size)
