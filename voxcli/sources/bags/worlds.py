"""Which of a bag's frames stand still. Clouds in such a *world* frame have been registered already."""

from __future__ import annotations

import re
from collections.abc import Sequence

from voxcli.sources.bags.pose_topics import moves_in
from voxcli.sources.bags.tf import Tree

# ROS's conventional names, and that of LOAM and FAST-LIO.
_WORLD_NAME = re.compile(r"(.*/)?(map|odom|odom_combined|world|earth|utm|camera_init)", re.I)
_WORLD_WORD = re.compile(r"(^|[_/])(map|odom|world|earth|utm|enu|ned|global|init)($|_)", re.I)
_PART_OF_A_ROBOT = re.compile(r"base|body|imu|sensor|lidar|laser|radar|velo|livox|ouster|os\d?_|camera", re.I)
_LEAST_TRAVEL = 0.05  # in metres. A wheel's frame turns, but stays where it is


def has_a_worlds_name(frame: str) -> bool:
    return _WORLD_WORD.search(frame) is not None


def has_a_robots_name(frame: str) -> bool:
    return _PART_OF_A_ROBOT.search(frame) is not None and not has_a_worlds_name(frame)


def is_world(frame: str, tree: Tree, paths: Sequence[str]) -> bool:
    if _WORLD_NAME.fullmatch(frame):
        return True
    if has_a_worlds_name(frame):  # unless it is what moves, as LOAM's laser_odom is
        link = tree.link(frame)
        return link is None or link.travel <= _LEAST_TRAVEL or bool(movers_in(frame, tree, paths))
    return not has_a_robots_name(frame) and acts_as_a_world(frame, tree, paths)


def acts_as_a_world(frame: str, tree: Tree, paths: Sequence[str]) -> bool:
    """Whether nothing moves the frame, and something travels in it."""
    link = tree.link(frame)
    is_on_top = link is None or (link.is_fixed and all(map(has_a_worlds_name, link.parents)))
    return bool(frame) and is_on_top and bool(movers_in(frame, tree, paths))


def movers_in(frame: str, tree: Tree, paths: Sequence[str]) -> list[str]:
    """The frames that travel in a frame, or in a world frame below it."""
    movers, seen = [], {frame}
    for parent in (worlds := [frame]):
        for child in (name for name in tree.children(parent) if name not in seen):
            seen.add(child)
            if _WORLD_NAME.fullmatch(child):
                worlds.append(child)
            elif (link := tree.link(child)) and link.travel > _LEAST_TRAVEL:
                movers.append(child)
    return movers or moves_in(paths, frame)
