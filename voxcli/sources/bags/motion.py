"""Poses from a bag: an odometry or pose topic, or the tree of /tf and /tf_static."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from voxcli.errors import DataError
from voxcli.sources.bags.bag import open_bag
from voxcli.sources.bags.messages import TRANSFORMS, decode
from voxcli.sources.poses import Poses
from voxcli.support.motion import IDENTITY, Matrix, compose, from_quaternion, relative
from voxcli.support.words import some_of

# Where each kind of message keeps its pose.
POSE_TYPES = {
    "nav_msgs/msg/Odometry": ("pose", "pose"),
    "geometry_msgs/msg/PoseStamped": ("pose",),
    "geometry_msgs/msg/PoseWithCovarianceStamped": ("pose", "pose"),
    "geometry_msgs/msg/TransformStamped": ("transform",),
}

# A function from a time in nanoseconds to the pose at that time.
Motion = Callable[[int], Matrix]


class Placement(NamedTuple):
    pose: Motion  # of the clouds' frame in the world
    warnings: tuple[str, ...] = ()
    sensor: Motion | None = None  # the sensor's pose, if the clouds are not in the sensor's frame


def _messages(paths: Sequence[str], topics: Sequence[str]) -> Iterator[Any]:
    for bag in map(open_bag, paths):
        yield from bag.messages([name for name in topics if name in bag.types])


def _types(paths: Sequence[str]) -> dict[str, str]:
    """The message type of each topic that has messages."""
    return {name: kind for bag in map(open_bag, paths) for name, kind in bag.types.items() if bag.count(name)}


def _timed(stamped: Any, pose: Any, recorded: int) -> tuple[int, Matrix]:
    stamp = stamped.header.stamp
    turn, shift = (
        (pose.rotation, pose.translation) if hasattr(pose, "rotation") else (pose.orientation, pose.position)
    )
    matrix = from_quaternion((turn.w, turn.x, turn.y, turn.z), (shift.x, shift.y, shift.z))
    return stamp.sec * 10**9 + stamp.nanosec or recorded, matrix


class Tree:
    """The tf tree, read from all bags of a recording: only the first may hold the static transforms."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._path = paths[0]
        self._links: dict[tuple[str, str], list[tuple[int, Matrix]]] = collections.defaultdict(list)
        self._static = set()
        topics = [name for name, kind in _types(paths).items() if kind in (TRANSFORMS, "tf/msg/tfMessage")]
        for message in _messages(paths, topics):
            for one in decode(message, TRANSFORMS).transforms:
                link = one.header.frame_id.lstrip("/"), one.child_frame_id.lstrip("/")
                self._links[link].append(_timed(one, one.transform, message.time))
                if message.topic.endswith("_static"):
                    self._static.add(link)

    @property
    def frames(self) -> list[str]:
        return sorted({frame for link in self._links for frame in link})

    def _link(self, link: tuple[str, str]) -> Motion:
        poses = Poses.timed(f"the tf link from {link[0]} to {link[1]} in {self._path}", self._links[link])
        # ROS 1 publishes fixed links again and again, and not always before the first scan.
        fixed = link in self._static or (len(poses.matrices) > 1 and len(set(poses.matrices)) == 1)
        return (lambda time: poses.matrices[-1]) if fixed else poses.at

    def motion(self, target: str, source: str) -> Motion | None:
        """The pose of `source` in `target`, or None if no links join them."""
        ways: dict[str, list[tuple[tuple[str, str], bool]]] = {target: []}
        for frame in (reached := [target]):
            for link in self._links:
                if frame in link and (other := link[link[0] == frame]) not in ways:
                    ways[other] = [*ways[frame], (link, link[0] == frame)]
                    reached.append(other)
        if source not in ways:
            return None
        steps = [(self._link(link), down) for link, down in ways[source]]
        return lambda time: functools.reduce(
            compose, (at(time) if down else relative(at(time)) for at, down in steps), IDENTITY
        )


def placement_of(paths: Sequence[str], source: str | None, frame: str) -> Placement:
    """The poses of the clouds' `frame` over time, from a pose topic or a `tf:FRAME` source.

    With no `source`, the recording must have exactly one pose topic.
    """
    path, types, tree = paths[0], _types(paths), Tree(paths)
    topics = [name for name, kind in types.items() if kind in POSE_TYPES]
    choices = some_of([*topics, *(f"tf:{name}" for name in tree.frames if name != frame)]) or "a file"
    if source is None and len(topics) != 1:
        raise DataError(f"{path}: has {len(topics)} topics of poses; give --poses one of {choices}")
    source = source or topics[0]
    if source.startswith("tf:"):
        if (motion := tree.motion(world := source[3:].lstrip("/"), frame)) is None:
            raise DataError(
                f"{path}: no tf link leads from {world} to the clouds' frame, {frame}; "
                "its tf has the frames "
                f"{some_of(tree.frames) or '(none)'}; "
                "record /tf and /tf_static, or give --poses another source"
            )
        return Placement(motion)
    if (topic := next((name for name in topics if name.lstrip("/") == source.lstrip("/")), None)) is None:
        raise DataError(
            f"{path}: has no poses on {source}, and that is no file; give --poses one of {choices}"
        )
    rows = []
    for message in _messages(paths, [topic]):
        stamped = decode(message, types[topic])
        rows.append(
            _timed(stamped, functools.reduce(getattr, POSE_TYPES[types[topic]], stamped), message.time)
        )
    poses, body = Poses.timed(f"{topic} in {path}", rows), getattr(stamped, "child_frame_id", "").lstrip("/")
    in_world = frame != "" and frame == stamped.header.frame_id.lstrip("/")
    if body in ("", frame):
        doubt = (
            f"{path}: the clouds are in {frame}, and so are the poses on {topic}; if that is the world, the "
            "clouds are moved twice, so leave --poses out"
        )
        return Placement(poses.at, (doubt,) if in_world else ())
    if in_world:
        first, last = min(time for time, _ in rows), max(time for time, _ in rows)
        return Placement(lambda time: IDENTITY, sensor=lambda time: poses.at(min(max(time, first), last)))
    if (mount := tree.motion(body, frame)) is None:
        unknown = f"{path}: no tf link leads from {topic}'s {body} to the clouds' frame, {frame}"
        return Placement(poses.at, (f"{unknown}; they are taken to be the same",))
    return Placement(lambda time: compose(poses.at(time), mount(time)))
