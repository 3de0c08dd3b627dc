"""`--max-range`."""

from __future__ import annotations

from voxcli.cloud import Cloud
from voxcli.request import Request
from voxcli.steps.min_range import distances
from voxcli.support.arrays import Array


def keeps(cloud: Cloud, request: Request) -> Array:
    return distances(cloud) <= request.max_range
