"""Refusing poses that no sensor can have had: those that jump, and those in another unit than the points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.sources.scans import Scan
from voxcli.support.motion import product_with_point

# In metres a second, and above that of a survey aircraft.
IMPLAUSIBLE_SPEED = 120
# In metres. A shorter step may seem fast because of a poor clock, and with no times a longer one is a jump.
_SHORT_STEP, _LONG_STEP = 10, 200
_TIMES_THE_USUAL = 20


def require_steady(scans: Sequence[Scan], read: Callable[[Scan], Cloud]) -> None:
    """For the scans of one result. A scan is read only if the sensor seems too fast throughout."""
    posed = [scan for scan in scans if scan.pose and not scan.no_sensor]
    is_timed = all(scan.time is not None for scan in posed)
    if is_timed or all(scan.number is not None for scan in posed):
        posed.sort(key=lambda scan: (scan.time if is_timed else scan.number) or 0)
    places = [product_with_point(scan.pose or (), scan.sensor or (0, 0, 0)) for scan in posed]
    steps = [math.dist(here, there) for here, there in itertools.pairwise(places)]
    if max(steps, default=0) <= _SHORT_STEP:
        return
    usual = sorted(steps)[(len(steps) - 1) // 2]  # `statistics` is slow to load
    for (before, after), step in zip(itertools.pairwise(posed), steps, strict=True):
        seconds = ((after.time or 0) - (before.time or 0)) / 1e9
        is_too_far = step > max(_SHORT_STEP, IMPLAUSIBLE_SPEED * seconds) if is_timed else step > _LONG_STEP
        if not is_too_far:
            continue
        when = f" in {seconds:.3g} s" if is_timed else ""
        cause = f"{after.name}: its pose is {step:,.0f} m from that of {before.name}{when}"
        if step > _TIMES_THE_USUAL * usual:
            raise DataError(
                f"{cause}, which is a jump; correct the poses, or take one side of it with --frames"
            )
        # If the points are in millimetres too, the scans still overlap, even a second apart.
        bounds = read(before).bounds()
        extent = math.inf if bounds is None else np.ptp(bounds, axis=0).max()
        speed = step / seconds if is_timed and seconds else 0
        if step > 2 * extent or speed > extent:
            raise DataError(
                f"{cause}, and the scan is only {extent:,.3g} m across; look for a jump, and give poses in "
                "the points' unit"
            )
        if max(steps) <= _TIMES_THE_USUAL * usual:
            return
