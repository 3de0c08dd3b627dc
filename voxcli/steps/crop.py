"""A framework's filter to the model's range, on the float32 coordinates that it would have."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from voxcli.cloud import XYZ
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import Array, cast


def keeps(chunk: Chunk, box: tuple[float, ...], request: Request) -> Array:
    """A mask of the points strictly inside `box`, compared in float32. Unbounded axes are skipped."""
    inside: Any = True
    for axis, low, high in zip(XYZ, box[:3], box[3:], strict=True):
        if math.isfinite(low) or math.isfinite(high):
            values = cast(chunk.cloud[axis], np.float32)
            inside = (values > low) & (values < high) & inside
    return inside
