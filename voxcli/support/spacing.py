"""How far apart points lie, and the voxel size that suits them."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from voxcli.support.extents import Box, round_numbers, span, without_strays

SIZING_POINTS = 500_000  # are enough to choose a voxel size
# About how many cells a chosen voxel size puts along the cloud's longest side.
_FEWEST_CELLS, _MOST_CELLS = 25, 1000
_PROBES, _MOST_SORTED, _SLICES = 501, 2_000_000, 16
# No wall or lattice lies at right angles to this direction.
_OBLIQUE = np.array([0.8, 0.48, 0.36])


def suited_size(xyz: NDArray[np.float64]) -> float:
    """The smallest round size at which voxels average two of these finite points, so surfaces look closed."""
    bulk = without_strays(xyz)[0] if len(xyz) else np.zeros((2, 3))
    if not span(bulk):
        return 1.0
    for size in round_numbers(span(bulk) / _MOST_CELLS):
        x, y, z = np.clip((xyz - bulk[0]) / size, 0, _MOST_CELLS).astype(np.int32).T
        voxels = 1 + np.count_nonzero(np.diff(np.sort(x << 20 | y << 10 | z)))
        if 2 * voxels <= len(xyz) or span(bulk) / size < 2 * _FEWEST_CELLS:
            break
    return size


def spacing(blocks: Iterable[NDArray[np.float64]], count: int, bulk: Box) -> float | None:
    """The median distance from a point to the nearest in another place, over some hundreds of points.

    The `blocks` have `count` finite points. Of very many, only some slices of the `bulk` are searched.
    """
    every = math.ceil(count / _MOST_SORTED)
    if every > 1 and (thickness := span(bulk) / (every * _SLICES)):
        blocks = (xyz[(xyz @ _OBLIQUE // thickness) % every == 0] for xyz in blocks)
    xyz = np.concatenate(list(blocks))
    order = (along := xyz @ _OBLIQUE).argsort()
    xyz, along = xyz[order], along[order]
    # Repeated points, such as missed returns, count once.
    is_new = np.concatenate([[True], (xyz[1:] != xyz[:-1]).any(axis=1)])[: len(xyz)]
    xyz, along = xyz[is_new], along[is_new]
    if len(xyz) < 2:
        return None
    probes = np.linspace(0, len(xyz) - 1, min(_PROBES, len(xyz))).astype(np.intp)
    return float(np.median([_nearest(xyz, along, place) for place in probes]))


def _nearest(xyz: NDArray[np.float64], along: NDArray[np.float64], place: int) -> float:
    """The points are sorted by `along`, in which two cannot differ by more than their distance."""
    reach = 64
    while True:
        start, stop = max(place - reach, 0), min(place + reach + 1, len(xyz))
        offsets = xyz[start:stop] - xyz[place]
        squares = np.einsum("ij,ij->i", offsets, offsets)
        nearest = math.sqrt(squares.min(initial=math.inf, where=squares > 0))
        is_bounded_below = start == 0 or along[place] - along[start] >= nearest
        if is_bounded_below and (stop == len(xyz) or along[stop - 1] - along[place] >= nearest):
            return nearest
        reach *= 4
