"""What `voxcli info` says of a bag or a dataset folder."""

from __future__ import annotations

import os
from typing import Any

from voxcli.grid import Grid
from voxcli.io.formats import is_bag
from voxcli.request import Request
from voxcli.sources.recording import open_recording, place_of, placed
from voxcli.sources.scans import Scan


def summarise(path: str, topic: str | None, number: int | None) -> tuple[dict[str, Any], Scan | None]:
    """The facts, and the scan to describe, unless a bag leaves open which topic that is of."""
    request, facts = Request(Grid(1), topic=topic), _of_bag(path) if is_bag(path) else {}
    if facts and topic is None and len(facts["cloud_topics"]) != 1:
        return facts, None
    recording = open_recording([path], request)
    scans, layout = [scan for scan in recording.scans if not scan.fault], recording.layout
    if not facts:
        times = [scan.time for scan in scans if scan.time is not None]
        facts = {
            "format": layout.name if layout else "folder",
            "duration": (max(times) - min(times)) / 1e9 if times else None,
            "poses": layout.poses if layout and layout.poses and os.path.exists(layout.poses) else None,
            "labels": layout and layout.labels,
        }
    (scan,) = placed([recording.scans[0 if number is None else place_of(recording, number)]], request)
    return {**facts, "frames": len(scans), "scan": scan.name}, scan


def _of_bag(path: str) -> dict[str, Any]:
    from voxcli.sources.bags.bag import open_bag
    from voxcli.sources.bags.frames import cloud_topics
    from voxcli.sources.bags.messages import header_of
    from voxcli.sources.bags.motion import Tree

    bag = open_bag(path)
    clouds = cloud_topics(bag)
    return {
        "format": "bag",
        "topics": [
            {"name": name, "type": kind, "messages": bag.count(name)}
            for name, kind in sorted(bag.types.items())
        ],
        "cloud_topics": clouds,
        "frames": sum(map(bag.count, clouds)),
        "duration": bag.duration,
        "coordinate_frames": sorted(
            {*(header_of(bag.message(name, 0))[1] for name in clouds), *Tree([bag.path]).frames}
        ),
        "warnings": [f"{path}: was cut short; only its whole messages are counted"] * bool(bag.lost("")),
    }
