"""A trajectory, and the pose at a time along it."""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from voxcli.sources.scans import NoPose
from voxcli.sources.times import SECOND, usual_step
from voxcli.support.motion import Matrix, interpolate, relative
from voxcli.warning import Warnings

# Times this many nanoseconds apart are the same: text files round theirs to microseconds.
SAME_TIME = 1000
# Between poses that are so far apart in time and in space, a straight line is only a guess at the path.
_SPARSE, _FAR_METRES = 2 * SECOND, 1


@dataclass(frozen=True, eq=False)
class Trajectory:
    source: str  # how messages name it
    matrices: NDArray[np.float64]  # [N, 12]: each a 3 x 4 matrix, row by row
    times: Sequence[int] | None = None  # in nanoseconds, ascending
    numbers: Sequence[int] | None = None  # of the scans that the poses are for
    # Unless they are "named" so, the numbers and the times are one column, which may hold either.
    numbers_are: Literal["named", "likely", "possible"] = "named"
    has_time_unit: bool = False  # the unit was stated, and not told from the times' size
    from_first_scan: bool = False  # the times count from that of the recording's first scan
    body: str | None = None  # what moves, if the file's form says that it is not the lidar
    warnings: Warnings = ()

    def __len__(self) -> int:
        return len(self.matrices)

    def pose(self, row: int) -> Matrix:
        return tuple(self.matrices[row].tolist())

    def with_times(self, times: Sequence[int]) -> Trajectory:
        return dataclasses.replace(self, times=times)

    @functools.cached_property
    def step(self) -> int:
        return usual_step(self.times or ())

    def nearest(self, time: int) -> tuple[int, int]:
        """The row that is nearest in time, and how far it is."""
        times = self.times or ()
        after = bisect.bisect_left(times, time)
        before, after = max(after - 1, 0), min(after, len(times) - 1)
        row = before if abs(times[before] - time) <= abs(times[after] - time) else after
        return row, abs(times[row] - time)

    def covers(self, time: int) -> bool:
        times = self.times or ()
        return times[0] - SAME_TIME <= time <= times[-1] + SAME_TIME

    def rows_around(self, time: int) -> tuple[int, int]:
        """The rows before and after `time`, or twice the row that is at it."""
        times = self.times or ()
        row, distance = self.nearest(time)
        if distance <= SAME_TIME:
            return row, row
        if not self.covers(time):
            raise NoPose(
                f"its time, {time / 1e9:.6f} s, is outside those of {self.source}, {times[0] / 1e9:.6f} to "
                f"{times[-1] / 1e9:.6f} s",
                "leave it out with --frames, or give poses on the scans' clock",
            )
        after = bisect.bisect_left(times, time)
        return after - 1, after

    @functools.cached_property
    def forward_axis(self) -> str | None:
        """The moving frame's own axis along which it mostly travels: z for a camera, x for most lidars."""
        some = map(self.pose, range(0, len(self), len(self) // 500 + 1))
        steps = [relative(*pair)[3::4] for pair in itertools.pairwise(some)]
        travel = [sum(abs(step[axis]) for step in steps) for axis in range(3)]
        most = max(travel)
        return "xyz"[travel.index(most)] if most > max(0.5, 2 * (sum(travel) - most)) else None


def _is_far_between(poses: Trajectory, before: int, after: int) -> bool:
    """Two or three poses are not a record of a path, and mean straight lines."""
    return len(poses) > 3 and math.dist(poses.pose(before)[3::4], poses.pose(after)[3::4]) > _FAR_METRES


class Interpolator:
    """Gives poses between a trajectory's rows, but none in a gap over `--max-gap` or of unusual length."""

    def __init__(self, max_gap: float | None) -> None:
        self._max_gap = max_gap
        self.was_used = False
        self._shift: int | None = None
        self._asked: list[tuple[Trajectory, int]] = []

    @contextlib.contextmanager
    def shifted(self, nanoseconds: int) -> Iterator[list[tuple[Trajectory, int]]]:
        """In the block, every pose is that much later than asked, even across a gap or past an end.

        That leads any route to a moment within a scan. Yields a list that gets each trajectory that is asked,
        with the time that it is asked for.
        """
        self._shift, self._asked = nanoseconds, []
        try:
            yield self._asked
        finally:
            self._shift = None

    def at(self, poses: Trajectory, time: int) -> Matrix:
        (before, after), times = self.rows_around(poses, time), poses.times or ()
        if times[before] == times[after]:
            return poses.pose(before)
        share = (time + (self._shift or 0) - times[before]) / (times[after] - times[before])
        return interpolate(poses.pose(before), poses.pose(after), share)

    def rows_around(self, poses: Trajectory, time: int) -> tuple[int, int]:
        times = poses.times or ()
        if self._shift is not None:
            self._asked.append((poses, time))
            after = min(max(bisect.bisect_right(times, time + self._shift), 1), len(times) - 1)
            return max(after - 1, 0), after
        self.was_used = True
        before, after = poses.rows_around(time)
        gap = times[after] - times[before]
        if self._max_gap is None:
            is_long = gap > min(max(SECOND // 2, 10 * poses.step), 10 * SECOND)
            is_long = is_long and poses.pose(before) != poses.pose(after)
            is_long = is_long or (gap > _SPARSE and _is_far_between(poses, before, after))
        else:
            is_long = gap > self._max_gap * SECOND + SAME_TIME
        if is_long:
            allowed = "" if self._max_gap is not None else ", which a --max-gap that long allows"
            raise NoPose(
                f"it lies in a gap of {gap / 1e9:.3g} s in {poses.source}{allowed}",
                "leave it out with --frames, or raise --max-gap",
            )
        return before, after
