"""Drops the points that their file flags as withheld, which is LAS's word for deleted."""

from __future__ import annotations

from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import Array


def keeps(chunk: Chunk, flag: str, request: Request) -> Array:
    return chunk.cloud.fields[flag] == 0
