"""The primitive reductions of points that arrive in chunks, and the passes over them that this takes.

Points reach each voxel in their input order, and partial results are never merged, so the bits are those of
the same reductions in memory.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation import kinds
from voxcli.aggregation.groups import ranks_of
from voxcli.aggregation.long_sums import WideSums
from voxcli.aggregation.points import Lookup, Members, Points, restored, stored_arrays, taken
from voxcli.aggregation.reductions import (
    COUNTS,
    Field,
    Fold,
    LongSum,
    Pick,
    Quantile,
    Ranked,
    Reduction,
    Term,
    Vote,
    evaluate,
    is_whole_point,
    primitives,
)
from voxcli.aggregation.voting import Tally, vote
from voxcli.backends import Backend
from voxcli.backends.base import RowRuns
from voxcli.backends.folds import finished, fold_into, start_of
from voxcli.cloud import Cloud, Columns
from voxcli.streaming.spill import SpillArray
from voxcli.support.arrays import cast, type_holding

if TYPE_CHECKING:
    from voxcli.streaming.partitioning import Partitioner

Array = NDArray[Any]
Primitives = tuple[Reduction, ...]  # primitives that share one accumulator
KnownCounts = dict[Term, Array]  # of some voxels' points, by the `where` that they pass

# A table of no fields, which only counts the points.
_COUNTER = Fold("sum", Field((), "float32"), "float32")
_PAGE_BYTES = 2 << 20  # the system may hand out this much at a time
_CACHED_ROWS = 4096
# While a tally is merged or a winner is found, each pair takes this much scratch, and copies of its value.
_SCRATCH_A_PAIR, _COPIES_OF_A_VALUE = 96, 8


class SortedVoxels(NamedTuple):
    """All the voxels, in the result's order."""

    rows: Array  # in the accumulators
    coords: Array


def batches_by_pass(
    reductions: Iterable[Reduction], done: Collection[Reduction] = ()
) -> Iterator[list[Primitives]]:
    """The batches of each pass over the points, for the primitives that are not yet `done`."""
    needed, finished_ones = primitives(reductions), set(done)
    bases = {
        one.values.inputs[1] for one in needed if type(one) is Fold and kinds.is_distance_above(one.values)
    }
    batches: dict[Any, list[Reduction]] = {}
    for one in needed:
        if one not in finished_ones:
            batches.setdefault(_batch_key(one, one in bases), []).append(one)
    waiting = [tuple(batch) for batch in batches.values()]
    while waiting:
        ready = [
            batch for batch in waiting if all(finished_ones.issuperset(primitives(one)) for one in batch)
        ]
        yield ready
        finished_ones.update(one for batch in ready for one in batch)
        waiting = [batch for batch in waiting if batch[0] not in finished_ones]


def _batch_key(primitive: Reduction, is_base: bool) -> Any:
    if type(primitive) is Fold and type(field := _field_of(primitive)) is Field and type(field.name) is str:
        return Fold, primitive.how, primitive.dtype, primitive.where, is_base
    return (Pick, primitive.key, primitive.where) if type(primitive) is Pick else primitive


def _field_of(fold: Fold) -> Term:
    """The fold's term, but for any subtraction that the kernel can do."""
    return fold.values.inputs[0] if kinds.is_distance_above(fold.values) else fold.values


class Accumulators:
    """The state of all primitives for some voxels, which are numbered from 0 as their first points arrive."""

    def __init__(self, like: Points, backend: Backend, threads: int | None, spill: Partitioner | None = None):
        """`like` has the points' types. With `spill`, there is one voxel, of any size."""
        self.like, self._backend, self._threads, self._spill = like, backend, threads, spill
        self._done: dict[Reduction, _Accumulator] = {}
        self._active: list[_Accumulator] = []
        self._counter: _Folds | None = None

    def bytes_for(self, voxels: int) -> int:
        return sum(one.bytes_for(voxels) for one in {*self._done.values(), *self._active})

    def counts(self, rows: Array) -> Array:
        assert self._counter is not None
        return self._counter.counts(rows)

    @property
    def most_points(self) -> int:
        """In one voxel."""
        assert self._counter is not None
        return self._counter.most_points

    def sure_passes(self, reductions: Iterable[Reduction]) -> int:
        """How many are still to be made, apart from one for long sums, which there may not be."""
        left = batches_by_pass(reductions, self._done)
        return sum(any(type(batch[0]) is not LongSum for batch in batches) for batches in left)

    def start_pass(self, reductions: Iterable[Reduction], voxels: SortedVoxels | None = None) -> bool:
        """Returns whether a pass is needed. `voxels` must be given after the first."""
        for batch in next(batches_by_pass(reductions, self._done), ()):
            accumulator = self._accumulator(batch, voxels)
            if accumulator.is_idle:
                self._done |= dict.fromkeys(batch, accumulator)
            else:
                self._active.append(accumulator)
        if self._counter is None:
            counters = [one for one in self._active if isinstance(one, _Folds) and one.where is None]
            self._counter = counters[0] if counters else _Folds((_COUNTER,), self._backend, self._threads, {})
            self._active += [] if counters else [self._counter]
        return bool(self._active)

    def _accumulator(self, batch: Primitives, voxels: SortedVoxels | None) -> _Accumulator:
        if type(batch[0]) is Fold:
            return _Folds(batch, self._backend, self._threads, self._done)
        if type(batch[0]) is Pick:
            return _Picks(batch, self.like)
        if type(batch[0]) is LongSum:
            assert voxels is not None
            (plain, rule), (rows, coords) = batch[0], voxels
            most, chosen = self.most_points, rows[:0]
            if most > rule.harmless_count:  # or else no copy of the counts is needed
                chosen = rows[rule.voxels(coords, self.counts(rows), lambda: most)]
            return _LongSums(batch, self._done[plain], chosen, len(rows), self._backend)
        return _Votes(batch) if self._spill is None else _Spilled(batch, self._spill)

    def add(self, points: Points, runs: RowRuns, voxels: int) -> None:
        """`voxels` is how many there are by now."""
        members = Members(points, runs)
        with np.errstate(all="ignore"):
            for one in self._active:
                one.add(members.only(one.where, self.values), voxels, self.values)

    def end_pass(self) -> None:
        for one in self._active:
            one.close(self.counts)
            self._done |= dict.fromkeys(one.batch, one)
        self._active = []

    def values(self, reduction: Reduction, rows: Array, known: dict[Reduction, Any] | None = None) -> Any:
        """A reduction of some voxels. `known` has their cells, if it needs those."""
        found, counts = {} if known is None else known, KnownCounts()

        def primitive(one: Reduction) -> Any:
            if one == COUNTS:
                return self.counts(rows)
            accumulator = self._done[one]
            found.update(zip(accumulator.batch, accumulator.take(rows, counts), strict=True))
            return found[one]

        with np.errstate(all="ignore"):
            value = evaluate(reduction, found, primitive)
        return restored(value, self.like.cloud) if is_whole_point(reduction) else value


class _Accumulator(ABC):
    is_idle = False  # it needs no points

    def __init__(self, batch: Primitives) -> None:
        self.batch, self.where = batch, getattr(batch[0], "where", None)

    @abstractmethod
    def bytes_for(self, voxels: int) -> int: ...

    @abstractmethod
    def add(self, members: Members, voxels: int, lookup: Lookup) -> None: ...

    def close(self, counts: Callable[[Array], Array]) -> None:  # noqa: B027
        """Is called after the last points. `counts` gives those of some rows."""

    @abstractmethod
    def take(self, rows: Array, counts: KnownCounts) -> Sequence[Any]:
        """The values of each primitive in the batch. It may use or add to the `counts` of those rows."""


def _grow(array: Array, voxels: int, start: float = 0) -> None:
    """In place, so that the system can extend the memory and need not copy it."""
    if (before := len(array)) < voxels:
        array.resize((voxels, *array.shape[1:]), refcheck=False)
        if start:
            array[before:] = start


class _Folds(_Accumulator):
    """One record for each voxel, with a channel for each field."""

    def __init__(
        self, batch: Primitives, backend: Backend, threads: int | None, done: dict[Reduction, _Accumulator]
    ) -> None:
        first, self._threads = batch[0], threads
        self._how, self._dtype = first.how, np.dtype(first.dtype)
        self._is_table = type(first.values) is Field and type(first.values.name) is tuple
        channels = len(first.values.name) if self._is_table else len(batch)
        self._record_bytes = channels * self._dtype.itemsize + 4  # with the count
        self._native, self._terms = None, [one.values for one in batch]
        self._folded, self._counts = np.empty((0, channels), self._dtype), np.empty(0, np.int32)
        if backend.has_map_kernels and self._dtype.kind == "f":
            from voxcli.backends.maps import RunningFold

            # The kernel takes the lowest values off the first channels itself.
            based = {one.values.inputs[1]: one for one in batch if kinds.is_distance_above(one.values)}
            base: Any = done[next(iter(based))] if based else None
            leading = [based[lowest] for lowest in base.batch] if based else []
            batch = (*leading, *(one for one in batch if not kinds.is_distance_above(one.values)))
            self._native = RunningFold(self._dtype.name, channels, self._how, base and base._native)
            self._terms = list(map(_field_of, batch))
            self._record_bytes = self._native.record_bytes
        super().__init__(batch)

    def bytes_for(self, voxels: int) -> int:
        return voxels * self._record_bytes + _PAGE_BYTES

    def add(self, members: Members, voxels: int, lookup: Lookup) -> None:
        if self._native and (view := self._view(members.points.cloud)) is not None:
            self._native.add(view, members.runs, voxels)
            return
        if self._is_table:
            table = members.values(self._terms[0], lookup) if self._terms[0].name else None
            table = np.empty((len(members.rows), 0), self._dtype) if table is None else table
        else:
            table = np.empty((len(members.rows), len(self._terms)), self._dtype)
            columns = [members.values(term, lookup) for term in self._terms]
            for start in range(0, len(table), _CACHED_ROWS):
                for column, values in zip(table[start : start + _CACHED_ROWS].T, columns, strict=True):
                    column[:] = values[start : start + _CACHED_ROWS]
        if self._native:
            self._native.add(table, members.kept_runs, voxels)
            return
        _grow(self._folded, voxels, start_of(self._how, self._dtype))
        _grow(self._counts, voxels)
        fold_into(self._folded, table, members.rows, self._how, self._counts == 0)
        np.add.at(self._counts, members.rows, np.int32(1))

    def _view(self, cloud: Cloud) -> Array | None:
        """The terms with no copy, if they are neighbouring columns of one table."""
        if not isinstance(cloud.fields, Columns) or not all(type(term) is Field for term in self._terms):
            return None
        names = self._terms[0].name if self._is_table else tuple(term.name for term in self._terms)
        start = cloud.names.index(names[0]) if names else 0
        columns = slice(start, start + len(names))
        return cast(cloud.fields.array[:, columns], self._dtype) if cloud.names[columns] == names else None

    def counts(self, rows: Array) -> Array:
        return self._native.counts(rows, self._threads) if self._native else self._counts[rows]

    @property
    def most_points(self) -> int:
        return self._native.most_points if self._native else int(self._counts.max(initial=0))

    def take(self, rows: Array, counts: KnownCounts) -> Sequence[Any]:
        folded, counts[self.where] = (
            self._native.take(rows, self._threads, counts.get(self.where), by_column=not self._is_table)
            if self._native
            else (self._folded[rows], self._counts[rows])
        )
        values = finished(folded, counts[self.where], self._how)
        return [values] if self._is_table else list(values.T)


class _Picks(_Accumulator):
    """Each voxel's lowest key so far, and the values of the first point that had it."""

    def __init__(self, batch: Primitives, like: Points) -> None:
        super().__init__(batch)
        self._like, self._keys = like.cloud, np.empty(0)  # NaN while a voxel has had no point
        no_members = Members(like, RowRuns(np.empty(0, np.int32)))
        self._picked = [
            {name: array.copy() for name, array in self._arrays(no_members.values(one.values, None)).items()}  # type: ignore[arg-type]
            for one in batch
        ]

    def _arrays(self, values: Array | Cloud) -> dict[str, Array]:
        return stored_arrays(values, self._like) if isinstance(values, Cloud) else {"values": values}

    def bytes_for(self, voxels: int) -> int:
        arrays = [array for one in self._picked for array in one.values()]
        return voxels * (8 + sum(array.itemsize * int(np.prod(array.shape[1:])) for array in arrays))

    def add(self, members: Members, voxels: int, lookup: Lookup) -> None:
        rows, key = members.rows, self.batch[0].key
        keys = np.zeros(len(rows)) if key is None else cast(members.values(key, lookup), np.float64)
        _grow(self._keys, voxels, np.nan)
        better = np.flatnonzero(~(keys >= self._keys.take(rows)))
        rows, keys = rows.take(better), keys.take(better)
        np.fmin.at(self._keys, rows, keys)
        # Backwards, since of repeated rows the last to be written stays.
        best = np.flatnonzero(keys == self._keys.take(rows))[::-1]
        rows, points = rows.take(best), better.take(best)
        for one, picked in zip(self.batch, self._picked, strict=True):
            for name, values in self._arrays(taken(members.values(one.values, lookup), points)).items():
                _grow(picked[name], voxels)
                picked[name][rows] = values

    def take(self, rows: Array, counts: KnownCounts) -> Sequence[Any]:
        found = [{name: array.take(rows, 0) for name, array in picked.items()} for picked in self._picked]
        return [
            arrays if is_whole_point(one) else arrays["values"]
            for one, arrays in zip(self.batch, found, strict=True)
        ]


class _Votes(_Accumulator):
    """One value for each voxel, and a tally of only the points that have another. Most voxels have none."""

    def __init__(self, batch: Primitives) -> None:
        super().__init__(batch)
        self._vote: Vote = batch[0]
        self._values, self._others = np.empty(0, self._vote.dtype), Tally()
        self._only: Any = None  # the one value so far, as in many of LAS's fields, or NaN if there are more

    def bytes_for(self, voxels: int) -> int:
        width = self._values.itemsize
        return 2 * voxels * width + self._others.pairs * (_SCRATCH_A_PAIR + _COPIES_OF_A_VALUE * width)

    def add(self, members: Members, voxels: int, lookup: Lookup) -> None:
        rows, values = members.rows, cast(members.values(self._vote.values, lookup), self._vote.dtype)
        before = len(self._values)
        _grow(self._values, voxels)
        if self.where is None:  # otherwise a voxel's count does not say how many of its points voted
            values = np.ascontiguousarray(values)
            if len(values) and self._only in (None, values[0]) and (values == values[0]).all():
                self._only = self._values[before:] = values[0]
                return
            self._only, new = np.nan, np.flatnonzero(rows >= before)
            self._values[rows.take(new)] = values.take(new)
            others = np.flatnonzero(values != self._values.take(rows))
            rows, values = rows.take(others), values.take(others)
        self._others.add(values, rows)

    def close(self, counts: Callable[[Array], Array]) -> None:
        usual, ignore = self._values, self._vote.ignore
        self._values = usual if ignore is None else cast(usual, type_holding(usual.dtype, ignore))
        for rows, values, votes in self._others.votes_in_parts(usual.dtype):
            contested, rows = np.unique(rows.astype(np.int32), return_inverse=True)
            if self.where is None:
                agreeing = counts(contested) - np.bincount(rows, votes).astype(np.int64)
                rows, values = np.append(rows, np.arange(len(contested))), np.append(values, usual[contested])
                votes = np.append(votes, agreeing)
            self._values[contested] = vote(values, rows, len(contested), ignore, self._vote.unanimous, votes)
        self._others = Tally()

    def take(self, rows: Array, counts: KnownCounts) -> Sequence[Any]:
        return [self._values.take(rows)]


class _LongSums(_Accumulator):
    def __init__(
        self, batch: Primitives, plain: _Accumulator, chosen: Array, voxels: int, backend: Backend
    ) -> None:
        super().__init__(batch)
        self._plain, self._chosen, self.is_idle = plain, chosen, not len(chosen)
        self._channels = len(batch[0].plain.values.name)
        if not self.is_idle:
            self._wide = WideSums(chosen, voxels, self._channels, backend)

    def bytes_for(self, voxels: int) -> int:
        return 0 if self.is_idle else 4 * voxels + 12 * len(self._chosen) * self._channels

    def add(self, members: Members, voxels: int, lookup: Lookup) -> None:
        self._wide.add(members.points.table, members.all_rows)

    def close(self, counts: Callable[[Array], Array]) -> None:
        self._features = self._wide.features(counts(self._chosen), self.batch[0].plain.how)

    def take(self, rows: Array, counts: KnownCounts) -> Sequence[Any]:
        (features,) = self._plain.take(rows, counts)
        if not self.is_idle:
            chosen = np.flatnonzero((places := self._wide.places.take(rows)) >= 0)
            features[chosen] = self._features[places[chosen]]
        return [features]


class _Spilled(_Accumulator):
    """A vote or a quantile of one voxel, whose values go to a temporary file and are sorted there."""

    def __init__(self, batch: Primitives, spill: Partitioner) -> None:
        super().__init__(batch)
        self._spill, self._values = spill, SpillArray(spill.spill)

    def bytes_for(self, voxels: int) -> int:
        return 0

    def add(self, members: Members, voxels: int, lookup: Lookup) -> None:
        self._values.append(members.values(self.batch[0].values, lookup))

    def _chunks(self) -> Iterator[Array]:
        return self._values.chunks(self._spill.chunk_rows)

    def close(self, counts: Callable[[Array], Array]) -> None:
        (one,) = self.batch
        self._result = self._winner(one) if type(one) is Vote else self._ranked(one)
        self._values.close()

    def _winner(self, one: Vote) -> Array:
        # The three leaders of each batch are enough for a winner and a rival, even if one is ignored.
        leaders = [
            (values[top], votes[top])
            for values, votes in self._spill.tally(self._chunks())
            for top in [np.argsort(-votes, kind="stable")[:3]]
        ]
        values, votes = map(np.concatenate, zip(*leaders, strict=True))
        return vote(values, np.zeros(len(values), np.int32), 1, one.ignore, one.unanimous, votes)

    def _ranked(self, quantile: Quantile) -> Ranked:
        found, passed, total = [], 0, np.array([len(self._values)])
        for values, counts in self._spill.tally(self._chunks()):
            ends = passed + np.cumsum(counts)
            for (rank,) in ranks_of(quantile, total):
                if passed <= rank < ends[-1]:
                    place = int(ends.searchsorted(rank, "right"))
                    among_equals = rank - int(ends[place] - counts[place])
                    found.append(self._zero(among_equals) if values[place] == 0 else values[[place]])
            passed = int(ends[-1])
        return Ranked(found[0], found[1], found[2], total)

    def _zero(self, number: int) -> Array:
        """The `number`-th zero in input order, with its sign, as a stable sort would place it."""
        for values in self._chunks():
            zeros = values[values == 0]
            if number < len(zeros):
                break
            number -= len(zeros)
        return zeros[[number]]

    def take(self, rows: Array, counts: KnownCounts) -> Sequence[Any]:
        return [self._result if isinstance(self._result, Ranked) else self._result.take(rows)]
