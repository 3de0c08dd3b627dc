"""Voxelizing and downsampling from Python."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from voxcli import backends
from voxcli.backends import Backend
from voxcli.cloud import Cloud, as_cloud
from voxcli.engine.driver import voxelize_chunks
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.options import options_in
from voxcli.request import Request
from voxcli.settings.presets import preset
from voxcli.steps import Chunk
from voxcli.support.arrays import is_tensor, on_host
from voxcli.support.timing import Timer
from voxcli.voxels import Downsampled, Voxels

# A field's name, or one integer per point.
Labels = str | ArrayLike | None

_THINNING = frozenset(options_in("thinning"))


def voxelize(points: Cloud | ArrayLike, grid: Grid, *, labels: Labels = None, **options: Any) -> Voxels:
    """Voxelize a cloud, or an `[N, >=3]` array or tensor whose first columns are x, y, z.

    `labels` is a field's name or one integer per point. The options are the flags, with underscores.
    """
    return _voxelize(points, labels, _request(grid, options), None)


def _request(grid: Grid, options: Mapping[str, Any]) -> Request:
    if not _THINNING.isdisjoint(options):
        raise TypeError(f"{min(_THINNING.intersection(options))} is an option of downsample")
    return Request(grid, **options)


def _voxelize(points: Any, labels: Labels, request: Request, own: Backend | None) -> Voxels:
    if is_tensor(points):
        from voxcli.engine.tensors import voxelize_tensor

        return voxelize_tensor(points, labels, request, own)
    backend = own or backends.shared(request.backend, request.device)
    return voxelize_chunks([Chunk.labelled(as_cloud(points), labels)], request, backend, Timer())


class Voxelizer:
    """`voxelize` with fixed settings, for data loaders: picklable, and keeps its scratch memory."""

    def __init__(self, grid: Grid, **options: Any) -> None:
        self.__setstate__(_request(grid, options))

    @classmethod
    def from_preset(cls, name: str, *, hard: bool = False, **options: Any) -> Voxelizer:
        """A voxelizer on a preset's grid; `hard` adds its test-time caps. Other options override it."""
        found = preset(name)
        if hard and found.max_points is None:
            raise UsageError(f"the preset {name} has no caps; give max_points and max_voxels instead of hard")
        caps = {"max_points": found.max_points, "max_voxels": found.max_voxels} if hard else {}
        return cls(found.grid, **(caps | options))

    def __call__(self, points: Cloud | ArrayLike, *, labels: Labels = None) -> Voxels:
        return _voxelize(points, labels, self._request, self._backend)

    def __getstate__(self) -> Request:
        return self._request

    def __setstate__(self, request: Request) -> None:
        self._request = request
        self._backend = backends.create(request.backend, request.device)
        self._backend.keep_scratch = True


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
    labels: str | None = None,
    **options: Any,
) -> Downsampled:
    """Keep one point per voxel. Give a `grid` (or a voxel size), or `target_points` to find one."""
    from voxcli.engine.downsampling.memory import thin_chunks
    from voxcli.pipeline.downsampling import slabs

    if (grid is None) == (target_points is None):
        raise UsageError("give either a grid or target_points")
    grid = grid if isinstance(grid, Grid) else Grid(1 if grid is None else grid)
    options.update(keep=keep, rules=rules, min_points=min_points, target_points=target_points, where=where)
    request = Request(grid, point_map=point_map, dtype=dtype, backend=backend, threads=threads, **options)
    chunk = Chunk(as_cloud(on_host(points) if is_tensor(points) else points), label_field=labels)
    done = thin_chunks([chunk], request, backends.shared(backend, request.device), Timer(), slabs)
    cloud, size = done.base if done.picked is None else done.base.take(done.picked), done.record.lattice.size
    return Downsampled(
        cloud, done.counts, done.source_rows, done.point_to_voxel, size, done.rules, done.warnings
    )
