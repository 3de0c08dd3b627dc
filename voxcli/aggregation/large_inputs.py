"""The part of `plan.py` for inputs that are large, or that come with a memory limit."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

from voxcli.aggregation import slabs
from voxcli.aggregation.reductions import is_incremental
from voxcli.aggregation.survey import Survey
from voxcli.aggregation.task import Aggregated, Aggregation, Task
from voxcli.errors import DataError
from voxcli.io.atomic import scratch_for
from voxcli.io.source import CannotStream
from voxcli.job import Job
from voxcli.streaming import budget
from voxcli.streaming.chunked_scans import ChunkedScans, ScansDiffer
from voxcli.streaming.storage import Storage
from voxcli.support import machine

# The most memory that a byte of a file, even of LAZ, usually leads to.
_GROWTH = 200
# Where nearly every point has a voxel of its own, keeping the points takes less memory.
_MOST_BYTES_A_POINT, _FEW_BYTES = 80, 128 << 20

NewTask = Callable[[], Task]


def aggregate(job: Job, new_task: NewTask, file_bytes: int, is_map: bool) -> Aggregated | None:
    """None if the job is to be done in memory."""
    limit, task = job.settings.memory_limit if job.cleanup else None, new_task()
    free = machine.share_of_memory(job.settings.workers)
    if is_map and limit is None and (done := _running_by_choice(job, new_task, free)):
        return done
    if job.cleanup and (limit is not None or (free is not None and file_bytes * _GROWTH > free)):
        scans = job.sample.placed()
        size, steps = budget.measure(scans, job.settings.reading), {*job.request.steps, *scans[0].options}
        maps_points = (
            task.keeps_fields or job.sample.labels is not None or scans[0].labels is not None or steps
        )
        needed = size.in_memory(32 + 80 * bool(maps_points) + 96 * (job.backend.name != "cpu"))
        if limit is not None or (free is not None and needed > free):
            try:
                return _streamed(job, new_task, size, len(steps), free)
            except CannotStream as error:
                _require_room_in_memory(error, size, needed, limit, free)
                return None
    return None if is_map else _running_by_choice(job, new_task, free)


def why_not_running(task: Task, aggregation: Aggregation | None = None) -> str | None:
    """Why the running strategy cannot do a task, if it cannot."""
    if not task.backend.has_map_kernels:
        return "the backend has no kernels for it"
    if task.needs_whole_cloud:
        return task.needs_whole_cloud[0]
    if task.request.hard or task.request.point_map:
        return "caps and a point map follow each point"
    if aggregation is not None and not is_incremental(aggregation.reductions.values()):
        return "a median or a percentile needs all of a voxel's values"
    return None


def _running_by_choice(job: Job, new_task: NewTask, free: int | None) -> Aggregated | None:
    """Where the points would fit in memory too. Any error is left for that strategy to raise, or to avoid."""
    if job.wants == "points" or (task := new_task()).prefers_memory or why_not_running(task):
        return None
    from voxcli.aggregation import running

    def room(points: int) -> float:
        return min(
            max(_FEW_BYTES, _MOST_BYTES_A_POINT * points), (free or 2**62) / 3
        )  # the result needs room too

    def run(survey: Survey) -> Aggregated | None:
        if (guess := survey.guess()) is None or why_not_running(survey.task, guess):
            return None
        return running.aggregate(survey, guess, room) if _is_worth_running() else None

    with contextlib.suppress(running.TooManyVoxels, DataError):
        return _with_survey(job, new_task, budget.MOST_CHUNK_ROWS, run)
    return None


def _is_worth_running():
    return not __import__("os").environ.get("NORUN")


def _streamed(job: Job, new_task: NewTask, size: budget.Size, steps: int, free: int | None) -> Aggregated:
    task, row_bytes = new_task(), 4 * sum(size.widths) + 48 * len(size.widths) + 128 + 48 * steps
    if may_run := not why_not_running(task):
        from voxcli.aggregation import running  # before the budget, against which its code counts
    least = 16 * row_bytes + task.least_slab_bytes(len(size.widths))
    room = budget.Budget(job.settings.memory_limit, free, least, size.buffers)
    if task.needs_whole_cloud:
        raise CannotStream(
            f"{job.sample.scans[0].path}: {task.needs_whole_cloud[0]}", task.needs_whole_cloud[1]
        )
    folder, threads = job.output and scratch_for(job.output), job.request.threads or machine.available_cores()
    storage = Storage(room, folder, task.backend, threads, job.progress or (lambda *_: None))
    assert job.cleanup is not None
    job.cleanup.callback(storage.close)
    rows = room.chunk_rows(row_bytes)

    def run(survey: Survey) -> Aggregated:
        if may_run and (guess := survey.guess()) is not None and not why_not_running(survey.task, guess):
            with contextlib.suppress(running.TooManyVoxels):
                return running.aggregate(survey, guess, lambda _: room.room - rows * row_bytes)
        return slabs.aggregate(survey, storage)

    done = _with_survey(job, new_task, rows, run, storage, size.points)
    job.timer.lap("spill")
    assert done is not None
    return done


def _with_survey(
    job: Job,
    new_task: NewTask,
    rows: int,
    run: Callable[[Survey], Aggregated | None],
    storage: Storage | None = None,
    expected_points: int = 0,
) -> Aggregated | None:
    scans = functools.partial(ChunkedScans, job.sample.placed(), job.settings, rows)
    with contextlib.suppress(ScansDiffer):
        return run(Survey(job, new_task(), scans(), storage, expected_points))
    return run(Survey(job, new_task(), scans(joins=True), storage, expected_points))


def _require_room_in_memory(
    error: CannotStream, size: budget.Size, needed: int, limit: int | None, free: int | None
) -> None:
    cause, fix = error.args
    if limit is not None and (total := machine.resident_memory() + needed) > limit:
        raise DataError(
            f"{cause}, and in memory it needs --memory-limit {budget.as_limit(total)}; give that, or {fix}"
        ) from None
    if free is not None and 2 * size.stored > free:  # `needed` is generous, so this is a lower estimate
        raise DataError(
            f"{cause}, and it needs over {machine.format_bytes(2 * size.stored)} where "
            f"{machine.format_bytes(free)} is free; {fix}"
        ) from None
