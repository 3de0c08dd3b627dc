"""The free and unknown space of an occupancy grid, which is drawn one horizontal slice at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import FREE, UNKNOWN
from voxcli.view.raster import Camera
from voxcli.view.tiling import Tiling


class State(NamedTuple):
    code: int
    colour: tuple[int, int, int]
    letter: str  # stands in for the colour in a terminal


STATES = {"free": State(FREE, (188, 208, 226), "_"), "unknown": State(UNKNOWN, (52, 58, 74), "?")}
PATH_COLOUR, PATH_LETTER = (255, 61, 0), "S"
OUTSIDE = 255


@dataclass(frozen=True, eq=False)
class Space:
    state: NDArray[np.uint8]  # [Z, Y, X]
    tiling: Tiling
    step: NDArray[np.int64]  # voxels per cell of `state` along x, y, z
    layer: int  # the slice
    totals: dict[str, int]  # of the whole grid
    is_as_asked: bool  # if not, the grid does not reach the height, and the slice is its nearest layer
    up: str

    @property
    def reach(self) -> tuple[float, float]:
        """The z of the grid's floor and ceiling."""
        low, high = self.tiling.place([(0, 0, 0), (0, 0, len(self.state))])[:, 2]
        return low, high

    def sliced_like(self, other: Space) -> Space:
        """At the height of the other's slice, or as near to it as this grid reaches."""
        layer = (sum(other.heights) / 2 - self.reach[0]) // self.tiling.size[2]
        return replace(self, layer=int(np.clip(layer, 0, len(self.state) - 1)))

    @property
    def heights(self) -> tuple[float, float]:
        """The z of the slice's floor and ceiling."""
        low, high = self.tiling.place([(0, 0, self.layer), (0, 0, self.layer + 1)])[:, 2].round(9) + 0.0
        return low, high

    @property
    def title(self) -> str:
        return "slice at {} = {:.10g} to {:.10g}".format(self.up, *self.heights)

    def holds(self, z: NDArray[np.float64]) -> NDArray[np.bool_]:
        return (z >= self.heights[0]) & (z < self.heights[1])

    def seen_by(self, camera: Camera) -> NDArray[np.uint8]:
        """The slice's state, or `OUTSIDE`, at each pixel of a camera that looks straight down."""
        (left, _, _), (_, top, _) = camera.visible() - self.tiling.corner
        x = (left + (np.arange(camera.width) + 0.5) / camera.scale) / self.tiling.size[0]
        y = (top - (np.arange(camera.height) + 0.5) / camera.scale) / self.tiling.size[1]
        rows, columns = self.state.shape[1:]
        bordered = np.pad(self.state[self.layer], (0, 1), constant_values=OUTSIDE)
        return bordered[
            np.ix_(np.floor(y).clip(-1, rows).astype(int), np.floor(x).clip(-1, columns).astype(int))
        ]


def pooled(state: NDArray[np.uint8], most: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Max-pool `state` to at most `most` cells, and return it with the block size along x, y, z.

    Within a block, occupied beats free, which beats unknown.
    """
    step = np.ones(3, np.int64)
    while math.prod(state.shape) > most:
        # Layers are kept apart while there is any other way.
        for axis in (1, 2) if max(state.shape[1:]) > 1 else (0,):
            state = np.maximum.reduceat(state, np.arange(0, state.shape[axis], 2), axis)
            step[2 - axis] *= 2
    return state, step
