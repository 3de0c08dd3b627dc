"""Stand-ins for `torch_npu` and `mx_driving` on CPU tensors, with the library's limits and silent drops.

They check our calls and our handling of those limits, and prove nothing about the hardware. With
VOXCLI_MX_DRIVING set to an unpacked mx-driving wheel, its own Python layer runs over the stand-in kernels.
"""

import functools
import importlib.machinery
import importlib.util
import math
import os
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch

from voxcli.backends.torch.ascend import AscendBackend


def kernel(function):
    """What a kernel does inside is the device's business, so tests that watch torch do not see it."""

    @functools.wraps(function)
    def hidden(*arguments):
        with torch._C.DisableTorchFunction():
            return function(*arguments)

    return hidden


@kernel
def dynamic_voxelization(points, out, *numbers):
    assert points.dtype == torch.float32 and points.shape[1] >= 3
    counts, size, low = np.array(numbers, np.float32).reshape(3, 3)
    with np.errstate(all="ignore"):
        cells = np.floor((points.numpy()[:, :3] - low) / size)
    cells[np.isnan(cells)] = 0  # what the hardware makes of NaN is unknown, so assume the worst
    cells[((cells < 0) | (cells >= counts)).any(axis=1)] = -1
    out.copy_(torch.from_numpy(cells[:, ::-1].T.astype(np.int32)))
    return out.T


def point_to_voxel(coors, *_):
    assert coors.dtype == torch.int32 and coors.shape[1] == 3
    valid = ((coors >= 0) & (coors < torch.tensor([2048, 2048, 256]))).all(1)
    return torch.where(valid, coors[:, 0] << 19 | coors[:, 1] << 8 | coors[:, 2], -1)


@kernel
def unique_voxel(keys):
    valid = np.flatnonzero(keys.numpy() >= 0)[::-1]  # no order within a voxel is promised
    if not len(valid):
        raise RuntimeError("no valid voxel")
    order = valid[np.argsort(keys.numpy()[valid], kind="stable")]
    distinct, starts = np.unique(keys.numpy()[order], return_index=True)
    return len(distinct), *map(torch.from_numpy, (distinct, starts, order, order[starts]))


def voxel_to_point(keys, *_):
    return torch.stack([keys >> 19, keys >> 8 & 2047, keys & 255], 1)


@kernel
def npu_dynamic_scatter(feats, coors, starts, order, voxels, reduce_type):
    if feats.dtype != torch.float32 or feats.shape[1] > 2048:
        raise RuntimeError("feats must be float32, with at most 2048 channels")
    starts, order = starts.numpy(), order.numpy()
    counts = np.diff(starts, append=len(order))
    room = 1000  # the unchecked buffer of indices
    if reduce_type == "max":  # and that of rows: half of the chip's 192 KiB, less a reserve and one voxel
        row = 32 * math.ceil(feats.shape[1] / 8)
        room = min(room, ((176 << 10) - 2 * row) // (row + 4) // 2)
    fits = np.arange(len(order)) - np.repeat(starts, counts) < room
    held = np.minimum(counts, room)
    fold = np.fmax if reduce_type == "max" else np.add  # fmax skips NaN, and reduceat has its own order
    with np.errstate(all="ignore"):
        reduced = fold.reduceat(feats.numpy()[order[fits]], np.cumsum(held) - held)
    if reduce_type == "max":
        reduced = np.fmax(reduced, np.float32(-3.4e38))  # what its output is filled with
    if reduce_type == "mean":
        reduced /= counts[:, None]
    return torch.from_numpy(reduced), torch.empty(0)


def voxelization(points, size, box, max_points, max_voxels, /):
    assert -1 in (max_points, max_voxels), "the hard mode multiplies by a reciprocal"
    if not len(points):
        raise Exception("empty input")
    if min(size) < 1e-9:
        print("ERROR: voxel size")
    counts = [round((high - low) / edge) for low, high, edge in zip(box, box[3:], size, strict=False)]
    out = torch.zeros(3, len(points), dtype=torch.int32)
    return dynamic_voxelization(points, out, *counts, *size, *box[:3])


def dynamic_scatter(feats, coors, reduce_type, /):
    if not feats.numel():
        raise Exception("empty input")
    assert reduce_type in ("sum", "mean", "max")
    voxels, keys, starts, order, _ = unique_voxel(point_to_voxel(coors))
    return npu_dynamic_scatter(feats, coors, starts, order, voxels, reduce_type)[0], voxel_to_point(keys)


def install(patch):
    """Returns the module that stands for `mx_driving`."""
    patch.setattr(AscendBackend, "device_kind", "cpu")
    patch.setattr("voxcli.backends.torch.folding.SEGMENT_DEVICES", ())
    patch.setattr("voxcli.backends.torch.grouping.TRUSTED_SORTS", ())
    patch.setattr("voxcli.backends.torch.grouping.FLOAT_SORTS", ("cpu",))
    for name in ("torch_npu", "torch_npu.contrib", "torch_npu.utils", "torch_npu.utils._error_code"):
        patch.setitem(sys.modules, name, MagicMock())
    if wheel := os.environ.get("VOXCLI_MX_DRIVING"):
        kernels = (dynamic_voxelization, point_to_voxel, unique_voxel, voxel_to_point, npu_dynamic_scatter)
        compiled = MagicMock(**{function.__name__: function for function in kernels})
        patch.setitem(sys.modules, "mx_driving._C", compiled)
        patch.setitem(sys.modules, "torch.npu.amp", MagicMock())
        patch.syspath_prepend(wheel)
        for name in [name for name in sys.modules if name.startswith("mx_driving.") and name[11:] != "_C"]:
            patch.delitem(sys.modules, name)
        spec = importlib.machinery.PathFinder.find_spec("mx_driving", [wheel])
        library = importlib.util.module_from_spec(spec)
        library._C = compiled
        patch.setitem(sys.modules, "mx_driving", library)
        spec.loader.exec_module(library)
    else:
        library = SimpleNamespace(voxelization=voxelization, dynamic_scatter=dynamic_scatter)
        patch.setitem(sys.modules, "mx_driving", library)
    return library
