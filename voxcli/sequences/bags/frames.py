"""A bag's clouds as scans."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io import Reading
from voxcli.io.scans import Scan
from voxcli.request import Request
from voxcli.sequences.bags.bag import Bag, open_bag
from voxcli.sequences.bags.messages import cloud_of, header_of, is_cloud
from voxcli.sequences.bags.motion import motion_of
from voxcli.sequences.recording import Recording, has_window, needs_poses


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
    """Several are the parts of one recording. The scans have poses unless those are to come from a file."""
    scans: list[Scan] = []
    warnings: tuple[str, ...] = ()
    source = None if request.poses == "auto" else request.poses
    posed = needs_poses(request)
    from_file = source is not None and (not isinstance(source, str) or os.path.isfile(source))
    for bag in map(open_bag, paths):
        topic, motion = choose_topic(bag, request.topic), None
        count, lost = bag.count(topic), bag.lost(topic)
        # Only the messages themselves have their times, so they are not read for nothing.
        headers = list(map(header_of, bag.messages([topic]))) if posed or has_window(request) else []
        if posed and not from_file:
            motion, more = motion_of(bag, source, headers[0][1])
            warnings += more
        reader = functools.partial(_read, topic)
        for frame in range(count + lost):
            scan = Scan(bag.path, reader=reader, files=bag.files, frame=frame, number=len(scans))
            if frame >= count:
                cause = f"the bag is cut short here; copy it again, or give --frames :{count}"
                scan = scan._replace(fault=f"{scan.name}: {cause}")
            elif headers:
                try:
                    scan = scan._replace(time=headers[frame][0], pose=motion and motion(headers[frame][0]))
                except DataError as error:
                    scan = scan._replace(fault=f"{scan.name}: {error}")
            scans.append(scan)
    return Recording(paths[0], scans, warnings=warnings, posed=posed and not from_file)


def _read(topic: str, scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    bag = open_bag(scan.path)
    message = bag.message(topic, scan.frame or 0)
    try:
        cloud = dataclasses.replace(cloud_of(message, bag.types[topic]), source=scan.name, format="bag")
    except DataError as error:
        raise DataError(f"{scan.name}: {error}") from error
    yield from cloud.parts(rows) if rows else [cloud]
