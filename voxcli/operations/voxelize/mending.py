"""Reducing a few voxels again, where a backend's plain arithmetic has not given the right value.

That is so for a long float32 sum, and for values that their file flags as invalid.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend, Reduced
from voxcli.backends.reference import reduce_groups
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Lattice
from voxcli.operations.voxelize.carrying import finished
from voxcli.operations.voxelize.statistics import Held, summarize
from voxcli.options.statistics import plan_of
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, on_device_of, on_host
from voxcli.support.meanings import invalid_flags
from voxcli.support.timing import UNTIMED
from voxcli.support.words import counted
from voxcli.warning import DataWarning, Warnings

# From about this many like values on, a running float32 sum can be off by a thousandth.
CROWDED = 50_000
# The mean of n coordinates that are d voxels from 0 can be off by n * d / 2**25 voxels. This allows 1/128.
_MOST_POINTS_TIMES_VOXELS = 2**18
_BLOCK_ROWS = 1 << 16
_NONE = np.empty(0, np.intp)


class LongSums(NamedTuple):
    """The rule by which a voxel has too many points for float32, and is summed in float64."""

    lattice: Lattice
    has_positions: bool  # which must be right to a hundredth of a voxel
    lowest_cell: NDArray[np.float64]  # in voxels from 0, in the order of `coords`
    harmless_count: int  # it applies to no voxel with so few points

    @classmethod
    def of(
        cls, cloud: Cloud, fields: Sequence[str], lattice: Lattice, request: Request, dtype: str
    ) -> LongSums | None:
        """None if no voxel has. `dtype` is that of the features."""
        if dtype != "float32" or request.reduction not in ("sum", "mean") or request.keeps_bits or not fields:
            return None
        is_mean, is_scan = request.reduce == "mean", not cloud.precise or cloud.is_moved
        if not is_mean and is_scan and not cloud.is_moved:  # its sums are those of numpy.add.at
            return None
        return _rule(lattice, request.order, (is_mean or not is_scan) and not set(XYZ).isdisjoint(fields))

    def voxels(self, reduced: Reduced) -> NDArray[np.intp]:
        """The rows to which it applies."""
        lowest, harmless = self.lowest_cell, self.harmless_count
        if not len(reduced.counts) or reduced.most_points() <= harmless:
            return _NONE
        counts = on_host(reduced.counts)
        rows = np.flatnonzero(counts > harmless)
        counts, cells = counts.take(rows), on_host(reduced.coords).take(rows, 0).T
        distances = functools.reduce(np.maximum, map(np.abs, map(np.add, cells, lowest))) + 1
        is_far = self.has_positions & (counts * distances > _MOST_POINTS_TIMES_VOXELS)
        return rows[is_far | (counts > CROWDED)]


@functools.lru_cache(maxsize=64)
def _rule(lattice: Lattice, order: str, has_positions: bool) -> LongSums:
    corners = np.reshape(lattice.box(), (2, 3)) / lattice.size
    anywhere = int(_MOST_POINTS_TIMES_VOXELS / (np.abs(corners).max() + 1)) if has_positions else CROWDED
    lowest_cell = corners[0, :: 1 if order == "xyz" else -1]
    return LongSums(lattice, has_positions, lowest_cell, min(max(anywhere, 1), CROWDED))


class WideSums:
    """Running float64 sums of float32 values, for the `chosen` of so many voxels."""

    def __init__(self, chosen: NDArray[Any], voxels: int, channels: int, backend: Backend) -> None:
        self._kernels, self._sums = backend.column_kernels, np.zeros((len(chosen), channels))
        self._places = np.full(voxels + 1, -1, np.int32)  # the last is for the row -1
        self._places[chosen] = np.arange(len(chosen))

    @property
    def nbytes(self) -> int:
        return self._sums.nbytes + self._places.nbytes

    def add(self, values: NDArray[np.float32], rows: NDArray[Any], _voxels: int = 0, /) -> None:
        """In the points' order. `rows` are their voxels."""
        if self._kernels:
            self._kernels.add_wide(values, rows, self._places, self._sums)
            return
        for start in range(0, len(rows), _BLOCK_ROWS):
            places = self._places.take(rows[start : start + _BLOCK_ROWS])
            points = np.flatnonzero(places >= 0)
            with np.errstate(invalid="ignore"):
                for sums, column in zip(self._sums.T, values[points + start].T, strict=True):
                    np.add.at(sums, places[points], column.astype(np.float64))

    def features(self, counts: NDArray[Any], reduce: str) -> NDArray[np.float32]:
        """Of the chosen voxels, whose `counts` these are. No more can be added after it."""
        return cast(finished(self._sums, counts, reduce), np.float32)


def with_long_sums_mended(
    rule: LongSums | None, reduced: Reduced, xyz: Array, values: Array, request: Request, backend: Backend
) -> Reduced:
    """`reduced` is what the backend made of these points."""
    if rule is None or not len(voxels := rule.voxels(reduced)):
        return reduced
    rows = reduced.point_to_voxel
    if rows is None:
        rows = backend.voxelize(
            xyz, xyz[:, :0], rule.lattice, request.replace(point_map=True), UNTIMED
        ).point_to_voxel
    features = on_host(reduced.features)
    wide = WideSums(voxels, len(features), features.shape[1], backend)
    wide.add(on_host(values), on_host(rows))
    features[voxels] = wide.features(on_host(reduced.counts)[voxels], request.reduce)
    return reduced._replace(features=on_device_of(reduced.counts, features))


def crowding_warnings(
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


def flags_in_use(cloud: Cloud, fields: Sequence[str]) -> dict[str, list[str]]:
    """Each flag that marks some values of the `fields` as invalid, with those fields."""
    used = {
        flag: [name for name in voided if name in fields]
        for flag, voided in invalid_flags(cloud.names).items()
    }
    return {flag: names for flag, names in used.items() if names and cloud.fields[flag].any()}


def without_invalid_values(
    reduced: Reduced, cloud: Cloud, fields: Sequence[str], values: Array, request: Request
) -> tuple[Reduced, Warnings]:
    """Such a point still counts for its other fields, and a voxel with no valid value gets NaN.

    `reduced` must have a point map.
    """
    features, rows, warnings = on_host(reduced.features), on_host(reduced.point_to_voxel), []
    for flag, names in flags_in_use(cloud, fields).items():
        is_valid = on_host(cloud.fields[flag]) == 0
        if not (invalid := int(np.count_nonzero(~is_valid & (rows >= 0)))):
            continue
        cause = f"has no valid {', '.join(names)} for {counted(invalid, 'point')}"
        if request.hard or request.model_input:
            warnings.append(
                DataWarning(
                    "invalid-values",
                    f"{cause}, and the stored values count",
                    f"--where {flag}==0 drops them",
                    cloud.source,
                )
            )
            continue
        points = np.flatnonzero(is_valid & (rows >= 0))
        voxels, own, counts = np.unique(rows[points], return_inverse=True, return_counts=True)
        columns, valid = _reduced(on_host(values)[points], own, counts, [*map(fields.index, names)], request)
        features[:, columns] = np.nan
        features[voxels[:, None], columns] = valid[:, columns]
        warnings.append(
            DataWarning("invalid-values", f"{cause}, and those values are left out", source=cloud.source)
        )
    return reduced._replace(features=on_device_of(reduced.counts, features)), tuple(warnings)


def _reduced(
    values: NDArray[Any], rows: NDArray[Any], counts: NDArray[Any], places: list[int], request: Request
) -> tuple[list[int], NDArray[np.float64]]:
    """Which features come from the fields at `places`, and all the features."""
    if not request.stats:
        return places, reduce_groups(values.astype(np.float64), rows, counts, request.reduce)
    plan = plan_of(request.stats)
    columns = [n for n, one in enumerate(plan.statistics) if one.field and plan.column_of(one) in places]
    return columns, summarize(plan, lambda place: Held(values[:, place], rows, counts), counts, "float64")
