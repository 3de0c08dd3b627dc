"""From a file's column names and records to a cloud's fields."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Columns, default_names
from voxcli.errors import DataError
from voxcli.support.meanings import COLOUR, NORMAL

MAX_FIELDS = 4096

Fields = Mapping[str, NDArray[Any]]

POINT_ARRAYS = ("points", "xyz", "positions", "pos", "coord", "coords", "vertices")
_TRIPLES = {
    **dict.fromkeys(POINT_ARRAYS, XYZ),
    **dict.fromkeys(("rgb", "color", "colors", "colour", "colours"), COLOUR),
    **dict.fromkeys(("normal", "normals"), NORMAL),
}

_WELL_KNOWN = frozenset(
    {
        *(*XYZ, "nx", "ny", "nz", "normal_x", "normal_y", "normal_z", "curvature"),
        *("red", "green", "blue", "alpha", "r", "g", "b", "rgb", "rgba", "nir"),
        *("intensity", "reflectance", "reflectivity", "elongation", "ring", "label", "classification"),
        *("time", "timestamp", "gps_time", "return_number", "number_of_returns"),
    }
)


def too_many_fields(count: int) -> DataError:
    return DataError(f"has {count:,} fields, and the limit is {MAX_FIELDS:,}; export fewer")


def field_names(stored: Sequence[str], fix: str = "export it with all three coordinates") -> tuple[str, ...]:
    """Well-known names in lower case, and the others as they are spelled."""
    if len(stored) > MAX_FIELDS:
        raise too_many_fields(len(stored))
    spellings = set(stored)
    names = tuple(
        name.lower() if name.lower() in _WELL_KNOWN and name.lower() not in spellings else name
        for name in stored
    )
    if len(set(names)) < len(names):
        raise DataError(f"has two fields named {Counter(names).most_common(1)[0][0]!r}; rename one")
    if missing := [axis for axis in XYZ if axis not in names]:
        raise DataError(f"has no {', '.join(missing)} among its fields ({', '.join(names) or 'none'}); {fix}")
    return names


def column_names(columns: int | Sequence[str] | None, width: int) -> tuple[str, ...]:
    """Names for a table of `width` columns that has none of its own."""
    asked = width if columns is None else columns if isinstance(columns, int) else len(columns)
    if asked != width:
        raise DataError(f"has {width} columns but --columns gives {asked}; correct it or leave it out")
    if not 3 <= width <= MAX_FIELDS:
        raise DataError(f"has {width:,} columns; a cloud needs x, y, z and may have {MAX_FIELDS:,} at most")
    return default_names(width) if columns is None or isinstance(columns, int) else field_names(columns)


def record_fields(records: NDArray[Any], names: Sequence[str]) -> Fields:
    """A structured array's columns under `names`, in native byte order and without a copy where possible."""
    stored = records.dtype.names or ()
    first = records.dtype[0]
    if records.flags.c_contiguous and _is_row_of_floats(records.dtype):
        return Columns(native(records.view(first).reshape(-1, len(stored))), names)
    return {name: native(records[own]) for name, own in zip(names, stored, strict=True)}


@functools.lru_cache(maxsize=16)
def _is_row_of_floats(record: np.dtype[Any]) -> bool:
    return record[0].kind == "f" and record == np.dtype([(name, record[0]) for name in record.names or ()])


def native(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def spread(name: str, array: NDArray[Any]) -> list[tuple[str, NDArray[Any]]]:
    """An array with a row per point as named columns."""
    array = array.view(np.uint8) if array.dtype == bool else native(array)
    columns = array.reshape(len(array), math.prod(array.shape[1:])).T
    if len(columns) == 1:
        return [(name, columns[0])]
    triple = _TRIPLES.get(name.lower()) if len(columns) == 3 else None
    return list(zip(triple or [f"{name}_{n}" for n in range(len(columns))], columns, strict=True))
