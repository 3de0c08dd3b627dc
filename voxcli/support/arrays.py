"""The few operations that NumPy and torch spell differently, so that the same code serves both."""

from __future__ import annotations

import functools
import sys
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A NumPy array, or a tensor on any device.
Array = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_tensor(value: object) -> bool:
    """Whether `value` is a torch tensor. It never imports torch: a caller with a tensor already has."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, getattr(torch, "Tensor", ()))


def needs_gradients(value: Any) -> bool:
    return is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


def never_compiled(function: _Function) -> _Function:
    """Keeps `torch.compile` out of it, which would put its own NumPy in front of the native kernels."""
    disabled = functools.cache(lambda: sys.modules["torch"].compiler.disable(function))

    @functools.wraps(function)
    def guarded(*arguments: Any) -> Any:
        may_be_compiling = "torch._dynamo" in sys.modules  # otherwise, spare its slow import
        return (disabled() if may_be_compiling else function)(*arguments)

    return typing.cast(_Function, guarded)


def library(array: Array) -> Any:
    return sys.modules["torch"] if is_tensor(array) else np


def dtype_of(array: Array) -> np.dtype[Any]:
    return np.dtype(str(array.dtype).removeprefix("torch.")) if is_tensor(array) else array.dtype


def _torch_type(dtype: DTypeLike) -> Any:
    return getattr(sys.modules["torch"], np.dtype(dtype).name)


def cast(array: Array, dtype: DTypeLike) -> Array:
    """Convert to `dtype` without checking for loss, and without copying if the type already matches."""
    if is_tensor(array):
        return array.to(_torch_type(dtype))
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def on_device_of(other: Array, values: Array) -> Array:
    """`values` as the kind of array that `other` is, on its device."""
    if not is_tensor(other):
        return on_host(values)
    return (values if is_tensor(values) else library(other).from_numpy(np.array(values))).to(other.device)


def widened(tensor: Array) -> Array:
    """Detach a tensor, and convert it to float32 if it is bfloat16, which NumPy lacks."""
    return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).detach()


def on_host(array: Array) -> NDArray[Any]:
    """`array` as a NumPy array. A CPU tensor's memory is shared where possible."""
    return widened(array).numpy(force=True) if is_tensor(array) else np.asarray(array)


def full(other: Array, shape: tuple[int, ...], value: Any, dtype: DTypeLike | None = None) -> Array:
    """A new array filled with `value`, of the same library and device as `other` and by default its type."""
    if is_tensor(other):
        return other.new_full(shape, value, dtype=None if dtype is None else _torch_type(dtype))
    dtype = other.dtype if dtype is None else dtype
    return np.zeros(shape, dtype) if isinstance(value, int) and not value else np.full(shape, value, dtype)


def take(array: Array, rows: Array) -> Array:
    # `take` is the faster on whole rows, but would first copy all of a strided column.
    return array[rows] if is_tensor(array) or not array.flags.c_contiguous else array.take(rows, 0)


def lowest_at(values: Array, rows: Array, length: int, start: float) -> Array:
    """For each of `length` rows, the lowest of `start` and the values that have that row."""
    lowest = full(values, (length,), start)
    if is_tensor(values):
        return lowest.scatter_reduce_(0, rows.long(), values, "amin")
    np.minimum.at(lowest, rows, values)
    return lowest


def rows_where(mask: Array) -> Array:
    return library(mask).where(mask)[0]


def runs_of(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """So many whole numbers from each start on, one run after another."""
    numbers = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths).astype(np.int64, copy=False)
    numbers += np.arange(len(numbers))
    return numbers


def type_holding(dtype: np.dtype[Any], value: Any) -> np.dtype[Any]:
    """`dtype`, widened if it cannot hold `value` (-1 among unsigned labels, NaN among integers)."""
    with np.errstate(invalid="ignore"):
        if dtype.kind not in "iub" or np.array(value).astype(dtype).item() == value:
            return dtype
    return np.result_type(dtype, np.min_scalar_type(value) if isinstance(value, int) else np.float64)
