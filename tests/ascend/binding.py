"""In place of `mx_driving._C`, which needs CANN: makes each kernel's tensors, and launches it."""

import functools

import numpy as np
import torch
from ascend import tiling
from ascend.chip import unwritten


def on_arrays(method):
    """Tensors come in as arrays. Tests that watch torch do not see this, as it is the device's business."""

    @functools.wraps(method)
    def converted(self, *arguments):
        with torch._C.DisableTorchFunction():
            found = method(
                self, *(one.numpy(force=True) if torch.is_tensor(one) else one for one in arguments)
            )
            if not isinstance(found, tuple):
                return torch.from_numpy(found)
            return tuple(torch.from_numpy(one) if isinstance(one, np.ndarray) else one for one in found)

    return converted


def packed(array, dtype):
    if array.dtype != dtype:
        raise TypeError(f"the kernel takes {np.dtype(dtype)}, not {array.dtype}")
    return array.copy(order="C")


def argsort_floats(floats):
    """Stands for CANN's sort. No order of ties is asked of that, so this one reverses them."""
    return len(floats) - 1 - np.argsort(floats[::-1], kind="stable")


class Binding:
    def __init__(self, chip):
        self.chip = chip

    @on_arrays
    def dynamic_voxelization(self, points, cells, *counts_sizes_and_corner):
        plan = tiling.dynamic_voxelization(self.chip, *points.shape, counts_sizes_and_corner)
        self.chip.launch("dynamic_voxelization", plan, packed(points.T, np.float32), cells)
        return cells.T

    @on_arrays
    def point_to_voxel(self, columns, sizes, box, layout):
        assert (sizes, box, layout) == ([], [], "XYZ")
        keys, plan = unwritten(len(columns), np.float32), tiling.point_to_voxel(self.chip, len(columns))
        self.chip.launch("point_to_voxel", plan, packed(columns.T, np.int32), keys)
        return keys

    @on_arrays
    def unique_voxel(self, keys):
        order = argsort_floats(keys).astype(np.int32)
        successors = np.arange(1, len(keys) + 2, dtype=np.int32)
        distinct, starts, firsts = (unwritten(len(keys) + 1, np.int32) for _ in range(3))
        found, plan = unwritten(1, np.int32), tiling.unique_voxel(self.chip, len(keys))
        self.chip.launch(
            "unique_voxel", plan, keys[order], successors, order, distinct, starts, firsts, found
        )
        voxels = found.item()
        return voxels, distinct[:voxels], starts[:voxels], order, firsts[:voxels]

    @on_arrays
    def voxel_to_point(self, keys, sizes, box, layout):
        assert (sizes, box, layout) == ([], [], "XYZ")
        columns, plan = unwritten((3, len(keys)), np.int32), tiling.voxel_to_point(self.chip, len(keys))
        self.chip.launch("voxel_to_point", plan, packed(keys, np.int32), columns)
        return columns.T

    @on_arrays
    def npu_dynamic_scatter(self, features, columns, starts, order, voxels, reduction):
        points, channels = features.shape
        if channels > 2048:
            raise RuntimeError("it takes at most 2048 channels")
        reduced = np.zeros((voxels, channels), np.float32)
        winners = unwritten((points, tiling.units(channels, 8)), np.uint8)
        plan = tiling.dynamic_scatter(self.chip, points, channels, voxels, reduction)
        self.chip.launch(
            "dynamic_scatter", plan, packed(features, np.float32), starts, order, reduced, winners
        )
        return reduced, winners
