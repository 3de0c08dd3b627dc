"""Aggregating a mesh in memory. The points of its surface go the way of any cloud's, but know their cells."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation.in_memory import aggregate_on
from voxcli.aggregation.reductions import CELLS
from voxcli.aggregation.surface_points import surface_points
from voxcli.aggregation.task import Aggregated, SomeTask
from voxcli.backends import Backend
from voxcli.cells.meshes import PlacedMesh, place, require_room_for
from voxcli.cells.solids import FILLED_CELL_BYTES, Runs, Solid
from voxcli.cells.spaces import KeyedBox, places_among
from voxcli.cloud import XYZ, Cloud, Faces, concatenate
from voxcli.errors import UsageError
from voxcli.options.table import CAUSES
from voxcli.request import Request
from voxcli.steps.applying import apply_steps, mark
from voxcli.steps.base import Chunk, Filter
from voxcli.steps.compiling import steps_of
from voxcli.support.arrays import on_host, runs_of, type_holding
from voxcli.voxels import MeshCounts
from voxcli.warning import DataWarning

# The bytes for each of the surface's points, those for each field, and the extra where NumPy does the work.
_A_POINT, _A_FIELD, _IN_NUMPY = 48, 16, 96
_NOTHING_FILLED = DataWarning(
    "nothing-filled",
    "has no cell inside it, so its solid is its surface: it is thinner than a voxel, or too open to hold one",
)


def aggregate_surface(task: SomeTask, chunks: Sequence[Chunk]) -> Aggregated[SomeTask]:
    request = task.request
    moved = concatenate([_moved(chunk, request) for chunk in chunks])
    mesh, names = place(moved, request, task.backend), task.fields_needed(chunks[0])
    task.timer.lap("prepare" + task.backend.host_mark)
    solid = Solid(mesh, moved.source) if request.mesh == "solid" and mesh.bounds else None
    pieces, outside = mesh.cut(moved.source, bytes_a_point(request, task.backend, len(names)))
    task.timer.lap("surface" + task.backend.host_mark)

    firsts = list(itertools.accumulate((len(Faces.of(chunk.cloud).triangles) for chunk in chunks), initial=0))
    shares = (
        np.split(pieces, mesh.numbers_of(pieces).searchsorted(firsts[1:-1])) if len(chunks) > 1 else [pieces]
    )
    points = [
        surface_points(chunk, names, mesh, share, first)
        for chunk, share, first in zip(chunks, shares, firsts, strict=False)
    ]
    chosen = apply_steps(points, request, rng=task.rng)
    del points, shares
    # A triangle that reaches no cell counts as one dropped point.
    non_finite = firsts[-1] - len(mesh.triangles.corners)
    chosen = chosen._replace(
        cells=pieces["cell"] if chosen.rows is None else pieces["cell"][chosen.rows],
        points=chosen.points + non_finite + outside,
        dropped=chosen.dropped.plus((non_finite, outside)),
    )
    task.inspect(chosen)
    done = aggregate_on(mesh.lattice, mesh.warnings, task, chosen, chunks)

    surface_voxels = done.voxels
    if solid is not None:
        _fill(done, solid.interior(_cells_of(done)))
        if done.voxels == surface_voxels and solid.has_room_inside:
            done.warnings += (_NOTHING_FILLED.about(moved.source),)
        task.timer.lap("solid" + task.backend.host_mark)
    if request.point_map:
        done.point_map = _rows_of_vertices(done, mesh, moved)
    done.record = done.record._replace(mesh=MeshCounts(len(moved), firsts[-1], done.voxels - surface_voxels))
    return done


def _moved(chunk: Chunk, request: Request) -> Cloud:
    """Its vertices where the steps take them. Filters are left for the points of the surface."""
    steps = steps_of(request, chunk.options)
    filters = [step for step in steps if isinstance(step, Filter)]
    causes = [step.name for step in filters] + ["min_points"] * (request.min_points > 1)
    if causes and request.mesh == "solid":
        raise UsageError(
            f"{chunk.cloud.source}: a solid needs the whole surface, and would lose the part that is dropped "
            f"({CAUSES[causes[0]]}); cut it with --range, or give --mesh surface"
        )
    return (
        mark(chunk, tuple(step for step in steps if step not in filters))[0].cloud if steps else chunk.cloud
    )


def bytes_a_point(request: Request, backend: Backend, fields: int) -> int:
    return _A_POINT + _A_FIELD * fields + _IN_NUMPY * (backend.name != "cpu" or bool(request.steps))


def _cells_of(done: Aggregated) -> NDArray[np.int32]:
    """`[3, M]`: x, y, z."""
    return on_host(done.read(CELLS)).T[:: 1 if done.task.request.order == "xyz" else -1]


def _grid_of(done: Aggregated) -> KeyedBox:
    return KeyedBox(np.zeros(3, np.int64), np.array(done.record.lattice.shape))


def _fill(done: Aggregated, interior: Runs) -> None:
    """Gives the interior's cells their rows. They have no points, so their features are 0."""
    request, columns = done.task.request, {name: on_host(done.read(name)) for name in done.columns}
    voxels = done.voxels + int(interior.lengths.sum())
    require_room_for(voxels, FILLED_CELL_BYTES + columns["features"][:1].nbytes, done.schema.source, "solid")
    firsts = np.concatenate([_cells_of(done), interior.firsts], axis=1)
    order = _grid_of(done).keys(firsts).argsort(kind="stable")
    firsts, lengths = (
        firsts.take(order, 1),
        np.append(np.ones(done.voxels, np.int64), interior.lengths)[order],
    )
    surface_rows = (np.cumsum(lengths) - 1)[order < done.voxels]
    coords = np.repeat(
        firsts[:: 1 if request.order == "xyz" else -1].T.astype(np.int32, order="C"), lengths, 0
    )
    coords[:, request.order.index("x")] = runs_of(firsts[0], lengths)
    done.columns[CELLS], done.voxels = coords, voxels
    for name in columns.keys() - {CELLS}:
        values = columns[name]
        if name == "labels":  # of which 0 may be a class
            none = -1 if request.ignore_label is None else request.ignore_label
            filled = np.full(
                voxels, none, np.int64 if values.itemsize == 8 else type_holding(values.dtype, none)
            )
        else:
            filled = np.zeros((voxels, *values.shape[1:]), values.dtype)
        filled[surface_rows] = values
        done.columns[name] = filled


def _rows_of_vertices(done: Aggregated, mesh: PlacedMesh, vertices: Cloud) -> NDArray[np.int32]:
    """One that no triangle uses may lie anywhere, and has a row only within the triangles' bounds."""
    grid, xyz, rows = _grid_of(done), vertices.table(XYZ, np.float64), np.full(len(vertices), -1, np.int32)
    low, high = mesh.bounds or (np.inf, -np.inf)
    inside = np.flatnonzero(((xyz >= low) & (xyz <= high)).all(axis=1) & grid.holds(mesh.triangles.axes))
    cells = mesh.triangles.axes[:, inside].astype(np.int64)
    rows[inside] = places_among(grid.keys(_cells_of(done)), grid.keys(cells))
    return rows
