"""Pairing the scans of a recording with a trajectory's rows: by number, by time or in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from voxcli.errors import DataError
from voxcli.sources.poses.clocks import Clocks, share_covered, span
from voxcli.sources.poses.trajectory import Interpolator, NoPose, Trajectory
from voxcli.sources.scans import Recording
from voxcli.sources.times import natural_order
from voxcli.support.motion import Matrix


class Match(NamedTuple):
    how: str  # for the report
    pose_of: Callable[[int], Matrix]  # from a scan's place in the recording; it may raise `NoPose`
    warnings: tuple[str, ...] = ()
    times: Sequence[int | None] | None = None  # the scans', where the poses correct or supply them


def match(poses: Trajectory, recording: Recording, interpolator: Interpolator) -> Match:
    scans = recording.scans
    times = [scan.time for scan in scans if scan.time is not None and not scan.fault]
    are_timed = len(times) == sum(not scan.fault for scan in scans) > 0
    are_numbered = all(scan.number is not None for scan in scans)
    numbers = [scan.number or 0 for scan in scans] if are_numbered else range(len(scans))
    if poses.numbers is not None and _count_frames(poses, recording, numbers, times if are_timed else None):
        is_guess = (
            poses.times is not None
            and not poses.numbers_are_likely
            and (are_timed or len(poses) != len(scans))
        )
        guess = (
            f"{poses.source}: its times are whole numbers that suit no clock here, and are taken as frame "
            "numbers"
        )
        return _by_frame_number(poses, numbers)._replace(warnings=(guess,) * is_guess)
    if poses.times is not None and are_timed:
        return _by_time(poses, recording, interpolator)
    if poses.times is None and are_numbered and recording.bag is None:
        return _by_row(poses, recording, numbers)
    return _in_order(poses, recording)


def _count_frames(
    poses: Trajectory, recording: Recording, numbers: Sequence[int], times: Sequence[int] | None
) -> bool:
    """Whether the poses' first column, which holds whole numbers, counts scans and not seconds."""
    if poses.times is None:
        return True
    keys, as_many = set(poses.numbers or ()), len(poses) == len(recording.scans)
    shared = len(keys.intersection(numbers))
    if times is None:
        if poses.numbers_are_likely:
            return not as_many or 2 * shared >= len(numbers)
        return shared == len(numbers) and all(scan.number is not None for scan in recording.scans)
    covered = share_covered(poses, times)
    if covered >= 0.5 and span(times) >= 0.4 * span(poses.times):
        return False
    if poses.numbers_are_likely:
        return shared >= 0.5 * min(len(keys), len(numbers))
    # KISS-ICP writes 0, 1, 2 for the times that it does not know.
    one_each = len(poses) >= 4 and (as_many or len(poses) == recording.listed_times)
    return keys == set(range(len(poses))) and shared == len(numbers) and (one_each or not covered)


def _by_frame_number(poses: Trajectory, numbers: Sequence[int]) -> Match:
    rows = {number: row for row, number in enumerate(poses.numbers or ())}
    if len(rows) < len(poses):
        raise DataError(f"{poses.source}: has several poses with one frame number; give one for each scan")

    def pose_of(place: int) -> Matrix:
        if numbers[place] not in rows:
            raise NoPose(f"{poses.source} has no pose for frame {numbers[place]}; leave it out with --frames")
        return poses.pose(rows[numbers[place]])

    return Match("by frame number", pose_of)


def _by_row(poses: Trajectory, recording: Recording, numbers: Sequence[int]) -> Match:
    def pose_of(place: int) -> Matrix:
        if numbers[place] >= len(poses):  # rows that are missing may be missing anywhere
            name = recording.scans[place].name
            raise DataError(f"{poses.source}: has {len(poses):,} poses, too few for {name}; give all")
        return poses.pose(numbers[place])

    spare = len(poses) > len(numbers) + 1 > 3 and list(numbers) == list(range(len(numbers)))
    doubt = (
        f"{poses.source}: has {len(poses):,} poses for {len(numbers):,} scans, which take the first of them; "
        "if the poses have a rate of their own, give them and the scans times"
    )
    is_doubtful = spare and recording.is_whole and len(poses) != recording.listed_times
    return Match("by the row of each scan's number", pose_of, (doubt,) * is_doubtful)


def _in_order(poses: Trajectory, recording: Recording, *warnings: str) -> Match:
    paths = [scan.path for scan in recording.scans]
    held = next((place for place, scan in enumerate(recording.scans) if scan.lacks), None)  # by a cut bag
    if len(poses) != len(paths) and not (
        len(poses) == held and all(scan.lacks for scan in recording.scans[held:])
    ):
        raise DataError(
            f"{poses.source}: has {len(poses):,} poses for {len(paths):,} scans, and they share neither "
            "times nor numbers; give one pose for each scan, in their order"
        )
    if sorted(paths) == paths != sorted(paths, key=natural_order) and recording.scans[0].time is None:
        warnings += (
            f"{recording.source}: scans and poses pair in the order given, where a shell puts 10 before 2; "
            "if that is wrong, give the scans' folder",
        )
    lends_times = poses.numbers is None and all(scan.time is None for scan in recording.scans)
    return Match(
        "in order", poses.pose, warnings, poses.times if lends_times and len(poses) == len(paths) else None
    )


def _by_time(poses: Trajectory, recording: Recording, interpolator: Interpolator) -> Match:
    clocks, as_many = Clocks(poses, recording), len(poses) == len(recording.scans)
    if clocks.are_too_coarse():
        cause = f"{poses.source}: its times repeat, as if a spreadsheet had rounded them"
        if not as_many:
            raise DataError(f"{cause}; save them with all their digits")
        return _in_order(poses, recording, f"{cause}, so poses and scans are paired in order")
    clocks.reconcile()
    poses, warnings = clocks.poses, clocks.warnings
    if not clocks.tolerance and (offset := clocks.steady_offset()) is not None:
        cause = f"{poses.source}: has one pose for each scan, {offset / 1e9:+.3f} s from its time"
        if clocks.covered() < 0.5:
            return _in_order(
                poses, recording, f"{cause}; that is taken as another clock, and they pair in order"
            )
        warnings.append(
            f"{cause}; they are interpolated, so if they are the scans' own, leave their times out"
        )
    if poses.numbers is not None and poses.step == 10**9 and len(poses) > 3 and not clocks.tolerance:
        warnings.append(
            f"{poses.source}: its times are whole seconds; if they count scans, name that column frame"
        )
    return _on_one_clock(clocks, interpolator)


def match_by_stamps(poses: Trajectory, recording: Recording, interpolator: Interpolator) -> Match:
    """For a bag's own poses, which go by their times and by nothing else."""
    clocks = Clocks(poses, recording)
    clocks.reconcile()
    return _on_one_clock(clocks, interpolator)


def _on_one_clock(clocks: Clocks, interpolator: Interpolator) -> Match:
    poses = clocks.poses

    def pose_of(place: int) -> Matrix:
        time = clocks.lookup_times[place] or 0
        row, distance = poses.nearest(time)
        return interpolator.at(poses, (poses.times or ())[row] if distance <= clocks.tolerance else time)

    how = "at the scans' own times" if clocks.all_coincide else "interpolated in time"
    how += ", by the bag's times of recording" * clocks.by_recording
    return Match(how, pose_of, tuple(clocks.warnings), clocks.scan_times)
