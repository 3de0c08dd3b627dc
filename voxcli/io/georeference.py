"""What a report says of a cloud's coordinate reference system, and the check for degrees."""

from __future__ import annotations

from typing import Any

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.grid import Bounds, Grid

_METRES_A_DEGREE = 111_000
_METRIC_EDGE = 0.005  # in degrees, over 500 m


def crs_report(cloud: Cloud) -> dict[str, Any]:
    return {"crs": cloud.crs.name if cloud.crs else None, "unit": cloud.crs.unit if cloud.crs else None}


def is_in_degrees(cloud: Cloud, bounds: Bounds) -> bool:
    unit = cloud.crs.unit if cloud.crs else None
    return unit == "degree" if unit else _look_like_degrees(bounds)


def require_size_in_its_unit(cloud: Cloud, grid: Grid, bounds: Bounds) -> None:
    """Refuses a voxel size that seems to be in metres, for a fitted grid on longitude and latitude."""
    edge, unit = min(grid.voxel_size[:2]), cloud.crs.unit if cloud.crs else None
    if edge >= _METRIC_EDGE and is_in_degrees(cloud, bounds):
        raise DataError(
            f"{cloud.source}: x and y {'are' if unit else 'seem to be'} in degrees, where a voxel of "
            f"{edge:g} is about {edge * _METRES_A_DEGREE / 1000:,.3g} km; reproject the cloud, or give "
            "sizes such as "
            f"{edge / _METRES_A_DEGREE:.1e},{edge / _METRES_A_DEGREE:.1e},{grid.voxel_size[2]:g}, or a "
            "--range if this size is meant"
        )


def _look_like_degrees(bounds: Bounds) -> bool:
    """Such a cloud is far taller than it is wide, and lies off the origin but within 180 and 90 of it."""
    (x0, y0, z0), (x1, y1, z1) = bounds
    if not (x1 > x0 and y1 > y0 and max(x1 - x0, y1 - y0) < min(1, (z1 - z0) / 50)):
        return False
    far = max(-x0, x1), max(-y0, y1)
    return 1 < max(far) <= 180 and min(far) <= 90
