"""The occupancy grid of a cloud that is in memory."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxcli import backends
from voxcli.cloud import Cloud, Sensors, as_cloud
from voxcli.engine.prepare import prepare
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.occupancy_grids.mapper import Mapper, Rules
from voxcli.occupancy_grids.result import Occupancy
from voxcli.request import Request

_UNSAID = (0, 0, 0)


def occupancy(
    points: Cloud | ArrayLike,
    grid: Grid,
    *,
    sensor: ArrayLike = _UNSAID,
    labels: str | ArrayLike | None = None,
    threads: int | None = None,
    scan_counts: bool = False,
    free_seen_through: float | None = None,
    **options: Any,
) -> Occupancy:
    """Which voxels hold a point, which a beam crossed, and which nobody saw.

    `sensor` is where the beams start: x, y, z, or a row for each point. Left out, it is where a cloud's
    file says, or else the origin. `labels` is a field's name or one integer per point.
    """
    request = Request(grid, threads=threads, features=("x", "y", "z"), **options)
    backend = backends.shared(request.backend, request.device)
    cloud = as_cloud(points)
    sensors = cloud.sensors if sensor is _UNSAID else as_sensors(sensor, len(cloud))
    prepared = prepare(cloud, request, backend)
    rules = Rules(scan_counts, free_seen_through, request.ignore_label, request.mixed_labels)
    mapper = Mapper(prepared.lattice, backend, rules, request.threads)
    mapper.add(prepared.xyz, sensors, None if labels is None else cloud.labels(labels))
    return dataclasses.replace(mapper.finish(), warnings=cloud.warnings + prepared.warnings)


def as_sensors(sensor: ArrayLike, points: int) -> Sensors:
    try:
        positions = np.array(sensor, np.float64)
    except (TypeError, ValueError):
        positions = np.empty(0)
    if positions.shape not in ((3,), (points, 3)) or not np.isfinite(positions).all():
        raise UsageError("the sensor is not three finite numbers; give X,Y,Z, or such a row for each point")
    if positions.ndim == 1:
        return Sensors(positions[None])
    moves = np.ones(points, bool)
    moves[1:] = (positions[1:] != positions[:-1]).any(axis=1)
    return Sensors(positions[moves], np.cumsum(moves) - 1)
