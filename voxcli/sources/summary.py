"""What `voxcli info` says of a bag or a dataset folder."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from voxcli.errors import DataError
from voxcli.io.formats import is_bag
from voxcli.request import Request
from voxcli.sources.opening import recording_of
from voxcli.warning import DataWarning


def summarise(path: str) -> dict[str, Any]:
    if is_bag(path):
        return _of_bag(path)
    recording, _ = recording_of([path], Request())
    scans, layout = [scan for scan in recording.scans if not scan.fault], recording.layout
    times = [scan.time for scan in scans if scan.time is not None]
    return {
        "format": layout.name if layout else "folder",
        "duration": (max(times) - min(times)) / 1e9 if times else None,
        "poses": layout.poses if layout and layout.poses and os.path.exists(layout.poses) else None,
        "labels": layout and layout.labels,
        "frames": len(scans),
    }


def own_trajectory(path: str) -> dict[str, Any]:
    """The facts about a dataset's own poses. That they cannot be used is only a warning."""
    try:
        recording, _ = recording_of([path], Request(poses="auto"))
    except DataError as error:
        return {"warnings": [DataWarning("unusable-poses", str(error))]}
    return {"trajectory": recording.trajectory, "warnings": list(recording.warnings)}


def _of_bag(path: str) -> dict[str, Any]:
    from voxcli.sources.bags.bag import open_bag
    from voxcli.sources.bags.clouds import cloud_topics
    from voxcli.sources.bags.messages import header_of
    from voxcli.sources.bags.tf import Tree

    bag = open_bag(path)
    clouds, frames = cloud_topics(bag), set(Tree([bag.path]).frames)
    for name in clouds:
        with contextlib.suppress(DataError):  # reported when that scan is read
            frames.add(header_of(bag.message(name, 0))[1])
    cut_short = DataWarning("cut-bag", "was cut short, so only its whole messages are counted", source=path)
    return {
        "format": "bag",
        "topics": [
            {"name": name, "type": kind, "messages": bag.count(name)}
            for name, kind in sorted(bag.types.items())
        ],
        "cloud_topics": clouds,
        "frames": sum(map(bag.count, clouds)),
        "duration": bag.duration,
        "coordinate_frames": sorted(frames),
        "warnings": [*bag.warnings, cut_short] if bag.lost("") else list(bag.warnings),
    }
