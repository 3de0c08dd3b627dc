"""Five operators of the Ascend kernel libraries, on every backend.

Each takes NumPy arrays or tensors, returns the kind that its first argument is, and changes none of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from voxcli import backends
from voxcli.grid import Grid
from voxcli.ops import checked
from voxcli.support.arrays import Array, is_tensor
from voxcli.support.timing import UNTIMED


def _call(operator: Callable[..., Array], backend: str, device: str | None, *arguments: Any) -> Array:
    if not any(map(is_tensor, arguments)):
        return operator(backends.shared(backend, device), UNTIMED, *arguments)
    from voxcli.ops.tensors import call_operator

    return call_operator(operator, backend, device, *arguments)


def dynamic_voxelize(points: Array, grid: Grid, *, backend: str = "auto", device: str | None = None) -> Array:
    """Each point's z, y, x cell as int32 `[N, 3]`; -1, -1, -1 for a point outside the grid or not finite.

    Args:
        points: `[N, >=3]`, with x, y and z first.
        grid: The voxel size, and any range.
        backend: The name of the backend to run on.
        device: Its device, such as "cuda:1". The default for tensors is their own.
    """
    return _call(checked.dynamic_voxelize, backend, device, points, grid)


def scatter_sum(
    features: Array, starts: Array, order: Array, *, backend: str = "auto", device: str | None = None
) -> Array:
    """Row m is the sum of the rows `features[order[starts[m]:starts[m + 1]]]`, added one after another.

    Args:
        features: `[N, C]` floats.
        starts: Where in `order` each group begins. The last group runs to its end.
        order: Rows of `features`, group by group.
        backend: The name of the backend to run on.
        device: Its device, such as "cuda:1". The default for tensors is their own.
    """
    return _call(checked.scatter_sum, backend, device, features, starts, order)


def scatter(
    target: Array,
    axis: int,
    index: Array,
    source: Array,
    mode: Literal["replace", "add", "multiply"] = "replace",
    *,
    backend: str = "auto",
    device: str | None = None,
) -> Array:
    """A copy of `target` with `source` written into it, as `torch.scatter` does.

    Args:
        target: The array to start from.
        axis: The one along which `index` counts.
        index: For each value of `source`, its place on that axis.
        source: An array or a scalar.
        mode: How a value meets the one that is there. With "replace", the last write wins.
        backend: The name of the backend to run on.
        device: Its device, such as "cuda:1". The default for tensors is their own.
    """
    return _call(checked.scatter, backend, device, target, axis, index, source, mode)


def sum_last_axis(x: Array, *, backend: str = "auto", device: str | None = None) -> Array:
    """The sum over the last axis, accumulated in float32.

    Args:
        x: Of float32 or 16-bit floats.
        backend: The name of the backend to run on.
        device: Its device, such as "cuda:1". The default for tensors is their own.
    """
    return _call(checked.sum_last_axis, backend, device, x)


def trunc(x: Array, *, backend: str = "auto", device: str | None = None) -> Array:
    """Round toward zero, keeping -0.0, infinities and NaN.

    Args:
        x: Floats, or integers, which pass through.
        backend: The name of the backend to run on.
        device: Its device, such as "cuda:1". The default for tensors is their own.
    """
    return _call(checked.trunc, backend, device, x)
