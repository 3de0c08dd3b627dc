"""Finding the voxel size that leaves a given number of points."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from voxcli.backends import Backend
from voxcli.cells.lattices import bounds_of
from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.grid import Grid
from voxcli.operations.downsample.cells import downsampling_lattice, places_in_range
from voxcli.request import Request
from voxcli.support.timing import UNTIMED
from voxcli.warning import UsageWarning, Warnings

TOLERANCE = 0.02
_TRIES = 60


def grid_for_target(cloud: Cloud, target: int, request: Request, backend: Backend) -> Grid:
    """A grid of cubic voxels, with the request's range or origin, that leaves about `target` points."""
    box, origin, bounds = request.grid.range, request.grid.origin, bounds_of(cloud, request, backend)
    if bounds is None:
        return request.grid
    low, high = (box[:3], box[3:]) if box else bounds
    edges = np.subtract(high, low)
    largest = 1.9 * edges.min() if box else np.inf  # beyond it a box has no cell
    xyz = dataclasses.replace(
        cloud, fields=Columns(cloud.table(XYZ, np.float64 if cloud.precise else np.float32), XYZ)
    )

    def grid(size: float) -> Grid:
        return Grid(min(size, largest), box, origin)

    def count(size: float) -> int:
        counting = request.reset(frozenset(request.steps)).replace(
            grid=grid(size), point_map=False, features=()
        )
        lattice, _ = downsampling_lattice(xyz, counting, bounds)
        table = places_in_range(xyz, lattice, request, backend)
        counts = backend.group(table, lattice, counting, UNTIMED).counts
        return int((counts >= request.min_points).sum())

    return grid(find_size(count, target, len(cloud), float(edges.max()) or 1.0))


def target_warnings(request: Request, found: int) -> Warnings:
    if (target := request.target_points) and abs(found - target) > TOLERANCE * target:
        cause = f"no voxel size found gives {target:,} points, and the closest gives {found:,}"
        return (UsageWarning("target-missed", cause),)
    return ()


def find_size(count: Callable[[float], int], target: int, most: int, extent: float) -> float:
    """Search for the voxel size whose `count` is closest to `target`.

    The count falls in jumps as size grows.
    """
    smallest, largest = extent / 2**24, extent * 4
    size = extent / math.sqrt(target)
    small, large = 0.0, math.inf  # the sizes known to give too many points and too few
    misses: dict[float, float] = {}
    for attempt in range(_TRIES):
        size = float(f"{min(max(size, smallest), largest):.5g}")  # short enough to type again
        if size in misses:  # the count jumps over the target here; nearby sizes may still meet it
            size = float(f"{size * (1 + 0.002 * attempt * (-1) ** attempt):.5g}")
        found = count(size)
        misses[size] = abs(found - target) / target
        if misses[size] <= TOLERANCE / 2 or found == most < target or (size <= smallest and found < target):
            break
        small, large = (size, large) if found > target else (small, size)
        # Scans are surfaces, whose count goes with the size to the power of -2.
        size *= math.sqrt(max(found, 0.5) / target)
        if not small or large == math.inf:
            size *= 1.3 ** (attempt if small else -attempt)
        elif attempt % 2 or not small < size < large:
            size = math.sqrt(small * large)
    return min(misses, key=misses.__getitem__)
