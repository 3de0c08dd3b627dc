"""From a file to its scene: a result as it is, a cloud by voxelizing it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from voxcli import backends
from voxcli.cloud import XYZ
from voxcli.engine.driver import voxelize_chunks
from voxcli.grid import Grid
from voxcli.io.formats import is_bag
from voxcli.io.result import is_result, load
from voxcli.io.scans import read_scans
from voxcli.options import GROUPS
from voxcli.pipeline.inputs import find_scans
from voxcli.request import Request
from voxcli.sequences import layouts
from voxcli.settings.resolve import resolve
from voxcli.steps import Chunk, select
from voxcli.support.timing import Timer
from voxcli.view.framing import round_numbers, sample, span, without_strays
from voxcli.view.scene import Scene, make_scene

# About how many cells a chosen voxel size puts along the cloud's longest side.
_FEWEST_CELLS, _MOST_CELLS = 25, 1000
_SAMPLE = 500_000


def holds_scans(folder: str, flags: Mapping[str, Any]) -> bool:
    """Whether a folder is a recording. Any other is taken to hold results."""
    asked = any(flags.get(option.name) is not None for option in GROUPS["Sequences"])
    return asked or is_bag(folder) or bool(layouts.at(folder) or layouts.around(folder))


def open_scene(path: str, flags: Mapping[str, Any], colour: str | None) -> tuple[Scene, list[str]]:
    """The scene of a file under the command line's `flags`, and any warnings."""
    if is_result(path):
        return make_scene(path, load(path), colour=colour), []
    sized = any(flags.get(name) is not None for name in ("voxel_size", "preset", "config"))
    settings = resolve(
        flags if sized else {**flags, "voxel_size": 1, "reduce": flags.get("reduce") or "mean"}
    )
    request = settings.request.replace(point_map=settings.request.hard, padded=False)
    backend = backends.shared(request.backend, request.device)
    scans, settings = find_scans([path], settings)
    chunks = read_scans(scans, settings.reading, settings.labels)
    if not sized:
        grid = Grid(_voxel_size_for(chunks, request), request.grid.range, request.grid.origin)
        request = request.replace(grid=grid)
    result = voxelize_chunks(chunks, request, backend, Timer())
    return make_scene(path, result, chunks, colour), [
        *settings.warnings_for(chunks[0].cloud),
        *result.warnings,
    ]


def _voxel_size_for(chunks: Sequence[Chunk], request: Request) -> float:
    """The smallest round size at which voxels average two points, so that surfaces look closed."""
    sampled = [one.take(sample(np.arange(len(one.cloud)), _SAMPLE // len(chunks) + 1)) for one in chunks]
    xyz = select(sampled, request).cloud.table(XYZ, np.float64)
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
