"""The five operators' argument checks, between `voxcli.ops` or `voxcli op` and a backend.

Tensors get this far only with a backend that works on them.
"""

from __future__ import annotations

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cells.lattices import bounds_of, check_size, working_dtype
from voxcli.cloud import XYZ, as_cloud
from voxcli.errors import DataError
from voxcli.grid import Grid, make_lattice
from voxcli.options.table import SCATTER_MODES
from voxcli.options.values import choice, whole
from voxcli.request import Request
from voxcli.support.arrays import Array, is_tensor
from voxcli.support.timing import Timer

MAX_DIMENSIONS = 5

_INDICES = ("int32", "int64")
_FLOATS = ("float16", "float32", "float64")
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))


@functools.lru_cache(maxsize=64)
def _type_name(dtype: Any) -> str:
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


def _array(name: str, values: Array, types: Sequence[str], dimensions: range) -> Array:
    array = values
    if type(values) is not np.ndarray and not is_tensor(values):
        array = np.asarray(values)
        array = array if array.size else array.astype(types[-1])  # NumPy takes an empty list for floats
    if _type_name(array.dtype) not in types:
        raise DataError(f"{name} has type {array.dtype}; convert it to {' or '.join(types)}")
    if array.ndim not in dimensions:
        wanted = " to ".join(map(str, sorted({dimensions[0], dimensions[-1]})))
        raise DataError(f"{name} has {array.ndim} dimensions; give an array of {wanted}")
    return array if getattr(array.dtype, "isnative", True) else array.astype(array.dtype.newbyteorder("="))


def _converted(array: Array, dtype: np.dtype[Any], copy: bool) -> Array:
    """`array` as `dtype`, in C order."""
    if isinstance(array, np.ndarray):
        return array.astype(dtype, order="C", copy=copy)
    import torch

    return array.to(getattr(torch, dtype.name), copy=copy, memory_format=torch.contiguous_format)


def _out_of_bounds(name: str, indices: Array, length: int) -> DataError:
    wrong = int(indices[(indices < 0) | (indices >= length)][0])
    return DataError(f"{name} holds {wrong}, which is out of bounds; keep it from 0 to {length - 1}")


def dynamic_voxelize(backend: Backend, timer: Timer, points: Array, grid: Grid) -> Array:
    request = Request(grid, features=XYZ)
    grid.require_voxel_size("dynamic_voxelize")
    if is_tensor(points):
        from voxcli.operations.voxelize.tensors import array_for

        points = array_for(backend, points, request)
    cloud = as_cloud(points)
    check_size(cloud.source, len(cloud))
    bounds = None if grid.range else bounds_of(cloud, request, backend)
    lattice = make_lattice(grid, working_dtype(request, cloud.precise, bounds)[0], bounds)
    xyz = cloud.table(XYZ, lattice.dtype)
    timer.lap("prepare" + backend.host_mark)
    return backend.dynamic_voxelize(xyz, lattice, timer)


def scatter_sum(backend: Backend, timer: Timer, features: Array, starts: Array, order: Array) -> Array:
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
    timer.lap("prepare" + backend.host_mark)
    try:
        return backend.scatter_sum(features, starts, order, timer)
    except IndexError:
        raise _out_of_bounds("order", order, len(features)) from None


def scatter(
    backend: Backend,
    timer: Timer,
    target: Array,
    axis: int,
    index: Array,
    source: Array,
    mode: str,
) -> Array:
    choice(*SCATTER_MODES).checked("mode", mode)
    target = _array("target", target, ("bool", *_INTEGERS, *_FLOATS), range(1, MAX_DIMENSIONS + 1))
    same_rank = range(target.ndim, target.ndim + 1)
    axis = whole(-target.ndim, target.ndim - 1).checked("axis", axis) % target.ndim
    index = _array("index", index, _INDICES, same_rank)
    if any(index.shape[other] > target.shape[other] for other in range(target.ndim) if other != axis):
        raise DataError(
            f"index has shape {list(index.shape)} and target {list(target.shape)}; "
            f"make index no larger than target outside axis {axis}"
        )
    stored = working = np.dtype(_type_name(target.dtype))
    if np.ndim(source) == 0:
        working = np.dtype(np.float32) if working == np.float16 else working
        number = (source if is_tensor(source) else np.asarray(source)).item()
        values = np.broadcast_to(_scalar(number, working), tuple(index.shape))
    else:
        values = _array("source", source, (_type_name(working),), same_rank)
        if any(needed > length for needed, length in zip(index.shape, values.shape, strict=True)):
            raise DataError(
                f"index has shape {list(index.shape)} and source {list(values.shape)}; "
                "make source at least as large"
            )
        values = values[tuple(map(slice, index.shape))]
    result = _converted(target, working, copy=True)
    timer.lap("prepare" + backend.host_mark)
    try:
        result = backend.scatter(result, axis, index, values, mode, timer)
    except IndexError:
        raise _out_of_bounds("index", index, target.shape[axis]) from None
    with np.errstate(over="ignore"):
        return _converted(result, stored, copy=False)


def _scalar(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        if isinstance(value, numbers.Real):
            converted = np.array(value, object if isinstance(value, int) and abs(value) >= 2**64 else None)
            if converted.dtype != object and (dtype.kind == "f" or converted.astype(dtype).item() == value):
                return converted.astype(dtype)
    raise DataError(f"the source {value!r} is not a value of {dtype}; give one that the target's type holds")


def sum_last_axis(backend: Backend, timer: Timer, x: Array) -> Array:
    values = _array("x", x, ("float16", "float32"), range(1, 33))
    timer.lap("prepare" + backend.host_mark)
    return backend.sum_last_axis(values, timer)


def trunc(backend: Backend, timer: Timer, x: Array) -> Array:
    values = _array("x", x, (*_INTEGERS, *_FLOATS), range(33))
    timer.lap("prepare" + backend.host_mark)
    if _type_name(values.dtype) in _FLOATS:
        return backend.trunc(values, timer)
    return _converted(values, np.dtype(_type_name(values.dtype)), copy=True)
