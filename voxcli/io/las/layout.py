"""Where a LAS header puts each field, and changing that without losing what laspy does not track."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import laspy

from voxcli.cloud import XYZ
from voxcli.errors import DataError
from voxcli.io import crs
from voxcli.support.meanings import is_measured

FIRST_WIDE_FORMAT = 6  # LAS 1.4's point formats, with more classes and returns and a finer scan angle
_WIDE_FORMATS = (6, 6, 7, 7, 9, 10)  # for each older one
_HAS_NO_DATA = 1  # among an extra dimension's options
_MOST_EXTRAS = 65_535 // 192  # their descriptions share one record


def places(point_format: Any) -> dict[str, tuple[str, int | None]]:
    """Each field's dimension, and its position there if the dimension holds several values."""
    found: dict[str, tuple[str, int | None]] = {axis: (axis.upper(), None) for axis in XYZ}
    for dimension in list(point_format.dimensions)[3:]:
        several = dimension.num_elements > 1
        for position in range(dimension.num_elements):
            name = f"{dimension.name}_{position}" if several else dimension.name
            while name in found:
                name += "_extra"
            found[name] = (dimension.name, position if several else None)
    return found


def _descriptions(header: Any) -> dict[str, Any]:
    return {
        one.format_name(): one for vlr in header.vlrs.get("ExtraBytesVlr") for one in vlr.extra_bytes_structs
    }


def no_data(header: Any) -> dict[str, Any]:
    """Each field's stored "no data" value. It is read as NaN, so that it cannot distort a mean unnoticed."""
    described = {
        name: one
        for name, one in _descriptions(header).items()
        if one.data_type and one.options & _HAS_NO_DATA
    }
    found = {}
    for name, (own, position) in places(header.point_format).items() if described else ():
        if own in described:
            dimension = header.point_format.dimension_by_name(own)
            stored = dimension.dtype.base
            # A double would round the other values of a 64-bit integer.
            if (
                dimension.scales is not None
                or stored.kind == "f"
                or (is_measured(name) and stored.itemsize < 8)
            ):
                found[name] = described[own].no_data[position or 0]
    return found


def extra_encodings(header: Any) -> dict[str, str]:
    """A string for each extra dimension that encodes its type, scales, offsets and "no data" value."""
    described = _descriptions(header)

    def encoding(dimension: Any) -> str:
        own = described.get(dimension.name)
        numbers = (dimension.scales, dimension.offsets, own.no_data if own and own.data_type else None)
        return repr([dimension.dtype, *(None if one is None else one.tolist() for one in numbers)])

    return {dimension.name: encoding(dimension) for dimension in header.point_format.extra_dimensions}


def lay_out(header: Any, format_id: int, without: Collection[str], added: Sequence[Any] = ()) -> None:
    """Set the header's point format, dropping the extra dimensions in `without` and appending `added`."""
    described = {name: one for name, one in _descriptions(header).items() if name not in without}
    point_format = laspy.PointFormat(format_id)
    point_format.dimensions += [
        one for one in header.point_format.extra_dimensions if one.name not in without
    ]
    for parameters in added:
        point_format.add_extra_dimension(parameters)
    if (extras := len(list(point_format.extra_dimensions))) > _MOST_EXTRAS:
        raise DataError(f"LAS holds {_MOST_EXTRAS} extra fields, and the cloud has {extras:,}; write .ply")
    needed = laspy.header.Version.from_str(
        laspy.point.dims.preferred_file_version_for_point_format(format_id)
    )
    same = format_id == header.point_format.id
    header.set_version_and_point_format(header.version if same else max(header.version, needed), point_format)
    # laspy writes the descriptions anew, and without their no_data.
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        vlr.extra_bytes_structs = [described.get(one.format_name(), one) for one in vlr.extra_bytes_structs]


def widen(header: Any) -> None:
    """Give the header the LAS 1.4 point format that has the fields of its older one."""
    lay_out(header, _WIDE_FORMATS[header.point_format.id], ())
    restate_keys(header)


def restate_keys(header: Any) -> None:
    """Point formats 6 to 10 want the reference system as WKT, and not as GeoTIFF keys."""
    records = crs.records_of(header)
    if wkt := crs.wkt_in(records) or crs.keys_as_wkt(records):
        state_system(header, wkt)


def drop_system(header: Any) -> None:
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [vlr for vlr in records if vlr.user_id not in ("LASF_Projection", "liblas")]


def state_system(header: Any, wkt: str) -> None:
    """Replace the header's reference system records with `wkt`."""
    drop_system(header)
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    header.global_encoding.wkt = True
