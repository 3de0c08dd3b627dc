"""The main job: files to voxels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from voxcli.errors import UsageError
from voxcli.io.atomic import check_output
from voxcli.io.georeference import degree_warnings
from voxcli.io.npz import Pieces
from voxcli.operations.driver import Opened, Progress, open_job
from voxcli.operations.report import Report, make_report
from voxcli.operations.voxelize.files import save, write_result
from voxcli.operations.voxelize.memory import voxelize_chunks
from voxcli.settings.resolve import Settings
from voxcli.sources.scans import Scan, read_scans
from voxcli.steps import Chunk
from voxcli.voxels import Voxels

if TYPE_CHECKING:
    from voxcli.operations.common.stream import Job

_MODEL = ("--model-input needs the whole sample at once", "leave --model-input out")
_SHUFFLE = ("--shuffle needs the whole cloud at once", "leave --shuffle out")


class Outcome(NamedTuple):
    """A streamed run has no chunks, and a result only on request and if there is room for it."""

    chunks: Sequence[Chunk]
    result: Voxels | None
    report: Report


def voxelize_files(
    scans: Sequence[Scan],
    output: str | None,
    settings: Settings,
    overwrite: bool,
    progress: Progress | None = None,
    keep_result: bool = False,
) -> Outcome:
    """Voxelize `scans` as one cloud. With no `output`, nothing is written."""
    if output is not None:
        if not output.lower().endswith(".npz"):
            raise UsageError(
                f"{output}: voxels are stored as .npz; name the output so, or use voxcli downsample"
            )
        check_output(output, overwrite, settings.files_read(scans))
    shuffled = None if settings.request.shuffle is None else _SHUFFLE
    obstacle = _MODEL if settings.request.model_input else shuffled
    with open_job(scans, output, settings, progress, obstacle) as opened:
        if opened.job is not None:
            return _stream(opened, opened.job, output, settings, overwrite, keep_result)
        chunks = read_scans(scans, opened.reading, settings.labels)
        opened.timer.lap("read")
        result = voxelize_chunks(chunks, settings.request, opened.backend, opened.timer)
    if output is not None:
        save(result, output, overwrite=overwrite)
        opened.timer.lap("write")
    cloud, record = chunks[0].cloud, result.record
    warnings = [*settings.warnings_for(cloud), *result.warnings, *degree_warnings(cloud, record.lattice.size)]
    counts = len(result), int(result.counts.max(initial=0))
    return Outcome(chunks, result, make_report(opened, output, cloud, record, counts, warnings))


def _stream(
    opened: Opened, job: Job, output: str | None, settings: Settings, overwrite: bool, keep: bool
) -> Outcome:
    from voxcli.operations.voxelize.streamed import StreamedVoxels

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
    counts = done.voxels, done.most_points
    return Outcome((), result, make_report(opened, output, job.inputs.outline, done.record, counts, warnings))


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
