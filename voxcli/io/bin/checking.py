"""Refusing a file that does not hold the rows of float32 that are assumed without `--columns`."""

from __future__ import annotations

import numpy as np

from voxcli.errors import DataError
from voxcli.io.bin.periods import WINDOW, Periods
from voxcli.io.bin.records import Values
from voxcli.io.bin.values import are_moderate
from voxcli.io.columns import FLOAT32
from voxcli.io.packed_grids import BYTES, NO_POINTS, holds_bits, is_semantickitti
from voxcli.io.source import Source

_TEXT = bytes(range(32, 127)) + b"\t\r\n"


def check_layout(source: Source, width: int, is_from_preset: bool) -> None:
    """Raises `OtherLayout` if the file clearly has other records than rows of `width` float32."""
    if len(source.head) >= 64 and not source.head.translate(None, _TEXT):
        raise DataError("holds text, not float32 rows; give --format txt")
    if source.size == BYTES[".bin"] and (
        holds_bits(source.read_at(0, source.size)) or is_semantickitti(source.name)
    ):
        raise DataError(f"holds a SemanticKITTI occupancy grid, {NO_POINTS}")
    if not _is_plain(periods := _periods(source, width)):
        from voxcli.io.bin.diagnosis import diagnose

        with np.errstate(all="ignore"):  # the values may be any bits
            diagnose(source, periods, "of the preset or config" if is_from_preset else "assumed")


def refuse_plain_rows(source: Source, width: int) -> None:
    """For a file that is to be read by a layout which cannot look like rows of `width` float32."""
    if source.size % (4 * width) == 0 and _is_plain(_periods(source, width)):
        raise DataError(
            f"plainly has rows of {width} float32 columns, not what --columns says; run such files apart, "
            "without it"
        )


def _periods(source: Source, width: int) -> Periods:
    return Periods(Values.of(source, FLOAT32).windows(WINDOW, width), width)


def _is_plain(periods: Periods) -> bool:
    # Doubles with few digits have a zero in every other place.
    return bool(periods.plainly_fits and are_moderate(periods.values) and periods.values[0, ::2].any())
