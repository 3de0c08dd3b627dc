"""The words for reductions, which `--reduce`, `--stats` and `--rule` share, and the items of `--stats`."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from voxcli.options.values import Kind, parse_names

# Those that every backend computes by itself, numbered as in csrc/kernels.hpp.
FOLDS = ("sum", "mean", "max", "min", "prod", "first", "last")
# Numbered as in csrc/statistics.hpp.
KINDS = ("count", *FOLDS, "std", "median", "percentile", "mode")

# Those whose result need not lie between the lowest and the highest value: a sum of colours is not a colour.
OUTSIDE_THE_VALUES = ("sum", "prod", "std")

NAMES = (*FOLDS, "std", "median", "mode", "vote")  # the words, but for the percentiles
WORDS = "sum, mean, max, min, prod, first, last, std, median, p0 to p100, or mode (also called vote)"
_FORM = f"give count, or FIELD:STATISTIC with one of {WORDS}"


def _word(given: Any) -> str:
    """The one spelling of a reduction."""
    if isinstance(given, str) and given in NAMES:
        return "mode" if given == "vote" else given
    if isinstance(given, str) and re.fullmatch(r"p[0-9]+(\.[0-9]+)?", given) and float(given[1:]) <= 100:
        return given
    raise ValueError(f"choose from {WORDS}")


REDUCTION = Kind(_word, lambda text: _word(text.strip().lower()))
# Reports and manifests call a field's mode its vote.
RULE = REDUCTION._replace(check=lambda given: "vote" if _word(given) == "mode" else given)


def kind_of(word: str) -> str:
    """One of `KINDS`."""
    return "mode" if word == "vote" else word if word in KINDS else "percentile"


def fraction_of(word: str) -> float:
    """How far up a voxel's sorted values a median or a percentile lies, from 0 to 1. Otherwise 0."""
    return 0.5 if word == "median" else float(word[1:]) / 100 if kind_of(word) == "percentile" else 0


class Statistic(NamedTuple):
    field: str | None  # None for a count
    word: str  # as in "max" and "p95"

    @classmethod
    def of(cls, item: str) -> Statistic:
        field, colon, word = (part.strip() for part in item.rpartition(":"))
        if word.lower() == "count":
            if colon:
                raise ValueError("count takes no field; write it alone")
            return cls(None, "count")
        if not field:
            raise ValueError(f"{item!r} is not a field with a statistic; {_FORM}")
        try:
            return cls(field, REDUCTION.parse(word))
        except ValueError:
            raise ValueError(f"there is no statistic {word.lower()!r}; {_FORM}") from None

    @property
    def item(self) -> str:
        return self.word if self.field is None else f"{self.field}:{self.word}"


class Statistics(NamedTuple):
    """The items of `--stats`, and the fields that they read."""

    items: tuple[Statistic, ...]
    fields: tuple[str, ...]  # each once

    def column_of(self, statistic: Statistic) -> int:
        """The place of its field among `fields`. A count reads none, and gets 0."""
        return 0 if statistic.field is None else self.fields.index(statistic.field)

    def only_spread(self) -> set[int]:
        """The places of the fields of which only `std` is asked. That is small, however large they are."""
        others = {one.field for one in self.items if one.word != "std"}
        return {place for place, field in enumerate(self.fields) if field not in others}

    def names(self, own_fields: Sequence[str]) -> tuple[str, ...]:
        """The names of the features. `own_fields` are `fields` as the result is to spell them."""
        return tuple(
            one.word if one.field is None else f"{own_fields[self.column_of(one)]}_{one.word}"
            for one in self.items
        )


@functools.lru_cache(maxsize=16)
def parse_statistics(items: tuple[str, ...]) -> Statistics:
    parsed = tuple(map(Statistic.of, items))
    return Statistics(parsed, tuple(dict.fromkeys(one.field for one in parsed if one.field is not None)))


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
