"""How the values of a voxel's points become one value, whether they come at once or piece by piece."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.operations.common.voting import majority

Piece = NDArray[Any]
# A function that takes some points (a cloud, or values) and their voxels, and gives a value for each point.
Figure = Callable[[Any, Piece], Piece]

_BLOCK_ROWS = 65_536


@dataclass(frozen=True)
class Groups:
    """A cloud's points by voxel. Every result depends only on that voxel's own points, in their order."""

    cloud: Cloud
    rows: Piece  # each point's voxel, never negative
    counts: Piece

    def of(self, figure: Figure) -> Values:
        """The values that `figure` gives for the points."""
        return self.held(lambda: [(figure(self.cloud, self.rows), self.rows)])

    def held(self, pieces: Callable[[], Iterable[tuple[Piece, Piece]]]) -> Values:
        """The values that `pieces` yields, computed once. A subclass short of memory computes them anew."""
        kept = list(pieces())
        return Values(lambda: kept, self.counts)

    def only(self, test: Figure) -> Groups:
        """Only the points that pass `test`. At least one point of every voxel must pass."""
        if (passing := test(self.cloud, self.rows)).all():
            return self
        rows = self.rows[passing]
        counts = np.bincount(rows, minlength=len(self.counts)).astype(np.int32)
        return replace(self, cloud=self.cloud.take(np.flatnonzero(passing)), rows=rows, counts=counts)

    def field(self, name: str, dtype: Any = None) -> Values:
        return self.of(lambda cloud, _: np.asarray(cloud[name], dtype))

    def each(self, work: Callable[[str], Piece], names: Sequence[str]) -> list[Piece]:
        """Calls `work` for each field's name. A subclass may make the calls in parallel."""
        return list(map(work, names))

    def nearest(self) -> Piece:
        """The position of each voxel's first point that is nearest to its centroid."""
        axes = [self.field(axis) for axis in XYZ]
        centroids = [values.average() for values in axes]

        def distances() -> Any:
            for pieces in zip(*(values.pieces() for values in axes), strict=True):
                squares = np.zeros(len(pieces[0][1]))
                for (values, rows), centroid in zip(pieces, centroids, strict=True):
                    away = centroid[rows]
                    away -= values
                    squares += np.square(away, out=away)
                yield squares, rows

        return self.held(distances).lowest()


@dataclass(frozen=True)
class Values:
    """A value for each point, in one or more pieces. The first piece must have a point of every voxel."""

    pieces: Callable[[], Iterable[tuple[Piece, Piece]]]  # the values, and their voxels
    counts: Piece

    @property
    def dtype(self) -> np.dtype[Any]:
        return next(iter(self.pieces()))[0].dtype

    def first_where(self, test: Figure | None = None) -> Piece:
        """The position of each voxel's first point, or its first to pass `test`; 2**31 - 1 if none does."""
        first, start = np.full(len(self.counts), 2**31 - 1, np.int32), 0
        for values, rows in self.pieces():
            if test is None:
                np.minimum.at(first, rows, np.arange(len(rows), dtype=np.int32))
                break
            points = np.flatnonzero(test(values, rows))
            np.minimum.at(first, rows[points], (points + start).astype(np.int32))
            start += len(rows)
        return first

    def take(self, positions: Piece) -> Piece:
        taken, start = np.empty(len(positions), self.dtype), 0
        for values, _ in self.pieces():
            inside = (positions >= start) & (positions < start + len(values))
            if inside.all():
                return values[positions - start]
            taken[inside] = values[positions[inside] - start]
            start += len(values)
        return taken

    def first(self) -> Piece:
        return self.take(self.first_where())

    def _fold(self, ufunc: np.ufunc) -> Piece:
        result = np.empty(len(self.counts), self.dtype)
        for number, (values, rows) in enumerate(self.pieces()):
            if not number:
                result[rows] = values
            ufunc.at(result, rows, np.ascontiguousarray(values))
        return result

    def _extreme(self, ufunc: np.ufunc) -> Piece:
        """Each voxel's minimum or maximum. Between 0.0 and -0.0 the first wins, as in `voxelize`."""
        result = self._fold(ufunc)
        if result.dtype.kind == "f" and (zero := result == 0).any():
            result[zero] = self.take(self.first_where(lambda values, _: values == 0)[zero])
        return _one_nan(result)

    def min(self) -> Piece:
        return self._extreme(np.minimum)

    def max(self) -> Piece:
        return self._extreme(np.maximum)

    def lowest(self) -> Piece:
        """The position of each voxel's first point that has its lowest value."""
        least = self._fold(np.minimum)
        return self.first_where(lambda values, rows: ~(values > least[rows]))

    def average(self, base: Piece | None = None) -> NDArray[np.float64]:
        """Each voxel's mean in float64. With `base`, the mean of 64-bit values less their voxel's base."""
        sums = np.zeros(len(self.counts))
        for values, rows in self.pieces():
            for start in range(0, len(rows), _BLOCK_ROWS):
                terms, voxels = values[start : start + _BLOCK_ROWS], rows[start : start + _BLOCK_ROWS]
                if base is not None:
                    terms = (terms - base[voxels]).view(np.float64 if base.dtype.kind == "f" else np.uint64)
                np.add.at(sums, voxels, terms.astype(np.float64))
        sums /= self.counts
        return sums

    def mean(self) -> Piece:
        """Each voxel's mean, in the values' own type."""
        floats = (dtype := self.dtype).kind == "f"
        if dtype.itemsize < 8:
            return _one_nan((self.average() if floats else np.rint(self.average())).astype(dtype))
        # No wider type holds a sum of 64-bit values, so their distances from the voxel's lowest are added.
        base = self._fold(np.minimum)
        if floats:
            base[~np.isfinite(base)] = 0
            return _one_nan(base + self.average(base))
        return base + np.rint(self.average(base)).astype(np.uint64).view(dtype)

    def vote(self) -> Piece:
        winners = self.majority()
        if winners.dtype.kind == "f":  # which kind of zero survives a sort depends on the other voxels
            winners[winners == 0] = 0
        return _one_nan(winners)

    def majority(self) -> Piece:
        (piece,) = self.pieces()
        return majority(*piece, len(self.counts))

    def median(self) -> Piece:
        """Each voxel's median. Two middle floats give their mean, and two middle integers the lower."""
        lower, upper, highest = self.middle()
        if lower.dtype.kind != "f":
            return lower
        middle = np.where(lower == upper, lower, lower / np.float64(2) + upper / np.float64(2))
        return _one_nan(np.where(np.isnan(highest), np.nan, middle).astype(lower.dtype))

    def middle(self) -> tuple[Piece, ...]:
        """Each voxel's two middle values and its last, in a stable sort."""
        (piece,) = self.pieces()
        ascending, ends = piece[0][np.lexsort(piece)], np.cumsum(self.counts)
        return tuple(ascending[ends - back] for back in (self.counts // 2 + 1, (self.counts + 1) // 2, 1))


def _one_nan(values: Piece) -> Piece:
    """Gives every NaN the same bits, because processors differ in which NaN an operation returns."""
    if values.dtype.kind == "f":
        values[np.isnan(values)] = np.nan
    return values
