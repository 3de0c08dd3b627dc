"""The box that holds the bulk of some points, and round numbers to measure it by."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Two rows: the lowest and the highest x, y, z.
Box = NDArray[np.float64]

_SAMPLE = 20_000
_FEWEST_TO_JUDGE = 8


def span(box: Box) -> float:
    return float((box[1] - box[0]).max())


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


def round_numbers(lowest: float) -> Iterator[float]:
    """1, 2 and 5 times the powers of ten, from `lowest` upwards."""
    for power in itertools.count(math.floor(math.log10(lowest))):
        yield from (number for digit in "125" if (number := float(f"{digit}e{power}")) >= lowest)
