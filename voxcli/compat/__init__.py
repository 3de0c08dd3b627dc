"""Stand-alone replacements for other libraries' voxelizers, with their arguments and return values.

Only the replacements that work with tensors import torch. `sparse_quantize` follows torchsparse.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from voxcli.compat import tensorview, torchsparse
from voxcli.compat.acceleration import accelerate
from voxcli.compat.pointcept import GridSample
from voxcli.compat.spconv_arrays import Point2VoxelCPU3d
from voxcli.compat.torchsparse import sparse_quantize
from voxcli.support.lazy import on_first_use

if TYPE_CHECKING:
    from voxcli.compat import minkowski
    from voxcli.compat.mmcv_ops import DynamicScatter, Voxelization, VoxelizationByGridShape
    from voxcli.compat.spconv_tensors import PointToVoxel

__all__ = [
    "DynamicScatter",
    "GridSample",
    "Point2VoxelCPU3d",
    "PointToVoxel",
    "Voxelization",
    "VoxelizationByGridShape",
    "accelerate",
    "minkowski",
    "sparse_quantize",
    "tensorview",
    "torchsparse",
]

_NEED_TORCH = {
    "mmcv_ops": ("DynamicScatter", "Voxelization", "VoxelizationByGridShape"),
    "spconv_tensors": ("PointToVoxel",),
}

if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, ("minkowski",), _NEED_TORCH)
