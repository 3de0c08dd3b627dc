"""Suggesting `--deskew` where it would matter."""

from __future__ import annotations

import contextlib
import itertools
import math

import numpy as np

from voxcli.cloud import XYZ
from voxcli.errors import DataError
from voxcli.io import is_pipe
from voxcli.io.formats import suffix_of
from voxcli.settings import Settings
from voxcli.sources.corrections import scaled
from voxcli.sources.point_times import point_clock, usual_field
from voxcli.sources.poses.motions import reach_of
from voxcli.sources.reading import Kept, read_scan
from voxcli.sources.sample import Sample
from voxcli.steps.skew import has_return
from voxcli.support.motion import relative, to_quaternion


def deskew_advice(sample: Sample, settings: Settings, kept: Kept | None = None) -> tuple[str, ...]:
    """A line if the points have times, and the sensor's motion within a scan moves them by over a voxel."""
    request, first = settings.request, sample.scans[0]
    has_no_names = suffix_of(first.path) == "bin" and settings.reading.columns is None
    if request.deskew or request.target_points or has_no_names or is_pipe(first.path) or first.time is None:
        return ()
    timed = sorted((scan.time, scan.pose) for scan in sample.scans if scan.time is not None and scan.pose)
    steps = [
        ((end - start) / 1e9, relative(a, b))
        for (start, a), (end, b) in itertools.pairwise(timed)
        if end > start
    ]
    with contextlib.suppress(DataError):  # then there is nothing to advise, or reading will say what is wrong
        if (
            steps
            and usual_field(cloud := read_scan(first, settings.reading, kept))
            and has_return(cloud).any()
        ):
            cloud = scaled(cloud, request)
            clock = point_clock(iter([(cloud, first.time)]), None, reach_of(round(min(steps)[0] * 1e9)) / 1e9)
            duration = np.ptp(clock.offsets(cloud, first.time))
            distance = np.median(np.linalg.norm(cloud.table(XYZ, np.float64)[has_return(cloud)], axis=1))
            smear = duration * max(_displacement(step, distance) / seconds for seconds, step in steps)
            if smear > min(request.grid.voxel_size):
                return (
                    f"the sensor's motion within a scan moves points by up to {smear:.2g} m; give --deskew",
                )
    return ()


def _displacement(step: tuple[float, ...], distance: float) -> float:
    """Of a point at that distance from the sensor, at most."""
    return math.hypot(*step[3::4]) + 2 * math.hypot(*to_quaternion(step)[1:]) * distance
