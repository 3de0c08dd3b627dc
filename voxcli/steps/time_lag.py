"""The field `time_lag`: by how many seconds a scan precedes the one whose window it is in."""

from __future__ import annotations

import dataclasses

import numpy as np

from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import full


def apply(chunk: Chunk, seconds: float, request: Request) -> Chunk:
    cloud = chunk.cloud.with_fields(
        {"time_lag": full(chunk.cloud["x"], (len(chunk.cloud),), seconds, np.float32)}
    )
    features = cloud.default_features and tuple(dict.fromkeys([*cloud.default_features, "time_lag"]))
    return chunk._replace(cloud=dataclasses.replace(cloud, default_features=features))
