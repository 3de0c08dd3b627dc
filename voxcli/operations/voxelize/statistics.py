"""`--stats` in NumPy, which defines each result, and serves every backend that has no kernel for it."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend, Reduced
from voxcli.grid import Lattice
from voxcli.operations.common.cell_rules import with_wide_features
from voxcli.operations.common.voting import majority
from voxcli.options.statistics import Plan, Statistic, plan_of
from voxcli.request import Request
from voxcli.support.arrays import Array, on_device_of, on_host
from voxcli.support.timing import Timer

if TYPE_CHECKING:
    from voxcli.streaming.slabs import Dealer

Floats = NDArray[np.float64]
Ints = NDArray[Any]


def reduce_points(
    backend: Backend, xyz: Array, values: Array, lattice: Lattice, request: Request, timer: Timer, dtype: str
) -> Reduced:
    """`backend.voxelize` for features of the type `dtype`, and for statistics that it cannot compute."""
    backend = backend if dtype == lattice.dtype else with_wide_features(backend, request)
    if not request.stats or backend.computes_stats:
        return backend.voxelize(xyz, values, lattice, request, timer)
    grouping = request.replace(stats=None, point_map=True, padded=False)
    grouped = backend.voxelize(xyz, xyz[:, :0], lattice, grouping, timer)
    rows, counts, table = on_host(grouped.point_to_voxel), on_host(grouped.counts), on_host(values)
    kept = np.flatnonzero(rows >= 0)
    rows = rows[kept]
    features = summarize(
        plan_of(request.stats), lambda column: Held(table[kept, column], rows, counts), counts, dtype
    )
    timer.lap("reduce" + backend.host_mark)
    return grouped._replace(
        features=on_device_of(grouped.counts, features),
        point_to_voxel=grouped.point_to_voxel if request.point_map else None,
    )


def summarize(plan: Plan, field_at: Callable[[int], Field], counts: Ints, dtype: str) -> NDArray[Any]:
    """The features. `field_at` gives the field at a place among the plan's."""
    features = np.empty((len(counts), len(plan.statistics)), dtype)
    field_at = functools.lru_cache(maxsize=1)(field_at)  # one is in memory at a time
    with np.errstate(all="ignore"):
        for place, one in sorted(enumerate(plan.statistics), key=lambda pair: plan.column_of(pair[1])):
            features[:, place] = counts if one.field is None else field_at(plan.column_of(one)).statistic(one)
    features[np.isnan(features)] = np.nan  # which NaN an operation returns differs between processors
    return features


def _widened(values: NDArray[Any]) -> Floats:
    """In float64, and with 0.0 for -0.0, so that no result depends on the order of equal values."""
    return np.add(values, 0.0, dtype=np.float64)


class Field(ABC):
    """The values that one field has in some voxels."""

    counts: Ints

    @abstractmethod
    def pieces(self) -> Iterable[tuple[Floats, Ints]]:
        """The values in input order, and the voxel of each."""

    @abstractmethod
    def ranked(self, ranks: Ints) -> Floats:
        """Each voxel's value at this rank from the lowest, with NaN last."""

    @abstractmethod
    def mode(self) -> Floats: ...

    def statistic(self, statistic: Statistic) -> Floats:
        by_kind: dict[str, Callable[[], Floats]] = {
            "sum": self._sum,
            "mean": lambda: self._sum() / self.counts,
            "min": lambda: self._fold(np.minimum, np.inf),
            "max": lambda: self._fold(np.maximum, -np.inf),
            "first": self._first,
            "last": self._last,
            "std": self._deviation,
            "median": self._median,
            "percentile": lambda: self._percentile(statistic.share),
            "mode": self.mode,
        }
        return by_kind[statistic.kind]()

    def _fold(
        self, fold: np.ufunc, start: float, term: Callable[[Floats, Ints], Floats] | None = None
    ) -> Floats:
        folded = np.full(len(self.counts), start)
        for values, rows in self.pieces():
            fold.at(folded, rows, values if term is None else term(values, rows))
        return folded

    def _sum(self, term: Callable[[Floats, Ints], Floats] | None = None) -> Floats:
        return self._fold(np.add, 0.0, term)

    def _first(self) -> Floats:
        first, seen = np.empty(len(self.counts)), np.zeros(len(self.counts), bool)
        for values, rows in self.pieces():
            new = np.flatnonzero(~seen[rows])[::-1]
            first[rows[new]], seen[rows] = values[new], True  # of repeated rows, the last to be written stays
        return first

    def _last(self) -> Floats:
        last = np.empty(len(self.counts))
        for values, rows in self.pieces():
            last[rows] = values
        return last

    def _deviation(self) -> Floats:
        """From the distances to the voxel's first value, which are small even for coordinates in UTM."""
        first = self._first()
        mean = self._sum(lambda values, rows: values - first[rows]) / self.counts
        squares = self._sum(lambda values, rows: np.square(values - first[rows] - mean[rows]))
        return np.sqrt(squares / self.counts)

    def _between_ranks(self, share: float, blend: Callable[[Floats, Floats, Floats], Floats]) -> Floats:
        """`blend` gets the values below and above, and how far from the one to the other the share lies."""
        last = self.counts - 1
        places = last * share
        ranks = places.astype(np.int64)
        low, high, part = self.ranked(ranks), self.ranked(np.minimum(ranks + 1, last)), places - ranks
        blended = np.where((part == 0) | (low == high), low, blend(low, high, part))
        return np.where(np.isnan(self.ranked(last)), np.nan, blended)

    def _median(self) -> Floats:
        return self._between_ranks(0.5, lambda low, high, _: (low + high) / 2)

    def _percentile(self, share: float) -> Floats:
        def from_the_nearer(low: Floats, high: Floats, part: Floats) -> Floats:
            return np.where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))

        return self._between_ranks(share, from_the_nearer)


class Held(Field):
    """In memory. `rows` has each value's voxel."""

    def __init__(self, values: NDArray[Any], rows: Ints, counts: Ints) -> None:
        self._values, self._rows, self.counts = _widened(values), rows, counts

    def pieces(self) -> Iterable[tuple[Floats, Ints]]:
        return [(self._values, self._rows)]

    @functools.cached_property
    def _sorted(self) -> Floats:
        return self._values[np.lexsort((self._values, self._rows))]

    def ranked(self, ranks: Ints) -> Floats:
        return self._sorted[self.counts.cumsum() - self.counts + ranks]

    def mode(self) -> Floats:
        return majority(self._values, self._rows, len(self.counts))


class Crowded(Field):
    """Of one voxel whose values do not fit in memory. `chunks()` gives them anew each time."""

    def __init__(self, chunks: Callable[[], Iterable[NDArray[Any]]], counts: Ints, dealer: Dealer) -> None:
        self._chunks, self.counts, self._dealer = chunks, counts, dealer

    def _values(self) -> Iterator[Floats]:
        return map(_widened, self._chunks())

    def pieces(self) -> Iterable[tuple[Floats, Ints]]:
        return ((values, np.zeros(len(values), np.intp)) for values in self._values())

    def ranked(self, ranks: Ints) -> Floats:
        found, passed = np.empty(1), 0
        for values, counts in self._dealer.tally(self._values()):
            ends = passed + counts.cumsum()
            if passed <= ranks[0] < ends[-1]:
                found = values[ends.searchsorted(ranks, "right")]
            passed = int(ends[-1])
        return found

    def mode(self) -> Floats:
        most_frequent = self._dealer.most_frequent(self._values())[0]
        assert most_frequent is not None
        return most_frequent
