"""Downsampling points that are in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cloud import Cloud, Packed, concatenate
from voxcli.grid import Lattice
from voxcli.operations.common.cell_rules import with_cell_rule
from voxcli.operations.common.lattices import bounds_of, check_size, fitting
from voxcli.operations.common.records import explain_if_empty, for_input_rows
from voxcli.operations.downsample.cells import downsampling_lattice
from voxcli.operations.downsample.points import Downsampler
from voxcli.operations.downsample.rules import with_label_vote
from voxcli.operations.downsample.target import grid_for_target, target_warnings
from voxcli.request import Request
from voxcli.steps import Chunk, apply_steps
from voxcli.support.timing import Timer
from voxcli.voxels import Record
from voxcli.warning import Warnings

SLAB_POINTS = 300_000  # few enough that each slab gets the memory that the one before it freed
_MOST_SLABS = 40  # more might be dealt twice


class Representatives(NamedTuple):
    """A point for each voxel. Real points stay in the input until a writer copies them, in chunks."""

    base: Cloud
    picked: NDArray[Any] | None  # the rows of `base` that make the result; None for all
    counts: NDArray[np.int32]
    source_rows: NDArray[np.int32] | None
    point_to_voxel: NDArray[np.int32] | None
    record: Record
    rules: dict[str, str]
    warnings: Warnings

    def parts(self, rows: int) -> Iterator[Cloud]:
        if (picked := self.picked) is None:
            return self.base.parts(rows)
        return (self.base.take(picked[start : start + rows]) for start in range(0, len(picked) or 1, rows))


def downsample_chunks(
    chunks: Sequence[Chunk], request: Request, backend: Backend, timer: Timer
) -> Representatives:
    request, backend = with_label_vote(request, chunks[0].label_field), with_cell_rule(backend, request)
    cloud, _, passed, points, dropped = chosen = apply_steps(chunks, request, backend)
    check_size(cloud.source, points)
    if request.target_points is not None:
        request = request.replace(grid=grid_for_target(cloud, request.target_points, request, backend))
        timer.lap("search")
    fit = fitting(request, cloud.precise, lambda asked: bounds_of(cloud, asked, backend))
    lattice, warnings = downsampling_lattice(cloud, *fit)
    downsampler = Downsampler(cloud, request, lattice, backend, timer)

    point_map = np.empty(len(cloud), np.int32) if request.point_map else None
    parts, picks, counts = [], [], list[NDArray[Any]]()
    for rows in _slabs(cloud, lattice, request, backend):
        slab = downsampler.downsample(cloud if rows is None else cloud.take(rows))
        if point_map is not None:
            own, before = slab.point_to_voxel, sum(map(len, counts))
            point_map[slice(None) if rows is None else rows] = np.where(own < 0, own, own + before)
        parts += [] if slab.cloud is None else [slab.cloud]
        picks += [] if slab.picked is None else [_rows_in_whole(rows, slab.picked)]
        counts.append(slab.counts)
        dropped = dropped.plus(slab.dropped)

    record = Record(request, lattice, cloud.names, points, dropped)
    record, empty = explain_if_empty(record, lambda: bounds_of(cloud, request, backend))
    warnings = cloud.notices + (empty or warnings) + target_warnings(request, sum(map(len, counts)))
    kept = np.concatenate(picks) if picks else None
    sources = None if kept is None else _rows_in_whole(passed, kept)
    base, kept = (concatenate(parts), None) if parts else (cloud, kept)
    point_map = None if point_map is None else for_input_rows(point_map, chosen)
    return Representatives(
        base, kept, np.concatenate(counts), sources, point_map, record, downsampler.rules, warnings
    )


def _slabs(
    cloud: Cloud, lattice: Lattice, request: Request, backend: Backend
) -> Iterable[NDArray[Any] | None]:
    """The rows of each slab, where None stands for all. Packed records are unpacked a slab at a time."""
    if not isinstance(cloud.fields, Packed) or len(cloud) <= 5 * SLAB_POINTS:
        return [None]
    from voxcli.operations.downsample.slabs import rows_by_slab

    return rows_by_slab(cloud, lattice, request, backend, max(SLAB_POINTS, len(cloud) // _MOST_SLABS))


def _rows_in_whole(rows: NDArray[Any] | None, chosen: NDArray[Any]) -> NDArray[np.int32]:
    """Rows of a selection as rows of what it was selected from."""
    return (chosen if rows is None else rows[chosen]).astype(np.int32, copy=False)
