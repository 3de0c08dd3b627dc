"""Telling from a sample whether headerless values have the number of columns that they are read with.

Values in one column resemble each other: neighbours in a scan do closely, and even shuffled points share
their column's range. So the true width is the period that best predicts a value from its position. This is an
analysis of variance on ranks, which no outlier or unit can sway. It objects only to clear evidence: where all
columns are alike, as in a uniform random cloud, any width passes.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

WINDOW = 240  # consecutive values
_WIDTHS = range(3, 17)


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """The number of smaller values for each value. Searching in sorted order is three times as fast."""
    order, ranks = values.argsort(), np.empty(len(values))
    ascending = values[order]
    ranks[order] = ascending.searchsorted(ascending)
    return ranks


@functools.lru_cache(maxsize=64)
def _positions(length: int, period: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A matrix that sums a window's values by their position in the period, and how many each sum has."""
    positions = np.eye(period)[np.arange(length) % period]
    return positions, positions.sum(axis=0)


class _Sample:
    """Windows of consecutive values, ranked by value and by magnitude."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.windows, self.length = values.shape
        flat = np.concatenate([_ranks(values.ravel()), _ranks(np.abs(values).ravel())])
        self.ranks, self._squares = flat.reshape(-1, self.length), float(flat.dot(flat))
        self._scatters: dict[int, float] = {}

    def scatter(self, period: int) -> float:
        """The variance left after each window's mean for each position in the period is taken out."""
        if period not in self._scatters:
            positions, counts = _positions(self.length, period)
            sums = self.ranks.dot(positions)
            explained = float(np.vdot(sums, sums / counts))
            self._scatters[period] = max(self._squares - explained, 0.0) / (self.length - period) + 1e-6
        return self._scatters[period]

    def beats(self, period: int, other: int) -> bool:
        """Whether `period` predicts the values better than `other`, by far more than chance would."""
        gain = (self.length - period) * self.windows * math.log(self.scatter(other) / self.scatter(period))
        return gain > 24 + 5 * math.sqrt(2 * self.windows * period)

    def explains_all(self, period: int, width: int) -> bool:
        """Whether `period` explains the values without the help of `width`.

        It does not for rows of `width` that repeat every `period` rows, as a lattice or a lidar's beams do.
        """
        both = math.lcm(period, width)
        if self.length < 2 * both:
            return self.scatter(period) < self.scatter(width) / 3
        return self.scatter(period) - self.scatter(both) < (self.scatter(width) - self.scatter(period)) / 2

    def rows_alternate(self, width: int, period: int) -> bool:
        """Whether every one of `width` columns is really several unlike columns taking turns."""
        ranks = self.ranks[:, : self.length // period * period].reshape(
            len(self.ranks), -1, period // width, width
        )
        within, overall = ranks.var(axis=1).mean(axis=(0, 1)), ranks.var(axis=(1, 2)).mean(axis=0)
        # A few points repeated over and over alternate too.
        varied = len(np.unique(ranks[: self.windows, :, 0, :3])) > 3 * self.windows
        return varied and bool((within < 0.85 * overall).all())


def better_width(values: NDArray[Any], width: int, total: int) -> int | None:
    """The true number of columns if it is clearly not `width`, and otherwise None.

    `values` is a `[windows, length]` sample of the file's `total` values.
    """
    length = values.shape[1]
    if length < 2 * width:
        return None
    sample = _Sample(values)
    # Read at a wrong width, columns repeat with a period that divides the width. Mostly they plainly do not.
    distinct = all(sample.beats(width, part) for part in range(1, width) if width % part == 0)
    best = None
    for period in _WIDTHS:
        if period == width or 3 * period > length or (total % period and length < WINDOW):
            continue
        if period % width == 0:
            fits = sample.beats(period, width) and sample.rows_alternate(width, period)
        elif distinct:
            continue
        elif width % period == 0:
            fits = sample.beats(period, 1) and sample.scatter(period) < 1.02 * sample.scatter(width)
        else:
            fits = sample.beats(period, width) and sample.explains_all(period, width)
        if fits and (best is None or sample.beats(period, best)):
            best = period
    return best


def holds_float32(values: NDArray[Any], width: int) -> bool:
    """Whether the values are plausible as float32. Halves of float64 values give many huge coordinates."""
    if np.abs(values).max(initial=0) < 2.0**50:  # as in nearly every file
        return True
    rows = values[:, : values.shape[1] // width * width].reshape(-1, width)
    exponents = rows[:, :3].view(np.uint32) >> 23 & 0xFF
    absurd = np.count_nonzero((exponents > 127 + 50) & (exponents < 254))
    return len(rows) < 32 or bool(absurd < 0.08 * exponents.size)
