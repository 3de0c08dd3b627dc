"""A table of numbers that is not a cloud, such as poses, with the separators and cells of a cloud's text."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from voxcli.errors import DataError
from voxcli.io.lines import COMMENT, Lines, has_decimal_comma, is_missing, is_number, split
from voxcli.io.text.layout import separator_of

_ANY_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")
_ONLY_NUMBERS = re.compile(r"[-+.,;\deE\s]*")
_TRAILING_COMMENT = re.compile(r"\s(?:#(?![A-Z/0]+[!?]|N/A|#)|//).*|(?<=\d)(?:#|//).*")
_BRACKETS = str.maketrans("[]()", "    ")
_HEADER_LABEL = re.compile(r"^[A-Za-z ]{3,40}[:=]\s+")  # as in `# Columns: time x y z`
# A title may hold a few numbers, such as a date's. A row has more, even if one of its cells is damaged.
_MOST_NUMBERS_IN_A_TITLE = 3


class Table:
    """Its titles and first rows are looked at when it is made, and `rows` then reads it a block at a time."""

    def __init__(self, lines: Lines) -> None:
        self._lines, ahead = lines, lines.sample()
        if any("\0" in line.rstrip("\0") for line in ahead[:2]):
            raise DataError("is UTF-16, compressed or a workbook; save it as plain text in UTF-8")
        self._first = next((place for place, line in enumerate(ahead) if not _is_title(line)), len(ahead))
        self.titles = [line for line in ahead[: self._first] if line.strip(' \t,;"')]
        rows = list(filter(None, map(_tidied, ahead[self._first :])))
        self._separator = separator_of([row.lstrip(" \t,;") for row in rows])
        header = next((title for title in reversed(self.titles) if len(header_cells(title, 0)[0]) > 3), "")
        if rows and "\t" in header and header.rstrip().count("\t") == max(row.count("\t") for row in rows):
            self._separator = "\t"
        self._decimal_comma = has_decimal_comma(
            [split(row, self._separator) for row in rows], self._separator
        )
        # Under a header, an empty cell keeps its place, unless the whole table starts in a later column.
        self._indent: int | None = None
        if self._separator and self._separator in header:
            self._indent = min(_leading_empty(split(line, self._separator)) for line in (header, *rows))
        self.sample = list(map(self._cells, rows))

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and its cells, in which numbers have a decimal point."""
        while block := self._lines.take(None):
            for number, line in enumerate(block, self._lines.number - len(block) + 1):
                if number > self._first and (row := _tidied(line)):
                    yield number, self._cells(row)

    def _cells(self, row: str) -> list[str]:
        if self._indent is not None:
            cells = split(row, self._separator)[self._indent :]
        elif not self._decimal_comma and _ONLY_NUMBERS.fullmatch(row):
            cells = _ANY_SEPARATOR.split(row.lstrip(" \t,;"))
        else:
            cells = split(_unwrapped(row), self._separator)
        return [cell.replace(",", ".") for cell in cells] if self._decimal_comma else cells


def _leading_empty(cells: Sequence[str]) -> int:
    return next((place for place, cell in enumerate(cells) if cell), 0)


@contextlib.contextmanager
def open_table(path: str, what: str) -> Iterator[Table]:
    """Every `DataError` in the block gets the file's name. `what` says which file is wanted."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as text:
            yield Table(Lines(text, 0))
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}); give {what}") from error
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


def _is_title(line: str) -> bool:
    if COMMENT.match(line):
        return True
    words = re.findall(r'[^][()\s,;|"]+', _tidied(line))
    numbers = sum(is_number(word) or is_missing(word) for word in words)
    return not words or (numbers < len(words) and numbers <= _MOST_NUMBERS_IN_A_TITLE)


def _tidied(line: str) -> str:
    """A row without comments, brackets, empty cells at its end, or quotes around all of it."""
    if not _ONLY_NUMBERS.fullmatch(line):
        if COMMENT.match(line):
            return ""
        line = _TRAILING_COMMENT.sub("", line).strip("\x1a\0\ufeff")
        if not re.search(r"[,;]\s*\([\d.]+\)|\([\d.]+\)\s*[,;]", line):  # an accountant's minus sign
            line = line.translate(_BRACKETS)
        line = re.sub(r'(?:[,;\t]"")+$', "", line.rstrip(" \t,;"))
        line = re.sub(r'^"([^"]*)"$', r"\1", line)
    return line.rstrip(" \t,;")


def _unwrapped(line: str) -> str:
    """Without empty quoted cells at its ends, and without its quotes if it is all in one cell."""
    line = re.sub(r'^(?:""[,;\t])+|(?:[,;\t]"")+$', "", line.strip(" \t,;"))
    return re.sub(r'^"([^"]*)"$', r"\1", line)


def header_cells(title: str, width: int) -> tuple[list[str], bool]:
    """A title line as the names of columns, and whether anything but blanks separates them."""
    bare = _HEADER_LABEL.sub("", _unwrapped(COMMENT.sub(r"\1", title)))
    ways = {separator: split(bare, separator) for separator in ",;\t|" if separator in bare}
    # With blanks between the names, a unit in brackets belongs to the name before it.
    words = re.findall(
        r"[^\s(\[]+(?:\s*(?:\([^()]*\)|\[[^][]*\]))?|\([^()]*\)|\[[^][]*\]", bare.replace('"', "")
    )
    best: Sequence[str] = max(ways.values(), key=lambda cells: (len(cells) == width, len(cells)), default=[])
    if len(best) == width or (len(words) != width and 2 * len(best) >= len(words)):
        return [cell for cell in best if cell or len(best) <= width], True
    return words, False
