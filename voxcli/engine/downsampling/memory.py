"""Downsampling a cloud that is in memory."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli import backends
from voxcli.backends import Backend
from voxcli.cloud import XYZ, Cloud, Columns, Packed, as_cloud, concatenate
from voxcli.engine.downsampling.choices import KEEPS, RULES
from voxcli.engine.downsampling.points import thin
from voxcli.engine.downsampling.rules import Groups, choose_rules
from voxcli.engine.downsampling.target import TOLERANCE, find_size
from voxcli.engine.prepare import select, working_dtype
from voxcli.errors import UsageError
from voxcli.grid import Grid, make_lattice
from voxcli.request import MAX_POINTS, Request, check_choice, whole_number
from voxcli.support.timing import Timer
from voxcli.voxelizer import voxelize_cloud
from voxcli.voxels import Dropped, Record, explain_empty

SLAB_POINTS = 750_000


@dataclass(frozen=True)
class Thinning:
    """What downsampling needs to know beside the grid."""

    keep: str = "centroid"
    rules: Mapping[str, str] = field(default_factory=dict)
    min_points: int = 1
    target_points: int | None = None

    def __post_init__(self) -> None:
        check_choice("keep", self.keep, KEEPS)
        for name, rule in self.rules.items():
            check_choice(f"the rule for {name}", rule, RULES)
        whole_number("min_points", self.min_points, 1, MAX_POINTS)
        if self.target_points is not None:
            whole_number("target_points", self.target_points, 1, MAX_POINTS)


@dataclass(frozen=True, eq=False)
class Downsampled:
    """One point per voxel, in rows that ascend by the voxel's (z, y, x)."""

    cloud: Cloud
    counts: NDArray[np.int32]  # the input points behind each
    source_rows: NDArray[np.int32] | None  # where real points are kept, the input row of each
    point_to_voxel: NDArray[np.int32] | None  # on request, each input point's row, or -1
    voxel_size: tuple[float, ...]
    rules: dict[str, str]
    warnings: tuple[str, ...]


class Thinned(NamedTuple):
    """The result before its real points are copied out of the input, which a writer does in chunks."""

    base: Cloud
    picked: NDArray[Any] | None  # the rows of `base` that make the result; None for all
    counts: NDArray[np.int32]
    source_rows: NDArray[np.int32] | None
    point_to_voxel: NDArray[np.int32] | None
    record: Record
    rules: dict[str, str]
    warnings: tuple[str, ...]

    def chunks(self, rows: int) -> Iterator[Cloud]:
        if (picked := self.picked) is None:
            return self.base.parts(rows)
        return (self.base.take(picked[start : start + rows]) for start in range(0, len(picked) or 1, rows))


def downsample(
    points: Cloud | ArrayLike,
    grid: Grid | ArrayLike | None = None,
    *,
    keep: str = "centroid",
    rules: Mapping[str, str] | None = None,
    min_points: int = 1,
    target_points: int | None = None,
    where: str | None = None,
    point_map: bool = False,
    dtype: str = "auto",
    backend: str = "auto",
    threads: int | None = None,
) -> Downsampled:
    """Keep one point per voxel. Give a `grid` (or a voxel size), or `target_points` to find one."""
    if (grid is None) == (target_points is None):
        raise UsageError("give either a grid or target_points")
    grid = grid if isinstance(grid, Grid) else Grid(1 if grid is None else grid)
    request = Request(grid, where=where, point_map=point_map, dtype=dtype, backend=backend, threads=threads)
    thinning = Thinning(keep, rules or {}, min_points, target_points)
    done = thin_cloud(as_cloud(points), request, thinning, backends.shared(backend), Timer())
    cloud = done.base if done.picked is None else done.base.take(done.picked)
    size = done.record.lattice.size
    return Downsampled(
        cloud, done.counts, done.source_rows, done.point_to_voxel, size, done.rules, done.warnings
    )


def for_thinning(request: Request) -> Request:
    """A config may bring settings that are only for `voxelize`."""
    return dataclasses.replace(request, max_points=None, max_voxels=None, shuffle=None, dense=False)


def for_grouping(request: Request) -> Request:
    """The request that only gives the chosen points their voxels."""
    return dataclasses.replace(request, where=None, scale=None, features=(), point_map=True, order="xyz")


def full_voxels(
    groups: Groups, cells: NDArray[Any], min_points: int
) -> tuple[Groups, NDArray[Any], NDArray[Any] | None]:
    """The voxels with enough points, and the rows of the points in them (None: all)."""
    if min_points > 1:
        full = groups.counts >= min_points
        renumbered = np.append(np.where(full, np.cumsum(full, dtype=np.int32) - 1, -1), np.int32(-1))
        groups, cells = Groups(renumbered[groups.rows], groups.counts[full]), cells[full]
    if groups.counts.sum() == len(groups.rows):
        return groups, cells, None
    inside = np.flatnonzero(groups.rows >= 0)
    return Groups(groups.rows[inside], groups.counts), cells, inside


def explain_no_points(record: Record, thinning: Thinning) -> str:
    if sum(record.dropped) == record.points:
        return explain_empty(record)
    return f"the result is empty: no voxel has {thinning.min_points} points; lower --min-points"


def with_vote(thinning: Thinning, labels: str) -> Thinning:
    return dataclasses.replace(thinning, rules={labels: "vote", **thinning.rules})


def thin_cloud(cloud: Cloud, request: Request, thinning: Thinning, backend: Backend, timer: Timer) -> Thinned:
    request = for_thinning(request)
    chosen, passed = select(cloud, request)
    rules = choose_rules(chosen, thinning.keep, thinning.rules)
    grouping = for_grouping(request)
    warnings = list(cloud.warnings)
    if thinning.target_points is not None:
        request = dataclasses.replace(request, grid=_grid_for_target(chosen, grouping, thinning, backend))
        grouping = dataclasses.replace(grouping, grid=request.grid)
        timer.lap("search")
    lattice = None
    if (
        sliced := isinstance(chosen.fields, Packed)
        and len(chosen) > 2 * SLAB_POINTS
        and not request.grid.range
    ):
        bounds = chosen.bounds()
        dtype, coarse = working_dtype(request, chosen.precise, bounds)
        grouping, lattice = (
            dataclasses.replace(grouping, dtype=dtype),
            make_lattice(request.grid, dtype, bounds),
        )
        warnings += coarse

    point_map = np.full(len(cloud), -1, np.int32) if request.point_map else None
    dropped = np.array(Dropped(where=len(cloud) - len(chosen)))
    parts, picks, counts = [], [], list[NDArray[Any]]()
    for rows in _slabs(chosen, lattice) if sliced else [None]:
        slab = chosen if rows is None else chosen.take(rows)
        voxels = voxelize_cloud(slab, grouping, backend, timer)
        lattice = lattice or voxels.record.lattice
        dropped += voxels.record.dropped
        warnings += voxels.warnings if len(voxels) else ()
        groups, cells, inside = full_voxels(
            Groups(voxels.point_to_voxel, voxels.counts), voxels.coords, thinning.min_points
        )
        if inside is not None:
            slab, rows = slab.take(inside), _of(rows, inside)
        if point_map is not None:
            point_map[_of(passed, slice(None) if rows is None else rows)] = groups.rows + sum(
                map(len, counts)
            )
        centers = functools.partial(_centers, voxels.record, cells)
        part, picked = thin(slab, groups, thinning.keep, rules, centers)
        parts += [] if part is None else [part]
        picks += [] if picked is None else [_of(rows, picked).astype(np.int32)]
        counts.append(groups.counts)
        timer.lap("thin" + backend.host_mark)

    assert lattice is not None
    record = Record(request, lattice, chosen.names, len(cloud), Dropped(*dropped.tolist()))
    total = sum(map(len, counts))
    if not total:
        warnings.append(explain_no_points(record._replace(bounds=chosen.bounds()), thinning))
    if (target := thinning.target_points) and abs(total - target) > TOLERANCE * target:
        warnings.append(f"no voxel size found gives {target:,} points; the closest gives {total:,}")
    kept = np.concatenate(picks) if picks else None
    sources = None if kept is None else _of(passed, kept).astype(np.int32, copy=False)
    base, kept = (concatenate(parts), None) if parts else (chosen, kept)
    unique = tuple(dict.fromkeys(warnings))
    return Thinned(base, kept, np.concatenate(counts), sources, point_map, record, rules, unique)


def _of(rows: NDArray[Any] | None, chosen: Any) -> Any:
    """Rows of a selection as rows of what it was selected from."""
    return chosen if rows is None else rows[chosen]


def _centers(record: Record, cells: NDArray[Any]) -> NDArray[np.float64]:
    return record.lattice.position(cells + 0.5)


def _slabs(cloud: Cloud, lattice: Any) -> Iterator[NDArray[Any]]:
    """The rows of each slab of voxels, in the result's order. Unpacking one at a time bounds the memory."""

    def cells(part: Cloud, axis: int) -> NDArray[np.int64]:
        number = np.dtype(lattice.dtype).type
        steps = (part[XYZ[axis]].astype(number, copy=False) - number(lattice.anchor[axis])) / number(
            lattice.size[axis]
        )
        return np.floor(steps).astype(np.int64) - lattice.offset[axis]

    def keys(part: Cloud) -> NDArray[np.int64]:
        return cells(part, 2) * lattice.shape[1] + cells(part, 1)

    sample = np.sort(keys(cloud.take(np.arange(0, len(cloud), len(cloud) // 4096 + 1))))
    borders = np.unique(sample[:: max(128, len(sample) * SLAB_POINTS // len(cloud))])[1:]
    slab = np.concatenate(
        [(keys(part) >= borders[:, None]).sum(axis=0, dtype=np.uint8) for part in cloud.parts(32_768)]
    )
    return (np.flatnonzero(slab == one) for one in range(len(borders) + 1))


def _grid_for_target(cloud: Cloud, request: Request, thinning: Thinning, backend: Backend) -> Grid:
    """A grid of cubes, with the request's range or origin."""
    box, origin, bounds = request.grid.range, request.grid.origin, cloud.bounds()
    if bounds is None or thinning.target_points is None:
        return request.grid
    low, high = (box[:3], box[3:]) if box else bounds
    edges = np.subtract(high, low)
    largest = 1.9 * edges.min() if box else np.inf  # beyond it a box has no cell
    xyz = Cloud(Columns(cloud.table(XYZ, np.float64 if cloud.precise else np.float32), XYZ), cloud.source)

    def grid(size: float) -> Grid:
        return Grid(min(size, largest), box, origin)

    def count(size: float) -> int:
        counting = dataclasses.replace(request, grid=grid(size), point_map=False)
        return int((voxelize_cloud(xyz, counting, backend, Timer()).counts >= thinning.min_points).sum())

    return grid(find_size(count, thinning.target_points, len(cloud), float(edges.max()) or 1.0))
