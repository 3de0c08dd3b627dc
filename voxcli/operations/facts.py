"""What a result and its report say about the input."""

from __future__ import annotations

from typing import Any

from voxcli.aggregation.task import Aggregated
from voxcli.cloud import DEGREES, METRES, Cloud
from voxcli.io.georeference import crs_report
from voxcli.request import Request
from voxcli.steps.implied import with_true_reference
from voxcli.voxels import Record
from voxcli.warning import DataWarning, Warnings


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


def counts_and_grid(record: Record) -> dict[str, Any]:
    return {
        "dtype": record.lattice.dtype,
        "grid": record.grid_meta(),
        "fields": list(record.fields),
        "points": record.points,
        "points_kept": record.kept,
        "dropped": record.causes(),
    }


def record_facts(done: Aggregated) -> dict[str, Any]:
    """The part of the report that voxelizing and downsampling share."""
    record = done.record
    return {
        **counts_and_grid(record),
        "voxels": done.voxels,
        "most_points_in_a_voxel": done.most_points() if done.voxels else 0,
        **crs_report(with_true_reference(done.source, record.request)),
    }
