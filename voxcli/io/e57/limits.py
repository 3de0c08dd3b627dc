"""Putting the scans of an E57 file on common scales of colour, intensity and time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud, Sensors
from voxcli.io.colour import white
from voxcli.support.meanings import COLOUR, invalid_flags
from voxcli.warning import DataWarning, Warnings

Limits = tuple[float, float]


class ScanHeader(NamedTuple):
    fields: dict[str, NDArray[Any]]
    limits: dict[str, Limits]  # what the scanner can produce, by field
    start: float  # what `timestamp` counts from, in GPS seconds; 0 if unknown
    sensors: Sensors


def harmonise(scans: Sequence[ScanHeader]) -> Warnings:
    """Put colour, intensity and time on common scales, in place, and return any warnings.

    All scans must have the same fields.
    """
    names = scans[0].fields.keys()
    if set(COLOUR) <= names:
        _one_colour_depth(scans)
    starts = {scan.start for scan in scans}
    if "timestamp" in names and len(starts) > 1 and all(starts):
        for scan in scans:
            scan.fields["timestamp"] = scan.fields["timestamp"].astype(np.float64) + (
                scan.start - min(starts)
            )
    return _one_intensity_scale(scans) if "intensity" in names else ()


def _fractions(values: NDArray[Any], limits: Limits) -> NDArray[np.float64]:
    return (values.astype(np.float64) - limits[0]) / (limits[1] - limits[0])


def _one_colour_depth(scans: Sequence[ScanHeader]) -> None:
    """Rescale all scans' colours to one depth, unless their limits already match what the values suggest."""
    if not any(name in scan.limits for scan in scans for name in COLOUR):
        return
    for scan in scans:
        if not set(COLOUR) <= scan.limits.keys():
            scan.limits.update(dict.fromkeys(COLOUR, (0, white([Cloud(scan.fields)]))))
    stated = {scan.limits[name] for scan in scans for name in COLOUR}
    if stated == {(0, white(Cloud(scan.fields) for scan in scans))} and (
        stated != {(0, 255)}
        or all(scan.fields[name].max(initial=0) <= 255 for scan in scans for name in COLOUR)
    ):
        return
    for scan in scans:
        scan.fields.update({name: _fractions(scan.fields[name], scan.limits[name]) for name in COLOUR})
    # In 16 bits, a cloud this dark would pass for a bright one in 8.
    if any((scan.fields[name] > 256 / 65535).any() for scan in scans for name in COLOUR):
        for scan in scans:
            for name in COLOUR:
                scan.fields[name] = np.rint(np.nan_to_num(scan.fields[name]).clip(0, 1) * 65535).astype(
                    np.uint16
                )


def _one_intensity_scale(scans: Sequence[ScanHeader]) -> Warnings:
    stated = [scan.limits.get("intensity") for scan in scans]
    if len(set(stated)) < 2 or None in stated or all(map(_limits_are_extremes, scans)):
        return ()
    low, high = widest = max((scan.limits["intensity"] for scan in scans), key=lambda ends: ends[1] - ends[0])
    for scan in scans:
        if scan.limits["intensity"] != widest:
            scan.fields["intensity"] = (
                _fractions(scan.fields["intensity"], scan.limits["intensity"]) * (high - low) + low
            )
    cause = f"its scans have different intensity limits, so all are put on the scale from {low:g} to {high:g}"
    return (DataWarning("intensity-rescaled", cause),)


def _limits_are_extremes(scan: ScanHeader) -> bool:
    """Whether the intensity limits are just the data's minimum and maximum, as many writers state them.

    Such limits say nothing about the scanner's scale.
    """
    values, (low, high) = scan.fields["intensity"], scan.limits["intensity"]
    for flag, voided in invalid_flags(scan.fields).items():
        values = values[scan.fields[flag] == 0] if "intensity" in voided else values
    if low <= 0 and is_full_scale(high):
        return False
    return not len(values) or np.allclose(
        [np.fmin.reduce(values), np.fmax.reduce(values)], [low, high], rtol=1e-6
    )


def is_full_scale(high: float) -> bool:
    """Whether `high` is a power of two minus one, such as 1, 255 or 2047."""
    return high >= 1 and float(high).is_integer() and not int(high) & (int(high) + 1)
