"""Which part of space a picture shows, and the round numbers along its axes."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.support.extents import Box, round_numbers, sample, span

# Pairs of `corners` that differ along one axis.
EDGES = [(corner, corner | bit) for bit in (4, 2, 1) for corner in range(8) if not corner & bit]

# Context such as the grid's box is left out where it would shrink the subject by more than this.
_MOST_SHRINKING = 20


def corners(box: Box) -> NDArray[np.float64]:
    """The eight corners. Bits 4, 2 and 1 of a corner's number are set where its x, y and z are high."""
    return np.array(list(itertools.product(*box.T)))


def union(*boxes: Box) -> Box:
    return np.array([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


def widened(subject: Box, context: Box) -> Box:
    both = union(subject, context)
    return both if span(both) <= _MOST_SHRINKING * span(subject) else subject


def close_up(xyz: NDArray[Any], whole: Box, near: float) -> Box:
    """The part of `whole` that holds nearly all the points, if it is much smaller, as in a lidar scan."""
    ranked = np.sort(sample(xyz), axis=0)
    trimmed = len(ranked) // 50
    core = ranked[[trimmed, -1 - trimmed]]
    margin = max(span(core) / 12, near)
    core = np.clip(core + np.array([[-margin], [margin]]), whole[0], whole[1])
    return core if span(core) < 0.8 * span(whole) else whole


def ticks(low: float, high: float, least_step: float) -> list[float]:
    step = next(round_numbers(least_step))
    return [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]


def format_tick(value: float) -> str:
    return f"{value + 0.0:.12g}"
