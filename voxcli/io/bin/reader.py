"""Headerless rows of little-endian float32, as KITTI, nuScenes and Waymo converters write them."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator

import numpy as np

from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError
from voxcli.io.bin.layout import WINDOW, better_width, holds_float32
from voxcli.io.names import column_names
from voxcli.io.packed_grids import BYTES, NO_POINTS, holds_bits, is_semantickitti
from voxcli.io.reading import Reading
from voxcli.io.source import Source, read_records
from voxcli.support.file_cache import FileCache

_KITTI = (*XYZ, "intensity")
_NUSCENES = (*_KITTI, "ring")
_WINDOWS = 4
_CHECKED_FOLDERS = FileCache[None](4096)
_TEXT = bytes(range(32, 127)) + b"\t\r\n"


def _names(source: Source, reading: Reading) -> tuple[str, ...]:
    nuscenes = f".{reading.format or source.name}".lower().endswith(".pcd.bin")
    columns = reading.columns or reading.expected_columns or (_NUSCENES if nuscenes else _KITTI)
    if isinstance(columns, int):
        return _NUSCENES if nuscenes and columns == 5 else column_names(None, columns)
    return _checked_names(tuple(columns))


@functools.lru_cache(maxsize=16)  # every scan of a dataset has the same
def _checked_names(columns: tuple[str, ...]) -> tuple[str, ...]:
    return column_names(columns, len(columns))


def count(source: Source, reading: Reading) -> int:
    return source.size // (4 * len(_names(source, reading)))


def widths(source: Source, reading: Reading) -> list[int]:
    return [4] * len(_names(source, reading))


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    names = _names(source, reading)
    width = len(names)
    if reading.columns is None:
        whose = " of the preset or config" if reading.expected_columns else ""
        if reading.checks_every_bin:
            _check_layout(source, width, whose)
        else:
            folder = os.path.dirname(source.name)
            _CHECKED_FOLDERS.get(
                (folder, width), lambda: _check_layout(source, width, whose), lambda _: [folder]
            )
    points, spare = divmod(source.size, 4 * width)
    if spare:
        raise DataError(
            f"{source.size:,} bytes are {points:,} rows of {width} float32 and {spare} bytes of row "
            f"{points + 1:,}: it is truncated or has another layout; copy it again, or give --columns"
        )
    for table in read_records(source, 0, np.dtype(("<f4", (width,))), points, rows):
        yield Cloud(Columns(table, names))


def _check_layout(source: Source, width: int, whose: str) -> None:
    if len(source.head) >= 64 and not source.head.translate(None, _TEXT):
        raise DataError("holds text, not float32 rows; give --format txt")
    if source.size == BYTES[".bin"] and (
        holds_bits(source.read_at(0, source.size)) or is_semantickitti(source.name)
    ):
        raise DataError(
            f"holds a SemanticKITTI occupancy grid, {NO_POINTS} (--columns {width} skips this check)"
        )
    values = source.size // 4
    windows = max(1, min(_WINDOWS, values // WINDOW))
    length = min(values, 2 * WINDOW) if windows == 1 else WINDOW
    starts = [
        (values - length) * (2 * number + 1) // (2 * windows) // width * width for number in range(windows)
    ]
    sample = np.frombuffer(b"".join(source.read_at(4 * start, 4 * length) for start in starts), "<f4")
    sample = sample.reshape(windows, length)
    if better := better_width(sample, width, values):
        raise DataError(
            f"looks like rows of {better} float32 columns, not the {width}{whose or ' assumed'}; give "
            f"--columns {better} or their names (--columns {width} skips this check)"
        )
    if not holds_float32(sample, width):
        raise DataError(
            f"does not look like rows of {width} float32 (it may be float64); save it as float32 "
            f"or .npy, or give --columns {width} to skip this check"
        )
