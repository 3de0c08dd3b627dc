"""Finding the voxel size that leaves a given number of points."""

from __future__ import annotations

import math
from collections.abc import Callable

TOLERANCE = 0.02
_TRIES = 60


def find_size(count: Callable[[float], int], target: int, most: int, extent: float) -> float:
    """The size whose `count` comes closest to `target`. It falls as the size grows, but in jumps."""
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
