"""Text with one point per line: CSV, XYZ, PTS and their kin."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import DEGREES, XYZ, Cloud, concatenate
from voxcli.errors import DataError
from voxcli.io.columns import UNWANTED
from voxcli.io.formats import input_format
from voxcli.io.lines import (
    EXACT,
    Lines,
    Rows,
    is_missing,
    is_number,
    most_cells,
    open_lines,
    refuse_wide_text,
    split,
)
from voxcli.io.names import MAX_FIELDS, column_names, field_names, record_fields
from voxcli.io.reading import Reading
from voxcli.io.source import Source, left_out, overlong, rounded_integers
from voxcli.io.text.layout import TextLayout, detect, in_degrees, with_axes
from voxcli.support.meanings import COLOUR, NORMAL, is_categorical, is_measured, meaning
from voxcli.warning import DataWarning, Warnings

# The formats whose columns have fixed meanings.
_KNOWN_LAYOUTS = {
    ("pts", 6): (*XYZ, *COLOUR),
    ("pts", 7): (*XYZ, "intensity", *COLOUR),
    ("xyzrgb", 6): (*XYZ, *COLOUR),
    ("xyzn", 6): (*XYZ, *NORMAL),
}
_INTEGER = re.compile(r"[+-]?\d{1,20}")
_WHOLE = re.compile(r"[+-]?\d+(?:[.,]0*)?")
_MAP_COORDINATE = re.compile(r"\d{4,}[.,]")

# The lowest and highest value of each field that has held only whole numbers so far.
Spans = dict[str, tuple[float, float]]


def count(source: Source, reading: Reading) -> int:
    text = source.read_at(source.size // 2, 65_536)
    return source.size * len(text.splitlines()) // len(text)


def widths(source: Source, reading: Reading) -> list[int]:
    with open_lines(source) as lines:
        return [8] * min(max(3, *map(most_cells, ["", *lines.sample()[-9:]])), MAX_FIELDS)


class _Types(NamedTuple):
    """The column types, which are known only once the whole file has been read."""

    parsed: list[np.dtype[Any] | None]
    integers: dict[str, type[np.integer[Any]]]  # the fields that are parsed as floats, and are whole


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    refuse_wide_text(source)
    with open_lines(source) as lines:
        layout = detect(lines.sample())
    kind = input_format(source.name, reading.format).name
    guess, warnings = _parser(layout, reading, kind)
    names = [name for name, stored in zip(guess.names, guess.types, strict=True) if stored is not None]
    system = DEGREES if layout.header and in_degrees(layout.header) and reading.column_names is None else None
    whole: dict[tuple[Any, ...], Cloud] = {}

    def parsed(parser: Rows) -> Iterator[Cloud]:
        if (key := tuple(parser.types)) in whole:
            yield whole[key]
            return
        whole.clear()
        with open_lines(source) as lines:
            blocks = _blocks(lines, layout, parser, rows, kind)
            clouds = (Cloud(record_fields(records, names), crs=system) for records in blocks)
            yield from clouds if rows else [whole.setdefault(key, concatenate(list(clouds)))]

    # Whether a column holds only integers is known only at its end, so streaming reads the file twice.
    learnt = {} if reading.learnt is None else reading.learnt
    long_integers: dict[str, bool] = {}
    guess = dataclasses.replace(guess, long_integers=long_integers)
    if source.name not in learnt:
        try:
            learnt[source.name] = _survey(guess, layout, parsed)
        except DataError:
            floats = [None if stored is None else np.dtype(np.float64) for stored in guess.types]
            if all(stored is None or stored.kind == "f" for stored in guess.types):
                raise
            learnt[source.name] = _survey(dataclasses.replace(guess, types=floats), layout, parsed)
    types: _Types = learnt[source.name]
    for cloud in parsed(dataclasses.replace(guess, types=types.parsed)):
        if types.integers:
            cloud = cloud.with_fields(
                {name: cloud.fields[name].astype(one) for name, one in types.integers.items()}
            )
        rounded = tuple(
            rounded_integers(
                name, "has long integers among fractions or empty cells", "write an integer in every row"
            )
            for name, stored in zip(guess.names, types.parsed, strict=True)
            if long_integers.get(name) and stored is not None and stored.kind == "f" and name not in XYZ
        )
        yield dataclasses.replace(cloud, notices=warnings + rounded)


def _survey(parser: Rows, layout: TextLayout, parsed: Callable[[Rows], Iterable[Cloud]]) -> _Types:
    columns = {
        name: n for n, name in enumerate(parser.names) if parser.types[n] is not None and name not in XYZ
    }
    floats = {name: n for name, n in columns.items() if parser.types[n] == np.float64 and layout.sample}
    sampled = {name: [cells[n] for cells in layout.sample] for name, n in floats.items()}
    narrowed = {name for name, cells in sampled.items() if _may_be_integers(name, cells)}
    spans: Spans = {
        name: (0, 0)
        for name, cells in sampled.items()
        if name in narrowed or all(map(_WHOLE.fullmatch, cells))
    }
    for cloud in parsed(parser) if spans or len(floats) < len(columns) else ():
        spans = _still_whole(spans, cloud)
    types = list(parser.types)
    for name in spans.keys() & (parser.long_integers or ()):
        low, high = spans.pop(name)
        # The bounds are inclusive because, as a float, each type's maximum rounds up to a power of two.
        if low >= -(2**63) and high <= (2**63 if low < 0 else 2**64):
            types[columns[name]] = np.dtype(np.uint64 if high >= 2**63 and low >= 0 else np.int64)
    found = {name: _integer_type(name, spans) for name in spans if name in narrowed}
    return _Types(types, {name: one for name, one in found.items() if one is not None})


def _blocks(
    lines: Lines, layout: TextLayout, parser: Rows, rows: int | None, kind: str
) -> Iterator[NDArray[Any]]:
    while lines.number < layout.skip:
        lines.take(layout.skip - lines.number)
    if layout.promised is None:
        yield from parser.blocks(lines, None, rows)
        return
    total = 0
    expected: int | None = layout.promised
    while expected is not None:
        total += expected
        yield from parser.blocks(lines, expected, rows)
        while (ahead := lines.peek(1)) and not any(split(ahead[0].strip("\x1a"), layout.separator)):
            lines.take(1)
        # A .pts file may hold several scans, each under its own count.
        more = ahead and kind == "pts" and ahead[0].strip().isdecimal()
        expected = int(lines.take(1)[0].strip()[:18]) if more else None
    if spare := lines.skip(None):
        raise overlong(total, f"{spare:,} more lines")


def _parser(layout: TextLayout, reading: Reading, kind: str) -> tuple[Rows, Warnings]:
    header, sample = layout.header, layout.sample
    width = len(header or (sample[0] if sample else XYZ))
    columns = [[cells[n] for cells in sample if not is_missing(cells[n])] for n in range(width)]
    numeric = [not sample or 2 * sum(map(is_number, cells)) >= len(cells) > 0 for cells in columns]
    if header and not isinstance(reading.column_names, tuple):
        column_names(reading.column_names, width)
        named = [name or f"column{n + 1}" for n, name in enumerate(with_axes(header))]
        names = field_names(named, "name them all with --columns, such as x,y,z,intensity")
        # A spreadsheet's or pandas' row numbers have no name.
        numeric[0] = numeric[0] and bool(header[0])
    elif (kind, width) in _KNOWN_LAYOUTS and not isinstance(reading.column_names, tuple):
        column_names(reading.column_names, width)
        names = _KNOWN_LAYOUTS[kind, width]
    else:
        names = column_names(reading.column_names, width)
        if reading.column_names is None and layout.doubt:
            raise DataError(
                f"the comment {layout.doubt.strip()[:60]!r} does not name all {width} columns; name them "
                "with --columns, as in --columns id,x,y,z"
            )
        if reading.column_names is None:
            _check_unnamed(columns, numeric)
    axes = [names.index(axis) for axis in XYZ]
    types = [_parsed_type(columns[n], n in axes) if numeric[n] or n in axes else None for n in range(width)]
    words = [name for n, name in enumerate(names) if types[n] is None and (not header or header[n])]
    words = [name for name in words if not name.startswith(UNWANTED)]
    warnings = left_out(words, "the columns {} start with no numbers and are left out")
    if (
        reading.column_names is None
        and names[-1] == f"column{width}"
        and width >= 6
        and _are_bytes(columns[-3:])
    ):
        fix = f"if so, give --columns {','.join((*names[:-3], *COLOUR))}"
        warnings += (
            DataWarning("unnamed-colour", "its last three columns may be colour, but have no names", fix),
        )
    parser = Rows(names, types, layout.separator, layout.decimal_comma, axes)
    if layout.open_ended is not None:
        warnings += left_out([layout.open_ended], "the list {} is left out")
        parser = dataclasses.replace(parser, rewrite=lambda line: " ".join(line.split(None, width)[:width]))
    return parser, warnings


def _are_bytes(columns: list[list[str]]) -> bool:
    cells = [cell for column in columns for cell in column]
    return bool(cells) and all(cell.isdecimal() and len(cell) <= 3 and int(cell) < 256 for cell in cells)


def _check_unnamed(columns: list[list[str]], numeric: list[bool]) -> None:
    """Refuse a file with no header whose first column seems to name or number the points.

    Surveyors' files start each row that way, and often put northing before easting.
    """
    if len(columns) < 4 or not columns[0]:
        return
    numbers = [int(cell) for cell in columns[0] if _INTEGER.fullmatch(cell)]
    # Point numbers may have gaps. With under eight rows, they must be consecutive or precede map coordinates.
    counting = len(set(numbers)) == len(columns[0]) >= 3 and (
        len(numbers) >= 8
        or max(numbers) - min(numbers) < len(numbers)
        or all(_MAP_COORDINATE.match(cell) for cell in columns[1] + columns[2])
    )
    measured = all(any(not _INTEGER.fullmatch(cell) for cell in cells) for cells in columns[1:4])
    if not numeric[0] or (counting and measured):
        raise DataError(
            "its first column seems to name or number the points; name all columns, as in --columns id,x,y,z "
            f"(--columns {len(columns)} takes the first three as x, y, z)"
        )


def _parsed_type(cells: list[str], axis: bool) -> np.dtype[Any]:
    """The type to parse a column as: float64, unless that would round integers such as nanosecond times."""
    if not axis and cells and all(map(_INTEGER.fullmatch, cells)):
        low, high = min(map(int, cells)), max(map(int, cells))
        if max(-low, high) > EXACT and low >= -(2**63) and high < (2**63 if low < 0 else 2**64):
            return np.dtype(np.int64 if high < 2**63 else np.uint64)
    return np.dtype(np.float64)


def _may_be_integers(name: str, cells: list[str]) -> bool:
    spelled = not is_measured(name) and all(map(_INTEGER.fullmatch, cells))
    return spelled or is_categorical(name) or meaning(name) in (*COLOUR, "alpha")


def _still_whole(spans: Spans, cloud: Cloud) -> Spans:
    return {
        name: (min(low, values.min(initial=0)), max(high, values.max(initial=0)))
        for name, (low, high) in spans.items()
        if (np.rint(values := cloud.fields[name]) == values).all()
    }


def _integer_type(name: str, spans: Spans) -> type[np.integer[Any]] | None:
    low, high = spans[name]
    if meaning(name) in (*COLOUR, "alpha"):
        colours = [span for other, span in spans.items() if meaning(other) in COLOUR]
        high = max([high, *(span[1] for span in colours)])
        if len(colours) < 3 or high <= 1:  # fractions of 1 that happen to be whole, or no colour at all
            return None
        if low >= 0 and high < 2**16:
            return np.uint8 if high < 2**8 else np.uint16
    return np.int32 if max(-low, high) < 2**31 else np.int64 if max(-low, high) <= EXACT else None
