"""`--max-range`."""

from __future__ import annotations

from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.steps.min_range import distances
from voxcli.support.arrays import Array


def keeps(chunk: Chunk, distance: float, request: Request) -> Array:
    return distances(chunk.cloud) <= distance
