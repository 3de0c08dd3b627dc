"""Leica's PTX: scans as text, each a grid of points in the scanner's frame under a header with its pose."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, Sensors
from voxcli.errors import DataError
from voxcli.io.lines import Lines, Rows, open_lines, refuse_wide_text
from voxcli.io.names import record_fields
from voxcli.io.reading import Reading
from voxcli.io.registration import registered
from voxcli.io.source import Source, left_out, truncated
from voxcli.io.text import reader as text
from voxcli.support.meanings import COLOUR, NORMAL

_NAMES = (*XYZ, "intensity", *COLOUR, *NORMAL)
_WIDTHS = (3, 4, 7, 10)
# Columns, rows, the scanner's position and its three axes, and a matrix that multiplies a row from the right.
_HEADER_WIDTHS = (1, 1, 3, 3, 3, 3, 4, 4, 4, 4)


class _Scan(NamedTuple):
    points: int
    sensor: NDArray[np.float64]
    pose: NDArray[np.float64]
    width: int
    whole_colour: bool


count, widths = text.count, text.widths


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    refuse_wide_text(source)
    learnt = {} if reading.learnt is None else reading.learnt
    if source.name not in learnt:
        learnt[source.name] = _survey(source)
    scans: list[_Scan] = learnt[source.name]
    found = sorted({scan.width for scan in scans if scan.points}) or [4]
    names, partial = _NAMES[: found[0]], _NAMES[found[0] : found[-1]]
    notices = left_out(partial, "only some scans have {}, so they are left out")
    colour = np.dtype(np.uint8 if all(scan.whole_colour for scan in scans) else np.float64)
    types = [colour if name in COLOUR else np.dtype(np.float64) for name in names]
    features = tuple(name for name in names if name not in NORMAL)

    def cloud_of(records: NDArray[np.void], scan: _Scan) -> Cloud:
        fields = dict(record_fields(records, names))
        no_return = (fields["x"] == 0) & (fields["y"] == 0) & (fields["z"] == 0)
        fields.update({axis: np.where(no_return, np.nan, fields[axis]) for axis in XYZ})
        sensors = Sensors(scan.sensor[None], np.zeros(len(records), np.uint8) if scans[1:] else None)
        return Cloud(
            registered(fields, scan.pose), default_features=features, notices=notices, sensors=sensors
        )

    with open_lines(source) as lines:
        for scan in scans:
            _header(lines)
            width = max(scan.width, len(names))
            parser = Rows(_NAMES[:width], [*types, *[None] * (width - len(names))], required=range(3))
            blocks = parser.blocks(lines, scan.points, rows)
            for records in blocks if rows else [np.concatenate(list(blocks))]:
                yield cloud_of(records, scan)


def _survey(source: Source) -> list[_Scan]:
    """Read every scan's header first, since the fields of all chunks are those that the scans share."""
    scans = []
    with open_lines(source) as lines:
        while scan := _header(lines):
            scans.append(scan)
            if (found := lines.skip(scan.points)) < scan.points:
                raise truncated(scan.points, found, f"points in scan {len(scans)}")
    if not scans:
        raise DataError("holds no scan; copy or export it again")
    return scans


def _header(lines: Lines) -> _Scan | None:
    numbers: list[list[float]] = []
    for width in _HEADER_WIDTHS:
        if (line := lines.next_filled()) is None:
            if numbers:
                raise DataError("ends within a scan's header: it is truncated; copy or export it again")
            return None
        try:
            numbers.append([float(word) for word in line.split()])
        except ValueError:
            numbers.append([])
        count_line = width == 1
        if (
            len(numbers[-1]) != width
            or not np.isfinite(numbers[-1]).all()
            or (count_line and not line.strip().isdecimal())
        ):
            wanted = "a count of columns or rows" if count_line else f"{width} numbers"
            raise DataError(
                f"line {lines.number:,} has {line.strip()[:40]!r} where a scan's header has {wanted}: a "
                "count is wrong or it is not a PTX file; export it again"
            )
    matrix = np.array(numbers[6:]).T
    with np.errstate(all="ignore"):
        if matrix[3, :3].any() or not abs(np.linalg.det(matrix[:3, :3])) > 1e-12:
            raise DataError(
                f"the matrix that ends in line {lines.number:,} is not a pose; its rows must be "
                "the scanner's "
                "three axes, each followed by 0, and then its position"
            )
    points = int(numbers[0][0]) * int(numbers[1][0])
    sample = [cells for line in lines.peek(min(points, 100)) if (cells := line.split())]
    width = len(sample[0]) if sample else 3
    if width not in _WIDTHS:
        raise DataError(
            f"line {lines.number + 1:,} has {width} values; PTX has x, y, z and intensity, and may add "
            "colour and then a normal"
        )
    whole = all(cell.isdecimal() for cells in sample for cell in cells[4:7])
    # If the points are already registered, the matrix has no translation, and the position line is used.
    sensor = matrix[:3, 3] if matrix[:3, 3].any() else np.array(numbers[2])
    return _Scan(points, sensor, matrix[:3], width, whole)
