"""The cells that a beam crosses: the rule, and the reference that every kernel must equal.

1. Sensor and point are measured in cells as `Lattice.cells` measures a point, and rounded down to a tick,
   1/65536 of a cell. That leaves each in its cell. Everything after it is exact.
2. A beam crosses the cell of every point of the straight line between the two, both ends included. A
   border belongs to the cell above it, as it does for points.
3. A beam over 2**29 cells long on some axis is first cut to that length, rounding away from the sensor.
4. A point that is not finite has no beam.

A cell that holds a point becomes occupied. An unknown cell that a beam crosses becomes free. A beam that was
cut short ends in no point.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Beams
from voxcli.grid import Lattice
from voxcli.voxels import Dropped

UNKNOWN, FREE, OCCUPIED = 0, 1, 2

TICK_BITS = 16
TICKS = 1 << TICK_BITS
# In cells. No grid is longer, and no sensor farther from its corner, so a beam that is cut ends outside.
REACH = 2**27
_LONGEST_BEAM = 2.0**45
_CROSSINGS_AT_ONCE = 1 << 16

Ints = NDArray[np.int64]


def in_ticks(xyz: NDArray[Any], lattice: Lattice) -> NDArray[np.float64]:
    """Whole numbers, from the grid's lowest corner."""
    anchor, size = (np.array(triple, lattice.dtype) for triple in (lattice.anchor, lattice.size))
    with np.errstate(all="ignore"):
        xyz = xyz.astype(lattice.dtype, copy=False)
        cells = ((xyz - anchor) / size).astype(np.float64)
        cells = np.where(np.isinf(cells), (xyz.astype(np.float64) - anchor) / size, cells)
        return np.floor(cells.clip(-1e300, 1e300) * TICKS) - np.array(lattice.offset, np.float64) * TICKS


def cells_near(xyz: NDArray[Any], lattice: Lattice) -> Ints:
    """Of finite points. One outside the grid gets a cell outside on the same side, which may be nearer."""
    return in_ticks(xyz, lattice).clip(-1, REACH * TICKS).astype(np.int64) >> TICK_BITS


def trace(beams: Beams, lattice: Lattice, state: NDArray[np.uint8]) -> Dropped:
    finite = np.isfinite(beams.xyz).all(axis=1)
    xyz = beams.xyz[finite]
    sensors = beams.sensors[np.zeros(len(xyz), int) if beams.which is None else beams.which[finite]]
    for cells in _crossed(sensors, _ways(sensors, in_ticks(xyz, lattice)), lattice.shape):
        x, y, z = cells[((cells >= 0) & (cells < lattice.shape)).all(axis=1)].T
        state[z, y, x] = np.maximum(state[z, y, x], FREE)
    if not beams.hits:
        return Dropped(len(finite) - len(xyz), len(xyz))
    ends = lattice.cells(xyz)
    x, y, z = ends[ends[:, 0] >= 0].T
    state[z, y, x] = OCCUPIED
    return Dropped(len(finite) - len(xyz), len(xyz) - len(x))


def _ways(sensors: Ints, points: NDArray[np.float64]) -> Ints:
    ways = points - sensors
    longest = np.abs(ways).max(axis=1, keepdims=True)
    cut = np.ceil(np.abs(ways) * (_LONGEST_BEAM / np.maximum(longest, _LONGEST_BEAM)))
    return np.copysign(cut, ways).astype(np.int64)


def _crossed(sensors: Ints, ways: Ints, shape: tuple[int, ...]) -> Iterator[Ints]:
    """Each beam's first cell, then its cell after each border that takes it into one of the grid's layers."""
    firsts, lasts = sensors >> TICK_BITS, (sensors + ways) >> TICK_BITS
    yield firsts
    for axis, layers in enumerate(shape):
        first, last, down = firsts[:, axis], lasts[:, axis], ways[:, axis] < 0
        lowest = np.where(down, last, first + 1).clip(0, None)
        highest = np.where(down, first - 1, last).clip(None, layers - 1)
        counts = (highest - lowest + 1).clip(0, None)
        ends, total = np.cumsum(counts), int(counts.sum())
        for start in range(0, total, _CROSSINGS_AT_ONCE):
            crossing = np.arange(start, min(start + _CROSSINGS_AT_ONCE, total))
            beam = np.searchsorted(ends, crossing, side="right")
            layer = highest[beam] + 1 - (ends[beam] - crossing)
            sensor, way = sensors[beam], ways[beam]
            distance = np.abs((layer + down[beam]) * TICKS - sensor[:, axis])
            moved, exact = _scaled(way, distance[:, None], np.abs(way[:, axis, None]))
            # Going down, the beam is in the new layer only just after the border.
            yield (sensor + moved - (down[beam, None] & exact & (way < 0))) >> TICK_BITS


def _scaled(a: Ints, b: Ints, divisor: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    """`a * b // divisor`, and whether it is exact. The products wrap around, but their difference fits."""
    estimate = (a.astype(np.float64) * b / divisor).astype(np.int64)
    correction, rest = np.divmod(a * b - estimate * divisor, divisor)
    return estimate + correction, rest == 0
