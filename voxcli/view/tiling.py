"""Where a grid's cells lie in space: as boxes, or on a cylindrical grid as wedges."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.support.extents import Box
from voxcli.view.framing import EDGES, corners
from voxcli.voxels import Record, centres

Floats = NDArray[np.float64]

# An arc is drawn as chords that each span at most this angle.
_CHORD = math.radians(5)
_UNIT = corners(np.array([(0.0, 0, 0), (1, 1, 1)]))


@dataclass(frozen=True, eq=False)
class Tiling:
    """Maps cube indices to space. Triples are x, y, z, or radius, angle, z if `polar`."""

    corner: Floats  # the lower corner of the first cube
    size: Floats  # of a cube
    polar: bool = False

    @classmethod
    def of(cls, record: Record, step: ArrayLike = 1) -> Tiling:
        """The tiling of a result's grid, with cubes of `step` cells a side."""
        size, request = np.array(record.lattice.size), record.request
        first = centres(np.zeros(3), record.lattice, request.replace(coordinates="cartesian"))
        return cls(first - size / 2, size * np.asarray(step), request.coordinates == "cylindrical")

    def place(self, cubes: ArrayLike) -> Floats:
        """Convert cube indices, which may be fractional, to world x, y, z."""
        own = self.corner + np.asarray(cubes) * self.size
        if not self.polar:
            return own
        radius, angle, z = np.maximum(own[..., 0], 0), own[..., 1], own[..., 2]
        return np.stack([radius * np.cos(angle), radius * np.sin(angle), z], axis=-1)

    def widths(self, cubes: NDArray[np.integer]) -> Floats:
        """The longest edge along each axis among `cubes`, as a length."""
        radius = self.corner[0] + (cubes[:, 0].max(initial=0) + 1) * self.size[0]
        arc = max(radius, self.size[0]) * min(self.size[1], math.pi)
        return np.array([self.size[0], arc, self.size[2]]) if self.polar else self.size

    def chords(self, cubes: float = 1) -> int:
        """The number of segments that approximate the arc of `cubes` cubes; 1 on a Cartesian grid."""
        return math.ceil(min(cubes * self.size[1], 2 * math.pi) / _CHORD) if self.polar else 1

    def corners(self, cubes: NDArray[np.integer], tops: Floats | None = None) -> Floats:
        """`[cubes, chords, 8, 3]`: the corners of each cube's straight pieces, which end at any `tops`."""
        chords = self.chords()
        pieces = (_UNIT + np.arange(chords)[:, None, None] * (0, 1, 0)) / (1, chords, 1)
        placed = self.place(cubes[:, None, None] + pieces)
        if tops is not None:
            placed[:, :, 1::2, 2] = tops[:, None, None]
        return placed

    def outline(self, shape: ArrayLike) -> Floats:
        """`[lines, 2, 3]`: the edges of a grid of `shape` cubes."""
        far = np.asarray(shape, np.float64)
        lines = []
        for start, end in EDGES:
            count = self.chords(far[1]) if end - start == 2 else 1
            stops = self.place(np.linspace(_UNIT[start] * far, _UNIT[end] * far, count + 1))
            lines.append(np.stack([stops[:-1], stops[1:]], axis=1))
        return np.concatenate(lines)


def bounds(lines: Floats) -> Box:
    return np.array([lines.min(axis=(0, 1)), lines.max(axis=(0, 1))])
