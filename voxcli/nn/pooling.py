"""From points to voxels and back: the public functions over the operators of `operators.py`."""

from __future__ import annotations

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from voxcli.errors import UsageError
from voxcli.nn import operators
from voxcli.nn.arguments import (
    FLOATS,
    INTEGERS,
    described,
    refuse_forward_mode,
    require_same_device,
    require_tensor,
)
from voxcli.nn.groups import Groups

REDUCTIONS = ("sum", "mean", "max", "min")
_NUMBERS = (*FLOATS, *INTEGERS, torch.bool)


def scatter(features: Tensor, groups: Groups, reduce: Literal["sum", "mean", "max", "min"] = "sum") -> Tensor:
    """Reduce each voxel's points to one row: `[M, C]`, of the features' type.

    Args:
        features: `[N, C]` floats with a row for each point of the whole batch, dropped or not. If the
            points were several clouds, one comes after another.
        groups: From `group` or `group_cells`.
        reduce: Of equal maxima or minima, the first point gets the gradient. A NaN beats every number.
    """
    if reduce not in REDUCTIONS:
        raise UsageError(f"there is no reduction {reduce!r}; choose from {', '.join(REDUCTIONS)}")
    return reduced(features, groups, reduce)


def reduced(features: Tensor, groups: Groups, reduce: str) -> Tensor:
    """`scatter`, which here also takes mmcv's reductions, which `operators` names."""
    require_tensor(features, "features", FLOATS, (2,), "floats, [N, C], with all the clouds' points in turn")
    _check(features, "features", groups)
    # As `torch.sum` on a GPU: under autocast nobody chose float16, in which a sum ends at 65,504.
    if (
        reduce == "sum"
        and features.dtype == torch.float16
        and torch.is_autocast_enabled(features.device.type)
    ):
        features = features.float()
    return operators.scatter(features, groups.index, groups.counts, groups.order, reduce)[0]


def gather(values: Tensor, groups: Groups, fill: float = 0) -> Tensor:
    """Give each point its voxel's row: `[N, C]`.

    Args:
        values: `[M, C]` or `[M]`, with a row for each voxel. They may be floats, integers or bools.
        groups: From `group` or `group_cells`.
        fill: What a dropped point gets.
    """
    require_tensor(values, "values", _NUMBERS, (1, 2), "floats, integers or bools, [M, C] or [M]")
    _check(values, "values", groups)
    if isinstance(fill, np.generic):
        fill = fill.item()
    if not isinstance(fill, (int, float, torch.SymInt, torch.SymFloat)):
        raise UsageError(f"got {described(fill)} for the fill; give a number")
    table = values if values.dim() == 2 else values[:, None]
    rows = operators.gather(table, groups.index, groups.counts, groups.order, fill)
    return rows if values.dim() == 2 else rows.squeeze(1)


def dense(values: Tensor, groups: Groups) -> Tensor:
    """Put each voxel's row in its place on the grid: `[B, C, Z, Y, X]`, with zeros elsewhere.

    Args:
        values: `[M, C]`, with a row for each voxel.
        groups: From `group` or `group_cells`.
    """
    require_tensor(values, "values", _NUMBERS, (2,), "floats, integers or bools, [M, C]")
    _check(values, "values", groups)
    return operators.dense(values, groups.coords, groups.batch_size, groups.spatial_shape)


def _check(table: Tensor, name: str, groups: Groups) -> None:
    if not isinstance(groups, Groups):
        raise UsageError(f"got {described(groups)} for the groups; give what group or group_cells returns")
    require_same_device(table, name, groups.index, "groups")
    refuse_forward_mode(table)
