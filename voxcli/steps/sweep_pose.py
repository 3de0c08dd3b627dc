"""MMDetection3D's sweep transform, which rounds the rotated point to float32 before translating it."""

from __future__ import annotations

import numpy as np

from voxcli.cloud import XYZ
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.steps.transform import product, turn_of
from voxcli.support.arrays import cast
from voxcli.support.motion import Matrix


def apply(chunk: Chunk, pose: Matrix, request: Request) -> Chunk:
    turned = product(turn_of(pose), *(chunk.cloud[axis] for axis in XYZ))
    moved = zip(XYZ, turned, pose[3::4], strict=True)
    return chunk.with_fields(
        {axis: cast(cast(values, np.float32), np.float64) + shift for axis, values, shift in moved}
    )
