"""The most frequent value in each voxel, for arrays and tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxcli.support.arrays import Array, cast, dtype_of, full, is_tensor, library, lowest_at, type_holding

_SMALL_SPAN = 1 << 16
_LEAST_TO_MERGE = 1 << 13
_PAIRS_A_PILE = 4  # whose memory is that of an empty pile
_PAIRS_A_PART = 1 << 13


# Rows, values, and their votes.
Pile = tuple[NDArray[Any], ...]


def vote(
    values: Array,
    rows: Array,
    voxels: int,
    ignore: int | None = None,
    unanimous: bool = False,
    weights: Array = None,
) -> Array:
    """Each voxel's most frequent value. A tie goes to the smallest.

    `rows` is each value's voxel. The value `ignore` casts no vote. A voxel with no vote gets it, and so does
    one whose votes differ, if they must be `unanimous`. `weights` says how many votes each value stands for.
    """
    if ignore is not None and not (voting := values != ignore).all():
        values, rows, weights = values[voting], rows[voting], None if weights is None else weights[voting]
    winners = full(values, (voxels,), 0)
    winners[rows] = values
    # Most voxels are unanimous, and only the others need their votes counted.
    is_contested = _any_in(rows[values != winners[rows]], voxels)
    if not unanimous and (counted := is_contested[rows]).any():
        own, candidates, votes = count_votes(
            values[counted], rows[counted], None if weights is None else weights[counted]
        )
        # A voxel's candidates ascend, so its lowest score is the smallest value with the most votes.
        scores = library(own).cumsum(full(own, (len(own),), 1), 0) - 1 - votes * len(own)
        winners[own] = candidates[lowest_at(scores, own, voxels, 0)[own] % len(own)]
    if ignore is None:
        return winners
    if not is_tensor(winners):
        winners = cast(winners, type_holding(winners.dtype, ignore))
    winners[~_any_in(rows, voxels) | is_contested if unanimous else ~_any_in(rows, voxels)] = ignore
    return winners


def _any_in(rows: Array, voxels: int) -> Array:
    found = full(rows, (voxels,), False, bool)
    found[rows] = True
    return found


def count_votes(values: Array, rows: Array, weights: Array = None) -> tuple[Array, Array, Array]:
    """The distinct pairs of a row and a value, in ascending order, and the votes of each."""
    xp, rows = library(values), cast(rows, np.int64)
    if xp is np and dtype_of(values).kind in "iu" and values.min() >= 0 and values.max() < _SMALL_SPAN:
        candidates, choices = np.arange(int(values.max()) + 1, dtype=values.dtype), cast(values, np.int32)
    else:
        candidates, choices = xp.unique(values, return_inverse=True)
    if xp is np and (int(rows.max()) + 1) * len(candidates) >= 2**63:
        distinct, rows = np.unique(rows, return_inverse=True)
        rows, values, votes = count_votes(values, rows, weights)
        return distinct[rows], values, votes
    pairs = rows * len(candidates) + choices
    if weights is None:
        pairs, votes = xp.unique(pairs, return_counts=True)
    else:
        order = pairs.argsort(kind="stable")  # which is quick for sorted runs
        starts = np.flatnonzero(np.diff(pairs := pairs[order], prepend=-1))
        pairs, votes = pairs[starts], np.add.reduceat(weights[order], starts, dtype=np.int64)
    return pairs // len(candidates), candidates[pairs % len(candidates)], votes


class Tally:
    """Votes that arrive in chunks. Its memory follows the distinct pairs of a voxel and a value."""

    def __init__(self) -> None:
        self._piles: list[Pile] = []
        self.pairs = 0

    def add(self, values: NDArray[Any], rows: NDArray[Any]) -> None:
        if not len(rows):
            return
        self._piles.append(count_votes(values, rows))
        self.pairs += len(self._piles[-1][0])
        # Merging only once the new pairs outnumber the merged ones keeps the cost per point constant.
        if self.pairs + _PAIRS_A_PILE * len(self._piles) > max(_LEAST_TO_MERGE, 2 * len(self._piles[0][0])):
            self._merge(values.dtype)

    def _merge(self, dtype: DTypeLike) -> None:
        rows, values, votes = self.votes(dtype)
        self._piles = [count_votes(values, rows, votes)]
        self.pairs = len(self._piles[0][0])

    def votes(self, dtype: DTypeLike) -> Pile:
        """The values have at least this type. A pair may come more than once."""
        none = np.empty(0, np.int64), np.empty(0, dtype), np.empty(0, np.int64)
        return tuple(map(np.concatenate, zip(none, *self._piles, strict=True)))

    def votes_in_parts(self, dtype: DTypeLike) -> Iterator[Pile]:
        """The same, for a few whole voxels at a time, since finding the winners takes much memory."""
        if not self._piles:
            return
        self._merge(dtype)
        rows = self._piles[0][0]
        starts = np.unique(rows.searchsorted(rows[::_PAIRS_A_PART]))
        yield from zip(*(np.split(array, starts[1:]) for array in self._piles[0]), strict=True)
