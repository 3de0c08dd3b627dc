"""The form of a text file of poses: from its header, or else from the rows that known tools write."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from voxcli.errors import DataError
from voxcli.io.lines import COMMENT, to_float
from voxcli.io.text.layout import is_number
from voxcli.io.text.table import header_cells
from voxcli.sources.poses.names import (
    UNITS,
    Form,
    Name,
    Rows,
    TimeColumn,
    ascends,
    form_of_names,
    number_among,
    time_among,
)
from voxcli.sources.times import SECOND

NAMES = "name the columns time, x, y, z and either qx, qy, qz, qw or roll, pitch, yaw"
FORMS = f"give rows of 12 or 16 numbers, or TUM's rows of time, x, y, z, qx, qy, qz, qw, or {NAMES}"

_PROSE = {"the", "of", "in", "on", "and", "for", "from", "with", "by", "to", "at", "is"}
_FAST_LIO_DEGREE = 1 / 57.3  # its own constant


def form_of_text(titles: Sequence[str], rows: Rows) -> Form:
    """From the lowest title line that is a header, or else from the number of columns."""
    width, units, unknown = max(map(len, rows[:20])), list[str](), None
    for title in reversed(titles):
        cells, is_delimited = header_cells(title, width)
        bare = [cell.strip(" []()").lower() for cell in cells]
        if not units and 2 * sum(word in UNITS for word in bare) > sum(map(_is_word, bare)):
            units = cells
        elif form := _form_of_header(cells[:width], rows, width, units):
            return form
        elif bare[1:4] == ["q", "p", "v"]:  # OpenVINS' whole state
            return Form("quaternion", (5, 6, 7, 4, 1, 2, 3), TimeColumn(), body="an IMU")
        elif unknown is None and len(cells) == width and _is_header(title, cells, is_delimited):
            unknown = cells
    if unknown is None:
        return _form_by_width(rows, "\n".join(titles))
    names = list(map(Name.of, unknown))
    axes = [(name.component() or ((), ""))[1] for name in names]
    is_tums_order = width == 8 and axes[1:4] + axes[7:] == list("xyzw")
    if width not in (4, 12, 13, 16, 17) and not is_tums_order:  # a matrix in another order is not a rigid one
        raise DataError(f"has columns that are not known as a pose's ({', '.join(unknown)[:200]}); {NAMES}")
    form = _form_by_width(rows, "")
    if form.time is not None and number_among(names[:1], rows) is not None:
        return form._replace(time=None, number=0)
    return form._replace(time=form.time and (time_among(names[:1], rows) or form.time))


def _form_of_header(cells: Sequence[str], rows: Rows, width: int, units: Sequence[str]) -> Form | None:
    """The first column may have no name, if it holds the times, or the row numbers of pandas or R."""
    units = units if len(units) >= len(cells) - 4 else ()  # a quaternion has none
    form = form_of_names(cells, rows, units)
    if form is not None and len(cells) == width - 1 and ascends(rows, 0):
        if _has_row_numbers(rows) and (form.time is None or ascends(rows, 1)):
            return form_of_names(["", *cells], rows, ["", *units])
        if form.time is None and form.number is None:
            return form_of_names(["time", *cells], rows, ["", *units])
    return form


def _has_row_numbers(rows: Rows) -> bool:
    firsts = [cells[0] for cells in rows]
    return any(firsts == [str(start + row) for row in range(len(rows))] for start in (0, 1))


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _is_header(title: str, words: Sequence[str], is_delimited: bool) -> bool:
    """Whether a line with a word for each column names them. A title may be a sentence of that length."""
    if sum(word.lower() in _PROSE for word in words) >= 2:
        return False
    like_names = sum(bool(re.search(r"^.$|^[tpqr][wxyz]$|\w[_.]\w|[a-z]\d", word, re.I)) for word in words)
    return is_delimited or like_names >= 3 or not COMMENT.match(title)


def _form_by_width(rows: Rows, titles: str) -> Form:
    width = len(rows[0])
    if width in (4, 12, 16):  # four lines of four are a matrix too
        return Form("matrix", range(width), width=width)
    if width in (13, 17):  # KITTI-360's and MulRan's
        return Form("matrix", range(1, width), TimeColumn(counts_frames="likely"), width=width)
    if width == 8 or (width == 9 and len(rows) > 1 and _has_row_numbers(rows)):
        letters = "".join(re.findall(r"\b(?:q(?:\w*[_.])?)?(wxyz|[wxyz])\b", titles.lower()))
        first, places = width - 8, (1, 2, 3, 4, 5, 6, 7) if "wxyz" in letters else (1, 2, 3, 7, 4, 5, 6)
        # KISS-ICP writes these for scans whose times it does not know.
        is_kiss_icps = [cells[first] for cells in rows[:3]] == ["0.0000", "1.0000", "2.0000"]
        time = TimeColumn(first, counts_frames="likely" if is_kiss_icps else "possible")
        return Form("quaternion", [first + place for place in places], time, width=width)
    if width in (25, 26) and all(map(is_number, rows[0])):
        numbers = list(map(to_float, rows[0]))
        if 9.7 < math.hypot(*numbers[22:25]) < 9.9:  # FAST-LIO's logs end in its estimate of gravity
            log = Form(
                "angles",
                (4, 5, 6, 1, 2, 3),
                TimeColumn(0, SECOND),
                width=width,
                from_first_scan=True,
                body="an IMU",
            )
            if width == 26:
                return log._replace(angle_units=[_FAST_LIO_DEGREE] * 3)
            middle = rows[len(rows) // 2]  # mat_pre.txt has its velocity where pos_log.txt has zeros
            if not any(cell.strip("-0.") for cell in (*middle[7:10], *middle[13:16])):
                return log._replace(rotation="rotation vector")
    raise DataError(f"has rows of {width} numbers with no names; {FORMS}")
