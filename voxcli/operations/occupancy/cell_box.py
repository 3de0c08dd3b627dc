"""Boxes of a grid's cells."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from voxcli.backends.base import Beams
from voxcli.backends.beams import TICKS
from voxcli.grid import Lattice
from voxcli.operations.occupancy.bricks import SIDE, Ints


class CellBox(NamedTuple):
    """The cells from `low` up to, and not including, `high`. Both are x, y, z."""

    low: Ints
    high: Ints

    @property
    def shape(self) -> Ints:
        return self.high - self.low

    @property
    def voxels(self) -> int:
        return math.prod(self.shape.clip(0).tolist())

    def holds(self, other: CellBox) -> bool:
        return bool(((self.low <= other.low) & (other.high <= self.high)).all())

    def within(self, other: CellBox) -> CellBox:
        return CellBox(np.maximum(self.low, other.low), np.minimum(self.high, other.high))

    def around(self, cells: Ints) -> CellBox:
        """A part of this box that has all its cells on any line between two of the `cells`."""
        low, last = (end(cells, axis=0).clip(self.low, self.high - 1) for end in (np.min, np.max))
        return CellBox(low, last + 1)

    def on_bricks(self, lead: Ints) -> CellBox:
        """Widened to the ends of bricks, of which the first starts `lead` cells before cell 0."""
        return CellBox(self.low - (self.low + lead) % SIDE, self.high + -(self.high + lead) % SIDE)

    def split(self, axis: int, place: int) -> tuple[CellBox, CellBox]:
        """The cells before `place` on an axis, and the others."""
        cut, is_axis = np.clip(place, self.low, self.high), np.arange(3) == axis
        before = CellBox(self.low, np.where(is_axis, cut, self.high))
        return before, CellBox(np.where(is_axis, cut, self.low), self.high)

    def without(self, other: CellBox) -> Iterator[CellBox]:
        """Up to six boxes, which share no cell."""
        rest = self
        for axis in range(3):
            before, rest = rest.split(axis, other.low[axis])
            rest, after = rest.split(axis, other.high[axis])
            yield from (part for part in (before, after) if part.voxels)

    def lattice_in(self, lattice: Lattice) -> Lattice:
        offset = tuple(start + more for start, more in zip(lattice.offset, self.low.tolist(), strict=True))
        return dataclasses.replace(lattice, offset=offset, shape=tuple(self.shape.tolist()))

    def beams_in(self, beams: Beams) -> Beams:
        """With their sensors measured from this box's corner."""
        return beams._replace(sensors=beams.sensors - self.low * TICKS)
