"""From a file to its scene: a stored result as it is, a cloud by voxelizing it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError, UsageError
from voxcli.grid import Grid, finite_bounds
from voxcli.io.formats import is_bag
from voxcli.io.npz import is_result
from voxcli.job import Job
from voxcli.operations.driver import compute, files_read
from voxcli.operations.occupancy.files import is_occupancy
from voxcli.operations.voxelize.objects import objects_of
from voxcli.operations.voxelize.operation import OPERATION
from voxcli.options.table import GROUPS, OPTIONS, VOXELIZE
from voxcli.request import Request
from voxcli.settings.resolve import resolve
from voxcli.sources.layouts import recognition as layouts
from voxcli.sources.reading import Kept, read_sample
from voxcli.sources.recording import list_scans
from voxcli.sources.sample import Sample
from voxcli.sources.samples import find_sample
from voxcli.sources.scans import Scan
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk
from voxcli.support.extents import sample as evenly
from voxcli.support.spacing import SIZING_POINTS, suited_size
from voxcli.support.timing import UNTIMED
from voxcli.view.classes import suggested_by
from voxcli.view.folders import find_results, stored_scene
from voxcli.view.scene import Look, Scene, make_scene
from voxcli.view.stored_boxes import box_source
from voxcli.warning import VoxcliWarning

_AROUND_A_MESH = Grid(resolution=128)


def is_stored(path: str, flags: Mapping[str, Any]) -> bool:
    """Whether a file holds a stored result. `--format` or `--columns` turns off the test for occupancy."""
    return is_result(path) or (not (flags.get("format") or flags.get("columns")) and is_occupancy(path))


def results_in(path: str, flags: Mapping[str, Any]) -> list[str]:
    """The results in a folder that `--frames` selects. Empty if `path` is a file or a recording."""
    given = {name for name, value in flags.items() if value is not None and name in OPTIONS}
    asks_for_scans = given & {option.name for option in GROUPS["Recordings"]} - {"frames"}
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
        raise DataError(f"{path}: holds no voxcli result (.npz), and is not a recording: {fault}")
    part = OPTIONS["frames"].kind.checked("frames", flags["frames"]) if "frames" in given else (None,)
    if found and not found[slice(*part)]:
        raise DataError(f"{path}: has {len(found):,} results, and none is left to show; check --frames")
    if boxes := box_source(flags):
        boxes.check_scans([Scan(os.path.join(path, name)) for name in found[slice(*part)]])
    return found[slice(*part)]


def open_scene(
    path: str, flags: Mapping[str, Any], look: Look
) -> tuple[Scene, list[VoxcliWarning], list[str]]:
    """The scene of a file under the command line's `flags`, any warnings, and the files that were read."""
    if is_stored(path, flags):
        return stored_scene(path, look, flags), [], [path]
    viewer = CloudViewer(flags)
    sample = find_sample([path], viewer.settings)
    return viewer.scene(path, sample, look), list(viewer.warnings), files_read(sample, viewer.settings)


class CloudViewer:
    """Voxelizes samples for drawing. If the flags give no voxel size, the first with points sets it."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.boxes = box_source(flags)
        flags = self.boxes.other_flags(flags) if self.boxes else flags
        self._sized = any(
            flags.get(name) is not None for name in ("voxel_size", "resolution", "preset", "config")
        )
        if not self._sized and flags.get("coordinates") == "cylindrical":
            raise UsageError("cylindrical cells need a size; give --voxel-size RADIUS,ANGLE,Z")
        stand_ins = {
            "voxel_size": 1,
            "reduce": flags.get("reduce") or (None if flags.get("stats") else "mean"),
        }
        settings = resolve(flags if self._sized else {**flags, **stand_ins}, VOXELIZE)
        settings = self.boxes.without_idle_warning(settings) if self.boxes else settings
        self.settings = settings.with_request(
            settings.request.replace(point_map=settings.request.hard, padded=False)
        )
        self.warnings: dict[VoxcliWarning, None] = {}

    def scene(self, title: str, sample: Sample, look: Look) -> Scene:
        request = self.settings.request
        kept: Kept | None = None if self._sized else {}
        if not self._sized:
            chunks = read_sample(sample, self.settings, kept=kept, faces=request.takes_faces)
            grid = Grid(_voxel_size_for(chunks, request), request.grid.range, request.grid.origin)
            self.settings = self.settings.with_request(request.replace(grid=grid))
            self._sized = any(len(chunk.cloud) > 1 for chunk in chunks)
        backend = backends.shared(request.backend, request.device)
        result, outcome = compute(
            OPERATION, Job(sample, self.settings, backend, UNTIMED, kept=kept, wants="points")
        )
        self.warnings |= dict.fromkeys(result.notices)
        dataset = look.dataset or suggested_by([sample.scans[0].labels, sample.labels])
        objects = objects_of(self.boxes, sample, outcome.chunks, result) if self.boxes else ()
        return make_scene(title, result, outcome.chunks, look._replace(dataset=dataset), objects=objects)


def _rows_that_count(cloud: Cloud) -> NDArray[Any]:
    return np.arange(len(cloud)) if cloud.faces is None else np.unique(cloud.faces.triangles)


def _voxel_size_for(chunks: Sequence[Chunk], request: Request) -> float:
    """A mesh's does not go by its vertices' spacing, since a few can span it."""
    sampled = [
        one.take(evenly(_rows_that_count(one.cloud), SIZING_POINTS // len(chunks) + 1)) for one in chunks
    ]
    xyz = apply_steps(sampled, request).cloud.table(XYZ, np.float64)
    usable, largest = np.isfinite(xyz).all(axis=1), np.inf
    if request.grid.range is not None:
        low, high = np.reshape(request.grid.range, (2, 3))
        usable &= ((xyz >= low) & (xyz < high)).all(axis=1)
        largest = (high - low).min()
    if any(chunk.cloud.faces for chunk in chunks):
        box = finite_bounds(*xyz.T) if request.grid.range is None else (tuple(low), tuple(high))
        return min(float(f"{_AROUND_A_MESH.size_around(box)[0]:.2g}"), largest)
    return min(suited_size(xyz[usable]), largest)
