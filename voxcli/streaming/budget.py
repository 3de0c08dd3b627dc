"""Dividing a memory limit among the steps, and judging what a run in memory would take."""

from __future__ import annotations

import ctypes
import functools
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

from voxcli.errors import UsageError
from voxcli.io.formats import input_format
from voxcli.io.reading import READER_RESERVE, Reading, estimate_buffers, estimate_points, estimate_widths
from voxcli.sources.scans import Scan
from voxcli.support.machine import resident_memory

# For what does not grow with the rows: the reader, a writer's coder, samples, modules still to load.
_RESERVE = READER_RESERVE + (16 << 20)
_LEAST_ROOM = 8 << 20
_USABLE = 0.9  # the allocator's own waste grows with the blocks
_TRIMESH = 150 << 20  # with SciPy, which it loads if that is there
# More rows at a time are no faster.
MOST_CHUNK_ROWS = 1 << 18
MOST_SLAB_ROWS = 1 << 22


class Size(NamedTuple):
    """The inputs' size, estimated from their headers. `points` is never trusted for an allocation."""

    points: int
    widths: list[int]
    libraries: int  # bytes of code that reading will load

    @property
    def stored(self) -> int:
        return self.points * sum(self.widths)

    def in_memory(self, per_point: int) -> int:
        """A generous figure for the cloud, a working copy, the result and `per_point` bytes of scratch."""
        working = len(self.widths) * max([4, *self.widths])
        return _RESERVE + self.libraries + 2 * self.stored + self.points * (2 * working + per_point)


def measure(scans: Sequence[Scan], reading: Reading) -> Size:
    if not scans[0].cloud_files:  # there is no header, so estimate from a few scans
        counts = [
            sum(map(len, scan.chunks(reading, MOST_CHUNK_ROWS))) for scan in scans[:: len(scans) // 3 + 1]
        ]
        schema = next(scans[0].chunks(reading, 1))
        return Size(max(counts) * len(scans), [schema[name].itemsize for name in schema.names], 0)
    inputs = [path for scan in scans for path in scan.cloud_files]
    points = sum(estimate_points(path, reading) or 0 for path in inputs)
    widths = max((estimate_widths(path, reading) for path in inputs), key=sum)
    readers = {input_format(path, reading.format).reader for path in inputs}
    return Size(points, widths, _TRIMESH if "meshes" in readers and "trimesh" not in sys.modules else 0)


def reader_buffers(scans: Sequence[Scan], reading: Reading) -> int:
    """The bytes that the scans' readers hold beyond the reserve.

    One file is open at a time, but a reader's library may keep its memory while another reader works.
    """
    most: dict[str, int] = {}
    for path in (path for scan in scans for path in scan.cloud_files):
        reader = input_format(path, reading.format).reader
        most[reader] = max(most.get(reader, 0), estimate_buffers(path, reading))
    return sum(most.values()) + sum(scan.tiles.buffers() for scan in scans if scan.tiles)


def release_memory() -> None:
    """Return freed memory to the system. glibc and Arrow would keep it, and it would count as resident."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def as_limit(size: float) -> str:
    """A `--memory-limit` value that covers `size` bytes, with slack for variation between runs."""
    return f"{math.ceil(size / 1e6) + 3}M"


@functools.cache
def _first_resident() -> int:
    return resident_memory()


class Budget:
    """Divides the usable memory: half for a slab, a quarter for a chunk, and a quarter to avoid spilling."""

    def __init__(self, limit: int | None, free: int | None, least_room: int, buffers: int = 0) -> None:
        """The budget is set by `limit` or by the machine's `free` bytes, whichever allows less."""
        release_memory()
        # A worker's earlier files leave part of the reserve resident, and it must not count twice.
        taken = buffers + max(_first_resident() + _RESERVE, resident_memory() + _RESERVE // 2)
        least = max(least_room, _LEAST_ROOM) / _USABLE
        if limit is not None and limit < taken + least:
            raise UsageError(
                f"--memory-limit {limit / 1e6:g}M is too small for the program and its buffers; "
                f"give at least {as_limit(taken + least)}"
            )
        allowed = math.inf if limit is None else limit - taken
        spare = math.inf if free is None else max(0.75 * free - _RESERVE, least)
        self.room = int(_USABLE * min(allowed, spare))

    def chunk_rows(self, row_bytes: int) -> int:
        return max(1, min(self.room // 4 // row_bytes, MOST_CHUNK_ROWS))

    def slab_rows(self, row_bytes: int) -> int:
        return max(1, min(self.room // 2 // row_bytes, MOST_SLAB_ROWS))

    @property
    def held_bytes(self) -> int:
        return self.room // 4
