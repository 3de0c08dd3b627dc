"""A bag's clouds as scans."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from voxcli.cloud import ORIGIN, Cloud, Sensors
from voxcli.errors import DataError
from voxcli.io import Reading
from voxcli.request import Request
from voxcli.sources.bags.bag import Bag, open_bag
from voxcli.sources.bags.messages import cloud_of, header_of, is_cloud
from voxcli.sources.bags.motion import Placement, placement_of
from voxcli.sources.scans import Recording, Scan


def cloud_topics(bag: Bag) -> list[str]:
    return sorted(name for name, kind in bag.types.items() if is_cloud(kind) and bag.count(name))


def choose_topic(bag: Bag, asked: str | None) -> str:
    clouds = cloud_topics(bag)
    chosen = [name for name in clouds if asked is None or name.lstrip("/") == asked.lstrip("/")]
    if len(chosen) == 1:
        return chosen[0]
    if clouds:
        cause = f"has no clouds on {asked}" if asked else "has several cloud topics"
        raise DataError(f"{bag.path}: {cause}; give --topic, one of {', '.join(clouds)}")
    words = ("packet", "velodynescan", "pandarscan", "rslidarscan")
    if raw := [name for name, kind in bag.types.items() if any(word in kind.lower() for word in words)]:
        raise DataError(
            f"{bag.path}: {raw[0]} holds raw sensor packets ({bag.types[raw[0]]}), not clouds; play the bag "
            "through the sensor's driver, and record its PointCloud2 topic"
        )
    fix = (
        "it was cut short; copy it again" if bag.lost("") else "record a PointCloud2 or Livox CustomMsg topic"
    )
    raise DataError(
        f"{bag.path}: has no whole cloud among its topics ({', '.join(bag.types) or 'none'}); {fix}"
    )


def open_bags(paths: Sequence[str], request: Request) -> Recording:
    """Open bags as the consecutive parts of one recording.

    Scans get their poses from the bags if poses are needed and do not come from a file.
    """
    scans: list[Scan] = []
    placements: dict[str, Placement] = {}  # by the clouds' frames
    source = None if request.poses == "auto" else request.poses
    posed = request.needs_poses
    from_file = source is not None and (not isinstance(source, str) or os.path.isfile(source))
    for bag in map(open_bag, paths):
        topic = choose_topic(bag, request.topic)
        count, lost = bag.count(topic), bag.lost(topic)
        # Header times require reading every message, so they are read only when needed.
        headers = list(map(header_of, bag.messages([topic]))) if posed or request.has_window else []
        for _, name in headers if posed and not from_file else ():
            if name not in placements:
                placements[name] = placement_of(paths, source if isinstance(source, str) else None, name)
        reader = functools.partial(_read, topic, ORIGIN)
        for frame in range(count + lost):
            scan = Scan(bag.path, reader=reader, files=bag.files, frame=frame, number=len(scans))
            if frame >= count:
                cause = f"the bag is cut short here; copy it again, or give --frames :{count}"
                scan = scan._replace(fault=f"{scan.name}: {cause}")
            elif headers:
                time, name = headers[frame]
                scan = _with_pose(scan._replace(time=time), topic, placements.get(name))
            scans.append(scan)
    warnings = tuple(warning for placement in placements.values() for warning in placement.warnings)
    return Recording(paths[0], scans, warnings=warnings, posed=posed and not from_file)


def _with_pose(scan: Scan, topic: str, placement: Placement | None) -> Scan:
    if placement is None or scan.time is None:
        return scan
    try:
        pose = placement.pose(scan.time)
    except DataError as error:
        return scan._replace(fault=f"{scan.name}: {error}")
    if placement.sensor is not None:
        sensors = Sensors(np.array([placement.sensor(scan.time)[3::4]]))
        scan = scan._replace(reader=functools.partial(_read, topic, sensors))
    return scan._replace(pose=pose)


def _read(topic: str, sensors: Sensors, scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    bag = open_bag(scan.path)
    message = bag.message(topic, scan.frame or 0)
    try:
        cloud = cloud_of(message, bag.types[topic])
    except DataError as error:
        raise DataError(f"{scan.name}: {error}") from error
    cloud = dataclasses.replace(cloud, source=scan.name, format="bag", sensors=sensors)
    yield from cloud.parts(rows) if rows else [cloud]
