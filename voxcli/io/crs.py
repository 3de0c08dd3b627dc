"""Reading and comparing coordinate reference systems, given as WKT, GeoTIFF keys or an EPSG code."""

from __future__ import annotations

import contextlib
import functools
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from voxcli.cloud import METRES, Cloud, Crs, WktCrs
from voxcli.errors import DataError

WKT, GEO_KEYS, GEO_DOUBLES = 2112, 34735, 34736  # record ids

_MODEL, _GEOGRAPHIC, _PROJECTED, _LINEAR_UNIT = 1024, 2048, 3072, 3076  # GeoTIFF keys
_GEOCENTRIC_UNIT, _VERTICAL, _VERTICAL_UNIT = 2052, 4096, 4099
_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL = 2, 3
_USER_DEFINED = 32767
_UNIT_CODES = {9001: "metre", 9002: "foot", 9003: "US survey foot"}
_UNIT_LENGTHS = {1.0: "metre", 0.3048: "foot", 0.3048006: "US survey foot"}
_UTM_CODES = (range(32601, 32661), range(32701, 32761), range(26901, 26924), range(25828, 25839))
_PLANAR = ("PROJCS", "PROJCRS", "PROJECTEDCRS", "LOCAL_CS", "GEOCCS", "ENGCRS", "ENGINEERINGCRS")
_ANGULAR = ("GEOGCS", "GEOGCRS", "GEOGRAPHICCRS")
_GEODETIC = ("GEODCRS", "GEODETICCRS")  # angular or geocentric, as its CS says


def records_of(header: Any) -> dict[int, bytes]:
    stored = [vlr for vlr in (*header.vlrs, *(header.evlrs or ())) if vlr.user_id == "LASF_Projection"]
    return {vlr.record_id: bytes(vlr.record_data_bytes()) for vlr in stored}


def from_records(records: Mapping[int, bytes]) -> Crs | None:
    return _from_wkt(wkt_in(records)) or _from_keys(_keys(records))


def from_text(text: str) -> Crs | None:
    """Parse a coordinate reference system. E57 asks for WKT, but many writers give an EPSG code."""
    code = re.fullmatch(r"EPSG\s*:\s*([0-9]{4,6}(?:\+[0-9]{4,6})?)", text := text.strip(), re.I)
    wkt = _wkt_of_code(code[1]) if code else text
    return None if (found := _from_wkt(wkt)) is None else defined_as(found, wkt)


def defined_as(system: Crs, definition: str) -> WktCrs:
    defined = WktCrs(*system)
    defined.wkt = definition
    return defined


def keys_as_wkt(records: Mapping[int, bytes]) -> str:
    """Convert GeoTIFF keys to WKT. Returns "" unless their EPSG codes describe them completely."""
    keys = _keys(records)
    wkt = _wkt_of_code(codes) if (codes := _codes_of(keys)) else ""
    if (system := _from_wkt(wkt)) is None:
        return ""
    # Where WKT has no vertical system, heights are taken to be in the unit of x and y.
    return wkt if _components("", keys)[2] in (None, _components(wkt, {})[2] or system.unit) else ""


def definition(cloud: Cloud) -> str | None:
    """The cloud's system as WKT, or as EPSG codes where the file has those. None if neither describes it."""
    if isinstance(cloud.crs, WktCrs):
        return cloud.crs.wkt
    return definition_in({} if cloud.header is None or cloud.crs is None else records_of(cloud.header))


def definition_in(records: Mapping[int, bytes]) -> str | None:
    if _from_wkt(wkt := wkt_in(records)):
        return wkt
    return f"EPSG:{codes}" if (codes := _codes_of(_keys(records))) else None


def _codes_of(keys: Mapping[int, Any]) -> str | None:
    """As in "26917", or with a vertical system "26917+6360"."""
    if (code := _horizontal_code(keys)) is None:
        return None
    stated, of_code = _from_keys(keys), _from_wkt(_wkt_of_code(str(code)))
    # A file may put a system in other units than its code has.
    if not (stated and of_code and stated.unit in (None, of_code.unit)):
        return None
    vertical = _vertical_code(_code(keys, _VERTICAL), _code(keys, _VERTICAL_UNIT))
    return f"{code}+{vertical}" if vertical and _wkt_of_code(f"{code}+{vertical}") else str(code)


@functools.lru_cache(maxsize=16)
def _vertical_code(stated: int | None, unit: int | None) -> int | None:
    """The EPSG code of the heights that two GeoTIFF keys describe.

    Files often pair the code of a system in metres with a key for feet, and older ones give the datum's code.
    """
    if stated is None:
        return None
    import pyproj

    datum, direction = None, "up"
    with contextlib.suppress(pyproj.exceptions.CRSError):
        datum = pyproj.crs.Datum.from_epsg(stated)
    with contextlib.suppress(pyproj.exceptions.CRSError):
        if (system := pyproj.CRS.from_epsg(stated)).is_vertical:
            if unit is None or system.axis_info[0].unit_code == str(unit):
                return stated
            datum, direction = system.datum, system.axis_info[0].direction
    if datum is None:
        return None
    for listed in pyproj.database.query_crs_info("EPSG", pyproj.enums.PJType.VERTICAL_CRS):
        (axis,) = (other := pyproj.CRS.from_epsg(listed.code)).axis_info
        if other.datum == datum and (axis.direction, axis.unit_code) == (direction, str(unit or 9001)):
            return int(listed.code)
    return None


def _wkt_of_code(code: str) -> str:
    """The WKT of an EPSG code, or "". WKT1, which LAS 1.4 asks for, is preferred to WKT2."""
    import pyproj

    for dialect in ("WKT1_GDAL", "WKT2_2019"):
        with contextlib.suppress(pyproj.exceptions.CRSError):
            if wkt := pyproj.CRS(f"EPSG:{code}").to_wkt(dialect):
                return wkt
    return ""


def wkt_in(records: Mapping[int, bytes]) -> str:
    return records.get(WKT, b"").decode(errors="replace").strip("\0 '\n")


def _keys(records: Mapping[int, bytes]) -> dict[int, Any]:
    """The numeric GeoTIFF keys, by id. Text keys hold only names, and are skipped."""
    directory, doubles = records.get(GEO_KEYS, b""), records.get(GEO_DOUBLES, b"")
    return {
        key: doubles[8 * value : 8 * (value + count)] if location else value
        for key, location, count, value in struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8])
        if key and location in (0, GEO_DOUBLES)
    }


def _from_wkt(wkt: str) -> Crs | None:
    path: list[str] = []
    name = None
    cartesian = re.search(r"\bCS\s*\[\s*cartesian", wkt, re.I)
    planar, angular = (_PLANAR + _GEODETIC, _ANGULAR) if cartesian else (_PLANAR, _ANGULAR + _GEODETIC)
    for match in re.finditer(r'\b(\w+)\s*\[\s*(?:"([^"]*)"\s*(?:,\s*(\d+\.?\d*))?)?|"[^"]*"|\]', wkt):
        if match[0] == "]":
            del path[-1:]
        elif match[1]:
            node = match[1].upper()
            if name is None and node in angular:
                return Crs(match[2] or "unnamed", "degree")
            if name is None and node in planar:
                name = match[2] or "unnamed"
            # Units further down belong to the datum or to the projection's parameters.
            owner = [parent for parent in path[-2:] if parent != "AXIS"][-1:]
            if node in ("UNIT", "LENGTHUNIT") and owner and owner[0] in planar:
                return Crs(str(name), _UNIT_LENGTHS.get(round(float(match[3] or 0), 7), match[2]))
            path.append(node)
    return None if name is None else Crs(name, None)


def _code(keys: Mapping[int, Any], key: int) -> int | None:
    code = keys.get(key)
    return code if isinstance(code, int) and 0 < code < _USER_DEFINED else None


def _is_projected(keys: Mapping[int, Any]) -> bool:
    if keys.get(_MODEL) in (_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL):
        return False
    return _GEOGRAPHIC not in keys or bool(keys.keys() & {_MODEL, _PROJECTED})


def _horizontal_code(keys: Mapping[int, Any]) -> int | None:
    return _code(keys, _PROJECTED if _is_projected(keys) else _GEOGRAPHIC)


def _from_keys(keys: Mapping[int, Any]) -> Crs | None:
    if not keys:
        return None
    code = _horizontal_code(keys)
    name = f"EPSG:{code}" if code else "a user-defined system"
    if keys.get(_MODEL) == _GEOCENTRIC_MODEL:
        return Crs(name, _UNIT_CODES.get(keys.get(_GEOCENTRIC_UNIT, 9001)))
    usual = "metre" if any(code in codes for codes in _UTM_CODES) else None
    return Crs(name, _UNIT_CODES.get(keys.get(_LINEAR_UNIT, 0), usual) if _is_projected(keys) else "degree")


def check_same(clouds: Sequence[Cloud]) -> None:
    """Raise an error if the clouds are in different coordinate reference systems.

    Definitions are compared, since names differ between dialects and many systems are called "unknown".
    """
    distinct: list[tuple[Cloud, Any]] = []
    for cloud in clouds:
        assert cloud.crs is not None
        definition: Any = (cloud.crs.wkt, {}) if isinstance(cloud.crs, WktCrs) else cloud.crs
        if cloud.format in ("las", "laz"):
            definition = wkt_in(records := records_of(cloud.header)), _keys(records)
        if any(definition == earlier for _, earlier in distinct):
            continue
        for first, earlier in distinct:
            assert first.crs is not None
            units = {first.crs.unit, cloud.crs.unit} - {None}
            if len(units) == 1 and METRES in (first.crs, cloud.crs):
                continue
            if len(units) > 1 or Crs in (type(earlier), type(definition)) or not _equal(earlier, definition):
                other = "another system of that name" if first.crs.name == cloud.crs.name else first.crs.name
                raise DataError(
                    f"{cloud.source}: is in {cloud.crs.name}, but {first.source} is in {other}, or in other "
                    "heights or units; reproject one of them first"
                )
        distinct.append((cloud, definition))


def are_same(one: Mapping[int, bytes], other: Mapping[int, bytes]) -> bool:
    """Whether the records of two LAS files define the same coordinate reference system."""
    units = {system.unit for system in map(from_records, (one, other)) if system} - {None}
    ours, theirs = ((wkt_in(records), _keys(records)) for records in (one, other))
    return ours == theirs or (len(units) < 2 and _equal(ours, theirs))


def _equal(one: Any, other: Any) -> bool:
    """Whether two (WKT, GeoTIFF keys) pairs define the same coordinate reference system.

    Vertical datums and units are compared only if both state them.
    """
    ours, theirs = _components(*one), _components(*other)
    if ours[0] is None or theirs[0] is None:
        same_wkt = one[0] == other[0] if one[0] and other[0] else None
        return one[1] == other[1] != {} if same_wkt is None else same_wkt
    return all(a is None or b is None or _same_component(a, b) for a, b in zip(ours, theirs, strict=True))


def _same_component(one: Any, other: Any) -> bool:
    if isinstance(one, str):
        return one == other
    # LAS stores x and y in one order, whatever a definition says.
    return one.equals(other, ignore_axis_order=True) or (one.to_epsg() or 0) == other.to_epsg()


def _components(wkt: str, keys: Mapping[int, Any]) -> tuple[Any, Any, str | None]:
    """The horizontal reference system, the vertical datum's name and the vertical unit; None if unknown."""
    import pyproj

    def parsed(definition: str | int | None) -> Any:
        try:
            return pyproj.CRS(definition) if definition else None
        except pyproj.exceptions.CRSError:
            return None

    if (whole := parsed(wkt)) is not None:
        whole = whole.source_crs if whole.is_bound else whole
        horizontal, vertical = [*(whole.sub_crs_list or [whole]), None][:2]
    else:
        horizontal, vertical = parsed(_horizontal_code(keys)), parsed(_code(keys, _VERTICAL))
    horizontal, vertical = (one.source_crs if one and one.is_bound else one for one in (horizontal, vertical))
    if vertical is None or not vertical.is_vertical:
        return horizontal, None, _UNIT_CODES.get(keys.get(_VERTICAL_UNIT, 0))
    length = _UNIT_LENGTHS.get(round(vertical.axis_info[0].unit_conversion_factor, 7))
    stated = None if whole else _UNIT_CODES.get(keys.get(_VERTICAL_UNIT, 0))
    return horizontal, vertical.datum.name, stated or length
