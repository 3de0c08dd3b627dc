"""Putting the scans of an E57 file on common scales of colour, intensity and time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.io.colour import white
from voxcli.support.meanings import COLOUR, invalid_flags
from voxcli.warning import DataWarning, Warnings

Limits = tuple[float, float]
Fields = dict[str, NDArray[Any]]


class ScanHeader(NamedTuple):
    empty: Fields  # with no points
    limits: dict[str, Limits]  # what the scanner can produce, by field
    start: float  # what `timestamp` counts from, in GPS seconds; 0 if unknown
    extremes: Callable[[], Fields]  # gives `extremes_of` its points, for which they may have to be read


def extremes_of(blocks: Iterable[Fields]) -> Fields:
    """A few values of each colour and of the valid intensities, which say all that the scales depend on."""
    found: Fields = {}
    for fields in blocks:
        valid = {name: fields[name] for name in (*COLOUR, "intensity") if name in fields}
        for flag, voided in invalid_flags(fields).items():
            if "intensity" in voided:
                valid["intensity"] = fields["intensity"][fields[flag] == 0]
        for name, values in valid.items():
            if len(values := np.concatenate([found.get(name, values[:0]), values])):
                lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
                finite = values[np.isfinite(values)].max(initial=lowest if lowest == lowest else 0)
                values = np.array([lowest, finite, highest, values.max()], values.dtype)
            found[name] = values
    return found


class Scales:
    """How each scan's values are to be changed. The scans must all have the fields `names`."""

    def __init__(self, scans: Sequence[ScanHeader], names: Sequence[str]) -> None:
        self._colours = _colour_limits(scans) if set(COLOUR) <= set(names) else None
        # In 16 bits, a very dark cloud would pass for a bright one in 8, so its colours stay fractions.
        self._is_bright = self._colours is not None and any(
            (_fractions(scan.extremes()[name], limits[name]) > 256 / 65535).any()
            for scan, limits in zip(scans, self._colours, strict=True)
            for name in COLOUR
        )
        starts = {scan.start for scan in scans}
        self._start = min(starts) if "timestamp" in names and len(starts) > 1 and all(starts) else None
        self._intensity = _intensity_limits(scans) if "intensity" in names else None
        self._scans = scans

    @property
    def warnings(self) -> Warnings:
        if self._intensity is None:
            return ()
        low, high = self._intensity
        cause = (
            f"its scans have different intensity limits, so all are put on the scale from {low:g} to {high:g}"
        )
        return (DataWarning("intensity-rescaled", cause),)

    def applied(self, number: int, fields: Fields) -> Fields:
        """To some points of the scan with this number."""
        fields, scan = dict(fields), self._scans[number]
        if self._colours is not None:
            for name in COLOUR:
                fields[name] = _fractions(fields[name], self._colours[number][name])
                if self._is_bright:
                    fields[name] = np.rint(np.nan_to_num(fields[name]).clip(0, 1) * 65535).astype(np.uint16)
        if self._start is not None:
            fields["timestamp"] = fields["timestamp"].astype(np.float64) + (scan.start - self._start)
        if self._intensity is not None and scan.limits["intensity"] != self._intensity:
            low, high = self._intensity
            fields["intensity"] = (
                _fractions(fields["intensity"], scan.limits["intensity"]) * (high - low) + low
            )
        return fields


def _fractions(values: NDArray[Any], limits: Limits) -> NDArray[np.float64]:
    return (values.astype(np.float64) - limits[0]) / (limits[1] - limits[0])


def _colours(scan: ScanHeader) -> Cloud:
    """Enough of them to tell their depth. Bytes tell it with no values."""
    is_bytes = all(scan.empty[name].itemsize == 1 for name in COLOUR)
    return Cloud({name: (scan.empty if is_bytes else scan.extremes())[name] for name in COLOUR})


def _colour_limits(scans: Sequence[ScanHeader]) -> list[dict[str, Limits]] | None:
    """Each scan's, or None if the colours can stay, since the limits match what the values suggest."""
    if not any(name in scan.limits for scan in scans for name in COLOUR):
        return None
    limits: list[dict[str, Limits]] = [
        scan.limits
        if set(COLOUR) <= scan.limits.keys()
        else dict.fromkeys(COLOUR, (0, white([_colours(scan)])))
        for scan in scans
    ]
    stated = {own[name] for own in limits for name in COLOUR}
    if stated != {(0, white(map(_colours, scans)))}:
        return limits
    fit = stated != {(0, 255)} or all(
        values.max(initial=0) <= 255 for scan in scans for values in _colours(scan).fields.values()
    )
    return None if fit else limits


def _intensity_limits(scans: Sequence[ScanHeader]) -> Limits | None:
    """The widest, or None if the intensities can stay."""
    stated = [scan.limits.get("intensity") for scan in scans]
    if len(set(stated)) < 2 or None in stated or all(map(_limits_are_extremes, scans)):
        return None
    return max((scan.limits["intensity"] for scan in scans), key=lambda ends: ends[1] - ends[0])


def _limits_are_extremes(scan: ScanHeader) -> bool:
    """Whether the intensity limits are just the data's minimum and maximum, as many writers state them.

    Such limits say nothing about the scanner's scale.
    """
    low, high = scan.limits["intensity"]
    if low <= 0 and is_full_scale(high):
        return False
    values = scan.extremes()["intensity"]
    return not len(values) or np.allclose(
        [np.fmin.reduce(values), np.fmax.reduce(values)], [low, high], rtol=1e-6
    )


def is_full_scale(high: float) -> bool:
    """Whether `high` is a power of two minus one, such as 1, 255 or 2047."""
    return high >= 1 and float(high).is_integer() and not int(high) & (int(high) + 1)
