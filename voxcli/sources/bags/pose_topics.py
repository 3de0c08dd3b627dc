"""The poses on a topic of odometry, or of stamped poses."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from voxcli.errors import DataError
from voxcli.sources.bags.messages import decode
from voxcli.sources.bags.pose_log import PoseLog, frame_name, matrix_of, messages_on, stamp_of, topic_types
from voxcli.sources.bags.tf import Tree
from voxcli.sources.poses.trajectory import Interpolator, Trajectory
from voxcli.sources.scans import NoPose
from voxcli.support.motion import compose
from voxcli.support.words import counted, some_of
from voxcli.warning import DataWarning

# Where each kind of message keeps its pose.
_POSE_TYPES = {
    "nav_msgs/msg/Odometry": ("pose", "pose"),
    "geometry_msgs/msg/PoseStamped": ("pose",),
    "geometry_msgs/msg/PoseWithCovarianceStamped": ("pose", "pose"),
    "geometry_msgs/msg/TransformStamped": ("transform",),
}


class TopicPoses(NamedTuple):
    poses: Trajectory
    world: str  # the frame that they are in
    body: str  # the frame that they move; empty if the messages do not say
    warnings: list[DataWarning]


def pose_topics(paths: Sequence[str]) -> list[str]:
    return [name for name, kind in topic_types(paths).items() if kind in _POSE_TYPES]


def moves_in(paths: Sequence[str], frame: str) -> list[str]:
    """The frames whose odometry is given in `frame`, going by each topic's first message."""
    found = []
    for topic in pose_topics(paths):
        with contextlib.suppress(DataError):
            first = decode(next(messages_on(paths, [topic])), topic_types(paths)[topic])
            child = frame_name(getattr(first, "child_frame_id", ""))
            if frame_name(first.header.frame_id) == frame and child not in ("", frame):
                found.append(child)
    return list(dict.fromkeys(found))


def read_topic(paths: Sequence[str], topic: str, tree: Tree, suits: Callable[[str], bool]) -> TopicPoses:
    """Of several frames that the messages move, exactly one must be one that `suits`."""
    kind, source, skipped = topic_types(paths)[topic], f"{topic} in {paths[0]}", 0
    logs = collections.defaultdict[str, PoseLog](PoseLog)
    for message in messages_on(paths, [topic]):
        try:
            stamped = decode(message, kind)
            matrix = matrix_of(functools.reduce(getattr, _POSE_TYPES[kind], stamped))
        except DataError:
            matrix = None
        if matrix is None:
            skipped += 1
            continue
        log = logs[frame_name(getattr(stamped, "child_frame_id", ""))]
        log.add(stamp_of(stamped.header), message.time, frame_name(stamped.header.frame_id), matrix)
    if not logs:
        raise DataError(
            f"{source}: pose 1 is not finite or its quaternion is not 1 long, and no other is valid; "
            "give --poses another source"
        )
    warnings = []
    if skipped:
        warnings.append(
            DataWarning("invalid-poses", f"skipped {counted(skipped, 'invalid pose')}", source=source)
        )
    body, *others = [name for name in logs if len(logs) == 1 or suits(name)] or list(logs)
    if others:
        raise DataError(
            f"{source}: moves the frames {some_of([body, *others])}; give --pose-frame the one to go by"
        )
    log, (world, count) = logs[body], collections.Counter(logs[body].parents).most_common(1)[0]
    if count < len(log):
        log, others = (
            _in_one_frame(log, world, tree),
            [name for name in dict.fromkeys(log.parents) if name != world],
        )
        lost = len(logs[body]) - len(log)
        fate = f"{lost:,} have no tf link to it, and are left out" if lost else "tf brings them into it"
        cause = f"has poses in {some_of(others)} besides {world}, which is the map's frame; {fate}"
        warnings.append(DataWarning("several-worlds", cause, source=source))
    return TopicPoses(log.in_time_order(source)[0], world, body, warnings)


def _in_one_frame(log: PoseLog, world: str, tree: Tree) -> PoseLog:
    moved, interpolator = PoseLog(), Interpolator(None)
    for row, (time, parent) in enumerate(zip(log.times, log.parents, strict=True)):
        with contextlib.suppress(NoPose):
            moved.add(
                time, time, world, compose(tree.lookup(world, parent, time, interpolator)[0], log.pose(row))
            )
    return moved
