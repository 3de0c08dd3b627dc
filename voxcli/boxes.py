"""Bounding boxes. A row is the centre's x, y and z, the length, width and height, and the heading about z."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.cloud import XYZ, Cloud, as_cloud
from voxcli.errors import DataError

Rows = NDArray[np.float64]

_LARGEST = 1e15
_NAMES = (
    "x cx",
    "y cy",
    "z cz",
    "l length dx",
    "w width dy",
    "h height dz",
    "yaw heading",
    "class label name",
)
# Where a column belongs in a row, by its name. The class follows the seven numbers.
PLACES = {name: place for place, names in enumerate(_NAMES) for name in names.split()}


class Boxes(NamedTuple):
    """The objects of one scan."""

    rows: Rows  # [K, 7]
    classes: tuple[str, ...]
    scores: tuple[float | None, ...]


def corners_of(rows: Rows) -> NDArray[np.float64]:
    """`[K, 8, 3]`. Bits 4, 2 and 1 of a corner's number are set at the front, the left and the top."""
    ahead, left, up = (np.indices((2, 2, 2)).reshape(3, 1, 8) - 0.5) * rows[:, 3:6].T[:, :, None]
    cosine, sine = np.cos(rows[:, 6:7]), np.sin(rows[:, 6:7])
    return np.stack([ahead * cosine - left * sine, ahead * sine + left * cosine, up], -1) + rows[:, None, :3]


def first_fault(rows: Rows) -> tuple[int, str] | None:
    """The first row that is not a box, and why."""
    for faulty, cause in (
        (~(np.abs(rows) < _LARGEST).all(axis=1), "has a number that is not finite"),
        ((rows[:, 3:6] < 0).any(axis=1), "has a negative length, width or height"),
    ):
        if faulty.any():
            return int(faulty.argmax()), cause
    return None


def points_in_boxes(points: Cloud | ArrayLike, boxes: ArrayLike) -> NDArray[np.int32]:
    """int32 `[N]`: the number of the first box that holds each point, faces included, or -1.

    Args:
        points: A cloud, or `[N, >=3]`. The arithmetic is float64.
        boxes: `[K, >=7]`: the centre's x, y and z, the length, width and height, and the heading about z in
            radians. A table whose columns have names is read by those.
    """
    is_cloud = isinstance(points, Cloud) or set(XYZ) <= _columns(points).keys()
    xyz = as_cloud(points).table(XYZ, np.float64) if is_cloud else _table(points, "points", 3)
    rows = _table(_in_order(boxes), "boxes", 7)[:, :7].astype(np.float64)
    if fault := first_fault(rows):
        raise DataError(f"box {fault[0]} {fault[1]}; correct it or leave it out")
    return first_boxes(xyz, rows)


def _columns(table: Any) -> dict[str, Any]:
    """The names of a DataFrame's, an Arrow table's or a structured array's columns, by their lower case."""
    names = getattr(getattr(table, "dtype", None), "names", None) or getattr(table, "column_names", None)
    return {str(name).lower(): name for name in (getattr(table, "columns", ()) if names is None else names)}


def _in_order(boxes: Any) -> Any:
    """The seven columns of a table that names them."""
    columns = _columns(boxes)
    own = {PLACES[name]: columns[name] for name in columns if name in PLACES}
    if own.keys() >= set(range(7)):
        return np.column_stack([np.asarray(boxes[own[place]]) for place in range(7)])
    if any(PLACES.get(name, place) != place for place, name in enumerate(columns)):
        raise DataError(
            f"the boxes have the columns {', '.join(columns)}; name them x, y, z, length, width, height and "
            "heading"
        )
    return boxes


def _table(given: Any, name: str, columns: int) -> NDArray[Any]:
    try:
        if isinstance(given, list):  # its rows may end with a class
            given = [row[:columns] if isinstance(row, list | tuple) else row for row in given]
        array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except ValueError as error:
        raise DataError(f"the {name} are not a table of numbers ({error}); give [N, {columns}]") from error
    if array.shape == (0,):
        return np.empty((0, columns))
    if array.ndim != 2 or array.shape[1] < columns or array.dtype.kind not in "fiu":
        raise DataError(
            f"the {name} are {array.dtype} {list(array.shape)}; give [N, {columns} or more] numbers"
        )
    return array


def first_boxes(points: NDArray[Any], rows: Rows) -> NDArray[np.int32]:
    """`points_in_boxes` with no checks. A box with a negative side holds nothing."""
    turns = np.stack([np.cos(rows[:, 6]), np.sin(rows[:, 6])], 1)
    turns[np.abs(turns) < 1e-15] = 0  # so that a quarter turn keeps the points on its faces
    table, found = np.hstack([rows[:, :3], rows[:, 3:6] / 2, turns]), np.empty(len(points), np.int32)
    points = np.ascontiguousarray(points, np.float32 if points.dtype == np.float32 else np.float64)
    try:
        from _voxcli_kernels import find_boxes
    except ImportError:
        find_boxes = _box_by_box
    find_boxes(points, np.ascontiguousarray(table), found)
    return found


@np.errstate(invalid="ignore", over="ignore")
def _box_by_box(points: NDArray[Any], table: Rows, found: NDArray[np.int32]) -> None:
    """For an install without the native kernels."""
    found[:] = -1
    for number in reversed(range(len(table))):
        (dx, dy, dz), (cosine, sine) = (points[:, :3] - table[number, :3]).T, table[number, 6:]
        local = np.stack([dx * cosine + dy * sine, dy * cosine - dx * sine, dz], 1)
        found[(np.abs(local) <= table[number, 3:6]).all(axis=1)] = number
