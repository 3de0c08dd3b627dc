"""Telling occupancy grids from scans and their labels, which have the same suffixes."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import numpy as np

_VOXELS = 256 * 256 * 32
BYTES = {".bin": _VOXELS // 8, ".label": _VOXELS * 2, ".invalid": _VOXELS // 8}
OCC3D_ARRAYS = {"semantics", "mask_lidar"}
NO_POINTS = "not points; open it with voxcli view or voxcli info, or give the scans that it was made from"


def is_grid_archive(arrays: set[str]) -> bool:
    """Whether the array names of an `.npz` are those of an occupancy grid, voxcli's or Occ3D's."""
    return arrays >= {"state", "sensors", "meta"} or arrays >= OCC3D_ARRAYS


def is_semantickitti(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a file of a SemanticKITTI occupancy grid.

    A scan of 16,384 points has the same size as a `.bin` grid, so the file must also be in a `voxels` folder,
    have an `.invalid` mask beside it, or look like packed bits. A `.label` may also be in `predictions`.
    """
    path = Path(path)
    with contextlib.suppress(OSError):
        if path.stat().st_size == BYTES.get(path.suffix):
            folders = ("voxels", "predictions") if path.suffix == ".label" else ("voxels",)
            placed = path.absolute().parent.name in folders or path.with_suffix(".invalid").exists()
            return placed or (path.suffix == ".bin" and holds_bits(path.read_bytes()))
    return False


def holds_bits(contents: bytes) -> bool:
    """Whether `contents` look like a bit-packed `.bin` grid, which as float32 is mostly zero or tiny."""
    if len(contents) != BYTES[".bin"]:
        return False
    sizes = np.frombuffer(contents, "<u4") & 0x7FFFFFFF
    tiny = np.count_nonzero((sizes > 0) & (sizes < np.float32(1e-20).view(np.uint32)))
    return bool(np.count_nonzero(sizes) < 0.9 * len(sizes) and tiny > np.count_nonzero(sizes) / 2)
