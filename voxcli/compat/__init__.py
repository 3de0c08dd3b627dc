"""Stand-alone replacements for spconv's and mmcv's voxelizers, with their arguments and return values.

Only the classes that take tensors import torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from voxcli.compat import tensorview
from voxcli.compat.spconv_arrays import Point2VoxelCPU3d

if TYPE_CHECKING:
    from voxcli.compat.mmcv_ops import DynamicScatter, Voxelization
    from voxcli.compat.spconv_tensors import PointToVoxel

__all__ = ["DynamicScatter", "Point2VoxelCPU3d", "PointToVoxel", "Voxelization", "tensorview"]

_NEED_TORCH = {"DynamicScatter": "mmcv_ops", "Voxelization": "mmcv_ops", "PointToVoxel": "spconv_tensors"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _NEED_TORCH:
            raise AttributeError(f"module 'voxcli.compat' has no attribute {name!r}")
        return getattr(importlib.import_module(f"voxcli.compat.{_NEED_TORCH[name]}"), name)
