"""`--where`: comparisons of fields with numbers. They are parsed, never evaluated as code."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.cloud import Cloud
from voxcli.errors import UsageError
from voxcli.options.values import TEXT
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, dtype_of, is_tensor

_OPERATORS = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_TERM = re.compile(rf"""\s*("[^"]+"|[^\W\d][\w.:]*)\s*({"|".join(_OPERATORS)})\s*({_NUMBER})\s*""", re.I)
_JOINT = re.compile(r"(?P<either>\|\|?|or\b)|&&?|,|and\b", re.I)


@functools.lru_cache(maxsize=16)
def parse(expression: str) -> list[list[tuple[str, ...]]]:
    """Alternatives, each a list of (field, operator, number) that must all hold."""
    alternatives: list[list[tuple[str, ...]]] = [[]]
    position = 0
    while term := _TERM.match(expression, position):
        alternatives[-1].append((term[1].strip('"'), term[2], term[3]))
        if term.end() == len(expression):
            return alternatives
        if not (joint := _JOINT.match(expression, term.end())):
            break
        alternatives += [[]] if joint["either"] else []
        position = joint.end()
    raise UsageError(
        f"--where {expression!r} is not understood; compare fields with numbers (== != < <= > >=) and join "
        "the comparisons with and or or, as in 'classification==2 and z<100'"
    )


def check(expression: Any) -> str:
    parse(TEXT.check(expression))  # so that a typing error shows before a long read
    return expression


def all_of(expressions: Sequence[str]) -> str:
    """One expression that holds where all of them do."""
    if len(expressions) == 1:
        return expressions[0]
    return " or ".join(
        " and ".join(f'"{name}"{sign}{number}' for terms in choice for name, sign, number in terms)
        for choice in itertools.product(*map(parse, expressions))
    )


def matching(cloud: Cloud, expression: str) -> Array:
    alternatives = (
        functools.reduce(operator.and_, (_compare(cloud[name], *rest) for name, *rest in terms))
        for terms in parse(expression)
    )
    return functools.reduce(operator.or_, alternatives)


def keeps(cloud: Cloud, request: Request) -> Array:
    return matching(cloud, request.where)


def _compare(values: Array, sign: str, text: str) -> Array:
    number, dtype = float(text), dtype_of(values)
    if is_tensor(values) and dtype.kind == "u":  # torch cannot compare the wide unsigned types
        values = cast(values, dtype := np.dtype(np.int64 if dtype.itemsize < 8 else np.float64))
    whole = dtype.kind in "iu" and text.lstrip("+-").isdecimal() and abs(number) < 2.0**65
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            number = float(dtype.type(number))  # so that intensity==0.1 finds a float32's 0.1
    elif whole and np.iinfo(dtype).min <= int(text) <= np.iinfo(dtype).max:
        number = int(text)
    else:
        values = cast(values, np.float64)
    return _OPERATORS[sign](values, number)
