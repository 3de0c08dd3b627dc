"""Thinning one voxel that has more points than fit in memory, with the results of `thinning.points.thin`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.engine.downsampling.points import averaged, remoteness, unit_normals
from voxcli.engine.downsampling.rules import RETURNS, Groups, above, mean_of
from voxcli.streaming.slabs import Dealer
from voxcli.support.meanings import find


def _one_voxel(points: int, count: int) -> Groups:
    return Groups(np.zeros(points, np.int32), np.array([count]))


class Column(NamedTuple):
    """One field of the voxel's points. The methods are those of `Groups`, for one voxel."""

    chunks: Callable[[], Iterator[NDArray[Any]]]
    last: NDArray[Any]
    points: int
    dealer: Dealer

    def first(self) -> NDArray[Any]:
        return next(self.chunks())[:1].copy()

    def _extreme(self, ufunc: np.ufunc) -> NDArray[Any]:
        result = self.last.copy()  # where `Groups` starts too, which decides between 0.0 and -0.0
        for values in self.chunks():
            ufunc.at(result, np.zeros(len(values), np.int32), np.ascontiguousarray(values))
        return result

    def min(self) -> NDArray[Any]:
        return self._extreme(np.minimum)

    def max(self) -> NDArray[Any]:
        return self._extreme(np.maximum)

    def average(self, base: NDArray[Any] | None = None) -> NDArray[np.float64]:
        total = np.zeros(1)
        for values in self.chunks():
            terms = np.concatenate([total, values if base is None else above(values, base)], dtype=np.float64)
            total = _one_voxel(len(terms), 1).average(terms)
        return total / self.points

    def mean(self) -> NDArray[Any]:
        return mean_of(self.last.dtype, self.min, self.average)

    def vote(self) -> NDArray[Any]:
        return _one_voxel(1, 1).vote(self.dealer.most_frequent(self.chunks())[0])  # type: ignore[arg-type]

    def median(self) -> NDArray[Any]:
        middle, passed = [], 0
        for values, counts in self.dealer.tally(self.chunks()):
            ends = passed + np.cumsum(counts)
            for rank in ((self.points - 1) // 2, self.points // 2):
                if passed <= rank < ends[-1]:
                    place = int(ends.searchsorted(rank, "right"))
                    among_equals = rank - int(ends[place] - counts[place])
                    middle.append(self._zero(among_equals) if values[place] == 0 else values[[place]])
            passed, highest = int(ends[-1]), values[-1:]
        # A NaN sorts last, and makes the median NaN.
        few = np.concatenate([highest, highest] if np.isnan(highest[0]) else middle)
        return _one_voxel(2, 2).median(few)

    def _zero(self, number: int) -> NDArray[Any]:
        """Zeros sort in input order, whatever their signs."""
        for values in self.chunks():
            zeros = values[values == 0]
            if number < len(zeros):
                break
            number -= len(zeros)
        return zeros[[number]]


class Crowd(NamedTuple):
    chunks: Callable[[], Iterator[Cloud]]
    point: Callable[[int], Cloud]  # the one at a position
    points: int
    dealer: Dealer

    def _column(self, name: str, rule: str = "") -> Column:
        def chunks() -> Iterator[NDArray[Any]]:
            return (averaged(cloud, name, rule) for cloud in self.chunks())

        return Column(chunks, averaged(self.point(self.points - 1), name, rule), self.points, self.dealer)

    def _first_lowest(self, figures: Callable[[Cloud], NDArray[Any]]) -> int:
        best, lowest, start = 0, np.inf, 0
        for values in map(figures, self.chunks()):
            if values.min() < lowest:
                best, lowest = start + int(values.argmin()), values.min()
            start += len(values)
        return best

    def _pick(self, keep: str) -> int:
        if keep == "first":
            return 0
        centroid = functools.cache(lambda axis: self._column(axis).average())
        return self._first_lowest(
            lambda cloud: remoteness(cloud, keep, lambda values, axis: centroid(axis).repeat(len(values)))
        )

    def thin(self, keep: str, rules: Mapping[str, str], center: NDArray[Any]) -> tuple[Cloud, int | None]:
        """The voxel's one point, and the position of the real point kept, if any. `center` is `[1, 3]`."""
        with np.errstate(all="ignore"):
            picked = self._pick(keep) if keep not in ("centroid", "center") else None
            point = self.point(picked or 0)
            if set(rules.values()) == {"point"}:
                return point, picked
            fields = dict(point.fields)
            if normal := [name for name, rule in rules.items() if rule == "unit"]:
                means = [self._column(name).average() for name in normal]
                fields.update(zip(normal, unit_normals(means, [point[name] for name in normal]), strict=True))
            for name, rule in rules.items():
                if rule == "center":
                    fields[name] = center[:, XYZ.index(name)].astype(averaged(point, name, rule).dtype)
                elif rule not in ("unit", "linked", "point"):
                    fields[name] = getattr(self._column(name, rule), rule)()
            if "linked" in rules.values():
                leader, follower = find(point.names, RETURNS)
                real = self._first_lowest(lambda cloud: cloud[leader] != fields[leader])
                fields[follower] = self.point(real)[follower]
        return dataclasses.replace(point, fields=fields), picked
