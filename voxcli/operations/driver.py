"""Starting a job. A small file with no memory limit costs a `stat` or two, and loads nothing of streaming."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from voxcli import backends
from voxcli.backends import Backend
from voxcli.io import Reading, is_pipe
from voxcli.operations.common.cell_rules import with_cell_rule
from voxcli.settings.resolve import Settings
from voxcli.sources.scans import Scan
from voxcli.support import machine
from voxcli.support.timing import Timer

if TYPE_CHECKING:
    from voxcli.operations.common.stream import Job

# Told the step, and how many of how many points it has done.
Progress = Callable[[str, int, int], None]

SMALL_BYTES = 8 << 20
# The most memory that a byte of a file, even of LAZ, usually leads to.
_GROWTH = 200
_FEW_FRAMES = 32


class Opened(NamedTuple):
    scans: Sequence[Scan]
    backend: Backend
    timer: Timer
    reading: Reading
    job: Job | None  # None: work in memory


@contextlib.contextmanager
def open_job(
    scans: Sequence[Scan],
    output: str | None,
    settings: Settings,
    progress: Progress | None,
    obstacle: tuple[str, str] | None,
    thins: bool = False,
) -> Iterator[Opened]:
    """`obstacle` is the cause and the fix, if an option needs the whole cloud. Temporary files end here."""
    timer, reading, job = Timer(), settings.reading, None
    backend = with_cell_rule(
        backends.shared(settings.request.backend, settings.request.device), settings.request
    )
    timer.lap("startup")
    with contextlib.ExitStack() as stack:
        if pipes := [scan.path for scan in scans if is_pipe(scan.path)]:
            from voxcli.io.pipes import copied

            reading = stack.enter_context(copied(pipes, reading, _folder(output)))
        size, limited = _size(scans, reading), settings.memory_limit is not None
        free = _share_of_memory(settings) if limited or size > SMALL_BYTES else None
        if limited or (free is not None and size * _GROWTH > free):
            from voxcli.streaming.choice import plan_job

            opened = Opened(scans, backend, timer, reading, None)
            job = plan_job(opened, settings, output, _folder(output), free, obstacle, thins, progress)
            if job is None:
                stack.enter_context(machine.limited(settings.memory_limit))
            else:
                stack.callback(job.spill.close)
        yield Opened(scans, backend, timer, reading, job)


def _folder(output: str | None) -> str | None:
    """For temporary files. The system's own folder may be memory in disguise."""
    return None if output is None else os.path.dirname(os.path.realpath(output))


def _size(scans: Sequence[Scan], reading: Reading) -> int:
    """Of their files. A bag's few frames count as small, since the bag's size says nothing of theirs."""
    if scans[0].frame is not None and len(scans) <= _FEW_FRAMES:
        return 0
    size = 0
    for path in {path for scan in scans for path in (scan.path, *scan.files)}:
        copy = reading.copy_of(path)
        with contextlib.suppress(OSError):  # the reader says what is wrong
            size += os.stat(path if copy is None else copy.fileno()).st_size
    return size


def _share_of_memory(settings: Settings) -> int | None:
    free = machine.available_memory()
    return None if free is None else free // (settings.workers or machine.available_cores())
