"""Stand-alone replacements for other libraries' voxelizers, with their arguments and return values.

Only the replacements that work with tensors import torch. `sparse_quantize` follows torchsparse.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from voxcli.compat import tensorview, torchsparse
from voxcli.compat.acceleration import accelerate
from voxcli.compat.pointcept import GridSample
from voxcli.compat.spconv_arrays import Point2VoxelCPU3d
from voxcli.compat.torchsparse import sparse_quantize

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
    "DynamicScatter": "mmcv_ops",
    "Voxelization": "mmcv_ops",
    "VoxelizationByGridShape": "mmcv_ops",
    "PointToVoxel": "spconv_tensors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "minkowski":
            return importlib.import_module("voxcli.compat.minkowski")
        if name not in _NEED_TORCH:
            raise AttributeError(f"module 'voxcli.compat' has no attribute {name!r}")
        return getattr(importlib.import_module(f"voxcli.compat.{_NEED_TORCH[name]}"), name)
