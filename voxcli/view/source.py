"""From a file to its scene: a stored result as it is, a cloud by voxelizing it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from voxcli import backends
from voxcli.cloud import XYZ
from voxcli.errors import DataError, UsageError
from voxcli.grid import Grid
from voxcli.io.formats import is_bag
from voxcli.operations.occupancy.files import is_occupancy
from voxcli.operations.voxelize.files import is_result
from voxcli.operations.voxelize.memory import voxelize_chunks
from voxcli.options import GROUPS, OPTIONS
from voxcli.request import Request
from voxcli.settings.resolve import resolve
from voxcli.sources import layouts
from voxcli.sources.recording import list_scans
from voxcli.sources.samples import find_scans
from voxcli.sources.scans import read_scans
from voxcli.steps import Chunk, apply_steps
from voxcli.support.timing import Timer
from voxcli.view.classes import suggested_by
from voxcli.view.folders import find_results, stored_scene
from voxcli.view.framing import round_numbers, sample, span, without_strays
from voxcli.view.scene import Look, Scene, make_scene

# About how many cells a chosen voxel size puts along the cloud's longest side.
_FEWEST_CELLS, _MOST_CELLS = 25, 1000
_SAMPLE = 500_000


def is_stored(path: str, flags: Mapping[str, Any]) -> bool:
    """Whether a file holds voxels. One whose layout is stated is a cloud, whatever it looks like."""
    return is_result(path) or (not (flags.get("format") or flags.get("columns")) and is_occupancy(path))


def results_in(path: str, flags: Mapping[str, Any]) -> list[str]:
    """Those that `--frames` leaves of a folder's results. A file or a recording has none."""
    given = {name for name, value in flags.items() if value is not None}
    asks_for_scans = given != {"frames"} and given & {option.name for option in GROUPS["Sequences"]}
    if not os.path.isdir(path) or is_bag(path) or asks_for_scans:
        return []
    # A batch's output has the folders of its dataset, so those alone do not make a recording.
    layout, fault = layouts.at(path) or layouts.around(path), None
    try:
        first = list_scans(path, layout)[0]
        if layout and not is_stored(first, flags):
            return []
    except DataError as error:
        fault = error
    found = find_results(path)
    if fault and not found:
        raise DataError(f"{path}: holds no voxcli result (.npz), and is no recording: {fault}")
    part = OPTIONS["frames"].kind.checked("frames", flags["frames"]) if given == {"frames"} else (None,)
    if found and not found[slice(*part)]:
        raise DataError(f"{path}: has {len(found):,} results, and none is left to show; check --frames")
    return found[slice(*part)]


def open_scene(path: str, flags: Mapping[str, Any], look: Look) -> tuple[Scene, list[str]]:
    """The scene of a file under the command line's `flags`, and any warnings."""
    if is_stored(path, flags):
        return stored_scene(path, look), []
    viewer = CloudViewer(path, flags)
    return viewer.scene(look), list(viewer.warnings)


class CloudViewer:
    """Voxelizes a cloud, or a recording scan by scan. With no voxel size, the first chooses it for all."""

    def __init__(self, path: str, flags: Mapping[str, Any]) -> None:
        self._path = path
        self._sized = any(flags.get(name) is not None for name in ("voxel_size", "preset", "config"))
        if not self._sized and flags.get("coordinates") == "cylindrical":
            raise UsageError("cylindrical cells need a size; give --voxel-size RADIUS,ANGLE,Z")
        stand_ins = {"voxel_size": 1, "reduce": flags.get("reduce") or "mean"}
        self.settings = resolve(flags if self._sized else {**flags, **stand_ins})
        self.known: dict[Any, Any] = {}
        self.warnings: dict[str, None] = {}

    def scene(self, look: Look, scan: int | None = None) -> Scene:
        request = self.settings.request if scan is None else self.settings.request.replace(scan=scan)
        backend = backends.shared(request.backend, request.device)
        scans, settings = find_scans(
            [self._path], dataclasses.replace(self.settings, request=request), self.known
        )
        chunks = read_scans(scans, settings.reading, settings.labels)
        request = settings.request.replace(point_map=request.hard, padded=False)
        if not self._sized:
            grid = Grid(_voxel_size_for(chunks, request), request.grid.range, request.grid.origin)
            request, self._sized = request.replace(grid=grid), True
            self.settings = dataclasses.replace(
                self.settings, request=self.settings.request.replace(grid=grid)
            )
        result = voxelize_chunks(chunks, request, backend, Timer())
        self.warnings |= dict.fromkeys([*settings.warnings_for(chunks[0].cloud), *result.warnings])
        dataset = look.dataset or suggested_by([scans[0].labels, settings.labels])
        return make_scene(self._path, result, chunks, look._replace(dataset=dataset))


def _voxel_size_for(chunks: Sequence[Chunk], request: Request) -> float:
    """The smallest round size at which voxels average two points, so that surfaces look closed."""
    sampled = [one.take(sample(np.arange(len(one.cloud)), _SAMPLE // len(chunks) + 1)) for one in chunks]
    xyz = apply_steps(sampled, request).cloud.table(XYZ, np.float64)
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
