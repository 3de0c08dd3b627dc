"""The name and unit of a LAS file's coordinate system, from its WKT or GeoTIFF record."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping

from voxcli.cloud import Crs

WKT, GEO_KEYS = 2112, 34735  # record ids

_MODEL, _GEOGRAPHIC, _PROJECTED, _LINEAR_UNIT = 1024, 2048, 3072, 3076  # GeoTIFF keys
_UNIT_CODES = {9001: "metre", 9002: "foot", 9003: "US survey foot"}
_UNIT_LENGTHS = {1.0: "metre", 0.3048: "foot", 0.3048006: "US survey foot"}
_UTM_CODES = (range(32601, 32661), range(32701, 32761), range(26901, 26924), range(25828, 25839))
_PLANAR = ("PROJCS", "PROJCRS", "PROJECTEDCRS", "LOCAL_CS", "GEOCCS")
_ANGULAR = ("GEOGCS", "GEOGCRS", "GEOGRAPHICCRS")


def from_records(records: Mapping[int, bytes]) -> Crs | None:
    wkt = records.get(WKT, b"").decode(errors="replace").strip("\0 '\n")
    return _from_wkt(wkt) or _from_keys(records.get(GEO_KEYS, b""))


def _from_wkt(wkt: str) -> Crs | None:
    path: list[str] = []
    name = None
    for match in re.finditer(r'(\w+)\s*\[\s*(?:"([^"]*)"\s*(?:,\s*(\d+\.?\d*))?)?|"[^"]*"|\]', wkt):
        if match[0] == "]":
            del path[-1:]
        elif match[1]:
            node = match[1].upper()
            if name is None and node in _ANGULAR:
                return Crs(match[2] or "unnamed", "degree")
            if name is None and node in _PLANAR:
                name = match[2] or "unnamed"
            # Units further down belong to the datum or to the projection's parameters.
            owner = [parent for parent in path if parent != "AXIS"][-1:]
            if node in ("UNIT", "LENGTHUNIT") and owner and owner[0] in _PLANAR:
                return Crs(str(name), _UNIT_LENGTHS.get(round(float(match[3] or 0), 7), match[2]))
            path.append(node)
    return None if name is None else Crs(name, None)


def _from_keys(directory: bytes) -> Crs | None:
    entries = struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8])
    keys = {key: value for key, location, _, value in entries if location == 0}
    if not keys:
        return None
    angular = keys.get(_MODEL) == 2 or (_GEOGRAPHIC in keys and not keys.keys() & {_MODEL, _PROJECTED})
    code = keys.get(_GEOGRAPHIC if angular else _PROJECTED, 0)
    name = f"EPSG:{code}" if 0 < code < 32767 else "a user-defined system"
    usual = "metre" if any(code in codes for codes in _UTM_CODES) else None
    return Crs(name, "degree" if angular else _UNIT_CODES.get(keys.get(_LINEAR_UNIT, 0), usual))
