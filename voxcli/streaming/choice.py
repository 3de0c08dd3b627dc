"""Whether a run streams, works in memory, or is refused."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from voxcli.backends import Backend
from voxcli.errors import DataError
from voxcli.io.source import CannotStream
from voxcli.settings import Settings
from voxcli.sources.sample import Sample
from voxcli.streaming import budget
from voxcli.streaming.chunked_scans import ChunkedScans
from voxcli.streaming.job import StreamingJob
from voxcli.streaming.tape import Spill
from voxcli.support.machine import available_cores, format_bytes, resident_memory
from voxcli.support.timing import Progress, Timer


class StreamNeeds(NamedTuple):
    """An operation's requirements for streaming one job."""

    obstacle: tuple[str, str] | None = None  # the cause and the fix, if an option needs the whole cloud
    maps_points: bool = False  # it works out each point's voxel, even with no labels and no steps
    slab_bytes: Callable[[int], int] = lambda fields: 0  # the smallest slab's memory, by field count


def plan_streaming(
    sample: Sample,
    settings: Settings,
    needs: StreamNeeds,
    backend: Backend,
    timer: Timer,
    progress: Progress | None,
    folder: str | None,
    free: int | None,
) -> StreamingJob | None:
    """A `StreamingJob` if the run should stream, or None if it should work in memory.

    Temporary files go in `folder`. `free` is this process's share of the available memory.
    """
    scans, reading, obstacle = sample.placed(), settings.reading, needs.obstacle
    size, request, limit = budget.measure(scans, reading), settings.request, settings.memory_limit
    steps = {*request.steps, *scans[0].options}
    mapped = needs.maps_points or sample.labels is not None or scans[0].labels is not None or bool(steps)
    needed = size.in_memory(32 + 80 * mapped + 96 * (backend.name != "cpu"))
    if limit is None and (free is None or needed <= free):
        return None

    row_bytes = 4 * sum(size.widths) + 48 * len(size.widths) + 128 + 48 * len(steps)
    room = budget.Budget(limit, free, 16 * row_bytes + needs.slab_bytes(len(size.widths)), size.buffers)
    try:
        if obstacle is not None:
            raise CannotStream(f"{scans[0].path}: {obstacle[0]}", obstacle[1])
        files = ChunkedScans(scans, settings, room.chunk_rows(row_bytes))
    except CannotStream as error:
        cause, fix = error.args
        if limit is not None and (total := resident_memory() + needed) > limit:
            raise DataError(
                f"{cause}, and in memory it needs --memory-limit {budget.as_limit(total)}; "
                f"give that, or {fix}"
            ) from None
        # `needed` is generous, so refuse only on a lower estimate.
        if free is not None and 2 * size.stored > free:
            raise DataError(
                f"{cause}, and it needs over {format_bytes(2 * size.stored)} where {format_bytes(free)} is "
                f"free; {fix}"
            ) from None
        return None
    return StreamingJob(
        files,
        size.points,
        room,
        Spill(folder, room.held_bytes, request.threads or available_cores()),
        backend,
        timer,
        progress or (lambda *_: None),
    )
