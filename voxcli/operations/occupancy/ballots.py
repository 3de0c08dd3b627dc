"""Label votes over many scans. Memory grows with the occupied voxels, not with the points."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.voxels import type_holding

_MIN_VOTES_TO_MERGE = 1 << 16


class Ballots:
    """Counts labels per voxel. As in `voxelize`, the most frequent wins, and a tie goes to the smallest."""

    def __init__(self, ignore: int | None, mixed: str) -> None:
        self._ignore, self._mixed = ignore, mixed
        self._piles: list[tuple[NDArray[Any], ...]] = []  # of voxels, labels and votes

    def add(self, voxels: NDArray[np.intp], labels: NDArray[Any]) -> None:
        votes = np.ones(len(labels), np.int64) if self._ignore is None else labels != self._ignore
        self._piles.append((voxels, labels, votes.astype(np.int64, copy=False)))
        # Merging only once the new votes outnumber the merged ones keeps the cost per point constant.
        if sum(len(pile[0]) for pile in self._piles[1:]) > max(_MIN_VOTES_TO_MERGE, len(self._piles[0][0])):
            self._count()

    def _count(self) -> tuple[NDArray[Any], ...]:
        """Merge the votes into one row per voxel and label, in ascending order."""
        voxels, labels, votes = map(np.concatenate, zip(*self._piles, strict=True))
        order = np.lexsort((labels, voxels))
        voxels, labels = voxels[order], labels[order]
        opens = np.ones(len(order), bool)
        opens[1:] = (voxels[1:] != voxels[:-1]) | (labels[1:] != labels[:-1])
        starts = np.flatnonzero(opens)
        self._piles = [(voxels[starts], labels[starts], np.add.reduceat(votes[order], starts))]
        return self._piles[0]

    def winners(self) -> tuple[NDArray[np.intp], NDArray[Any]]:
        """The voxels that got a label, and the label of each."""
        voxels, labels, votes = self._count()
        starts = np.flatnonzero(np.diff(voxels, prepend=-1))
        best = np.lexsort((-votes, voxels))[starts]
        winners = labels[best]
        if self._ignore is not None:
            winners = winners.astype(type_holding(winners.dtype, self._ignore))
            if self._mixed == "ignore":
                winners[np.add.reduceat(votes, starts) > votes[best]] = self._ignore
        return voxels[starts], winners
