"""Reading, downsampling and occupancy grids from Python. `voxelizer.py` has voxelizing."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from voxcli import backends
from voxcli.cloud import Cloud
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.job import Job
from voxcli.operations.base import operation_named
from voxcli.operations.driver import compute
from voxcli.options.table import DOWNSAMPLE, OCCUPANCY, READ
from voxcli.request import UNIT_GRID
from voxcli.settings.keywords import from_keywords
from voxcli.settings.values import Settings
from voxcli.sources.arguments import as_inputs, is_one_cloud
from voxcli.sources.reading import read_cloud
from voxcli.sources.samples import find_sample
from voxcli.sources.selection import Input
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Downsampled
from voxcli.warning import warn_caller

if TYPE_CHECKING:
    from voxcli.operations.occupancy.result import Occupancy
    from voxcli.voxelizer import Labels, PathLike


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
    settings = from_keywords(UNIT_GRID, {"format": format, "columns": columns, **options}, READ)
    paths: Any = path if isinstance(path, list | tuple) and path else [path]
    cloud = read_cloud(find_sample(list(map(os.fspath, paths)), settings), settings)
    warn_caller(cloud.notices)
    return cloud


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
    if (grid is None) == (target_points is None):
        raise UsageError("give either a grid or target_points")
    grid = grid if isinstance(grid, Grid) else Grid(1 if grid is None else grid)
    options.update(keep=keep, rules=rules, min_points=min_points, target_points=target_points, where=where)
    options.update(point_map=point_map, dtype=dtype, backend=backend, threads=threads)
    settings = from_keywords(grid, options, DOWNSAMPLE)
    result: Downsampled = _compute(DOWNSAMPLE, as_inputs(points, settings), labels, settings)
    warn_caller(result.notices)
    return result


def occupancy(
    points: Cloud | ArrayLike,
    grid: Grid,
    *,
    sensor: ArrayLike | None = None,
    labels: Labels = None,
    threads: int | None = None,
    **options: Any,
) -> Occupancy:
    """Which voxels hold a point, which a beam crossed, and which nobody saw.

    `sensor` is where the beams start: x, y, z, or for one cloud a row for each point. Left out, it is where
    the file says, or else the origin. The rest is as for `voxelize`.
    """
    from voxcli.operations.occupancy.scans import own_sensors

    each_point = sensor is not None and is_one_cloud(points) and np.ndim(sensor) == 2
    common = None if each_point else sensor
    settings = from_keywords(grid, {**options, "sensor": common, "threads": threads}, OCCUPANCY)
    inputs = as_inputs(points, settings)
    if each_point and isinstance(cloud := inputs[0], Cloud):
        inputs = [dataclasses.replace(cloud, sensors=own_sensors(sensor, len(cloud)))]
    result: Occupancy = _compute(OCCUPANCY, inputs, labels, settings)
    warn_caller(result.notices)
    return result


def _compute(operation: str, inputs: Sequence[Input], labels: Labels, settings: Settings) -> Any:
    backend = backends.shared(settings.request.backend, settings.request.device)
    job = Job(find_sample(inputs, settings, labels), settings, backend, UNTIMED)
    return compute(operation_named(operation), job)[0]
