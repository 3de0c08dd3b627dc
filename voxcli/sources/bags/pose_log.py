"""The poses that a bag's messages give one frame, gathered compactly."""

from __future__ import annotations

import array
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from voxcli.sources.bags.bag import open_bag
from voxcli.sources.poses.trajectory import Trajectory
from voxcli.sources.times import with_unset_stamps_filled
from voxcli.support.motion import Matrix, from_quaternion


def topic_types(paths: Sequence[str]) -> dict[str, str]:
    """The message type of each topic that has messages in any of the bags."""
    return {name: kind for bag in map(open_bag, paths) for name, kind in bag.types.items() if bag.count(name)}


def messages_on(paths: Sequence[str], topics: Sequence[str]) -> Iterator[Any]:
    for bag in map(open_bag, paths):
        yield from bag.messages([name for name in topics if name in bag.types])


def frame_name(text: str) -> str:
    return sys.intern(text.lstrip("/"))


def stamp_of(header: Any) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


def matrix_of(pose: Any) -> Matrix | None:
    """Of a Pose or a Transform. None if it is not finite, or its quaternion is far from 1 long."""
    turn, shift = (
        (pose.rotation, pose.translation) if hasattr(pose, "rotation") else (pose.orientation, pose.position)
    )
    matrix = from_quaternion((turn.w, turn.x, turn.y, turn.z), (shift.x, shift.y, shift.z))
    return matrix if math.isfinite(sum(matrix)) else None


class PoseLog:
    def __init__(self) -> None:
        self._stamps, self._recorded = list[int](), list[int]()
        self.parents: list[str] = []  # the frame that each pose is in
        self._values = array.array("d")

    def __len__(self) -> int:
        return len(self._stamps)

    @property
    def times(self) -> list[int]:
        return self._stamps if all(self._stamps) else with_unset_stamps_filled(self._stamps, self._recorded)

    def add(self, stamp: int, recorded: int, parent: str, matrix: Matrix) -> None:
        self._stamps.append(stamp)
        self._recorded.append(recorded)
        self.parents.append(parent)
        self._values.extend(matrix)

    def pose(self, row: int) -> Matrix:
        return tuple(self._values[12 * row : 12 * row + 12])

    def in_time_order(self, source: str) -> tuple[Trajectory, list[str]]:
        """The trajectory, and each of its rows' parents."""
        times, parents, matrices = self.times, self.parents, np.frombuffer(self._values).reshape(-1, 12)
        if times != sorted(times):
            order = sorted(range(len(times)), key=times.__getitem__)
            times, parents, matrices = sorted(times), [parents[row] for row in order], matrices[order]
        return Trajectory(source, matrices, times, has_time_unit=True), parents
