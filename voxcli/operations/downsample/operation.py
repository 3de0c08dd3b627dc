"""Downsampling from file to file."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

from voxcli.backends import Backend
from voxcli.cloud import Cloud, Packed
from voxcli.errors import UsageError
from voxcli.grid import Lattice
from voxcli.io.atomic import atomic_write, check_output, together
from voxcli.io.formats import output_format
from voxcli.io.georeference import degree_warnings, stale_crs_warnings
from voxcli.io.npz import write_array
from voxcli.io.writing import CHUNK_ROWS, write_chunks
from voxcli.operations.downsample.memory import downsample_chunks
from voxcli.operations.driver import Progress, open_job
from voxcli.operations.report import Report, make_report
from voxcli.request import Request
from voxcli.settings.resolve import Settings
from voxcli.sources.scans import Scan, read_scans

SLAB_POINTS = 300_000  # few enough that each slab gets the memory that the one before it freed
_MOST_SLABS = 40  # more might be dealt twice

_TARGET = ("--target-points needs the whole cloud at once", "give --voxel-size instead")


def side_files(output: str, settings: Settings) -> dict[str, str]:
    """The path of each array that is written beside `output`."""
    asked = {"point_to_voxel": settings.request.point_map, "source_rows": settings.source_rows}
    return {name: f"{os.path.splitext(output)[0]}.{name}.npy" for name in asked if asked[name]}


def slabs(cloud: Cloud, lattice: Lattice, request: Request, backend: Backend) -> Iterable[Any]:
    """A large cloud of packed records is unpacked a slab at a time, which bounds the memory."""
    if not isinstance(cloud.fields, Packed) or len(cloud) <= 5 * SLAB_POINTS:
        return [None]
    from voxcli.streaming.slabs import rows_by_slab

    return rows_by_slab(cloud, lattice, request, backend, max(SLAB_POINTS, len(cloud) // _MOST_SLABS))


def downsample_files(
    scans: Sequence[Scan],
    output: str | None,
    settings: Settings,
    overwrite: bool,
    progress: Progress | None = None,
) -> Report:
    """Downsample `scans` as one cloud. The point map and the source rows go beside `output`, as .npy."""
    request, beside = settings.request, {}
    if settings.source_rows and request.keep in ("centroid", "center"):
        raise UsageError(f"a {request.keep} is no input row; give --source-rows with --keep first or nearest")
    if output is not None:
        output_format(output)
        beside = side_files(output, settings)
        for path in (output, *beside.values()):
            check_output(path, overwrite, settings.files_read(scans))
    obstacle = None if request.target_points is None else _TARGET
    with open_job(scans, output, settings, progress, obstacle, thins=True) as opened:
        done: Any
        if opened.job is None:
            read = read_scans(scans, opened.reading, settings.labels, as_field=True)
            opened.timer.lap("read")
            source, done = (
                read[0].cloud,
                downsample_chunks(read, request, opened.backend, opened.timer, slabs),
            )
            counts, degrees = (
                (len(done.counts), int(done.counts.max(initial=0))),
                degree_warnings(source, done.record.lattice.size),
            )
        else:
            from voxcli.operations.downsample.streamed import StreamedCloud

            source, done = opened.job.inputs.outline, StreamedCloud(opened.job, request, settings.labels)
            counts, degrees = (done.voxels, done.most_points), done.stream.degree_warnings()
        warnings = [
            *settings.warnings,
            *done.warnings,
            *degrees,
            *stale_crs_warnings(source, request),
        ]
        if output is not None:
            with together():
                warnings += write_chunks(
                    output, counts[0], functools.partial(done.chunks, CHUNK_ROWS), overwrite
                )
                for name, path in beside.items():
                    with atomic_write(path, overwrite) as file:
                        write_array(file, getattr(done, name))
            opened.timer.lap("write")
    report = make_report(opened, output, source, done.record, counts, warnings)
    report["dropped"].setdefault("min_points", 0)
    return report | {"keep": request.keep, "rules": done.rules, "also_written": beside}
