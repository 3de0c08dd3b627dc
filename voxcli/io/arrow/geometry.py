"""The geometry of GeoParquet and GeoArrow: its points in well-known binary, and its reference system."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Crs

OWN_KEY = b"crs"  # in the metadata of a table that has columns x, y and z
_USUAL_NAMES = ("geometry", "geom", "wkb", "wkb_geometry")
_DEFAULT_SYSTEM = "OGC:CRS84"  # GeoParquet's, for a column that states none

# For each type code of a point: whether it has z, whether it has m, and whether an SRID comes first. ISO
# counts in thousands, and PostGIS and GDAL set high bits.
_POINT_TYPES = {
    **{1 + 1000 * z + 2000 * m: (z, m, 0) for z in (0, 1) for m in (0, 1)},
    **{1 | z << 31 | m << 30 | srid << 29: (z, m, srid) for z in (0, 1) for m in (0, 1) for srid in (0, 1)},
}


class Geometry(NamedTuple):
    column: str | None = None
    system: str | None = None  # in any form that PROJ reads


def geometry_of(schema: Any, file_metadata: Any, parquet_columns: Iterable[Any] = ()) -> Geometry:
    with contextlib.suppress(KeyError, TypeError, ValueError, AttributeError):
        stated = json.loads(file_metadata[b"geo"])
        column = stated["primary_column"]
        if column in schema.names:  # a table keeps its metadata when columns are dropped
            return Geometry(column, _as_text(stated["columns"][column].get("crs", _DEFAULT_SYSTEM)))
    for column in parquet_columns:
        if (described := json.loads(column.logical_type.to_json()))["Type"] in ("Geometry", "Geography"):
            return Geometry(column.name, _of_parquet(described.get("crs") or _DEFAULT_SYSTEM, file_metadata))
    for field in schema:
        if (field.metadata or {}).get(b"ARROW:extension:name", b"").startswith((b"geoarrow.", b"ogc.wkb")):
            with contextlib.suppress(KeyError, TypeError, ValueError):
                stated = json.loads(field.metadata[b"ARROW:extension:metadata"])
                return Geometry(field.name, _as_text(stated["crs"]))
            return Geometry(field.name)
    column = next((name for name in schema.names if name.lower() in _USUAL_NAMES), None)
    return Geometry(column, (schema.metadata or {}).get(OWN_KEY, b"").decode(errors="replace") or None)


def _of_parquet(system: str, file_metadata: Any) -> str | None:
    """From the forms in which Parquet's own geometry types state a system."""
    form, _, value = system.partition(":")
    if form == "projjson":
        return (file_metadata or {}).get(value.encode(), system.encode()).decode(errors="replace")
    return system if form != "srid" else None if value == "0" else f"EPSG:{value}"


def geo_metadata(column: str, system: str) -> str | None:
    """GeoParquet's description of a column of points. None if PROJ does not understand the system."""
    import pyproj

    try:
        described = {
            "encoding": "WKB",
            "geometry_types": ["Point Z"],
            "crs": pyproj.CRS(system).to_json_dict(),
        }
    except pyproj.exceptions.CRSError:
        return None
    return json.dumps({"version": "1.1.0", "primary_column": column, "columns": {column: described}})


def as_wkb(x: NDArray[Any], y: NDArray[Any], z: NDArray[Any]) -> NDArray[Any]:
    """A record for each point, in little-endian well-known binary."""
    points = np.empty(len(x), [("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8"), ("z", "<f8")])
    points["order"], points["type"], points["x"], points["y"], points["z"] = 1, 1001, x, y, z
    return points


def _as_text(system: Any) -> str | None:
    return system if isinstance(system, str | None) else json.dumps(system)


@functools.lru_cache(maxsize=8)  # every chunk asks
def crs_of(system: str) -> Crs | None:
    """None if PROJ does not understand it."""
    import pyproj

    from voxcli.io.crs import from_text

    for dialect in ("WKT1_GDAL", "WKT2_2019"):  # LAS asks for the first
        with contextlib.suppress(pyproj.exceptions.CRSError):
            if wkt := pyproj.CRS(system).to_wkt(dialect):
                return from_text(wkt)
    return None


def wkb_points(array: Any, present: NDArray[np.bool_]) -> NDArray[np.float64] | None:
    """A row of x, y, and any z and m, for each value of an Arrow array of `large_binary`.

    None unless all that are `present` are points of the same dimensions. With an m but no z, z is NaN.
    """
    if not present.any():
        return np.empty((len(array), 0))
    ends = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, 8 * array.offset)
    rows, sizes = np.flatnonzero(present), np.diff(ends)[present]
    if sizes.min() < 21:
        return None
    data, starts = np.frombuffer(array.buffers()[2], np.uint8), ends[rows]
    heads = np.lib.stride_tricks.sliding_window_view(data, 5)[starts]
    codes = heads[:, 1:].copy().view("<u4")[:, 0]
    forms = np.where(heads[:, 0] == 0, codes.byteswap(), codes).astype(np.int64) << 8 | heads[:, 0]
    points = None
    for form in np.unique(forms).tolist():
        if form >> 8 not in _POINT_TYPES or form & 255 > 1:
            return None
        (z, m, srid), chosen = _POINT_TYPES[form >> 8], forms == form
        skipped, size, width = 5 + 4 * srid, 8 * (2 + z + m), 4 if m else 2 + z
        points = np.full((len(array), width), np.nan) if points is None else points
        if points.shape[1] != width or (sizes[chosen] != skipped + size).any():
            return None
        stored = np.lib.stride_tricks.sliding_window_view(data, size)[starts[chosen] + skipped]
        points[np.ix_(rows[chosen], [0, 1, *[2] * z, *[3] * m])] = stored.view("<f8" if form & 1 else ">f8")
    return points
