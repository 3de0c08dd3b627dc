"""Pairing the scans of a recording with a trajectory's rows: by number, by time or in order."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from voxcli.errors import DataError
from voxcli.sources.folders import files_in
from voxcli.sources.poses import clocks
from voxcli.sources.poses.trajectory import SAME_TIME, Interpolator, Trajectory
from voxcli.sources.scans import NoPose, Recording
from voxcli.sources.times import SECOND, are_in_a_shells_order, in_recorded_order, number_in_name, usual_step
from voxcli.support.motion import Matrix
from voxcli.warning import DataWarning, VoxcliWarning, Warnings

# Whole numbers are seconds if the scans last at least this share of them. At 10 Hz, frames would give 0.1.
_LEAST_SHARE_AS_SECONDS = 0.4


class Match(NamedTuple):
    how: str  # for the report
    pose_of: Callable[[int], Matrix]  # from a scan's place in the recording; it may raise `NoPose`
    warnings: Warnings = ()
    times: clocks.Times | None = None  # the scans', where the poses correct or supply them
    is_by_time: bool = False  # so that the interpolator can lead it to other moments

    is_by_recording: bool = False  # the times are those at which a bag recorded its scans

    def warning(self, *more: VoxcliWarning) -> Match:
        return self._replace(warnings=(*self.warnings, *more))

    def noting(self, source: str, cause: str, fix: str | None = None) -> Match:
        """With a warning about how scans and poses were paired."""
        return self.warning(DataWarning("pairing", cause, fix, source))


def match(poses: Trajectory, recording: Recording, chosen: slice, interpolator: Interpolator) -> Match:
    """For a file or an array. `chosen` are the scans that `--frames` leaves."""
    found = _match(poses, recording, chosen, interpolator)
    has_a_hole = recording.bag is not None and recording.bag.has_a_hole
    if has_a_hole and not found.is_by_time and len(poses) != sum(not scan.lacks for scan in recording.scans):
        raise DataError(
            f"{recording.source}: lacks a part, so its scans cannot be paired with {poses.source} by their "
            "numbers; copy the bag again, or give the poses times"
        )
    return found


def _match(poses: Trajectory, recording: Recording, chosen: slice, interpolator: Interpolator) -> Match:
    usable = [scan for scan in recording.scans if not scan.fault]
    times = clocks.known([scan.time for scan in usable])
    are_timed = poses.times is not None and len(times) == len(usable) > 0
    in_order = _in_order(poses, recording, chosen)
    if poses.numbers is not None and not are_timed and poses.numbers_are != "possible":
        return _by_frame_number(poses, recording, in_order)
    if poses.numbers is not None and _keys_are_frame_numbers(
        poses, recording, times if are_timed else None, in_order
    ):
        cause = "its times are whole numbers that suit no clock here, and are taken as frame numbers"
        return _by_frame_number(poses, recording, in_order).noting(poses.source, cause)
    if are_timed:
        return _by_time(poses, recording, in_order, interpolator)
    if poses.times is None and recording.bag is None and _are_numbered(recording):
        return _by_row(poses, recording, chosen, in_order)
    return in_order or _refuse_count(poses, recording)


def match_by_stamps(poses: Trajectory, recording: Recording, interpolator: Interpolator) -> Match:
    """For a bag's own poses, which are never paired in order or by number."""
    _, times, warnings = clocks.on_one_clock(poses, recording)
    return _at_times(poses, times, interpolator).warning(*warnings)


def _are_numbered(recording: Recording) -> bool:
    return all(scan.number is not None for scan in recording.scans)


def _numbers(recording: Recording) -> list[int]:
    """The scans' own, or else their places."""
    return [scan.number or 0 for scan in recording.scans] if _are_numbered(recording) else _ranks(recording)


def _ranks(recording: Recording) -> list[int]:
    """Each scan's place in the order of recording: the given one, unless a shell has put 10 before 2."""
    paths = [scan.path for scan in recording.scans]
    if recording.is_whole or recording.scans[0].cloud is not None or not are_in_a_shells_order(paths):
        return list(range(len(paths)))
    ranks = {path: rank for rank, path in enumerate(in_recorded_order(paths))}
    return [ranks[path] for path in paths] if len(ranks) == len(paths) else list(range(len(paths)))


def _in_order(poses: Trajectory, recording: Recording, chosen: slice) -> Match | None:
    """If there is one pose for each scan, or for each that a cut bag holds, or for each that was chosen."""
    scans = recording.scans
    whole = [place for place, scan in enumerate(scans) if scan.lacks is None]
    candidates = (range(len(scans)), whole, range(len(scans))[chosen])
    if (places := next((one for one in candidates if len(one) == len(poses)), None)) is None:
        return None
    rows = {place: row for row, place in enumerate(sorted(places, key=_ranks(recording).__getitem__))}
    lends_times = (
        poses.times
        and len(poses) == len(scans)
        and poses.numbers is None
        and all(scan.time is None for scan in scans)
    )
    times = [(poses.times or ())[rows[place]] for place in places] if lends_times else None
    found = Match("in order", lambda place: poses.pose(rows[place]), times=times)
    if places is candidates[2]:
        return found.noting(
            poses.source, "has a pose for each scan that --frames leaves, and they pair in order"
        )
    if list(rows) != list(places):
        return found.noting(
            recording.source, "the scans pair with the poses in the order of their numbers, 2 before 10"
        )
    return found


def _refuse_count(poses: Trajectory, recording: Recording) -> Match:
    raise DataError(
        f"{poses.source}: has {len(poses):,} poses for {len(recording.scans):,} scans, and they share "
        "neither times nor numbers; give one pose for each scan, in their order"
    )


def _keys_are_frame_numbers(
    poses: Trajectory, recording: Recording, times: Sequence[int] | None, in_order: Match | None
) -> bool:
    """Whether a first column of whole numbers counts scans and not seconds. `times` are the scans'."""
    keys = poses.numbers or ()
    if times is None:
        return in_order is None and _are_numbered(recording) and set(keys).issuperset(_numbers(recording))
    overlap = clocks.covers_most(poses, times)
    if poses.numbers_are == "named":  # and the times are another column
        return False
    if overlap and clocks.span(times) >= _LEAST_SHARE_AS_SECONDS * clocks.span(poses.times or ()):
        return False
    counts_from_zero = list(keys) == list(range(len(keys)))
    if poses.numbers_are == "likely":
        shared = len(set(keys).intersection(_numbers(recording)))
        return counts_from_zero or 2 * shared >= min(len(keys), len(times))
    one_each = in_order is not None or len(poses) == recording.listed_times
    if not (counts_from_zero and len(poses) >= 4 and (one_each or not overlap)):
        return False
    if not one_each and clocks.last_as_long(poses, times):
        _refuse_whole_numbers(poses)
    return True


def _refuse_whole_numbers(poses: Trajectory) -> None:
    raise DataError(
        f"{poses.source}: its times are whole numbers, which may be seconds or frame numbers; add a header "
        "such as frame x y z qx qy qz qw, with time_s for frame if they are seconds on the scans' clock"
    )


def _by_frame_number(poses: Trajectory, recording: Recording, in_order: Match | None) -> Match:
    keys, numbers = poses.numbers or (), _numbers(recording)
    rows = {number: row for row, number in enumerate(keys)}
    if len(rows) < len(poses):
        raise DataError(f"{poses.source}: has several poses with one frame number; give one for each scan")

    def pose_of(place: int) -> Matrix:
        if numbers[place] not in rows:
            raise NoPose(
                f"{poses.source} has no pose for frame {numbers[place]}", "leave it out with --frames"
            )
        return poses.pose(rows[numbers[place]])

    by_number = Match("by frame number", pose_of)
    if in_order is None:
        cause = f"its scans' names are not numbers, so they count from 0 to meet {poses.source}"
        return by_number if _are_numbered(recording) else by_number.noting(recording.source, cause)
    if len(poses) != len(numbers):  # one for each scan that was chosen
        return in_order if keys[0] == 0 and poses.numbers_are != "named" else by_number
    if list(keys) != list(range(keys[0], keys[0] + len(keys))) or rows.keys() == set(numbers):
        return by_number
    # One pose for each scan, but the two count from different starts.
    cause = f"has one pose for each scan, but counts from {keys[0]} and the scans from {min(numbers)}"
    is_its_own_count = keys[0] == min(numbers) + 1 or (keys[0] == 0 and poses.numbers_are != "named")
    if is_its_own_count or not _are_numbered(recording) or rows.keys().isdisjoint(numbers):
        return in_order.noting(poses.source, f"{cause}; they are paired in order")
    raise DataError(
        f"{poses.source}: {cause}; to pair them in order, leave that column out, and to pair them by number, "
        "leave out the rows that have no scan"
    )


def _by_row(poses: Trajectory, recording: Recording, chosen: slice, in_order: Match | None) -> Match:
    numbers = _numbers(recording)
    if in_order is not None and max(numbers if len(poses) == len(numbers) else numbers[chosen]) >= len(poses):
        cause = "has one pose for each scan, but no row for each scan's number; they are paired in order"
        return in_order.noting(poses.source, cause)

    def pose_of(place: int) -> Matrix:
        if numbers[place] >= len(poses):  # rows that are missing may be missing anywhere
            raise DataError(
                f"{poses.source}: has {len(poses):,} poses, too few for {recording.scans[place].name}; give "
                "a row for every scan from 0 on"
            )
        return poses.pose(numbers[place])

    start, ascending = min(numbers), sorted(numbers)
    is_from_the_start = (
        start <= 1 and len(numbers) >= 2 and ascending == list(range(start, start + len(numbers)))
    )
    has_spare_rows = len(poses) > start + len(numbers) and len(poses) != recording.listed_times
    if is_from_the_start and has_spare_rows and (recording.is_whole or not _has_later_scans(recording)):
        raise DataError(
            f"{poses.source}: has {len(poses):,} poses for {len(numbers):,} scans, so they may have a rate "
            f"of their own; give them and the scans times, or keep only the first {start + len(numbers):,} "
            "rows if those are the scans'"
        )
    return Match("by the row of each scan's number", pose_of)


def _has_later_scans(recording: Recording) -> bool:
    """Whether the folder of the files that were named goes on after them."""
    last = max(recording.scans, key=lambda scan: scan.number or 0)
    folder = os.path.dirname(last.path) or os.curdir
    names = files_in(folder) if os.path.isdir(folder) else ()
    return any((number_in_name(name) or 0) > (last.number or 0) for name in names)


def _by_time(
    poses: Trajectory, recording: Recording, in_order: Match | None, interpolator: Interpolator
) -> Match:
    if clocks.are_too_coarse(poses, clocks.known([scan.time for scan in recording.scans])):
        cause = "its times repeat, as if a spreadsheet had rounded them"
        if in_order is None:
            raise DataError(f"{poses.source}: {cause}; save them with all their digits")
        return in_order.noting(poses.source, f"{cause}, so poses and scans are paired in order")
    poses, times, warnings = clocks.on_one_clock(poses, recording)
    recorded = recording.bag and recording.bag.recorded
    if recorded and clocks.are_on_times_of_recording(poses, times, recorded):
        found = _at_times(poses, recorded, interpolator)
        return found._replace(
            how=f"{found.how}, by the bag's times of recording", times=None, is_by_recording=True
        )
    found = _at_times(poses, times, interpolator).warning(*warnings)
    offsets = clocks.offsets(poses, times)
    if in_order is not None and offsets and not clocks.were_made_for(poses, times):
        usual, digit = offsets[len(offsets) // 2], clocks.last_digit(poses.times or ())
        if max(map(abs, offsets)) <= digit / 2 + SAME_TIME:
            cause = f"its times are the scans', rounded to {digit / 1e9:g} s, so each scan takes its own row"
            return _each_its_row(poses, times).noting(poses.source, cause)
        if 2 * clocks.span(offsets) < usual_step(sorted(clocks.known(times))):
            cause = f"has one pose for each scan, {usual / 1e9:+.3f} s from its time"
            if not clocks.covers_most(poses, clocks.known(times)):
                return _each_its_row(poses, times).noting(
                    poses.source, f"{cause}; that is taken as another clock"
                )
            clocks.require_unshifted(poses, times)
            fix = "they are interpolated, so if they are the scans' own, leave their times out"
            return found.noting(poses.source, cause, fix)
    # Whole numbers that needed another unit to fit are not frame numbers.
    may_count = poses.numbers_are != "named" and poses.numbers and poses.step >= SECOND and len(poses) > 2
    if may_count and clocks.count_coinciding(poses, times) < len(clocks.known(times)):
        counted = len(set(poses.numbers or ()).intersection(_numbers(recording)))
        has_each_scan = in_order is not None or counted == len(times)
        if counted > 2 and (has_each_scan or not clocks.last_as_long(poses, clocks.known(times))):
            _refuse_whole_numbers(poses)
    clocks.require_unshifted(poses, times)
    return found


def _each_its_row(poses: Trajectory, times: clocks.Times) -> Match:
    """One pose for each scan, paired in the order of their times."""
    places = sorted(range(len(times)), key=lambda place: times[place] or 0)
    rows = {place: row for row, place in enumerate(places)}
    return Match("in order", lambda place: poses.pose(rows[place]), times=times)


def _at_times(poses: Trajectory, times: clocks.Times, interpolator: Interpolator) -> Match:
    are_own = clocks.were_made_for(poses, times)
    tolerance = clocks.tolerance_of(poses) if are_own else 0

    def pose_of(place: int) -> Matrix:
        time = times[place] or 0
        row, distance = poses.nearest(time)
        return interpolator.at(poses, (poses.times or ())[row] if distance <= tolerance else time)

    none_between = are_own and clocks.count_coinciding(poses, times) >= sum(
        map(poses.covers, clocks.known(times))
    )
    return Match(
        "at the scans' own times" if none_between else "interpolated in time",
        pose_of,
        times=times,
        is_by_time=True,
    )
