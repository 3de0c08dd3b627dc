"""Telling a planar file, which has every x, then every y and so on, from one of rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.io.bin.periods import Periods
from voxcli.io.source import Source

_FEWEST, _MOST = 48, 1024  # values that are compared on each side of a place where a plane may end
_MOST_PLANE_VALUES = 1 << 16
# Where the plane of z may start or end, among three to six. The middle is left out, since any two clouds of
# one size would meet there.
_PLANE_ENDS = ((1, 3), (2, 3), (3, 4), (2, 5), (3, 5))


def is_planar(source: Source, periods: Periods) -> bool:
    """`periods` has a sample of the file."""
    values, total = periods.values, periods.total
    rises, falls = values[:, 1:] >= values[:, :-1], values[:, 1:] <= values[:, :-1]
    if total < 8 * _FEWEST or rises.all() or falls.all():  # as from arange
        return False
    period = periods.better_width or (periods.width if periods.is_distinct else None)
    if period is not None and not periods.windows_differ(period):
        return False
    ends = [total // planes * before for before, planes in _PLANE_ENDS if total % planes == 0]
    return _is_smooth(values) or any(_changes_at(source, end) for end in ends) or is_oxford(source)


def _run(source: Source, start: int, count: int) -> NDArray[Any]:
    return np.frombuffer(source.read_at(4 * start, 4 * count), "<f4")


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """From 0 to 1. Equal values share the middle of their ranks."""
    ascending = np.sort(values, axis=None)
    return (ascending.searchsorted(values) + ascending.searchsorted(values, "right")) / (2 * values.size)


def _is_smooth(values: NDArray[Any]) -> bool:
    """Whether each value is like the next, as in a scan's plane. In a row, the next is another column's."""
    steps = np.abs(np.diff(_ranks(values)))
    return bool(np.count_nonzero(steps) > steps.size / 4 and steps.mean() < 0.04)


def _changes_at(source: Source, place: int) -> bool:
    """Whether the values' level or spread changes at that very place, by far more than chance would."""
    if (total := source.size // 4) < 25 * _FEWEST:
        return False
    count = min(max(total // 40, _FEWEST), _MOST)
    shift = count // 4
    values = _run(source, place - count - shift, 2 * (count + shift))
    if not np.isfinite(values).all():
        return False
    levels = _ranks(values)
    repeats = len(values) / len(np.unique(levels))  # which are no new evidence
    least = min(max(5.5 * math.sqrt(repeats / (6 * count)), 0.1), 0.4)
    for ranks in (levels, _ranks(np.abs(levels - 0.5))):
        sums = np.concatenate([[0], ranks.cumsum()])
        middles = count + shift * np.arange(3)
        early, here, late = np.abs(sums[middles + count] - 2 * sums[middles] + sums[middles - count]) / count
        if here > max(early, late, least):
            return True
    return False


def is_oxford(source: Source) -> bool:
    """Whether exactly the last quarter could be intensities."""
    points, spare = divmod(source.size, 16)
    if spare:
        return False
    heights, last = _run(source, 3 * points - _FEWEST, 2 * _FEWEST).reshape(2, -1)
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
    last = _run(source, 3 * points, min(points, _MOST_PLANE_VALUES))
    return bool((last >= 0).all() and (is_larger or any(is_of_kind(last).all() for is_of_kind in changed)))
