"""What the names of a table's columns say: which hold the position, the rotation, the time and the frame."""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from voxcli.errors import DataError
from voxcli.sources.times import SECOND, TIME_UNITS, billionths
from voxcli.warning import DataWarning, Warnings

Rows = Sequence[Sequence[str]]  # the first rows of a table

# A degree sign that Windows has saved in its own encoding is read as the replacement character.
_ANGLE_UNITS = {"rad": 1.0, "radians": 1.0, **dict.fromkeys(("deg", "degrees", "°", "\ufffd"), math.pi / 180)}
_OTHER_LENGTHS = ("mm", "cm", "km", "ft", "feet")
UNITS = {*TIME_UNITS, *_ANGLE_UNITS, *_OTHER_LENGTHS, "m", "meters", "metres"}
_POSITIONS = {"", "t", "p", "pos", "position", "translation", "trans", "loc", "location", "pose", "map"}
_MAP_AXES = {"east": "x", "easting": "x", "north": "y", "northing": "y"}
_MAP_AXES.update(dict.fromkeys(("up", "altitude", "alt", "height", "elevation"), "z"))
# From the best evidence down. A ROS message's own stamp goes before the time at which it was recorded.
_TIMES = (r".*headerstamp", r"(time)?stamp", r".*stamp.*", r"t|ts|times?|secs?|seconds")
_PERHAPS_A_TIME = r".*time|time.*"  # or a duration, such as processing_time
_FRACTIONS = {r"n(ano)?secs?": 1, r"(u|micro)secs?": 1000, r"(m|milli)secs?": 10**6}
_NUMBERS = r"(key)?(frame|scan)?(id|idx|index|no|nr|num|number|counter)?"


class TimeColumn(NamedTuple):
    place: int = 0
    unit: int | None = None  # in nanoseconds; None if the times' size has to tell
    fraction: tuple[int, int] | None = None  # the place and unit of a second column, as in sec and nsec
    counts_frames: Literal["likely", "possible"] = "possible"  # should it hold small whole numbers


class Form(NamedTuple):
    """The places of a table's columns, and what they mean."""

    rotation: Literal["matrix", "quaternion", "angles", "rotation vector"]
    pose: Sequence[int]  # a matrix row by row; or else x, y, z and the rotation, a quaternion as w, x, y, z
    time: TimeColumn | None = None
    number: int | None = None  # the place of the frame numbers
    angle_units: Sequence[float] | None = None  # in radians
    width: int | None = None  # every row's, where the columns have no names
    from_first_scan: bool = False
    body: str | None = None
    warnings: Warnings = ()


class Name(NamedTuple):
    words: tuple[str, ...]
    unit: str

    @classmethod
    def of(cls, text: str, unit: str = "") -> Name:
        if bracketed := re.search(r"[(\[]([^()\[\]]*)[)\]]\s*$", text):
            text, unit = text[: bracketed.start()], bracketed[1]
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
        if len(words) > 1 and words[-1] in UNITS:
            unit = words.pop()
        return cls(tuple(words), unit.strip(" []()").lower())

    @property
    def joined(self) -> str:
        return "".join(self.words)

    def component(self) -> tuple[tuple[str, ...], str] | None:
        """For `q_RS_w`, `tx` and `X Pos`: the words that name the vector, and the axis."""
        *rest, last = self.words or ("",)
        if self.joined in _MAP_AXES:
            return ("map",), _MAP_AXES[self.joined]
        if len(self.words) > 1 and len(last) > 1 and self.words[0] in tuple("wxyz"):
            return self.words[1:], self.words[0]
        if last and last[-1] in "wxyz" and last != "yaw":
            return (*rest, last[:-1]) if last[:-1] or not rest else tuple(rest), last[-1]
        return None


def form_of_names(texts: Sequence[str], rows: Rows, units: Sequence[str] = ()) -> Form | None:
    """None unless the names give one position and one rotation."""
    names = [Name.of(text, units[place] if place < len(units) else "") for place, text in enumerate(texts)]
    if (form := _pose_among(names)) is None:
        return None
    if (unit := names[form.pose[3 if form.rotation == "matrix" else 0]].unit) in _OTHER_LENGTHS:
        raise DataError(
            f"its positions are in {unit}, and nothing says that the points are; give them in the points' "
            "unit, under the plain names x, y and z"
        )
    if any(name.words[:2] == ("p", "rs") for name in names):  # EuRoC's
        form = form._replace(body="the sensor rig")
    form = form._replace(time=time_among(names, rows), number=number_among(names, rows))
    if (
        form.time is None
        and form.number is None
        and names[0].words
        and 0 not in form.pose
        and ascends(rows, 0)
    ):
        guess = DataWarning(
            "time-column", f"its first column, {texts[0]}, is taken as the time", "name it time or frame"
        )
        return form._replace(time=TimeColumn(), warnings=(*form.warnings, guess))
    return form


def _pose_among(names: Sequence[Name]) -> Form | None:
    vectors = collections.defaultdict[tuple[str, ...], dict[str, int]](dict)  # the places, by axis
    matrices = collections.defaultdict[str, dict[str, int]](dict)  # the places, by row and column
    for place, name in enumerate(names):
        if component := name.component():
            if vectors[component[0]].setdefault(component[1], place) != place:
                return None
        elif entry := re.fullmatch(r"([a-z]*)(\d\d)", name.joined):
            matrices[entry[1]][entry[2]] = place
    for entries in matrices.values():
        if whole := _matrix_places(entries, 4):
            return Form("matrix", whole)
    positions = [
        [axes[axis] for axis in "xyz"]
        for words, axes in vectors.items()
        if axes.keys() == set("xyz") and (words[0] in _POSITIONS or words[-1] in _POSITIONS)
    ]
    quaternions = [[axes[axis] for axis in "wxyz"] for axes in vectors.values() if len(axes) == 4]
    if len(positions) != 1 or len(quaternions) > 1:
        return None
    (position,) = positions
    if quaternions:
        return Form("quaternion", position + quaternions[0])
    for entries in matrices.values():
        if turn := _matrix_places(entries, 3):
            return Form("matrix", [*turn[:3], position[0], *turn[3:6], position[1], *turn[6:], position[2]])
    angles = [
        [place for place, name in enumerate(names) if name.words[-1:] == (angle,) and "std" not in name.words]
        for angle in ("roll", "pitch", "yaw")
    ]
    if any(len(places) != 1 for places in angles):
        return None
    stated = [_ANGLE_UNITS.get(names[place].unit) for (place,) in angles]
    some = next(filter(None, stated), None)
    units = None if some is None else [unit or some for unit in stated]
    return Form("angles", position + [place for (place,) in angles], angle_units=units)


def _matrix_places(entries: dict[str, int], columns: int) -> list[int] | None:
    """Of the first three rows, if all are there. Rows and columns may be counted from 0 or from 1."""
    start = int("00" not in entries)
    wanted = [f"{row + start}{column + start}" for row in range(3) for column in range(columns)]
    return [entries[name] for name in wanted] if entries.keys() >= set(wanted) else None


def time_among(names: Sequence[Name], rows: Rows) -> TimeColumn | None:
    def places_of(pattern: str, with_unit: bool = False) -> list[int]:
        spelled = (name.joined + (name.unit if with_unit else "") for name in names)
        return [place for place, word in enumerate(spelled) if re.fullmatch(pattern, word)]

    seconds = places_of(r"(.*stamp|time)?secs?", with_unit=True)
    for pattern, unit in _FRACTIONS.items():
        if len(seconds) == len(fractions := places_of(f"(.*stamp|time)?{pattern}", with_unit=True)) == 1:
            return TimeColumn(seconds[0], SECOND, (fractions[0], unit))
    perhaps = [place for place in places_of(_PERHAPS_A_TIME) if ascends(rows, place)]
    for places in (*map(places_of, _TIMES), perhaps):
        if len(places) > 1:
            raise DataError("has several columns of times; name the poses' own one timestamp")
        if places:
            return TimeColumn(places[0], TIME_UNITS.get(names[places[0]].unit))
    return None


def number_among(names: Sequence[Name], rows: Rows) -> int | None:
    named = (place for place, name in enumerate(names) if name.words and re.fullmatch(_NUMBERS, name.joined))
    # ROS's frame_id is a name, and an id may be that of the robot.
    return next((place for place in named if len(set(_values(rows, place))) == len(rows)), None)


def ascends(rows: Rows, place: int) -> bool:
    values = _values(rows, place)
    return bool(values) and all(earlier < later for earlier, later in itertools.pairwise(values))


def _values(rows: Rows, place: int) -> list[int]:
    """A column's `billionths`, or none unless every row has a number there."""
    try:
        return [billionths(cells[place]) for cells in rows]
    except (ValueError, IndexError):
        return []
