"""The items of `--stats`, such as `count`, `z:max` and `z:p95`."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from voxcli.options.values import Kind, parse_names

# Numbered as in csrc/statistics.hpp.
KINDS = ("count", "sum", "mean", "min", "max", "first", "last", "std", "median", "percentile", "mode")

_NAMED = [kind for kind in KINDS if kind not in ("count", "percentile")]
_FORM = f"give count, or FIELD:STATISTIC with one of {', '.join(_NAMED)}, or p0 to p100"


class Statistic(NamedTuple):
    field: str | None  # None for a count
    name: str  # as in "max" and "p95"
    kind: str
    share: float = 0  # of a percentile, from 0 to 1

    @classmethod
    def of(cls, item: str) -> Statistic:
        field, colon, name = (part.strip() for part in item.rpartition(":"))
        name = name.lower()
        if name == "count":
            if colon:
                raise ValueError("count takes no field; write it alone")
            return cls(None, name, name)
        if not field:
            raise ValueError(f"{item!r} is no field with a statistic; {_FORM}")
        if name in _NAMED:
            return cls(field, name, name)
        if re.fullmatch(r"p[0-9]+(\.[0-9]+)?", name) and float(name[1:]) <= 100:
            return cls(field, name, "percentile", float(name[1:]) / 100)
        raise ValueError(f"there is no statistic {name!r}; {_FORM}")

    @property
    def item(self) -> str:
        return self.name if self.field is None else f"{self.field}:{self.name}"


class Plan(NamedTuple):
    """The statistics of a request, and the fields that they read."""

    statistics: tuple[Statistic, ...]
    fields: tuple[str, ...]  # each once

    def column_of(self, statistic: Statistic) -> int:
        """The place of its field among `fields`. A count reads none, and gets 0."""
        return 0 if statistic.field is None else self.fields.index(statistic.field)

    def only_spread(self) -> set[int]:
        """The places of the fields of which only `std` is asked. That is small, however large they are."""
        others = {one.field for one in self.statistics if one.kind != "std"}
        return {place for place, field in enumerate(self.fields) if field not in others}

    def names(self, own_fields: Sequence[str]) -> tuple[str, ...]:
        """Of the features. `own_fields` are `fields` as the cloud spells them."""
        return tuple(
            one.name if one.field is None else f"{own_fields[self.column_of(one)]}_{one.name}"
            for one in self.statistics
        )


@functools.lru_cache(maxsize=16)
def plan_of(items: tuple[str, ...]) -> Plan:
    statistics = tuple(map(Statistic.of, items))
    return Plan(statistics, tuple(dict.fromkeys(one.field for one in statistics if one.field is not None)))


def _check(value: Any) -> tuple[str, ...]:
    given = parse_names(value) if isinstance(value, str) else value
    if not isinstance(given, list | tuple) or not all(isinstance(item, str) for item in given):
        raise ValueError("give text such as 'count,z:max', or a list of such items")
    items = tuple(Statistic.of(item).item for item in given if item.strip())
    if not items:
        raise ValueError(_FORM)
    folded = [item.casefold() for item in items]
    if twice := [item for place, item in enumerate(folded) if item in folded[:place]]:
        raise ValueError(f"{twice[0]} is there twice; leave one out")
    return items


STATISTICS = Kind(_check, _check, lambda given: tuple(item for items in given for item in items))
