"""Telling a planar file, which has every x, then every y and so on, from one of rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.io.bin.periods import Periods
from voxcli.io.bin.ranks import middle_ranks
from voxcli.io.bin.records import Values

PLANES = "every x, then every y and so on"
_FEWEST, _MOST = 48, 1024  # values that are compared on each side of a place where a plane may end
_MOST_PLANE_VALUES = 1 << 16
# Where the plane of z may start or end, among three to eight. The middle is left out, since any two clouds of
# one size would meet there.
_PLANE_ENDS = tuple(
    (before, planes) for planes in range(3, 9) for before in (2, 3) if planes not in (before, 2 * before)
)


def is_planar(periods: Periods) -> bool:
    """`periods` has a sample of the file."""
    values, file, total = periods.values, periods.sample.file, periods.total
    rises, falls = values[:, 1:] >= values[:, :-1], values[:, 1:] <= values[:, :-1]
    if total < 8 * _FEWEST or rises.all() or falls.all():  # as from arange
        return False
    if not periods.windows_differ(periods.better_width or (periods.width if periods.is_distinct else 1)):
        return False
    ends = [total // planes * before for before, planes in _PLANE_ENDS if total % planes == 0]
    return _is_smooth(values) or any(_changes_at(file, end) for end in ends) or is_oxford(file)


def _is_smooth(values: NDArray[Any]) -> bool:
    """Whether each value is like the next, as in a scan's plane. In a row, the next is another column's."""
    steps = np.abs(np.diff(middle_ranks(values)))
    return bool(np.count_nonzero(steps) > steps.size / 4 and steps.mean() < 0.04)


def _changes_at(file: Values, place: int) -> bool:
    """Whether the values' level or spread changes at that very place, by far more than chance would."""
    if (total := file.total) < 25 * _FEWEST:
        return False
    count = min(max(total // 40, _FEWEST), _MOST)
    shift = count // 4
    values = file.read(place - count - shift, 2 * (count + shift))
    if not np.isfinite(values).all():
        return False
    levels = middle_ranks(values)
    repeats = len(values) / len(np.unique(levels))  # which are no new evidence
    least = min(max(5.5 * math.sqrt(repeats / (6 * count)), 0.1), 0.4)
    for ranks in (levels, middle_ranks(np.abs(levels - 0.5))):
        sums = np.concatenate([[0], ranks.cumsum()])
        middles = count + shift * np.arange(3)
        early, here, late = np.abs(sums[middles + count] - 2 * sums[middles] + sums[middles - count]) / count
        if here > max(early, late, least):
            return True
    return False


def is_oxford(file: Values) -> bool:
    """Whether exactly the last quarter could be intensities."""
    points, spare = divmod(file.total, 4)
    if spare:
        return False
    heights, last = file.read(3 * points - _FEWEST, 2 * _FEWEST).reshape(2, -1)
    if not (last >= 0).all():
        return False
    kinds = (lambda run: run >= 0, lambda run: run == np.rint(run), lambda run: run <= 1)
    changed = [
        is_of_kind
        for is_of_kind in kinds
        if is_of_kind(last).all() and np.count_nonzero(~is_of_kind(heights[-16:])) >= 3
    ]
    is_larger = np.count_nonzero(last > 2 * np.abs(heights).max()) > 0.8 * _FEWEST
    if not (changed or is_larger):
        return False
    last = file.read(3 * points, min(points, _MOST_PLANE_VALUES))
    return bool((last >= 0).all() and (is_larger or any(is_of_kind(last).all() for is_of_kind in changed)))
