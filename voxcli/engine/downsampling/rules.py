"""How the values of a voxel's points become one value."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.engine.voting import majority
from voxcli.support.meanings import NORMAL, find, is_categorical, is_measured

RETURNS = ("return_number", "number_of_returns")
_WAVEFORM = ("wavepacket_index", "wavepacket_offset", "wavepacket_size", "return_point_wave_location")
_WAVEFORM_FIELDS = (*_WAVEFORM, "x_t", "y_t", "z_t")
_BLOCK_ROWS = 65_536


def choose_rules(cloud: Cloud, keep: str, overrides: Mapping[str, str]) -> dict[str, str]:
    """Each field's rule. Beside those that users can name, there are center, unit, linked and point."""
    asked = {cloud.resolve(name): rule for name, rule in overrides.items()}
    if keep not in ("centroid", "center"):
        return {**dict.fromkeys(cloud.names, "point"), **asked}
    rules = {}
    for name, values in cloud.part(0, 0).fields.items():
        averaged = is_measured(name) or (values.dtype.kind == "f" and not is_categorical(name))
        rules[name] = "first" if name in _WAVEFORM_FIELDS else "mean" if averaged else "vote"
    if keep == "center":
        rules.update(dict.fromkeys(XYZ, "center"))
    normal = find(cloud.names, NORMAL)
    if not asked.keys() & set(normal) and all(cloud.part(0, 0)[name].dtype.kind == "f" for name in normal):
        rules.update(dict.fromkeys(normal, "unit"))
    if returns := find(cloud.names, RETURNS):
        rules[returns[1]] = "linked"
    return {**rules, **asked}


def above(values: NDArray[Any], base: NDArray[Any]) -> NDArray[Any]:
    """The distances of 64-bit values from a `base` that is no higher."""
    return values - base if values.dtype.kind == "f" else (values - base).view(np.uint64)


def mean_of(
    dtype: np.dtype[Any],
    lowest: Callable[[], NDArray[Any]],
    average: Callable[[NDArray[Any] | None], NDArray[np.float64]],
) -> NDArray[Any]:
    """Each voxel's mean in `dtype`. `average` is of the values, or of how far they are `above` a base."""
    floats = dtype.kind == "f"
    if dtype.itemsize < 8:
        return (average(None) if floats else np.rint(average(None))).astype(dtype)
    # No wider type holds a sum of 64-bit values, so their distances from the voxel's lowest are added.
    base = lowest()
    if floats:
        base[~np.isfinite(base)] = 0
        return base + average(base)
    return base + np.rint(average(base)).astype(np.uint64).view(dtype)


class Groups(NamedTuple):
    """Points by voxel. Every result depends only on that voxel's own points, in their order."""

    rows: NDArray[Any]  # each point's voxel, never negative
    counts: NDArray[Any]

    def first_where(self, chosen: NDArray[np.bool_] | None = None) -> NDArray[Any]:
        """Each voxel's first point, or its first among the `chosen`."""
        points = np.arange(len(self.rows), dtype=np.int32) if chosen is None else np.flatnonzero(chosen)
        first = np.full(len(self.counts), len(self.rows), points.dtype)
        np.minimum.at(first, self.rows if chosen is None else self.rows[points], points)
        return first

    def first(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[self.first_where()]

    def _extreme(self, ufunc: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        result = np.empty(len(self.counts), values.dtype)
        result[self.rows] = values
        ufunc.at(result, self.rows, np.ascontiguousarray(values))
        return result

    def min(self, values: NDArray[Any]) -> NDArray[Any]:
        return self._extreme(np.minimum, values)

    def max(self, values: NDArray[Any]) -> NDArray[Any]:
        return self._extreme(np.maximum, values)

    def lowest(self, values: NDArray[Any]) -> NDArray[Any]:
        """The first of each voxel's points that has its lowest value."""
        return self.first_where(~(values > self.min(values)[self.rows]))

    def vote(self, values: NDArray[Any]) -> NDArray[Any]:
        winners = majority(values, self.rows, len(self.counts))
        if winners.dtype.kind == "f":  # which kind of zero or NaN survives a sort depends on the other voxels
            winners[winners == 0] = 0
            winners[np.isnan(winners)] = np.nan
        return winners

    def average(self, values: NDArray[Any]) -> NDArray[np.float64]:
        sums = np.zeros(len(self.counts))
        for start in range(0, len(values), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            np.add.at(sums, self.rows[block], values[block].astype(np.float64))
        sums /= self.counts
        return sums

    def mean(self, values: NDArray[Any]) -> NDArray[Any]:
        return mean_of(
            values.dtype,
            lambda: self.min(values),
            lambda base: self.average(values if base is None else above(values, base[self.rows])),
        )

    def median(self, values: NDArray[Any]) -> NDArray[Any]:
        """Of an even number of values, the mean of the middle two; of integers, the lower of them."""
        ascending = values[np.lexsort((values, self.rows))]
        ends = np.cumsum(self.counts)
        lower, upper = ascending[ends - 1 - self.counts // 2], ascending[ends - (self.counts + 1) // 2]
        if values.dtype.kind != "f":
            return lower
        middle = np.where(lower == upper, lower, lower / np.float64(2) + upper / np.float64(2))
        return np.where(np.isnan(ascending[ends - 1]), np.nan, middle).astype(values.dtype)
