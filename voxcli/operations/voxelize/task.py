"""What `voxelize` aggregates, and how that becomes `Voxels`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.aggregation import kinds
from voxcli.aggregation.in_memory import aggregate_chunks, aggregate_selection
from voxcli.aggregation.long_sums import MOST_TERMS, LongSumRule, amended, long_sum_warnings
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
    Pick,
    Reduction,
    Term,
    Vote,
)
from voxcli.aggregation.task import Aggregated, Aggregation, Task
from voxcli.backends import Backend
from voxcli.backends.base import require_dense_fits
from voxcli.backends.folds import with_one_nan
from voxcli.cells.borders import goes_by_decimals, places, voxelizing_lattice
from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError
from voxcli.grid import Bounds, Lattice
from voxcli.operations.voxelize.features import FeatureType
from voxcli.options.reductions import parse_statistics
from voxcli.request import Request
from voxcli.steps.applying import permutation
from voxcli.steps.base import Chunk, Selection
from voxcli.support.arrays import (
    Array,
    cast,
    dtype_of,
    full,
    is_tensor,
    library,
    on_device_of,
    on_host,
    take,
    type_holding,
)
from voxcli.support.meanings import invalid_flags
from voxcli.support.timing import UNTIMED, Timer
from voxcli.support.words import counted
from voxcli.voxels import Dropped, Voxels
from voxcli.warning import DataWarning, Warnings

_MODEL = ("--model-input needs the whole sample at once", "leave --model-input out")
_SHUFFLE = ("--shuffle needs the whole cloud at once", "leave --shuffle out")
# Working memory for each point, and the extra for label votes and for statistics: the worst cases.
_SCRATCH, _VOTING, _RANKING, _A_STATISTIC = 128, 96, 160, 16
_LABELS = Extra("labels")


def voxelize_chunks(chunks: Sequence[Chunk], request: Request, backend: Backend, timer: Timer) -> Voxels:
    """For callers that voxelize the same points many times."""
    task = VoxelizeTask(request, backend, timer)
    return task.voxels(task.finished(aggregate_chunks(task, chunks)))


def voxelize_selection(chosen: Selection, request: Request, backend: Backend, timer: Timer) -> Voxels:
    task = VoxelizeTask(request, backend, timer)
    return task.voxels(task.finished(aggregate_selection(task, chosen)))


class VoxelizeTask(Task):
    def __init__(
        self,
        request: Request,
        backend: Backend,
        timer: Timer,
        rng: np.random.Generator | None = None,
        for_file: bool = False,
        is_unwritten: bool = False,
    ) -> None:
        """With `for_file`, the padded array may be packed already. If it `is_unwritten`, a stream leaves it out."""
        super().__init__(request, backend, timer, rng)
        self._for_file, self._is_unwritten = for_file, is_unwritten
        self._feature_type: FeatureType | None = None
        self._flagged: dict[str, list[str]] = {}  # each flag that marks values as invalid, with their fields
        if request.model_input or request.shuffle is not None or rng is not None:
            self.needs_whole_cloud = _MODEL if request.model_input else _SHUFFLE

    def inspect(self, chosen: Selection) -> None:
        cloud = chosen.cloud
        self._feature_type = self._feature_type or FeatureType(cloud, self.request)
        self._feature_type.add(cloud)
        for flag, voided in invalid_flags(cloud.names).items():
            names = [name for name in voided if name in self._feature_type.fields]
            if names and cloud.fields[flag].any():
                self._flagged[flag] = names

    def lattice(self, cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, Warnings]:
        return voxelizing_lattice(cloud, request, bounds)

    def scratch_bytes(self, schema: Selection) -> int:
        statistics = len(self._statistics()) or len(self._flagged)
        return (
            _SCRATCH
            + _VOTING * (schema.labels is not None)
            + (statistics and _RANKING + _A_STATISTIC * statistics)
        )

    def least_slab_bytes(self, fields: int) -> int:
        slots = (self.request.max_points or 0) * (self.request.makes_padded and not self._is_unwritten)
        return slots * (96 * (len(self.request.features or ()) or fields) + 1024)

    @property
    def _fields(self) -> tuple[str, ...]:
        assert self._feature_type is not None
        return self._feature_type.fields

    def _statistics(self) -> list[tuple[str, int]]:
        """The word for each feature and the place of its field, unless the backends' own folds give them."""
        request = self.request
        if not request.stats:
            return [(request.reduce, place) for place in range(len(self._fields) * request.has_statistics)]
        parsed = parse_statistics(request.stats)
        return [(one.word, parsed.column_of(one)) for one in parsed.items]

    def aggregation(self, schema: Selection, lattice: Lattice, is_streamed: bool = False) -> Aggregation:
        assert self._feature_type is not None
        request, cloud, fields = self.request, schema.cloud, self._fields
        self.dtype = dtype = self._feature_type.dtype(lattice)
        names, table_dtype, changes = request.feature_names(fields), dtype, dict[str, Any]()
        fused: Reduction
        if statistics := request.has_statistics and self._statistics():
            features = fused = self._table(statistics, dtype)
            if self.backend.computes_stats:
                changes["stats"] = tuple(
                    word if word == "count" else f"{place}:{word}" for word, place in statistics
                )
            else:
                fused = None
            empty = cloud.part(0, 0)  # statistics take the values unrounded
            table_dtype = (
                dtype if all(np.can_cast(dtype_of(empty[name]), dtype) for name in fields) else "float64"
            )
        else:
            features = fused = Fold(
                "sum" if request.has_statistics else request.reduce, Field(fields, dtype), dtype
            )
            if rule := LongSumRule.of(cloud, fields, lattice, request, dtype):
                features = Derived(amended, (fused, LongSum(fused, rule)))
        reductions = {CELLS: CELLS, "features": features, COUNTS: COUNTS}
        for flag in self._flagged:
            reductions |= self._without_invalid_values(flag)
        if schema.labels is not None:
            reductions["labels"] = _label(dtype_of(schema.labels), request)
        if request.has_statistics:
            changes.update(reduce="sum", padded=False)
        if request.packed and not (self._for_file or is_streamed):
            changes.update(packed=False)
        if self._is_unwritten and is_streamed:
            changes.update(padded=False, point_map=False)
        if (
            request.dense
            and not is_streamed
            and str(getattr(cloud.stored("x").values, "device", "cpu")) == "cpu"
        ):
            require_dense_fits(len(names), lattice, dtype)  # a device refuses for itself
        return Aggregation(
            request.replace(**changes) if changes else request,
            lattice,
            reductions,
            names,
            functools.partial(self._points, lattice, table_dtype, schema.labels is not None),
            functools.partial(_places, lattice),
            {
                name: "labels" if name == "labels" else "reduce"
                for name in reductions
                if name not in (CELLS, COUNTS)
            },
            fused,
            dtype,
            needs_members=fused is None or len(reductions) > 3,
            stays_on_device=fused is not None and not self._flagged,
        )

    def _table(self, statistics: Sequence[tuple[str, int]], dtype: str, where: Term = None) -> Reduction:
        parts = (
            COUNTS if word == "count" else kinds.statistic(word, self._fields[place], where)
            for word, place in statistics
        )
        return Derived(functools.partial(_stacked, dtype), tuple(parts))

    def _affected(self, flag: str) -> dict[int, tuple[str, int]]:
        """By their places, the features that come from the flag's fields, as in `_statistics`."""
        features = self._statistics() or [(self.request.reduce, place) for place in range(len(self._fields))]
        sources = {self._fields.index(name) for name in self._flagged[flag]}
        return {place: one for place, one in enumerate(features) if one[0] != "count" and one[1] in sources}

    def _without_invalid_values(self, flag: str) -> dict[str, Reduction]:
        """Such a point still counts for its other fields, and a voxel with no valid value gets NaN."""
        invalid = {f"{flag} count": Fold("sum", Computed(np.not_equal, (Extra(flag), 0)), "float64")}
        if self.request.hard or self.request.model_input:
            return invalid
        where, has_none = kinds.validity(Extra(flag))
        affected = list(self._affected(flag).values())
        if self.request.has_statistics:
            valid = self._table(affected, "float64", where)
        else:
            names = tuple(self._fields[place] for _, place in affected)
            valid = Fold(self.request.reduce, Field(names, "float64"), "float64", where)
        return invalid | {flag: Derived(_nan_where, (has_none, valid))}

    def _points(self, lattice: Lattice, dtype: str, has_labels: bool, chosen: Selection) -> Points:
        """The fields as one table, and the coordinates too unless that starts with them."""
        cloud, fields = chosen.cloud, self._fields
        extras = {flag: cloud.fields[flag] for flag in self._flagged}
        if goes_by_decimals(cloud, self.request):
            extras["xyz"] = places(cloud, lattice, self.request, self.backend)
        elif fields[:3] != XYZ:
            extras["xyz"] = cloud.table(XYZ, lattice.dtype)
        if has_labels:
            extras[_LABELS.name] = _for_voting(chosen.labels)
        return Points(Cloud(Columns(cloud.table(fields, dtype), fields)), extras)

    def finished(self, done: Aggregated) -> Aggregated:
        """With the columns that a result has, and with all its warnings."""
        assert self._feature_type is not None
        request, lattice, cloud = self.request, done.record.lattice, done.schema
        warnings = cloud.notices + done.warnings + tuple(self._feature_type.warnings(lattice))
        for flag in self._flagged:
            warnings += self._leave_out_invalid_values(done, flag)
        if request.sample_voxels is not None and done.voxels > request.sample_voxels:
            done = self._sampled(done, request.sample_voxels)
        if (
            (cloud.precise or done.record.kept - done.voxels >= MOST_TERMS)
            and done.voxels
            and done.record.fields
        ):
            warnings += long_sum_warnings(cloud, request, lattice, self.dtype, done.most_points)
        return done._replace(warnings=warnings + done.empty_warnings)

    def _leave_out_invalid_values(self, done: Aggregated, flag: str) -> Warnings:
        invalid = int(sum(done.read(f"{flag} count", *rows).sum() for rows in done.ranges(1 << 20, 16)))
        if not invalid:  # the flagged points have no voxel
            return ()
        cause, fix = f"has no valid {', '.join(self._flagged[flag])} for {counted(invalid, 'point')}", None
        if flag in done.columns:
            before, affected = done._replace(columns=done.columns.copy()), list(self._affected(flag))

            def features(start: int, stop: int) -> Array:
                plain = before.read("features", start, stop)
                (mended := on_host(plain))[:, affected] = on_host(before.read(flag, start, stop))
                return on_device_of(plain, mended)

            done.columns["features"], cause = features, f"{cause}, and those values are left out"
        else:
            cause, fix = f"{cause}, and the stored values count", f"--where {flag}==0 drops them"
        return (DataWarning("invalid-values", cause, fix, done.schema.source),)

    def _sampled(self, done: Aggregated, most: int) -> Aggregated:
        """MinkUNet's cap in training: some voxels at random, or with no shuffle the first."""
        at_random = self.rng is not None or self.request.shuffle is not None
        order = permutation(done.voxels, self.request, self.rng)[:most] if at_random else np.arange(most)
        columns = {name: take(one := done.read(name), on_device_of(one, order)) for name in done.columns}
        counts, point_map = columns[COUNTS], done.point_map
        if point_map is not None:
            renumbered = np.full(done.voxels + 1, -1, np.int32)
            renumbered[order] = np.arange(most)
            point_map = on_device_of(counts, renumbered)[point_map]
        dropped = Dropped(max_voxels=int(done.read(COUNTS).sum() - counts.sum())).plus(done.record.dropped)
        record = done.record._replace(dropped=dropped)
        return done._replace(
            columns=columns,
            voxels=most,
            most_points=lambda: int(counts.max()),
            record=record,
            point_map=point_map,
        )

    def voxels(self, done: Aggregated) -> Voxels:
        """The whole result, in memory."""
        request, lattice, read = self.request, done.record.lattice, done.read
        coords, features, dense, points = read(CELLS), read("features"), None, ()
        if request.prepared is not None and done.points is not None:
            points = self._prepared(done.points, lattice)
        if request.dense:
            fill = 0 if request.fill is None else request.fill
            dense = full(features, (features.shape[1], *lattice.shape[::-1]), fill, self.dtype)
            flat = dense.reshape(features.shape[1], math.prod(lattice.shape))
            flat[:, dense_places(coords, lattice, request)] = features.T
            self.timer.lap("dense")
        padded, labels = done.columns.get("voxels"), read("labels") if "labels" in done.columns else None
        return Voxels(
            coords,
            features,
            read(COUNTS),
            done.record,
            done.point_map,
            padded,
            labels,
            dense,
            done.warnings,
            *points,
        )

    def _prepared(self, points: Points, lattice: Lattice) -> Any:
        """The points that a model takes as they are, and each one's cell in the order of `coords`."""
        xyz = _places(lattice, points)
        if self.request.prepared == "pillars":  # whatever their height
            xyz = xyz * 1
            xyz[:, 2] = lattice.anchor[2]
        cells = self.backend.dynamic_voxelize(xyz, lattice, UNTIMED)
        cells = cells if self.request.order == "zyx" else library(cells).stack(list(cells.T)[::-1], 1)
        return points.table * 1, cells


def _places(lattice: Lattice, points: Points) -> Array:
    return points.extras["xyz"] if "xyz" in points.extras else cast(points.table[:, :3], lattice.dtype)


def _label(stored: np.dtype[Any], request: Request) -> Reduction:
    """The most frequent label, or the first if the request says so. The ignored one counts only if it is alone."""
    ignore, unanimous = request.ignore_label, request.mixed_labels == "ignore"
    if request.first_label and not unanimous:
        label: Reduction = Pick(_LABELS, None if ignore is None else Computed(_is_equal, (_LABELS, ignore)))
    else:
        label = Vote(_LABELS, stored.str, ignore, unanimous)
    dtype = stored if ignore is None else type_holding(stored, ignore)
    return Derived(functools.partial(cast, dtype=dtype), (label,))


def _for_voting(labels: Array) -> Array:
    if not is_tensor(labels):
        return labels
    signed = labels.long()  # torch has few kernels for the other integers
    if dtype_of(labels) == np.uint64 and (signed < 0).any():
        raise DataError("a label is 2**63 or more; number the classes from 0")
    return signed


def _is_equal(values: Array, other: int) -> Array:
    return values == other


def _stacked(dtype: str, *columns: Array) -> Array:
    features = np.empty((len(columns[0]), len(columns)), dtype)
    for feature, column in zip(features.T, columns, strict=True):
        feature[:] = on_host(column)
    return with_one_nan(features)


def _nan_where(has_none: Array, features: Array) -> Array:
    return np.where(has_none[:, None], np.nan, features)


def dense_places(coords: Array, lattice: Lattice, request: Request) -> Array:
    """Each voxel's place in a flattened `[Z, Y, X]` array."""
    x, y, z = (cast(coords[:, request.order.index(axis)], np.int64) for axis in "xyz")
    return (z * lattice.shape[1] + y) * lattice.shape[0] + x
