"""`--scale`."""

from __future__ import annotations

import numpy as np

from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import cast, dtype_of


def apply(chunk: Chunk, request: Request) -> Chunk:
    scaled = {}
    for name, factor in request.scale.items():
        values = chunk.cloud[name]
        # One rounding only, so a factor of 1/255 gives the bits of `values / 255`.
        stored = np.result_type(dtype_of(values), np.float32)
        scaled[chunk.cloud.resolve(name)] = cast(cast(values, np.float64) * factor, stored)
    return chunk.with_fields(scaled)
