"""`--deskew` and `--drop-moving`, which must look at a recording's points before its scans can be read."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from voxcli.cloud import Cloud, Sensors
from voxcli.request import Request
from voxcli.settings.values import Settings
from voxcli.sources.point_times import UNITS, point_clock, usual_span
from voxcli.sources.reading import Kept
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Scan
from voxcli.steps.applying import mark
from voxcli.steps.base import Chunk
from voxcli.steps.fields import Scale
from voxcli.steps.skew import Deskew, Skew, has_return
from voxcli.support.timing import Progress
from voxcli.warning import DataWarning

Read = Callable[[Scan], Cloud]


def look_ahead(
    sample: Sample, settings: Settings, kept: Kept | None = None, progress: Progress | None = None
) -> Sample:
    """The sample with the options for the steps `skew` and `moving` on each scan."""
    request = settings.request

    def read(scan: Scan) -> Cloud:
        return (kept or {}).get(scan.name) or scan.read(settings.reading)

    if request.deskew:
        sample.check()
        sample = _with_skews(sample, request, lambda scan: scaled(read(scan), request))
    if request.drop_moving:
        from voxcli.sources.moving import with_moving

        def as_measured(scan: Scan) -> Cloud:
            cloud = read(scan)
            if request.sensor is not None:
                cloud = dataclasses.replace(cloud, sensors=Sensors(np.array([request.sensor])))
            chunk = Chunk(scaled(cloud, request))
            return mark(chunk, (Deskew(scan.options["skew"]),) if "skew" in scan.options else ())[0].cloud

        sample.check()
        sample = with_moving(sample, as_measured, request.threads, progress)
    return sample


def scaled(cloud: Cloud, request: Request) -> Cloud:
    """`--scale` comes before both corrections, and may bring lengths to metres or times to seconds."""
    return mark(Chunk(cloud), (Scale(request.scale),))[0].cloud if request.scale else cloud


def _with_skews(sample: Sample, request: Request, read: Read) -> Sample:
    # The later a scan is, the better it tells times from its own start from those on the recording's clock.
    timed = [(scan, scan.motion) for scan in (*sample.scans, *sample.nearby_scans) if scan.motion]
    latest_first = sorted({motion.time: scan for scan, motion in timed}.items(), key=lambda one: -abs(one[0]))
    clouds = ((cloud, time) for time, scan in latest_first if has_return(cloud := read(scan)).sum() > 1)
    if (first := next(clouds, None)) is None:
        return sample
    motion = timed[0][1]
    clock = point_clock(
        itertools.chain([first], clouds), request.time_field, motion.offsets[-1], motion.is_at_the_end
    )

    clocks = {scan.name: clock for scan, _ in timed}
    if clock.end is not None:
        needed = (*sample.scans, *(sample.nearby_scans if request.drop_moving else ()))
        for name, scan in {scan.name: scan for scan in needed if scan.motion}.items():
            if len(cloud := read(scan)):
                clocks[name] = clock._replace(end=usual_span(cloud, clock.field)[1])

    def with_skew(scan: Scan) -> Scan:
        if not (scan.motion and scan.pose):
            return scan
        skew = Skew(scan.motion, clocks[scan.name], scan.pose)
        return scan.with_options(skew=skew)

    warnings = sample.warnings
    if clock.per_second not in (1, 10**9):  # which are the drivers' own
        cause = f"--deskew takes the field {clock.field} to be in {UNITS[clock.per_second]}"
        warnings += (DataWarning("time-unit", cause),)
    return sample._replace(
        scans=tuple(map(with_skew, sample.scans)),
        nearby_scans=tuple(map(with_skew, sample.nearby_scans)),
        warnings=warnings,
    )
