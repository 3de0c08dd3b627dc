"""What `--columns` says of a file with no header: names, types, bytes to skip, or a dataset's layout."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voxcli.cloud import XYZ
from voxcli.errors import UsageError
from voxcli.support.words import some_of

SKIP = "_"
UNWANTED = "_ (column "  # starts the name of a table's column to skip, until the table is read
FLOAT32 = np.dtype("<f4")
_MOST_SKIPPED_BYTES = 1 << 20


class NamedLayout(NamedTuple):
    title: str
    columns: str
    is_planar: bool = False  # the file has every x, then every y, and so on
    steps: tuple[int, int] | None = None  # a coordinate's stored value at 0, and its steps in a metre


_AEVA = "x,y,z,reflectivity,velocity,time_offset:i4,line:u1"
# Each is as the dataset's own reader has it.
NAMED_LAYOUTS = {
    "nclt": NamedLayout("NCLT's scans", "x:u2,y:u2,z:u2,intensity:u1,ring:u1", steps=(20_000, 200)),
    "oxford": NamedLayout("Oxford Radar RobotCar's scans", "x,y,z,intensity", is_planar=True),
    "carla-semantic": NamedLayout("CARLA's semantic lidar", "x,y,z,cos_angle,object_idx:u4,object_tag:u4"),
    "helipr-ouster": NamedLayout(
        "HeLiPR's Ouster scans", "x,y,z,intensity,t:u4,reflectivity:u2,ring:u2,ambient:u2"
    ),
    "helipr-velodyne": NamedLayout("HeLiPR's Velodyne scans", "x,y,z,intensity,ring:u2,time"),
    "helipr-avia": NamedLayout("HeLiPR's Avia scans", "x,y,z,reflectivity:u1,tag:u1,line:u1,offset_time:u4"),
    "helipr-aeva": NamedLayout("HeLiPR's Aeva scans", f"{_AEVA},intensity"),
}
_LAST_AEVA_WITHOUT_INTENSITY = 1691936557946849179  # a scan is named by its time


class RecordLayout(NamedTuple):
    names: tuple[str, ...]  # of every column, with `SKIP` for those that are skipped
    types: tuple[np.dtype[Any], ...]
    is_typed: bool = False  # it says more than the names
    is_planar: bool = False
    steps: tuple[int, int] | None = None

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name != SKIP)


def as_typed(columns: int | Sequence[str]) -> str:
    """For a shell."""
    import shlex

    return str(columns) if isinstance(columns, int) else shlex.quote(",".join(columns))


def _named_layout(columns: tuple[str, ...]) -> NamedLayout | None:
    return NAMED_LAYOUTS.get(columns[0].lower().replace("_", "-")) if len(columns) == 1 else None


def layout_of(columns: tuple[str, ...], path: str = "") -> RecordLayout:
    """Raises `UsageError` unless the columns describe a point. `path` is that of the file to be read."""
    if _named_layout(columns) is NAMED_LAYOUTS["helipr-aeva"]:
        time = os.path.basename(path).partition(".")[0]
        if re.fullmatch(r"[0-9]{19}", time) and int(time) <= _LAST_AEVA_WITHOUT_INTENSITY:
            columns = tuple(_AEVA.split(","))
    return _parsed(columns)


@functools.lru_cache(maxsize=64)  # every scan of a dataset has the same
def _parsed(columns: tuple[str, ...]) -> RecordLayout:
    if named := _named_layout(columns):
        own = _parsed(tuple(named.columns.split(",")))
        return own._replace(is_typed=True, is_planar=named.is_planar, steps=named.steps)
    parsed = list(map(_column, columns))
    layout = RecordLayout(
        tuple(name for name, _ in parsed),
        tuple(dtype for _, dtype in parsed),
        any(":" in column for column in columns),
    )
    names = [name.lower() for name in layout.fields]
    if not set(XYZ) <= set(names) or len(set(names)) < len(names) or "" in names:
        datasets = f", or give one of {some_of(list(NAMED_LAYOUTS))}" * (len(columns) == 1)
        raise UsageError(
            f"the columns cannot be {','.join(columns)}; name x, y, z and the rest once each{datasets}"
        )
    return layout


def _column(column: str) -> tuple[str, np.dtype[Any]]:
    if ":" not in column:
        return column, FLOAT32
    name, _, kind = (part.strip() for part in column.rpartition(":"))
    if name == SKIP and (size := re.fullmatch(r"[VS]?([0-9]{1,7})", kind)):
        if 0 < int(size[1]) <= _MOST_SKIPPED_BYTES:
            return name, np.dtype(f"V{size[1]}")
    elif (dtype := _number_type(kind)) is not None:
        return name, dtype
    raise UsageError(
        f"the column {name} cannot have the type {kind!r}; give a NumPy type, whose digit counts bytes "
        "(f2, f4, f8, u1 to u8, i1 to i8), or _:N to skip N bytes"
    )


def _number_type(kind: str) -> np.dtype[Any] | None:
    """Little-endian, unless it starts with `>`. A plain `float` or `int` has two sizes: C's, and NumPy's."""
    if not (
        match := re.fullmatch(r"([<>=|]?)(?:np\.|numpy\.)?([fiu][1248]|[a-z]{3,}[0-9]+|double)", kind.lower())
    ):
        return None
    try:
        dtype = np.dtype(match[2])
    except TypeError:
        return None
    is_number = dtype.kind in "fiu" and dtype.itemsize <= 8
    return dtype.newbyteorder(">" if match[1] == ">" else "<") if is_number else None
