"""Refusing scans that the sensor's motion has smeared, until the user says whether to correct them."""

from __future__ import annotations

import itertools
import math

import numpy as np

from voxcli.cloud import XYZ
from voxcli.errors import DataError
from voxcli.io.formats import suffix_of
from voxcli.io.reading import is_pipe
from voxcli.settings.values import Settings
from voxcli.sources.reading import Kept, read_scan
from voxcli.sources.sample import Sample
from voxcli.support.motion import relative, to_quaternion

_USUAL_EDGE = 0.1  # in metres, for when the voxel size is still to be found


def require_no_smear(sample: Sample, settings: Settings, kept: Kept | None) -> None:
    """Raises if the points have times, and the sensor's motion within a scan moves them by over a voxel."""
    request, first = settings.request, sample.scans[0]
    if request.deskew or request.no_deskew or first.is_corrected or first.time is None or is_pipe(first.path):
        return
    if suffix_of(first.path) == "bin" and settings.reading.columns is None:  # no column is named as a time
        return
    scans = (*sample.scans, *sample.nearby_scans)
    timed = sorted({scan.time: scan.pose for scan in scans if scan.time is not None and scan.pose}.items())
    if len(timed) < 2:
        return
    from voxcli.sources.corrections import scaled
    from voxcli.sources.point_times import duration_of, usual_field
    from voxcli.steps.skew import has_return

    for scan in sample.scans:
        if len(cloud := read_scan(scan, settings.reading, kept)):
            break
    if (field := usual_field(cloud)) is None:
        return
    cloud = scaled(cloud, request)
    if (duration := duration_of(cloud, field)) is None:
        return
    distance = np.median(np.linalg.norm(cloud.table(XYZ, np.float64)[has_return(cloud)], axis=1))
    smear = duration * max(
        _displacement(relative(a, b), distance) / ((end - start) / 1e9)
        for (start, a), (end, b) in itertools.pairwise(timed)
    )
    if smear > (_USUAL_EDGE if request.target_points else min(request.grid.voxel_size, default=_USUAL_EDGE)):
        raise DataError(
            f"{cloud.source}: its points have times, and the sensor's motion within a scan moves them by up "
            f"to {smear:.2g} m; give --deskew, or --no-deskew if the scans are corrected already"
        )


def _displacement(step: tuple[float, ...], distance: float) -> float:
    """Of a point at that distance from the sensor, at most."""
    return math.hypot(*step[3::4]) + 2 * math.hypot(*to_quaternion(step)[1:]) * distance
