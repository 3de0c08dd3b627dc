"""Whether scans that are joined with no `--poses` are those of a drive, which needs its own poses."""

from __future__ import annotations

import os

from voxcli.errors import DataError
from voxcli.sources.scans import BagClouds, Recording

_AS_THEY_ARE = "or --poses none to join the scans as they are"


def has_own_poses(recording: Recording, from_folder: bool, may_place_themselves: bool) -> bool:
    """Raises if its sensor may move and there are none to take."""
    source, layout = recording.source, recording.layout
    if layout is not None and layout.is_sequence:
        if layout.poses and os.path.exists(layout.poses):
            return True
        if from_folder:
            raise DataError(
                f"{source}: is a drive, and {layout.poses} is missing; give --poses FILE, or --scan N, "
                f"{_AS_THEY_ARE}"
            )
    if recording.bag is not None and (answer := _of_bag(source, recording.bag)) is not None:
        return answer
    if (from_folder or recording.bag is not None) and not may_place_themselves:
        raise DataError(
            f"{source}: has no poses, and the sensor may have moved between its {len(recording.scans):,} "
            f"scans; give --poses FILE, or --scan N, {_AS_THEY_ARE}"
        )
    return False


def _of_bag(source: str, bag: BagClouds) -> bool | None:
    from voxcli.sources.bags.lidars import frame_of
    from voxcli.sources.bags.pose_topics import pose_topics
    from voxcli.sources.bags.tf import Tree
    from voxcli.sources.bags.worlds import is_world

    frame, tree = frame_of(bag), Tree(bag.paths, [bag.topic])
    if is_world(frame, tree, bag.paths):
        return False
    if pose_topics(bag.paths):
        return True
    if any((above := tree.above(frame)).values()):
        raise DataError(f"{source}: tf moves its sensor; give --poses tf:{list(above)[-1]}, {_AS_THEY_ARE}")
    return None
