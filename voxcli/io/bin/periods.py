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

from voxcli.io.bin.ranks import middle_ranks, unexplained_by
from voxcli.io.bin.records import Windows

WINDOW, LONG_WINDOW = 240, 1920  # consecutive values, for the quick check and for a file in doubt
MOST_COLUMNS = 640
_WIDTHS = range(3, 17)
_LEAST_GAIN = 0.25  # of what a width explains, a multiple of it must add so much
_UNLIKE_WINDOWS = 18  # chi-squared, with at most six degrees of freedom
_OUTLYING = 6  # a column's range over that of its middle half
_LONE_ROWS = 64
_SAME_DIRECTION = 0.03  # radians
_CORRELATED = 0.45
_PLAIN = 0.88  # the share of the variance that a width may leave
_LEAST_WITHIN = 0.75  # the share of it that lies within the windows


@functools.lru_cache(maxsize=16)
def _kin_of(width: int) -> tuple[int, ...]:
    """The periods that divide a width or that it divides. Most files of that width need no others."""
    kin = (period for period in range(1, _WIDTHS.stop) if not (period % width and width % period))
    return tuple({*kin, width})


class Periods:
    """What a sample of float32 says about the guess that its file has rows of `width`."""

    def __init__(self, sample: Windows, width: int) -> None:
        self.sample, self.values, self.total, self.width = sample, sample.values, sample.file.total, width
        self._lone_rows: dict[int, NDArray[Any]] = {}
        self._windows, self._length = sample.values.shape
        self._unexplained: dict[int, float] = {}

    def _measure(self, periods: Sequence[int]) -> None:
        """Several at once, since ranking the values takes most of the time."""
        if periods := [period for period in periods if period not in self._unexplained]:
            self._unexplained.update(zip(periods, unexplained_by(self.values, periods), strict=True))

    def _scatter(self, period: int) -> float:
        """The variance that the period leaves."""
        if period not in self._unexplained:
            self._measure([period])
        return max(self._unexplained[period], 0.0) / (self._length - period) + 1e-6

    def _beats(self, period: int, other: int, sureness: float = 1) -> bool:
        """Whether `period` predicts the values better than `other`, by far more than chance would."""
        ratio = self._scatter(other) / self._scatter(period)
        gain = (self._length - period) * self._windows * math.log(ratio)
        return gain > sureness * (24 + 5 * math.sqrt(2 * self._windows * period))

    def _explains_all(self, period: int) -> bool:
        """Whether `period` explains the values without the help of the width.

        It does not for rows that repeat every `period` rows, as a lattice or a lidar's beams do.
        """
        both, scatter, by_width = (
            math.lcm(period, self.width),
            self._scatter(period),
            self._scatter(self.width),
        )
        if self._length < 2 * both:
            return scatter < by_width / 3
        return scatter - self._scatter(both) < (by_width - scatter) / 2

    def _is_part_of(self, width: int, period: int) -> bool:
        """Whether rows of `width` are only pieces of the true rows, which are `period` long."""
        if not self._beats(period, width):
            return False
        by_width = self._scatter(width)
        if by_width - self._scatter(period) < _LEAST_GAIN * (self._scatter(1) - by_width):
            return False
        # A few points repeated over and over have a period too.
        rows = self.sample.rows(period)
        return len(set(map(bytes, rows))) > len(rows) / 4 and not self._pieces_are_points(width, period)

    def _pieces_are_points(self, width: int, period: int) -> bool:
        """Whether the pieces of `width` in a row of `period` lie near each other, all over the file.

        A lidar's beams and a lattice's cells take turns, so that several points would otherwise pass for one.
        """
        if period not in self._lone_rows:
            self._lone_rows[period] = self.sample.file.lone_rows(period, _LONE_ROWS)
        pieces = self._lone_rows[period].reshape(-1, period // width, width)[..., :3]
        with np.errstate(all="ignore"):
            if (np.abs(np.square(pieces[:, 1]).sum(axis=1) - 1) < 0.02).mean() > 0.9:  # normals
                return False
            places = pieces[..., :2].astype(np.float64)
            return _share_directions(places) or _vary_together(places)

    @functools.cached_property
    def is_distinct(self) -> bool:
        """Whether the width beats its divisors. Read at a wrong width, columns repeat with one of those."""
        width = self.width
        if self._length < 2 * width:
            return False
        self._measure(_kin_of(width))
        return all(self._beats(width, part) for part in range(1, width) if width % part == 0)

    @functools.cached_property
    def plainly_fits(self) -> bool:
        """Whether the width explains so much that no other layout need be tried."""
        if not (self.is_distinct and self.explains_much(self.width)):
            return False
        # Every window of rows has all the columns, and so most of the ranks' variance.
        whole = self.values.size**3 / 6
        return self._unexplained[1] > _LEAST_WITHIN * whole and self.better_width is None

    def explains_much(self, period: int) -> bool:
        return self._scatter(period) < _PLAIN * self._scatter(1)

    def windows_differ(self, period: int) -> bool:
        """Whether the part of the file says more about a value than chance or its place in a period does."""
        scatter = self._scatter(1)
        between = unexplained_by(self.values.reshape(1, -1), [1])[0] - self._unexplained[1]
        by_period = (scatter - self._scatter(period)) * (self._length - 1)
        return between > max(by_period, _UNLIKE_WINDOWS * scatter / (2 * self._windows))

    def may_hide_a_period(self) -> bool:
        """Whether a longer sample is worth its time: some period nearly fits, or a column has outliers."""
        if self._length < 2 * self.width:
            return False
        periods = self._dividing(self._length // 3)
        self._measure([self.width, *periods])
        return self.has_outliers or any(self._beats(period, self.width, sureness=0.5) for period in periods)

    @functools.cached_property
    def table(self) -> NDArray[np.float32]:
        return self.sample.rows(self.width)

    @functools.cached_property
    def has_outliers(self) -> bool:
        table = np.sort(self.table, axis=0)
        if not (rows := len(table)):
            return False
        lowest, low, high, highest = table[[0, rows // 4, -1 - rows // 4, -1]].astype(np.float64)
        return bool((highest - lowest > _OUTLYING * (high - low)).any())

    def _dividing(self, most: int) -> list[int]:
        return [period for period in range(_WIDTHS.start, most + 1) if self.total % period == 0]

    def repeats_in_pairs(self) -> bool:
        """As the halves of longer values do, or the values of a shorter record."""
        return not self.is_distinct and self._length > 4 and self._beats(2, 1)

    @functools.cached_property
    def better_width(self) -> int | None:
        """The true number of columns, if it is at most 16 and clearly not the width."""
        multiples = range(2 * self.width, min(_WIDTHS.stop, self._length // 3 + 1), self.width)
        if self.is_distinct and not any(self._beats(one, self.width) for one in multiples):
            return None  # as for nearly every file
        # A truncated file's size says nothing.
        return self._best_of([one for one in _WIDTHS if self.total % one == 0 or self._length >= WINDOW])

    def any_better_width(self) -> int | None:
        """The same among all the numbers of columns that the file's size allows, for a longer sample."""
        return self._best_of(self._dividing(min(MOST_COLUMNS, self.values.size // 8)))

    def _best_of(self, periods: Sequence[int]) -> int | None:
        width, best = self.width, None
        if self.is_distinct:
            periods = [period for period in periods if period % width == 0]
        periods = [period for period in periods if period != width and 3 * period <= self._length]
        if self._length < 2 * width or not periods:
            return None
        self._measure([1, width, *periods, *(() if self.is_distinct else self._dividing(WINDOW // 3))])
        for period in periods:
            if period % width == 0:
                fits = self._is_part_of(width, period)
            elif width % period == 0:
                fits = self._beats(period, 1) and self._scatter(period) < 1.02 * self._scatter(width)
            else:
                fits = self._beats(period, width) and self._explains_all(period)
            if fits and (
                best is None
                or (self._beats(period, best) if period % best else self._is_part_of(best, period))
            ):
                best = period
        if best is not None:
            parts = (part for part in range(3, best // 2 + 1) if best % part == 0)
            best = next((part for part in parts if self._pieces_are_points(part, best)), best)
        return None if best == width else best


def _share_directions(places: NDArray[np.float64]) -> bool:
    """Of `[rows, pieces, 2]`: whether neighbours lie in one direction from 0, as those of a firing do."""
    points = np.where(places.all(axis=2), places[..., 0] + 1j * places[..., 1], np.nan)
    angles = np.abs(np.angle(points[:, 1:] / points[:, :-1]))
    is_known = ~np.isnan(angles)
    return bool(is_known.mean() > 1 / 4 and (angles[is_known] < _SAME_DIRECTION).mean() > 0.6)


def _vary_together(places: NDArray[np.float64]) -> bool:
    """The same for a cloud that was moved from its sensor: whether neighbours' x and y correlate."""
    ranks = np.apply_along_axis(middle_ranks, 0, places) - 0.5
    spreads = np.sqrt(np.square(ranks).sum(axis=0))
    correlations = (ranks[:, 1:] * ranks[:, :-1]).sum(axis=0) / (spreads[1:] * spreads[:-1])
    correlations[:, ~spreads.any(axis=0)] = 1  # an axis may be constant, but then in every piece
    return bool(np.nan_to_num(correlations).mean(axis=0).min() > _CORRELATED)


def width_of(sample: Windows) -> int | None:
    """The number of columns that a sample clearly has, if any."""
    for width in (
        width for width in range(3, sample.values.shape[1] // 3 + 1) if sample.file.total % width == 0
    ):
        periods = Periods(sample, width)
        if periods.is_distinct and periods.better_width is None:
            return width
    return None
