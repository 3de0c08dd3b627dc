"""The points that reductions read."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation.reductions import WHOLE_POINT, Computed, Extra, Field, Reduction, Term
from voxcli.backends.base import RowRuns
from voxcli.cloud import Cloud, Columns, Packed
from voxcli.support.arrays import Array, cast, rows_where, take


class Points(NamedTuple):
    cloud: Cloud
    extras: Mapping[str, Array]  # with a row for each point, such as labels

    @property
    def table(self) -> Array:
        """The cloud's array, for a task that has made its fields the columns of one."""
        return self.cloud.fields.array  # type: ignore[attr-defined]


def stored_arrays(cloud: Cloud, like: Cloud) -> dict[str, NDArray[Any]]:
    """The arrays in which `like` would store the cloud's points. LAS records stay packed."""
    fields: Any = cloud.fields
    if isinstance(like.fields, Packed):
        return {"packed": fields.records.view(f"V{fields.records.itemsize}")}
    if isinstance(like.fields, Columns):
        return {"table": cloud.table(like.names, like.fields.array.dtype)}
    return {f"f{n}": cast(fields[name], own.dtype) for n, (name, own) in enumerate(like.fields.items())}


def restored(arrays: Any, like: Cloud) -> Cloud:
    """The reverse of `stored_arrays`. `arrays` may also be records that have them as fields."""
    fields: Mapping[str, NDArray[Any]] = like.fields
    if isinstance(fields, Packed):
        fields = fields.with_records(np.ascontiguousarray(arrays["packed"]).view(fields.records.dtype))
    elif isinstance(fields, Columns):
        fields = Columns(arrays["table"], fields.names)
    else:
        fields = {name: arrays[f"f{n}"] for n, name in enumerate(fields)}
    return dataclasses.replace(like, fields=fields)


def taken(values: Array | Cloud, rows: Array) -> Array | Cloud:
    return values.take(rows) if isinstance(values, Cloud) else take(values, rows)


# Gives a reduction's values at some rows.
Lookup = Callable[[Reduction, Array], Array]


class Members:
    """Those of some points that have a voxel. Nothing is copied until a term needs it."""

    def __init__(self, points: Points, runs: RowRuns, is_whole: bool = False) -> None:
        """`is_whole` says that no point's row is -1."""
        self.points, self.runs, self._is_whole = points, runs, is_whole
        self._subsets: dict[Term, Members] = {}

    @functools.cached_property
    def all_rows(self) -> Array:
        return self.runs.by_point()

    @functools.cached_property
    def _inside(self) -> Array:
        return None if self._is_whole or (self.runs.rows >= 0).all() else rows_where(self.all_rows >= 0)

    def _kept(self, values: Array | Cloud) -> Any:
        return values if self._inside is None else taken(values, self._inside)

    @functools.cached_property
    def rows(self) -> Array:
        return self._kept(self.all_rows)

    @property
    def kept_runs(self) -> RowRuns:
        return self.runs if self._inside is None else RowRuns(self.rows)

    @functools.cached_property
    def cloud(self) -> Cloud:
        return self._kept(self.points.cloud)

    def values(self, term: Term, lookup: Lookup) -> Any:
        if type(term) is Field:
            name, dtype = term
            return (
                cast(self.cloud.fields[name], dtype) if type(name) is str else self.cloud.table(name, dtype)
            )
        if type(term) is Extra:
            return self.cloud if term == WHOLE_POINT else self._kept(self.points.extras[term.name])
        if type(term) is Computed:
            return term.function(*(self.values(one, lookup) for one in term.inputs))
        return term if isinstance(term, int) else lookup(term, self.rows)

    def only(self, where: Term, lookup: Lookup) -> Members:
        """Those for which `where` is true, or with None all."""
        if where is not None and where not in self._subsets:
            rows, failing = self.all_rows.copy(), np.flatnonzero(~self.values(where, lookup))
            rows[failing if self._inside is None else self._inside[failing]] = -1
            self._subsets[where] = Members(self.points, RowRuns(rows)) if len(failing) else None  # type: ignore[assignment]
        return self._subsets.get(where) or self
