"""Applying a scan's pose: a rigid transform into the world frame or into another scan's frame."""

from __future__ import annotations

import dataclasses

import numpy as np

from voxcli.cloud import XYZ, Sensors, UnknownSensors
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.steps.transform import moved
from voxcli.support.arrays import cast
from voxcli.support.motion import IDENTITY, Matrix


def apply(chunk: Chunk, pose: Matrix, request: Request) -> Chunk:
    if isinstance(chunk.cloud.sensors, UnknownSensors):  # a scan that has a pose is in its sensor's frame
        chunk = chunk._replace(cloud=dataclasses.replace(chunk.cloud, sensors=Sensors(*chunk.cloud.sensors)))
    if pose == IDENTITY:  # skip the product to keep -0.0, but use float64 like the other scans
        return chunk.with_fields({axis: cast(chunk.cloud[axis], np.float64) for axis in XYZ})
    return chunk._replace(cloud=moved(chunk.cloud, pose))
