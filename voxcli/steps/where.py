"""`--where`: comparisons of fields with numbers. They are parsed, never evaluated as code."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import UsageError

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


def all_of(expressions: Sequence[str]) -> str:
    """One expression that holds where all of them do."""
    if len(expressions) == 1:
        return expressions[0]
    return " or ".join(
        " and ".join(f'"{name}"{sign}{number}' for terms in choice for name, sign, number in terms)
        for choice in itertools.product(*map(parse, expressions))
    )


def matching(cloud: Cloud, expression: str) -> NDArray[np.bool_]:
    passing = np.zeros(len(cloud), bool)
    for terms in parse(expression):
        passing |= functools.reduce(operator.and_, (_compare(cloud[name], *rest) for name, *rest in terms))
    return passing


def _compare(values: NDArray[Any], sign: str, text: str) -> NDArray[np.bool_]:
    number: Any = float(text)
    with np.errstate(over="ignore"):
        if values.dtype.kind == "f":
            number = values.dtype.type(number)  # so that intensity==0.1 finds a float32's 0.1
        elif text.lstrip("+-").isdecimal() and abs(number) < 2.0**65 and values.dtype.kind != "b":
            limits = np.iinfo(values.dtype)
            number = values.dtype.type(int(text)) if limits.min <= int(text) <= limits.max else number
    return _OPERATORS[sign](values, number)
