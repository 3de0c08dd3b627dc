"""Noticing the points at 0,0,0 that some drivers give for a beam with no return. This is no step."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from voxcli.cloud import XYZ, Columns
from voxcli.request import Request
from voxcli.steps import Chunk, Selection, mark

_WARNING = (
    "the scans have points at exactly 0,0,0, which are missed returns, and become obstacles where the "
    "sensor was; drop them with --min-range 0.1"
)


def with_warning(chosen: Selection, chunks: Sequence[Chunk], request: Request) -> Selection:
    """What the steps made of the `chunks`, with a warning if that still holds missed returns."""
    if request.min_range or not any(_keeps_missed_returns(chunk, request) for chunk in chunks):
        return chosen
    return chosen._replace(
        cloud=dataclasses.replace(chosen.cloud, warnings=(*chosen.cloud.warnings, _WARNING))
    )


def _keeps_missed_returns(chunk: Chunk, request: Request) -> bool:
    cloud = chunk.cloud
    if cloud.sensors.positions.any():  # then 0,0,0 is a place like any other
        return False
    if isinstance(cloud.fields, Columns) and cloud.names[:3] == XYZ:
        # A whole table is searched faster than one of its columns.
        zero = cloud.fields.array.reshape(-1) == 0
        if not (zero[:-2] & zero[1:-1] & zero[2:]).any():
            return False
    rows = np.flatnonzero(cloud["x"] == 0)
    rows = rows[(cloud["y"][rows] == 0) & (cloud["z"][rows] == 0)]
    if len(rows) < 2:
        return False
    _, fates = mark(chunk.take(rows), request)
    return fates is None or not fates.all()
