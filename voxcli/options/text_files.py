"""Reading the small text files that steps are given: matrices, calibrations and label maps."""

from __future__ import annotations

import functools
import math
import os
import re

from voxcli.errors import DataError
from voxcli.options.values import parse_numbers

MAX_BYTES = 1 << 20
_NUMBER = r"[-+.\d\N{MINUS SIGN}]|nan$|inf$"


def read_text(path: str, what: str, most: int = MAX_BYTES) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}); give {what}") from error
    except UnicodeError as error:
        raise DataError(f"{path}: is not UTF-8 text; give {what}, saved as UTF-8") from error
    if len(text) > most:
        raise DataError(f"{path}: is over {most >> 20} MiB; give {what}")
    return text


def table_of(text: str) -> tuple[str, list[tuple[int, str]]]:
    """Split text into its title lines and its numeric rows, each with its line number and no comment."""
    titles, rows = [], list[tuple[int, str]]()
    for number, line in enumerate(text.replace('"', "").splitlines(), 1):
        # A spreadsheet's #N/A or #DIV/0! is a cell, not a comment.
        row = re.split(r"#(?![A-Z/0]+[!?]|N/A)|//", line, maxsplit=1)[0].strip(" \t,;")
        # A title has few numbers; a row whose first cell is damaged is not a title.
        numeric = [bool(re.match(_NUMBER, word, re.I)) for word in re.findall(r"[^][()\s,;]+", row)]
        if numeric and (rows or numeric[0] or sum(numeric) >= max(3, len(numeric) - 2)):
            rows.append((number, row))
        elif not rows and line.strip(" \t,;"):
            titles.append(line)
    return "\n".join(titles), rows


_parsed = functools.lru_cache(maxsize=64)(parse_numbers)  # a dataset's scans share a few calibrations


def finite_numbers(text: str, counts: tuple[int, ...], name: str) -> tuple[float, ...]:
    """Parse finite numbers, as many as one of `counts`. `name` identifies the file and entry in errors."""
    try:
        found = _parsed(text) if text.strip() else ()
    except ValueError as error:
        raise DataError(f"{name}: {error}; correct it") from None
    if len(found) not in counts:
        raise DataError(f"{name}: has {len(found)} numbers; give {' or '.join(map(str, counts))}, row by row")
    for place, number in enumerate(found, 1):
        if not math.isfinite(number):
            raise DataError(f"{name}: number {place} is {number}, which is not finite; correct it")
    return found


@functools.lru_cache(maxsize=16)
def _entries_of(text: str) -> dict[str, str]:
    return {name.lower(): numbers for name, numbers in re.findall(r"^[ \t]*(\w+)[ \t]*[:=]?(.*)", text, re.M)}


class Calibration:
    """A KITTI calibration: lines of a name, a colon and a matrix's numbers."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        self._entries = _entries_of(read_text(self.path, "a KITTI calibration"))

    def has(self, *names: str) -> bool:
        return any(name.lower() in self._entries for name in names)

    def matrix(
        self, count: int, *names: str, fix: str = "give the scan's whole calibration"
    ) -> tuple[float, ...]:
        """The `count` numbers of the entry under the first of `names` that the file has."""
        for name in filter(self.has, names):
            return finite_numbers(self._entries[name.lower()], (count,), f"{self.path}: {name}")
        raise DataError(f"{self.path}: has no entry {names[0]}; {fix}")
