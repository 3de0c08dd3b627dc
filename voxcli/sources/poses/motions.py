"""The sensor's motion during each scan, for `--deskew`."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from voxcli.errors import DataError
from voxcli.sources.poses.routes import Placed, Route
from voxcli.sources.poses.trajectory import Interpolator, Trajectory
from voxcli.sources.scans import NoPose, Recording
from voxcli.sources.times import SECOND, usual_step
from voxcli.steps.skew import Motion
from voxcli.support.motion import Matrix, to_quaternion

# Poses are worked out at the trajectories' own times, thinned or filled in to keep between these steps.
_LEAST_STEP, _MOST_STEP = SECOND // 1000, SECOND // 50
_NEIGHBOURS = 2  # scans on either side, where theirs are the only poses


def reach_of(period: int) -> int:
    """How far from its scan's time a point's may be, in nanoseconds. It may be before it or after."""
    return min(max(3 * period // 2, SECOND // 4), 3 * SECOND // 2)


def motions(
    recording: Recording,
    places: Sequence[int],
    locate: Callable[[int], Placed],
    route: Route,
    interpolator: Interpolator,
    by_recording: bool,
) -> dict[int, Motion]:
    """For the scans at `places`, which all have a pose. With `by_recording`, a bag's recorder timed them."""
    given = [scan.time for scan in recording.scans] if route.times is None else route.times
    if any(given[place] is None for place in places):
        raise DataError(
            f"{recording.source}: --deskew needs each scan's time; give poses that have times, as TUM's "
            "do, or name the scans by their times"
        )
    times = {place: time for place, time in enumerate(given) if time is not None}
    reach = reach_of(usual_step(sorted(times.values())))
    own = None if route.is_by_time else _of_the_scans(recording, places, times, locate)

    def pose_of(place: int) -> Matrix:
        return locate(place).pose if own is None else interpolator.at(own, times[place])

    known: dict[tuple[str, int], tuple[float, ...]] = {}  # neighbouring scans share most moments

    def motion_of(place: int) -> Motion:
        with interpolator.shifted(0) as asked:
            pose_of(place)
        if any(len(poses) < 2 for poses, _ in asked):
            raise DataError(f"{route.source}: one pose shows no motion; give more, or leave --deskew out")
        offsets, frame = _moments(asked, reach), recording.bag.frames[place] if recording.bag else ""
        for offset in offsets:
            if (key := (frame, times[place] + offset)) not in known:
                with interpolator.shifted(offset):
                    pose = pose_of(place)
                known[key] = (*to_quaternion(pose), *pose[3::4])
        first = max(((poses.times or ())[0] - time for poses, time in asked), default=-reach)
        last = min(((poses.times or ())[-1] - time for poses, time in asked), default=reach)
        rows = np.array([known[frame, times[place] + offset] for offset in offsets])
        return Motion(
            times[place], np.array(offsets) / SECOND, rows, (first / SECOND, last / SECOND), by_recording
        )

    return {place: motion_of(place) for place in places}


def _of_the_scans(
    recording: Recording, places: Sequence[int], times: dict[int, int], locate: Callable[[int], Placed]
) -> Trajectory:
    """For poses that were not matched by time: those of the scans and of their neighbours, at their times."""
    poses = {}
    for place in {
        one + step for one in places for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)
    } & times.keys():
        with contextlib.suppress(NoPose, DataError, LookupError):  # --frames may have left it out for that
            poses[times[place]] = locate(place).pose
    return Trajectory(recording.source, np.array([poses[time] for time in sorted(poses)]), sorted(poses))


def _moments(asked: Sequence[tuple[Trajectory, int]], reach: int) -> list[int]:
    """Nanoseconds after a scan's time, from `-reach` to `reach`."""
    rows = {-reach, reach}
    for poses, time in asked:
        times = poses.times or ()
        inside = slice(bisect.bisect(times, time - reach), bisect.bisect(times, time + reach - _LEAST_STEP))
        rows.update(row - time for row in times[inside])
    moments = [-reach]
    for start, end in itertools.pairwise(sorted(rows)):
        if end - moments[-1] >= _LEAST_STEP or end == reach:
            parts = -(-(end - start) // _MOST_STEP)
            moments += [start + (end - start) * part // parts for part in range(1, parts + 1)]
    return moments
