"""Which columns of a table hold a pose: by the names in its header, or else by the forms that tools write."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from voxcli.errors import DataError
from voxcli.io.lines import COMMENT, to_float
from voxcli.io.text.layout import is_number
from voxcli.io.text.table import header_cells
from voxcli.sources.times import SECOND, TIME_UNITS

NAMES = "name the columns time, x, y, z and either qx, qy, qz, qw or roll, pitch, yaw"
FORMS = f"give rows of 12 or 16 numbers, or TUM's rows of time, x, y, z, qx, qy, qz, qw, or {NAMES}"

Rotation = Literal["matrix", "quaternion", "angles", "rotation vector"]

_ANGLE_UNITS = {
    "rad": 1.0,
    "radians": 1.0,
    "deg": math.pi / 180,
    "degrees": math.pi / 180,
    "°": math.pi / 180,
}
_OTHER_LENGTHS = ("mm", "cm", "km", "ft", "feet")
_UNITS = {*TIME_UNITS, *_ANGLE_UNITS, *_OTHER_LENGTHS, "m", "meters", "metres"}
_POSITIONS = {"", "t", "p", "pos", "position", "translation", "trans", "loc", "location", "pose"}
_OTHER_AXES = {"east": "x", "easting": "x", "north": "y", "northing": "y", "up": "z"}
_OTHER_AXES.update(dict.fromkeys(("altitude", "alt", "height", "elevation"), "z"))
# From the best evidence down. A ROS message's own stamp goes before the time at which it was recorded.
_TIMES = (
    r".*headerstamp",
    r"(time)?stamp",
    r".*(time)?stamp.*",
    r"t|ts|times?",
    r".*time|time.*|secs?|seconds",
)
_NUMBERS = r"(key)?(frame|scan)?(id|idx|index|no|nr|num|number|counter)?"
_PROSE = {"the", "of", "in", "on", "and", "for", "from", "with", "by", "to", "at", "is"}
_FAST_LIO_DEGREE = 1 / 57.3  # its own constant


class Key(NamedTuple):
    """The column that says which scan or time a pose is for."""

    column: int = 0
    holds: Literal["times", "numbers", "either"] = "either"
    unit: int | None = None  # of the times, in nanoseconds; None if their size has to tell
    nanoseconds: int | None = None  # the other column, where times are split in two


class Form(NamedTuple):
    """The places of a table's columns, and what they mean."""

    rotation: Rotation
    pose: Sequence[int]  # a matrix row by row; or else x, y, z and the rotation, a quaternion as w, x, y, z
    key: Key | None = None
    angle_unit: float | None = None  # in radians
    length_unit: str | None = None  # if it is not the metre
    width: int | None = None  # every row's, where the columns have no names
    from_first_scan: bool = False
    body: str | None = None


class _Name(NamedTuple):
    words: tuple[str, ...]
    unit: str

    @classmethod
    def of(cls, text: str, unit: str = "") -> _Name:
        if bracketed := re.search(r"[(\[]([^()\[\]]*)[)\]]\s*$", text):
            text, unit = text[: bracketed.start()], bracketed[1]
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
        if len(words) > 1 and words[-1] in _UNITS:
            unit = words.pop()
        return cls(tuple(words), unit.strip(" []()").lower())

    @property
    def joined(self) -> str:
        return "".join(self.words)

    def component(self) -> tuple[tuple[str, ...], str] | None:
        """For `q_RS_w`, `tx` and `X Pos`: the words that name the vector, and the axis."""
        *rest, last = self.words or ("",)
        if self.joined in _OTHER_AXES:
            return ("map",), _OTHER_AXES[self.joined]
        if len(self.words) > 1 and len(last) > 1 and self.words[0] in tuple("wxyz"):
            return self.words[1:], self.words[0]
        if last and last[-1] in "wxyz" and last != "yaw":
            return (*rest, last[:-1]) if last[:-1] or not rest else tuple(rest), last[-1]
        return None


def form_of_text(titles: Sequence[str], sample: Sequence[Sequence[str]]) -> Form:
    """From the lowest title line that is a header, or else from the number of columns."""
    width, units, unknown = len(sample[0]), list[str](), None
    for title in reversed(titles):
        cells, is_delimited = header_cells(title, width)
        bare = [cell.strip(" []()").lower() for cell in cells]
        if not units and 2 * sum(word in _UNITS for word in bare) > sum(map(_is_word, bare)):
            units = cells
            continue
        if re.match(r'\s*(""|[,;\t])', title) and len(cells) == width - 1:  # pandas' row numbers
            cells = ["", *cells]
        if form := form_of_names(cells[:width], sample[0], units if len(units) >= width - 4 else ()):
            return form
        if bare[1:4] == ["q", "p", "v"]:  # OpenVINS' whole state
            return Form("quaternion", (5, 6, 7, 4, 1, 2, 3), Key(holds="times"), body="an IMU")
        if unknown is None and len(cells) == width and _is_header(title, cells, is_delimited):
            unknown = cells
    if unknown and width not in (4, 12, 13, 16, 17):  # a matrix in another order would be no rigid one
        axes = [(_Name.of(cell).component() or ((), ""))[1] for cell in unknown]
        if width != 8 or axes[1:4] + axes[7:] != list("xyzw"):
            raise DataError(
                f"has columns that are not known as a pose's ({', '.join(unknown)[:200]}); {NAMES}"
            )
    form = _form_by_width(sample, "\n".join(titles))
    named = _key_among([_Name.of(unknown[0])], sample[0]) if unknown and form.key else None
    return form._replace(key=named or form.key)


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _is_header(title: str, words: Sequence[str], is_delimited: bool) -> bool:
    """Whether a line with a word for each column names them. A title may be a sentence of that length."""
    if sum(word.lower() in _PROSE for word in words) >= 2:
        return False
    like_names = sum(bool(re.search(r"^.$|^[tpqr][wxyz]$|\w[_.]\w|[a-z]\d", word, re.I)) for word in words)
    return is_delimited or like_names >= 3 or not COMMENT.match(title)


def _form_by_width(sample: Sequence[Sequence[str]], titles: str) -> Form:
    width = len(sample[0])
    if width in (4, 12, 16):  # four lines of four are a matrix too
        return Form("matrix", range(width), width=width)
    if width in (13, 17):  # KITTI-360's and MulRan's
        return Form("matrix", range(1, width), Key(), width=width)
    if width == 8:
        letters = "".join(re.findall(r"\b(?:q(?:\w*[_.])?)?(wxyz|[wxyz])\b", titles.lower()))
        return Form(
            "quaternion", (1, 2, 3, *((4, 5, 6, 7) if "wxyz" in letters else (7, 4, 5, 6))), Key(), width=8
        )
    if width in (25, 26) and all(map(is_number, last := sample[-1])) and len(last) == width:
        numbers = list(map(to_float, last))
        if 9.7 < math.hypot(*numbers[22:25]) < 9.9:  # FAST-LIO's logs end in its estimate of gravity
            log = Form(
                "angles", (4, 5, 6, 1, 2, 3), Key(0, "times", SECOND), width=width, from_first_scan=True
            )
            if width == 26:
                return log._replace(angle_unit=_FAST_LIO_DEGREE, body="an IMU")
            if not any(numbers[7:10] + numbers[13:16]):
                return log._replace(rotation="rotation vector", body="an IMU")
    raise DataError(f"has rows of {width} numbers with no names; {FORMS}")


def form_of_names(texts: Sequence[str], first_row: Sequence[str], units: Sequence[str] = ()) -> Form | None:
    """None unless the names give one position and one rotation."""
    names = [_Name.of(text, units[place] if place < len(units) else "") for place, text in enumerate(texts)]
    vectors = collections.defaultdict[tuple[str, ...], dict[str, int]](dict)
    entries = collections.defaultdict[str, dict[str, int]](dict)  # of matrices, by row and column
    for place, name in enumerate(names):
        if component := name.component():
            if vectors[component[0]].setdefault(component[1], place) != place:
                return None
        elif entry := re.fullmatch(r"([a-z]*)(\d\d)", name.joined):
            entries[entry[1]][entry[2]] = place
    positions = [
        [axes[axis] for axis in "xyz"]
        for words, axes in vectors.items()
        if axes.keys() == set("xyz")
        and not _POSITIONS.isdisjoint((words[0], words[-1]) + ("",) * (words == ("map",)))
    ]
    forms = [Form("matrix", whole) for one in entries.values() if (whole := _matrix_places(one, 4))]
    if len(positions) == 1:
        forms += _forms_with(positions[0], names, vectors, entries)
    if not forms or sum(form.rotation == forms[0].rotation for form in forms) > 1 + (
        forms[0].rotation == "matrix"
    ):
        return None
    unit = names[forms[0].pose[3 if forms[0].rotation == "matrix" else 0]].unit
    return forms[0]._replace(
        length_unit=unit if unit in _OTHER_LENGTHS else None,
        body="the sensor rig" if any(name.words[:2] == ("p", "rs") for name in names) else None,  # EuRoC's
        key=_key_among(names, first_row),
    )


def _forms_with(
    position: Sequence[int],
    names: Sequence[_Name],
    vectors: dict[tuple[str, ...], dict[str, int]],
    entries: dict[str, dict[str, int]],
) -> Iterator[Form]:
    """A form for each rotation that the names give, the most exact kind first."""
    for axes in vectors.values():
        if len(axes) == 4:
            yield Form("quaternion", (*position, *(axes[axis] for axis in "wxyz")))
    for one in entries.values():
        if turn := _matrix_places(one, 3):
            yield Form("matrix", [at for row in range(3) for at in (*turn[3 * row :][:3], position[row])])
    angles = [
        [place for place, name in enumerate(names) if name.words[-1:] == (angle,) and "std" not in name.words]
        for angle in ("roll", "pitch", "yaw")
    ]
    if all(len(places) == 1 for places in angles):
        unit = _ANGLE_UNITS.get(names[angles[2][0]].unit)
        yield Form("angles", (*position, *(places[0] for places in angles)), angle_unit=unit)


def _matrix_places(entries: dict[str, int], columns: int) -> list[int] | None:
    """Of the first three rows, if all are there. Rows and columns may be counted from 0 or from 1."""
    start = int("00" not in entries)
    wanted = [f"{row + start}{column + start}" for row in range(3) for column in range(columns)]
    return [entries[name] for name in wanted] if entries.keys() >= set(wanted) else None


def _key_among(names: Sequence[_Name], first_row: Sequence[str]) -> Key | None:
    spelled = [name.joined + name.unit * name.unit.endswith(("sec", "secs")) for name in names]
    halves = [
        [place for place, word in enumerate(spelled) if re.fullmatch(rf"(.*stamp|time)?{half}s?", word)]
        for half in ("sec", "n(ano)?sec")
    ]
    if all(len(places) == 1 for places in halves):
        return Key(halves[0][0], "times", SECOND, halves[1][0])
    for pattern in _TIMES:
        places = [place for place, name in enumerate(names) if re.fullmatch(pattern, name.joined)]
        if len(places) > 1:
            raise DataError("has several columns of times; name the poses' own one timestamp")
        if places:
            return Key(places[0], "times", TIME_UNITS.get(names[places[0]].unit))
    for place, (name, cell) in enumerate(zip(names, first_row, strict=False)):
        if name.words and re.fullmatch(_NUMBERS, name.joined) and is_number(cell):
            return Key(place, "numbers")
    return None
