"""The source points of a result, and what became of each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.backends.reference import group
from voxcli.cloud import XYZ
from voxcli.operations.common.cell_rules import with_cell_rule
from voxcli.operations.voxelize.memory import voxelize_chunks
from voxcli.options import CAUSES
from voxcli.request import Request
from voxcli.steps import FATE_CODES, Chunk, mark
from voxcli.support.arrays import cast
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Voxels

MAX_POINTS = 2_000_000
_CAPS = ("max_points", "max_voxels")


class Fate(NamedTuple):
    title: str
    colour: tuple[int, int, int]
    letter: str  # stands in for the colour in a terminal
    # Caps and --drop-moving drop points that lie in or among the cubes, so those are drawn over them.
    on_top: bool = False


# By the names in `CAUSES`. No colour here is near another, or near one that a voxel can have.
_LOOKS = {
    "where": ((136, 128, 168), "w"),
    "min_range": ((255, 150, 40), "N"),
    "max_range": ((176, 128, 196), "F"),
    "drop_box": ((255, 178, 190), "B"),
    "camera_view": ((122, 66, 92), "C"),
    "moving": ((0, 255, 255), "m"),
    "crop": ((128, 120, 40), "R"),
    "min_points": ((160, 30, 40), "M"),
    "out_of_range": ((146, 98, 66), "o"),
    "max_voxels": ((236, 112, 255), "V"),
    "max_points": ((255, 72, 88), "P"),
}
FATES = {
    "kept": Fate("kept", (232, 236, 242), ""),
    **{
        cause: Fate(
            f"dropped {title}" if title.startswith("by ") else title, *look, cause in (*_CAPS, "moving")
        )
        for cause, look in _LOOKS.items()
        for title in [CAUSES[cause]]
    },
}

# The x, y, z of the points that met each fate.
Overlay = dict[str, NDArray[np.float64]]


def sensor_path(chunks: Sequence[Chunk], request: Request) -> NDArray[np.float64]:
    """The sensor position of each scan that has a pose, after the steps and in time order."""
    posed = [chunk for chunk in chunks if {"pose", "sweep_pose"} & chunk.options.keys()]
    posed.sort(key=lambda chunk: -np.sum(chunk.options.get("time_lag") or 0))
    places = [mark(chunk.take(np.arange(0)), request)[0].cloud.sensors.positions[0] for chunk in posed]
    return np.reshape(places, (-1, 3))


def overlay(chunks: Sequence[Chunk], result: Voxels, stride: int) -> Overlay:
    """Every `stride`-th finite point, as the steps transform it, grouped by whether or why it was dropped."""
    request, start, places, marks = result.record.request, 0, [], []
    for chunk in chunks:
        shown, own = mark(chunk.take(np.arange(-start % stride, len(chunk.cloud), stride)), request)
        places.append(shown.cloud.table(XYZ, np.float64))
        marks.append(np.zeros(len(shown.cloud), np.uint8) if own is None else own)
        start += len(chunk.cloud)
    xyz, fates, code = np.concatenate(places), np.concatenate(marks), {"kept": 0, **FATE_CODES}
    lattice, backend = result.record.lattice, with_cell_rule(backends.shared("auto"), request)
    cells = backend.dynamic_voxelize(cast(xyz, lattice.dtype), lattice, UNTIMED)[:, ::-1]
    fates[(fates == 0) & (cells[:, 0] < 0)] = code["out_of_range"]
    if result.record.dropped.max_points or result.record.dropped.max_voxels:
        if result.point_to_voxel is None:
            mapping = request.replace(point_map=True, features=(), stats=None, padded=False, dense=False)
            result = voxelize_chunks(
                chunks, mapping, backends.shared(request.backend, request.device), UNTIMED
            )
        capped = np.flatnonzero((fates == 0) & (result.point_to_voxel[::stride] < 0))
        fates[capped] = np.where(_has_voxel(cells[capped], result), code["max_points"], code["max_voxels"])
    fates[~(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))] = code["non_finite"]
    rows = {name: np.flatnonzero(fates == code[name]) for name in FATES}
    return {name: xyz.take(chosen, axis=0) for name, chosen in rows.items() if len(chosen)}


def _has_voxel(cells: NDArray[Any], result: Voxels) -> NDArray[np.bool_]:
    """Whether each of `cells` is a voxel of `result`."""
    both = np.concatenate([result.cells(), cells])
    order, sizes = group(both, np.arange(len(both)), result.record.lattice.shape)
    found = np.empty(len(both), bool)
    # A group keeps its members' order, so a voxel of the result leads its group.
    found[order] = np.repeat(order[np.cumsum(sizes) - sizes] < len(result), sizes)
    return found[len(result) :]
