"""Finding the field that holds each point's time, and what its numbers mean."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.steps.skew import MOST_STRAYS, PointClock, has_return
from voxcli.support.meanings import COLOUR, is_categorical, meaning

# By their `meaning`: Ouster's, Velodyne's, Hesai's, RoboSense's and Livox's, and the like.
_USUAL_FIELDS = ("t", "time", "timestamp", "offsettime", "timeoffset", "times", "timestamps", "gps_time")
_NO_TIMES = (*XYZ, *COLOUR, "intensity", "reflectivity", "reflectance", "range", "ambient", "signal")
UNITS = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}
# A scan takes from this many seconds to a thousand times as many, so only one unit can fit.
_SHORTEST_SCAN = 0.002
_LONG_AFTER_ZERO = 10**11  # nanoseconds


def usual_field(cloud: Cloud) -> str | None:
    own = {meaning(name): name for name in cloud.names}
    return next((own[name] for name in _USUAL_FIELDS if name in own), None)


def usual_span(cloud: Cloud, field: str) -> tuple[float, float]:
    """The first and the last of a scan's times, without the few that lie far from the rest."""
    values: NDArray[np.float64] = cloud[field][has_return(cloud)].astype(np.float64)
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 0.0
    low, high = np.quantile(values, [MOST_STRAYS, 1 - MOST_STRAYS], method="nearest")
    near = values[np.abs(values - (low + high) / 2) <= high - low] if high > low else values
    return float(near.min()), float(near.max())


def _units_of(span: float) -> list[int]:
    return [one for one in UNITS if 1 <= span / one / _SHORTEST_SCAN < 1000]


def duration_of(cloud: Cloud, field: str) -> float | None:
    """Of the scan, in seconds. None if the field holds no times within a scan."""
    low, high = usual_span(cloud, field)
    return next(((high - low) / unit for unit in _units_of(high - low)), None)


def point_clock(
    scans: Iterator[tuple[Cloud, int]], field: str | None, reach: float, is_at_the_end: bool
) -> PointClock:
    """From scans with points, each with its time. The points' times must be within `reach` seconds of that.

    The first scan decides, unless it was taken so close to time 0 that it needs a second. If the scans' times
    are at their ends, the points' may be on any clock, and the result then has the `end` of the first scan.
    """
    cloud, time = next(scans)
    clocks = _fitting_clocks(cloud, field, time, reach, is_at_the_end)
    if len(clocks) == 1:
        return clocks[0]
    other = next(scans, None)

    def doubt(clock: PointClock) -> float:
        """By the right clock, both scans start equally long after their times. A lone one starts at its."""
        start = clock.offsets(*other)[has_return(other[0])].min() if other else 0
        return float(abs(clock.offsets(cloud, time)[has_return(cloud)].min() - start))

    return min(clocks, key=doubt)


def _fitting_clocks(
    cloud: Cloud, field: str | None, time: int, reach: float, is_at_the_end: bool
) -> list[PointClock]:
    if (field := usual_field(cloud) if field is None else cloud.resolve(field)) is None:
        raise DataError(
            f"{cloud.source}: has no times for --deskew among its fields ({', '.join(cloud.names)}); give "
            "--time-field, or leave --deskew out for scans that are corrected already, as KITTI's and "
            "Argoverse's are"
        )
    fix = "give --time-field another, or leave --deskew out"
    if meaning(field) in _NO_TIMES or is_categorical(field):
        raise DataError(f"{cloud.source}: its field {field} holds no times; {fix}")
    low, high = usual_span(cloud, field)
    if low == high:
        rounded = ", perhaps because float32 has rounded them" * (
            cloud[field].dtype == np.float32 and low > 1e6
        )
        raise DataError(
            f"{cloud.source}: its field {field} is {low:.16g} for all points{rounded}, so it holds no times "
            f"within a scan; {fix}"
        )
    units = _units_of(high - low)
    ends = Cloud(
        {**dict.fromkeys(XYZ, np.ones(2)), field: np.array([low, high])}, times_from=cloud.times_from
    )
    clocks = [PointClock(field, unit, is_absolute) for unit in units for is_absolute in (False, True)]
    fitting = [clock for clock in clocks if np.abs(clock.offsets(ends, time)).max() <= reach]
    if is_at_the_end and units:
        # Times since 1970 on the recorder's own clock say more than the time of recording does.
        exact = [clock for clock in fitting if clock.is_absolute and time > _LONG_AFTER_ZERO]
        return exact or [PointClock(field, units[0], False, high)]
    if fitting:
        return fitting
    raise DataError(
        f"{cloud.source}: its field {field} runs from {low:.16g} to {high:.16g}, which in no unit are times "
        f"within a scan, up to {reach:g} s from 0 or from the scan's time, {time / 1e9:.6f} s; {fix}"
    )
