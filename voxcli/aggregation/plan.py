"""Picking a strategy, from what the reductions need and from the memory that there is.

    running      if every reduction is incremental, the input is large or the memory short, and the voxels fit
    slabs        otherwise, if the memory is short or limited
    in memory    otherwise

The other two strategies are imported only for a job that may use them.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from voxcli.aggregation.in_memory import aggregate_chunks
from voxcli.aggregation.task import Aggregated, SomeTask
from voxcli.job import Job
from voxcli.sources.reading import read_sample
from voxcli.support import machine

# With no memory limit, inputs up to this size cost a `stat` or two, and load nothing of streaming.
SMALL_BYTES = 8 << 20
# From this many posed scans on, a map is made by the running strategy, however small its files are.
MAP_SCANS = 16
_FEW_FRAMES = 32


def aggregate(job: Job, new_task: Callable[[], SomeTask]) -> Aggregated[SomeTask]:
    """Each attempt gets a new task."""
    is_limited = job.cleanup is not None and job.settings.memory_limit is not None
    scans = job.sample.scans
    is_map = len(scans) >= MAP_SCANS and not job.sample.is_window and all(scan.pose for scan in scans)
    # A call that cannot spill has no other choice than the running strategy, which takes no caps.
    size = 0 if job.cleanup is None and (job.request.hard or job.request.model_input) else _file_bytes(job)
    task = new_task()
    # Any face may need any vertex, so a mesh is not streamed.
    if (is_limited or is_map or size > SMALL_BYTES) and not (task.takes_faces and _has_faces(job)):
        from voxcli.aggregation import large_inputs

        if (done := large_inputs.aggregate(job, new_task, size, is_map)) is not None:
            return done
    if job.cleanup is not None:
        job.cleanup.enter_context(machine.limited(job.settings.memory_limit))
    chunks = read_sample(job.sample, job.settings, task.keeps_fields, job.kept, task.takes_faces)
    job.timer.lap("read")
    return aggregate_chunks(task, chunks)


def _has_faces(job: Job) -> bool:
    return any(scan.may_have_faces(job.settings.reading) for scan in job.sample.scans)


def _file_bytes(job: Job) -> int:
    """A few frames of a bag count as nothing, since the bag's size says nothing of theirs."""
    scans, size = job.sample.scans, 0
    if scans[0].cloud is not None or (scans[0].frame is not None and len(scans) <= _FEW_FRAMES):
        return 0
    for path in {path for scan in scans for path in (scan.path, *scan.files)}:
        copy = job.settings.reading.copy_of(path)
        with contextlib.suppress(OSError):  # the reader says what is wrong
            size += os.stat(path if copy is None else copy.fileno()).st_size
    return size
