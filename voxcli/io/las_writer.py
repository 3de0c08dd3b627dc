"""Writing LAS and LAZ: under the input's own header if it had one, else as LAS 1.4."""

from __future__ import annotations

import copy
import datetime
import math
from typing import Any, BinaryIO

import laspy
import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.io.colour import channels, rescale, white
from voxcli.io.formats import Chunks
from voxcli.io.las import LasFields, no_data, places
from voxcli.io.writing import first, holds
from voxcli.support.meanings import COLOUR, meaning

_MIN_AND_MAX = 0b110
_REACH = 2**31 - 2
_NO_DATE = datetime.date(1970, 1, 1)  # today's would make the bytes differ from run to run


def write_compressed(file: BinaryIO, count: int, chunks: Chunks) -> list[str]:
    return write(file, count, chunks, compressed=True)


def write(file: BinaryIO, count: int, chunks: Chunks, compressed: bool = False) -> list[str]:
    empty, warnings = first(chunks), list[str]()
    header = _new_header(empty) if empty.header is None else _copied_header(empty.header)
    packed = isinstance(empty.fields, LasFields)
    if not packed:
        _fit_scales(header, chunks, empty.header is None, warnings)
        targets = _targets(header, empty, chunks, warnings)
        full = white(chunks()) if empty.header is None and channels(empty) else None
    # laspy's minimum and maximum of an extra dimension depend on the chunks, so none are stated.
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for description in vlr.extra_bytes_structs:
            if description.data_type:  # untyped bytes keep their number in `options`
                description.options &= ~_MIN_AND_MAX
    with laspy.LasWriter(file, header, do_compress=compressed, closefd=False) as writer:
        for chunk in chunks():
            if isinstance(chunk.fields, LasFields):
                points = laspy.PackedPointRecord(
                    np.ascontiguousarray(chunk.fields.records), header.point_format
                )
            else:
                points = _pack(chunk, header, targets, full)
            writer.write_points(points)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
    return warnings


def _new_header(cloud: Cloud) -> Any:
    header = laspy.LasHeader(version="1.4", point_format=7 if channels(cloud) else 6)
    header.creation_date, header.generating_software = _NO_DATE, "voxcli"
    header.global_encoding.wkt = True
    return header


def _copied_header(original: Any) -> Any:
    header = copy.deepcopy(original)
    header.creation_date = header.creation_date or _NO_DATE
    if header.version.minor == 0:  # laspy does not write 1.0, whose points are those of 1.1
        header.version = laspy.header.Version(1, 1)
    # Indexes describe the input's order of points.
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [vlr for vlr in records if vlr.user_id not in ("copc", "LAStools", "laszip encoded")]
    # laspy counts the padding after the keys as a key, and GDAL then rejects them all.
    for directory in header.vlrs.get("GeoKeyDirectoryVlr"):
        directory.geo_keys = [key for key in directory.geo_keys if key.id]
        directory.geo_keys_header.number_of_keys = len(directory.geo_keys)
    return header


def _fit_scales(header: Any, chunks: Chunks, new: bool, warnings: list[str]) -> None:
    low, high = np.full(3, np.inf), np.full(3, -np.inf)
    for chunk in chunks():
        low = np.minimum(low, [chunk[axis].min() if len(chunk) else np.inf for axis in XYZ])
        high = np.maximum(high, [chunk[axis].max() if len(chunk) else -np.inf for axis in XYZ])
    if (low > high).all():
        return
    if not np.isfinite([low, high]).all():
        raise DataError("LAS cannot hold NaN or infinite coordinates; write .ply or .pcd")
    if not new and (np.abs([low, high] - header.offsets) <= _REACH * header.scales).all():
        return
    header.offsets = np.rint((low + high) / 2)
    reach = np.abs([low, high] - header.offsets).max(axis=0)
    # Seven digits across the cloud, and no coarser than a ten-thousandth unless int32 forces that.
    wanted = [10.0 ** min(-4, math.floor(math.log10(max(extent, 0.01))) - 7) for extent in high - low]
    needed = [10.0 ** math.ceil(math.log10(max(one, 0.01) / _REACH)) for one in reach]
    header.scales = np.maximum(wanted if new else header.scales, needed)
    if not new or max(needed) > 1e-4:
        warnings.append(
            f"to fit LAS's integers, coordinates have new offsets and steps of {max(header.scales):g}"
        )


def _targets(header: Any, empty: Cloud, chunks: Chunks, warnings: list[str]) -> list[tuple[str, str]]:
    """Each field's name in the file. One that no dimension holds exactly becomes an extra dimension."""
    known = places(header.point_format)
    targets: dict[str, str] = {}
    rounded = []  # viewers show only the standard intensity
    for name in sorted(
        set(empty.names) - set(XYZ), key=lambda name: (name not in known, empty.names.index(name))
    ):
        usual = name if name in known else meaning(name)
        if usual in known and usual not in (*XYZ, *targets.values()):
            dimension = header.point_format.dimension_by_name(known[usual][0])
            coloured = name in channels(empty) and empty.header is None
            if coloured or not dimension.is_standard or all(_fits(dimension, c[name]) for c in chunks()):
                targets[name] = usual
                continue
        own = (f"original_{name}" if usual in known else name).encode("ascii", "replace").decode()[:30]
        while own in (*known, *targets.values(), "X", "Y", "Z"):
            own = f"{own[:26]}_{len(targets)}"
        if own != name:
            warnings.append(
                f"LAS cannot hold the field {name} as it is; it is kept as the extra dimension {own}"
            )
        dtype = empty[name].dtype
        header.add_extra_dim(laspy.ExtraBytesParams(own, "f4" if dtype == "f2" else dtype))
        targets[name] = own
        if usual == "intensity" and "intensity" not in targets.values() and _counts(chunks, name):
            rounded = [(name, usual)]
    return [*targets.items(), *rounded]


def _counts(chunks: Chunks, name: str) -> bool:
    """Whether a field is on LAS's scale of intensities, as their means are, and not from 0 to 1."""
    ends = np.array([(chunk[name].min(initial=0), chunk[name].max(initial=0)) for chunk in chunks()])
    return bool(ends.min() >= 0 and 1 < ends.max() <= 65535)


def _fits(dimension: Any, values: Any) -> bool:
    if dimension.name == "gps_time":
        return holds("f8", values)
    return holds("i8", values) and bool(((values >= dimension.min) & (values <= dimension.max)).all())


def _pack(chunk: Cloud, header: Any, targets: list[tuple[str, str]], full: int | None) -> Any:
    points = laspy.ScaleAwarePointRecord.zeros(len(chunk), header=header)
    if not len(chunk):
        return points
    for axis, scale, offset in zip(XYZ, header.scales, header.offsets, strict=True):
        points.array[axis.upper()] = np.rint((chunk[axis].astype(np.float64) - offset) / scale)
    if chunk.header is None:
        points["return_number"] = points["number_of_returns"] = np.ones(len(chunk), np.uint8)
    known, blanks = places(header.point_format), no_data(header)
    for name, target in targets:
        values = rescale(chunk[name], full, np.uint16) if full and target in COLOUR else chunk[name]
        own, position = known[target]
        dimension = header.point_format.dimension_by_name(own)
        if dimension.is_standard:
            rounded = np.rint(values) if own == "intensity" and values.dtype.kind == "f" else values
            points[own] = rounded.astype(dimension.dtype or np.uint8)
            continue
        if dimension.scales is not None:
            values = (values - dimension.offsets[position or 0]) / dimension.scales[position or 0]
        if (blank := blanks.get(target)) is not None:
            values = np.where(np.isnan(values), blank, values)
        column = points.array[own] if position is None else points.array[own][:, position]
        column[:] = np.rint(values) if column.dtype.kind != "f" and values.dtype.kind == "f" else values
    return points
