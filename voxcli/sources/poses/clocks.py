"""Checking the times of scans and of poses against each other: their origins, units and precision."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from voxcli.sources.poses.trajectory import SAME_TIME, Trajectory
from voxcli.sources.scans import Recording
from voxcli.sources.times import SECOND, usual_step

_MILLISECOND = SECOND // 1000
# By which a time is too large if it was read as seconds, and was not.
_FACTORS = (1, 10**3, 10**6, 10**9)


def span(times: Sequence[int]) -> int:
    return max(times) - min(times)


def share_covered(poses: Trajectory, times: Sequence[int]) -> float:
    return sum(map(poses.covers, times)) / len(times)


def _known(times: Sequence[int | None]) -> list[int]:
    return [time for time in times if time is not None]


class Clocks:
    """Both have times. `reconcile` brings them onto one clock, where the times themselves show how."""

    def __init__(self, poses: Trajectory, recording: Recording) -> None:
        self.poses, self._recording = poses, recording
        self.scan_times = self.lookup_times = [scan.time for scan in recording.scans]
        self.tolerance = 0  # within which a row is a scan's own; 0 if the poses were not made for these scans
        self.all_coincide = self.by_recording = False
        self.warnings: list[str] = []

    def covered(self) -> float:
        return share_covered(self.poses, _known(self.lookup_times))

    def are_too_coarse(self) -> bool:
        """Whether so many poses share a time that the times cannot tell the scans apart."""
        times = self.poses.times or ()
        distinct = 1 + sum(earlier != later for earlier, later in itertools.pairwise(times))
        scan_step = usual_step(sorted(_known(self.scan_times)))
        return 3 * distinct <= len(times) and (distinct == 1 or self.poses.step > 2 * scan_step > 0)

    def reconcile(self) -> None:
        if self.poses.from_first_scan and (start := min(_known(self.scan_times))):
            self.poses = self.poses.with_times([start + time for time in self.poses.times or ()])
            self.warnings.append(
                f"{self.poses.source}: its times count from FAST-LIO's first scan, which is taken to be the "
                f"first of {self._recording.source}"
            )
        self._fit_units()
        tolerance, bag = self._rounding(), self._recording.bag
        hits = self._hits(self.scan_times, tolerance)
        # KISS-ICP gives each scan of a bag the time at which it was recorded.
        if bag and bag.recorded and len(self.poses) <= len(self.scan_times):
            recorded = self._hits(bag.recorded, tolerance)
            if recorded > max(hits, 1) and recorded >= 0.9 * len(self.poses):
                self.lookup_times, self.by_recording, hits = list(bag.recorded), True, recorded
        times = _known(self.lookup_times)
        first, last = min(times) - tolerance, max(times) + tolerance
        poses_within = sum(first <= time <= last for time in self.poses.times or ())
        scans_within = max(hits, round(self.covered() * len(times)))
        if hits and hits >= 0.9 * min(poses_within, scans_within):
            self.tolerance, self.all_coincide = tolerance, hits == scans_within

    def _rounding(self) -> int:
        """How far the file's rounding may have moved a time, if that is little beside the poses' rate."""
        digits = math.gcd(_MILLISECOND, *(self.poses.times or ())[-1000:])
        return max(SAME_TIME, min(digits, self.poses.step // 50))

    def _hits(self, times: Sequence[int | None], tolerance: int) -> int:
        return sum(self.poses.nearest(time)[1] <= tolerance for time in _known(times))

    def _fit_units(self) -> None:
        """Times that count from a start, and not from 1970, do not show their unit by their size."""
        poses, times = self.poses, _known(self.scan_times)
        pose_times, scan_step = poses.times or (), usual_step(sorted(times))
        if len(poses) < 3 or not scan_step:
            return
        was_covered = self.covered() >= 0.5
        scan_factors = _FACTORS[: 1 if self._recording.bag else None]
        for of_scans, of_poses in itertools.product(
            scan_factors, _FACTORS[: 1 if poses.has_time_unit else None]
        ):
            if of_scans == of_poses or not 5 * _MILLISECOND <= scan_step // of_scans < 5 * SECOND:
                continue
            first, last = pose_times[0] // of_poses, pose_times[-1] // of_poses
            inside = sum(first <= time // of_scans <= last + SAME_TIME for time in times)
            alike = 1 / 3 < (last - first) / max(span(times) // of_scans, 1) < 3
            has_a_rate = _MILLISECOND // 5 <= poses.step // of_poses < 20 * SECOND
            if 2 * inside >= len(times) and has_a_rate and (alike or not was_covered):
                self._rescale(of_scans, of_poses)
                return

    def _rescale(self, of_scans: int, of_poses: int) -> None:
        self.poses = self.poses.with_times([time // of_poses for time in self.poses.times or ()])
        self.scan_times = self.lookup_times = [time and time // of_scans for time in self.scan_times]
        for source, factor in ((self._recording.source, of_scans), (self.poses.source, of_poses)):
            if factor > 1:
                self.warnings.append(
                    f"{source}: its times fit only in a unit {factor:,} times smaller than their size "
                    "suggests, and are taken in that one"
                )

    def steady_offset(self) -> int | None:
        """How far each pose's time is from its scan's, if there is one pose for each scan, in its rhythm."""
        times, pose_times = sorted(_known(self.scan_times)), self.poses.times or ()
        if not len(times) == len(pose_times) == len(self.scan_times) > 2:
            return None
        offsets = sorted(pose - scan for pose, scan in zip(pose_times, times, strict=True))
        return offsets[len(offsets) // 2] if 2 * span(offsets) < usual_step(times) else None
