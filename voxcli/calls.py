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
    from typing_extensions import Unpack

    from voxcli.keywords import (
        AnyPoints,
        DownsampleOptions,
        FormatName,
        Keep,
        Labels,
        OccupancyOptions,
        Path,
        Precision,
        ReadOptions,
        ReductionWord,
        Whole,
    )
    from voxcli.operations.occupancy.result import Occupancy


def read(
    path: Path | Sequence[Path],
    *,
    format: FormatName | None = None,
    columns: int | Sequence[str] | None = None,
    **options: Unpack[ReadOptions],
) -> Cloud:
    """Read a cloud.

    Args:
        path: A file, a dataset's folder or a bag. Several files become one cloud.
        format: Such as "ply", in place of the file's suffix.
        columns: For a file with no header, the number of its columns, their names with any types, as in
            "x,y,z,ring:u2", or the name of a dataset, such as "nclt".
        **options: The steps, such as `max_range`, and what chooses and places scans, such as `poses`.
    """
    settings = from_keywords(UNIT_GRID, {"format": format, "columns": columns, **options}, READ)
    paths: Any = path if isinstance(path, list | tuple) and path else [path]
    cloud = read_cloud(find_sample(list(map(os.fspath, paths)), settings), settings)
    warn_caller(cloud.notices)
    return cloud


def downsample(
    points: AnyPoints,
    grid: Grid | ArrayLike | None = None,
    *,
    keep: Keep = "centroid",
    rules: Mapping[str, ReductionWord] | None = None,
    min_points: Whole = 1,
    target_points: Whole | None = None,
    where: str | None = None,
    point_map: bool = False,
    dtype: Precision = "auto",
    backend: str = "auto",
    threads: Whole | None = None,
    labels: Labels = None,
    **options: Unpack[DownsampleOptions],
) -> Downsampled:
    """Keep one point for each voxel, with all of its fields.

    Args:
        points: As for `voxelize`.
        grid: A `Grid`, or just a voxel size.
        keep: The point that stands for a voxel: a new one at the centroid or the center, or one of its own.
        rules: By a field's name, how its values combine, in place of the rule that its name and type suggest.
        min_points: Voxels with fewer points are dropped.
        target_points: In place of `grid`: search for the voxel size that leaves about so many points.
        where: A condition that the points must meet, such as "classification==2".
        point_map: Whether to give each input point's row in the result, as `point_to_voxel`.
        dtype: The precision in which cells are found.
        backend: The name of the backend that groups the points.
        threads: The most threads to use. The default is one for each core.
        labels: A field to vote on, or one integer for each point, which become the field `label`.
        **options: The other flags of `voxcli downsample`, with underscores.
    """
    if (grid is None) == (target_points is None):
        raise UsageError("give either a grid or target_points")
    grid = grid if isinstance(grid, Grid) else Grid(1 if grid is None else grid)
    own: dict[str, Any] = {
        "keep": keep,
        "rules": rules,
        "min_points": min_points,
        "target_points": target_points,
    }
    own.update(where=where, point_map=point_map, dtype=dtype, backend=backend, threads=threads)
    settings = from_keywords(grid, {**options, **own}, DOWNSAMPLE)
    result: Downsampled = _compute(DOWNSAMPLE, as_inputs(points, settings), labels, settings)
    warn_caller(result.notices)
    return result


def occupancy(
    points: AnyPoints,
    grid: Grid,
    *,
    sensor: ArrayLike | None = None,
    labels: Labels = None,
    threads: Whole | None = None,
    **options: Unpack[OccupancyOptions],
) -> Occupancy:
    """Find which voxels hold a point, which a beam crossed, and which nobody saw.

    Args:
        points: As for `voxelize`. Each of several clouds is a scan with its own sensor.
        grid: The voxel size, and any range.
        sensor: Where the beams start: x, y, z, or for one cloud a row for each point. The default is where
            the file says, or else the origin.
        labels: A field's name, or one integer for each point. Each occupied voxel gets the most frequent.
        threads: The most threads to use. The default is one for each core.
        **options: The other flags of `voxcli occupancy`, with underscores.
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
