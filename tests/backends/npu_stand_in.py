"""Stand-ins for `torch_npu` and `mx_driving` on CPU tensors, so that the tests need no download.

They drop the rows that the library drops, and raise where its kernels fault. scripts/check-ascend puts the
real kernels in their place, and compares the two.
"""

import functools
import math
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch
from ascend import wheel

from voxcli.backends.torch.ascend import AscendBackend

AI_CORES = 24


def kernel(function):
    """What a kernel does inside is the device's business, so tests that watch torch do not see it."""

    @functools.wraps(function)
    def hidden(*arguments):
        with torch._C.DisableTorchFunction():
            return function(*arguments)

    return hidden


@kernel
def voxelization(points, size, box, max_points, max_voxels, /):
    assert -1 in (max_points, max_voxels), "the hard mode multiplies by a reciprocal"
    assert points.dtype == torch.float32 and points.shape[1] >= 3
    if len(points) < AI_CORES:
        raise RuntimeError("division by zero" if len(points) else "empty input")
    if min(size) < 1e-9:
        print("ERROR: voxel size")
    counts = [round((high - low) / edge) for low, high, edge in zip(box, box[3:], size, strict=False)]
    with np.errstate(all="ignore"):
        cells = np.floor((points.numpy()[:, :3] - np.float32(box[:3])) / np.float32(size))
    cells[~((cells >= 0) & (cells < np.float32(counts))).all(axis=1)] = -1
    return torch.from_numpy(cells[:, ::-1].T.astype(np.int32, order="C")).T


def rows_that_max_holds(channels):
    """Half of what a reserve, the voxel's result and three masks leave of 192 KiB."""
    if channels % 256 == 0:
        return 0  # its comparison writes past a mask
    row, mask = 32 * math.ceil(channels / 8), 32 * math.ceil(channels / 256)
    return ((176 << 10) - 4000 - row - 3 * mask) // row // 2


@kernel
def dynamic_scatter(feats, coors, reduce_type, /):
    """Its sums are in another order than the reference's, though not in the library's."""
    assert feats.dtype == torch.float32 and coors.dtype == torch.int32 and feats.numel()
    if feats.shape[1] > 2048:
        raise RuntimeError("it takes at most 2048 channels")
    feats, coors = feats.numpy(), coors.numpy()
    valid = np.flatnonzero(((coors >= 0) & (coors < (2048, 2048, 256))).all(axis=1))[::-1]
    keys = coors[valid] @ (1 << 19, 1 << 8, 1)
    order = valid[np.argsort(keys, kind="stable")]
    _, starts, counts = np.unique(np.sort(keys), return_index=True, return_counts=True)
    with np.errstate(all="ignore"):
        reduced = {"sum": np.add, "max": np.fmax}[reduce_type].reduceat(feats[order], starts)
    if reduce_type == "max":
        if counts.max() > rows_that_max_holds(feats.shape[1]):
            raise RuntimeError("its writes overrun an on-chip buffer")
        reduced = np.fmax(reduced, np.float32(-3.4e38))  # what its output is filled with
    return torch.from_numpy(reduced), torch.from_numpy(coors[order[starts]])


def install(patch):
    """Returns the module that stands for `mx_driving`."""
    patch.setattr(AscendBackend, "device_kind", "cpu")
    patch.setattr("voxcli.backends.torch.folding.SEGMENT_DEVICES", ())
    patch.setattr("voxcli.backends.torch.grouping.TRUSTED_SORTS", ())
    patch.setattr("voxcli.backends.torch.grouping.FLOAT_SORTS", ("cpu",))
    stand_in = SimpleNamespace(voxelization=voxelization, dynamic_scatter=dynamic_scatter)
    library = wheel.library() if wheel.FOLDER else stand_in
    patch.setitem(sys.modules, "torch_npu", MagicMock())
    patch.setitem(sys.modules, "mx_driving", library)
    return library
