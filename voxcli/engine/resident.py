"""Voxelizing a tensor where it is: the steps of `prepare` and `voxelizer` around a backend, in torch."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from voxcli.backends.base import require_dense_fits
from voxcli.backends.torch.device import download, numpy_type
from voxcli.backends.torch.grouping import Groups, stable_sort
from voxcli.backends.torch.staged import StagedBackend
from voxcli.cloud import XYZ, Cloud, as_cloud
from voxcli.engine.prepare import (
    DAMAGE,
    Prepared,
    account,
    check_size,
    damage_warnings,
    lattice_for,
    prepare,
    working_dtype,
)
from voxcli.engine.tensors import to_numpy, widened
from voxcli.engine.voting import Labels, labels_of
from voxcli.errors import DataError
from voxcli.grid import Bounds, Lattice
from voxcli.request import Request
from voxcli.support.timing import Timer
from voxcli.voxels import Voxels, type_holding

_COMPARISONS = {"==": "eq", "=": "eq", "!=": "ne", "<=": "le", ">=": "ge", "<": "lt", ">": "gt"}


class Points(NamedTuple):
    table: Tensor
    outline: Cloud  # has the table's length, type and field names, and no memory
    scaled: dict[str, Tensor]

    @classmethod
    def of(cls, table: Tensor) -> Points:
        return cls(table, as_cloud(_outline(table)), {})

    def column(self, name: str) -> Tensor:
        name = self.outline.resolve(name)
        return self.scaled[name] if name in self.scaled else self.table[:, self.outline.names.index(name)]

    def columns(self, names: tuple[str, ...], dtype: torch.dtype) -> Tensor:
        if self.outline.names[: len(names)] == names and self.scaled.keys().isdisjoint(names):
            return self.table[:, : len(names)].to(dtype)
        return torch.stack([self.column(name).to(dtype) for name in names], 1)

    def bounds(self, backend: StagedBackend) -> Bounds | None:
        exact = torch.float64 if self.outline.precise else torch.float32
        return backend.bounds(self.columns(XYZ, exact), None)


def _outline(tensor: Tensor) -> Any:
    return np.broadcast_to(np.zeros((), numpy_type(tensor)), tuple(tensor.shape))


def can_prepare(table: Tensor, request: Request, backend: StagedBackend) -> bool:
    """Scaling, and points that are not float32 or shorter, may need float64 before the backend starts."""
    short = table.is_floating_point() and table.element_size() <= 4
    return backend.hardware.has_float64 or (short and not request.scale)


def voxelize_resident(table: Tensor, request: Request, backend: StagedBackend, labels: Labels) -> Voxels:
    cloud = Points.of(backend.hardware.upload(widened(table)))
    votes = None if labels is None else _labels_of(cloud, labels)
    chosen, rows = _select(cloud, request)
    xyz, features, fields, lattice, _ = prepared = _prepare(chosen, request, backend)
    if request.dense and table.device.type == "cpu":  # a device refuses for itself
        require_dense_fits(len(fields), lattice)

    asked = request if votes is None else dataclasses.replace(request, point_map=True)
    reduced = backend.voxelize(xyz, features, lattice, asked, Timer())
    bounded = chosen if len(chosen.table) else cloud
    record, point_to_voxel, warnings = account(
        reduced, prepared, request, len(table), rows, lambda: bounded.bounds(backend)
    )
    return Voxels(
        reduced.coords,
        reduced.features,
        reduced.counts,
        record,
        point_to_voxel if request.point_map else None,
        reduced.voxels,
        None if votes is None else _vote(votes, point_to_voxel, len(reduced.coords), request),
        _dense(reduced.coords, reduced.features, lattice, request.order) if request.dense else None,
        warnings,
    )


def _select(points: Points, request: Request) -> tuple[Points, Tensor | None]:
    rows = None
    if request.where is not None:
        from voxcli.steps.where import parse

        alternatives = (
            functools.reduce(operator.and_, (_compare(points.column(name), *rest) for name, *rest in terms))
            for terms in parse(request.where)
        )
        rows = functools.reduce(operator.or_, alternatives).nonzero()[:, 0]
    if request.shuffle is not None:
        count = len(points.table if rows is None else rows)
        shuffled = torch.from_numpy(np.random.RandomState(request.shuffle).permutation(count))
        shuffled = shuffled.to(points.table.device, torch.int64)
        rows = shuffled if rows is None else rows[shuffled]
    if rows is not None:
        points = Points.of(points.table[rows])
    stored = torch.float64 if points.outline.precise else torch.float32
    scaled = {
        points.outline.resolve(name): (points.column(name).double() * factor).to(stored)
        for name, factor in (request.scale or {}).items()
    }
    return points._replace(scaled=scaled), rows


def _compare(values: Tensor, sign: str, text: str) -> Tensor:
    number: float = float(text)
    if values.is_floating_point():
        with np.errstate(over="ignore"):
            number = float(numpy_type(values).type(number))
    elif values.dtype == torch.int64 and text.lstrip("+-").isdecimal() and abs(int(text)) < 2**63:
        number = int(text)
    else:
        values = values.double()
    return getattr(values, _COMPARISONS[sign])(number)


def prepare_tensor(table: Tensor, request: Request, backend: Any) -> Prepared:
    """`prepare`, for a tensor and a device backend."""
    if not can_prepare(table, request, backend):
        return prepare(as_cloud(to_numpy(table)), request, backend)
    return _prepare(Points.of(backend.hardware.upload(table)), request, backend)


def _prepare(points: Points, request: Request, backend: StagedBackend) -> Prepared:
    check_size(points.outline)
    bounds = points.bounds(backend) if request.grid.range is None else None
    dtype, warnings = working_dtype(request, points.outline.precise, bounds)
    backend.hardware.require_type(dtype)
    fields = points.outline.feature_names(request.features)
    features = points.columns(fields, getattr(torch, dtype))
    xyz = features[:, :3] if fields[:3] == XYZ else points.columns(XYZ, features.dtype)
    lattice, rounded = lattice_for(points.outline, request, dtype, bounds)
    if points.outline.precise:
        rounded += _damage_warnings(points, fields, features)
    return Prepared(xyz, features, fields, lattice, warnings + rounded)


def _damage_warnings(points: Points, fields: tuple[str, ...], features: Tensor) -> tuple[str, ...]:
    """Only the first damaged value of each field is fetched, for the message."""
    warnings: list[str] = []
    for name, converted in zip(fields, features.unbind(1), strict=True):
        stored = points.column(name)
        back = converted.to(stored.dtype)
        row = ((back - stored).abs() > DAMAGE if stored.is_floating_point() else back != stored).nonzero()[
            :1, 0
        ]
        warnings += damage_warnings(
            Cloud({name: download(stored[row])}), (name,), download(converted[row, None])
        )
    return tuple(warnings)


def _labels_of(points: Points, labels: Any) -> Tensor:
    device = points.table.device
    if not isinstance(labels, str | Tensor):
        return torch.tensor(np.ascontiguousarray(labels_of(points.outline, labels)), device=device)
    values = points.column(labels) if isinstance(labels, str) else widened(labels)
    if tuple(values.shape) not in ((len(points.table),), (len(points.table), 1)):
        labels_of(points.outline, _outline(values))  # raises
    values = values.reshape(-1)
    if numpy_type(values).kind in "iu":
        return values.to(device)
    if not ((values.long().to(values.dtype) == values) & (values.float().abs() < 2.0**63)).all():
        raise DataError("the labels are not whole numbers; choose a field or a tensor of class ids")
    return values.long().to(device)


def _vote(labels: Tensor, point_to_voxel: Tensor, voxels: int, request: Request) -> Tensor:
    """`voting.vote_labels`, by sorting."""
    ignore, stored = request.ignore_label, numpy_type(labels)
    values, voting = labels.long(), point_to_voxel >= 0
    if stored == np.uint64 and (values < 0).any():
        raise DataError("a label is 2**63 or more; number the classes from 0")
    if ignore is not None:
        voting, stored = voting & (values != ignore), type_holding(stored, ignore)
    values, rows = values[voting], point_to_voxel[voting].long()
    candidates, choice = values.unique(return_inverse=True)
    ballots = Groups.by_key(rows * len(candidates) + choice)
    values, rows = values[ballots.firsts()], rows[ballots.firsts()]
    # By voxel, then by most votes; the sort is stable, so a tie goes to the smallest label.
    ranking = stable_sort(rows * 2**31 - ballots.counts)[1]
    races = Groups.of_runs(rows[ranking], ranking)
    best = races.firsts()
    if request.mixed_labels == "ignore":
        best = best[races.counts == 1]
    winners = values.new_full((voxels,), ignore or 0)
    winners[rows[best]] = values[best]
    return winners.to(getattr(torch, stored.name))


def _dense(coords: Tensor, features: Tensor, lattice: Lattice, order: str) -> Tensor:
    nx, ny, nz = lattice.shape
    z, y, x = (coords.flip(1) if order == "xyz" else coords).long().unbind(1)
    dense = features.new_zeros(features.shape[1], math.prod(lattice.shape))
    dense[:, (z * ny + y) * nx + x] = features.T
    return dense.view(features.shape[1], nz, ny, nx)
