"""Reducing one voxel whose points do not fit in memory. Only a vote and a median need temporary storage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxcli.cloud import Cloud
from voxcli.operations.downsample.groups import Figure, Groups, Piece, Values
from voxcli.streaming.slabs import Dealer


@dataclass(frozen=True)
class Crowd(Groups):
    """The points of one such voxel, read through `chunks`. `cloud` and `rows` hold only its first point."""

    chunks: Callable[[], Iterator[Cloud]]
    dealer: Dealer

    def of(self, figure: Figure) -> Values:
        def pieces() -> Iterator[tuple[Piece, Piece]]:
            for cloud in self.chunks():
                yield figure(cloud, rows := np.zeros(len(cloud), np.int32)), rows

        return self.held(pieces)

    def held(self, pieces: Callable[[], Iterable[tuple[Piece, Piece]]]) -> Values:
        return _Tallied(pieces, self.counts, self.dealer)

    def only(self, test: Figure) -> Groups:
        def chunks() -> Iterator[Cloud]:
            for cloud in self.chunks():
                if len(passing := np.flatnonzero(test(cloud, np.zeros(len(cloud), np.int32)))):
                    yield cloud.take(passing)

        return Crowd(self.cloud, self.rows, np.array([sum(map(len, chunks()))]), chunks, self.dealer)


@dataclass(frozen=True)
class _Tallied(Values):
    dealer: Dealer

    def majority(self) -> Any:
        return self.dealer.most_frequent(values for values, _ in self.pieces())[0]

    def middle(self) -> tuple[Piece, ...]:
        found, passed, points = [], 0, int(self.counts[0])
        for values, counts in self.dealer.tally(values for values, _ in self.pieces()):
            ends = passed + np.cumsum(counts)
            for rank in ((points - 1) // 2, points // 2, points - 1):
                if passed <= rank < ends[-1]:
                    place = int(ends.searchsorted(rank, "right"))
                    among_equals = rank - int(ends[place] - counts[place])
                    found.append(self._zero(among_equals) if values[place] == 0 else values[[place]])
            passed = int(ends[-1])
        return tuple(found)

    def _zero(self, number: int) -> Piece:
        """The `number`-th zero in input order, with its sign, as a stable sort would place it."""
        for values, _ in self.pieces():
            zeros = values[values == 0]
            if number < len(zeros):
                break
            number -= len(zeros)
        return zeros[[number]]
