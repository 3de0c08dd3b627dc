"""Accounting for the points: why a result is empty, which input row went where, and the report's figures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from voxcli.cloud import DEGREES, METRES, Cloud
from voxcli.grid import Bounds
from voxcli.io.georeference import crs_report, stale_crs_warnings
from voxcli.steps import Selection
from voxcli.support.arrays import Array, full
from voxcli.voxels import Record, explain_empty


def explain_if_empty(record: Record, bounds: Callable[[], Bounds | None]) -> tuple[Record, tuple[str, ...]]:
    """If no point was kept, the record gets the bounds of those that the steps left, and a warning."""
    if record.kept:
        return record, ()
    record = record._replace(bounds=bounds())
    return record, (explain_empty(record),)


def georeferenced(record: Record, source: Cloud) -> tuple[Record, tuple[str, ...]]:
    """The record with the coordinate reference system of `source`, and any warnings about that."""
    if source.crs is None or source.crs in (METRES, DEGREES):  # these two say no more than a unit
        return record, ()
    from voxcli.io.crs import definition

    if (defined := definition(source)) is None:
        return record, (
            f"{source.source}: the result has no coordinate system, because no EPSG code describes the "
            "file's GeoTIFF keys; save the cloud with its system as WKT",
        )
    if stale := stale_crs_warnings(source, record.request):
        return record, tuple(f"{warning}, and the result has no coordinate system" for warning in stale)
    return record._replace(crs=defined), ()


def for_input_rows(point_to_voxel: Array, chosen: Selection) -> Array:
    """From a point map of the chosen points to one of the input's."""
    if chosen.rows is None:
        return point_to_voxel
    whole = full(point_to_voxel, (chosen.points,), -1, np.int32)
    whole[chosen.rows] = point_to_voxel
    return whole


def record_facts(record: Record, source: Cloud, voxels: int, most_points: int) -> dict[str, Any]:
    """The part of the report that voxelizing and downsampling share."""
    return {
        "dtype": record.lattice.dtype,
        "grid": record.grid_meta(),
        "fields": list(record.fields),
        "points": record.points,
        "points_kept": record.kept,
        "dropped": record.causes(),
        "voxels": voxels,
        "most_points_in_a_voxel": most_points,
        **crs_report(source),
    }
