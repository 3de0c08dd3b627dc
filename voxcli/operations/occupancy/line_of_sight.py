"""Telling a merged map from one scan by its points alone, for files that do not say which they are.

A sensor sees one surface in each direction, so points that are neighbours in direction are mostly at like
ranges. Seen from any one place, a map has surfaces behind each other.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud

# Sparser points are too far apart in direction to show anything.
_FEWEST_POINTS = 10_000
# A scan's share falls as the sample grows, so most are cleared by the first.
_SAMPLE_SIZES = (4_000, 32_000, 256_000)
_FEWEST_CELLS, _FEWEST_JUMPS, _FEWEST_LAYERS = 1_000, 30, 3
_CELLS_IN_THE_MEDIAN_RANGE = 40
_OTHER_RANGE = 0.2  # as the logarithm of a ratio
# Of neighbours, those at another range. Street scans have up to 0.24, even thinned, and a room's map 0.37.
_MOST_IN_A_SCAN = 0.32
_WIDEST_FIRING_STEP = np.radians(0.75)  # a little over that of 512 columns
_STEPS_A_RADIAN = 2**14 / (2 * np.pi)  # 0.02 degrees, within which the returns of one beam lie


def is_layered(cloud: Cloud) -> bool:
    """Whether so many points lie behind others that no sensor at 0,0,0 can have seen them."""
    if len(cloud) < _FEWEST_POINTS or _is_in_firing_order(cloud):
        return False
    for size in _SAMPLE_SIZES:
        is_whole = size >= len(cloud)
        sample = cloud if is_whole else cloud.take(np.random.default_rng(0).integers(len(cloud), size=size))
        ranges = _ranges_by_direction(sample.table(XYZ, np.float64))
        if np.count_nonzero(np.abs(np.diff(np.log(ranges))) > _OTHER_RANGE) <= _MOST_IN_A_SCAN * len(ranges):
            return False
        if is_whole:
            break
    return len(ranges) >= _FEWEST_CELLS


def is_sorted_by_height(cloud: Cloud) -> bool:
    """Whether the rows ascend in z but for a voxel's height, as a thinned cloud's do, and no raw scan's."""
    if len(cloud) < _FEWEST_CELLS:
        return False
    z = cloud.take(_spaced_rows(cloud)).table(XYZ[2:], np.float64)[:, 0]
    z = z[np.isfinite(z)]
    return len(z) > 0 and bool(_FEWEST_LAYERS * (np.maximum.accumulate(z) - z).max() < np.ptp(z))


def _spaced_rows(cloud: Cloud) -> NDArray[np.intp]:
    """Never the last one. An odd step does not keep to one beam."""
    return np.arange(0, len(cloud) - 1, len(cloud) // _SAMPLE_SIZES[0] | 1)


def _is_in_firing_order(cloud: Cloud) -> bool:
    """Foliage has layers too. But from row to row a scan hardly turns, even where its range jumps."""
    firsts = _spaced_rows(cloud)
    with np.errstate(all="ignore"):
        here, there = (cloud.take(rows).table(XYZ[:2], np.float64) @ [1, 1j] for rows in (firsts, firsts + 1))
        ratios = np.log(there / here)  # of the ranges, and as its imaginary part the turn
    turns = np.abs(ratios.imag[np.isfinite(ratios) & (np.abs(ratios.real) > _OTHER_RANGE)])
    return len(turns) >= _FEWEST_JUMPS and bool(np.median(turns) < _WIDEST_FIRING_STEP)


def _ranges_by_direction(xyz: NDArray[np.float64]) -> NDArray[np.float64]:
    """At most one for each direction and cell, along a Z-order curve, which keeps neighbours together."""
    with np.errstate(all="ignore"):
        ranges = np.sqrt(np.einsum("ij,ij->i", xyz, xyz))
    returned = np.flatnonzero(np.isfinite(ranges) & (ranges > 0))
    x, y, z = xyz.take(returned, 0).T
    azimuth, elevation = np.arctan2(y, x) + np.pi, np.arctan2(np.hypot(x, y), z)
    _, firsts = np.unique(_spread_bits(azimuth) | _spread_bits(elevation) << 1, return_index=True)
    if not len(rows := returned[firsts]):
        return ranges[rows]
    # A map's dense patches around its sensors would otherwise outvote all the rest.
    cells = np.floor(xyz[rows] / np.median(ranges[rows]) * _CELLS_IN_THE_MEDIAN_RANGE).clip(-(2**16), 2**16)
    _, firsts = np.unique(cells @ [1, 2**17, 2**34], return_index=True)
    return ranges[rows[np.sort(firsts)]]


def _spread_bits(angles: NDArray[Any]) -> NDArray[np.uint32]:
    """The angles in whole steps, with a 0 between each two bits."""
    steps = (angles * _STEPS_A_RADIAN).astype(np.uint32)
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        steps = (steps | steps << shift) & mask
    return steps
