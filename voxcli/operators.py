"""The five operators' argument checks, between `voxcli.ops` or `voxcli op` and a backend."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.backends import Backend
from voxcli.choices import SCATTER_MODES
from voxcli.cloud import XYZ, as_cloud
from voxcli.errors import DataError
from voxcli.grid import Grid
from voxcli.prepare import prepare
from voxcli.request import Request, check_choice, whole_number
from voxcli.timing import Timer

MAX_DIMENSIONS = 5

_INDICES = ("int32", "int64")
_FLOATS = ("float16", "float32", "float64")
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))


def _array(name: str, values: ArrayLike, types: Sequence[str], dimensions: range) -> NDArray[Any]:
    array = np.asarray(values)
    if not array.size and not isinstance(values, np.ndarray):
        array = array.astype(types[-1])  # NumPy takes an empty list for floats
    if array.dtype.name not in types:
        raise DataError(f"{name} has type {array.dtype}; convert it to {' or '.join(types)}")
    if array.ndim not in dimensions:
        wanted = " to ".join(map(str, sorted({dimensions[0], dimensions[-1]})))
        raise DataError(f"{name} has {array.ndim} dimensions; give an array of {wanted}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _out_of_bounds(name: str, indices: NDArray[Any], length: int) -> DataError:
    wrong = indices[(indices < 0) | (indices >= length)][0]
    return DataError(f"{name} holds {wrong}, which is out of bounds; keep it from 0 to {length - 1}")


def dynamic_voxelize(backend: Backend, timer: Timer, points: ArrayLike, grid: Grid) -> NDArray[np.int32]:
    prepared = prepare(as_cloud(points), Request(grid, features=XYZ), backend)
    timer.lap("prepare")
    return backend.dynamic_voxelize(prepared.xyz, prepared.lattice, timer)


def scatter_sum(
    backend: Backend, timer: Timer, features: ArrayLike, starts: ArrayLike, order: ArrayLike
) -> NDArray[Any]:
    features = _array("features", features, ("float32", "float64"), range(2, 3))
    starts = _array("starts", starts, _INDICES, range(1, 2))
    order = _array("order", order, _INDICES, range(1, 2))
    ascending = (
        starts[0] == 0 and starts[-1] <= len(order) and (starts[1:] >= starts[:-1]).all()
        if len(starts)
        else not len(order)
    )
    if not ascending:
        raise DataError(
            f"starts does not ascend from 0 to at most {len(order)}, the length of order; "
            "give the exclusive prefix sum of the group sizes"
        )
    timer.lap("prepare")
    try:
        return backend.scatter_sum(features, starts, order, timer)
    except IndexError:
        raise _out_of_bounds("order", order, len(features)) from None


def scatter(
    backend: Backend,
    timer: Timer,
    target: ArrayLike,
    axis: int,
    index: ArrayLike,
    source: ArrayLike,
    mode: str,
) -> NDArray[Any]:
    check_choice("mode", mode, SCATTER_MODES)
    target = _array("target", target, ("bool", *_INTEGERS, *_FLOATS), range(1, MAX_DIMENSIONS + 1))
    same_rank = range(target.ndim, target.ndim + 1)
    axis = whole_number("axis", axis, -target.ndim, target.ndim - 1) % target.ndim
    index = _array("index", index, _INDICES, same_rank)
    if any(index.shape[other] > target.shape[other] for other in range(target.ndim) if other != axis):
        raise DataError(
            f"index has shape {list(index.shape)} and target {list(target.shape)}; "
            f"make index no larger than target outside axis {axis}"
        )
    working = target.dtype
    if np.ndim(source) == 0:
        working = np.dtype(np.float32) if working == np.float16 else working
        values = np.broadcast_to(_scalar(np.asarray(source).item(), working), index.shape)
    else:
        values = _array("source", source, (working.name,), same_rank)
        if any(needed > length for needed, length in zip(index.shape, values.shape, strict=True)):
            raise DataError(
                f"index has shape {list(index.shape)} and source {list(values.shape)}; "
                "make source at least as large"
            )
        values = values[tuple(map(slice, index.shape))]
    result = target.astype(working, order="C")
    timer.lap("prepare")
    try:
        result = backend.scatter(result, axis, index, values, mode, timer)
    except IndexError:
        raise _out_of_bounds("index", index, target.shape[axis]) from None
    with np.errstate(over="ignore"):
        return result.astype(target.dtype, copy=False)


def _scalar(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        if isinstance(value, numbers.Real):
            converted = np.array(value, object if isinstance(value, int) and abs(value) >= 2**64 else None)
            if converted.dtype != object and (dtype.kind == "f" or converted.astype(dtype).item() == value):
                return converted.astype(dtype)
    raise DataError(f"the source {value!r} is no {dtype} value; give one that the target's type holds")


def sum_last_axis(backend: Backend, timer: Timer, x: ArrayLike) -> NDArray[Any]:
    values = _array("x", x, ("float16", "float32"), range(1, 33))
    timer.lap("prepare")
    return backend.sum_last_axis(values, timer)


def trunc(backend: Backend, timer: Timer, x: ArrayLike) -> NDArray[Any]:
    values = _array("x", x, (*_INTEGERS, *_FLOATS), range(33))
    timer.lap("prepare")
    return backend.trunc(values, timer) if values.dtype.kind == "f" else values.copy()
