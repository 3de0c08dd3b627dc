"""Grouping a batch of points by voxel, as operators that torch can compile and export.

What depends on values is checked inside the operators, where a compiled model still checks it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from voxcli.backends.torch.folding import total_type
from voxcli.cells.lattices import check_size, working_dtype
from voxcli.errors import DataError, UsageError
from voxcli.grid import MAX_CELLS, Bounds, Grid, Lattice, make_lattice
from voxcli.nn.arguments import FLOATS, INTEGERS, described, is_whole, require_same_device, require_tensor
from voxcli.nn.devices import layer_on
from voxcli.request import Request


@dataclass(frozen=True, eq=False)
class Groups:
    """The voxels of a batch of clouds, and the points in each. `group` and `group_cells` make it.

    N is the number of points in the whole batch, and M the number of voxels.

    Attributes:
        coords: int32 `[M, 4]`: batch, z, y, x, ascending.
        index: int32 `[N]`: each point's row, or -1 if it was dropped. As an index, -1 would pick the last
            row, so use `gather`.
        counts: int32 `[M]`: the number of points in each voxel.
        batch_size: The number of clouds.
        spatial_shape: The grid's cells in z, y and x.
    """

    coords: Tensor
    index: Tensor
    counts: Tensor
    order: Tensor  # int64: the kept points voxel after voxel. Empty if the device's kernels do not need it
    batch_size: int
    spatial_shape: tuple[int, int, int]


torch.export.register_dataclass(Groups, serialized_type_name="voxcli.nn.Groups")


def group(
    points: Tensor | Sequence[Tensor],
    grid: Grid,
    batch: Tensor | None = None,
    *,
    batch_size: int | None = None,
) -> Groups:
    """Group points by cloud and voxel. Those outside the grid, or not finite, are dropped.

    The cells are those of `voxcli.voxelize`. Padding counts as points unless it is NaN or outside the grid.

    Args:
        points: An `[N, >=3]` tensor that starts with x, y and z, a list of such clouds, or `[B, N, >=3]`.
        grid: The voxel size, and any range. With no range, one grid is fitted to all the clouds.
        batch: For an `[N, >=3]` tensor, each point's cloud, counted from 0 and in any order.
        batch_size: With `batch`, the number of clouds. By default the last is the last that has a point.
    """
    if not isinstance(grid, Grid):
        raise UsageError(f"got {described(grid)} for the grid; pass voxcli.Grid(voxel_size, range)")
    grid.require_voxel_size("voxcli.nn.group")
    _check_batch_size(batch_size, batch is not None)
    table, clouds, cloud_count = _joined(points)
    if clouds is not None:
        if batch is not None:
            raise UsageError("the points are a batch of clouds already; leave out batch")
        batch, batch_size = clouds, cloud_count
    elif batch is not None:
        require_tensor(batch, "batch index", INTEGERS, (1,), "integers, [N]")
        require_same_device(batch, "batch index", table, "points")
    if table.shape[1] < 3:
        raise DataError(f"the points are {described(table)}; give rows that start with x, y and z")
    return _groups(*_group(table.detach(), batch, batch_size, grid.voxel_size, grid.range, grid.origin))


def group_cells(
    cells: Tensor, *, batch_size: int | None = None, spatial_shape: Sequence[int] | None = None
) -> Groups:
    """Group points by their integer cells. A row with a negative is dropped.

    Args:
        cells: `[N, 3]` as z, y, x, or `[N, 4]` with the batch index first.
        batch_size: The number of clouds. By default the last is the last that has a row.
        spatial_shape: The number of cells in z, y and x. By default the grid ends at the highest cells.
    """
    require_tensor(cells, "cells", INTEGERS, (2,), "integers, [N, 3] or [N, 4]")
    if cells.shape[1] not in (3, 4):
        raise DataError(
            f"the cells are {described(cells)}; give z, y, x, after any batch index. A pillar's z is 0"
        )
    _check_batch_size(batch_size, cells.shape[1] == 4)
    if spatial_shape is not None and not (
        isinstance(spatial_shape, (list, tuple))
        and len(spatial_shape) == 3
        and all(map(is_whole, spatial_shape))
    ):
        raise UsageError(f"spatial_shape is {spatial_shape!r}; give three integers, as z, y, x")
    return _groups(*_group_cells(cells, batch_size, spatial_shape))


def _check_batch_size(batch_size: int | None, has_index: bool) -> None:
    if batch_size is not None and not has_index:
        raise UsageError(
            "batch_size goes with a batch index; give one for each point, or leave batch_size out"
        )
    if batch_size is not None and not is_whole(batch_size):
        raise UsageError(f"got {described(batch_size)} for batch_size; give an integer")


def _joined(points: Any) -> tuple[Tensor, Tensor | None, int | None]:
    """One row for each point. For several clouds, also the batch index and the batch size."""
    if not isinstance(points, (list, tuple)):
        require_tensor(points, "points", FLOATS, (2, 3), "floats, [N, >=3]. Integer cells go to group_cells")
        if points.dim() == 2:
            return points, None, None
        numbers = torch.arange(points.shape[0], dtype=torch.int32, device=points.device)
        return points.flatten(0, 1), numbers[:, None].expand(points.shape[:2]).flatten(), points.shape[0]
    if not points:
        raise DataError("the list of clouds is empty; give at least one, which may have no points")
    parts, first = [], points[0]
    for number, cloud in enumerate(points):
        require_tensor(cloud, f"cloud {number}", FLOATS, (2,), "floats, [N, >=3]")
        require_same_device(cloud, f"cloud {number}", first, "first")
        if cloud.shape[1] != first.shape[1] or cloud.dtype != first.dtype:
            raise DataError(
                f"cloud {number} is {described(cloud)} and the first {described(first)}; "
                "give them the same columns and type"
            )
        parts.append(cloud.new_full((), number, dtype=torch.int32).expand(cloud.shape[0]))
    return torch.cat(points), torch.cat(parts), len(points)


def _groups(coords: Tensor, index: Tensor, counts: Tensor, order: Tensor, extent: Tensor) -> Groups:
    _, batch_size, z, y, x = extent.shape
    return Groups(coords, index, counts, order, batch_size, (z, y, x))


def _extent(like: Tensor, batch_size: int, spatial_shape: Sequence[int]) -> Tensor:
    """An empty tensor whose shape carries the sizes. Torch cannot save an operator that gives ints."""
    return like.new_empty_strided((0, batch_size, *spatial_shape), (0,) * 5, dtype=torch.int32)


_RESULTS = "(Tensor, Tensor, Tensor, Tensor, Tensor)"


@torch.library.custom_op(
    "voxcli::group",
    mutates_args=(),
    schema="(Tensor points, Tensor? batch, SymInt? batch_size, float[] voxel_size, float[]? range, "
    f"float[]? origin) -> {_RESULTS}",
)
def _group(
    points: Tensor, batch: Tensor | None, batch_size: int | None, size: Any, box: Any, origin: Any
) -> tuple[Tensor, ...]:
    check_size("the batch", len(points))
    if batch is not None and len(batch) != len(points):
        raise DataError(
            f"the batch index has {len(batch):,} values for {len(points):,} points; give one for each"
        )
    batch_size = _batch_size(0 if batch is None else _last_cloud(batch), batch_size)
    layer, xyz = layer_on(points.device), points[:, :3].to(total_type(points))
    lattice = _lattice(Grid(size, box, origin), points, lambda: layer.bounds(xyz) if len(xyz) else None)
    grouping = layer.group(xyz.to(getattr(torch, lattice.dtype)), batch, batch_size, lattice)
    return *grouping, _extent(points, batch_size, lattice.shape[::-1])


@_group.register_fake
def _(
    points: Tensor, batch: Tensor | None, batch_size: int | None, size: Any, box: Any, origin: Any
) -> tuple[Tensor, ...]:
    shape = None if box is None else _lattice(Grid(size, box), points, lambda: None).shape[::-1]
    return _fake_results(points, 1 if batch is None else batch_size, shape)


@torch.library.custom_op(
    "voxcli::group_cells",
    mutates_args=(),
    schema=f"(Tensor cells, SymInt? batch_size, SymInt[]? spatial_shape) -> {_RESULTS}",
)
def _group_cells(
    cells: Tensor, batch_size: int | None, spatial_shape: Sequence[int] | None
) -> tuple[Tensor, ...]:
    check_size("the batch", len(cells))
    batch = cells[:, 0] if cells.shape[1] == 4 else None
    highest = cells.amax(0).tolist() if len(cells) else [-1] * cells.shape[1]
    if max(highest) >= MAX_CELLS:
        raise DataError(f"a cell has the number {max(highest):,}; keep them below {MAX_CELLS:,}")
    batch_size = _batch_size(0 if batch is None else highest[0], batch_size)
    room = [max(number + 1, 1) for number in highest[-3:]]
    grouping = layer_on(cells.device).group_cells(cells[:, -3:], batch, batch_size, room)
    # Dropped rows may have had higher cells.
    needed = (
        [number + 1 for number in grouping.coords.amax(0).tolist()[1:]] if len(grouping.coords) else [1] * 3
    )
    if spatial_shape is not None and any(map(int.__gt__, needed, spatial_shape)):
        raise DataError(
            f"the cells need a spatial_shape of {needed}, and it is {list(spatial_shape)}; "
            "give it as z, y, x, with room for every cell"
        )
    return *grouping, _extent(cells, batch_size, spatial_shape or needed)


@_group_cells.register_fake
def _(cells: Tensor, batch_size: int | None, spatial_shape: Sequence[int] | None) -> tuple[Tensor, ...]:
    return _fake_results(cells, 1 if cells.shape[1] == 3 else batch_size, spatial_shape)


def _fake_results(points: Tensor, batch_size: int | None, shape: Sequence[int] | None) -> tuple[Tensor, ...]:
    """None stands for what only the values can tell."""
    unknown = torch.library.get_ctx().new_dynamic_size
    voxels = unknown()
    return (
        *(points.new_empty(size, dtype=torch.int32) for size in ((voxels, 4), (points.shape[0],), (voxels,))),
        points.new_empty(unknown(), dtype=torch.int64),
        _extent(
            points,
            unknown() if batch_size is None else batch_size,
            shape or [unknown(min=1) for _ in range(3)],
        ),
    )


def _last_cloud(batch: Tensor) -> int:
    lowest, highest = map(int, batch.aminmax()) if len(batch) else (0, -1)
    if lowest < 0:
        raise DataError(f"the batch index has the value {lowest}; count the clouds from 0")
    return highest


def _batch_size(highest: int, given: int | None) -> int:
    needed = max(highest + 1, 0)
    if given is not None and given < needed:
        raise DataError(
            f"the batch index has the value {highest}, and batch_size is {given}; count the clouds from 0"
        )
    if (size := needed if given is None else given) > MAX_CELLS:
        raise DataError(
            f"the batch has {size:,} clouds, and the limit is {MAX_CELLS:,}; count the clouds from 0"
        )
    return size


def _lattice(grid: Grid, points: Tensor, measure: Callable[[], Bounds | None]) -> Lattice:
    """In the precision that `voxcli.voxelize` would choose, so that the cells are the same."""
    bounds = measure() if grid.range is None else None
    dtype, _ = working_dtype(Request(grid), points.dtype == torch.float64, bounds)
    return make_lattice(grid, dtype, bounds)
