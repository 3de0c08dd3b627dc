"""Finding the field that holds each point's time, and what its numbers mean."""

from __future__ import annotations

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


def point_clock(cloud: Cloud, field: str | None, time: int, reach: float) -> PointClock:
    """From a scan with points, taken at `time`. Their times must be within `reach` seconds of that."""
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
    for per_second in (one for one in UNITS if 1 <= (high - low) / one / _SHORTEST_SCAN < 1000):
        for clock in (PointClock(field, per_second, False), PointClock(field, per_second, True)):
            if np.abs(clock.offsets(cloud, time)).max() <= reach:
                return clock
    raise DataError(
        f"{cloud.source}: its field {field} runs from {low:.16g} to {high:.16g}, which in no unit are times "
        f"within a scan, up to {reach:g} s from 0 or from the scan's time, {time / 1e9:.6f} s; {fix}"
    )
