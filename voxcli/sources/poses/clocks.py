"""Checking the times of scans and of poses against each other: their origins, units and precision."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxcli.errors import DataError
from voxcli.sources.poses.trajectory import SAME_TIME, Trajectory
from voxcli.sources.scans import Recording
from voxcli.sources.times import SECOND, usual_step
from voxcli.warning import DataWarning

MILLISECOND = SECOND // 1000
# By which a time is too large if it was read as seconds, and was not.
_FACTORS = (1, 10**3, 10**6, 10**9)
_SLOWEST_STEP = 20 * SECOND  # of any lidar or odometry
_NEARLY_ALL = 0.9
_ROWS_TRIED = 50
# A pose may be stamped at its scan's end, or a bit later, without being on another clock.
_MOST_STEPS_APART = 1.5

Times = Sequence[int | None]  # of a recording's scans; None for one that is lost


def known(times: Times) -> list[int]:
    return [time for time in times if time is not None]


def span(times: Sequence[int]) -> int:
    return max(times) - min(times)


def covers_most(poses: Trajectory, times: Sequence[int]) -> bool:
    return 2 * sum(map(poses.covers, times)) >= len(times)


def last_digit(times: Sequence[int]) -> int:
    """The power of ten, up to a second, that the times may have been rounded to."""
    common = math.gcd(SECOND, *times[-1000:])
    return next(10**power for power in range(9, -1, -1) if common % 10**power == 0)


def are_too_coarse(poses: Trajectory, times: Sequence[int]) -> bool:
    """Whether so many poses share a time that the times cannot tell the scans apart."""
    distinct = 1 + sum(earlier != later for earlier, later in itertools.pairwise(poses.times or ()))
    return 3 * distinct <= len(poses) and (distinct == 1 or poses.step > 2 * usual_step(sorted(times)) > 0)


class OneClock(NamedTuple):
    poses: Trajectory
    times: Times
    warnings: list[DataWarning]


def on_one_clock(poses: Trajectory, recording: Recording) -> OneClock:
    """The poses and the scans' times, with one origin and in one unit, as far as the times show how."""
    times = [scan.time for scan in recording.scans]
    if poses.from_first_scan:
        start = _start_of(poses, recording)
        poses = poses.with_times([start + time for time in poses.times or ()])
    of_scans, of_poses = _unit_factors(poses, known(times), scans_have_unit=recording.bag is not None)
    if of_poses > 1:
        poses = poses.with_times([time // of_poses for time in poses.times or ()])
    times = [time and time // of_scans for time in times]
    warnings = [
        DataWarning(
            "time-unit",
            f"its times fit only in a unit {factor:,} times smaller than their size suggests, and are taken "
            "in that one",
            source=source,
        )
        for source, factor in ((recording.source, of_scans), (poses.source, of_poses))
        if factor > 1
    ]
    _require_one_pose_a_time(poses)
    return OneClock(poses, times, warnings)


def _start_of(poses: Trajectory, recording: Recording) -> int:
    """The time of the first scan that FAST-LIO got: the one from which its rows fall on scans' times."""
    times, rows = sorted(known([scan.time for scan in recording.scans])), poses.times or ()
    rounding = 2 * SAME_TIME + min(last_digit(times), MILLISECOND)

    def is_a_scans(start: int, row: int) -> bool:
        slack = rounding + row // 200_000  # it prints six digits
        return bisect.bisect_left(times, start + row - slack) < bisect.bisect_right(
            times, start + row + slack
        )

    def fits(start: int) -> bool:
        tried = rows[: min(bisect.bisect_right(rows, times[-1] + rounding - start), _ROWS_TRIED)]
        is_enough = 2 * len(tried) >= min(len(rows), len(times), _ROWS_TRIED)
        return is_enough and all(is_a_scans(start, row) for row in tried)

    starts = list(filter(fits, times))
    starts = [start for start in starts if start + rows[-1] < times[-1] + poses.step // 2] or starts
    if len(starts) == 1:
        return starts[0]
    fix = "save them as TUM's rows with their true times, or use its topic of odometry"
    raise DataError(
        f"{poses.source}: its times count from FAST-LIO's first scan, and fit {len(starts) or 'none'} of the "
        f"scans of {recording.source} as that; {'' if starts else 'give the whole recording, or '}{fix}"
    )


def _unit_factors(poses: Trajectory, times: Sequence[int], scans_have_unit: bool) -> tuple[int, int]:
    """By how much the scans' and the poses' times are too large.

    Times that count from a start, and not from 1970, do not show their unit by their size.
    """
    pose_times, scan_step = poses.times or (), usual_step(sorted(times))
    if len(poses) < 3 or not scan_step:
        return 1, 1
    overlap = covers_most(poses, times)
    scans_may_be_off = not scans_have_unit and scan_step > _SLOWEST_STEP
    poses_may_be_off = not poses.has_time_unit and (poses.step >= SECOND or not overlap)
    for of_scans in _FACTORS if scans_may_be_off else (1,):
        for of_poses in _FACTORS if poses_may_be_off else (1,):
            first, last = pose_times[0] // of_poses, pose_times[-1] // of_poses + SAME_TIME
            has_rates = (
                5 * MILLISECOND <= scan_step // of_scans < 5 * SECOND
                and MILLISECOND // 5 <= poses.step // of_poses < _SLOWEST_STEP
            )
            fits = has_rates and 2 * sum(first <= time // of_scans <= last for time in times) >= len(times)
            # Times that overlap as they are get another unit only if the two then last about as long.
            lasts_as_long = 1 / 3 < (last - first) / max(span(times) // of_scans, 1) < 3
            if of_scans != of_poses and fits and (lasts_as_long or not overlap):
                return of_scans, of_poses
    return 1, 1


def last_as_long(poses: Trajectory, times: Sequence[int]) -> bool:
    return abs(span(poses.times or ()) - span(times)) <= max(span(times) // 10, 2 * poses.step)


def require_unshifted(poses: Trajectory, times: Times) -> None:
    """Poses that begin and end later than the scans, or earlier, by one amount may be on another clock."""
    ascending, rows = sorted(known(times)), poses.times or ()
    first, last, step = (
        rows[0] - ascending[0],
        rows[-1] - ascending[-1],
        max(poses.step, usual_step(ascending)),
    )
    is_shifted = (
        min(abs(first), abs(last)) > _MOST_STEPS_APART * step > abs(first - last) / 2 and first * last > 0
    )
    if is_shifted and any(map(poses.covers, ascending)) and not were_made_for(poses, times):
        raise DataError(
            f"{poses.source}: lasts as long as the scans, but is {last / 1e9:+.3f} s from them at both ends; "
            "if its clock is off, correct its times, and if not, leave out its rows outside the scans' times"
        )


def _require_one_pose_a_time(poses: Trajectory) -> None:
    repeats = np.flatnonzero(np.diff(poses.times or ()) == 0)
    conflicts = int((poses.matrices[repeats] != poses.matrices[repeats + 1]).any(axis=1).sum())
    if 20 * conflicts > len(poses):
        raise DataError(
            f"{poses.source}: {conflicts:,} poses have the time of another, and differ from it; check that "
            "the times have all their digits, and come from one source"
        )


def tolerance_of(poses: Trajectory) -> int:
    """How far rounding may have moved a pose's time, if that is little beside the poses' rate."""
    return max(SAME_TIME, min(last_digit(poses.times or ()), MILLISECOND, poses.step // 50))


def count_coinciding(poses: Trajectory, times: Times) -> int:
    tolerance = tolerance_of(poses)
    return sum(poses.nearest(time)[1] <= tolerance for time in known(times))


def were_made_for(poses: Trajectory, times: Times) -> bool:
    """Whether, where the two overlap, nearly every pose is at a scan's time or every scan at a pose's."""
    tolerance, hits = tolerance_of(poses), count_coinciding(poses, times)
    first, last = min(known(times)) - tolerance, max(known(times)) + tolerance
    poses_within = sum(first <= time <= last for time in poses.times or ())
    return hits > 0 and hits >= _NEARLY_ALL * min(poses_within, sum(map(poses.covers, known(times))))


def are_on_times_of_recording(poses: Trajectory, stamps: Times, recorded: Times) -> bool:
    """KISS-ICP gives each scan of a bag the time at which it was recorded."""
    hits = count_coinciding(poses, recorded)
    return hits > max(count_coinciding(poses, stamps), 1) and hits >= _NEARLY_ALL * len(poses)


def offsets(poses: Trajectory, times: Times) -> list[int]:
    """From each scan's time to its pose's, ascending. Empty unless there is one pose for each scan."""
    if not len(known(times)) == len(times) == len(poses) > 2:
        return []
    return sorted(pose - scan for pose, scan in zip(poses.times or (), sorted(known(times)), strict=True))
