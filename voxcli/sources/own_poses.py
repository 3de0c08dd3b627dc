"""Whether scans that are joined with no `--poses` are those of a drive, which needs its own poses."""

from __future__ import annotations

import os

from voxcli.errors import DataError
from voxcli.sources.scans import BagClouds, Recording
from voxcli.warning import DataWarning, VoxcliWarning

_AS_THEY_ARE = "or --poses none to join the scans as they are"


def has_own_poses(recording: Recording, from_folder: bool, warnings: list[VoxcliWarning]) -> bool:
    """Raises if its sensor moves and there are none to take. Warns if nothing says whether it moves."""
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
    if from_folder or recording.bag is not None:
        cause = f"has no poses, so its {len(recording.scans):,} scans are joined as those of a sensor at rest"
        warnings.append(DataWarning("no-poses", cause, "if it moved, give --poses", source))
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
