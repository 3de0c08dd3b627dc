"""A scan's own motion, into the world or into another scan's frame."""

from __future__ import annotations

import numpy as np

from voxcli.cloud import XYZ
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.steps.transform import moved
from voxcli.support.arrays import cast
from voxcli.support.motion import IDENTITY, Matrix


def apply(chunk: Chunk, pose: Matrix, request: Request) -> Chunk:
    if pose == IDENTITY:  # not moved, so even -0.0 stays; but in doubles, as the other scans are
        return chunk.with_fields({axis: cast(chunk.cloud[axis], np.float64) for axis in XYZ})
    return chunk._replace(cloud=moved(chunk.cloud, pose))
