"""Records with no header. Unless `--columns` says otherwise, rows of float32, as KITTI's and nuScenes'."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError
from voxcli.io.bin.checking import check_layout, refuse_plain_rows
from voxcli.io.bin.records import record_type
from voxcli.io.columns import RecordLayout, layout_of
from voxcli.io.names import Fields, column_names, field_names, native, record_fields
from voxcli.io.reading import Reading
from voxcli.io.source import Source, read_records, require_room
from voxcli.support.file_cache import FileCache

_KITTI = (*XYZ, "intensity")
_NUSCENES = (*_KITTI, "ring")
_CHECKED_FOLDERS = FileCache[None](4096)


def _usual(source: Source, reading: Reading) -> tuple[str, ...]:
    return _NUSCENES if f".{reading.format or source.name}".lower().endswith(".pcd.bin") else _KITTI


def _layout(source: Source, reading: Reading) -> RecordLayout:
    usual = _usual(source, reading)
    columns = reading.columns or reading.expected_columns or usual
    if isinstance(columns, int):
        columns = usual if columns == len(usual) else column_names(None, columns)
    return layout_of(tuple(columns), source.name)


@functools.lru_cache(maxsize=16)
def _names(layout: RecordLayout) -> tuple[str, ...]:
    return field_names(layout.fields)


def count(source: Source, reading: Reading) -> int:
    return source.size // record_type(_layout(source, reading)).itemsize


def widths(source: Source, reading: Reading) -> list[int]:
    layout = _layout(source, reading)
    return [dtype.itemsize for dtype in layout.types] + [8] * (3 if layout.steps else 0)


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    layout = _layout(source, reading)
    names, dtype = _names(layout), record_type(layout)
    if reading.columns is None:
        check = functools.partial(check_layout, source, len(names), bool(reading.expected_columns))
        if reading.checks_every_bin:
            check()
        else:
            folder = os.path.dirname(source.name)
            _CHECKED_FOLDERS.get((folder, len(names)), check, lambda _: [folder])
    elif reading.is_for_a_dataset:
        width = len(reading.expected_columns or _usual(source, reading))
        if layout.is_planar or dtype.itemsize % (4 * width):  # other records may well look like such rows
            refuse_plain_rows(source, width)
    points, spare = divmod(source.size, dtype.itemsize)
    if spare:
        row = f"{dtype.itemsize} bytes" if layout.is_typed else f"{len(layout.names)} float32"
        raise DataError(
            f"{source.size:,} bytes are {points:,} rows of {row} and {spare} bytes of row {points + 1:,}: it "
            "is truncated or has another layout; copy it again, or describe its rows with --columns"
        )
    if layout.is_planar:
        yield from (Cloud(Columns(table, names)) for table in _planes(source, dtype, points, rows))
        return
    for records in read_records(source, 0, dtype, points, rows):
        fields = record_fields(records, names) if dtype.names else Columns(native(records), names)
        yield Cloud(fields if layout.steps is None else _in_metres(fields, *layout.steps))


def _planes(source: Source, row: np.dtype[Any], points: int, rows: int | None) -> Iterator[NDArray[Any]]:
    """As tables with a row for each point."""
    planes = [
        read_records(source, number * points * row.base.itemsize, row.base, points, rows)
        for number in range(row.shape[0])
    ]
    require_room(2 * min(rows or points, points) * row.itemsize)
    for columns in zip(*planes, strict=True):
        yield native(np.stack(columns, 1))


def _in_metres(fields: Fields, zero: int, steps_a_metre: int) -> Fields:
    """Dividing gives the nearest double to each decimal, so a point on a cell's border stays on it."""
    return {**fields, **{axis: (fields[axis] - np.float64(zero)) / steps_a_metre for axis in XYZ}}
