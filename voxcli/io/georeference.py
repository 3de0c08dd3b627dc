"""Reports and warnings about a cloud's coordinate reference system."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.cloud import METRES, Cloud
from voxcli.grid import finite_bounds
from voxcli.request import Request
from voxcli.support.motion import IDENTITY

_METRES_A_DEGREE = 111_000
_METRIC_EDGE = 0.005  # in degrees, over 500 m


def crs_report(cloud: Cloud) -> dict[str, Any]:
    return {"crs": cloud.crs.name if cloud.crs else None, "unit": cloud.crs.unit if cloud.crs else None}


def stale_crs_warnings(cloud: Cloud, request: Request) -> tuple[str, ...]:
    """A warning for each option that changes coordinates, so that the cloud's reference system is wrong.

    The cloud keeps its coordinate reference system through the steps, and so does a file written from it.
    """
    if cloud.crs is None:
        return ()
    changes = {"--scale": {"x", "y", "z"} & set(map(cloud.resolve, request.scale or ()))}
    moves = {"--poses": request.poses is not None and request.sweeps is request.ahead is None}
    moves["--transform"] = request.transform not in (None, IDENTITY)
    flags = [flag for flag, given in (changes | ({} if cloud.crs == METRES else moves)).items() if given]
    stale = f"changes coordinates, so {cloud.crs.name} no longer describes them"
    return tuple(f"{cloud.source}: {flag} {stale}" for flag in flags)


def sample_stride(points: int) -> int:
    return points // 256 + 1


def degree_warnings(cloud: Cloud, voxel_size: Sequence[float], sampled: bool = False) -> list[str]:
    """Warn if x and y are in degrees while the voxel size seems to be in metres.

    `sampled` says that `cloud` already holds only every `sample_stride`-th point.
    """
    edge = min(voxel_size[:2])
    unit = cloud.crs.unit if cloud.crs else None
    if edge < _METRIC_EDGE or not (unit == "degree" if unit else _looks_like_degrees(cloud, sampled)):
        return []
    return [
        f"{cloud.source}: x and y {'are' if unit else 'seem to be'} in degrees, where a voxel of {edge:g} is "
        f"about {edge * _METRES_A_DEGREE / 1000:,.3g} km; reproject the cloud, or give sizes such as "
        f"{edge / _METRES_A_DEGREE:.1e},{edge / _METRES_A_DEGREE:.1e},{voxel_size[2]:g}"
    ]


def _looks_like_degrees(cloud: Cloud, sampled: bool) -> bool:
    """Whether x and y seem to be longitude and latitude.

    Such a cloud is far taller than it is wide, and lies off the origin but within 180 and 90 of it.
    """
    sample = cloud if sampled else cloud.take(np.arange(0, len(cloud), sample_stride(len(cloud))))
    if len(sample) and 1 <= abs(float(sample["x"][0]) - float(sample["x"][len(sample) // 3])) < np.inf:
        return False  # a quick answer for nearly every cloud in metres
    bounds = finite_bounds(sample["x"], sample["y"], sample["z"])
    if bounds is None:
        return False
    x, y, height = (high - low for low, high in zip(*bounds, strict=True))
    far = [max(abs(bounds[0][axis]), abs(bounds[1][axis])) for axis in (0, 1)]
    return 1 < max(far) <= 180 and min(far) <= 90 and min(x, y) > 0 and max(x, y) < min(1, height / 50)
