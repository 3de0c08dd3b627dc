"""Lines of text: the header above a PLY or PCD file, and rows of numbers in any format."""

from __future__ import annotations

import collections
import contextlib
import csv
import decimal
import functools
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError
from voxcli.io.names import MAX_FIELDS
from voxcli.io.source import Source, truncated
from voxcli.support.casting import cast

MAX_HEADER_BYTES = 1 << 20
EXACT = 2**53  # from here on, float64 skips whole numbers
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 1000, 1 << 18
_BLOCK_CHARACTERS = 1 << 18  # parsing a block takes up to 50 times its size in memory
_MAX_LINE = 1 << 20
_BLANK = " \t\x1a\0"
_MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none", "-nan(ind)", "1.#qnan", "-1.#ind"})
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_LONG_INTEGER = re.compile(r"[+-]?\d{16,40}")
# Older NumPy releases read 0.5 into an integer column as 0, and wrap values that are too large.
_LOADTXT_TRUNCATES = np.lib.NumpyVersion(np.__version__) < "2.3.0"

# A spreadsheet's #DIV/0! or ####, and a point named #12, start a row and no comment.
COMMENT = re.compile(r'^(\s*"?)(?:/{2,}|%|(?!#(?:N/A|[A-Z/0]+[!?]|(?:#+|\d+)"?[,;\t|]))#+)\s*')


def refuse_wide_text(source: Source) -> None:
    if source.head[:2] in (b"\xff\xfe", b"\xfe\xff") or b"\0" in source.head[:4]:
        raise DataError("is UTF-16 or no text at all; save it as UTF-8, or give --format")


def header_lines(source: Source) -> Iterator[tuple[list[str], int, int]]:
    """Each line's words, its number, and the offset of what follows it."""
    refuse_wide_text(source)
    text = source.read_at(0, MAX_HEADER_BYTES)
    first = source.head.splitlines(keepends=True)[0]
    newline = b"\r" if first.endswith(b"\r") else b"\n"
    start = 0
    for number in itertools.count(1):
        if start >= len(text):
            return
        end = text.find(newline, start) + 1 or len(text)
        yield text[start:end].decode("utf-8-sig", "replace").split(), number, end
        start = end


class Lines:
    """The lines of a file from some offset on, with their numbers."""

    def __init__(self, text: io.TextIOWrapper, number: int) -> None:
        self._text = text
        self._ahead: collections.deque[str] = collections.deque()
        self.number = number  # of the last line taken

    def _fill(self) -> bool:
        block = self._text.read(_BLOCK_CHARACTERS)
        rest = self._text.readline(_MAX_LINE)
        if len(rest) == _MAX_LINE:
            raise DataError(f"has a line of over {_MAX_LINE:,} characters; write one point per line")
        if block:
            self._ahead += (block + rest).removesuffix("\n").split("\n")
        return bool(block)

    def peek(self, count: int) -> list[str]:
        while len(self._ahead) < count and self._fill():
            pass
        return list(itertools.islice(self._ahead, count))

    def sample(self) -> list[str]:
        """Peek at the next thousand lines, or fewer if they are long: inspecting cells is slow."""
        sample, room = list[str](), _SAMPLE_CHARACTERS
        while len(sample) < _SAMPLE_LINES and room > 0 and (len(sample) < len(self._ahead) or self._fill()):
            line = self._ahead[len(sample)]
            if len(line) > 2 * MAX_FIELDS and COMMENT.match(line) and most_cells(line) > MAX_FIELDS + 1:
                line = "#"
            sample.append(line)
            room -= min(len(line), _SAMPLE_CHARACTERS // 8)
        return sample

    def next_filled(self) -> str | None:
        """The next line that is not blank."""
        while (lines := self.take(1)) and not lines[0].strip(_BLANK):
            pass
        return lines[0] if lines else None

    def take(self, most: int | None) -> list[str]:
        """Consume up to `most` lines. The list is empty only at the end of the file."""
        if not self._ahead:
            self._fill()
        if most is None or most >= len(self._ahead):
            lines = list(self._ahead)
            self._ahead.clear()
        else:
            lines = [self._ahead.popleft() for _ in range(most)]
        self.number += len(lines)
        return lines

    def skip(self, most: int | None) -> int:
        """Skip `most` non-blank lines (None: all of them), and return how many were skipped."""
        found = 0
        while lines := self.take(None if most is None else most - found):
            found += sum(1 for line in lines if line.strip(_BLANK))
        return found


@contextlib.contextmanager
def open_lines(source: Source, offset: int = 0, number: int = 0) -> Iterator[Lines]:
    source.file.seek(offset)
    text = io.TextIOWrapper(source.file, encoding="utf-8-sig", errors="replace")
    try:
        yield Lines(text, number)
    finally:
        text.detach()


def most_cells(line: str) -> int:
    """How many cells with something in them a line has, by the separator that gives the most."""
    return max(sum(map(bool, map(str.strip, line.split(separator)))) for separator in (None, *",;|"))


def split(line: str, separator: str | None) -> list[str]:
    """A line's cells without their quotes. The separator None stands for any white space."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    if separator is None:
        line = line.strip().replace("\t", " ")
    try:
        cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def to_float(cell: str) -> float:
    try:
        if "_" not in cell:  # Python would take 1_000
            return math.nan if is_missing(cell) else float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        pass
    raise ValueError(f"it has no plain number in {cell!r}")


def is_number(cell: str) -> bool:
    if is_missing(cell):
        return False
    try:
        to_float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def has_decimal_comma(sample: list[list[str]], separator: str | None) -> bool:
    numbers = [cell for cells in sample for cell in cells if "," in cell or "." in cell]
    commas = [cell for cell in numbers if "," in cell and is_number(cell)]
    if not commas:
        return False
    dotted = next((cell for cell in numbers if "." in cell and is_number(cell)), None)
    if dotted or (separator != ";" and all(map(_GROUPED.fullmatch, commas))):
        raise DataError(
            f"the comma in {commas[0]!r} may mark decimals or thousands; save it with decimal points "
            "and no thousands separator"
        )
    return True


def _to_integer(cell: str) -> int:
    if "_" in cell or (value := int(cell)) < 0:  # older NumPy also wraps a negative into uint64
        raise ValueError(cell)
    return value


@dataclass(frozen=True)
class Rows:
    """A parser from lines of text to NumPy records."""

    names: Sequence[str]
    types: Sequence[np.dtype[Any] | None]  # None: a column that is left out
    separator: str | None = None
    decimal_comma: bool = False
    required: Sequence[int] = ()  # columns that may not be empty
    rewrite: Callable[[str], str] | None = None  # applied to each line first
    # If given, the parser records here each float column that held an integer beyond `EXACT`, and whether any
    # such integer was rounded.
    long_integers: dict[str, bool] | None = None
    wraps: bool = False  # a record may run over several lines

    def blocks(self, lines: Lines, count: int | None, rows: int | None) -> Iterator[NDArray[Any]]:
        """The next `count` records, or all that are left, in at least one block."""
        found = 0
        while block := lines.take(rows if count is None else min(rows or count, count - found)):
            if self.wraps:
                block = unwrapped(block, len(self.types), lambda: lines.take(1))
            if not any(map(str.strip, block)):
                continue
            try:
                records = self._parse(block, lines.number - len(block) + 1)
            except _CutShort as cut:
                if count is None or any(line.strip() for line in block[cut.position + 1 :]) or lines.skip(1):
                    raise DataError(str(cut)) from None
                raise truncated(count, found + cut.complete) from None
            found += len(records)
            if len(records):
                yield records
        if count is not None and found < count:
            raise truncated(count, found)
        if not found:
            yield np.empty(0, self._stored)

    @functools.cached_property
    def _stored(self) -> np.dtype[Any]:
        return np.dtype([(f"f{n}", stored) for n, stored in enumerate(self.types) if stored is not None])

    @functools.cached_property
    def _wide(self) -> np.dtype[Any]:
        """The record type to parse into: narrow types become float64, so that overflow can be detected."""
        types = ((own, self._stored[own]) for own in self._stored.names or ())
        return np.dtype([(own, stored if stored.itemsize == 8 else np.float64) for own, stored in types])

    def _parse(self, lines: list[str], number: int) -> NDArray[Any]:
        wide = self._wide
        records = np.empty(0, wide)
        if self.rewrite is not None:
            lines = [self.rewrite(line) for line in lines]
        try:
            if any(map(str.strip, lines)):
                records = self._parse_clean(lines, wide)
        except ValueError:
            records = np.array(list(self._parse_slowly(lines, number)), wide)
        if self.long_integers is not None:
            self._note_long_integers(records, lines, self.long_integers)
        with np.errstate(all="ignore"):
            stored = records.astype(self._stored, copy=False)
        for own in wide.names or () if stored.dtype != wide else ():
            # A float is printed with more digits than it has, so only one that overflows is refused.
            values = records[own] if stored.dtype[own].kind != "f" else records[own][np.isinf(stored[own])]
            what = f"{self.names[int(own[1:])]} is declared as"
            cast(values, stored.dtype[own], what, "correct the value or the header")
        return stored

    def _note_long_integers(self, records: NDArray[Any], lines: list[str], found: dict[str, bool]) -> None:
        names = records.dtype.names or ()
        large = np.abs(records.view(np.float64)) >= EXACT
        if not large.any():
            return
        suspects = (names[n] for n in np.flatnonzero(large.reshape(len(records), -1).any(axis=0)))
        columns = [int(own[1:]) for own in suspects if records.dtype[own].kind == "f"]
        columns = [n for n in columns if not found.get(self.names[n])]
        for cells in (
            split(line, self.separator) for line in lines if columns and _LONG_INTEGER.search(line)
        ):
            for n in columns:
                if (
                    n < len(cells)
                    and _LONG_INTEGER.fullmatch(cells[n])
                    and abs(whole := int(cells[n])) >= EXACT
                ):
                    found[self.names[n]] = found.get(self.names[n], False) or float(whole) != whole

    def _parse_clean(self, lines: list[str], wide: np.dtype[Any]) -> NDArray[Any]:
        if self.decimal_comma:
            if any("." in line for line in lines):
                raise ValueError("both decimal marks")
            lines = [line.replace(",", ".") for line in lines]
        # Columns that are left out are still read, so that a row of the wrong length is noticed.
        every = [(f"f{n}", "U1" if stored is None else wide[f"f{n}"]) for n, stored in enumerate(self.types)]
        whole = (n for n, (_, stored) in enumerate(every) if np.dtype(stored).kind in "iu")
        strict: Any = dict.fromkeys(whole, _to_integer) if _LOADTXT_TRUNCATES else None
        records = np.loadtxt(
            lines, every, comments=None, delimiter=self.separator, converters=strict, ndmin=1, encoding=None
        )
        return records[list(wide.names or ())].astype(wide, copy=False)

    def _parse_slowly(self, lines: list[str], first: int) -> Iterator[tuple[Any, ...]]:
        """Copes with blank rows, comments, quotes and empty cells, and names the line that is wrong."""
        complete = 0
        for position, line in enumerate(lines):
            cells = split(line.strip("\x1a\ufeff"), self.separator)
            if not any(cells) or self._is_comment(line, cells):
                continue
            while len(cells) > len(self.types) and not cells[-1]:
                cells.pop()
            while len(cells) < len(self.types) and self.separator and self.types[len(cells)] is None:
                cells.append("")
            if len(cells) != len(self.types):
                message = (
                    f"line {first + position:,} has {len(cells)} values instead of {len(self.types)} "
                    f"({line.strip()[:40]!r}): it is truncated or wrong; correct or remove it"
                )
                raise _CutShort(message, position, complete)
            complete += 1
            yield tuple(
                self._value(cell, column, first + position)
                for column, cell in enumerate(cells)
                if self.types[column] is not None
            )

    def _is_comment(self, line: str, cells: list[str]) -> bool:
        named_point = self.types[0] is None and len(cells) == len(self.types)
        return bool(COMMENT.match(line)) and not named_point

    def _value(self, cell: str, column: int, number: int) -> float | int:
        stored: Any = self.types[column]
        try:
            if (not cell and column in self.required) or (self.decimal_comma and "." in cell):
                raise ValueError(cell)
            if stored.kind != "f" and stored.itemsize == 8:
                exact = decimal.Decimal(cell.replace(",", ".") if self.decimal_comma else cell)
                if "_" in cell or exact.adjusted() > 20 or exact != exact.to_integral_value():
                    raise ValueError(cell)
                if not np.iinfo(stored).min <= int(exact) <= np.iinfo(stored).max:
                    raise ValueError(cell)
                return int(exact)
            return to_float(cell.replace(",", ".") if self.decimal_comma else cell)
        except (ValueError, ArithmeticError):
            mark = "comma" if self.decimal_comma else "point"
            raise DataError(
                f"line {number:,} has {cell[:40]!r} for {self.names[column]}; write a plain number there, "
                f"with a decimal {mark} and no thousands separator"
            ) from None


class _CutShort(Exception):
    """A row of the wrong length, which at the end of a file means that it is truncated."""

    def __init__(self, message: str, position: int, complete: int) -> None:
        super().__init__(message)
        self.position, self.complete = position, complete


def unwrapped(lines: list[str], width: int, more: Callable[[], list[str]] = list) -> list[str]:
    """With each record of `width` cells on its first line, and its others blank to keep the lines' numbers.

    `more` gives the next line, if the last record needs it.
    """
    lines, first, cells = list(lines), 0, 0
    for place, line in enumerate(lines):
        if cells:
            lines[first], lines[place] = f"{lines[first]} {line}", ""
        else:
            first = place
        cells += len(line.split())
        if cells >= width:
            cells = 0
        elif cells and place + 1 == len(lines):
            lines += more()
    return lines


def declared_rows(names: Sequence[str], types: Sequence[Any], sample: Sequence[str]) -> Rows:
    """The parser for lines like those of `sample`, whose header declares these columns."""
    has_commas = any("," in line for line in sample)
    decimal_comma = has_commas and has_decimal_comma([line.split() for line in sample], None)
    sample = [line.replace(",", ".") for line in sample] if decimal_comma else sample
    return Rows(names, _widened(names, types, sample), decimal_comma=decimal_comma)


def _widened(names: Sequence[str], types: Sequence[Any], sample: Sequence[str]) -> list[Any]:
    """`types`, with float64 coordinates if the text has digits that the declared float32 would lose.

    Exporters declare `float` out of habit and then print UTM coordinates to the millimetre.
    """
    axes = [
        column for column, name in enumerate(names) if name in ("x", "y", "z") and types[column] == np.float32
    ]
    for cells in map(str.split, sample):
        for cell in (cells[column] for column in axes if len(cells) == len(names)):
            with contextlib.suppress(ValueError), np.errstate(all="ignore"):
                value, decimals = float(cell), cell.partition(".")[2]
                lost = abs(float(np.float32(value)) - value) if abs(value) > 2**14 else 0
                if decimals.isdigit() and max(1e-3, 0.51 * 0.1 ** len(decimals)) < lost < math.inf:
                    return [np.dtype(np.float64) if n in axes else stored for n, stored in enumerate(types)]
    return list(types)
