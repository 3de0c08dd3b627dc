"""Tracing a scan into bricks, through small dense patches of the grid that together hold all its beams."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, Beams
from voxcli.backends.beams import TICKS, in_ticks
from voxcli.grid import Lattice
from voxcli.operations.occupancy.bricks import SIDE, Bricks, Ints

# A patch is halved until it has no more voxels than this, so that one stray beam gets small ones.
_MOST_VOXELS, _VOXELS_A_BEAM, _LEAST_VOXELS = 24 << 20, 2000, 1 << 18

Floats = NDArray[np.float64]


def trace_into(
    bricks: Bricks, groups: Sequence[Beams], lattice: Lattice, backend: Backend, threads: int | None
) -> None:
    """The kernels clip a beam to a lattice exactly, so the states are those of one dense grid.

    The `groups` are of one scan, and so have the same sensors.
    """
    xyz, sensors = np.concatenate([beams.xyz for beams in groups]), groups[0].sensors
    which = None if groups[0].which is None else np.concatenate([beams.which for beams in groups])  # type: ignore[misc]
    firsts = np.cumsum([len(beams.xyz) for beams in groups[:-1]], dtype=np.intp)
    rows = np.flatnonzero(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))
    starts = np.ascontiguousarray(sensors.T / TICKS)
    starts = starts if which is None else starts[:, which[rows]]
    ends = np.ascontiguousarray(in_ticks(xyz.take(rows, 0), lattice).T) / TICKS
    whole = np.zeros(3, np.int64), np.array(lattice.shape)
    for low, high, own in _patches(np.broadcast_to(starts, ends.shape), ends, rows, *whole, bricks.lead):
        offset = tuple(start + more for start, more in zip(lattice.offset, low.tolist(), strict=True))
        patch = dataclasses.replace(lattice, offset=offset, shape=tuple((high - low).tolist()))
        state = np.zeros(patch.shape[::-1], np.uint8)
        for beams, some in zip(groups, np.split(own, own.searchsorted(firsts)), strict=True):
            part = Beams(
                xyz.take(some, 0), sensors - low * TICKS, None if which is None else which[some], beams.hits
            )
            backend.trace_beams(part, patch, state, threads)
        bricks.add(state, low)


def _patches(
    starts: Floats, ends: Floats, rows: Ints, low: Ints, high: Ints, lead: Ints
) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Boxes of cells between `low` and `high`, each with the `rows` of the beams that may cross it.

    `starts` and `ends` are `[3, beams]`, in cells. A box ends on bricks wherever the grid allows.
    """
    near, lowest, highest = _clipped(starts, ends, low - 1, high + 1)  # a cell to spare covers any rounding
    if not near.any():
        return
    low = np.maximum(low, (np.floor(lowest).astype(np.int64) - 1 + lead) // SIDE * SIDE - lead)
    high = np.minimum(high, ((np.floor(highest).astype(np.int64) + 1 + lead) // SIDE + 1) * SIDE - lead)
    if not near.all():
        starts, ends, rows = starts[:, near], ends[:, near], rows[near]
    if (high <= low).any():
        return
    if np.prod(high - low, dtype=float) <= min(_MOST_VOXELS, max(_LEAST_VOXELS, _VOXELS_A_BEAM * len(rows))):
        yield low, high, rows
        return
    axis = np.arange(3) == (high - low).argmax()
    middle = ((low + high) // 2 + lead) // SIDE * SIDE - lead
    yield from _patches(starts, ends, rows, low, np.where(axis, middle, high), lead)
    yield from _patches(starts, ends, rows, np.where(axis, middle, low), high, lead)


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
