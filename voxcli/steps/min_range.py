"""`--min-range`."""

from __future__ import annotations

import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import Array, cast, library, on_device_of


def distances(cloud: Cloud) -> Array:
    """Each point's distance from its sensor, in float64."""
    positions, which = cloud.sensors
    squares = []
    for axis, places in zip(XYZ, positions.T, strict=True):
        values = cast(cloud[axis], np.float64)
        away = values - (float(places[0]) if which is None else on_device_of(values, places[which]))
        squares.append(away * away)
    return library(away).sqrt((squares[0] + squares[1]) + squares[2])


def keeps(chunk: Chunk, distance: float, request: Request) -> Array:
    return distances(chunk.cloud) >= distance
