"""Working out, from its first lines, how a text file lays out its points."""

from __future__ import annotations

import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from voxcli.cloud import XYZ, default_names
from voxcli.errors import DataError
from voxcli.io.lines import COMMENT, has_decimal_comma, is_missing, is_number, most_cells, split
from voxcli.io.names import MAX_FIELDS, too_many_fields
from voxcli.support.meanings import is_categorical, is_measured, meaning

_SEPARATORS = (";", "\t", "|", ",", None)
_AXES = {
    "x": (
        "x",
        "easting",
        "east",
        "longitude",
        "lon",
        "long",
        "lng",
        "points0",
        "posx",
        "positionx",
        "xcoord",
    ),
    "y": ("y", "northing", "north", "latitude", "lat", "points1", "posy", "positiony", "ycoord"),
    "z": ("z", "elevation", "elev", "altitude", "alt", "height", "points2", "posz", "positionz", "zcoord"),
}
_UNIT = re.compile(r"[(\[][^()\[\]]*[)\]]$")
_LABEL = re.compile(r"^[A-Za-z ]{3,40}[:=]\s+")  # as in `# Columns: id x y z`


class TextLayout(NamedTuple):
    separator: str | None
    decimal_comma: bool
    skip: int  # lines above the first point
    header: list[str] | None
    promised: int | None  # the point count, if a line above the points states it
    sample: list[list[str]]  # the cells of the first points, all equally many
    open_ended: str | None = None  # the name of a list of any length that follows the named columns
    doubt: str | None = None  # a comment that suggests x is not first, but does not name every column


def _is_point(line: str, cells: Sequence[str]) -> bool:
    return sum(map(is_number, filter(None, cells))) >= 3 and not COMMENT.match(line)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: len(cells) - len(list(itertools.takewhile(lambda cell: not cell, reversed(cells))))]


def _open_ended(lines: Sequence[str]) -> TextLayout | None:
    """Detect COLMAP's layout: a comment names the columns, and the last is a list, as in `TRACK[]`."""
    comments = list(itertools.takewhile(lambda line: not line.strip() or COMMENT.match(line), lines))
    for line in comments:
        named, brackets, _ = COMMENT.sub("", line).partition("[]")
        *header, last = named.replace(",", " ").split() or [""]
        if brackets and _names_axes(header):
            rows = (line.split(None, len(header))[: len(header)] for line in lines[len(comments) :])
            sample = [cells for cells in rows if len(cells) == len(header) and not COMMENT.match(cells[0])]
            return TextLayout(None, False, len(comments), header, None, sample, last)
    return None


def detect(lines: Sequence[str]) -> TextLayout:
    if layout := _open_ended(lines):
        return layout
    if (
        widest := max((most_cells(line) for line in lines if len(line) > MAX_FIELDS), default=0)
    ) > MAX_FIELDS + 1:
        raise too_many_fields(widest)
    separator = separator_of(lines)
    rows = [split(line, separator) for line in lines]
    points = [number for number, cells in enumerate(rows) if _is_point(lines[number], cells)]
    # A title may hold numbers too, such as a date.
    named = next((number for number, cells in enumerate(rows[:50]) if _names_axes(cells)), 0)
    if not any(all(map(is_number, _trimmed(rows[number]))) for number in points if number < named):
        points = [number for number in points if number >= named]
    first = points[0] if points else len(rows)
    header, count, doubt = _preamble(lines[:first], separator, [_trimmed(rows[number]) for number in points])
    if header and points and all(len(rows[number]) == len(header) + 1 for number in points):
        names = [rows[number][0] for number in points]
        if all(map(str.isdecimal, names)) and len(set(names)) == len(names) and '"' in lines[first][:1]:
            header = ["", *header]  # R quotes its row names, and has no heading for them
    if not points and header is None and count != 0:
        raise DataError(
            f"has no row of three plain numbers in its first {len(lines):,} lines; save x, y and z with "
            "commas, semicolons, tabs or spaces between them, and no units or thousands separators"
        )
    width = len(header) if header else max((len(_trimmed(rows[number])) for number in points), default=3)
    if not header and separator is None and points:
        width = Counter(len(rows[number]) for number in points).most_common(1)[0][0]
    sample = [(rows[number] + [""] * width)[:width] for number in points]
    # Whatever lies between the header and the first whole point is a point too, and must not vanish.
    while first and _is_broken_point(lines[first - 1], rows[first - 1], width, header is not None):
        first -= 1
    first = min(first, _first_under_header(lines[:first], separator))
    if header is None and points and first == points[0] and _is_pandas_header(sample):
        header = ["", *default_names(width - 1)] if not sample[0][0] else list(default_names(width))
        first, sample = first + 1, sample[1:]
    return TextLayout(
        separator, has_decimal_comma(sample, separator), first, header, count, sample, doubt=doubt
    )


def _is_pandas_header(sample: list[list[str]]) -> bool:
    """Whether the first row is the header 0,1,2,... that pandas writes for unnamed float columns."""
    top, *rows = (cells[1:] if not sample[0][0] else cells for cells in sample)
    whole = any(cell.lstrip("-").isdecimal() for cells in rows for cell in cells)
    return bool(rows) and top == list(map(str, range(len(top)))) and not whole


def _first_under_header(lines: Sequence[str], separator: str | None) -> int:
    """The index of the first data line below the header, skipping comments, a count and a row of units."""
    under = False
    for number, line in enumerate(lines):
        cells = _trimmed(split(COMMENT.sub(r"\1", line), separator))
        aside = COMMENT.match(line) or (len(cells) == 1 and cells[0].isdecimal())
        if under and not aside and any(re.match(r"\W*\d", cell) for cell in cells):
            return number
        under = under or _names_axes(cells)
    return len(lines)


def _is_broken_point(line: str, cells: list[str], width: int, under_header: bool) -> bool:
    numbers = sum(map(is_number, cells))
    if COMMENT.match(line) or _names_axes(cells):
        return False
    if len(cells) == width:
        return numbers >= (1 if under_header else 2) or all(is_missing(cell) for cell in cells)
    return not any(cells) or numbers == len(_trimmed(cells)) > 1


def separator_of(lines: Sequence[str]) -> str | None:
    """The separator under which the most lines parse as points.

    Ties go to the earlier one in `_SEPARATORS`, since a comma may be a decimal mark.
    """
    some = [line for line in lines if line.strip()]
    some = some[:20] + some[20:][-20:]

    def points(separator: str | None) -> tuple[int, int]:
        rows = [(line, split(line, separator)) for line in some]
        found = [cells for line, cells in rows if _is_point(line, cells)]
        # `1,5 2,5 3,5 4,5` and `1, 2, 3` must each go the right way.
        clean = sum(
            all(is_number(cell) and not cell.endswith(",") for cell in cells if cell) for cells in found
        )
        named = any(_names_axes(split(COMMENT.sub(r"\1", line), separator)) for line in some)
        return len(found) or named, clean

    best = max(_SEPARATORS, key=points)
    # Tabs that only align columns leave empty cells in every row.
    if best == "\t" and all("" in _trimmed(split(line, best)) for line in some[-10:]):
        named = [cells for line in some if _names_axes(cells := split(line, best))]
        return best if named and "" not in _trimmed(named[0]) else None
    return best


def _preamble(
    lines: Sequence[str], separator: str | None, points: list[list[str]]
) -> tuple[list[str] | None, int | None, str | None]:
    """Parse the lines above the points into `TextLayout`'s `header`, `promised` and `doubt`."""
    width = max(map(len, points), default=0)
    header, count, unnamed, doubt = None, None, None, None
    for line in lines:
        bare = COMMENT.sub(r"\1", line)
        bare = bare if bare == line else _LABEL.sub("", bare)
        cells = _trimmed(split(bare, separator))
        if separator is None:
            cells = _trimmed(
                split(re.sub(r" (?=[(\[])", "", " ".join(bare.split()) if '"' not in bare else bare), None)
            )
        if len(cells) < 3 or not _names_axes(cells):  # the header may have another separator than the rows
            others = (_trimmed(split(bare, other)) for other in _SEPARATORS)
            cells = next((other for other in others if _names_axes(other) and len(other) == width), cells)
        if len(cells) == 1 and cells[0].isdecimal() and bare == line:
            count = int(cells[0][:18])
        elif _names_axes(cells) and (bare == line or len(cells) == width or not points):
            header = cells
        elif (
            _names_axes(cells) and (is_categorical(cells[0]) or is_measured(cells[0])) and not _axis(cells[0])
        ):
            doubt = line if width > 3 else None
        elif len(cells) == width and bare == line and sum(map(is_number, cells)) < 2:
            words = [_UNIT.sub("", cell).strip() for cell in cells]
            if (
                separator is not None
                or any(len(word) == 1 or _axis(word) or is_measured(word) for word in words)
                or sum(map(is_categorical, words))
                or all(word[-1:].isdigit() for word in words)
            ):
                unnamed = cells
    return header or unnamed, count, doubt


@functools.lru_cache(maxsize=1 << 13)
def _axis(name: str) -> str | None:
    bare = meaning(_UNIT.sub("", name))
    return next((axis for axis, spellings in _AXES.items() if bare in spellings), None)


def _names_axes(cells: Sequence[str]) -> bool:
    return set(XYZ) <= set(map(_axis, cells))


def in_degrees(header: Sequence[str]) -> bool:
    named = with_axes(header)
    x = header[named.index("x")] if "x" in named else ""
    return meaning(_UNIT.sub("", x)) in ("longitude", "lon", "long", "lng")


def with_axes(header: Sequence[str]) -> list[str]:
    """`header` with names such as `X (m)` and `Easting` replaced by x, y and z."""
    names = list(header)
    bare = [meaning(_UNIT.sub("", name)) for name in header]
    for axis, spellings in _AXES.items():
        if axis not in map(str.lower, names) and (
            own := next((one for one in spellings if one in bare), None)
        ):
            names[bare.index(own)] = axis
    return names
