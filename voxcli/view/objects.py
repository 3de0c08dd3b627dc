"""How bounding boxes look in every kind of view."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from voxcli.operations.voxelize.objects import Object
from voxcli.options.table import CAUSES
from voxcli.support.extents import Box
from voxcli.view.framing import EDGES, widened
from voxcli.view.tiling import bounds

# By whether a box has voxels.
COLOURS = {True: (255, 255, 255), False: (255, 40, 40)}
TITLES = {True: "boxes", False: "boxes with no voxel"}
# Where a caption may go, in lines of text below its place above the box.
CAPTION_LINES = (0, -1, -2, -3, -4, 1, 2, 3, 4, -5, -6, 5, 6)
# Only the first captions look for another line, since more would hide the voxels.
MOVING_CAPTIONS, MOST_CAPTIONS = 16, 300
UNCOUNTED = -1  # the points of a box on a stored result


def lines_of(box: Object) -> NDArray[np.float64]:
    """`[line, end, 3]`: the edges, and on top an arrowhead that shows the heading."""
    corners, front = box.corners, box.corners[[5, 7]].mean(axis=0)
    arrow = [(corners[[side, side + 4]].mean(axis=0), front) for side in (1, 3)]
    return np.concatenate([corners[np.array(EDGES)], arrow])


def caption_of(box: Object) -> str:
    text = box.name if box.score is None else f"{box.name} {box.score:.2f}"
    if box.voxels:
        return text
    if box.cause:
        return f"{text}: no voxel, {CAUSES[box.cause]}"
    return f"{text}: no voxel" if box.points else f"{text}: no points"


def with_boxes(view: Box, boxes: Iterable[Object]) -> Box:
    return functools.reduce(widened, (bounds(box.corners[None]) for box in boxes), view)


def facts_of(box: Object) -> list[tuple[str, str]]:
    counts = ("points in the box", box.points), ("voxels in the box", box.voxels)
    return [("box", caption_of(box)), *((name, f"{count:,}") for name, count in counts if count != UNCOUNTED)]
