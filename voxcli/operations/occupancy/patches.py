"""Tracing beams into bricks, through small dense patches of the grid that together hold them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, Beams
from voxcli.backends.beams import TICKS, in_ticks
from voxcli.grid import Lattice
from voxcli.operations.occupancy.bricks import SIDE, Bricks, Ints
from voxcli.operations.occupancy.cell_box import CellBox
from voxcli.support.arrays import take

_MOST_VOXELS, _VOXELS_A_BEAM, _LEAST_VOXELS = 24 << 20, 2000, 1 << 18

Floats = NDArray[np.float64]


def most_voxels(beams: int) -> int:
    """Of a dense box that is worth clearing and reading for so many beams. One stray beam gets small ones."""
    return min(_MOST_VOXELS, max(_LEAST_VOXELS, _VOXELS_A_BEAM * beams))


def trace_patches(
    bricks: Bricks,
    beams: Beams,
    boxes: Iterable[CellBox],
    lattice: Lattice,
    backend: Backend,
    threads: int | None,
) -> None:
    """Marks only the cells within the `boxes`."""
    xyz, sensors, which, _ = beams
    rows = np.flatnonzero(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))
    starts = np.ascontiguousarray(sensors.T / TICKS)
    starts = starts if which is None else starts[:, which[rows]]
    ends = np.ascontiguousarray(in_ticks(take(xyz, rows), lattice).T) / TICKS
    for box in boxes:
        for patch, own in _patches(np.broadcast_to(starts, ends.shape), ends, rows, box, bricks.lead):
            state = np.zeros(patch.shape[::-1], np.uint8)
            backend.trace_beams(patch.beams_in(beams.take(own)), patch.lattice_in(lattice), state, threads)
            bricks.add(state, patch.low)


def _patches(
    starts: Floats, ends: Floats, rows: Ints, box: CellBox, lead: Ints
) -> Iterator[tuple[CellBox, Ints]]:
    """Parts of the box, each with the `rows` of the beams that may cross it.

    `starts` and `ends` are `[3, beams]`, in cells. A part ends on bricks wherever the box allows.
    """
    # A cell to spare covers any rounding.
    near, lowest, highest = _clipped(starts, ends, box.low - 1, box.high + 1)
    if not near.any():
        return
    crossed = CellBox(np.floor(lowest).astype(np.int64) - 1, np.floor(highest).astype(np.int64) + 2)
    box = box.within(crossed.on_bricks(lead))
    if not near.all():
        starts, ends, rows = starts[:, near], ends[:, near], rows[near]
    if box.voxels > most_voxels(len(rows)):
        axis = int(box.shape.argmax())
        middle = ((box.low + box.high) // 2 + lead) // SIDE * SIDE - lead
        for half in box.split(axis, middle[axis]):
            yield from _patches(starts, ends, rows, half, lead)
    elif box.voxels:
        yield box, rows


def _clipped(starts: Floats, ends: Floats, low: Ints, high: Ints) -> tuple[NDArray[np.bool_], Floats, Floats]:
    """Which beams meet a box, and the bounds of their parts within it."""
    lowest, highest = (
        end(end.reduce(starts, 1, initial=initial), end.reduce(ends, 1, initial=initial))
        for end, initial in ((np.minimum, np.inf), (np.maximum, -np.inf))
    )
    if (lowest >= low).all() and (highest <= high).all():
        return np.ones(ends.shape[1], bool), lowest, highest
    ways = ends - starts
    ways[ways == 0] = 1e-9  # cells, which is far less than a tick
    at_low, at_high = (low[:, None] - starts) / ways, (high[:, None] - starts) / ways
    enters = np.minimum(at_low, at_high).max(axis=0, initial=0)
    leaves = np.maximum(at_low, at_high).min(axis=0, initial=1)
    near = enters <= leaves
    parts = np.hstack([(starts + ways * share)[:, near] for share in (enters.clip(0, 1), leaves.clip(0, 1))])
    return near, parts.min(axis=1, initial=np.inf), parts.max(axis=1, initial=-np.inf)
