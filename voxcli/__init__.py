"""Turn point clouds into voxels, exactly as the training frameworks do.

Only the names in `__all__` are public, and `nn`, which needs torch and so is left out of `import *`. They
load on first use, so `voxcli --help` never waits for NumPy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from voxcli import moved
from voxcli.support.lazy import on_first_use

if TYPE_CHECKING:
    from voxcli import compat, ops
    from voxcli import nn as nn
    from voxcli.boxes import points_in_boxes
    from voxcli.calls import downsample, occupancy, read
    from voxcli.cloud import Cloud
    from voxcli.collation import Batch, collate
    from voxcli.errors import BackendError, DataError, OutputError, UsageError, VoxcliError
    from voxcli.grid import Grid
    from voxcli.io.writing import write
    from voxcli.operations.occupancy.result import Occupancy
    from voxcli.results import load, save
    from voxcli.view.drawing import draw
    from voxcli.voxelizer import Voxelizer, voxelize
    from voxcli.voxels import Downsampled, Voxels
    from voxcli.warning import DataWarning, OutputWarning, UsageWarning, VoxcliWarning

__version__ = "0.2.0"

moved.keep_findable()

__all__ = [
    "BackendError",
    "Batch",
    "Cloud",
    "DataError",
    "DataWarning",
    "Downsampled",
    "Grid",
    "Occupancy",
    "OutputError",
    "OutputWarning",
    "UsageError",
    "UsageWarning",
    "VoxcliError",
    "VoxcliWarning",
    "Voxelizer",
    "Voxels",
    "__version__",
    "collate",
    "compat",
    "downsample",
    "draw",
    "load",
    "occupancy",
    "ops",
    "points_in_boxes",
    "read",
    "save",
    "voxelize",
    "write",
]

_HOMES = {
    "boxes": ("points_in_boxes",),
    "calls": ("downsample", "occupancy", "read"),
    "cloud": ("Cloud",),
    "collation": ("Batch", "collate"),
    "errors": ("BackendError", "DataError", "OutputError", "UsageError", "VoxcliError"),
    "grid": ("Grid",),
    "operations.occupancy.result": ("Occupancy",),
    "results": ("load", "save"),
    "io.writing": ("write",),
    "view.drawing": ("draw",),
    "voxelizer": ("Voxelizer", "voxelize"),
    "voxels": ("Downsampled", "Voxels"),
    "warning": ("DataWarning", "OutputWarning", "UsageWarning", "VoxcliWarning"),
}

if not TYPE_CHECKING:  # A type checker would accept any attribute if it saw this.
    __getattr__ = on_first_use(__name__, ("compat", "nn", "ops"), _HOMES)
    __dir__ = __all__.copy
