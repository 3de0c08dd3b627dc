"""The kinds of values that options take, as people type them and as programs pass them."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from voxcli.errors import UsageError, VoxcliError


class Kind(NamedTuple):
    """How to parse and validate one kind of option value. The functions raise ValueError with the fix."""

    check: Callable[[Any], Any]  # validates and normalises a Python value; idempotent
    parse: Callable[[str], Any] = str  # converts command-line text to a Python value
    join: Callable[[Sequence[Any]], Any] | None = None  # merges the values of a repeated flag
    choices: tuple[str, ...] = ()

    def checked(self, name: str, value: Any) -> Any:
        try:
            return self.check(value)
        except VoxcliError:
            raise
        except (TypeError, ValueError) as error:
            shown = repr(value) if len(repr(value)) < 200 else f"this {type(value).__name__}"
            raise UsageError(f"{name} cannot be {shown}; {error}") from None


def require(holds: object, value: Any, fix: str) -> Any:
    if not holds:
        raise ValueError(fix)
    return value


def parse_numbers(text: str) -> tuple[float, ...]:
    """Parse a list of numbers such as `1,2`, `1 2`, `[1, 2]` or `(1; 2)`."""
    if re.search(r"[,;]\s*\([\d.]+\)|\([\d.]+\)\s*[,;]", text):
        raise ValueError(f"{text[:200]!r} has a lone number in brackets, which may stand for a minus sign")
    words = re.split(r" ?[,;] ?| ", " ".join(re.sub(r"[][()]", " ", text).split()).rstrip(",; "))
    try:
        return tuple(float(word.replace("\N{MINUS SIGN}", "-")) for word in words)
    except ValueError:
        raise ValueError(f"{text[:200]!r} is not a list of numbers with commas between them") from None


def numbers(value: Any) -> tuple[float, ...]:
    """A number, text, or any nesting of sequences or arrays, flattened."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str):
        return parse_numbers(value)
    if isinstance(value, Sequence):
        return tuple(number for item in value for number in numbers(item))
    return (float(require(type(value) in (int, float), value, "give numbers")),)


def parse_names(text: str) -> tuple[str, ...]:
    """Split a list of names at commas only, since a name may hold spaces."""
    return tuple(name.strip().strip("'\"") for name in text.strip().strip("[]").split(","))


def _names(value: Any) -> tuple[str, ...]:
    return tuple(str(name).strip() for name in (value.split(",") if isinstance(value, str) else value))


def parse_factor(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"{text!r} is not a factor such as 0.5 or 1/255") from None


def _factor(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(factor := float(value)):
            return factor
    raise ValueError(f"{value!r} is not a finite number; give a factor such as 1/255")


def _distance(value: Any) -> float:
    found = numbers(value)
    return require(
        len(found) == 1 and 0 <= found[0] < math.inf, sum(found), "give one finite distance from 0 up"
    )


def parse_size(text: str) -> int:
    """Parse a size into bytes. K, M, G and T, with or without B, are powers of 1000; KiB etc. of 1024."""
    match = re.fullmatch(r"\s*(\d{1,18}\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text, re.IGNORECASE)
    if not match:
        raise ValueError(f"{text!r} is not a size such as 500M or 2GiB")
    power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
    return round(float(match[1]) * (1024 if match[3] else 1000) ** power)


def choice(*choices: str) -> Kind:
    fix = f"choose from {', '.join(choices)}"
    return Kind(lambda value: require(value in choices, value, fix), str.lower, choices=choices)


def whole(lowest: int, highest: int) -> Kind:
    def check(value: Any) -> int:
        with contextlib.suppress(TypeError):
            if not isinstance(value, bool) and lowest <= operator.index(value) <= highest:
                return operator.index(value)
        raise ValueError(f"give a whole number from {lowest:,} to {highest:,}")

    return Kind(check, lambda text: int(text) if re.fullmatch(r"\s*[+-]?\d[\d_]*\s*", text) else check(text))


def by_field(kind: Kind, form: str) -> Kind:
    """The kind for a mapping from field names to values of `kind`. `form` shows the syntax in errors."""

    def check(value: Any) -> dict[str, Any] | None:
        named = isinstance(value, Mapping) and all(isinstance(name, str) for name in value)
        require(named or not value, value, "give a dict from fields' names to their values")
        return {name: kind.check(one) for name, one in value.items()} if value else None

    def parse(text: str) -> dict[str, Any]:
        found = {}
        for part in text.split(","):
            name, _, value = map(str.strip, part.rpartition("="))
            try:
                found[require(name, name, "")] = kind.check(kind.parse(value))
            except ValueError:
                raise ValueError(f"{part!r} is not {form}") from None
        return found

    return Kind(check, parse, lambda values: functools.reduce(operator.or_, values))


def _slice(value: Any) -> tuple[int | None, ...]:
    if isinstance(value, slice | range):
        value = value.start, value.stop, value.step
    elif isinstance(value, str):
        typed = re.fullmatch(r"(-?\d+)?:(-?\d+)?(?::(\d+)?)?", value.replace(" ", ""))
        value = [
            part and int(part)
            for part in require(typed, typed, "give START:STOP or START:STOP:STEP").groups()
        ]
    start, stop, step = (part if part is None else operator.index(part) for part in (*value, None)[:3])
    return start, stop, require(step is None or step > 0, step, "give a step from 1 up")


def _poses(value: Any) -> Any:
    """Normalise `poses`: a path or topic becomes a string, and matrices become flat tuples."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    rows = tuple(map(numbers, value))
    return require({len(row) for row in rows} in ({12}, {16}), rows, "give a file, or [N, 4, 4] matrices")


def _point(value: Any) -> tuple[float, ...]:
    found = numbers(value)
    return require(len(found) == 3 and all(map(math.isfinite, found)), found, "give three finite numbers")


def _duration(value: Any) -> float:
    found = numbers(value)
    return require(len(found) == 1 and found[0] >= 0, sum(found), "give seconds, from 0 up")


def _fill(value: Any) -> float:
    found = numbers(value)
    fits = len(found) == 1 and not 3.4e38 < abs(found[0]) < math.inf
    return require(fits, found, "give one number that float32 holds, nan or inf")[0]


def _heights(value: Any) -> tuple[float, ...]:
    found = numbers(value)
    fits = len(found) == 2 and all(map(math.isfinite, found)) and found[0] < found[1]
    return require(fits, found, "give two finite heights, the lower first")


HEIGHTS = Kind(_heights, parse_numbers)
FILL = Kind(_fill, _fill)
POINT = Kind(_point, parse_numbers)
POSES = Kind(_poses)
SLICE = Kind(_slice, _slice)
FLAG = Kind(lambda value: bool(require(value in (False, True), value, "give true or false")))
TEXT = Kind(lambda value: require(isinstance(value, str), value, "give a str"))
PATH = Kind(os.fspath)
NUMBERS = Kind(numbers, parse_numbers)
DISTANCE = Kind(_distance, parse_numbers)
DURATION = Kind(_duration, parse_numbers)
FACTOR = Kind(_factor, parse_factor)
NAMES = Kind(_names, parse_names)
SIZE = Kind(
    lambda size: whole(0, 2**80).check(parse_size(size) if isinstance(size, str) else size), parse_size
)


def _parse_columns(text: str) -> int | tuple[str, ...]:
    return int(text) if text.strip().isdecimal() else parse_names(text)


def _columns(value: Any) -> Any:
    if isinstance(value, str):
        return _parse_columns(value)
    return _names(value) if isinstance(value, Sequence) else value


COLUMNS = Kind(_columns, _parse_columns)
