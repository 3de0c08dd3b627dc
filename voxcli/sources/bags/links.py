"""What the routes through a bag's frames are made of: tf's links at the scans' times, and the mount."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from voxcli.errors import DataError
from voxcli.request import Request
from voxcli.sources.bags.pose_log import frame_name
from voxcli.sources.bags.tf import Tree
from voxcli.sources.poses.routes import Placed, Route
from voxcli.sources.poses.trajectory import Interpolator
from voxcli.sources.scans import BagClouds, Recording
from voxcli.support.motion import Matrix, compose
from voxcli.support.words import some_of

# Both take a scan's place in the recording, and may raise `NoPose`.
PoseOf = Callable[[int], Matrix]
Locate = Callable[[int], Placed]


class BodyPoses(NamedTuple):
    """The poses of a topic or a file. A frame's name is empty if the source does not give it."""

    pose_of: PoseOf
    world: str
    body: str
    frames: tuple[str, ...]  # for the report, from the world on
    kind_of_body: str | None = None  # as in `Trajectory.body`


def chained(first: PoseOf, second: PoseOf) -> PoseOf:
    return lambda place: compose(first(place), second(place))


@dataclass(frozen=True)
class Links:
    recording: Recording
    bag: BagClouds
    request: Request
    tree: Tree
    route: Route
    interpolator: Interpolator

    @property
    def pose_frame(self) -> str:
        return frame_name(self.request.pose_frame or "")

    def between(
        self,
        target: str,
        source: str,
        before: tuple[str, ...] = (),
        after: tuple[str, ...] = (),
        label: str = "",
    ) -> PoseOf:
        """The pose of `source` in `target`. The report gets its frames, between `before` and `after`."""

        def pose_of(place: int) -> Matrix:
            time = self.recording.scans[place].time or 0
            pose, frames = self.tree.lookup(target, source, time, self.interpolator)
            self.route.went_through(*before, *frames, *after, label=label)
            return pose

        return pose_of

    def mounted(self, pose_of: PoseOf) -> PoseOf:
        mount = self.request.mount
        return pose_of if mount is None else chained(pose_of, lambda place: mount)

    def require(self, target: str, source: str, fix: str) -> None:
        if not self.tree.joins(target, source):
            raise DataError(
                f"{self.recording.source}: no tf link leads from {target} to "
                f"{source or 'a frame with no name'}; its tf has the frames "
                f"{some_of(self.tree.frames) or '(none)'}; {fix}"
            )

    def error(self, cause: str, fix: str) -> DataError:
        return DataError(f"{self.recording.source}: {cause}; {fix}")
