"""`spconv.utils.Point2VoxelCPU3d`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxcli.compat.frameworks import FrameworkGrid, check_feature_count, fill_with_means
from voxcli.compat.tensorview import Tensor, from_numpy


class Point2VoxelCPU3d:
    """Hard voxelization of NumPy arrays, as by spconv's class of this name.

    Args:
        vsize_xyz: The voxel size.
        coors_range_xyz: The lowest x, y and z, and then the highest.
        num_point_features: The columns of a point.
        max_num_voxels: The most voxels to keep.
        max_num_points_per_voxel: The most points to keep in each.
    """

    def __init__(
        self,
        vsize_xyz: ArrayLike,
        coors_range_xyz: ArrayLike,
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        self._grid = FrameworkGrid(vsize_xyz, coors_range_xyz)
        self._features = num_point_features
        self._caps = {"max_voxels": max_num_voxels, "max_points": max_num_points_per_voxel}
        self.grid_size = list(self._grid.shape[::-1])

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """Padded voxels, z, y, x coordinates and counts, from a NumPy array or a `tensorview.Tensor`.

        The arrays are new on each call, so the padding is zero whatever `clear_voxels` says.
        """
        return self._generate(points, empty_mean=False)

    def point_to_voxel_empty_mean(
        self, points: Any, clear_voxels: bool = True
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Like `point_to_voxel`, but each voxel is padded with the mean of its points.

        On the CPU, spconv 2.3.8 carries one voxel's mean over into the next. This does not.
        """
        return self._generate(points, empty_mean=True)

    def _generate(self, points: Any, empty_mean: bool) -> tuple[Tensor, Tensor, Tensor]:
        array = points.numpy_view() if hasattr(points, "numpy_view") else np.asarray(points)
        check_feature_count(array, self._features)
        result = self._grid.voxelize(array, reduce="mean" if empty_mean else "sum", **self._caps)
        if empty_mean:
            fill_with_means(result)
        padded = result.voxels.astype(np.float32, copy=False)
        return from_numpy(padded), from_numpy(result.coords), from_numpy(result.counts)
