"""Telling from a sample whether headerless values have the number of columns that they are read with.

Values in one column resemble each other: neighbours in a scan do closely, and even shuffled points share
their column's range. So the true width is the period that best predicts a value from its position. This is an
analysis of variance on ranks, which no outlier or unit can sway. It objects only to clear evidence: where all
columns are alike, as in a uniform random cloud, any width passes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli import backends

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


def ranked(values: NDArray[Any]) -> NDArray[np.float64]:
    """Windows of values ranked by value, and then the same windows by magnitude."""
    return np.concatenate([_ranks(values.ravel()), _ranks(np.abs(values).ravel())]).reshape(
        -1, values.shape[1]
    )


def unexplained(ranks: NDArray[np.float64], period: int) -> float:
    """The sum of squares left after each window's mean for each position in the period is taken out."""
    positions, counts = _positions(ranks.shape[1], period)
    sums = ranks.dot(positions)
    return float(np.vdot(ranks, ranks)) - float(np.vdot(sums, sums / counts))


class _Sample:
    """Windows of consecutive values."""

    def __init__(self, values: NDArray[Any], likely_periods: Sequence[int]) -> None:
        self._values, (self.windows, self.length) = values, values.shape
        self._unexplained: dict[int, float] = {}
        if (kernels := backends.shared("auto", None).scan_kernels) is not None:
            found = kernels.unexplained_by_periods(values, likely_periods)
            self._unexplained = dict(zip(likely_periods, found, strict=True))

    @functools.cached_property
    def ranks(self) -> NDArray[np.float64]:
        return ranked(self._values)

    def scatter(self, period: int) -> float:
        """The variance that the period leaves."""
        if period not in self._unexplained:
            self._unexplained[period] = unexplained(self.ranks, period)
        return max(self._unexplained[period], 0.0) / (self.length - period) + 1e-6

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


@functools.lru_cache(maxsize=16)
def _kin_of(width: int) -> tuple[int, ...]:
    """The periods that divide a width or that it divides. Most files of that width need no others."""
    return tuple(period for period in range(1, _WIDTHS.stop) if not (period % width and width % period))


def better_width(values: NDArray[Any], width: int, total: int) -> int | None:
    """The true number of columns if it is clearly not `width`, and otherwise None.

    `values` is a `[windows, length]` sample of the file's `total` values.
    """
    length = values.shape[1]
    if length < 2 * width:
        return None
    sample = _Sample(values, _kin_of(width))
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
