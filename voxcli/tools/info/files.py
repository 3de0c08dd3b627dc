"""What one file holds, whether it is a cloud or anything that voxcli writes."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from voxcli.errors import DataError
from voxcli.io.formats import RASTERS, VOLUMES, suffix_of
from voxcli.io.labels import LabelFile
from voxcli.io.npz import is_result
from voxcli.io.source import unreadable
from voxcli.operations.occupancy.files import is_occupancy
from voxcli.options.table import given_flags
from voxcli.results import open_result
from voxcli.sources.folders import SIDE_FILES
from voxcli.support.npy_files import mapped_array
from voxcli.tools.info.clouds import cloud_facts
from voxcli.tools.info.ranges import extent_facts, joint_range, range_of
from voxcli.tools.info.robot_maps import nav2_facts, octomap_facts
from voxcli.tools.info.volumes import volume_facts
from voxcli.voxels import Voxels
from voxcli.warning import UsageWarning

Describer = Callable[[str], dict[str, Any]]


def file_facts(path: str, flags: dict[str, Any], with_spacing: bool = True) -> dict[str, Any]:
    if (describe := describer_of(path, bool(flags["format"] or flags["columns"]))) is None:
        return cloud_facts([path], flags, with_spacing)
    try:
        facts = {"file": path, "warnings": [], **describe(path)}
    except OSError as error:
        raise unreadable(path, error) from error
    if given := given_flags(flags, flags.keys()):
        cause = f"{given} is not used: {path} holds no points to read"
        facts["warnings"].append(UsageWarning("unused-options", cause))
    return facts


def describer_of(path: str, is_said_to_be_a_cloud: bool = False) -> Describer | None:
    """None for a cloud, and for a file that is nothing known."""
    if not os.path.isfile(path):
        return None
    if is_result(path):
        return _result_facts
    if is_said_to_be_a_cloud:
        return None
    if is_occupancy(path):
        return _result_facts
    if path.endswith(SIDE_FILES):
        return _side_file_facts
    by_suffix: dict[str, Describer] = {
        "bt": octomap_facts,
        **dict.fromkeys(("yaml", "yml", "pgm"), nav2_facts),
        **dict.fromkeys(RASTERS, _raster_facts),
        **dict.fromkeys(VOLUMES, volume_facts),
    }
    return by_suffix.get(suffix_of(path))


def _result_facts(path: str) -> dict[str, Any]:
    result = open_result(path)
    arrays = result.arrays()
    if isinstance(result, Voxels):
        kind = {"format": "voxels", "voxels": len(result), **extent_facts(_space_of(result))}
        columns = dict(zip(result.record.fields, result.features.T, strict=True))
    else:
        kind = {"format": "occupancy", "layout": "voxcli", **result.totals()}
        kind, columns = kind | extent_facts(np.reshape(result.lattice.box(), (2, 3)).tolist()), {}
    columns |= {name: arrays[name] for name in ("counts", "labels") if name in arrays and name not in columns}
    return {
        **kind,
        **result.meta,
        "types": {name: values.dtype.name for name, values in columns.items()},
        "ranges": {name: range_of(values) for name, values in columns.items()},
        "arrays": {name: {"type": one.dtype.name, "shape": list(one.shape)} for name, one in arrays.items()},
        "warnings": list(result.notices),
    }


def _space_of(result: Voxels) -> list[list[float]] | None:
    """The box around its voxels, or around their centres if they are wedges."""
    if not len(result):
        return None
    centres, record = result.centers(), result.record
    half = np.multiply(record.lattice.size, 0.5 if record.request.coordinates == "cartesian" else 0)
    return [(centres.min(axis=0) - half).tolist(), (centres.max(axis=0) + half).tolist()]


def _side_file_facts(path: str) -> dict[str, Any]:
    """Of one value for each point: its label, its voxel or its row in the input."""
    if suffix_of(path) == "npy":
        name, values = path.split(".")[-2], mapped_array(path)
    else:
        name, values = "label", LabelFile(path).whole()
    if values.dtype.kind not in "fiu":
        raise DataError(f"{path}: holds {values.dtype}, and no numbers; make it again")
    return {
        "format": name,
        "points": len(values),
        "types": {name: values.dtype.name},
        "ranges": {name: range_of(values)},
    }


def _raster_facts(path: str) -> dict[str, Any]:
    from voxcli.io.crs import from_text
    from voxcli.io.geotiff import opened, rasterio

    try:
        with opened(path) as raster:
            names = [
                name or f"band{band}" for band, name in zip(raster.indexes, raster.descriptions, strict=True)
            ]
            ranges = [
                joint_range(
                    range_of(raster.read(band, window=window, masked=True).compressed())
                    for _, window in raster.block_windows(band)
                )
                for band in raster.indexes
            ]
            system = from_text(raster.crs.to_wkt()) if raster.crs else None
            return {
                "format": "raster",
                "pixels": [raster.width, raster.height],
                "pixel_size": list(raster.res),
                **extent_facts(np.sort(np.reshape(raster.bounds, (2, 2)), axis=0).tolist()),
                "crs": system and system.name,
                "unit": system and system.unit,
                "types": dict(zip(names, raster.dtypes, strict=True)),
                "ranges": dict(zip(names, ranges, strict=True)),
            }
    except rasterio.errors.RasterioError:
        raise DataError(f"{path}: is damaged or no GeoTIFF; make or copy it again") from None
