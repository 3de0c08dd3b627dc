"""Giving the scans of a recording their poses, and saying what came of it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from voxcli.request import Request
from voxcli.settings.unused import not_used
from voxcli.sources.poses.jumps import IMPLAUSIBLE_SPEED
from voxcli.sources.poses.routes import Route, for_files
from voxcli.sources.poses.trajectory import Interpolator
from voxcli.sources.scans import NoPose, Recording
from voxcli.support.motion import compose
from voxcli.warning import DataWarning

Waypoint = tuple[int | None, tuple[float, ...]]  # a time, and where the sensor was


def with_poses(recording: Recording, places: Sequence[int], request: Request) -> Recording:
    """The recording with only the scans at `places`. Each has its pose, or a fault that says why not."""
    route, interpolator = Route(recording.source), Interpolator(request.max_gap)
    if recording.bag is None:
        locate = for_files(recording, request, route, interpolator)
    else:
        from voxcli.sources.bags.placement import for_bag

        locate = for_bag(recording, recording.bag, request, route, interpolator)
    scans, path, posed, is_registered = [], list[Waypoint](), 0, False
    for place in places:
        scan = recording.scans[place]
        time = scan.time if route.times is None else route.times[place]
        try:
            if not scan.fault:
                pose, sensor, no_sensor = placed = locate(place)
                is_registered |= placed.is_registered
                scan = scan._replace(
                    pose=pose,
                    sensor=sensor and sensor[3::4],
                    no_sensor=no_sensor,
                    is_corrected=scan.is_corrected or placed.is_registered,
                    time=None if scan.time is None else time,
                )
                posed += 1
                if sensor or not no_sensor:
                    path.append((time, (compose(pose, sensor) if sensor else pose)[3::4]))
        except NoPose as why:
            scan = scan.without_pose(NoPose(why.cause, why.fix + _other_clock(recording, place)))
        scans.append(scan)
    trajectory = {
        "recording": recording.source,
        "poses": route.source,
        "matched": route.how,
        "frames": list(route.frames),
        "scans": posed,
        "scans_without_pose": [scan.name for scan in scans if scan.lacks == "pose"],
        **_path_facts(path if recording.is_whole or any(time is None for time, _ in path) else sorted(path)),
    }
    warnings = [*recording.warnings, *route.warnings, *route.later_warnings()]
    if interpolator.was_used or request.has_window:
        warnings += recording.check_times(request, route.times)
    if request.max_gap is not None and not interpolator.was_used:
        warnings.append(not_used("max_gap", f"the poses are matched {route.how}, and not by time"))
    if (speed := trajectory["top_speed"] or 0) > IMPLAUSIBLE_SPEED:
        fix = "check the units of the positions and the times, and look for a jump in the poses"
        warnings.append(
            DataWarning("speed", f"the sensor moves at up to {speed:,.0f} m/s", fix, route.source)
        )
    if request.deskew and is_registered:
        warnings.append(not_used("deskew", "the clouds are in a world frame already"))
    elif request.deskew:
        from voxcli.sources.poses.motions import motions

        usable = [place for place, scan in zip(places, scans, strict=True) if not scan.fault]
        by_recording = route.is_by_recording or (recording.bag is not None and request.clock == "recorded")
        found = motions(recording, usable, locate, route, interpolator, by_recording)
        scans = [scan._replace(motion=found.get(place)) for place, scan in zip(places, scans, strict=True)]
    return recording._replace(
        scans=scans,
        warnings=tuple(dict.fromkeys(warnings)),
        files=recording.files + route.files,
        trajectory=trajectory,
        trail=route.trail,
    )


def _other_clock(recording: Recording, place: int) -> str:
    """A sensor that was not synchronized stamps its scans with a time of its own."""
    recorded = recording.bag and recording.bag.recorded
    apart = abs((recorded[place] or 0) - (recording.scans[place].time or 0)) / 1e9 if recorded else 0
    return f" (it was recorded {apart:,.0f} s from its stamp, so try --clock recorded)" if apart > 5 else ""


def _path_facts(path: Sequence[Waypoint]) -> dict[str, Any]:
    length, speeds = 0.0, []
    for (start, here), (end, there) in itertools.pairwise(path):
        length += (distance := math.dist(here, there))
        if start is not None and end is not None and start != end:
            speeds.append(distance / abs(end - start) * 1e9)
    return {"path_length": length, "top_speed": max(speeds, default=None)}
