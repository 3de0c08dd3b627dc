"""What leads from a source of poses to a scan's points, and that route for a file of poses."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError, UsageError
from voxcli.options.text_files import Calibration
from voxcli.request import Request
from voxcli.settings.unused import not_used
from voxcli.sources.poses.files import read_poses
from voxcli.sources.poses.matching import Match, match
from voxcli.sources.poses.mount import kitti_360_mount
from voxcli.sources.poses.trajectory import Interpolator, Trajectory
from voxcli.sources.scans import NoPose, Recording
from voxcli.support.file_cache import FileCache
from voxcli.support.motion import Matrix, compose, is_rigid, relative
from voxcli.warning import DataWarning, VoxcliWarning

_NO_TR = (
    "the odometry images come with such a file; take calib.txt from KITTI's odometry calibration download"
)

_NO_MOUNT = "--mount 0,0,0"
# A data loader that reads one posed scan at a time would otherwise parse the file for each.
_POSES = FileCache[Trajectory](250_000, len)


class Placed(NamedTuple):
    pose: Matrix  # from the frame of the scan's points to the world's
    sensor: Matrix | None = None  # the sensor's pose in that frame, if the frame is not its own
    no_sensor: NoPose | None = None  # why that is not known, or not surely

    @property
    def is_registered(self) -> bool:
        return self.sensor is not None or self.no_sensor is not None


@dataclass
class Route:
    """Filled in while it is worked out and used, and then reported."""

    source: str
    how: str = ""  # poses and scans were matched
    frames: dict[str, None] = field(default_factory=dict)  # each chain of frames that was used, in order
    warnings: list[VoxcliWarning] = field(default_factory=list)
    files: tuple[str, ...] = ()
    times: Sequence[int | None] | None = None  # as in `Match`
    is_by_time: bool = True  # likewise. tf always is
    is_by_recording: bool = False  # likewise
    trail: NDArray[np.float64] | None = None  # as in `Recording`
    # Those that are known only once every scan has been placed.
    later_warnings: Callable[[], Iterable[VoxcliWarning]] = tuple

    def went_through(self, *frames: str, label: str = "") -> None:
        self.frames[label + " > ".join(frames)] = None

    def take(self, found: Match, poses: Trajectory) -> Callable[[int], Matrix]:
        self.is_by_recording, self.trail = found.is_by_recording, poses.matrices[:, 3::4]
        self.how, self.times, self.is_by_time = found.how, found.times, found.is_by_time
        self.warnings += found.warnings
        return found.pose_of


class PoseFile(NamedTuple):
    pose_of: Callable[[int], Matrix]  # by a scan's place; a camera's poses have become the lidar's
    frames: tuple[str, ...]  # from the world on
    body: str | None  # what the poses move, if that is known not to be the lidar


def from_file(recording: Recording, request: Request, route: Route, interpolator: Interpolator) -> PoseFile:
    asked, layout = request.poses, recording.layout
    own = layout.poses if layout else None
    if asked in (None, "auto"):
        if own is None or not os.path.exists(own):
            cause = f"{own} is missing" if own else "there are none of its own"
            alone = ", or --ahead 0 for the scan alone" if request.ahead else ""  # a preset may have asked
            raise DataError(f"{recording.source}: needs poses, and {cause}; give --poses FILE{alone}")
        asked = own
    poses = (
        _POSES.get(asked, lambda: read_poses(asked), lambda _: [asked])
        if isinstance(asked, str)
        else read_poses(asked)
    )
    calib = _calibration(poses, recording, request)
    route.source, route.files = poses.source, tuple(file for file in (asked, calib) if isinstance(file, str))
    route.warnings += poses.warnings
    pose_of = route.take(match(poses, recording, slice(*request.frames or (None,)), interpolator), poses)
    if calib is None:
        if poses.forward_axis == "z" and request.mount is None and request.pose_frame is None:
            raise DataError(
                f"{poses.source}: the poses move along z, as a camera's do; give --calib for KITTI's, or "
                f"{_NO_MOUNT} if they move the points' own frame"
            )
        return PoseFile(pose_of, ("world",), poses.body)
    to_camera = _lidar_to_camera(calib)
    if poses.forward_axis == "x" and abs(to_camera[0]) < 0.5:
        cause = f"the poses move along x, as a lidar's do, but {calib} is for a camera's"
        if request.calib is None:
            raise DataError(
                f"{poses.source}: {cause}; give {_NO_MOUNT} if they are the lidar's, and --calib if they "
                "are not"
            )
        fix = "if they are the lidar's, leave --calib out"
        route.warnings.append(DataWarning("calibration", cause, fix, poses.source))
    route.trail = poses.matrices[:, 3::4] @ np.reshape(to_camera, (3, 4))[:, :3]
    return PoseFile(
        lambda place: relative(to_camera, compose(pose_of(place), to_camera)),
        ("world", f"camera (by {calib})"),
        None,
    )


def _calibration(poses: Trajectory, recording: Recording, request: Request) -> str | None:
    """The one that was given, or else the dataset's if the poses are its own or a camera's."""
    layout = recording.layout
    if request.calib is not None and request.mount is not None:
        raise UsageError("--calib and --mount both say where the lidar is on what the poses move; give one")
    if request.calib is not None or request.mount is not None or not (layout and layout.calib):
        return request.calib
    paths = (poses.source, layout.poses or "")
    is_own = all(map(os.path.exists, paths)) and os.path.samefile(*paths)
    return layout.calib if os.path.exists(layout.calib) and (is_own or poses.forward_axis == "z") else None


def _lidar_to_camera(calib: str) -> Matrix:
    matrix = Calibration(calib).matrix(12, "Tr", fix=_NO_TR)
    if not is_rigid(matrix, 0.01):
        raise DataError(f"{calib}: Tr is not a rigid motion; give the matrix from the lidar to the camera")
    return matrix


def for_files(
    recording: Recording, request: Request, route: Route, interpolator: Interpolator
) -> Callable[[int], Placed]:
    """Where each scan is, by its place, for scans whose frames have no names."""
    pose_of, frames, body = from_file(recording, request, route, interpolator)
    mount, by = request.mount, "--mount"
    if request.pose_frame is not None:
        route.warnings.append(not_used("pose_frame", "only a bag has named frames"))
    if mount is None and body and (found := kitti_360_mount(route.source, recording.scans[0].path)):
        mount, files = found
        route.files, by = route.files + files, os.path.dirname(files[0])
    if mount is None:
        route.went_through(*frames, "sensor")
        if body:
            raise not_the_lidars(route.source, body)
        return lambda place: Placed(pose_of(place))
    route.went_through(*frames, "body", f"sensor (by {by})")
    return lambda place: Placed(compose(pose_of(place), mount))


def not_the_lidars(source: str, body: str) -> DataError:
    return DataError(
        f"{source}: holds the poses of {body}, and not of the lidar; give the lidar's pose on it as "
        f"--mount, or {_NO_MOUNT} if the points are in its frame"
    )
