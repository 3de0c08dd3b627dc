"""`spconv.pytorch.utils.PointToVoxel`."""

from __future__ import annotations

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from voxcli.compat.frameworks import FrameworkGrid, check_feature_count, fill_with_means


class PointToVoxel:
    """Hard voxelization of tensors. It takes the arguments of `Point2VoxelCPU3d`, and a `device`."""

    def __init__(
        self,
        vsize_xyz: ArrayLike,
        coors_range_xyz: ArrayLike,
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: torch.device | str = "cpu:0",
    ) -> None:
        self._grid = FrameworkGrid(vsize_xyz, coors_range_xyz)
        self.ndim = 3
        self.device = torch.device(device)
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        # spconv lists these as z, y, x.
        box = torch.tensor(self._grid.single.range, dtype=torch.float32)
        self.coors_range = box.view(2, 3).flip(1).flatten().tolist()
        self.vsize = list(self._grid.double.voxel_size[::-1])
        self.grid_size = list(self._grid.shape[::-1])
        self.grid_stride = [self.grid_size[1] * self.grid_size[2], self.grid_size[2], 1]

    def __call__(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Padded voxels, z, y, x coordinates and counts, on the points' device."""
        check_feature_count(pc, self.num_point_features)
        result = self._grid.voxelize(
            pc,
            reduce="mean" if empty_mean else "sum",
            max_points=self.max_num_points_per_voxel,
            max_voxels=self.max_num_voxels,
        )
        if empty_mean:
            fill_with_means(result)
        return result.voxels.float(), result.coords, result.counts

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The three arrays of `__call__`, and each point's voxel row or -1.

        As in spconv, a point beyond its voxel's point limit still gets that voxel's row.
        """
        arrays = self(pc, clear_voxels, empty_mean)
        uncapped = self._grid.voxelize(pc, features=(), max_voxels=self.max_num_voxels, point_map=True)
        return (*arrays, uncapped.point_to_voxel.long())
