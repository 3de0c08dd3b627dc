"""From the columns that a strategy gives to `Voxels`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.aggregation.in_memory import aggregate_chunks, aggregate_selection
from voxcli.aggregation.long_sums import MOST_TERMS, long_sum_warnings
from voxcli.aggregation.reductions import CELLS, COUNTS
from voxcli.aggregation.task import Aggregated
from voxcli.backends import Backend
from voxcli.grid import Lattice
from voxcli.io.source import ONLY_VERTICES
from voxcli.operations.voxelize.task import VoxelizeTask
from voxcli.request import Request
from voxcli.settings.unused import not_used
from voxcli.steps.applying import permutation
from voxcli.steps.base import Chunk, Selection
from voxcli.support.arrays import Array, cast, full, library, on_device_of, on_host, take
from voxcli.support.timing import UNTIMED, Timer
from voxcli.support.words import counted
from voxcli.voxels import Dropped, Voxels
from voxcli.warning import DataWarning, Warnings


def voxelize_chunks(chunks: Sequence[Chunk], request: Request, backend: Backend, timer: Timer) -> Voxels:
    """For callers that voxelize the same points many times."""
    return as_voxels(done := aggregate_chunks(VoxelizeTask(request, backend, timer), chunks), finish(done))


def voxelize_selection(chosen: Selection, request: Request, backend: Backend, timer: Timer) -> Voxels:
    return as_voxels(done := aggregate_selection(VoxelizeTask(request, backend, timer), chosen), finish(done))


def finish(done: Aggregated[VoxelizeTask]) -> Warnings:
    """Gives it the rows and the features that a result has, and returns all its warnings."""
    task = done.task
    request, lattice, cloud = task.request, done.record.lattice, done.schema
    warnings = cloud.notices + done.warnings + tuple(task.feature_type.warnings(lattice))
    if request.mesh == "vertices":
        warnings = tuple(warning for warning in warnings if warning.code != ONLY_VERTICES)
    elif request.mesh == "solid" and task.takes_faces and done.record.mesh is None:
        warnings += (not_used("mesh", "there are no faces to fill").about(cloud.source),)
    for flag in task.flagged:
        warnings += _leave_out_invalid_values(done, flag)
    if request.sample_voxels is not None and done.voxels > request.sample_voxels:
        _sample(done, request.sample_voxels)
    if not done.voxels:
        return warnings + done.empty_warnings
    if (cloud.precise or done.record.kept - done.voxels >= MOST_TERMS) and done.record.fields:
        warnings += long_sum_warnings(cloud, request, lattice, task.dtype, done.most_points)
    return warnings


def _leave_out_invalid_values(done: Aggregated[VoxelizeTask], flag: str) -> Warnings:
    """Such a point still counts for its other fields."""
    invalid = int(sum(done.read(f"{flag} count", *rows).sum() for rows in done.ranges(1 << 20, 16)))
    if not invalid:  # the flagged points have no voxel
        return ()
    cause, source = (
        f"has no valid {', '.join(done.task.flagged[flag])} for {counted(invalid, 'point')}",
        done.schema.source,
    )
    if flag not in done.columns:
        fix = f"--where {flag}==0 drops them"
        return (DataWarning("invalid-values", f"{cause}, and the stored values count", fix, source),)
    plain, places = f"features before {flag}", list(done.task.flagged_features(flag))

    def features(start: int, stop: int) -> Array:
        values = on_host(before := done.read(plain, start, stop))
        values[:, places] = on_host(done.read(flag, start, stop))
        return on_device_of(before, values)

    done.columns |= {plain: done.columns["features"], "features": features}
    return (DataWarning("invalid-values", f"{cause}, and those values are left out", source=source),)


def _sample(done: Aggregated[VoxelizeTask], most: int) -> None:
    """MinkUNet's cap in training: some voxels at random, or with no shuffle the first."""
    request, rng = done.task.request, done.task.rng
    at_random = rng is not None or request.shuffle is not None
    order = permutation(done.voxels, request, rng)[:most] if at_random else np.arange(most)
    columns = {name: take(one := done.read(name), on_device_of(one, order)) for name in done.columns}
    counts = columns[COUNTS]
    if done.point_map is not None:
        renumbered = np.full(done.voxels + 1, -1, np.int32)
        renumbered[order] = np.arange(most)
        done.point_map = on_device_of(counts, renumbered)[done.point_map]
    dropped = Dropped(max_voxels=int(done.read(COUNTS).sum() - counts.sum())).plus(done.record.dropped)
    done.columns, done.voxels, done.most_points = columns, most, lambda: int(counts.max())
    done.record = done.record._replace(dropped=dropped)


def as_voxels(done: Aggregated[VoxelizeTask], warnings: Warnings) -> Voxels:
    """The whole result, in memory."""
    request, lattice, columns = done.task.request, done.record.lattice, done.columns
    coords, features, dense = done.read(CELLS), done.read("features"), None
    points = () if request.prepared is None else _prepared(done)
    if request.dense:
        shape, fill = (features.shape[1], *lattice.shape[::-1]), 0 if request.fill is None else request.fill
        dense = full(features, shape, fill)
        dense.reshape(shape[0], math.prod(shape[1:]))[:, dense_places(coords, lattice, request)] = features.T
        done.task.timer.lap("dense")
    labels = done.read("labels") if "labels" in columns else None
    arrays = done.point_map, columns.get("voxels"), labels, dense
    return Voxels(coords, features, done.read(COUNTS), done.record, *arrays, warnings, *points)


def _prepared(done: Aggregated[VoxelizeTask]) -> Any:
    """The points that a model takes as they are, and each one's cell in the order of `coords`."""
    assert done.points is not None
    request, lattice, xyz = done.task.request, done.record.lattice, done.aggregation.places(done.points)
    if request.prepared == "pillars":  # whatever their height
        xyz = xyz * 1
        xyz[:, 2] = lattice.anchor[2]
    cells = done.task.backend.dynamic_voxelize(xyz, lattice, UNTIMED)
    return done.points.table * 1, cells if request.order == "zyx" else library(cells).stack(
        list(cells.T)[::-1], 1
    )


def dense_places(coords: Array, lattice: Lattice, request: Request) -> Array:
    """Each voxel's place in a flattened `[Z, Y, X]` array."""
    x, y, z = (cast(coords[:, request.order.index(axis)], np.int64) for axis in "xyz")
    return (z * lattice.shape[1] + y) * lattice.shape[0] + x
