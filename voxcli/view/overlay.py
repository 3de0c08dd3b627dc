"""The source points of a result, and what became of each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.backends.reference import group
from voxcli.cloud import XYZ
from voxcli.engine.cells import ruled
from voxcli.engine.driver import voxelize_chunks
from voxcli.options import CAUSES
from voxcli.steps import FATE_CODES, Chunk, mark
from voxcli.support.arrays import cast
from voxcli.support.timing import Timer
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
    "min_range": Fate(CAUSES["min_range"], (255, 150, 40), "n"),
    "max_range": Fate(CAUSES["max_range"], (176, 128, 196), "f"),
    "drop_box": Fate(CAUSES["drop_box"], (255, 178, 190), "b"),
    "camera_view": Fate(CAUSES["camera_view"], (122, 66, 92), "c"),
    "out_of_range": Fate("out of range", (146, 98, 66), "o"),
    "max_voxels": Fate("over --max-voxels", (236, 112, 255), "V", on_top=True),
    "max_points": Fate("over --max-points", (255, 72, 88), "P", on_top=True),
}
# A step that has no colour of its own is still drawn.
FATES.update(
    {
        cause: Fate(CAUSES[cause], (150, 150, 110), "s")
        for cause in CAUSES
        if cause not in (*FATES, "non_finite")
    }
)

# The x, y, z of the points that met each fate.
Overlay = dict[str, NDArray[np.float64]]


def stride_for(result: Voxels) -> int:
    return max(-(-result.record.points // MAX_POINTS), 1)


def overlay(chunks: Sequence[Chunk], result: Voxels) -> Overlay:
    """The finite points (every `stride_for`-th) where the steps put them, under each fate that any met."""
    request, stride, start, places, marks = result.record.request, stride_for(result), 0, [], []
    for chunk in chunks:
        shown, own = mark(chunk.take(np.arange(-start % stride, len(chunk.cloud), stride)), request)
        places.append(shown.cloud.table(XYZ, np.float64))
        marks.append(np.zeros(len(shown.cloud), np.uint8) if own is None else own)
        start += len(chunk.cloud)
    xyz, fates, code = np.concatenate(places), np.concatenate(marks), {"kept": 0, **FATE_CODES}
    lattice, backend = result.record.lattice, ruled(backends.shared("auto"), request)
    cells = backend.dynamic_voxelize(cast(xyz, lattice.dtype), lattice, Timer())[:, ::-1]
    fates[(fates == 0) & (cells[:, 0] < 0)] = code["out_of_range"]
    if result.record.dropped.max_points or result.record.dropped.max_voxels:
        if result.point_to_voxel is None:
            mapping = request.replace(point_map=True, features=(), padded=False, dense=False)
            result = voxelize_chunks(
                chunks, mapping, backends.shared(request.backend, request.device), Timer()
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
