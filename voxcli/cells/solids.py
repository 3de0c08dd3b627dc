"""The cells inside a mesh: those that its surface encloses, and those that it winds around.

Enclosure needs no orientation, so flipped and doubled triangles do it no harm, but it leaks through any
hole of a cell's width. The winding number closes those holes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cells.harmonic import HarmonicRegion
from voxcli.cells.meshes import PlacedMesh, require_room_for
from voxcli.cells.sides import facing_outward
from voxcli.cells.spaces import KeyedBox, Keys
from voxcli.support.machine import require_memory

_A_HALF = 0.5 + 1e-9  # a centre in the plane of a flat hole has exactly a half, but for rounding
_MOST_CELLS_BEYOND = 512**3  # of a mesh that sticks out of the range, for all of it to be looked at
_BYTES_A_ROW = 160
FILLED_CELL_BYTES = 32  # besides its features


class Runs(NamedTuple):
    """Of cells along x."""

    firsts: NDArray[np.int64]  # [3, R]
    lengths: NDArray[np.int64]


class Solid:
    def __init__(self, mesh: PlacedMesh, source: str) -> None:
        """The mesh must have a triangle that is finite."""
        self._triangles, self._shape, self._source = mesh.triangles, np.array(mesh.lattice.shape), source
        self._low, last = np.floor(mesh.ends).astype(np.int64)
        self._high = last + 1
        self._is_cut = (self._low < 0).any() or (self._high > self._shape).any()
        # Angles are those of space, in which cells need not be cubes.
        self._stretch = np.array(mesh.lattice.size)[:, None] / min(mesh.lattice.size)
        self._centre = (self._low + self._high)[:, None] / 2
        with np.errstate(over="ignore"):  # a vertex that no triangle uses may lie anywhere
            self._axes = (mesh.triangles.axes - self._centre) * self._stretch
        self._box, self._holds_all = self._cells_to_look_at()
        centred = mesh.triangles.like(self._axes, mesh.triangles.corners)
        self._outward = facing_outward(centred, self._holds_all, source)
        if not self._is_cut:  # by a cautious guess, to refuse a hopeless job at once
            cells = min(self._outward.volume / self._stretch.prod(), self._shape.prod())
            require_room_for(int(cells / 2), FILLED_CELL_BYTES, source, "solid")

    @property
    def has_room_inside(self) -> bool:
        """Whether it is all in the grid, and not so flat there that it plainly has no inside."""
        return not self._is_cut and bool((self._high - self._low > 2).all())

    def interior(self, surface: NDArray[Any]) -> Runs:
        """The cells of the grid that are inside and not among the `surface`, whose `[3, M]` cells ascend."""
        box, holds_all = self._box, self._holds_all
        if not box.shape.all():
            return Runs(np.empty((3, 0), np.int64), np.empty(0, np.int64))
        rows = math.prod(box.shape[1:].tolist())
        require_memory(_BYTES_A_ROW * rows, f"{self._source}: filling it", "use larger voxels")
        blocked = box.keys(surface)
        if self._is_cut and holds_all:
            blocked = np.union1d(blocked, self._surface_beyond_the_grid(box))
        spaces = box.spaces(blocked)
        is_inside = ~box.reaches_the_outside(spaces)
        starts, lengths = spaces.starts[is_inside], spaces.lengths[is_inside]
        # A closed part winds around nothing that it does not enclose.
        if (winding := self._outward.is_open | (not holds_all)).any():
            wound = HarmonicRegion(box, blocked, (starts, lengths), self._winding_test(box, winding)).runs()
            starts, lengths = np.concatenate([(starts, lengths), wound], axis=1)
        firsts = box.cells(starts)
        stops = np.minimum(firsts[0] + lengths, self._shape[0])
        firsts[0] = np.maximum(firsts[0], 0)
        is_kept = KeyedBox(0 * self._shape, self._shape).holds(firsts) & (stops > firsts[0])
        return Runs(firsts[:, is_kept], (stops - firsts[0])[is_kept])

    def _cells_to_look_at(self) -> tuple[KeyedBox, bool]:
        """With whether the whole mesh is among them. None beyond its box is inside."""
        low, high = self._low.clip(0, self._shape), self._high.clip(0, self._shape)
        most = max(_MOST_CELLS_BEYOND, 2 * math.prod((high - low).tolist()))
        sides = (self._high - self._low).tolist()
        if holds_all := math.prod(sides) <= most and max(sides) < 2**24:
            low, high = self._low, self._high
        return KeyedBox(low, high - low), holds_all

    def _surface_beyond_the_grid(self, box: KeyedBox) -> Keys:
        shifted = self._triangles.like(self._triangles.axes - box.corner[:, None], self._triangles.corners)
        shape = box.shape.tolist()
        pieces = shifted.pieces(shape, shifted.expected_pieces(shape))
        cells = pieces["cell"].T.astype(np.int64) + box.corner[:, None]
        return box.keys(cells[:, ~KeyedBox(0 * self._shape, self._shape).holds(cells)])

    def _winding_test(self, box: KeyedBox, chosen: NDArray[np.bool_]) -> Callable[[Keys], NDArray[np.bool_]]:
        triangles = self._triangles.like(self._axes, self._outward.corners[chosen])

        def test(keys: Keys) -> NDArray[np.bool_]:
            centres = (box.cells(keys) + 0.5 - self._centre) * self._stretch
            return triangles.winds_around(centres.T.copy(), _A_HALF)

        return test
