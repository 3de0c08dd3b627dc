"""The primitive reductions of points that are in memory, and already grouped by voxel."""

from __future__ import annotations

import collections
import functools
from typing import Any, NamedTuple

import numpy as np

from voxcli.aggregation import kinds
from voxcli.aggregation.points import Lookup, Members, Points, taken
from voxcli.aggregation.reductions import (
    Computed,
    Derived,
    Field,
    Fold,
    Pick,
    Quantile,
    Ranked,
    Reduction,
    Term,
    Vote,
    evaluate,
    is_whole_point,
    walk,
)
from voxcli.aggregation.task import Aggregation, Column
from voxcli.aggregation.voting import vote
from voxcli.backends import Backend, Reduced
from voxcli.backends.base import RowRuns
from voxcli.backends.folds import fold_groups
from voxcli.cloud import XYZ, Cloud, Columns, Packed, Stored
from voxcli.support.arrays import Array, cast, is_tensor, lowest_at, on_device_of, on_host
from voxcli.support.machine import available_cores
from voxcli.support.threads import in_threads

_MANY_PARTS = 3  # as the fields of a cloud are, which are then reduced side by side
_THREADED_POINTS = 1 << 19
_MOST_THREADS = 4  # limits memory: each thread holds an unpacked field and scratch space


def first_points(rows: Array, counts: Array, backend: Backend, keys: Array = None) -> Array:
    """The position of each voxel's first point, or of its first with the lowest key. No row may be -1."""
    if (kernels := backend.column_kernels) and not is_tensor(rows):
        if keys is None:
            return kernels.first((rows, counts))
        if kernels.reads(keys := keys.view(np.uint8) if keys.dtype == bool else keys):
            return kernels.lowest(keys, (rows, counts))
    positions = on_device_of(rows, np.arange(len(rows), dtype=np.int32))
    if keys is not None:
        keys = cast(keys, np.int32 if is_tensor(keys) else np.float64)  # a tensor's keys are true or false
        positions[keys > lowest_at(keys, rows, len(counts), 1 if is_tensor(keys) else np.inf)[rows]] = len(
            rows
        )
    return lowest_at(positions, rows, len(counts), len(rows))


class _Subset(NamedTuple):
    members: Members
    counts: Array


class GroupedPoints:
    """Points by voxel. Their reductions use the backend's kernels where it has some, or else NumPy."""

    def __init__(
        self,
        points: Points,
        aggregation: Aggregation,
        grouped: Reduced,
        known: dict[Reduction, Any],
        backend: Backend,
    ) -> None:
        self._points, self._aggregation, self._grouped, self._backend = points, aggregation, grouped, backend
        self._shared = known  # those that more than one column or field needs
        self._kernels = None if is_tensor(grouped.counts) else backend.column_kernels
        self._positions: dict[tuple[Term, Term], Array] = {}

    @functools.cached_property
    def _all(self) -> _Subset:
        (cloud, extras), rows, counts = self._points, self._grouped.point_to_voxel, self._grouped.counts
        if is_tensor(rows) and not self._aggregation.stays_on_device:
            cloud = Cloud(Columns(on_host(self._points.table), cloud.names))
            extras = {name: on_host(values) for name, values in extras.items()}
            rows, counts = on_host(rows), on_host(counts)
        return _Subset(Members(Points(cloud, extras), RowRuns(rows), not any(self._grouped.dropped)), counts)

    def column(self, reduction: Reduction) -> Column:
        with np.errstate(all="ignore"):
            if is_whole_point(reduction):
                return points_at(self._all.members.cloud, self._picked(reduction, self._shared))
            if type(reduction) is Derived and len(reduction.inputs) >= _MANY_PARTS:
                return self._on_device(reduction.function(*self._each(reduction.inputs)))
            return self._on_device(self._value(reduction, self._shared))

    def _on_device(self, values: Any) -> Any:
        return on_device_of(self._grouped.counts, values) if is_tensor(self._grouped.counts) else values

    def _each(self, parts: tuple[Reduction, ...]) -> list[Any]:
        """What only one of the parts needs is forgotten as soon as that part is done."""
        shared = _shared_between(parts)

        def value(part: Reduction) -> Any:
            known = dict(self._shared)
            result = self._value(part, known)
            self._shared.update({one: known[one] for one in shared if one in known})
            return result

        is_large = self._kernels and len(self._all.members.rows) >= _THREADED_POINTS
        threads = self._aggregation.request.threads or available_cores() if is_large else 1
        return in_threads(value, parts, min(threads, _MOST_THREADS))

    def _value(self, reduction: Reduction, known: dict[Reduction, Any]) -> Any:
        return evaluate(reduction, known, lambda primitive: self._primitive(primitive, known))

    def _lookup(self, known: dict[Reduction, Any]) -> Lookup:
        return lambda reduction, rows: self._value(reduction, known)[rows]

    def _term(self, term: Term, members: Members, known: dict[Reduction, Any]) -> Any:
        return members.values(term, self._lookup(known))

    def _subset(self, where: Term, known: dict[Reduction, Any]) -> _Subset:
        everyone, counts = self._all
        members = everyone.only(where, self._lookup(known))
        if members is not everyone:
            counts = np.bincount(members.rows, minlength=len(counts)).astype(np.int32)
        return _Subset(members, counts)

    def _primitive(self, reduction: Reduction, known: dict[Reduction, Any]) -> Any:
        members, counts = subset = self._subset(reduction.where, known)
        if type(reduction) is Fold:
            return self._folded(reduction, subset, known)
        values = self._term(reduction.values, members, known)
        if type(reduction) is Pick:
            return taken(values, self._picked(reduction, known))
        kernels = self._kernels if self._kernels and self._kernels.reads(values) else None
        if type(reduction) is Vote:
            if kernels and reduction.ignore is None:
                return kernels.majority(values, (members.rows, counts))
            return vote(values, members.rows, len(counts), reduction.ignore, reduction.unanimous)
        if kernels and reduction.fraction == 0.5:
            return Ranked._make((*kernels.middle(values, (members.rows, counts)), counts))
        if (ascending := known.get(sort := _sort_for(reduction))) is None:
            ascending = known[sort] = values[np.lexsort((values, members.rows))]
        starts = np.cumsum(counts) - counts
        return Ranked._make((*(ascending[starts + rank] for rank in ranks_of(reduction, counts)), counts))

    def _folded(self, fold: Fold, subset: _Subset, known: dict[Reduction, Any]) -> Array:
        (members, counts), term, base = subset, fold.values, None
        if self._kernels and fold.dtype == "float64" and fold.how in ("mean", "min", "max"):
            if kinds.is_distance_above(term):
                term, base = term.inputs[0], kinds.finite_or_zero(self._value(term.inputs[1], known))
            if (stored := self._stored(term, members, known)) is not None:
                if fold.how == "mean":
                    return self._kernels.average(stored, (members.rows, counts), base)
                return self._kernels.extreme(stored, (members.rows, counts), fold.how == "max")
        values = cast(self._term(fold.values, members, known), fold.dtype)
        if values.ndim == 2:
            return fold_groups(values, members.rows, counts, fold.how)
        return fold_groups(values[:, None], members.rows, counts, fold.how)[:, 0]

    def _stored(self, term: Term, members: Members, known: dict[Reduction, Any]) -> Stored | None:
        """A term as the kernels read it, if they can. LAS coordinates need not be unpacked for that."""
        if type(term) is Field and term.name in XYZ and isinstance(members.cloud.fields, Packed):
            return members.cloud.stored(str(term.name))
        values = self._term(term, members, known)
        return Stored(values) if self._kernels and values.ndim == 1 and self._kernels.reads(values) else None

    def _picked(self, pick: Pick, known: dict[Reduction, Any]) -> Array:
        """The position of each voxel's point among the members."""
        if (positions := self._positions.get(which := (pick.key, pick.where))) is not None:
            return positions
        (members, counts), key = self._subset(pick.where, known), pick.key
        if self._kernels and type(key) is Computed and key.function is kinds.squared_distance:
            xyz = [stored for axis in key.inputs[:3] if (stored := self._stored(axis, members, known))]
            positions = self._kernels.nearest(xyz, (members.rows, counts)) if len(xyz) == 3 else None
        if positions is None:
            keys = None if key is None else self._term(key, members, known)
            positions = first_points(members.rows, counts, self._backend, keys)
        return self._positions.setdefault(which, positions)


def _sort_for(quantile: Quantile) -> tuple[Any, ...]:
    """The key under which its sorted values are known, for all the quantiles of the same term."""
    return "sorted", quantile.values, quantile.where


def ranks_of(quantile: Quantile, counts: Array) -> tuple[Array, ...]:
    """Of the three values of a `Ranked`, counted from 0."""
    places = (counts - 1) * quantile.fraction
    return places.astype(np.int64), np.ceil(places).astype(np.int64), counts - 1


@functools.lru_cache(maxsize=16)
def _shared_between(parts: tuple[Reduction, ...]) -> list[Reduction]:
    def needs(part: Reduction) -> set[Any]:
        nodes = set(walk([part]))
        return nodes | {_sort_for(one) for one in nodes if type(one) is Quantile}

    return [
        node
        for node, uses in collections.Counter(one for part in parts for one in needs(part)).items()
        if uses > 1
    ]


def points_at(cloud: Cloud, positions: Array) -> Column:
    """The points stay in the input until a writer copies them, in chunks."""
    return lambda start, stop: cloud.take(positions[start:stop])
