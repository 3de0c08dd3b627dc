"""`--scale`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from voxcli.cloud import XYZ, Cloud, Sensors
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import cast, dtype_of


def apply(chunk: Chunk, asked: Mapping[str, float], request: Request) -> Chunk:
    scaled = {}
    for name, factor in asked.items():
        values = chunk.cloud[name]
        # One rounding only, so a factor of 1/255 gives the bits of `values / 255`.
        stored = np.result_type(dtype_of(values), np.float32)
        scaled[chunk.cloud.resolve(name)] = cast(cast(values, np.float64) * factor, stored)
    cloud = dataclasses.replace(chunk.cloud.with_fields(scaled), sensors=scaled_sensors(chunk.cloud, asked))
    return chunk._replace(cloud=cloud)


def scaled_sensors(cloud: Cloud, asked: Mapping[str, float]) -> Sensors:
    factors = {cloud.resolve(name): factor for name, factor in asked.items()}
    positions = cloud.sensors.positions * [factors.get(axis, 1) for axis in XYZ] + 0.0  # no -0.0
    return cloud.sensors._replace(positions=positions)
