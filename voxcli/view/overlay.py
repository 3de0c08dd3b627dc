"""The source points of a result, and what became of each."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.backends.reference import group
from voxcli.cloud import XYZ, Cloud
from voxcli.engine.prepare import select
from voxcli.support.timing import Timer
from voxcli.voxelizer import voxelize_cloud
from voxcli.voxels import Voxels

MAX_POINTS = 2_000_000


class Fate(NamedTuple):
    title: str
    colour: tuple[int, int, int]
    letter: str  # stands in for the colour in a terminal
    # A cap drops points that lie in or among the cubes, so those are drawn over them.
    on_top: bool = False


# Named as in `Dropped`. None of these colours is on the ramp.
FATES = {
    "kept": Fate("kept", (232, 236, 242), ""),
    "where": Fate("dropped by --where", (108, 114, 128), "w"),
    "out_of_range": Fate("out of range", (146, 98, 66), "o"),
    "max_voxels": Fate("over --max-voxels", (236, 112, 255), "V", on_top=True),
    "max_points": Fate("over --max-points", (255, 72, 88), "P", on_top=True),
}

# The x, y, z of the points that met each fate.
Overlay = dict[str, NDArray[np.float64]]


def stride_for(cloud: Cloud) -> int:
    return max(-(-len(cloud) // MAX_POINTS), 1)


def overlay(cloud: Cloud, result: Voxels) -> Overlay:
    """The finite points of `cloud` (every `stride_for`-th), under each fate that any of them met."""
    request, stride = result.record.request, stride_for(cloud)
    shown = cloud if stride == 1 else cloud.take(np.arange(0, len(cloud), stride))
    scaled, _ = select(shown, dataclasses.replace(request, where=None, shuffle=None))
    xyz = scaled.table(XYZ, np.float64)
    cells = result.record.lattice.cells(xyz)

    code = {name: number for number, name in enumerate(FATES)}
    fates = np.where(cells[:, 0] < 0, code["out_of_range"], code["kept"])
    if request.where is not None:
        _, passing = select(shown, dataclasses.replace(request, shuffle=None, scale=None))
        fates[np.bincount(np.asarray(passing), minlength=len(xyz)) == 0] = code["where"]
    if result.record.dropped.max_points or result.record.dropped.max_voxels:
        capped = np.flatnonzero((fates == code["kept"]) & (_point_map(cloud, result)[::stride] < 0))
        fates[capped] = np.where(_has_voxel(cells[capped], result), code["max_points"], code["max_voxels"])
    fates[~(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))] = -1
    rows = {name: np.flatnonzero(fates == number) for name, number in code.items()}
    return {name: xyz.take(chosen, axis=0) for name, chosen in rows.items() if len(chosen)}


def _point_map(cloud: Cloud, result: Voxels) -> NDArray[np.int32]:
    if result.point_to_voxel is not None:
        return result.point_to_voxel
    request = dataclasses.replace(
        result.record.request, point_map=True, features=XYZ, padded=False, dense=False
    )
    return voxelize_cloud(
        cloud, request, backends.shared(request.backend, request.device), Timer()
    ).point_to_voxel


def _has_voxel(cells: NDArray[Any], result: Voxels) -> NDArray[np.bool_]:
    """Whether each of `cells` is a voxel of `result`."""
    both = np.concatenate([result.cells(), cells])
    order, sizes = group(both, np.arange(len(both)), result.record.lattice.shape)
    found = np.empty(len(both), bool)
    # A group keeps its members' order, so a voxel of the result leads its group.
    found[order] = np.repeat(order[np.cumsum(sizes) - sizes] < len(result), sizes)
    return found[len(result) :]
