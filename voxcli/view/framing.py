"""Which part of space a picture shows, and the round numbers along its axes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Two rows: the lowest and the highest x, y, z.
Box = NDArray[np.float64]

# Pairs of `corners` that differ along one axis.
EDGES = [(corner, corner | bit) for bit in (4, 2, 1) for corner in range(8) if not corner & bit]

_SAMPLE = 20_000
_FEWEST_TO_JUDGE = 8
# Context such as the grid's box is left out where it would shrink the subject by more than this.
_MOST_SHRINKING = 20


def corners(box: Box) -> NDArray[np.float64]:
    """The eight corners. Bits 4, 2 and 1 of a corner's number are set where its x, y and z are high."""
    return np.array(list(itertools.product(*box.T)))


def span(box: Box) -> float:
    return float((box[1] - box[0]).max())


def union(*boxes: Box) -> Box:
    return np.array([np.min(boxes, axis=(0, 1)), np.max(boxes, axis=(0, 1))])


def widened(subject: Box, context: Box) -> Box:
    both = union(subject, context)
    return both if span(both) <= _MOST_SHRINKING * span(subject) else subject


def sample(values: NDArray[Any], most: int = _SAMPLE) -> NDArray[Any]:
    return values[:: len(values) // most + 1]


def without_strays(xyz: NDArray[Any], near: float = 0.0) -> tuple[Box, int]:
    """The bounding box of the points without outliers, and the number of outliers.

    There must be at least one point. A point within `near` of the bulk is never an outlier.
    """
    axes = np.ascontiguousarray(xyz.T, np.float64)
    if len(xyz) >= _FEWEST_TO_JUDGE:
        ranked = np.sort(sample(axes.T), axis=0)
        trimmed = math.ceil(len(ranked) / 50)
        bulk = ranked[[trimmed, -1 - trimmed]]
        reach = max(span(bulk) * 1.5, near)
        inside = ((axes >= bulk[0, :, None] - reach) & (axes <= bulk[1, :, None] + reach)).all(axis=0)
        if not inside.all():
            axes = axes[:, inside]
    return np.array([axes.min(axis=1), axes.max(axis=1)]), len(xyz) - axes.shape[1]


def close_up(xyz: NDArray[Any], whole: Box, near: float) -> Box:
    """The part of `whole` that holds nearly all the points, if it is much smaller, as in a lidar scan."""
    ranked = np.sort(sample(xyz), axis=0)
    trimmed = len(ranked) // 50
    core = ranked[[trimmed, -1 - trimmed]]
    margin = max(span(core) / 12, near)
    core = np.clip(core + np.array([[-margin], [margin]]), whole[0], whole[1])
    return core if span(core) < 0.8 * span(whole) else whole


def round_numbers(lowest: float) -> Iterator[float]:
    """1, 2 and 5 times the powers of ten, from `lowest` upwards."""
    for power in itertools.count(math.floor(math.log10(lowest))):
        yield from (number for digit in "125" if (number := float(f"{digit}e{power}")) >= lowest)


def ticks(low: float, high: float, least_step: float) -> list[float]:
    step = next(round_numbers(least_step))
    return [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]


def format_tick(value: float) -> str:
    return f"{value + 0.0:.12g}"
