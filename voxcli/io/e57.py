"""E57 through pye57: every scan, each moved by its pose."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, Crs, concatenate
from voxcli.errors import DataError
from voxcli.io import Reading
from voxcli.io.source import Source, truncated
from voxcli.support.machine import require_memory
from voxcli.support.meanings import COLOUR

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_INVALID = ("cartesianInvalidState", "sphericalInvalidState")
_NAMES = {
    "colorRed": "red",
    "colorGreen": "green",
    "colorBlue": "blue",
    "timeStamp": "timestamp",
    "nor:normalX": "nx",
    "nor:normalY": "ny",
    "nor:normalZ": "nz",
}


@contextlib.contextmanager
def _open(source: Source) -> Iterator[Any]:
    try:
        import pye57
    except ImportError as error:
        raise DataError(f"needs pye57, which did not load ({error}); pip install 'voxcli[e57]'") from None
    if not source.head.startswith(b"ASTM-E57"):
        raise DataError("does not start with ASTM-E57, so it is no E57 file; check it, or give --format")
    if source.size < (size := int.from_bytes(source.head[16:24], "little")):
        raise truncated(size, source.size, "bytes")
    try:
        with pye57.E57(source.file.name) as file:
            yield file
    except pye57.libe57.E57Exception as error:
        raise DataError(
            f"is damaged ({str(error).strip().splitlines()[0]}); copy or export it again"
        ) from None


def count(source: Source, reading: Reading) -> int:
    with _open(source) as file:
        return sum(file.get_header(scan).point_count for scan in range(file.scan_count))


def widths(source: Source, reading: Reading) -> list[int]:
    with _open(source) as file:
        fields = [len(file.get_header(scan).point_fields) for scan in range(file.scan_count)]
    return [8] * (max(fields, default=0) + 3)


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    with _open(source) as file:
        scans = [_scan(file, file.get_header(number), source.size) for number in range(file.scan_count)]
    scans = scans or [{axis: np.empty(0) for axis in XYZ}]
    names = [name for name in scans[0] if all(name in scan for scan in scans)]
    partial = sorted({name for scan in scans for name in scan} - set(names))
    warnings = (f"only some scans have {', '.join(partial)}, so they are left out",) if partial else ()
    features = (*XYZ, *(name for name in ("intensity", *COLOUR) if name in names))
    units = Crs("E57", "metre")  # the standard allows no other
    yield concatenate(
        [
            Cloud(
                {name: scan[name] for name in names}, default_features=features, warnings=warnings, crs=units
            )
            for scan in scans
        ]
    )


def _scan(file: Any, header: Any, file_size: int) -> dict[str, NDArray[Any]]:
    """pye57's own `read_scan` narrows colours to 8 bits and drops fields, so the buffers are made here."""
    from pye57 import libe57

    points = header.point_count
    if points > 8 * file_size:
        raise truncated(points, file_size // 12)
    prototype = libe57.StructureNode(header.points.prototype())
    types = {name: stored for name in header.point_fields if (stored := _type(prototype[name])) is not None}
    require_memory(points * 8 * (len(types) + 6), "a scan", "export it as LAS or PLY, which can be streamed")
    buffers = libe57.VectorSourceDestBuffer()
    arrays = {name: np.empty(points, "q" if stored.kind != "f" else "d") for name, stored in types.items()}
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, array, points, True, True))
    if points:
        reader = header.points.reader(buffers)
        found = reader.read()
        reader.close()
        if found < points:
            raise truncated(points, found)
    xyz = _coordinates(arrays)
    if header.has_pose():
        xyz = np.einsum("ij,jn->in", header.rotation_matrix, xyz) + np.reshape(header.translation, (3, 1))
    others = {_NAMES.get(name, name): values.astype(types[name]) for name, values in arrays.items()}
    return {**dict(zip(XYZ, xyz, strict=True)), **others}


def _type(node: Any) -> np.dtype[Any] | None:
    from pye57 import libe57

    if isinstance(node, libe57.IntegerNode):
        low, high = node.minimum(), node.maximum()
        return np.min_scalar_type(high) if low >= 0 else np.min_scalar_type(min(low, -high - 1))
    if isinstance(node, libe57.FloatNode):
        return np.dtype(np.float32 if node.precision() == libe57.E57_SINGLE else np.float64)
    return np.dtype(np.float64) if isinstance(node, libe57.ScaledIntegerNode) else None


def _coordinates(arrays: dict[str, NDArray[Any]]) -> NDArray[np.float64]:
    """Takes the scanner's `[3, N]` coordinates out of `arrays`. Those marked invalid become NaN."""
    own = {name: arrays.pop(name) for name in (*_CARTESIAN, *_SPHERICAL, *_INVALID) if name in arrays}
    if cartesian := set(_CARTESIAN) <= set(own):
        xyz = np.array([own[name] for name in _CARTESIAN], np.float64)
    elif set(_SPHERICAL) <= set(own):
        distance, azimuth, elevation = (own[name] for name in _SPHERICAL)
        flat = distance * np.cos(elevation)
        xyz = np.array([flat * np.cos(azimuth), flat * np.sin(azimuth), distance * np.sin(elevation)])
    else:
        raise DataError("has a scan with no coordinates; export it with all three")
    if (state := own.get(_INVALID[not cartesian])) is not None:
        xyz[:, state != 0] = np.nan
    return xyz
