"""Downsampling from file to file."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.engine.downsampling.memory import Thinning, thin_cloud, with_vote
from voxcli.errors import UsageError
from voxcli.io import read_clouds
from voxcli.io.atomic import atomic_write, check_output
from voxcli.io.formats import Chunks, output_format
from voxcli.io.georeference import crs_report, degree_warnings, scale_warnings
from voxcli.io.result import Pieces, write_array
from voxcli.io.writing import CHUNK_ROWS, write_chunks
from voxcli.pipeline.opening import Opened, Progress, open_job
from voxcli.pipeline.report import Report, make_report
from voxcli.pipeline.voxelizing import find_labels
from voxcli.settings.resolve import Settings
from voxcli.voxels import Record

if TYPE_CHECKING:
    from voxcli.streaming.stream import Job

_TARGET = "--target-points needs the whole cloud at once; give --voxel-size instead"


class _Done(NamedTuple):
    """A result ready to be written, however it was made."""

    chunks: Chunks
    side_array: Callable[[str], NDArray[Any] | Pieces]
    source: Cloud  # perhaps without its points
    record: Record
    rules: dict[str, str]
    warnings: list[str]
    voxels: int
    kept: int
    most_points: int


def side_files(output: str, settings: Settings, source_rows: bool) -> dict[str, str]:
    """The path of each array that is written beside `output`."""
    asked = {"point_to_voxel": settings.request.point_map, "source_rows": source_rows}
    return {name: f"{os.path.splitext(output)[0]}.{name}.npy" for name in asked if asked[name]}


def downsample_files(
    inputs: Sequence[str],
    output: str | None,
    settings: Settings,
    thinning: Thinning,
    overwrite: bool,
    source_rows: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Downsample `inputs` as one cloud. The point map and the source rows go beside `output`, as .npy."""
    if source_rows and thinning.keep in ("centroid", "center"):
        raise UsageError(
            f"a {thinning.keep} is no input row; give --source-rows with --keep first or nearest"
        )
    beside = {}
    if output is not None:
        output_format(output)
        beside = side_files(output, settings, source_rows)
        for path in (output, *beside.values()):
            check_output(path, overwrite, inputs)
    obstacle = None if thinning.target_points is None else _TARGET
    with open_job(inputs, output, settings, progress, obstacle, thins=True) as opened:
        backend, timer, _, job = opened
        done = (
            _in_memory(opened, inputs, settings, thinning)
            if job is None
            else _streamed(job, settings, thinning)
        )
        warnings = done.warnings + scale_warnings(done.source, settings.request.scale or ())
        if output is not None:
            warnings += write_chunks(output, done.voxels, done.chunks, overwrite)
            for name, path in beside.items():
                with atomic_write(path, overwrite) as file:
                    write_array(file, done.side_array(name))
            timer.lap("write")
    report = make_report(inputs, output, done.record, backend, timer, warnings, job)
    report["dropped"]["min_points"] = report["points_kept"] - done.kept
    report.update(
        crs_report(done.source),
        points_kept=done.kept,
        keep=thinning.keep,
        rules=done.rules,
        also_written=beside,
    )
    report.update(voxels=done.voxels, most_points_in_a_voxel=done.most_points)
    return report


def _in_memory(opened: Opened, inputs: Sequence[str], settings: Settings, thinning: Thinning) -> _Done:
    cloud = read_clouds(inputs, opened.reading)
    labels: Any = find_labels(settings.labels, cloud)
    if labels is not None:
        if not isinstance(labels, str):
            cloud, labels = cloud.with_fields({"label": labels}), "label"
        thinning = with_vote(thinning, labels)
    opened.timer.lap("read")
    done = thin_cloud(cloud, settings.request, thinning, opened.backend, opened.timer)
    side_array = functools.partial(getattr, done)
    warnings = [*done.warnings, *degree_warnings(cloud, done.record.lattice.size)]
    counts = len(done.counts), int(done.counts.sum()), int(done.counts.max(initial=0))
    return _Done(
        lambda: done.chunks(CHUNK_ROWS), side_array, cloud, done.record, done.rules, warnings, *counts
    )


def _streamed(job: Job, settings: Settings, thinning: Thinning) -> _Done:
    from voxcli.streaming.downsampling import StreamedCloud

    done = StreamedCloud(job, settings.request, settings.labels, thinning)
    warnings = [*done.warnings, *done.stream.degree_warnings()]
    counts = done.voxels, done.kept, done.most_points
    return _Done(done.chunks, done.side_array, job.inputs.outline, done.record, done.rules, warnings, *counts)
