"""Finding the field that holds each point's time, and what its numbers mean."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.steps.skew import PointClock, has_return
from voxcli.support.meanings import COLOUR, is_categorical, meaning

# By their `meaning`: Ouster's, Velodyne's, Hesai's, RoboSense's and Livox's, and the like.
_USUAL_FIELDS = ("t", "time", "timestamp", "offsettime", "timeoffset", "times", "timestamps", "gps_time")
_NO_TIMES = (*XYZ, *COLOUR, "intensity", "reflectivity", "reflectance", "range", "ambient", "signal")
UNITS = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}
# A scan takes from this many seconds to a thousand times as many, so only one unit can fit.
_SHORTEST_SCAN = 0.002


def usual_field(cloud: Cloud) -> str | None:
    own = {meaning(name): name for name in cloud.names}
    return next((own[name] for name in _USUAL_FIELDS if name in own), None)


def point_clock(scans: Iterator[tuple[Cloud, int]], field: str | None, reach: float) -> PointClock:
    """From scans with points, each with its time. The points' times must be within `reach` seconds of that.

    The first scan decides, unless it was taken so close to time 0 that it needs a second.
    """
    cloud, time = next(scans)
    clocks = _fitting_clocks(cloud, field, time, reach)
    if len(clocks) == 1:
        return clocks[0]
    other = next(scans, None)

    def doubt(clock: PointClock) -> float:
        """By the right clock, both scans start equally long after their times. A lone one starts at its."""
        start = clock.offsets(*other)[has_return(other[0])].min() if other else 0
        return float(abs(clock.offsets(cloud, time)[has_return(cloud)].min() - start))

    return min(clocks, key=doubt)


def _fitting_clocks(cloud: Cloud, field: str | None, time: int, reach: float) -> list[PointClock]:
    if (field := usual_field(cloud) if field is None else cloud.resolve(field)) is None:
        raise DataError(
            f"{cloud.source}: has no times for --deskew among its fields ({', '.join(cloud.names)}); give "
            "--time-field, or leave --deskew out for scans that are corrected already, as KITTI's and "
            "Argoverse's are"
        )
    fix = "give --time-field another, or leave --deskew out"
    if meaning(field) in _NO_TIMES or is_categorical(field):
        raise DataError(f"{cloud.source}: its field {field} holds no times; {fix}")
    values = cloud[field][has_return(cloud)]
    low, high = float(values.min()), float(values.max())
    if low == high:
        rounded = ", perhaps because float32 has rounded them" * (values.dtype == np.float32 and low > 1e6)
        raise DataError(
            f"{cloud.source}: its field {field} is {low:.16g} for all points{rounded}, so it holds no times "
            f"within a scan; {fix}"
        )
    units = [one for one in UNITS if 1 <= (high - low) / one / _SHORTEST_SCAN < 1000]
    clocks = [PointClock(field, unit, is_absolute) for unit in units for is_absolute in (False, True)]
    if fitting := [clock for clock in clocks if np.abs(clock.offsets(cloud, time)).max() <= reach]:
        return fitting
    raise DataError(
        f"{cloud.source}: its field {field} runs from {low:.16g} to {high:.16g}, which in no unit are times "
        f"within a scan, up to {reach:g} s from 0 or from the scan's time, {time / 1e9:.6f} s; {fix}"
    )
