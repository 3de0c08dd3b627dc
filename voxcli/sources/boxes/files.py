"""Files of boxes: KITTI's labels and results, OpenPCDet's text, Argoverse's annotations, and arrays."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.boxes import PLACES, Boxes, Rows, first_fault
from voxcli.errors import DataError
from voxcli.io.lines import split, to_float
from voxcli.options.text_files import read_text
from voxcli.sources.layouts.kitti_object import calibration_of
from voxcli.sources.layouts.recognition import existing
from voxcli.steps.camera_view import read_camera
from voxcli.support.file_cache import FileCache
from voxcli.support.npy_files import mapped_array

MOST_BOXES = 20_000  # in a scan
UNNAMED = "object"

_MOST_HEADING = 4 * np.pi
# A spreadsheet's errors, such as #N/A and #DIV/0!, which start as a comment does.
_CELL_ERROR = re.compile(r"#(N/A|NV|[A-ZÄÖÜ/0_]+[!?]|#+)")
_KITTI_CELLS = 15  # a score may follow, and converters add such things as a camera's and a track's id
_MOST_TEXT_BYTES = 16 << 20
_FORMS = "give KITTI's 15 or more values on a line, or x y z length width height heading class, and any score"


def checked(
    rows: Rows, classes: Sequence[str], scores: Sequence[float | None] | None, where: Callable[[int], str]
) -> Boxes:
    """`where` names the file and the place of a row."""
    if len(rows) > MOST_BOXES:
        raise _too_many(where(MOST_BOXES))
    for row, (name, score) in enumerate(zip(classes, scores or [None] * len(rows), strict=True)):
        if _is_number(name) and to_float(name) % 1 != 0:
            raise DataError(
                f"{where(row)}: its class is {name}, which may be a score or a velocity; {_FORMS}"
            )
        if score is not None and not np.isfinite(score):
            raise DataError(f"{where(row)}: its score is {score}; correct it or leave it out")
    if len(far := np.flatnonzero(np.abs(rows[:, 6]) > _MOST_HEADING)):
        raise DataError(f"{where(far[0])}: its heading is {rows[far[0], 6]:g}; give radians, and not degrees")
    if fault := first_fault(rows):
        raise DataError(f"{where(fault[0])}: the box {fault[1]}; correct it or leave it out")
    return Boxes(rows, tuple(classes), tuple(scores or [None] * len(rows)))


def _too_many(place: str) -> DataError:
    return DataError(f"{place}: is past the limit of {MOST_BOXES:,} boxes a scan; leave some out")


def from_camera(rows: Rows, to_camera: Rows) -> Rows:
    """KITTI's boxes, as rows of the bottom's centre, length, height, width and turn, in the lidar's frame.

    As in the frameworks, they stay upright there, though the two frames are tilted by a little.
    """
    bottoms = np.linalg.solve(to_camera[:3, :3], (rows[:, :3] - to_camera[:3, 3]).T).T
    bottoms[:, 2] += rows[:, 4] / 2
    return np.column_stack([bottoms, rows[:, [3, 5, 4]], -rows[:, 6] - np.pi / 2])


def read(path: str, scan: str, calibration: str | None) -> Boxes:
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".feather":
        return _of_argoverse(path, scan)
    return of_array(path, mapped_array(path)) if suffix == ".npy" else _of_text(path, scan, calibration)


def of_array(path: str, stored: NDArray[Any]) -> Boxes:
    """An eighth column is the number of a class, as in OpenPCDet's `gt_boxes`, and a ninth a score."""
    table = stored.reshape(-1, 7) if stored.shape in ((0,), (7,)) else stored
    if table.ndim != 2 or not 7 <= table.shape[1] <= 9 or table.dtype.kind not in "fiu":
        raise DataError(
            f"{path}: holds {stored.dtype} of shape {list(stored.shape)}; give [K, 7] boxes, perhaps with a "
            "column of class numbers and then one of scores"
        )
    table = np.array(table[: MOST_BOXES + 1], np.float64)
    classes = [f"{row[7]:g}" if len(row) > 7 else UNNAMED for row in table]
    return checked(table[:, :7], classes, table[:, 8:].ravel().tolist(), lambda row: f"{path}: row {row}")


def _is_number(cell: str) -> bool:
    try:
        to_float(cell)
    except ValueError:
        return False
    return True


def _lines(path: str) -> dict[int, list[str]]:
    """The cells of each line with a box, by its number. Comments and titles are left out."""
    lines, titles = dict[int, list[str]](), dict[int, list[str]]()
    for number, line in enumerate(read_text(path, "a file of boxes", _MOST_TEXT_BYTES).splitlines(), 1):
        separator = next((one for one in "\t;," if line.count(one) >= 6), None)
        # Beside any other separator, a comma between digits is a decimal point.
        text = line if separator == "," else re.sub(r"(?<=\d),(?=\d)", ".", line)
        cells = [cell.strip() for cell in split(text, separator)]
        while cells and not cells[-1]:
            cells.pop()
        if not cells or (cells[0].startswith("#") and not _has_lost_its_first(cells)):
            continue
        if lines or sum(map(_is_number, cells)) > 1:
            lines[number] = cells
            if len(lines) > 2 * MOST_BOXES:  # some may be DontCare
                raise _too_many(f"{path}: line {number}")
        elif _is_reordered(cells):
            raise DataError(f"{path}: line {number}: its columns are {', '.join(cells)}; {_FORMS}")
        else:
            titles[number] = cells
    # A header alone says that there is no box. Any other text with no box below it is a fault.
    return lines if lines or any(len(cells) >= 7 for cells in titles.values()) else titles


def _has_lost_its_first(cells: Sequence[str]) -> bool:
    """Whether it is a box's row with a spreadsheet's error, and not one that was commented out."""
    return _CELL_ERROR.fullmatch(cells[0]) is not None and len(cells) >= 7 and cells[0] not in ("##", "###")


def _is_reordered(names: Sequence[str]) -> bool:
    """Whether a header names a column in another place than that from which it is read."""
    places = [(PLACES[name.lower()], place) for place, name in enumerate(names) if name.lower() in PLACES]
    return len(names) in (7, 8, 9) and any(own != place for own, place in places)


def _kitti_cells(cells: list[str]) -> tuple[str, list[str]]:
    """The class, and the numbers with any score. Among other extras, a whole number is no score."""
    name, *values = cells[:_KITTI_CELLS]
    first, *others = cells[_KITTI_CELLS:] or [""]
    is_score = _CELL_ERROR.fullmatch(first) or (
        _is_number(first) and not (others and first.lstrip("-").isdecimal())
    )
    return name, [*values, first] if first and is_score else values


def _of_text(path: str, scan: str, calibration: str | None) -> Boxes:
    lines = _lines(path)
    is_kitti = len(next(iter(lines.values()), ())) >= _KITTI_CELLS
    rows, classes, scores, numbers = [], [], list[float | None](), []
    for number, cells in lines.items():
        if not (len(cells) >= _KITTI_CELLS if is_kitti else 7 <= len(cells) <= 9):
            raise DataError(f"{path}: line {number}: has {len(cells)} values; {_FORMS}")
        name, values = _kitti_cells(cells) if is_kitti else ((*cells, UNNAMED)[7], cells[:7] + cells[8:])
        if _CELL_ERROR.fullmatch(name):
            raise DataError(f"{path}: line {number}: has {name!r} in the place of a class; correct it")
        if wrong := [cell for cell in values if not _is_number(cell)]:
            raise DataError(f"{path}: line {number}: has {wrong[0]!r} in the place of a number; {_FORMS}")
        if name.lower() != "dontcare":
            own = list(map(to_float, values[7:] if is_kitti else values))
            rows.append([own[place] for place in (3, 4, 5, 2, 0, 1, 6)] if is_kitti else own[:7])
            classes.append(name)
            scores.append(own[7] if len(own) > 7 else None)
            numbers.append(number)
    boxes = checked(np.reshape(rows, (-1, 7)), classes, scores, lambda row: f"{path}: line {numbers[row]}")
    if is_kitti and rows:
        return boxes._replace(rows=from_camera(boxes.rows, _to_camera(path, scan, calibration)))
    return boxes


def _to_camera(labels: str, scan: str, calibration: str | None) -> Rows:
    """From the lidar's frame to the rectified camera's."""
    if calibration is None:
        beside = os.path.join(os.path.dirname(labels), "..", "calib", os.path.basename(labels))
        calibration = existing("", os.path.normpath(beside)) or calibration_of(scan)
    elif os.path.isdir(calibration):
        calibration = calibration_of(scan, calibration)
    camera, rectify, _ = np.reshape(read_camera(calibration), (3, 3, 4))
    matrix = rectify[:, :3] @ camera
    if abs(np.linalg.det(matrix[:, :3])) < 1e-6:
        raise DataError(f"{calibration}: its matrix from the lidar to the camera has no inverse; check it")
    return matrix


_SLACK = 20 * 10**9  # nanoseconds. A log is 15 s long, and its first sweeps may have no object
_LOGS = FileCache[dict[str, np.ndarray]](2)


def _of_argoverse(path: str, scan: str) -> Boxes:
    from voxcli.sources.poses.files import arrow_columns

    log = _LOGS.get(
        path, lambda: {name: np.asarray(own) for name, own in arrow_columns(path).items()}, lambda _: [path]
    )
    if not (time := os.path.basename(scan).partition(".")[0]).isdecimal():
        raise DataError(
            f"{scan}: is not named by its time, so {path} has no boxes for it; keep the sweep's name"
        )
    try:
        own = np.flatnonzero(log["timestamp_ns"] == int(time))
        if (
            len(times := log["timestamp_ns"])
            and not times.min() - _SLACK <= int(time) <= times.max() + _SLACK
        ):
            raise DataError(f"{path}: is of another time than {scan}; give --boxes auto, or that log's own")
        w, x, y, z = (log[f"q{part}"][own] for part in "wxyz")
        columns = [log[name][own] for name in ("tx_m", "ty_m", "tz_m", "length_m", "width_m", "height_m")]
        heading = np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
        rows, classes = (
            np.column_stack([*columns, heading]).astype(np.float64),
            map(str, log["category"][own]),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path}: lacks a usable column ({error}); give Argoverse 2's annotations") from None
    scores = log["score"][own].tolist() if "score" in log else None
    return checked(rows, list(classes), scores, lambda row: f"{path}: row {own[row]}")
