"""What a LAS header says of where its points are. laspy would take minutes over the headers of a country."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterator
from typing import NamedTuple

from voxcli.errors import DataError
from voxcli.io.reading import Reading
from voxcli.io.source import Source

Triple = tuple[float, ...]
Records = tuple[tuple[int, bytes], ...]

_PROJECTION = b"LASF_Projection"
_VLR, _EVLR = struct.Struct("<2x16sHH32x"), struct.Struct("<2x16sHQ32x")
_LONGEST_DEFINITION = 1 << 20
_EXACT = 1e-3  # in steps: a bound that is so near a stored value is that value
_MOST_STEPS = 2.0**31
MEND_THE_BOX = "mend the header, as with lasinfo -repair_bb, or give --no-tiles"


class Outline(NamedTuple):
    path: str
    points: int
    low: Triple  # of the header's box, widened to values that the file can store
    high: Triple
    scales: Triple  # never negative
    offsets: Triple
    system: Records  # those that define its coordinate reference system, by their ids
    point_format: int  # as it is stored, so also telling whether the points are compressed
    record_bytes: int
    clock: int  # from when its GPS times count

    @property
    def layout(self) -> tuple[int, ...]:
        """Files that have the same have the same fields, unless their extra bytes mean other things."""
        return self.point_format, self.record_bytes, self.clock


class NoBox(DataError):
    """The header's box cannot be right, though the points may be."""


def outline(source: Source, reading: Reading) -> Outline:
    head = source.head.ljust(375, b"\0")
    numbers = struct.unpack_from("<12d", head, 131)
    scales, offsets, highs, lows = tuple(map(abs, numbers[:3])), numbers[3:6], numbers[6::2], numbers[7::2]
    header_bytes, start, vlrs, point_format, record_bytes, points = struct.unpack_from("<HIIBHI", head, 94)
    evlr_start, evlrs, points = struct.unpack_from("<QIQ", head, 235) if head[25] >= 4 else (0, 0, points)
    is_whole = head.startswith(b"LASF") and max(header_bytes + vlrs * _VLR.size, 227) <= start <= source.size
    if not (is_whole and all(scales) and all(map(math.isfinite, numbers[:6]))):
        from voxcli.io.las.reader import blank

        blank(source, reading)  # which says what is wrong
    if not points:
        lows = highs = offsets
    elif not all(map(float.__le__, lows, highs)) or (points > 1 and not any(numbers[6:])):
        raise NoBox(
            f"its header has no box around its points, so its neighbours are not known; {MEND_THE_BOX}"
        )
    records = (
        *_projection_records(source, _VLR, header_bytes, vlrs),
        *_projection_records(source, _EVLR, evlr_start, evlrs),
    )
    low, high = (
        tuple(map(widened, ends, scales, offsets)) for widened, ends in ((_down, lows), (_up, highs))
    )
    return Outline(
        source.name,
        points,
        low,
        high,
        scales,
        offsets,
        _shared(records),
        point_format,
        record_bytes,
        head[6] & 1,
    )


def _down(value: float, scale: float, offset: float) -> float:
    steps = min(max((value - offset) / scale, -_MOST_STEPS), _MOST_STEPS)
    return math.floor(steps + _EXACT) * scale + offset


def _up(value: float, scale: float, offset: float) -> float:
    return -_down(-value, scale, -offset)


def _projection_records(
    source: Source, layout: struct.Struct, place: int, count: int
) -> Iterator[tuple[int, bytes]]:
    for _ in range(count):
        if place + layout.size > source.size:  # the reader says what is wrong
            return
        owner, number, length = layout.unpack(source.read_at(place, layout.size))
        if owner.partition(b"\0")[0] == _PROJECTION:
            yield number, source.file.read(min(length, _LONGEST_DEFINITION))
        place += layout.size + length


@functools.lru_cache(maxsize=64)
def _shared(records: Records) -> Records:
    """One copy for all the tiles of a survey."""
    return records
