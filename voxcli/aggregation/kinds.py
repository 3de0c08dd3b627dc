"""Each kind of reduction, built from the primitives.

The same word has two arithmetics. A `statistic` is a float64, whatever the field's type. A `rule` gives a
value of the field's own type: the median of the integers 1, 2, 10 and 20 is 6 by the one, and 2 by the other.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation.reductions import (
    INPUT_ROW,
    Computed,
    Derived,
    Field,
    Fold,
    Pick,
    Quantile,
    Ranked,
    Reduction,
    Term,
    Vote,
)
from voxcli.backends.folds import with_one_nan
from voxcli.options.reductions import FOLDS, fraction_of, kind_of
from voxcli.request import Request
from voxcli.support.arrays import cast, type_holding

Array = NDArray[Any]

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def statistic(word: str, name: str, where: Term = None) -> Reduction:
    """Of the field `name`. -0.0 counts as 0.0, so that no result depends on the order of equal values."""
    values, kind = Field(name, "float64"), kind_of(word)
    if kind in FOLDS:
        return Derived(_without_minus_zero, (Fold(kind, values, "float64", where),))
    if kind == "std":  # from the distances to the first value, which are small even for coordinates in UTM
        offsets = Computed(np.subtract, (values, Fold("first", values, "float64", where)))
        deviations = Computed(np.subtract, (offsets, Fold("mean", offsets, "float64", where)))
        return Derived(_root, (Fold("mean", Computed(np.square, (deviations,)), "float64", where),))
    if kind == "mode":
        return Derived(_without_minus_zero, (Vote(values, "float64", where=where),))
    ranked = Quantile(Computed(_without_minus_zero, (values,)), fraction_of(word), where)
    return Derived(functools.partial(_between_ranks, word), (ranked,))


def rule(word: str, values: Field, where: Term = None) -> Reduction:
    """A sum, product or deviation may not fit the field's type, and so is a `statistic`."""
    dtype, kind = np.dtype(values.dtype), kind_of(word)
    in_own_type = functools.partial(_rounded_to, dtype)
    if kind in ("first", "last"):
        return Pick(values, point_key(kind), where)
    if kind in ("min", "max"):
        exact = "float64" if dtype.itemsize < 8 or dtype.kind == "f" else values.dtype
        return Derived(in_own_type, (Fold(kind, values, exact, where),))
    if kind == "mean" and dtype.itemsize < 8:
        return Derived(in_own_type, (Fold("mean", values, "float64", where),))
    if kind == "mean":
        # No wider type holds a sum of 64-bit values, so their distances from the lowest are added.
        lowest = Fold("min", values, dtype.name, where)
        return Derived(
            _on_top_of, (lowest, Fold("mean", Computed(above, (values, lowest)), "float64", where))
        )
    if kind == "mode":
        return Derived(_without_minus_zero, (Vote(values, values.dtype, where=where),))
    if kind == "median":
        return Derived(_middle, (Quantile(values, 0.5, where),))
    in_float64 = statistic(word, str(values.name), where)
    return Derived(in_own_type, (in_float64,)) if kind == "percentile" and dtype.itemsize < 8 else in_float64


def label(labels: Term, stored: np.dtype[Any], request: Request) -> Reduction:
    """The most frequent, or on request the first. The ignored one counts only where it is alone."""
    ignore, unanimous = request.ignore_label, request.mixed_labels == "ignore"
    chosen: Reduction = Vote(labels, stored.str, ignore, unanimous)
    if request.first_label and not unanimous:
        chosen = Pick(labels, None if ignore is None else Computed(operator.eq, (labels, ignore)))
    dtype = stored if ignore is None else type_holding(stored, ignore)
    return Derived(functools.partial(cast, dtype=dtype), (chosen,))


def point_key(word: str, xyz: Sequence[Field] = ()) -> Term:
    """The key with which a `Pick` takes the first, last, lowest, highest or nearest point."""
    if word in ("first", "last"):
        return None if word == "first" else Computed(np.negative, (INPUT_ROW,))
    if word == "nearest":
        return Computed(squared_distance, (*xyz, *(Fold("mean", axis, "float64") for axis in xyz)))
    return xyz[2] if word == "lowest" else Computed(np.negative, (xyz[2]._replace(dtype="float64"),))


def unit_vector(axes: Sequence[Field]) -> list[Reduction]:
    """The mean direction, with length 1. If the directions cancel out, it is the first point's."""
    means = tuple(Fold("mean", axis, "float64") for axis in axes)
    length = Derived(_length, means)
    return [Derived(_divided, (mean, length, Pick(axis))) for axis, mean in zip(axes, means, strict=True)]


def joint_vote(fields: Sequence[Field], where: Term = None) -> list[Reduction]:
    """The most frequent combination. A vote on each channel could give a colour that no point has."""
    combined = Computed(_combined, tuple(fields))
    is_other = Computed(np.not_equal, (combined, Vote(combined, "uint64", where=where)))
    return [Pick(field, is_other, where) for field in fields]


def linked(follower: Field, leader: Field, result: Reduction) -> Reduction:
    """The value of the first point whose `leader` equals `result`, or if none does, of the first point."""
    return Pick(follower, Computed(np.not_equal, (leader, result)))


def validity(flag: Term) -> tuple[Term, Reduction]:
    """A `where` for the points whose `flag` is 0, and whether a voxel has none. Then all its points pass."""
    is_invalid = Computed(np.not_equal, (flag, 0))
    has_none = Derived(_is_true, (Fold("min", is_invalid, "float64"),))
    return Computed(np.less_equal, (is_invalid, has_none)), has_none


# The strategies know `above` and `squared_distance`, and have kernels for them.


def above(values: Array, lowest: Array) -> Array:
    if values.dtype.kind == "f":
        return values - finite_or_zero(lowest)
    return (values - lowest).view(np.uint64)


def is_distance_above(term: Term) -> bool:
    """Whether it is `above` of float64 values."""
    return type(term) is Computed and term.function is above and term.inputs[1].dtype == "float64"


def squared_distance(*coordinates: Array) -> Array:
    """Between the first three coordinates and the last three."""
    x, y, z = (np.square(other - one) for one, other in zip(coordinates[:3], coordinates[3:], strict=True))
    return x + y + z


def finite_or_zero(values: Array) -> Array:
    is_finite = np.isfinite(values)
    return values if is_finite.all() else np.where(is_finite, values, 0)


def _on_top_of(lowest: Array, mean_distance: Array) -> Array:
    if lowest.dtype.kind == "f":
        return with_one_nan(finite_or_zero(lowest) + mean_distance)
    return lowest + np.rint(mean_distance).astype(np.uint64).view(lowest.dtype)


def _rounded_to(dtype: np.dtype[Any], values: Array) -> Array:
    is_fraction = dtype.kind != "f" and values.dtype.kind == "f"
    return with_one_nan((np.rint(values) if is_fraction else values).astype(dtype))


def _without_minus_zero(values: Array) -> Array:
    return with_one_nan(values + values.dtype.type(0))


def _root(squares: Array) -> Array:
    return with_one_nan(np.sqrt(squares))


def _between_ranks(word: str, ranked: Ranked) -> Array:
    """Linear, as in NumPy."""
    low, high, part = ranked.below, ranked.above, (ranked.counts - 1) * fraction_of(word) % 1
    if word == "median":
        blended = (low + high) / 2
    else:  # from the nearer of the two
        blended = np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    return with_one_nan(np.where(np.isnan(ranked.highest), np.nan, np.where(low == high, low, blended)))


def _middle(ranked: Ranked) -> Array:
    """Two middle floats give their mean, and two middle integers the lower."""
    low, high = ranked.below, ranked.above
    if low.dtype.kind != "f":
        return low
    middle = np.where(low == high, low, low / np.float64(2) + high / np.float64(2))
    return with_one_nan(np.where(np.isnan(ranked.highest), np.nan, middle).astype(low.dtype))


def _length(*components: Array) -> Array:
    return np.sqrt(np.square(components).sum(axis=0))


def _divided(mean: Array, length: Array, first: Array) -> Array:
    return with_one_nan(np.where(length == 0, first, mean / length).astype(first.dtype))


def _is_true(values: Array) -> Array:
    return values != 0


def _combined(*columns: Array) -> NDArray[np.uint64]:
    keys = np.zeros(len(columns[0]), np.uint64)
    fits = all(values.dtype.kind == "u" and values.itemsize <= 2 for values in columns)
    for values in columns:
        if fits:
            keys = keys << np.uint64(16) | values
        else:  # a hash of the values' float64 bits, with -0.0 turned into 0.0
            keys = (keys ^ (values.astype(np.float64) + 0.0).view(np.uint64)) * _HASH_MULTIPLIER
            keys = (keys ^ keys >> np.uint64(32)) * _HASH_MULTIPLIER
    return keys
