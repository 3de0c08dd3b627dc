"""Where the lidar was, for clouds that are in the frame of the robot's body and not in the lidar's own."""

from __future__ import annotations

import contextlib
import math
import re
from typing import NamedTuple

from voxcli.errors import DataError
from voxcli.io.formats import watched_bag_files
from voxcli.sources.bags.bag import open_bag
from voxcli.sources.bags.messages import header_of
from voxcli.sources.bags.tf import Tree
from voxcli.sources.poses.trajectory import Interpolator
from voxcli.sources.scans import BagClouds
from voxcli.support.file_cache import FileCache
from voxcli.support.motion import Matrix
from voxcli.support.words import some_of

_BODY = re.compile(r"(.*/)?(\w+_)?(base(_link|_footprint)?|chassis(_link)?|vehicle|ego_vehicle)", re.I)
_LIDAR = re.compile(
    r"lidar|laser|velo|vlp|livox|ouster|(^|[_/])os\d?(_|$)|hesai|pandar|rslidar|robosense", re.I
)
_ONE_DEVICE = 0.15  # metres within which a lidar's several frames lie, such as its housing's and its optics'


class Lidar(NamedTuple):
    """On a body. With no `mount`, `fault` says why it is not known."""

    mount: Matrix | None
    frame: str = ""
    fault: str = ""


def is_body(frame: str) -> bool:
    return _BODY.fullmatch(frame) is not None and _LIDAR.search(frame) is None


def lidar_on(body: str, tree: Tree, topic: str) -> Lidar:
    """The one that tf fixes to the body, or of several the one that the clouds' topic names."""
    frames = [
        name
        for name in tree.frames
        if _LIDAR.search(name) and name != body and tree.joins(body, name, rigidly=True)
    ]
    named = [name for name in frames if _words(name) <= _words(topic)]
    try:
        mounts = {name: tree.lookup(body, name, 0, Interpolator(None)) for name in named or frames}
    except DataError:
        return Lidar(None, fault=f"tf gives the lidar several places on {body}")
    if not mounts:
        return Lidar(None, fault=f"tf fixes no lidar's frame to {body}")
    innermost = max(mounts, key=lambda name: len(mounts[name][1]))
    mount = mounts[innermost][0]
    if any(math.dist(other[3::4], mount[3::4]) > _ONE_DEVICE for other, _ in mounts.values()):
        return Lidar(None, fault=f"tf fixes several lidars to {body} ({some_of(list(mounts))})")
    return Lidar(mount, innermost)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", name.lower()))


def frame_of(bag: BagClouds) -> str:
    """That of the first cloud that names one."""
    opened = open_bag(bag.paths[-1])
    for number in range(min(opened.count(bag.topic), 10)):
        with contextlib.suppress(DataError):  # reported when that scan is read
            if frame := header_of(opened.message(bag.topic, number))[1]:
                return frame
    return ""


_LIDARS = FileCache[Lidar](64)


def lidar_of(bag: BagClouds, body: str) -> Lidar:
    return _LIDARS.get(
        (bag.paths, bag.topic, body),
        lambda: lidar_on(body, Tree(bag.paths, [bag.topic]), bag.topic),
        lambda _: [file for path in bag.paths for file in watched_bag_files(path)],
    )
