"""Voxelizing and downsampling from Python."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from voxcli import backends
from voxcli.calls import chunks_of, for_this_call, recording_in, resolve_call, settle, voxelize_call
from voxcli.cloud import Cloud
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.options import GROUPS
from voxcli.request import Request
from voxcli.steps import apply_steps
from voxcli.support.timing import Timer
from voxcli.voxels import Downsampled, Voxels

if TYPE_CHECKING:
    from voxcli.operations.occupancy.result import Occupancy
    from voxcli.settings.resolve import Settings

PathLike = str | os.PathLike[str]
# A field's name, or one integer per point; for files also a label file, or auto.
Labels = str | ArrayLike | None

_UNSAID = tuple(0 for _ in "xyz")  # no caller's own (0, 0, 0) is this very tuple
_VOXELS_ONLY = ("Features", "Hard mode", "Arrays", "Cells", "Model input")


def voxelize(points: Cloud | ArrayLike, grid: Grid, *, labels: Labels = None, **options: Any) -> Voxels:
    """Voxelize a cloud, an `[N, >=3]` array or tensor whose first columns are x, y, z, or a recording.

    `labels` is a field's name or one integer per point. The options are the flags, with underscores.
    """
    request, settings = settle(grid, options)
    return voxelize_call(points, labels, request, settings, None)


class Voxelizer:
    """`voxelize` with fixed settings, for data loaders: picklable, and keeps its scratch memory."""

    def __init__(self, grid: Grid, **options: Any) -> None:
        self.__setstate__(settle(grid, options))

    @classmethod
    def from_preset(
        cls,
        name: str,
        *,
        hard: bool = False,
        model_input: bool = False,
        infos: PathLike | None = None,
        training: bool = False,
        **options: Any,
    ) -> Voxelizer:
        """On a preset's grid; `hard` adds its caps, and `model_input` all that its model does."""
        options.update(hard=hard, model_input=model_input, infos=infos, training=training)
        return cls._from({"preset": name}, options)

    @classmethod
    def from_config(
        cls,
        path: PathLike,
        *,
        model_input: bool = False,
        infos: PathLike | None = None,
        training: bool = False,
        **options: Any,
    ) -> Voxelizer:
        """The same from a framework's config, or a TOML file. `training` chooses the caps of training."""
        stated = {"model_input": model_input, "infos": infos, "training": training}
        return cls._from(
            {"config": os.fspath(path)}, {name: value for name, value in stated.items() if value} | options
        )

    @classmethod
    def _from(cls, fixed: Mapping[str, Any], options: Mapping[str, Any]) -> Voxelizer:
        settings, made = resolve_call(fixed, options), cls.__new__(cls)
        if settings.request.model_input:  # its framework reads every file alike, too
            reading = dataclasses.replace(settings.reading, checked=set())
            settings = dataclasses.replace(settings, reading=reading)
        made.__setstate__((settings.request, settings))
        return made

    def __call__(
        self, points: Cloud | ArrayLike, *, labels: Labels = None, transform: Any = None, rng: Any = None
    ) -> Voxels:
        """For this call alone, `transform` moves the points and `rng`, a NumPy generator, shuffles them."""
        request = self._request
        if transform is not None or rng is not None:
            request = for_this_call(request, transform, rng)
        return voxelize_call(points, labels, request, self._settings, self._backend, self._known)

    def load(
        self,
        path: PathLike,
        *,
        labels: Labels = None,
        transform: Any = None,
        rng: Any = None,
        scan: int | None = None,
    ) -> Voxels:
        """Read a scan and the files that its steps need. `scan` chooses one of a folder or a bag."""
        request = for_this_call(self._request, transform, rng, scan)
        return voxelize_call(os.fspath(path), labels, request, self._settings, self._backend, self._known)

    def __getstate__(self) -> tuple[Request, Settings | None]:
        return self._request, self._settings

    def __setstate__(self, state: Any) -> None:
        self._request, self._settings = state if isinstance(state, tuple) else (state, None)
        self._known: dict[Any, Any] = {}  # the recordings that it has opened
        self._backend = backends.create(self._request.backend, self._request.device)
        self._backend.keep_scratch = True


def read(
    path: PathLike | Sequence[PathLike],
    *,
    format: str | None = None,
    columns: int | Sequence[str] | None = None,
    **options: Any,
) -> Cloud:
    """Read a cloud. `format` overrides the suffix; `columns` lays out a file with no header.

    The options are the steps, and those that choose and place the scans of a folder or a bag.
    """
    from voxcli.io.georeference import stale_crs_warnings

    request, settings = settle(Grid(1), {"format": format, "columns": columns, **options})
    paths = (
        list(map(os.fspath, path)) if isinstance(path, list | tuple) and path else os.fspath(cast(Any, path))
    )
    chunks, warnings = chunks_of(paths, None, request, settings, as_field=True)
    cloud = apply_steps(chunks, request).cloud
    return dataclasses.replace(cloud, warnings=warnings + cloud.warnings + stale_crs_warnings(cloud, request))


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
    labels: Labels = None,
    **options: Any,
) -> Downsampled:
    """Keep one point per voxel. Give a `grid` (or a voxel size), or `target_points` to find one."""
    from voxcli.io.georeference import stale_crs_warnings
    from voxcli.operations.downsample.memory import downsample_chunks
    from voxcli.operations.downsample.operation import slabs

    if (grid is None) == (target_points is None):
        raise UsageError("give either a grid or target_points")
    grid = grid if isinstance(grid, Grid) else Grid(1 if grid is None else grid)
    options.update(keep=keep, rules=rules, min_points=min_points, target_points=target_points, where=where)
    options.update(point_map=point_map, dtype=dtype, backend=backend, threads=threads)
    request, settings = settle(grid, options, "downsample")
    chunks, warnings = chunks_of(points, labels, request, settings, as_field=True)
    warnings += stale_crs_warnings(chunks[0].cloud, request)
    done = downsample_chunks(chunks, request, backends.shared(backend, request.device), Timer(), slabs)
    cloud, size = done.base if done.picked is None else done.base.take(done.picked), done.record.lattice.size
    return Downsampled(
        cloud, done.counts, done.source_rows, done.point_to_voxel, size, done.rules, warnings + done.warnings
    )


def occupancy(
    points: Cloud | ArrayLike,
    grid: Grid,
    *,
    sensor: ArrayLike = _UNSAID,
    labels: Labels = None,
    threads: int | None = None,
    **options: Any,
) -> Occupancy:
    """Which voxels hold a point, which a beam crossed, and which nobody saw.

    `sensor` is where the beams start: x, y, z, or for one cloud a row for each point. Left out, it is where
    the file says, or else the origin. The rest is as for `voxelize`.
    """
    from voxcli.operations.occupancy.scans import map_scans, own_sensors

    if unused := options.keys() & {option.name for group in _VOXELS_ONLY for option in GROUPS[group]}:
        raise TypeError(f"{min(unused)} is an option of voxelize")
    items = recording_in(points)
    each_point = items is None and np.ndim(sensor) == 2
    common = None if each_point or sensor is _UNSAID else sensor
    request, settings = settle(grid, {**options, "sensor": common, "threads": threads}, "occupancy")
    if items is not None and isinstance(labels, str | os.PathLike | None):
        from voxcli.operations.occupancy.operation import map_files
        from voxcli.settings.resolve import Settings
        from voxcli.sources.samples import given_scans

        settings = settings or Settings(request)
        return map_files(*given_scans(items, labels or settings.labels, settings, None), Timer())
    chunks, _ = chunks_of(points, labels, request, settings)
    if each_point:
        cloud = dataclasses.replace(chunks[0].cloud, sensors=own_sensors(sensor, len(chunks[0].cloud)))
        chunks = [chunks[0]._replace(cloud=cloud)]
    return map_scans(lambda: chunks, request, backends.shared(request.backend, request.device), Timer())
