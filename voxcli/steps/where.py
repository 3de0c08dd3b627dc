"""`--where`: comparisons of fields with numbers. They are parsed, never evaluated as code."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxcli.cloud import Cloud
from voxcli.errors import DataError, UsageError
from voxcli.options.values import TEXT
from voxcli.steps.base import Chunk, Filter, NativeScan
from voxcli.support.arrays import Array, cast, dtype_of, is_tensor
from voxcli.support.meanings import meaning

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
_JOINT = re.compile(r"(?P<next>;)|(?P<either>\|\|?|or\b)|&&?|,|and\b", re.I)

MOST_COMPARISONS = 10_000
_MAX_EXPANDED = 64  # alternatives

# Alternatives, each a list of (field, operator, number) that must all hold.
Condition = list[list[tuple[str, ...]]]


@functools.lru_cache(maxsize=16)
def parse(expression: str) -> list[Condition]:
    """Parse an expression into conditions that must all hold. Semicolons separate them."""
    conditions: list[Condition] = [[[]]]
    position = 0
    for _ in range(MOST_COMPARISONS):
        if not (term := _TERM.match(expression, position)):
            break
        conditions[-1][-1].append((term[1].strip('"'), term[2], term[3]))
        if term.end() == len(expression):
            return conditions
        if not (joint := _JOINT.match(expression, term.end())):
            break
        conditions[-1] += [[]] if joint["either"] else []
        conditions += [[[]]] if joint["next"] else []
        position = joint.end()
    else:
        raise UsageError(f"--where has over {MOST_COMPARISONS:,} comparisons; give ranges in their place")
    shown = expression if len(expression) <= 200 else f"...{expression[position : position + 200]}..."
    raise UsageError(
        f"--where {shown!r} is not understood; compare fields with numbers (== != < <= > >=) and join "
        "the comparisons with and or or, as in 'classification==2 and z<100'"
    )


def fields_in(expression: str | None) -> list[str]:
    conditions = parse(expression) if expression else ()
    return [name for condition in conditions for terms in condition for name, *_ in terms]


def mentions(expression: str | None, field: str) -> bool:
    """Whether it compares the field, in any spelling."""
    return meaning(field) in map(meaning, fields_in(expression))


def check(expression: Any) -> str:
    parse(TEXT.check(expression))  # so that a typing error shows before a long read
    return expression


def all_of(expressions: Sequence[str]) -> str:
    """One expression that holds where all of them do."""
    if len(expressions) == 1:
        return expressions[0]
    conditions = parse(joined := "; ".join(map(check, expressions)))
    # Stored results and batches identify a short filter by its expansion into alternatives. That grows
    # exponentially, so long filters stay unexpanded.
    if math.prod(map(len, conditions)) > _MAX_EXPANDED or len(joined) > MOST_COMPARISONS // 16:
        return joined
    return " or ".join(
        " and ".join(f'"{name}"{sign}{number}' for terms in choice for name, sign, number in terms)
        for choice in itertools.product(*conditions)
    )


def matching(cloud: Cloud, expression: str) -> Array:
    field = functools.lru_cache(maxsize=4)(cloud.__getitem__)  # packed fields are decoded on each access

    def all_hold(terms: list[tuple[str, ...]]) -> Array:
        return functools.reduce(operator.and_, (_compare(field(name), *rest) for name, *rest in terms))

    holding = (functools.reduce(operator.or_, map(all_hold, condition)) for condition in parse(expression))
    return functools.reduce(operator.and_, holding)


@dataclass(eq=False, repr=False)
class Where(Filter):
    """Labels from a file or an array are `label`, unless a field has that name."""

    name = "where"
    expression: str

    def keeps(self, chunk: Chunk) -> Array:
        cloud = chunk.cloud
        if chunk.labels is not None and chunk.label_field is None and "label" in self.expression.casefold():
            try:
                cloud.resolve("label")
            except DataError:
                cloud = cloud.with_fields({"label": chunk.labels})
        return matching(cloud, self.expression)

    def add_to(self, scan: NativeScan) -> None:
        scan.passing = self.keeps(scan.chunk)


def _compare(values: Array, sign: str, text: str) -> Array:
    number, dtype = float(text), dtype_of(values)
    if is_tensor(values) and dtype.kind == "u":  # torch cannot compare the wide unsigned types
        values = cast(values, dtype := np.dtype(np.int64 if dtype.itemsize < 8 else np.float64))
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return _OPERATORS[sign](values, float(dtype.type(number)))  # so 0.1 finds a float32's 0.1
    if dtype.kind in "iu" and number.is_integer():
        whole = int(number)
        if 2**53 <= abs(whole) < 2**65:  # a float may have rounded the integer
            import decimal

            whole = int(decimal.Decimal(text))
        if np.iinfo(dtype).min <= whole <= np.iinfo(dtype).max:
            return _OPERATORS[sign](values, whole)
        number = math.copysign(math.inf, number)
    return _OPERATORS[sign](cast(values, np.float64), number)
