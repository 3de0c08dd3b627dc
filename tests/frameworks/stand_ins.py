"""Lets the frameworks' Python run from a checkout, with no GPU and none of their compiled parts."""

import functools
import importlib.abc
import importlib.machinery
import sys
import types
from unittest import mock

import numpy as np
import torch
from cumm import tensorview
from spconv.utils import Point2VoxelCPU3d

# Imported by the frameworks, and of no use between a file and its voxels.
ABSENT = (
    *("mmcv.ops", "mmcv._ext", "pcdet.version", "SharedArray", "torchvision", "torch_scatter"),
    *("nuscenes", "lyft_dataset_sdk", "pyquaternion", "pycocotools", "av2", "kornia", "trimesh", "tqdm"),
    *("pcdet.datasets.argo2", "matplotlib", "open3d", "numba.cuda", "sklearn", "plyfile", "pandaset"),
)


class Anything(types.ModuleType):
    __path__ = ()

    def __getattr__(self, name):
        if name.startswith("_") and name != "__version__":
            raise AttributeError(name)
        return type(name, (torch.nn.Module,), {}) if name[0].isupper() else mock.MagicMock(name=name)


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name, path, target=None):
        is_compiled = name.startswith("pcdet.ops.") and name.endswith(("_cuda", "_ext"))
        if is_compiled or any(name == one or name.startswith(f"{one}.") for one in ABSENT):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec):
        return Anything(spec.name)

    def exec_module(self, module):
        pass


def install(*checkouts):
    sys.meta_path.insert(0, Finder())
    sys.path[:0] = map(str, checkouts)
    torch.Tensor.cuda = lambda tensor: tensor
    import torch_scatter

    torch_scatter.scatter_mean = lambda values, rows, dim: scatter(values, rows, "mean")
    torch_scatter.scatter_max = lambda values, rows, dim: (scatter(values, rows, "amax"), None)


def without_chance():
    """Where a framework draws at random, voxcli takes the files' order."""
    np.random.choice = lambda among, size, replace: np.arange(size)
    np.random.permutation, torch.randperm = np.arange, torch.arange


def scatter(values, rows, how):
    out = values.new_zeros((int(rows.max()) + 1, values.shape[1]))
    return out.scatter_reduce(0, rows[:, None].expand_as(values), values, how, include_self=False)


def dynamic_scatter(values, cells, how, with_map):
    distinct, rows = torch.unique(cells, dim=0, return_inverse=True)
    return scatter(values, rows, how), distinct, rows


_generator = functools.lru_cache(maxsize=1)(Point2VoxelCPU3d)  # making one clears a table of every cell


def voxelization(points, size, box, max_points, max_voxels, deterministic=True):
    """mmcv's operator. In hard mode it is spconv's, which tests/compat holds equal to mmcv's own arrays."""
    if -1 in (max_points, max_voxels):
        low, high, size = (torch.tensor(one, dtype=torch.float32) for one in (box[:3], box[3:], size))
        cells = torch.floor((points[:, :3] - low) / size).int()
        cells[((cells < 0) | (cells >= torch.round((high - low) / size))).any(1)] = -1
        return cells.flip(1)
    generator = _generator(tuple(size), tuple(box), points.shape[1], max_voxels, max_points)
    held = points.contiguous().numpy()  # a tensorview does not keep its array alive
    arrays = generator.point_to_voxel(tensorview.from_numpy(held))
    return tuple(torch.from_numpy(array.numpy()) for array in arrays)
