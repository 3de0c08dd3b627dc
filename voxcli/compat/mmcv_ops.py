"""`mmcv.ops.Voxelization` and `mmcv.ops.DynamicScatter`, and MMDetection3D's form of the first."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from voxcli.compat.frameworks import FrameworkGrid
from voxcli.errors import UsageError
from voxcli.nn.groups import group_cells
from voxcli.nn.operators import MAX_OF_NUMBERS, PLAIN_MEAN
from voxcli.nn.pooling import reduced


class Voxelization(nn.Module):
    """Gives padded voxels, z, y, x coordinates and counts; with a cap of -1, each point's z, y, x cell.

    Args:
        voxel_size: In x, y and z.
        point_cloud_range: The lowest x, y and z, and then the highest.
        max_num_points: The most points to keep in a voxel.
        max_voxels: The most voxels to keep: one number, or a pair for training and testing.
        deterministic: Has no effect, since the result always is.
    """

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: Sequence[int] | int = 20000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.max_num_points = max_num_points
        self.max_voxels = tuple(max_voxels) if isinstance(max_voxels, Sequence) else (max_voxels, max_voxels)
        self.deterministic = deterministic
        self._grid = FrameworkGrid(voxel_size, point_cloud_range)
        self.grid_size = torch.tensor(self._grid.shape)
        self.pcd_shape = [1, self.grid_size[1], self.grid_size[0]]

    def forward(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        max_voxels = self.max_voxels[0 if self.training else 1]
        if -1 in (self.max_num_points, max_voxels):
            result = self._grid.voxelize(input, features=(), point_map=True)
            return result.to_points(result.coords, fill=-1)
        result = self._grid.voxelize(input, max_points=self.max_num_points, max_voxels=max_voxels)
        return result.voxels.to(input.dtype), result.coords, result.counts

    def extra_repr(self) -> str:
        names = ("voxel_size", "point_cloud_range", "max_num_points", "max_voxels", "deterministic")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


class VoxelizationByGridShape(Voxelization):
    """As `Voxelization`, but it takes a `grid_shape` in place of the `voxel_size` too.

    As in MMDetection3D, a shape counts the cells' borders.
    """

    def __init__(
        self,
        point_cloud_range: Sequence[float],
        max_num_points: int,
        voxel_size: Sequence[float] = (),
        grid_shape: Sequence[int] = (),
        max_voxels: Sequence[int] | int = 20000,
        deterministic: bool = True,
    ) -> None:
        has_size, has_shape = (one is not None and len(one) > 0 for one in (voxel_size, grid_shape))
        if has_size == has_shape:
            raise UsageError("give either voxel_size or grid_shape")
        if len(point_cloud_range) != 6 or (has_shape and (len(grid_shape) != 3 or min(grid_shape) < 2)):
            raise UsageError("give a range of six numbers, and in any grid_shape three numbers from 2 up")
        low, high = torch.tensor(point_cloud_range, dtype=torch.float32).view(2, 3)
        if has_shape:
            voxel_size = ((high - low) / (torch.tensor(grid_shape, dtype=torch.float32) - 1)).tolist()
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels, deterministic)
        if has_size:  # as in the original, half a cell rounds to even here, and up in the operator
            grid_shape = (
                ((high - low) / torch.tensor(voxel_size, dtype=torch.float32)).round().long().tolist()
            )
        self.grid_shape = list(grid_shape)


class DynamicScatter(nn.Module):
    """The mean or the maximum of the features that share coordinates, with gradients, on any device.

    It is built on `voxcli.nn`, so it can be compiled. As in mmcv, the maximum skips a NaN, and the first
    point that has it gets the gradient.

    Args:
        voxel_size: Has no effect, since a call is given the cells.
        point_cloud_range: Has none either.
        average_points: True for the mean, and False for the maximum.
    """

    def __init__(
        self, voxel_size: Sequence[float], point_cloud_range: Sequence[float], average_points: bool
    ) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.average_points = average_points

    def forward(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        """`coors` is `[N, 3]`, or `[N, 4]` with the batch first. Rows with a negative are dropped."""
        groups = group_cells(coors)
        features = reduced(points, groups, PLAIN_MEAN if self.average_points else MAX_OF_NUMBERS)
        return features, groups.coords[:, -coors.shape[1] :].to(coors.dtype).contiguous()

    forward_single = forward

    def extra_repr(self) -> str:
        names = ("voxel_size", "point_cloud_range", "average_points")
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)
