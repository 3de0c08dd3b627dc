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

    The cells, a fitted grid and the precision are those of `voxcli.voxelize`.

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

    A sum starts from +0.0, so an empty group gives zeros.

    Args:
        features: float32 or float64 `[N, C]`.
        starts: int32 or int64 `[M]`: where in `order` each group begins, ascending from 0. The last group
            runs to its end.
        order: int32 or int64 `[K]`: rows of `features`, group by group.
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

    With two dimensions and `axis=0`, `source[i, j]` goes to `target[index[i, j], j]`. Writes to one place
    are applied in order, also on a GPU. Integers wrap around on overflow.

    Args:
        target: Booleans, integers or floats, with 1 to 5 dimensions.
        axis: The one along which `index` counts.
        index: int32 or int64, no larger than `target` on the other axes. A negative or too large entry is an
            error.
        source: An array of the target's type that is at least as large as `index`, or a scalar that the type
            can hold. With a scalar, float16 is computed in float32 and rounded at the end.
        mode: How a value meets the one that is there. With "replace", the last write wins.
        backend: The name of the backend to run on.
        device: Its device, such as "cuda:1". The default for tensors is their own.
    """
    return _call(checked.scatter, backend, device, target, axis, index, source, mode)


def sum_last_axis(x: Array, *, backend: str = "auto", device: str | None = None) -> Array:
    """The sum over the last axis, accumulated in float32 and returned in the input's type.

    Element i goes to partial sum `i % 32`, and one half of those is added to the other until one is left.
    Every backend but `ascend` keeps this order, so the last digits can differ from NumPy's and torch's.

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
