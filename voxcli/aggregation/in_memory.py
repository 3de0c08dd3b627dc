"""The strategy for points that are all in memory: group them once, and then compute each reduction."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from voxcli.aggregation.long_sums import with_long_sums
from voxcli.aggregation.points import Points
from voxcli.aggregation.reductions import (
    CELLS,
    COUNTS,
    Extra,
    LongSum,
    is_whole_point,
)
from voxcli.aggregation.task import Aggregated, Aggregation, Column, SomeTask, record_of
from voxcli.backends import Backend, Reduced
from voxcli.cells.lattices import bounds_of, check_size, fitting, working_dtype
from voxcli.cells.rules import with_wide_features, without_cell_rule
from voxcli.cloud import Cloud, Columns, Packed
from voxcli.grid import Bounds, Lattice
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk, Selection
from voxcli.support.arrays import Array, full, on_device_of, rows_where, take
from voxcli.support.timing import UNTIMED, Timer
from voxcli.voxels import Dropped
from voxcli.warning import Warnings

SLAB_POINTS = 300_000  # few enough that each slab gets the memory that the one before it freed
_POSITION = Extra("positions")


def aggregate_chunks(task: SomeTask, chunks: Sequence[Chunk]) -> Aggregated[SomeTask]:
    if task.takes_faces and any(chunk.cloud.faces for chunk in chunks):
        from voxcli.aggregation.surfaces import aggregate_surface

        return aggregate_surface(task, chunks)
    request, dtype = task.request, None
    if (request.steps or chunks[0].options) and not task.keeps_fields:
        # Only where the precision is certain beforehand may moved points be rounded to it at once.
        dtype, doubts = working_dtype(request, True, None)
        dtype = dtype if request.grid.range is not None and not doubts else "float64"
    rows = request.point_map or task.keeps_fields
    chosen = apply_steps(chunks, request, task.backend, dtype=dtype, rows=rows, rng=task.rng)
    return aggregate_selection(task, chosen, chunks)


def aggregate_selection(
    task: SomeTask, chosen: Selection, chunks: Sequence[Chunk] = ()
) -> Aggregated[SomeTask]:
    """`chosen` is what the steps have left of the `chunks`."""
    cloud = chosen.cloud
    check_size(cloud.source, chosen.points)
    task.inspect(chosen)
    fit = fitting(task.request, cloud.precise, lambda asked: bounds_of(cloud, asked, task.backend))
    return aggregate_on(*task.lattice(cloud, *fit), task, chosen, chunks)


def aggregate_on(
    lattice: Lattice, warnings: Warnings, task: SomeTask, chosen: Selection, chunks: Sequence[Chunk]
) -> Aggregated[SomeTask]:
    """For points that the task has inspected."""
    cloud, backend, request = chosen.cloud, task.backend, task.request
    aggregation = task.aggregation(chosen, lattice)
    points = aggregation.points(chosen)
    is_packed = type(cloud.fields) is not Columns and isinstance(points.cloud.fields, Packed)
    if chosen.cells is not None:
        by_cells = aggregation._replace(
            lattice=lattice.in_cells(), request=aggregation.request.replace(point_map=False)
        )
        columns, grouped = reduce_points(points, by_cells, without_cell_rule(backend), task.timer)
    elif (
        is_packed
        and len(cloud) > 5 * SLAB_POINTS
        and any(map(is_whole_point, aggregation.reductions.values()))
    ):
        columns, grouped = _reduce_by_rows(points, aggregation, backend, task.timer)
    else:
        columns, grouped = reduce_points(points, aggregation, backend, task.timer)

    def unrounded_bounds() -> Bounds | None:
        return bounds_of(apply_steps(chunks, request).cloud if chunks else cloud, request, backend)

    record = record_of(
        task, aggregation, chosen.points, chosen.dropped.plus(grouped.dropped), unrounded_bounds
    )
    point_map = grouped.point_to_voxel if request.point_map and chosen.cells is None else None
    if point_map is not None and chosen.rows is not None:
        point_map = full(point_map, (chosen.points,), -1, np.int32)
        point_map[chosen.rows] = grouped.point_to_voxel
    return Aggregated(
        task,
        aggregation,
        columns,
        record,
        voxels=len(grouped.counts),
        most_points=grouped.most_points,
        schema=cloud,
        source=chunks[0].cloud if chunks else cloud,
        some_points=cloud,
        warnings=warnings,
        point_map=point_map,
        chunks=chunks,
        points=points,
        input_rows=chosen.rows,
    )


def reduce_points(
    points: Points, aggregation: Aggregation, backend: Backend, timer: Timer
) -> tuple[dict[str, Column], Reduced]:
    """The columns, and the grouping. The points must be all those of their voxels."""
    request, lattice, fused = aggregation.request, aggregation.lattice, aggregation.fused
    xyz = aggregation.places(points)
    timer.lap("prepare" + backend.host_mark)
    asked = (
        request.replace(point_map=True) if aggregation.needs_members or request.min_points > 1 else request
    )
    if fused is None:
        grouped = backend.group(xyz, lattice, asked, timer)
    else:
        own = backend if aggregation.fused_dtype == lattice.dtype else with_wide_features(backend, request)
        grouped = own.voxelize(xyz, points.table, lattice, asked, timer)
    del xyz
    if request.min_points > 1:
        grouped = _without_sparse_voxels(grouped, request.min_points)

    known = {CELLS: grouped.coords, COUNTS: grouped.counts, fused: grouped.features}
    columns: dict[str, Column] = {} if grouped.voxels is None else {"voxels": grouped.voxels}
    groups = None
    for name, reduction in aggregation.reductions.items():
        if type(reduction) is LongSum:
            places = functools.partial(aggregation.places, points)
            column = with_long_sums(reduction.rule, grouped, points.table, places, lattice, request, backend)
            timer.lap(aggregation.stage + backend.host_mark)
        elif (column := known.get(reduction)) is None:
            from voxcli.aggregation.groups import GroupedPoints  # which the plain job does not load

            groups = groups or GroupedPoints(points, aggregation, grouped, known, backend)
            column = groups.column(reduction)
            timer.lap(aggregation.stage_of(name) + backend.host_mark)
        columns[name] = column
    return columns, grouped


def _reduce_by_rows(
    points: Points, aggregation: Aggregation, backend: Backend, timer: Timer
) -> tuple[dict[str, Column], Reduced]:
    """`reduce_points` for picking among packed records, whose coordinates are unpacked a slab at a time."""
    from voxcli.aggregation.groups import points_at
    from voxcli.streaming.partitioning import keys_of, rows_by_slab

    def some(rows: Array) -> Points:
        extras = {name: values[rows] for name, values in points.extras.items()}
        return Points(points.cloud.take(rows), {**extras, _POSITION.name: rows})

    def keys(cloud: Cloud) -> Array:
        cells = backend.dynamic_voxelize(aggregation.places(Points(cloud, {})), aggregation.lattice, UNTIMED)
        return keys_of(cells, aggregation.lattice.shape)

    picks = {name: one for name, one in aggregation.reductions.items() if is_whole_point(one)}
    reductions = {
        **aggregation.reductions,
        **{name: one._replace(values=_POSITION) for name, one in picks.items()},
    }
    parts, voxels, dropped = [], 0, Dropped()
    point_map = np.empty(len(points.cloud), np.int32) if aggregation.request.point_map else None
    for rows in rows_by_slab(points.cloud, keys, SLAB_POINTS, backend):
        part, grouped = reduce_points(some(rows), aggregation._replace(reductions=reductions), backend, timer)
        if point_map is not None:
            point_map[rows] = np.where((own := grouped.point_to_voxel) < 0, own, own + voxels)
        parts.append(part)
        voxels, dropped = voxels + len(grouped.counts), dropped.plus(grouped.dropped)
    columns: dict[str, Column] = {name: np.concatenate([part[name] for part in parts]) for name in reductions}
    columns |= {name: points_at(points.cloud, columns[name]) for name in picks}
    return columns, Reduced(None, None, columns[COUNTS], dropped, point_map)


def _without_sparse_voxels(grouped: Reduced, least: int) -> Reduced:
    is_kept = grouped.counts >= least
    kept = rows_where(is_kept)
    rows = full(grouped.counts, (len(is_kept) + 1,), -1, np.int32)  # the last is for the row -1
    rows[kept] = on_device_of(rows, np.arange(len(kept), dtype=np.int32))
    dropped = Dropped(min_points=int(grouped.counts[~is_kept].sum())).plus(grouped.dropped)
    coords, features, counts, voxels = (
        None if one is None else take(one, kept)
        for one in (grouped.coords, grouped.features, grouped.counts, grouped.voxels)
    )
    return Reduced(coords, features, counts, dropped, rows[grouped.point_to_voxel], voxels)
