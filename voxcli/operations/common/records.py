"""Accounting for the points: why a result is empty, which input row went where, and the report's figures."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from voxcli.cloud import DEGREES, METRES, Cloud
from voxcli.grid import Bounds
from voxcli.io.georeference import crs_report
from voxcli.request import Request
from voxcli.steps import Selection
from voxcli.steps.implied import with_true_reference
from voxcli.support.arrays import Array, full
from voxcli.voxels import Record, explain_empty
from voxcli.warning import DataWarning, Warnings


def explain_if_empty(record: Record, bounds: Callable[[], Bounds | None]) -> tuple[Record, Warnings]:
    """If no point was kept, the record gets the bounds of those that the steps left, and a warning."""
    if record.kept:
        return record, ()
    record = record._replace(bounds=bounds())
    return record, (explain_empty(record),)


def system_of(source: Cloud, request: Request) -> tuple[str | None, Warnings]:
    """The definition of the reference system that `source` has after the steps, or else any warning."""
    source = with_true_reference(source, request)
    if source.crs is None or source.crs in (METRES, DEGREES):  # these two say no more than a unit
        return None, ()
    from voxcli.io.crs import definition

    if (defined := definition(source)) is not None:
        return defined, ()
    cause = "the result has no coordinate system, because no EPSG code describes the file's GeoTIFF keys"
    return None, (DataWarning("no-crs", cause, "save the cloud with its system as WKT", source.source),)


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
        **crs_report(with_true_reference(source, record.request)),
    }
