"""From an input to its scene: a result or a grid as it is, a cloud by voxelizing it."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.cloud import XYZ, Cloud
from voxcli.errors import UsageError
from voxcli.grid import Grid, finite_bounds
from voxcli.job import Job
from voxcli.operations.driver import compute, files_read
from voxcli.operations.voxelize.objects import objects_of
from voxcli.operations.voxelize.operation import OPERATION
from voxcli.options.table import VOXELIZE
from voxcli.request import Request
from voxcli.settings.resolve import resolve
from voxcli.sources.arguments import as_inputs
from voxcli.sources.reading import Kept, read_sample
from voxcli.sources.sample import Sample
from voxcli.sources.samples import find_sample
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk
from voxcli.support.extents import sample as evenly
from voxcli.support.spacing import SIZING_POINTS, suited_size
from voxcli.support.timing import UNTIMED
from voxcli.view.choices import OF_CLOUDS
from voxcli.view.classes import suggested_by
from voxcli.view.dense import dense_scene
from voxcli.view.dense_axes import is_sized
from voxcli.view.folders import result_scene, stored_scene
from voxcli.view.scene import Look, Scene, make_scene
from voxcli.view.stored_boxes import box_source
from voxcli.view.subjects import Subject
from voxcli.voxels import Record
from voxcli.warning import VoxcliWarning

_AROUND_A_MESH = Grid(resolution=128)


class Opener:
    """Makes the scenes of a view, and keeps the warnings and the names of the files that it read."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.flags, self.warnings, self.files_read = flags, list[VoxcliWarning](), list[str]()

    @functools.cached_property
    def _viewer(self) -> CloudViewer:
        return CloudViewer(self.flags)

    def scene(self, subject: Subject, look: Look, beside: Scene | None = None) -> Scene:
        """If it has no cells or no place of its own, it takes those of the scene that it is `beside`."""
        record = beside.record if beside and beside.is_placed else None
        if subject.kind == "cloud":
            return self._of_cloud(subject, look, record)
        if subject.held is None:
            return stored_scene(subject.name, look, self.flags, record)
        if subject.kind == "grid":
            return dense_scene(subject.name, subject.held, "", look, self.flags, record)
        return result_scene(subject.name, subject.held, look, self.flags)

    def _of_cloud(self, subject: Subject, look: Look, beside: Record | None) -> Scene:
        viewer, labels = self._viewer, self.flags.get("labels")
        if subject.voxel_size and not is_sized(self.flags):
            viewer = CloudViewer({**self.flags, "voxel_size": subject.voxel_size})
        if beside:
            viewer.size_like(beside)
        inputs = [subject.name] if subject.held is None else as_inputs(subject.held, viewer.settings)
        sample = find_sample(inputs, viewer.settings, labels if holds_labels(self.flags) else None)
        scene = viewer.scene(subject.name, sample, look)
        self.warnings += viewer.warnings
        self.files_read += files_read(sample, viewer.settings)
        return scene


def holds_labels(flags: Mapping[str, Any]) -> bool:
    """As opposed to naming their field or their files."""
    labels = flags.get("labels")
    first = labels[0] if isinstance(labels, list | tuple) and labels else labels
    return not isinstance(first, str | os.PathLike | None)


class CloudViewer:
    """Voxelizes samples for drawing. If the flags give no voxel size, the first with points sets it."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.boxes = box_source(flags)
        flags = self.boxes.other_flags(flags) if self.boxes else flags
        flags = {name: value for name, value in flags.items() if name in OF_CLOUDS}
        flags = {**flags, "labels": None} if holds_labels(flags) else flags
        self._sized = is_sized(flags)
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

    def size_like(self, other: Record) -> None:
        request, lattice = self.settings.request, other.lattice
        if not self._sized and other.request.coordinates == "cartesian":
            size = other.request.grid.voxel_size or lattice.size
            grid = Grid(
                size,
                request.grid.range,
                request.grid.origin or (None if request.grid.range else lattice.anchor),
            )
            self.settings, self._sized = self.settings.with_request(request.replace(grid=grid)), True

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
