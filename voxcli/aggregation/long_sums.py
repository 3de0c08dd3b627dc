"""Summing a few voxels again in float64, where a float32 sum has too many terms to be right."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend, Reduced
from voxcli.backends.folds import finished, fold_into
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, on_device_of, on_host
from voxcli.support.timing import UNTIMED
from voxcli.warning import DataWarning, Warnings

# From about this many like values on, a running float32 sum can be off by a thousandth.
MOST_TERMS = 50_000
# The mean of n coordinates that are d voxels from 0 can be off by n * d / 2**25 voxels. This allows 1/128.
_MOST_POINTS_TIMES_VOXELS = 2**18
_BLOCK_ROWS = 1 << 16
_NO_ROWS = np.empty(0, np.intp)


class LongSumRule(NamedTuple):
    """Says which voxels have too many points for float32."""

    has_positions: bool  # which must be right to a hundredth of a voxel
    lowest_cell: tuple[float, ...]  # in voxels from 0, in the order of `coords`
    harmless_count: int  # it applies to no voxel with so few points

    @classmethod
    def of(
        cls, cloud: Cloud, fields: Sequence[str], lattice: Lattice, request: Request, dtype: str
    ) -> LongSumRule | None:
        """None if every voxel keeps its plain sum. `dtype` is that of the features."""
        if dtype != "float32" or request.reduction not in ("sum", "mean") or request.keeps_bits or not fields:
            return None
        is_mean, is_scan = request.reduce == "mean", not cloud.precise or cloud.is_moved
        if not is_mean and is_scan and not cloud.is_moved:  # its sums are those of numpy.add.at
            return None
        return _rule(lattice, request.order, (is_mean or not is_scan) and not set(XYZ).isdisjoint(fields))

    def voxels(self, coords: Array, counts: Array, most_points: Callable[[], int]) -> NDArray[np.intp]:
        """The rows to which it applies."""
        if not len(counts) or most_points() <= self.harmless_count:
            return _NO_ROWS
        rows = np.flatnonzero((counts := on_host(counts)) > self.harmless_count)
        counts, cells = counts.take(rows), on_host(coords).take(rows, 0).T
        distances = functools.reduce(np.maximum, map(np.abs, map(np.add, cells, self.lowest_cell))) + 1
        is_far = self.has_positions & (counts * distances > _MOST_POINTS_TIMES_VOXELS)
        return rows[is_far | (counts > MOST_TERMS)]


@functools.lru_cache(maxsize=64)
def _rule(lattice: Lattice, order: str, has_positions: bool) -> LongSumRule:
    corners = np.reshape(lattice.box(), (2, 3)) / lattice.size
    anywhere = int(_MOST_POINTS_TIMES_VOXELS / (np.abs(corners).max() + 1)) if has_positions else MOST_TERMS
    lowest_cell = tuple(corners[0, :: 1 if order == "xyz" else -1].tolist())
    return LongSumRule(has_positions, lowest_cell, min(max(anywhere, 1), MOST_TERMS))


def with_long_sums(
    rule: LongSumRule,
    plain: Reduced,
    values: Array,
    xyz: Callable[[], Array],
    lattice: Lattice,
    request: Request,
    backend: Backend,
) -> Array:
    """The `plain` features of points in memory, with better ones where `rule` applies, which is rare."""
    if not len(voxels := rule.voxels(plain.coords, plain.counts, plain.most_points)):
        return plain.features
    if (rows := plain.point_to_voxel) is None:
        rows = backend.group(xyz(), lattice, request.replace(point_map=True), UNTIMED).point_to_voxel
    wide = WideSums(voxels, len(plain.counts), values.shape[1], backend)
    wide.add(on_host(values), on_host(rows))
    features = on_host(plain.features)
    features[voxels] = wide.features(on_host(plain.counts)[voxels], request.reduce)
    return on_device_of(plain.features, features)


class WideSums:
    """Running float64 sums of float32 values, for the `chosen` rows among so many voxels."""

    def __init__(self, chosen: NDArray[Any], voxels: int, channels: int, backend: Backend) -> None:
        self._kernels, self._sums = backend.column_kernels, np.zeros((len(chosen), channels))
        self.places = np.full(voxels + 1, -1, np.int32)  # among the chosen; the last is for the row -1
        self.places[chosen] = np.arange(len(chosen))

    def add(self, values: NDArray[np.float32], rows: NDArray[Any]) -> None:
        if self._kernels:
            self._kernels.add_wide(values, rows, self.places, self._sums)
            return
        for start in range(0, len(rows), _BLOCK_ROWS):
            places = self.places.take(rows[start : start + _BLOCK_ROWS])
            points = np.flatnonzero(places >= 0)
            fold_into(self._sums, values[points + start].astype(np.float64), places[points], "sum")

    def features(self, counts: NDArray[Any], how: str) -> NDArray[np.float32]:
        """Of the chosen voxels, whose `counts` these are. No more can be added after it."""
        return cast(finished(self._sums, counts, how), np.float32)


def long_sum_warnings(
    cloud: Cloud, request: Request, lattice: Lattice, dtype: str, most_points: Callable[[], int]
) -> Warnings:
    """For the float32 sums that keep their bits: those of an exact mode, and those of a float32 scan."""
    if dtype != "float32" or request.reduction not in ("sum", "mean"):
        return ()
    if not request.keeps_bits and (request.reduce == "mean" or cloud.precise or cloud.is_moved):
        return ()
    is_survey = cloud.precise and not cloud.is_moved
    if (most := most_points()) <= _rule(lattice, request.order, is_survey).harmless_count:
        return ()
    cause = f"a voxel has {most:,} points, whose float32 sum loses digits, as that of numpy.add.at does"
    return (DataWarning("long-sum", cause, "give --dtype float64"),)
