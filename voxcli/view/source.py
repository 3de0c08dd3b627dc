"""From a file to its scene: a result as it is, a cloud by voxelizing it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from voxcli import backends
from voxcli.cloud import XYZ, Cloud
from voxcli.engine.prepare import select
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.io import read_clouds
from voxcli.io.result import is_result, load
from voxcli.pipeline import find_labels
from voxcli.request import Request
from voxcli.settings.resolve import resolve
from voxcli.support.timing import Timer
from voxcli.view.framing import round_numbers, sample, span, without_strays
from voxcli.view.scene import Scene, make_scene
from voxcli.voxelizer import voxelize_cloud

# About how many cells a chosen voxel size puts along the cloud's longest side.
_FEWEST_CELLS, _MOST_CELLS = 25, 1000
_SAMPLE = 500_000


def refuse_settings(path: str, flags: Mapping[str, Any]) -> None:
    """Options that say how to voxelize would do nothing to what is voxelized already."""
    given = [f"--{name.replace('_', '-')}" for name, value in flags.items() if value is not None]
    if given:
        raise UsageError(f"{path}: holds voxels already; leave out {', '.join(given)}, or view the cloud")


def open_scene(path: str, flags: Mapping[str, Any], colour: str | None) -> tuple[Scene, list[str]]:
    """The scene of a file under the command line's `flags`, and any warnings."""
    if is_result(path):
        refuse_settings(path, flags)
        return make_scene(path, load(path), colour=colour), []
    sized = any(flags.get(name) is not None for name in ("voxel_size", "preset", "config"))
    settings = resolve(
        flags if sized else {**flags, "voxel_size": 1, "reduce": flags.get("reduce") or "mean"}
    )
    request = dataclasses.replace(settings.request, point_map=settings.request.hard, padded=False)
    backend = backends.shared(request.backend, request.device)
    cloud = read_clouds([path], settings.reading)
    if not sized:
        grid = Grid(_voxel_size_for(cloud, request), request.grid.range, request.grid.origin)
        request = dataclasses.replace(request, grid=grid)
    result = voxelize_cloud(cloud, request, backend, Timer(), find_labels(settings.labels, cloud))
    return make_scene(path, result, cloud, colour), [*settings.warnings_for(cloud), *result.warnings]


def _voxel_size_for(cloud: Cloud, request: Request) -> float:
    """The smallest round size at which voxels average two points, so that surfaces look closed."""
    chosen, _ = select(cloud.take(sample(np.arange(len(cloud)), _SAMPLE)), request)
    xyz = chosen.table(XYZ, np.float64)
    usable, largest = np.isfinite(xyz).all(axis=1), np.inf
    if request.grid.range is not None:
        low, high = np.reshape(request.grid.range, (2, 3))
        usable &= ((xyz >= low) & (xyz < high)).all(axis=1)
        largest = (high - low).min()
    xyz = xyz[usable]
    bulk = without_strays(xyz)[0] if len(xyz) else np.zeros((2, 3))
    if not span(bulk):
        return min(1.0, largest)
    for size in round_numbers(span(bulk) / _MOST_CELLS):
        x, y, z = np.clip((xyz - bulk[0]) / size, 0, _MOST_CELLS).astype(np.int32).T
        voxels = 1 + np.count_nonzero(np.diff(np.sort(x << 20 | y << 10 | z)))
        if 2 * voxels <= len(xyz) or span(bulk) / size < 2 * _FEWEST_CELLS:
            break
    return min(size, largest)
