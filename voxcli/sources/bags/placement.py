"""The route from a source of poses to a bag's clouds, through the bag's named frames."""

from __future__ import annotations

import bisect
import contextlib
import functools
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from voxcli.errors import DataError, UsageError
from voxcli.request import Request
from voxcli.settings.unused import not_used
from voxcli.sources.bags.pose_log import frame_name
from voxcli.sources.bags.pose_topics import moves_in, pose_topics, read_topic
from voxcli.sources.bags.tf import Tree
from voxcli.sources.poses.matching import match_by_stamps
from voxcli.sources.poses.routes import Placed, Route, from_file, taken_as_the_sensor
from voxcli.sources.poses.trajectory import Interpolator, NoPose
from voxcli.sources.scans import BagClouds, Recording
from voxcli.support.motion import IDENTITY, Matrix, compose
from voxcli.support.words import some_of

# ROS's conventional names for frames that stand still, and that of LOAM and FAST-LIO.
_WORLD_NAMES = re.compile(r"(.*/)?(map|odom|odom_combined|world|earth|utm|camera_init)", re.I)
_ON_A_ROBOT = re.compile(r"base|body|imu|sensor|lidar|laser|radar|velo|livox|ouster|os\d?_|camera", re.I)

PoseOf = Callable[[int], Matrix]  # from a scan's place in the recording
Locate = Callable[[int], Placed]


class _Poses(NamedTuple):
    """Those of a topic or a file. A frame's name is empty if the source does not give it."""

    pose_of: PoseOf
    world: str
    body: str
    frames: tuple[str, ...]  # for the report, from the world on
    kind_of_body: str | None = None


def for_bag(
    recording: Recording, bag: BagClouds, request: Request, route: Route, interpolator: Interpolator
) -> Locate:
    """Where each scan is, by its place."""
    return _Placement(recording, bag, request, route, interpolator).locate


class _Placement:
    def __init__(
        self, recording: Recording, bag: BagClouds, request: Request, route: Route, interpolator: Interpolator
    ) -> None:
        self._recording, self._bag, self._route, self._interpolator = recording, bag, route, interpolator
        self._path, self._mount = bag.paths[0], request.mount
        self._has_max_gap = request.max_gap is not None
        self._pose_frame = frame_name(request.pose_frame or "")
        asked = None if request.poses == "auto" else request.poses
        is_file = asked is not None and (not isinstance(asked, str) or os.path.isfile(asked))
        self._tree = Tree(
            bag.paths, [bag.topic, *([asked] if isinstance(asked, str) and not is_file else ())]
        )
        route.later_warnings = self._tree.warnings
        if request.calib is not None and not is_file:
            raise UsageError(
                "--calib turns a camera's poses into the lidar's; give it with a file of --poses"
            )
        plan: Callable[[str], Locate]
        if is_file:
            pose_of, frames, body = from_file(recording, request, route, interpolator)
            plan = functools.partial(self._by_poses, _Poses(pose_of, "", "", frames, body))
        elif isinstance(asked, str) and asked.startswith("tf:"):
            route.source, route.how = f"{asked} in {self._path}", "by tf, at the scans' times"
            plan = functools.partial(self._by_tf, frame_name(asked[3:]))
        else:
            plan = functools.partial(self._by_poses, self._of_topic(self._topic(asked)))
        self._plan_for = functools.cache(plan)

    def locate(self, place: int) -> Placed:
        return self._plan_for(self._bag.frames[place])(place)

    def _topic(self, asked: object) -> str:
        topics = pose_topics(self._bag.paths)
        if asked is None:  # one robot's topics share a namespace
            robot = self._bag.topic.lstrip("/").partition("/")[0]
            own = [name for name in topics if name.lstrip("/").startswith(f"{robot}/")]
            chosen, cause = own or topics, f"has {len(topics)} topics of poses"
        else:
            chosen = [name for name in topics if name.lstrip("/") == str(asked).lstrip("/")]
            cause = f"has no poses on {asked}, and that is no file"
        if len(chosen) != 1:
            frames = (f"tf:{name}" for name in self._tree.frames if name not in self._bag.frames[:1])
            raise DataError(
                f"{self._path}: {cause}; give --poses one of {some_of([*topics, *frames]) or 'a file'}"
            )
        return chosen[0]

    def _of_topic(self, topic: str) -> _Poses:
        def suits(body: str) -> bool:
            return (
                body == self._pose_frame if self._pose_frame else self._tree.joins(body, self._bag.frames[0])
            )

        poses, world, body, warnings = read_topic(self._bag.paths, topic, self._tree, suits)
        self._route.source = poses.source
        self._route.warnings += warnings
        pose_of = self._route.take(match_by_stamps(poses, self._recording, self._interpolator))
        return _Poses(pose_of, world, body, (world or "world",))

    def _tf(self, target: str, source: str, *before: str, after: tuple[str, ...] = ()) -> PoseOf:
        """The pose of `source` in `target`. The report gets its frames, between `before` and `after`."""

        def pose_of(place: int) -> Matrix:
            time = self._recording.scans[place].time or 0
            pose, frames = self._tree.lookup(target, source, time, self._interpolator)
            self._route.went_through(*before, *frames, *after)
            return pose

        return pose_of

    def _require_link(self, target: str, source: str, fix: str) -> None:
        if not self._tree.joins(target, source):
            raise DataError(
                f"{self._path}: no tf link leads from {target} to {source}; its tf has the frames "
                f"{some_of(self._tree.frames) or '(none)'}; {fix}"
            )

    def _warn(self, text: str) -> None:
        self._route.warnings.append(f"{self._path}: {text}")

    def _mounted(self, pose_of: PoseOf) -> PoseOf:
        mount = self._mount
        return pose_of if mount is None else lambda place: compose(pose_of(place), mount)

    def _by_tf(self, world: str, frame: str) -> Locate:
        body = self._pose_frame
        fix = "record /tf and /tf_static, or give --pose-frame with --mount, or --poses another source"
        if frame != body and (frame == world or self._stands_still(frame)):
            self._require_link(world, frame, fix)
            return self._registered(self._tf(world, frame), frame, None)
        if self._mount is not None and body:
            self._require_link(world, body, fix)
            pose_of = self._mounted(self._tf(world, body, after=(f"{frame} (by --mount)",)))
        else:
            self._require_link(world, frame, fix)
            for name in ("mount",) * (self._mount is not None) + ("pose_frame",) * bool(body):
                reason = (
                    f"tf leads to the clouds' frame, {frame}; to go another way, give --pose-frame and "
                    "--mount"
                )
                self._route.warnings.append(not_used(name, reason))
            pose_of = self._tf(world, frame)
        return lambda place: Placed(pose_of(place))

    def _by_poses(self, poses: _Poses, frame: str) -> Locate:
        body, source = self._pose_frame or poses.body, self._route.source
        is_registered = self._stands_still(frame) or (frame == poses.world != "" and body != "")
        if frame != body and is_registered:
            return self._registered_by_poses(poses, frame)
        if self._mount is not None:
            self._route.went_through(*poses.frames, body or "body", f"{frame} (by --mount)")
            mounted = self._mounted(poses.pose_of)
            return lambda place: Placed(mounted(place))
        if body not in ("", frame) and (self._pose_frame or self._tree.joins(body, frame)):
            self._require_link(body, frame, "give --mount, or --pose-frame another frame")
            links = self._tf(body, frame, *poses.frames)
            return lambda place: Placed(compose(poses.pose_of(place), links(place)))
        self._route.went_through(
            *poses.frames, frame if body in ("", frame) else f"{body} = {frame} (assumed)"
        )
        if body not in ("", frame):
            self._warn(
                f"no tf link leads from {body}, which {source} moves, to the clouds' frame, {frame}; they "
                "are taken to be the same, so if they differ, give --mount"
            )
        elif not body and frame == poses.world != "":
            self._warn(
                f"the clouds are in {frame}, and so are the poses; if that is the world, the clouds are "
                "moved twice, so give --pose-frame the sensor's frame"
            )
        elif not body and (link := self._tree.link(frame)) and link.is_fixed:
            self._warn(
                f"{source} is taken to move the clouds' frame, {frame}, which tf mounts on "
                f"{link.parents[-1]}; give --pose-frame {frame} if that is right, or else the frame that it "
                "moves"
            )
        elif not body and poses.kind_of_body:
            self._route.warnings.append(taken_as_the_sensor(source, poses.kind_of_body))
        return lambda place: Placed(poses.pose_of(place))

    def _stands_still(self, frame: str) -> bool:
        """Whether clouds in this frame are registered already: it is a world, in which the sensor moves."""
        if _WORLD_NAMES.fullmatch(frame):
            return True
        if not frame or _ON_A_ROBOT.search(frame):
            return False
        link = self._tree.link(frame)
        is_on_top = link is None or (all(map(_WORLD_NAMES.fullmatch, link.parents)) and link.is_fixed)
        return is_on_top and bool(self._movers_in(frame))

    def _movers_in(self, frame: str) -> list[str]:
        """The frames that travel in a world frame, or in another world frame below it."""
        movers, seen = [], {frame}
        for parent in (worlds := [frame]):
            for child in (name for name in self._tree.children(parent) if name not in seen):
                seen.add(child)
                if _WORLD_NAMES.fullmatch(child):
                    worlds.append(child)
                elif (link := self._tree.link(child)) and link.travel > 0.05:
                    movers.append(child)
        return movers or moves_in(self._bag.paths, frame)

    def _registered_by_poses(self, poses: _Poses, frame: str) -> Locate:
        """The clouds are in a world frame, and the poses only say where the sensor was."""
        world = poses.world or frame
        if world != frame and self._tree.joins(world, frame):
            into_frame = self._tf(frame, world)
            return self._registered(
                self._tf(world, frame),
                frame,
                poses._replace(pose_of=lambda at: compose(into_frame(at), poses.pose_of(at))),
            )
        if world != frame:
            self._warn(
                f"no tf link leads from {world} to the clouds' frame, {frame}; they are taken to be the same"
            )
        if world != frame or not (poses.body or self._pose_frame):
            self._warn(
                f"the clouds are in {frame}, which is taken to be the world, so that they are not moved "
                f"twice; if it is the sensor's frame, give --pose-frame {frame}"
            )
        self._route.went_through(frame)
        return self._registered(lambda place: IDENTITY, frame, poses)

    def _registered(self, pose_of: PoseOf, frame: str, poses: _Poses | None) -> Locate:
        sensor_of = self._sensor_in(frame, poses)
        if sensor_of is None:
            self._warn(
                f"the clouds are in {frame} already, so ranges and beams start at its origin; give "
                "--pose-frame the sensor's frame"
            )
            return lambda place: Placed(pose_of(place))
        mounted = self._mounted(sensor_of if self._has_max_gap else self._or_nearest(sensor_of))
        return lambda place: Placed(pose_of(place), mounted(place))

    def _or_nearest(self, sensor_of: PoseOf) -> PoseOf:
        """A registered cloud is in its place even if the sensor's pose at its time is not known."""
        known = {}
        for place, scan in enumerate(self._recording.scans):
            with contextlib.suppress(NoPose):
                known.update({} if scan.fault else {place: sensor_of(place)})
        places = list(known)

        def nearest(place: int) -> Matrix:
            if place in known:
                return known[place]
            self._warn(
                "the sensor's pose is not known at the times of some scans, so their ranges and beams start "
                "where it was nearest in time, or else at the origin; --max-gap leaves them out"
            )
            around = places[max((after := bisect.bisect(places, place)) - 1, 0) : after + 1]
            return known[min(around, key=lambda one: abs(one - place))] if around else IDENTITY

        return nearest

    def _sensor_in(self, frame: str, poses: _Poses | None) -> PoseOf | None:
        """The sensor's pose in the world frame that the clouds are in, if anything gives it."""
        sensor, note = self._pose_frame, "sensor:"
        if poses and poses.body and sensor and self._tree.joins(poses.body, sensor):
            links = self._tf(poses.body, sensor, f"{note} {poses.frames[0]}")
            return lambda place: compose(poses.pose_of(place), links(place))
        if sensor and (poses is None or self._tree.joins(frame, sensor)):
            self._require_link(frame, sensor, "give --pose-frame one of them")
            return self._tf(frame, sensor, note)
        if poses is None:
            movers = [name for name in self._movers_in(frame) if self._tree.joins(frame, name)]
            if len(movers) != 1:
                return None
            body, pose_of = movers[0], self._tf(frame, movers[0], note)
        else:
            body, pose_of = poses.body, poses.pose_of
            self._route.went_through(f"{note} {poses.frames[0]}", sensor or body or "sensor")
        if sensor and body:
            self._warn(f"no tf link leads from {body} to {sensor}; they are taken to be the same")
        elif self._mount is None and (carried := self._tree.children(body)):
            self._warn(
                f"ranges and beams start at {body}; if the sensor is one of {some_of(carried)}, give "
                "--pose-frame"
            )
        return pose_of
