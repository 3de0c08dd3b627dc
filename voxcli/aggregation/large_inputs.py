"""The part of `plan.py` for inputs that are large, or that come with a memory limit."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from voxcli.aggregation.passes import Passes
from voxcli.aggregation.reductions import is_incremental
from voxcli.aggregation.task import Aggregated, Aggregation, Task
from voxcli.errors import DataError
from voxcli.io.atomic import scratch_for
from voxcli.io.source import CannotStream
from voxcli.job import Job
from voxcli.streaming import budget
from voxcli.streaming.chunked_scans import ChunkedScans, ScansDiffer, is_read_whole
from voxcli.support import machine

if TYPE_CHECKING:
    from voxcli.streaming.storage import Storage

# The most memory that a byte of a file, even of LAZ, usually leads to.
_GROWTH = 200
# Running is the faster way from about so many points for each voxel on: than in memory, and than in slabs.
_RATIO_OVER_MEMORY, _RATIO_OVER_SLABS = 16, 4
_FEW_VOXELS = 1 << 18
_MANY_POINTS = 1 << 20
_TRIAL_ROWS = 50_000  # one of LAZ's chunks
# Where nearly every point has a voxel of its own, keeping the points takes less memory.
_MOST_BYTES_A_POINT, _FEW_BYTES = 80, 128 << 20
# Scratch bytes for a point in memory: always, to know its row, and on any other backend than the native one.
_GROUPING, _ROWS, _OTHER_BACKEND = 32, 80, 96
# Scratch bytes for a point in a chunk: always, and for each field or step.
_CHUNK, _EACH_FIELD_OR_STEP = 128, 48

NewTask = Callable[[], Task]
Made = TypeVar("Made")


def aggregate(job: Job, new_task: NewTask, file_bytes: int, is_map: bool) -> Aggregated | None:
    """None if the job is to be done in memory."""
    limit, task = job.settings.memory_limit if job.cleanup else None, new_task()
    free = machine.share_of_memory(job.settings.workers)
    measured = functools.cache(lambda: _measure(job, task))
    may_run = job.wants != "points" and not task.prefers_memory and not why_not_running(task)

    # A map's scans overlap, so it is likely to have few voxels.
    if is_map and may_run and limit is None and (done := _running_by_choice(job, new_task, free)):
        return done

    # With memory limited or short, the strategy is the running one where it fits, and else slabs.
    if job.cleanup and (limit is not None or (free is not None and file_bytes * _GROWTH > free)):
        size, needed, row_bytes = measured()
        if limit is not None or needed > (free or 0):
            try:
                return _streamed(job, new_task, size, row_bytes, free, is_map)
            except CannotStream as error:
                _require_room_in_memory(error, size, needed, limit, free)
                return None

    # Any other large input shows by its first points whether it has few voxels. A window stays in memory,
    # since a batch's next one shares most of its scans.
    if (
        may_run
        and not (is_map or job.sample.is_window)
        and _is_worth_running(job, new_task, measured()[0].points)
    ):
        return _running_by_choice(job, new_task, free)
    return None


def _measure(job: Job, task: Task) -> tuple[budget.Size, int, int]:
    """The input's size, the bytes that the job needs in memory, and those that a point takes in a chunk."""
    scans = job.sample.placed()
    size, steps = budget.measure(scans, job.settings.reading), len({*job.request.steps, *scans[0].options})
    has_labels = job.sample.labels is not None or scans[0].labels is not None
    needs_rows = task.keeps_fields or has_labels or steps > 0
    needed = size.in_memory(_GROUPING + _ROWS * needs_rows + _OTHER_BACKEND * (job.backend.name != "cpu"))
    return size, needed, 4 * sum(size.widths) + _CHUNK + _EACH_FIELD_OR_STEP * (len(size.widths) + steps)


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


def _guess_for_running(passes: Passes) -> Aggregation | None:
    guess = passes.guess()
    return None if guess is None or why_not_running(passes.task, guess) else guess


def _is_worth_running(job: Job, new_task: NewTask, points: int) -> bool:
    """Judged by the first points of an input that is not a map."""

    def has_few_voxels(passes: Passes) -> bool:
        guess = _guess_for_running(passes)
        return guess is not None and passes.expected_voxels(guess) * _RATIO_OVER_MEMORY <= points

    if points < _MANY_POINTS or any(is_read_whole(scan, job.settings.reading) for scan in job.sample.scans):
        return False
    first = job._replace(sample=job.sample._replace(scans=job.sample.scans[:1]), progress=None)
    with contextlib.suppress(DataError):
        return _with_passes(first, new_task, _TRIAL_ROWS, has_few_voxels, expected_points=points)
    return False


def _running_by_choice(job: Job, new_task: NewTask, free: int | None) -> Aggregated | None:
    """Where the points would fit in memory too. Any error is left for that strategy to raise, or to avoid."""
    from voxcli.aggregation import running

    def room(points: int) -> float:
        """The result needs room too."""
        return min(max(_FEW_BYTES, _MOST_BYTES_A_POINT * points), (free or math.inf) / 3)

    def run(passes: Passes) -> Aggregated | None:
        return (guess := _guess_for_running(passes)) and running.aggregate(passes, guess, room)

    with contextlib.suppress(running.TooManyVoxels, DataError):
        return _with_passes(job, new_task, budget.MOST_CHUNK_ROWS, run)
    return None


def _streamed(
    job: Job, new_task: NewTask, size: budget.Size, row_bytes: int, free: int | None, is_map: bool
) -> Aggregated:
    from voxcli.aggregation import slabs  # both before the budget, against which their code counts
    from voxcli.streaming.storage import Storage

    task = new_task()
    if may_run := not why_not_running(task):
        from voxcli.aggregation import running
    least = 16 * row_bytes + task.least_slab_bytes(len(size.widths))
    buffers = budget.reader_buffers(job.sample.scans, job.settings.reading)
    room = budget.Budget(job.settings.memory_limit, free, least, buffers)
    if task.needs_whole_cloud:
        cause, fix = task.needs_whole_cloud
        raise CannotStream(f"{job.sample.scans[0].path}: {cause}", fix)
    folder, threads = job.output and scratch_for(job.output), job.request.threads or machine.available_cores()
    storage = Storage(room, folder, task.backend, threads, job.progress or (lambda *_: None))
    assert job.cleanup is not None
    job.cleanup.callback(storage.close)
    rows, most_voxels = room.chunk_rows(row_bytes), max(_FEW_VOXELS, size.points / _RATIO_OVER_SLABS)

    def run(passes: Passes) -> Aggregated:
        guess = _guess_for_running(passes) if may_run else None
        if guess is not None and (is_map or passes.expected_voxels(guess) <= most_voxels):
            with contextlib.suppress(running.TooManyVoxels):
                return running.aggregate(passes, guess, lambda _: room.room - rows * row_bytes)
        return slabs.aggregate(passes, storage)

    done = _with_passes(job, new_task, rows, run, storage, size.points)
    job.timer.lap("spill")
    return done


def _with_passes(
    job: Job,
    new_task: NewTask,
    rows: int,
    run: Callable[[Passes], Made],
    storage: Storage | None = None,
    expected_points: int = 0,
) -> Made:
    scans = functools.partial(ChunkedScans, job.sample.placed(), job.settings, rows, storage is not None)
    with contextlib.suppress(ScansDiffer):
        return run(Passes(job, new_task(), scans(), storage, expected_points))
    return run(Passes(job, new_task(), scans(joins=True), storage, expected_points))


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
