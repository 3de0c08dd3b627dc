"""Running any operation on a sample: `compute` for a result in memory, and `run` for files and a report."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from voxcli import backends
from voxcli.errors import DataError
from voxcli.io.atomic import check_output, scratch_for
from voxcli.io.formats import input_format
from voxcli.io.reading import is_pipe
from voxcli.job import Job
from voxcli.operations.base import Operation, Outcome, Report, Result
from voxcli.settings.unused import not_used
from voxcli.settings.values import Settings
from voxcli.sources.reading import Kept, with_corrections
from voxcli.sources.sample import Sample
from voxcli.sources.unchanged import Unchanged
from voxcli.steps.base import Chunk
from voxcli.support.copies import with_members
from voxcli.support.timing import Progress, Timer
from voxcli.warning import UsageWarning, Warnings

if TYPE_CHECKING:
    from voxcli.operations.schema import Schema


class Finished(NamedTuple):
    report: Report
    result: Any = None  # only if it was asked for, and there is room for it
    chunks: Sequence[Chunk] = ()
    schema: Schema | None = None  # of the output, if it was asked for


def compute(operation: Operation[Result], job: Job) -> tuple[Result, Outcome[Result]]:
    """The result, which carries all the warnings, and the outcome, which has the points that went in."""
    job, unchanged = _corrected(job)
    outcome = operation.outcome(job)
    if unchanged is not None:
        unchanged.require_all()
    result: Any = outcome.result()
    warnings = _warnings(job, outcome)
    if job.settings.memory_limit is not None and operation.streams:
        warnings += (not_used("memory_limit", f"only voxcli {operation.name} and voxcli batch stream"),)
    if warnings != result.notices:
        result = with_members(result, notices=tuple(dict.fromkeys(warnings)))
    return result, outcome


def run(
    operation: Operation[Any],
    sample: Sample,
    settings: Settings,
    output: str | None,
    *,
    overwrite: bool,
    timer: Timer,
    progress: Progress | None = None,
    kept: Kept | None = None,
    with_result: bool = False,
    with_schema: bool = False,
) -> Finished:
    """In memory or streamed, as the memory allows. With no `output`, nothing is written."""
    if output is not None:
        operation.prepare_output(output, settings)
        for path in operation.output_files(output, settings):
            check_output(path, overwrite, files_read(sample, settings))
    backend = backends.shared(settings.request.backend, settings.request.device)
    if (first := sample.scans[0]).reader is None and not first.fault:
        input_format(
            first.path, settings.reading.format
        ).reading_module()  # so that `read` times only reading
    if tiles := first.tiles:
        tiles.may_spill(settings, output)
    timer.lap("startup")
    with _advising(operation), contextlib.ExitStack() as temporary:
        settings = _with_pipes_copied(sample, settings, output, temporary)
        job = Job(sample, settings, backend, timer, progress, kept=kept, output=output, cleanup=temporary)
        job, unchanged = _corrected(job._replace(wants="points" if with_result else "file"))
        outcome = operation.outcome(job)
        if unchanged is not None:
            unchanged.require_all()
        if output is not None:
            lost = outcome.write(output, overwrite)
            timer.lap("write")
        else:
            unwritten = sorted(settings.stated & {"point_map", "source_rows"})
            lost = tuple(not_used(name, "there is no -o to write it to") for name in unwritten)
        result = outcome.result() if with_result else None
    report = _report(job, outcome, output, lost)
    if operation.streams:
        spilled = outcome.spilled_bytes() + (tiles.spilled_bytes if tiles else 0)
        report.update(streamed=outcome.storage is not None or spilled > 0, spilled_bytes=spilled)
    return Finished(
        report, result, outcome.chunks, outcome.schema(output) if output and with_schema else None
    )


@contextlib.contextmanager
def _advising(operation: Operation[Any]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        if operation.out_of_memory is None:
            raise
        raise DataError(f"out of memory; {operation.out_of_memory}") from None


def files_read(sample: Sample, settings: Settings) -> list[str]:
    """No output may be written over any of these."""
    return [*sample.files_read(), *settings.side_files.values()]


def _corrected(job: Job) -> tuple[Job, Unchanged | None]:
    """With the sample checked against its poses, and the files that must stay as a first look found them."""
    if job.sample.scans[0].pose is None and not job.request.drop_moving:
        return job, None
    from voxcli.sources.smear import require_no_smear

    require_no_smear(job.sample, job.settings, job.kept)
    sample, unchanged = with_corrections(job.sample, job.settings, job.kept, job.progress)
    job.timer.lap("moving" if job.request.drop_moving else "read")
    return job._replace(sample=sample), unchanged


def _warnings(job: Job, outcome: Outcome[Any]) -> Warnings:
    return job.settings.warnings + job.sample.warnings + outcome.warnings


def _report(job: Job, outcome: Outcome[Any], output: str | None, lost: Warnings) -> Report:
    backend, facts, warnings = job.backend, outcome.facts(), [*_warnings(job, outcome), *lost]
    if job.request.backend == "auto" and backend.name == "numpy":
        fix = "`voxcli backends` says why, and the fix"
        warnings.append(UsageWarning("slow-backend", "running on the slower numpy backend", fix))
    tiles = job.sample.scans[0].tiles
    return {
        "inputs": list(job.sample.files if tiles else dict.fromkeys(scan.path for scan in job.sample.scans)),
        **({"tiles": {"read": len(tiles.tiles), "repeated_points": tiles.repeats}} if tiles else {}),
        "output": output,
        "backend": backend.name,
        "device": backend.device,
        **({"ran_in": job.timer.ran_in} if job.timer.ran_in else {}),
        **({"threads": job.request.threads} if job.request.threads else {}),
        **({"trajectory": job.sample.trajectory} if job.sample.trajectory else {}),
        **facts,
        "seconds": job.timer.seconds(),
        "warnings": list(dict.fromkeys(warnings)),
    }


def _with_pipes_copied(
    sample: Sample, settings: Settings, output: str | None, temporary: contextlib.ExitStack
) -> Settings:
    """A pipe is emptied into a temporary file, which can be measured and read more than once."""
    pipes = [scan.path for scan in sample.scans if is_pipe(scan.path)]
    if not pipes:
        return settings
    from voxcli.io.pipes import copied

    reading = temporary.enter_context(copied(pipes, settings.reading, output and scratch_for(output)))
    return dataclasses.replace(settings, reading=reading)
