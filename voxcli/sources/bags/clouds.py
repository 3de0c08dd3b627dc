"""A bag's clouds as scans."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from voxcli.cloud import ORIGIN, Cloud, Sensors
from voxcli.errors import DataError
from voxcli.io.reading import Reading
from voxcli.request import Request
from voxcli.sources.bags.bag import Bag, open_bag
from voxcli.sources.bags.messages import cloud_of, header_of, is_cloud
from voxcli.sources.scans import BagClouds, Recording, Scan
from voxcli.sources.times import with_unset_stamps_filled
from voxcli.warning import VoxcliWarning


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
    """Open bags as the consecutive parts of one recording."""
    scans, frames, recorded = list[Scan](), list[str](), list[int | None]()
    warnings: list[VoxcliWarning] = []
    # Headers require reading every message, so they are read only when they are needed.
    needs_headers = request.needs_poses or request.has_window
    has_a_hole = False
    for bag in map(open_bag, paths):
        has_a_hole |= bag.has_a_hole
        topic = choose_topic(bag, request.topic)
        count, reader = bag.count(topic), functools.partial(_read, topic)
        warnings += bag.warnings
        for frame in range(count + bag.lost(topic)):
            scan = Scan(bag.path, reader=reader, files=bag.files, frame=frame, number=len(scans))
            name, time = "", None
            if frame >= count:
                cause = f"the bag is cut short here; copy it again, or give --frames :{count}"
                scan = scan._replace(fault=f"{scan.name}: {cause}", lacks="points")
            elif needs_headers:
                try:
                    stamp, name = header_of(message := bag.message(topic, frame))
                    scan, time = (
                        scan._replace(time=message.time if request.clock == "recorded" else stamp),
                        message.time,
                    )
                except DataError as error:
                    scan = scan._replace(fault=f"{scan.name}: {error}")
            scans.append(scan)
            frames.append(name)
            recorded.append(time)
    timed = [place for place, time in enumerate(recorded) if time is not None]
    stamps = with_unset_stamps_filled(
        [scans[one].time or 0 for one in timed], [recorded[one] or 0 for one in timed]
    )
    for place, stamp in zip(timed, stamps, strict=True):
        if stamp != scans[place].time:
            scans[place] = scans[place]._replace(time=stamp)
    clouds = BagClouds(tuple(paths), topic, frames, None if request.clock else recorded, has_a_hole)
    return Recording(paths[0], scans, warnings=tuple(warnings), bag=clouds, is_whole=True)


def _read(topic: str, scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    bag = open_bag(scan.path)
    message = bag.message(topic, scan.frame or 0)
    try:
        cloud = cloud_of(message, bag.types[topic])
    except DataError as error:
        raise DataError(f"{scan.name}: {error}") from error
    sensors = ORIGIN if scan.sensor is None else Sensors(np.array([scan.sensor]))
    cloud = dataclasses.replace(cloud, source=scan.name, format="bag", sensors=sensors)
    yield from cloud.parts(rows) if rows else [cloud]
