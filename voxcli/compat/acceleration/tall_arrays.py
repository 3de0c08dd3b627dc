"""An array of points that gives NumPy's own results sooner.

NumPy's inner loop runs along the last axis, which for points is three or four long. So `points -= centre`,
`points.min(0)` and `points[mask]` spend their time on starting loops. A `TallArray` runs them down the
columns. Each value still comes from the same operation on the same numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_FEWEST_ROWS, _MOST_COLUMNS = 2000, 8
# Those that are rounded exactly, whichever loop runs them.
_ELEMENTWISE = ("add", "subtract", "multiply", "divide", "true_divide")


def _is_tall(value: Any) -> bool:
    if type(value) not in (np.ndarray, TallArray) or value.ndim != 2 or value.dtype.kind not in "fiu":
        return False
    rows, columns = value.shape
    return bool(
        rows >= _FEWEST_ROWS and 1 < columns <= _MOST_COLUMNS and value.strides[0] > value.strides[1] > 0
    )


def as_tall(value: Any) -> Any:
    """A view of an array, or a dict with such views put in."""
    if isinstance(value, dict):
        value.update({key: as_tall(member) for key, member in value.items()})
    return value.view(TallArray) if _is_tall(value) else value


def as_plain(value: Any) -> Any:
    """Undoes `as_tall`, also for what a step has made from such arrays."""
    if isinstance(value, TallArray):
        return value.view(np.ndarray)
    if type(value) is tuple:
        return tuple(map(as_plain, value))
    if isinstance(value, dict):
        value.update({key: as_plain(member) for key, member in value.items()})
    elif type(value) is list:
        value[:] = map(as_plain, value)
    return value


class TallArray(np.ndarray):
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, np.ndarray) and index.ndim == 1 and _is_tall(self):
            if index.dtype == bool and len(index) == len(self):
                return self.take(np.flatnonzero(index), 0)
            if index.dtype.kind == "i":
                return self.take(index, 0)
        return super().__getitem__(index)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        inputs, outputs = as_plain(inputs), as_plain(options.pop("out", ()))
        asked = {name: value for name, value in options.items() if value is not _DEFAULTS.get(name, ...)}
        result = None
        if _is_tall(inputs[0]):
            if (
                method == "reduce"
                and ufunc in (np.minimum, np.maximum)
                and asked == {"axis": 0}
                and not outputs
            ):
                result = _extremes(ufunc, inputs[0])
            elif method == "__call__" and ufunc.__name__ in _ELEMENTWISE and not asked:
                result = _by_column(ufunc, inputs[0], inputs[1], *outputs)
        if result is None:
            result = getattr(ufunc, method)(*inputs, **options, **({"out": outputs} if outputs else {}))
        return as_tall(result)


_DEFAULTS = {"dtype": None, "keepdims": False, "where": True}


def _extremes(ufunc: Any, array: NDArray[Any]) -> NDArray[Any] | None:
    found = np.array([ufunc.reduce(column) for column in array.T], array.dtype)
    if array.dtype.kind == "f":
        if np.isnan(found).any():
            return None
        for axis in np.flatnonzero(found == 0):  # whether 0.0 or -0.0 wins depends on the loop
            found[axis] = ufunc.reduce(array[array[:, axis] == 0], 0)[axis]
    return found


def _by_column(ufunc: Any, array: NDArray[Any], other: Any, out: NDArray[Any] | None = None) -> Any:
    """None where that would gain nothing, or might differ."""
    columns = array.shape[1]
    if np.ndim(other) == 0:
        if array.flags.c_contiguous:
            return None
        parts = [other] * columns
    elif np.shape(other) in ((columns,), (1, columns), (1,)):
        parts = list(np.broadcast_to(np.array(other).reshape(-1, 1), (columns, 1)))
    else:
        return None
    if out is None:
        out = np.empty(array.shape, ufunc(array[:1], other).dtype)
    elif out.__array_interface__ != array.__array_interface__:
        return None
    for column, part, target in zip(array.T, parts, out.T, strict=True):
        ufunc(column, part, out=target)
    return out
