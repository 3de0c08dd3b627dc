"""The source points of a result, and what became of each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.operations.voxelize.fates import fates_of
from voxcli.options.table import CAUSES
from voxcli.request import Request
from voxcli.steps.applying import FATE_CODES, mark
from voxcli.steps.base import Chunk
from voxcli.steps.compiling import steps_of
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
    "moving": ((0, 255, 200), "m"),
    "withheld": ((153, 0, 255), "W"),
    "missed_returns": ((0, 255, 0), "0"),
    "stray_times": ((255, 0, 0), "T"),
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
    empties = (chunk.take(np.arange(0)) for chunk in posed)
    places = [mark(one, steps_of(request, one.options))[0].cloud.sensors.positions[0] for one in empties]
    return np.reshape(places, (-1, 3))


def overlay(chunks: Sequence[Chunk], result: Voxels, stride: int) -> Overlay:
    """Every `stride`-th finite point, as the steps transform it, grouped by whether or why it was dropped."""
    (xyz, fates), code = fates_of(chunks, result, stride), {"kept": 0, **FATE_CODES}
    rows = {name: np.flatnonzero(fates == code[name]) for name in FATES}
    return {name: xyz.take(chosen, axis=0) for name, chosen in rows.items() if len(chosen)}
