"""What spconv and mmcv have in common."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxcli.errors import DataError
from voxcli.grid import Grid, make_lattice
from voxcli.support.arrays import is_tensor
from voxcli.voxelizer import voxelize_quietly
from voxcli.voxels import Array, Voxels


class FrameworkGrid:
    """A grid as spconv and mmcv define it: settings rounded to float32, arithmetic in the points' type."""

    def __init__(self, voxel_size: ArrayLike, point_range: ArrayLike) -> None:
        self.single = Grid(voxel_size, point_range)
        lattice = make_lattice(self.single, "float32")
        self.shape = lattice.shape
        size, low = (
            np.array(values, np.float32).astype(np.float64) for values in (lattice.size, lattice.anchor)
        )
        self.double = Grid(size, [*low, *(low + size * lattice.shape)])

    def voxelize(self, points: Array, **options: Any) -> Voxels[Any]:
        double = str(points.dtype).endswith("float64")
        grid, dtype = (self.double, "float64") if double else (self.single, "float32")
        points = points.detach() if is_tensor(points) else points  # the originals give no gradients
        return voxelize_quietly(points, grid, None, {"dtype": dtype, **options})


def check_feature_count(points: Array, expected: int) -> None:
    if len(points.shape) != 2 or points.shape[1] != expected:
        raise DataError(
            f"the points have shape {list(points.shape)}; give [N, {expected}], as num_point_features says"
        )


def fill_with_means(result: Voxels) -> None:
    """spconv's `empty_mean`: the padding of each voxel becomes its mean, which `features` holds."""
    for place in range(result.voxels.shape[1]):
        empty = result.counts <= place
        result.voxels[empty, place] = result.features[empty]
