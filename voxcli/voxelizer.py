"""Voxelizing and downsampling from Python."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from voxcli import backends
from voxcli.backends import Backend
from voxcli.cloud import Cloud, as_cloud
from voxcli.engine.driver import voxelize_chunks
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.options import GROUPS, OPTIONS, options_in
from voxcli.request import FIELDS, Request
from voxcli.steps import Chunk, select
from voxcli.support.arrays import is_tensor, on_host
from voxcli.support.timing import Timer
from voxcli.voxels import Downsampled, Voxels

if TYPE_CHECKING:
    from voxcli.occupancy_grids.result import Occupancy
    from voxcli.settings.resolve import Settings

# A field's name, or one integer per point; for files also a label file, or auto.
Labels = str | ArrayLike | None

# The options that only one other function takes, and that function.
_OF_OTHERS = dict.fromkeys(options_in("thinning"), "downsample") | dict.fromkeys(
    options_in("occupancy"), "occupancy"
)
_UNSAID = tuple(0 for _ in "xyz")  # no caller's own (0, 0, 0) is this very tuple
_VOXELS_ONLY = ("Features", "Hard mode", "Arrays")
_FOR_FILES = frozenset(options_in("reading", "job"))


def voxelize(points: Cloud | ArrayLike, grid: Grid, *, labels: Labels = None, **options: Any) -> Voxels:
    """Voxelize a cloud, an `[N, >=3]` array or tensor whose first columns are x, y, z, or a recording.

    `labels` is a field's name or one integer per point. The options are the flags, with underscores.
    """
    request, settings = _settle(grid, options)
    return _voxelize(points, labels, request, settings, None)


def _settle(
    grid: Grid, options: Mapping[str, Any], function: str = "voxelize"
) -> tuple[Request, Settings | None]:
    """Most calls need no more than a request, and are spared the rest."""
    for name in options:
        if _OF_OTHERS.get(name, function) != function:
            raise TypeError(f"{name} is an option of {_OF_OTHERS[name]}")
    if _FOR_FILES.isdisjoint(options):
        return Request(grid, **options), None
    Request(grid)
    searched = options.get("target_points") is not None
    settings = _resolve({name: getattr(grid, name) for name in options_in("grid") if not searched}, options)
    return settings.request.replace(grid=grid), settings


def _resolve(fixed: Mapping[str, Any], options: Mapping[str, Any]) -> Settings:
    """Unlike a flag that is not given, an option of None overrides a preset's value."""
    from voxcli.settings.resolve import resolve

    if unknown := options.keys() - OPTIONS:
        raise TypeError(f"there is no option {min(unknown)!r}; choose from {', '.join(OPTIONS)}")
    own = {name: value for name, value in options.items() if name not in FIELDS and value is not None}
    checked = {name: OPTIONS[name].kind.checked(name, value) for name, value in own.items()}
    settings = resolve({**fixed, **options, **checked})
    cleared = {name: FIELDS[name].default for name in FIELDS.keys() & options if options[name] is None}
    return dataclasses.replace(settings, request=settings.request.replace(**cleared))


def _recording(points: Any) -> Sequence[Any] | None:
    """Its paths or clouds, or None if the points are one cloud."""
    items = points if isinstance(points, list | tuple) and points else [points]
    several = items is points and (isinstance(items[0], Cloud) or np.ndim(items[0]) == 2)
    return items if several or isinstance(items[0], str | os.PathLike) else None


def _chunks(
    points: Any,
    labels: Any,
    request: Request,
    settings: Settings | None,
    known: Any = None,
    as_field: bool = False,
) -> tuple[Sequence[Chunk], tuple[str, ...]]:
    """The points as the steps take them, and any warnings. A list of clouds or of paths is a recording."""
    labels = settings.labels if labels is None and settings else labels
    if (items := _recording(points)) is None:
        if request.is_for_recording:
            raise UsageError("poses and windows are for several scans; pass a path, or a list of clouds")
        cloud = as_cloud(on_host(points) if is_tensor(points) else points)
        if as_field and not isinstance(labels, str | None):
            cloud, labels = cloud.with_fields({"label": cloud.labels(labels)}), "label"
        return [Chunk(cloud, None, labels) if as_field else Chunk.labelled(cloud, labels)], ()
    from voxcli.pipeline.inputs import read_given
    from voxcli.settings.resolve import Settings

    return read_given(
        items, labels, dataclasses.replace(settings or Settings(request), request=request), known, as_field
    )


def _voxelize(
    points: Any,
    labels: Labels,
    request: Request,
    settings: Settings | None,
    own: Backend | None,
    known: Any = None,
) -> Voxels:
    if is_tensor(points) and not request.is_for_recording:
        from voxcli.engine.tensors import voxelize_tensor

        return voxelize_tensor(
            points, settings.labels if labels is None and settings else labels, request, own
        )
    chunks, warnings = _chunks(points, labels, request, settings, known)
    result = voxelize_chunks(
        chunks, request, own or backends.shared(request.backend, request.device), Timer()
    )
    return dataclasses.replace(result, warnings=warnings + result.warnings) if warnings else result


class Voxelizer:
    """`voxelize` with fixed settings, for data loaders: picklable, and keeps its scratch memory."""

    def __init__(self, grid: Grid, **options: Any) -> None:
        self.__setstate__(_settle(grid, options))

    @classmethod
    def from_preset(cls, name: str, *, hard: bool = False, **options: Any) -> Voxelizer:
        """A voxelizer on a preset's grid; `hard` adds its test-time caps. Other options override it."""
        return cls._from({"preset": name}, {"hard": hard, **options})

    @classmethod
    def _from(cls, fixed: Mapping[str, Any], options: Mapping[str, Any]) -> Voxelizer:
        settings, made = _resolve(fixed, options), cls.__new__(cls)
        made.__setstate__((settings.request, settings))
        return made

    def __call__(self, points: Cloud | ArrayLike, *, labels: Labels = None) -> Voxels:
        return _voxelize(points, labels, self._request, self._settings, self._backend, self._known)

    def load(self, path: str | os.PathLike[str], *, labels: Labels = None, scan: int | None = None) -> Voxels:
        """Read a scan and the files that its steps need. `scan` chooses one of a folder or a bag."""
        request = (
            self._request
            if scan is None
            else self._request.replace(scan=FIELDS["scan"].kind.checked("scan", scan))
        )
        return _voxelize(os.fspath(path), labels, request, self._settings, self._backend, self._known)

    def __getstate__(self) -> tuple[Request, Settings | None]:
        return self._request, self._settings

    def __setstate__(self, state: Any) -> None:
        self._request, self._settings = state if isinstance(state, tuple) else (state, None)
        self._known: dict[Any, Any] = {}  # the recordings that it has opened
        self._backend = backends.create(self._request.backend, self._request.device)
        self._backend.keep_scratch = True


def read(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    columns: int | Sequence[str] | None = None,
    **options: Any,
) -> Cloud:
    """Read a cloud. `format` overrides the suffix; `columns` lays out a file with no header.

    The options are the steps, and those that choose and place the scans of a folder or a bag.
    """
    request, settings = _settle(Grid(1), {"format": format, "columns": columns, **options})
    chunks, warnings = _chunks(os.fspath(path), None, request, settings, as_field=True)
    cloud = select(chunks, request).cloud
    return dataclasses.replace(cloud, warnings=warnings + cloud.warnings)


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
    from voxcli.engine.downsampling.memory import thin_chunks
    from voxcli.pipeline.downsampling import slabs

    if (grid is None) == (target_points is None):
        raise UsageError("give either a grid or target_points")
    grid = grid if isinstance(grid, Grid) else Grid(1 if grid is None else grid)
    options.update(keep=keep, rules=rules, min_points=min_points, target_points=target_points, where=where)
    options.update(point_map=point_map, dtype=dtype, backend=backend, threads=threads)
    request, settings = _settle(grid, options, "downsample")
    chunks, warnings = _chunks(points, labels, request, settings, as_field=True)
    done = thin_chunks(chunks, request, backends.shared(backend, request.device), Timer(), slabs)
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
    from voxcli.occupancy_grids.driver import map_scans, own_sensors

    if unused := options.keys() & {option.name for group in _VOXELS_ONLY for option in GROUPS[group]}:
        raise TypeError(f"{min(unused)} is an option of voxelize")
    items = _recording(points)
    each_point = items is None and np.ndim(sensor) == 2
    common = None if each_point or sensor is _UNSAID else sensor
    request, settings = _settle(grid, {**options, "sensor": common, "threads": threads}, "occupancy")
    if items is not None and isinstance(labels, str | os.PathLike | None):
        from voxcli.pipeline.inputs import given_scans
        from voxcli.pipeline.occupancy import map_files
        from voxcli.settings.resolve import Settings

        settings = settings or Settings(request)
        return map_files(*given_scans(items, labels or settings.labels, settings, None), Timer())
    chunks, _ = _chunks(points, labels, request, settings)
    if each_point:
        cloud = dataclasses.replace(chunks[0].cloud, sensors=own_sensors(sensor, len(chunks[0].cloud)))
        chunks = [chunks[0]._replace(cloud=cloud)]
    return map_scans(lambda: chunks, request, backends.shared(request.backend, request.device), Timer())
