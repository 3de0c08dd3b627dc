"""What `voxelize` aggregates: the features, the labels, and the features without any invalid values."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np

from voxcli.aggregation import kinds
from voxcli.aggregation.long_sums import LongSumRule
from voxcli.aggregation.points import Points
from voxcli.aggregation.reductions import (
    CELLS,
    COUNTS,
    Computed,
    Derived,
    Extra,
    Field,
    Fold,
    LongSum,
    Reduction,
    Term,
)
from voxcli.aggregation.task import Aggregation, Task
from voxcli.backends import Backend
from voxcli.backends.base import require_dense_fits
from voxcli.backends.folds import with_one_nan
from voxcli.cells.borders import goes_by_decimals, places, voxelizing_lattice
from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError, UsageError
from voxcli.grid import Bounds, Lattice
from voxcli.operations.voxelize.features import FeatureType
from voxcli.operations.voxelize.needed_fields import fields_used
from voxcli.options.reductions import parse_statistics
from voxcli.request import Request
from voxcli.steps.base import Chunk, Selection
from voxcli.support.arrays import Array, cast, dtype_of, is_tensor, on_host
from voxcli.support.copies import with_members
from voxcli.support.meanings import invalid_flags
from voxcli.support.timing import Timer
from voxcli.warning import Warnings

# What becomes of the result: it is returned, saved whole, saved or drawn as rows, or only reported on. Only a
# returned one needs its padded array with the padding, and rows need no such array.
Use = Literal["result", "npz", "rows", "report"]

_MODEL = ("--model-input needs the whole sample at once", "leave --model-input out")
_SHUFFLE = ("--shuffle needs the whole cloud at once", "leave --shuffle out")
# Working memory for each point, and the extra for label votes and for statistics: the worst cases.
_SCRATCH, _VOTING, _RANKING, _A_STATISTIC = 128, 96, 160, 16
_LABELS = Extra("labels")


class VoxelizeTask(Task):
    feature_type: FeatureType
    dtype: str  # of the features

    def __init__(
        self,
        request: Request,
        backend: Backend,
        timer: Timer,
        rng: np.random.Generator | None = None,
        use: Use = "result",
    ) -> None:
        super().__init__(request, backend, timer, rng)
        _require_true_counts(request)
        self._use, self._is_inspected, self.takes_faces = use, False, request.takes_faces
        self.flagged: dict[str, list[str]] = {}  # each flag that marks values as invalid, with their fields
        if request.model_input or request.shuffle is not None or rng is not None:
            self.needs_whole_cloud = _MODEL if request.model_input else _SHUFFLE

    def inspect(self, chosen: Selection) -> None:
        cloud = chosen.cloud
        if not self._is_inspected:
            self.feature_type, self._is_inspected = FeatureType(cloud, self.request), True
        self.feature_type.add(cloud)
        for flag, voided in invalid_flags(cloud.names).items():
            names = [name for name in voided if name in self.feature_type.fields]
            if names and cloud.fields[flag].any():
                self.flagged[flag] = names

    def lattice(self, cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, Warnings]:
        return voxelizing_lattice(cloud, request, bounds)

    def scratch_bytes(self, schema: Selection) -> int:
        is_ranked = self.request.has_statistics or bool(self.flagged)
        ranking = (_RANKING + _A_STATISTIC * len(self._features())) * is_ranked
        return _SCRATCH + _VOTING * (schema.labels is not None) + ranking

    def fields_needed(self, chunk: Chunk) -> Collection[str]:
        if self.request.steps or chunk.options:
            return chunk.cloud.names
        return fields_used(self.request, (chunk.label_field,) if chunk.label_field else (), chunk.cloud)

    def least_slab_bytes(self, fields: int) -> int:
        slots = (self.request.max_points or 0) * (self.request.makes_padded and self._use == "npz")
        return slots * (96 * (len(self.request.features or ()) or fields) + 1024)

    def _features(self) -> list[tuple[str, int]]:
        """Each one's word, and the place of its field."""
        if not self.request.stats:
            return [(self.request.reduce, place) for place in range(len(self.feature_type.fields))]
        parsed = parse_statistics(self.request.stats)
        return [(one.word, parsed.column_of(one)) for one in parsed.items]

    def flagged_features(self, flag: str) -> dict[int, tuple[str, int]]:
        """Those that come from the flag's fields, by their places."""
        sources = {self.feature_type.fields.index(name) for name in self.flagged[flag]}
        return {
            place: one
            for place, one in enumerate(self._features())
            if one[0] != "count" and one[1] in sources
        }

    def aggregation(self, schema: Selection, lattice: Lattice, is_streamed: bool = False) -> Aggregation:
        request, cloud, fields = self.request, schema.cloud, self.feature_type.fields
        self.dtype = table_dtype = dtype = self.feature_type.dtype(lattice)
        names, fused = request.feature_names(fields), None
        if request.dense and not is_streamed and _is_on_host(cloud):  # a device refuses for itself
            require_dense_fits(len(names), lattice, dtype)
        if request.has_statistics and names:
            features, empty = self._statistics(self._features(), dtype), cloud.part(0, 0)
            fused = features if self.backend.computes_stats else None
            if not all(np.can_cast(dtype_of(empty[name]), dtype) for name in fields):
                table_dtype = "float64"  # statistics take the values unrounded
        else:
            features = fused = Fold(request.reduce if names else "sum", Field(fields, dtype), dtype)
            if rule := LongSumRule.of(cloud, fields, lattice, request, dtype):
                features = LongSum(fused, rule)
        reductions = {CELLS: CELLS, "features": features, COUNTS: COUNTS}
        for flag in self.flagged:
            reductions |= self._for_invalid_values(flag)
        if has_labels := schema.labels is not None:
            reductions["labels"] = kinds.label(_LABELS, dtype_of(schema.labels), request)
        return Aggregation(
            self._for_the_backend(is_streamed),
            lattice,
            reductions,
            names,
            points_of=functools.partial(self._points, lattice, table_dtype, has_labels),
            places=functools.partial(_places, lattice),
            stage="reduce",
            fused=fused,
            fused_dtype=dtype,
            needs_members=fused is None or has_labels or bool(self.flagged),
            stays_on_device=fused is not None and not self.flagged,
        )

    def _for_the_backend(self, is_streamed: bool) -> Request:
        request, changes = self.request, dict[str, Any]()
        if request.has_statistics:  # which name the columns of the table by their places
            items = tuple(word if word == "count" else f"{place}:{word}" for word, place in self._features())
            changes.update(stats=items or None, reduce="sum", padded=False)
        if request.packed and self._use == "result":
            changes.update(packed=False)
        if self._use == "rows" and request.makes_padded:
            changes.update(padded=False)
        if is_streamed and self._use != "npz":
            changes.update(padded=False, point_map=False)
        return request.replace(**changes) if changes else request

    def _statistics(self, features: Sequence[tuple[str, int]], dtype: str, where: Term = None) -> Reduction:
        fields = self.feature_type.fields
        parts = (
            COUNTS if word == "count" else kinds.statistic(word, fields[place], where)
            for word, place in features
        )
        return Derived(functools.partial(_stacked, dtype), tuple(parts))

    def _for_invalid_values(self, flag: str) -> dict[str, Reduction]:
        """Their number, and the flagged features without them. A voxel with no valid value gets NaN."""
        invalid = {f"{flag} count": Fold("sum", Computed(np.not_equal, (Extra(flag), 0)), "float64")}
        if self.request.hard or self.request.model_input:
            return invalid
        (where, has_none), features = kinds.validity(Extra(flag)), list(self.flagged_features(flag).values())
        if self.request.has_statistics:
            valid = self._statistics(features, "float64", where)
        else:
            names = tuple(self.feature_type.fields[place] for _, place in features)
            valid = Fold(self.request.reduce, Field(names, "float64"), "float64", where)
        return invalid | {flag: Derived(_nan_where, (has_none, valid))}

    def _points(self, lattice: Lattice, dtype: str, has_labels: bool, chosen: Selection) -> Points:
        """The fields as one table, and the coordinates too unless that starts with them."""
        cloud, fields = chosen.cloud, self.feature_type.fields
        extras = {flag: cloud.fields[flag] for flag in self.flagged} if self.flagged else {}
        if chosen.cells is not None:
            extras["xyz"] = cast(chosen.cells, lattice.dtype)
        elif goes_by_decimals(cloud, self.request):
            extras["xyz"] = places(cloud, lattice, self.request, self.backend)
        elif fields[:3] != XYZ:
            extras["xyz"] = cloud.table(XYZ, lattice.dtype)
        if has_labels:
            extras[_LABELS.name] = _for_voting(chosen.labels)
        return Points(with_members(_NO_CLOUD, fields=Columns(cloud.table(fields, dtype), fields)), extras)


_NO_CLOUD = Cloud({})  # copying it is quicker than making one


def _require_true_counts(request: Request) -> None:
    if request.min_points == 1:
        return
    if request.model_input or request.max_voxels is not None:
        raise UsageError(
            "a model's input, or the first --max-voxels, has its sparse voxels too; leave out --min-points, "
            "or that option"
        )
    if request.min_points > (request.max_points or math.inf):
        raise UsageError("--min-points is above --max-points, so no voxel would stay; swap them")


def _places(lattice: Lattice, points: Points) -> Array:
    return points.extras["xyz"] if "xyz" in points.extras else cast(points.table[:, :3], lattice.dtype)


def _is_on_host(cloud: Cloud) -> bool:
    x: Array = cloud.stored("x").values
    return not is_tensor(x) or x.device.type == "cpu"


def _for_voting(labels: Array) -> Array:
    if not is_tensor(labels):
        return labels
    signed = labels.long()  # torch has few kernels for the other integers
    if dtype_of(labels) == np.uint64 and (signed < 0).any():
        raise DataError("a label is 2**63 or more; number the classes from 0")
    return signed


def _stacked(dtype: str, *columns: Array) -> Array:
    features = np.empty((len(columns[0]), len(columns)), dtype)
    for feature, column in zip(features.T, columns, strict=True):
        feature[:] = on_host(column)
    return with_one_nan(features)


def _nan_where(has_none: Array, features: Array) -> Array:
    return np.where(has_none[:, None], np.nan, features)
