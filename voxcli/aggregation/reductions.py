"""Reductions as values: what is to be computed for each voxel, but not how.

A *term* has a value for each point, and a *reduction* has one for each voxel. Strategies implement only the
five *primitive* reductions. Every other one is `Derived` from those, and so is defined once.

A term may use a reduction, of which each point gets its own voxel's value. Where the points are not in
memory, that takes one more pass over them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from voxcli.aggregation.long_sums import LongSumRule

# Equal nodes are computed once. They compare as plain tuples, so one function must not make both a `Computed`
# and a `Derived` of the same inputs.
# mypy cannot check named tuples that refer to each other.
Term = Any  # a `Field`, an `Extra` or a `Computed`
Reduction = Any  # a primitive, a `Derived`, `CELLS` or `COUNTS`

# Grouping gives these two.
CELLS, COUNTS = "coords", "counts"


class Field(NamedTuple):
    """A term: one of the cloud's fields, or a table of several."""

    name: str | tuple[str, ...]
    dtype: str


class Extra(NamedTuple):
    """A term: an array that goes with the cloud, as one of `Points.extras`."""

    name: str


WHOLE_POINT = Extra("")  # its values are a `Cloud`
INPUT_ROW = Extra("rows")


class Computed(NamedTuple):
    """A term: a function of other terms, reductions and numbers."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]


# A primitive counts only the points where its `where` is true. Every voxel must have such a point.


class Fold(NamedTuple):
    """One of `options.reductions.FOLDS`, in the points' order and in the arithmetic of `dtype`."""

    how: str
    values: Term
    dtype: str
    where: Term = None


class Pick(NamedTuple):
    """The value of the first point that has the lowest `key`, or with no key of the first point."""

    values: Term
    key: Term = None
    where: Term = None


class Vote(NamedTuple):
    """The most frequent value, by the rules of `voting.vote`."""

    values: Term
    dtype: str
    ignore: int | None = None
    unanimous: bool = False
    where: Term = None


class Quantile(NamedTuple):
    """The `Ranked` values at a fraction of the way from the lowest to the highest."""

    values: Term
    fraction: float
    where: Term = None


class Ranked(NamedTuple):
    """From each voxel's values in a stable sort, with NaN last."""

    below: Any
    above: Any  # the same value, if the fraction falls on one
    highest: Any
    counts: Any


class LongSum(NamedTuple):
    """The `plain` sum or mean, made again in float64 for the few voxels that `rule` names."""

    plain: Fold
    rule: LongSumRule


class Derived(NamedTuple):
    """A function of other reductions, which treats each voxel alone."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]


PRIMITIVES = (Fold, Pick, Vote, Quantile, LongSum)
_NODES = (*PRIMITIVES, Computed, Derived)


def evaluate(
    reduction: Reduction, known: MutableMapping[Reduction, Any], primitive: Callable[[Reduction], Any]
) -> Any:
    """Its value, which is added to those that are `known`. `primitive` computes a primitive's."""
    if (value := known.get(reduction)) is None:
        if type(reduction) is Derived:
            value = reduction.function(*[evaluate(one, known, primitive) for one in reduction.inputs])
        else:
            value = primitive(reduction)
        known[reduction] = value
    return value


def walk(nodes: Iterable[Any]) -> Iterator[Any]:
    """The nodes, each after all that it is made from. Some may come more than once."""
    for node in nodes:
        if isinstance(node, _NODES):
            yield from walk(getattr(node, "inputs", node))
        yield node


def primitives(nodes: Iterable[Any]) -> list[Reduction]:
    return list(dict.fromkeys(node for node in walk(nodes) if isinstance(node, PRIMITIVES)))


def is_whole_point(reduction: Reduction) -> bool:
    """Whether its value is a `Cloud`, of one input point for each voxel."""
    return type(reduction) is Pick and reduction.values == WHOLE_POINT


def is_incremental(reductions: Iterable[Reduction]) -> bool:
    """Whether each voxel's points can be forgotten as they are read."""
    return not any(isinstance(one, Quantile) for one in primitives(reductions))
