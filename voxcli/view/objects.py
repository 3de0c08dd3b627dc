"""How bounding boxes look in every kind of view."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voxcli.operations.voxelize.objects import Object
from voxcli.options.table import CAUSES
from voxcli.view.framing import EDGES

# By whether a box has voxels.
COLOURS = {True: (255, 255, 255), False: (255, 40, 40)}
TITLES = {True: "boxes", False: "boxes with no voxel"}


def lines_of(box: Object) -> NDArray[np.float64]:
    """`[line, end, 3]`: the edges, and on top an arrowhead that shows the heading."""
    corners, front = box.corners, box.corners[[5, 7]].mean(axis=0)
    arrow = [(corners[[side, side + 4]].mean(axis=0), front) for side in (1, 3)]
    return np.concatenate([corners[np.array(EDGES)], arrow])


def top_of(box: Object) -> NDArray[np.float64]:
    return box.corners[1::2].mean(axis=0)


def caption_of(box: Object) -> str:
    text = box.name if box.score is None else f"{box.name} {box.score:.2f}"
    if box.voxels:
        return text
    return f"{text}: no voxel, {CAUSES[box.cause]}" if box.cause else f"{text}: no points"
