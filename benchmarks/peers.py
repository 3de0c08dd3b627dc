"""The other voxelizers, each in its fastest form: built beforehand, and given inputs already converted."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

os.environ["OMP_NUM_THREADS"] = "1"  # read once, when the libraries below load

import numpy as np
import open3d
import small_gicp
from cumm import tensorview
from numpy.typing import NDArray
from spconv.utils import Point2VoxelCPU3d

import voxcli

Points = NDArray[np.float32]

# spconv keeps an int32 for every cell of the grid.
MOST_SPCONV_CELLS = 1 << 30


class Peer(NamedTuple):
    run: Callable[[int], Any]  # takes the number of a cloud, modulo how many there are
    count: Callable[[Any], int]  # the voxels in what `run` returned


def shape(grid: voxcli.Grid) -> NDArray[np.int64]:
    box = np.float32(grid.range)
    return np.floor((box[3:] - box[:3]) / np.float32(grid.voxel_size) + 0.5).astype(np.int64)


def cells(points: Points, grid: voxcli.Grid) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    steps = np.floor((points[:, :3] - np.float32(grid.range[:3])) / np.float32(grid.voxel_size))
    inside = ((steps >= 0) & (steps < shape(grid))).all(axis=1)
    return inside, steps[inside].astype(np.int64)


def numpy_sums(points: Points, grid: voxcli.Grid) -> tuple[NDArray[np.int64], Points]:
    """The expected z, y, x coordinates and sums."""
    inside, found = cells(points, grid)
    zyx_shape = tuple(shape(grid)[::-1])
    keys, rows = np.unique(np.ravel_multi_index(tuple(found.T[::-1]), zyx_shape), return_inverse=True)
    sums = np.zeros((points.shape[1], len(keys)), np.float32)
    for column, values in zip(sums, points[inside].T, strict=True):
        np.add.at(column, rows, values)
    return np.stack(np.unravel_index(keys, zyx_shape), axis=1), sums.T


def spconv(
    clouds: Sequence[Points], grid: voxcli.Grid, max_points: int, max_voxels: int, clear: bool
) -> Peer:
    """Its results are views of its own buffers, and are not copied."""
    generator = Point2VoxelCPU3d(grid.voxel_size, grid.range, clouds[0].shape[1], max_voxels, max_points)
    views = [tensorview.from_numpy(points) for points in clouds]
    return Peer(
        lambda turn: generator.point_to_voxel(views[turn % len(views)], clear), lambda out: out[1].dim(0)
    )


def spconv_by_tile(tiles: Sequence[Points], grid: voxcli.Grid, max_voxels: int) -> Peer:
    """For a map whose grid it cannot hold: one call per tile, each already moved onto `grid`."""
    one = spconv(tiles, grid, 1, max_voxels, clear=False)
    return Peer(lambda _: sum(one.count(one.run(tile)) for tile in range(len(tiles))), int)


def _cubic(clouds: Sequence[Points], grid: voxcli.Grid) -> list[NDArray[np.float64]]:
    """x, y, z of the points in range, in voxels: these peers have no range, and only cubes."""
    steps = [(points[:, :3] - np.float32(grid.range[:3])) / np.float32(grid.voxel_size) for points in clouds]
    return [xyz[cells(points, grid)[0]].astype(np.float64) for xyz, points in zip(steps, clouds, strict=True)]


def gicp(clouds: Sequence[Points], grid: voxcli.Grid) -> Peer:
    ready = [small_gicp.PointCloud(xyz) for xyz in _cubic(clouds, grid)]
    return Peer(
        lambda turn: small_gicp.voxelgrid_sampling(ready[turn % len(ready)], 1.0, 1), lambda out: out.size()
    )


def o3d(clouds: Sequence[Points], grid: voxcli.Grid) -> Peer:
    """Its lattice starts half a cell below the lowest point, so a point is added there to line it up."""
    anchored = [np.vstack([xyz, [-0.5] * 3]) for xyz in _cubic(clouds, grid)]
    ready = [open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz)) for xyz in anchored]
    return Peer(lambda turn: ready[turn % len(ready)].voxel_down_sample(1.0), lambda out: len(out.points) - 1)
