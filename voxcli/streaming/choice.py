"""Whether a run streams, works in memory, or is refused."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from voxcli.errors import DataError
from voxcli.io.formats import WRITABLE, output_format, suffix_of
from voxcli.io.source import CannotStream
from voxcli.operations.common.stream import Job
from voxcli.settings.resolve import Settings
from voxcli.streaming import budget
from voxcli.streaming.chunked_scans import ChunkedScans
from voxcli.streaming.tape import Spill
from voxcli.support.machine import available_cores, format_bytes, resident_memory

if TYPE_CHECKING:
    from voxcli.operations.driver import Opened


def plan_job(
    opened: Opened,
    settings: Settings,
    output: str | None,
    folder: str | None,
    free: int | None,
    obstacle: tuple[str, str] | None,
    thins: bool,
    progress: Callable[[str, int, int], None] | None,
) -> Job | None:
    """None to work in memory. `free` is this process's share of the machine, `obstacle` why not to stream."""
    scans, backend, timer, reading, _ = opened
    size, request, limit = (
        budget.measure(scans, reading),
        settings.request,
        settings.memory_limit,
    )
    mapped = thins or settings.labels is not None or bool(request.steps or scans[0].options)
    needed = size.in_memory(32 + 80 * mapped + 96 * (backend.name != "cpu"))
    if limit is None and (free is None or needed <= free):
        return None
    if output is not None and suffix_of(output) in WRITABLE:
        output_format(output).writing_function()  # its library counts against the limit
    importlib.import_module(f"voxcli.operations.{'downsample' if thins else 'voxelize'}.streamed")

    row_bytes = (
        4 * sum(size.widths) + 48 * len(size.widths) + 128 + 48 * len({*request.steps, *scans[0].options})
    )
    least = 16 * row_bytes
    if request.max_points and request.padded and output and not (thins or obstacle):
        # One full voxel has to fit as a slab.
        least += request.max_points * (96 * len(request.features or size.widths) + 1024)
    room = budget.Budget(limit, free, least, size.buffers)
    try:
        if obstacle is not None:
            raise CannotStream(f"{scans[0].path}: {obstacle[0]}", obstacle[1])
        files = ChunkedScans(scans, reading, room.chunk_rows(row_bytes))
    except CannotStream as error:
        cause, fix = error.args
        if limit is not None and (total := resident_memory() + needed) > limit:
            raise DataError(
                f"{cause}, and in memory it needs --memory-limit {budget.as_limit(total)}; "
                f"give that, or {fix}"
            ) from None
        # The generous figure must not refuse what may well work.
        if free is not None and 2 * size.stored > free:
            raise DataError(
                f"{cause}, and it needs over {format_bytes(2 * size.stored)} where {format_bytes(free)} is "
                f"free; {fix}"
            ) from None
        return None
    return Job(
        files,
        size.points,
        room,
        Spill(folder, room.held_bytes, request.threads or available_cores()),
        backend,
        timer,
        progress or (lambda *_: None),
    )
