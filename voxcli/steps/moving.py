"""For `--drop-moving`: drops the points that `sources/moving.py` has found to move."""

from __future__ import annotations

from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import Array


def keeps(chunk: Chunk, moving: Array, request: Request) -> Array:
    """`moving` has a bool for each point of the chunk."""
    return ~moving
