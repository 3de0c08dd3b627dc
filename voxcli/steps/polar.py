"""The fields `radius` and `angle`, which Cylinder3D takes beside x and y."""

from __future__ import annotations

import numpy as np

from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import cast
from voxcli.support.polar import to_polar


def apply(chunk: Chunk, asked: bool, request: Request) -> Chunk:
    radius, angle = to_polar(cast(chunk.cloud["x"], np.float32), cast(chunk.cloud["y"], np.float32))
    return chunk.with_fields({"radius": radius, "angle": angle})
