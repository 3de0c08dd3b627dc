"""The one way from points to voxels: steps, precision, backend, accounting, labels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from voxcli.backends import Backend
from voxcli.backends.base import require_dense_fits
from voxcli.engine.flagged import count_flagged, flag_warnings
from voxcli.engine.prepare import prepare
from voxcli.engine.voting import vote_labels
from voxcli.grid import Bounds, Lattice
from voxcli.request import Request
from voxcli.steps import Chunk, Selection, select
from voxcli.support.arrays import Array, cast, full, is_tensor
from voxcli.support.timing import Timer
from voxcli.voxels import Record, Voxels, explain_empty


def voxelize_chunks(chunks: Sequence[Chunk], request: Request, backend: Backend, timer: Timer) -> Voxels:
    return voxelize_selection(select(chunks, request), request, backend, timer)


def voxelize_selection(chosen: Selection, request: Request, backend: Backend, timer: Timer) -> Voxels:
    xyz, features, fields, lattice, warnings = prepare(chosen.cloud, request, backend)
    warnings += flag_warnings(chosen.cloud, count_flagged(chosen.cloud), request, fields)
    if request.dense and not (is_tensor(xyz) and xyz.device.type != "cpu"):  # a device refuses for itself
        require_dense_fits(len(fields), lattice)
    timer.lap("prepare" + backend.host_mark)

    asked = request if chosen.labels is None else request.replace(point_map=True)
    reduced = backend.voxelize(xyz, features, lattice, asked, timer)
    voxels, labels, dense = len(reduced.coords), None, None
    if chosen.labels is not None:
        labels = vote_labels(chosen.labels, reduced.point_to_voxel, voxels, request)
        timer.lap("labels" + backend.host_mark)
    if request.dense:
        dense = full(xyz, (len(fields), *lattice.shape[::-1]), 0)
        flat = dense.reshape(len(fields), math.prod(lattice.shape))
        flat[:, dense_places(reduced.coords, lattice, request)] = reduced.features.T
        timer.lap("dense")
    record = Record(request, lattice, fields, chosen.points, chosen.dropped.plus(reduced.dropped))
    record, empty = explained(record, chosen.cloud.bounds)
    point_map = for_input_rows(reduced.point_to_voxel, chosen) if request.point_map else None
    warnings = chosen.cloud.warnings + warnings + empty
    return Voxels(
        reduced.coords,
        reduced.features,
        reduced.counts,
        record,
        point_map,
        reduced.voxels,
        labels,
        dense,
        warnings,
    )


def explained(record: Record, bounds: Callable[[], Bounds | None]) -> tuple[Record, tuple[str, ...]]:
    """If no point was kept, the record gets the bounds of those that the steps left, and a warning."""
    if record.kept:
        return record, ()
    record = record._replace(bounds=bounds())
    return record, (explain_empty(record),)


def for_input_rows(point_to_voxel: Array, chosen: Selection) -> Array:
    """From a point map of the chosen points to one of the input's."""
    if chosen.rows is None:
        return point_to_voxel
    whole = full(point_to_voxel, (chosen.points,), -1, np.int32)
    whole[chosen.rows] = point_to_voxel
    return whole


def dense_places(coords: Array, lattice: Lattice, request: Request) -> Array:
    """Each voxel's place in a flattened `[Z, Y, X]` array."""
    x, y, z = (cast(coords[:, request.order.index(axis)], np.int64) for axis in "xyz")
    return (z * lattice.shape[1] + y) * lattice.shape[0] + x
