"""Poses from a bag: an odometry or pose topic, or the tree of /tf and /tf_static."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

from voxcli.errors import DataError
from voxcli.sequences.bags.bag import Bag
from voxcli.sequences.bags.messages import TRANSFORMS, decode
from voxcli.sequences.poses import Poses
from voxcli.support.motion import IDENTITY, Matrix, compose, from_quaternion, relative

# Where each kind of message keeps its pose.
POSE_TYPES = {
    "nav_msgs/msg/Odometry": ("pose", "pose"),
    "geometry_msgs/msg/PoseStamped": ("pose",),
    "geometry_msgs/msg/PoseWithCovarianceStamped": ("pose", "pose"),
    "geometry_msgs/msg/TransformStamped": ("transform",),
}

# From a time to the pose then.
Motion = Callable[[int], Matrix]


def _timed(stamped: Any, pose: Any, recorded: int) -> tuple[int, Matrix]:
    stamp = stamped.header.stamp
    turn, shift = (
        (pose.rotation, pose.translation) if hasattr(pose, "rotation") else (pose.orientation, pose.position)
    )
    matrix = from_quaternion((turn.w, turn.x, turn.y, turn.z), (shift.x, shift.y, shift.z))
    return stamp.sec * 10**9 + stamp.nanosec or recorded, matrix


class Tree:
    """Each frame's pose in its parent."""

    def __init__(self, bag: Bag) -> None:
        self._path = bag.path
        self._links: dict[tuple[str, str], list[tuple[int, Matrix]]] = collections.defaultdict(list)
        self._static = set()
        topics = [name for name, kind in bag.types.items() if kind in (TRANSFORMS, "tf/msg/tfMessage")]
        for message in bag.messages(topics):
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


def motion_of(bag: Bag, source: str | None, frame: str) -> tuple[Motion, tuple[str, ...]]:
    """The poses of the clouds' `frame`, and any warning. With no `source`, the bag's only one serves."""
    topics = [name for name, kind in bag.types.items() if kind in POSE_TYPES and bag.count(name)]
    tree = Tree(bag)
    choices = ", ".join([*topics, *(f"tf:{name}" for name in tree.frames if name != frame)]) or "a file"
    if source is None and len(topics) != 1:
        raise DataError(f"{bag.path}: has {len(topics)} topics of poses; give --poses one of {choices}")
    source = source or topics[0]
    if source.startswith("tf:"):
        if (motion := tree.motion(world := source[3:].lstrip("/"), frame)) is None:
            raise DataError(
                f"{bag.path}: no tf link leads from {world} to the clouds' frame, {frame}; "
                "its tf has the frames "
                f"{', '.join(tree.frames) or '(none)'}; "
                "record /tf and /tf_static, or give --poses another source"
            )
        return motion, ()
    if (topic := next((name for name in topics if name.lstrip("/") == source.lstrip("/")), None)) is None:
        raise DataError(
            f"{bag.path}: has no poses on {source}, and that is no file; give --poses one of {choices}"
        )
    rows = []
    for message in bag.messages([topic]):
        stamped = decode(message, bag.types[topic])
        rows.append(
            _timed(stamped, functools.reduce(getattr, POSE_TYPES[bag.types[topic]], stamped), message.time)
        )
    poses, body = (
        Poses.timed(f"{topic} in {bag.path}", rows),
        getattr(stamped, "child_frame_id", "").lstrip("/"),
    )
    if frame and frame == stamped.header.frame_id.lstrip("/") and body not in ("", frame):
        return lambda time: IDENTITY, ()  # the clouds are in the world already
    if body in ("", frame):
        return poses.at, ()
    if (mount := tree.motion(body, frame)) is None:
        unknown = f"{bag.path}: no tf link leads from {topic}'s {body} to the clouds' frame, {frame}"
        return poses.at, (f"{unknown}; they are taken to be the same",)
    return lambda time: compose(poses.at(time), mount(time)), ()
