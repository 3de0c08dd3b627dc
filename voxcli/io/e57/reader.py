"""E57 through pye57: every scan, each moved by its pose."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import METRES, XYZ, Cloud, Sensors
from voxcli.errors import DataError, install_hint
from voxcli.io import crs
from voxcli.io.e57.limits import Fields, Limits, Scales, ScanHeader, extremes_of, is_full_scale
from voxcli.io.reading import Reading
from voxcli.io.registration import registered
from voxcli.io.source import STREAM_IT, Source, left_out, truncated
from voxcli.support.casting import cast
from voxcli.support.machine import require_memory
from voxcli.support.meanings import COLOUR, invalid_flags
from voxcli.support.motion import from_quaternion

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
        raise DataError(f"needs pye57, which did not load ({error}); {install_hint('e57')}") from None
    if not source.head.startswith(b"ASTM-E57"):
        raise DataError("does not start with ASTM-E57, so it is not an E57 file; check it, or give --format")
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
    """No chunk has points of two scans."""
    with _open(source) as file:
        scans = [
            _StoredScan(file, file.get_header(number), source.size, rows) for number in range(file.scan_count)
        ]
        scans = [scan for scan in scans if scan.points] or scans
        stated = _value(file.root, "coordinateMetadata")
        system = (crs.from_text(stated) if isinstance(stated, str) else None) or METRES
        if not scans:
            yield Cloud({axis: np.empty(0) for axis in XYZ}, default_features=XYZ, crs=system)
            return
        # A scan with no flag for a field has that field's values all valid.
        for flag, voided in invalid_flags({name: None for scan in scans for name in scan.empty}).items():
            for scan in scans:
                if set(voided) <= scan.empty.keys():
                    scan.empty.setdefault(flag, np.zeros(0, np.uint8))
        names = [name for name in scans[0].empty if all(name in scan.empty for scan in scans)]
        learnt = {} if reading.learnt is None else reading.learnt
        if (scales := learnt.get(source.name)) is None:
            scales = learnt[source.name] = Scales([scan.header(names) for scan in scans], names)
        partial = sorted({name for scan in scans for name in scan.empty} - set(names))
        notices = left_out(partial, "only some scans have {}, so they are left out") + scales.warnings
        features = (*XYZ, *(name for name in ("intensity", *COLOUR) if name in names))
        empties = [scales.applied(number, scan.empty) for number, scan in enumerate(scans)]
        types = {name: np.result_type(*(empty[name] for empty in empties)) for name in names}
        for number, scan in enumerate(scans):
            for block in scan.blocks(names):
                fields = {
                    name: one.astype(types[name], copy=False)
                    for name, one in scales.applied(number, block).items()
                }
                # With an index for each point, two scans from one position stay distinct.
                sensors = Sensors(
                    scan.pose[None, :, 3], np.zeros(len(fields["x"]), np.uint8) if scans[1:] else None
                )
                yield Cloud(fields, default_features=features, notices=notices, crs=system, sensors=sensors)


class _StoredScan:
    """Reads a scan and applies its pose. pye57's `read_scan` cuts colours to 8 bits and drops fields."""

    def __init__(self, file: Any, header: Any, file_size: int, rows: int | None) -> None:
        from pye57 import libe57

        self._file, self._header, self._rows, self.points = file, header, rows, header.point_count
        if self.points > 8 * file_size:
            raise truncated(self.points, file_size // 12)
        self._prototype = prototype = libe57.StructureNode(header.points.prototype())
        self._types = {
            name: own for name in header.point_fields if (own := _type(prototype[name])) is not None
        }
        self.pose, self._whole = _pose(header.node), list[Fields]()
        self.empty = self._fields(self._buffers(0))

    def header(self, names: list[str]) -> ScanHeader:
        def extremes() -> Fields:
            if self._rows is None:  # all is in memory anyway, so it need not be read twice
                self._whole = list(self.blocks(names))
            return extremes_of(self.blocks(names))

        node = self._header.node
        start = _number(node, "acquisitionStart/dateTimeValue") or 0
        return ScanHeader(self.empty, _limits(node, self._prototype), start, functools.cache(extremes))

    def blocks(self, names: list[str]) -> Iterator[Fields]:
        """The fields `names`, at least once. A flag that the scan lacks is 0."""
        for fields in self._whole or self._read():
            yield {
                name: fields[name] if name in fields else np.zeros(len(fields["x"]), np.uint8)
                for name in names
            }

    def _buffers(self, rows: int) -> Fields:
        require_memory(rows * 8 * (len(self._types) + 6), "a scan", STREAM_IT)
        return {name: np.empty(rows, "q" if own.kind != "f" else "d") for name, own in self._types.items()}

    def _read(self) -> Iterator[Fields]:
        from pye57 import libe57

        if not self.points:
            yield self.empty
            return
        rows = min(self._rows or self.points, self.points)
        arrays, buffers = self._buffers(rows), libe57.VectorSourceDestBuffer()
        for name, array in arrays.items():
            buffers.append(libe57.SourceDestBuffer(self._file.image_file, name, array, rows, True, True))
        with contextlib.closing(self._header.points.reader(buffers)) as reader:
            for start in range(0, self.points, rows):
                if (found := reader.read()) < (wanted := min(rows, self.points - start)):
                    raise truncated(self.points, start + found)
                is_reused = start + rows < self.points
                yield self._fields(
                    {name: one.copy() if is_reused else one[:wanted] for name, one in arrays.items()}
                )

    def _fields(self, arrays: Fields) -> Fields:
        fields = dict(zip(XYZ, _coordinates(arrays), strict=True))
        for name, values in arrays.items():
            what = f"is damaged: {name} is declared as"
            fields[_NAMES.get(name, name)] = cast(values, self._types[name], what, "export it again")
        return registered(fields, self.pose)


def _value(node: Any, path: str) -> Any:
    """The value at `path` below `node`, or None. Children are found by name, since their order is free."""
    for name in path.split("/"):
        if not hasattr(node, "isDefined") or not node.isDefined(name):
            return None
        node = node[name]
    if hasattr(node, "scaledValue"):
        return node.scaledValue()
    return node.value() if hasattr(node, "value") else None


def _number(node: Any, path: str) -> float | None:
    return value if isinstance(value := _value(node, path), (int, float)) else None


def _pose(scan: Any) -> NDArray[np.float64]:
    rotation = [_number(scan, f"pose/rotation/{part}") for part in "wxyz"]
    quaternion = np.array([1.0, 0, 0, 0] if set(rotation) == {None} else [one or 0.0 for one in rotation])
    translation = [_number(scan, f"pose/translation/{axis}") or 0.0 for axis in XYZ]
    if not (np.isfinite([*quaternion, *translation]).all() and quaternion.any()):
        raise DataError("has a scan whose pose is not finite, or whose rotation is all zero; export it again")
    return np.reshape(from_quaternion((quaternion / math.hypot(*quaternion)).tolist(), translation), (3, 4))


def _limits(scan: Any, prototype: Any) -> dict[str, Limits]:
    from pye57 import libe57

    found = {}
    for name in ("intensity", "colorRed", "colorGreen", "colorBlue"):
        parent = "intensityLimits" if name == "intensity" else "colorLimits"
        low, high = (_number(scan, f"{parent}/{name}{end}") for end in ("Minimum", "Maximum"))
        if high is None and name != "intensity" and prototype.isDefined(name):
            # A field's declared bounds may be those of its type or of its data, so they give the colour depth
            # only if the maximum is a power of two minus one.
            node = prototype[name]
            if isinstance(node, libe57.IntegerNode) and 255 <= node.maximum() <= 65535:
                high = node.maximum() if is_full_scale(node.maximum()) else None
        if high is not None and -np.inf < (low or 0) < high < np.inf:
            found[_NAMES.get(name, name)] = (low or 0, high)
    return found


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
