"""For `--deskew`: moves each point to where it lies in the frame that the sensor had at the scan's time."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, Sensors
from voxcli.errors import DataError
from voxcli.steps.base import Chunk, Filter, Step
from voxcli.steps.transform import product, turn_of
from voxcli.support.meanings import directions
from voxcli.support.motion import Matrix, quaternion_product, relative, rotation_rows, to_quaternion
from voxcli.warning import DataWarning

Floats = NDArray[np.float64]

MOST_STRAYS = 0.05  # of a scan's points. With more, the field holds something else than was thought
_ALWAYS_FEW = 16  # a streamed scan's last chunk may be short
_TICK = 0.001  # seconds. A beam starts where the sensor was at the nearest of these
_EXTRAPOLATED = DataWarning(
    "extrapolated-poses",
    "some points are from before the first pose or after the last, so --deskew extrapolates",
)


class Motion(NamedTuple):
    """The sensor's poses around one scan's time, so close together that a straight blend joins them."""

    time: int  # the scan's, in nanoseconds
    offsets: Floats  # seconds after that, ascending
    poses: Floats  # a row for each offset: a quaternion's w, x, y, z, and then the position's x, y, z
    known: tuple[float, float]  # the offsets beyond which the poses are extrapolated
    is_at_the_end: bool = False  # the scan's time is when it was recorded, and so that of its last point

    def covers(self, offsets: Floats) -> NDArray[np.bool_]:
        return (self.offsets[0] <= offsets) & (offsets <= self.offsets[-1])


class PointClock(NamedTuple):
    """What a field of times means."""

    field: str
    per_second: int
    is_absolute: bool  # it counts from when the scans' times do, and not from the scan's own
    end: float | None = None  # for one scan whose time is that of its last point: that point's value

    def offsets(self, cloud: Cloud, time: int) -> Floats:
        """Each point's seconds after the scan's `time`. A missed return may have any time, and gets 0."""
        start = time * self.per_second / 10**9 if self.is_absolute else -cloud.times_from * self.per_second
        start = start if self.end is None else self.end
        return np.where(
            has_return(cloud), (cloud[self.field].astype(np.float64) - start) / self.per_second, 0
        )


class Skew(NamedTuple):
    motion: Motion
    clock: PointClock
    pose: Matrix  # the scan's, in the world

    def offsets(self, cloud: Cloud) -> Floats:
        return self.clock.offsets(cloud, self.motion.time) if len(cloud) else np.empty(0)


def has_return(cloud: Cloud) -> NDArray[np.bool_]:
    x, y, z = (cloud[axis] for axis in XYZ)
    return np.isfinite(x) & np.isfinite(y) & np.isfinite(z) & ((x != 0) | (y != 0) | (z != 0))


@dataclass(eq=False, repr=False)
class StrayTimes(Filter):
    """Drops the few points whose own time is not within their scan, so that they have no pose."""

    name = "stray_times"
    skew: Skew

    def keeps(self, chunk: Chunk) -> NDArray[np.bool_]:
        within = self.skew.motion.covers(offsets := self.skew.offsets(chunk.cloud))
        strays = len(within) - np.count_nonzero(within)
        if strays > MOST_STRAYS * len(within) and strays > min(_ALWAYS_FEW, len(within) - 1):
            raise DataError(
                f"{chunk.cloud.source}: by its field {self.skew.clock.field}, the points are "
                f"{offsets.min():+.6g} to {offsets.max():+.6g} s from the scan's time, so those are not "
                "times within a scan; give --time-field another, or --no-deskew"
            )
        return within


@dataclass(eq=False, repr=False)
class Deskew(Step):
    name = "skew"
    skew: Skew

    def apply(self, chunk: Chunk) -> Chunk:
        return _deskewed(chunk, self.skew)


def _deskewed(chunk: Chunk, skew: Skew) -> Chunk:
    cloud, motion, offsets = chunk.cloud, skew.motion, skew.offsets(chunk.cloud)
    offsets[~motion.covers(offsets)] = 0  # `StrayTimes` drops them
    matrices = _matrices(skew, offsets)
    changed = dict(zip(XYZ, product(matrices, *(cloud[axis] for axis in XYZ)), strict=True))
    for names in directions(cloud.names):
        for name, turned in zip(
            names, product(turn_of(matrices), *(cloud[one] for one in names)), strict=True
        ):
            changed[name] = turned.astype(np.result_type(cloud[name].dtype, np.float32))
    notices = cloud.notices
    if offsets.min(initial=0) < motion.known[0] - _TICK or offsets.max(initial=0) > motion.known[1] + _TICK:
        notices += (_EXTRAPOLATED,)
    sensors = _sensors(cloud.sensors, skew, offsets)
    return chunk._replace(
        cloud=dataclasses.replace(cloud.with_fields(changed), sensors=sensors, notices=notices)
    )


def _matrices(skew: Skew, offsets: Floats) -> tuple[Any, ...]:
    """The twelve entries, each an array, of the sensor's poses at `offsets` in the scan's own frame."""
    knots, (w, x, y, z) = skew.motion.poses.T, to_quaternion(skew.pose)
    turns = np.array(quaternion_product((w, -x, -y, -z), knots[:4]))
    turns *= np.where(turns[0] < 0, -1, 1)  # q and -q are one rotation, but would not blend
    shifts = product(turn_of(relative(skew.pose)), *(knots[4:] - np.array(skew.pose[3::4])[:, None]))
    rows, times = np.vstack([turns, shifts]), skew.motion.offsets
    before = (times.searchsorted(offsets, "right") - 1).clip(0, len(times) - 2)
    share = (offsets - times[before]) / np.diff(times)[before]
    blended = [row[before] + np.diff(row)[before] * share for row in rows]
    length = np.sqrt(sum(part * part for part in blended[:4]))
    return rotation_rows([part / length for part in blended[:4]], blended[4:])


def _sensors(sensors: Sensors, skew: Skew, offsets: Floats) -> Sensors:
    """Where they were at each tick. The first are those at the scan's own time."""
    ticks = np.rint(offsets / _TICK).astype(np.int32)
    first = int(ticks.min(initial=0))
    times = np.array([0, *range(first, ticks.max(initial=0) + 1)]) * _TICK
    matrices = [entry[:, None] for entry in _matrices(skew, times)]
    positions = np.stack(product(matrices, *sensors.positions.T), -1).reshape(-1, 3)
    which = (ticks - first + 1) * len(sensors.positions) + (0 if sensors.which is None else sensors.which)
    return Sensors(positions, which.astype(np.min_scalar_type(len(positions))))
