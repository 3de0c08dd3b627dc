"""The main job: files to voxels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.engine.voting import Labels
from voxcli.errors import UsageError
from voxcli.io import read_clouds
from voxcli.io.atomic import check_output
from voxcli.io.georeference import crs_report, degree_warnings
from voxcli.io.result import Pieces, save, write_result
from voxcli.pipeline.opening import Progress, open_job
from voxcli.pipeline.report import Report, make_report
from voxcli.settings.resolve import Settings
from voxcli.voxelizer import voxelize_cloud
from voxcli.voxels import Voxels

if TYPE_CHECKING:
    from voxcli.streaming.stream import Job

_SHUFFLE = "--shuffle needs the whole cloud at once; leave --shuffle out"


@dataclass(frozen=True)
class Outcome:
    """A streamed run has no cloud, and a result only on request and if there is room for it."""

    cloud: Cloud | None
    result: Voxels | None
    report: Report


def voxelize_files(
    inputs: Sequence[str],
    output: str | None,
    settings: Settings,
    overwrite: bool,
    progress: Progress | None = None,
    keep_result: bool = False,
) -> Outcome:
    """Voxelize `inputs` as one cloud. With no `output`, nothing is written."""
    if output is not None:
        if not output.lower().endswith(".npz"):
            raise UsageError(
                f"{output}: voxels are stored as .npz; name the output so, or use voxcli downsample"
            )
        check_output(output, overwrite, inputs)
    obstacle = None if settings.request.shuffle is None else _SHUFFLE
    with open_job(inputs, output, settings, progress, obstacle) as (backend, timer, reading, job):
        if job is not None:
            return _stream(job, inputs, output, settings, overwrite, keep_result)
        cloud = read_clouds(inputs, reading)
        labels = find_labels(settings.labels, cloud)
        timer.lap("read")
        result = voxelize_cloud(cloud, settings.request, backend, timer, labels)
    if output is not None:
        save(result, output, overwrite=overwrite)
        timer.lap("write")
    warnings = [
        *settings.warnings_for(cloud),
        *result.warnings,
        *degree_warnings(cloud, result.record.lattice.size),
    ]
    report = make_report(inputs, output, result.record, backend, timer, warnings)
    report.update(voxels=len(result), most_points_in_a_voxel=int(result.counts.max(initial=0)))
    return Outcome(cloud, result, report | crs_report(cloud))


def _stream(
    job: Job, inputs: Sequence[str], output: str | None, settings: Settings, overwrite: bool, keep: bool
) -> Outcome:
    from voxcli.streaming.voxelizing import StreamedVoxels

    done = StreamedVoxels(job, settings.request, settings.labels, written=output is not None)
    if output is not None:
        write_result(output, _watched(done.arrays(), done.voxels, job.progress), done.record, overwrite)
        job.timer.lap("write")
    result = done.load() if keep else None
    warnings = [
        *settings.warnings_for(done.stream.brightest()),
        *done.warnings,
        *done.stream.degree_warnings(),
    ]
    report = make_report(inputs, output, done.record, job.backend, job.timer, warnings, job)
    report.update(voxels=done.voxels, most_points_in_a_voxel=done.most_points)
    return Outcome(None, result, report | crs_report(job.inputs.outline))


def _watched(arrays: dict[str, Pieces], voxels: int, progress: Progress) -> dict[str, Pieces]:
    """The same arrays, which tell what share of the voxels has been written."""
    total, written = sum(math.prod(array.shape) for array in arrays.values()), 0

    def pieces(array: Pieces) -> Iterator[NDArray[Any]]:
        nonlocal written
        for piece in array.pieces:
            yield piece
            written += piece.size
            progress("writing", voxels * written // max(1, total), voxels)

    return {name: array._replace(pieces=pieces(array)) for name, array in arrays.items()}


def find_labels(field_or_file: str | None, cloud: Cloud) -> Labels:
    if field_or_file is None:
        return None
    from voxcli.io.labels import is_label_file, read_labels

    return (
        read_labels(field_or_file, len(cloud)) if is_label_file(field_or_file, cloud.names) else field_or_file
    )
