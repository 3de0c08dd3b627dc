"""From points to voxels and back: the public functions over the operators of `operators.py`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from voxcli.errors import DataError, UsageError
from voxcli.nn import operators
from voxcli.nn.arguments import described, joined, refuse_forward_mode, require_same_device, require_tensor
from voxcli.nn.groups import Groups

REDUCTIONS = ("sum", "mean", "max", "min")
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def scatter(
    features: Tensor | Sequence[Tensor], groups: Groups, reduce: Literal["sum", "mean", "max", "min"] = "sum"
) -> Tensor:
    """Reduce each voxel's points to one row: `[M, C]`, of the features' type.

    Args:
        features: `[N, C]` floats with a row for each point, or a list or `[B, N, C]`, as for `group`.
        groups: From `group` or `group_cells`.
        reduce: Of equal maxima or minima, the first point gets the gradient. A NaN beats every number.
    """
    if reduce not in REDUCTIONS:
        raise UsageError(f"there is no reduction {reduce!r}; choose from {', '.join(REDUCTIONS)}")
    return reduced(features, groups, reduce)


def reduced(features: Tensor | Sequence[Tensor], groups: Groups, reduce: str) -> Tensor:
    """`scatter`, which here also takes `operators.MAX_OF_NUMBERS`."""
    table = joined(features, "features")
    _check(table, "features", groups)
    if table.dtype not in _FLOATS:
        raise DataError(f"the features are {described(table)}; give floats, as .float() makes")
    # As `torch.sum` on a GPU: under autocast nobody chose float16, in which a sum ends at 65,504.
    if reduce == "sum" and table.dtype == torch.float16 and torch.is_autocast_enabled(table.device.type):
        table = table.float()
    return operators.scatter(table, groups.index, groups.counts, groups.order, reduce)[0]


def gather(values: Tensor, groups: Groups, fill: float = 0) -> Tensor:
    """Give each point its voxel's row: `[N, C]`.

    Args:
        values: `[M, C]` of any type, with a row for each voxel. Other shapes that start with M do too.
        groups: From `group` or `group_cells`.
        fill: What a dropped point gets.
    """
    _check(values, "values", groups)
    if not values.dim():
        raise DataError(f"the values are {described(values)}; give a row for each voxel")
    table = values[:, None] if values.dim() == 1 else values.flatten(1)
    rows = operators.gather(table, groups.index, groups.counts, groups.order, fill)
    return rows if values.dim() == 2 else rows.view(rows.shape[0], *values.shape[1:])


def dense(values: Tensor, groups: Groups) -> Tensor:
    """Put each voxel's row in its place on the grid: `[B, C, Z, Y, X]`, with zeros elsewhere.

    Args:
        values: `[M, C]`, with a row for each voxel.
        groups: From `group` or `group_cells`.
    """
    _check(values, "values", groups)
    if values.dim() != 2:
        raise DataError(f"the values are {described(values)}; give [M, C], with a row for each voxel")
    return operators.dense(values, groups.coords, groups.batch_size, groups.spatial_shape)


def _check(table: Tensor, name: str, groups: Groups) -> None:
    require_tensor(table, name)
    if not isinstance(groups, Groups):
        raise UsageError(f"the groups are a {type(groups).__name__}; give what group or group_cells returns")
    require_same_device(table, name, groups.index, "groups")
    refuse_forward_mode(table)
