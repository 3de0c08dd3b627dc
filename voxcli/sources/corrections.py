"""`--deskew` and `--drop-moving`, which must look at a recording's points before its scans can be read."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.io import is_pipe
from voxcli.io.formats import suffix_of
from voxcli.request import Request
from voxcli.settings import Settings
from voxcli.sources.point_times import UNITS, point_clock, usual_field
from voxcli.sources.poses.motions import reach_of
from voxcli.sources.reading import Kept, read_scan
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Scan
from voxcli.steps import Chunk, mark
from voxcli.steps.skew import Skew, has_return
from voxcli.support.motion import relative, to_quaternion
from voxcli.support.timing import Progress

Read = Callable[[Scan], Cloud]


def corrected(
    sample: Sample, settings: Settings, kept: Kept | None = None, progress: Progress | None = None
) -> Sample:
    """The sample with the options for the steps `skew` and `moving` on each scan."""
    request = settings.request
    if request.deskew:
        sample.check()
        sample = _with_skews(
            sample, request, lambda scan: _scaled(read_scan(scan, settings.reading, kept), request)
        )
    if request.drop_moving:
        from voxcli.sources.moving import with_moving

        def as_measured(scan: Scan) -> Cloud:
            cloud = (kept or {}).get(scan.name) or scan.read(settings.reading)
            options = {name: scan.options[name] for name in scan.options.keys() & {"skew"}}
            return mark(Chunk(_scaled(cloud, request), options=options), Request())[0].cloud

        sample.check()
        sample = with_moving(sample, as_measured, request.threads, progress)
    return sample


def _scaled(cloud: Cloud, request: Request) -> Cloud:
    """`--scale` comes before both corrections, and may bring lengths to metres or times to seconds."""
    return mark(Chunk(cloud), Request(scale=request.scale))[0].cloud if request.scale else cloud


def _with_skews(sample: Sample, request: Request, read: Read) -> Sample:
    # The later a scan is, the better it tells times from its own start from those on the recording's clock.
    latest_first = sorted(sample.scans, key=lambda scan: -abs(scan.motion.time) if scan.motion else 0)
    for scan in latest_first:
        if scan.motion and has_return(cloud := read(scan)).sum() > 1:
            clock = point_clock(cloud, request.time_field, scan.motion.time, scan.motion.offsets[-1])
            break
    else:
        return sample

    def with_skew(scans: Sequence[Scan]) -> tuple[Scan, ...]:
        return tuple(
            one.with_options(skew=Skew(one.motion, clock, one.pose)) if one.motion and one.pose else one
            for one in scans
        )

    warnings = sample.warnings
    if clock.per_second not in (1, 10**9):  # which are the drivers' own
        warnings += (f"--deskew takes the field {clock.field} to be in {UNITS[clock.per_second]}",)
    return sample._replace(
        scans=with_skew(sample.scans), witnesses=with_skew(sample.witnesses), warnings=warnings
    )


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
            cloud = _scaled(cloud, request)
            clock = point_clock(cloud, None, first.time, reach_of(round(min(steps)[0] * 1e9)) / 1e9)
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
