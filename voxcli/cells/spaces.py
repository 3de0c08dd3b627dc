"""A box of cells, and the connected spaces that some blocked cells leave in it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.support.arrays import runs_of

Keys = NDArray[np.int64]


class Spaces(NamedTuple):
    """Runs of free cells along x, in the order of their keys."""

    starts: Keys
    lengths: NDArray[np.int64]
    numbers: NDArray[np.intp]  # of the space that each belongs to, which is the number of its first run


class KeyedBox(NamedTuple):
    """Its cells' keys ascend by z, y and x. Each row has one key more, which keeps it apart from the next."""

    corner: NDArray[np.int64]  # x, y, z
    shape: NDArray[np.int64]

    @property
    def strides(self) -> NDArray[np.int64]:
        return np.cumprod([1, self.shape[0] + 1, self.shape[1]])

    def keys(self, cells: NDArray[Any]) -> Keys:
        """Of `[3, N]` cells."""
        (x, y, z), strides = cells, self.strides
        return x + y * strides[1:2] + z * strides[2:] - self.corner @ strides

    def cells(self, keys: Keys) -> NDArray[np.int64]:
        rows, x = np.divmod(keys, self.shape[0] + 1)
        return np.array([x, *np.divmod(rows, self.shape[1])[::-1]]) + self.corner[:, None]

    def holds(self, cells: NDArray[Any]) -> NDArray[Any]:
        low, high = self.corner[:, None], (self.corner + self.shape)[:, None]
        return np.logical_and.reduce((cells >= low) & (cells < high))

    def neighbours(self, keys: Keys, steps: NDArray[Any]) -> tuple[Keys, NDArray[np.intp]]:
        """The box's cells that are one of the `[K, 3]` steps away, and the places of their `keys`."""
        cells = self.cells(keys) - self.corner[:, None]
        has_room = {-1: cells > 0, 0: np.ones((3, 1), bool), 1: cells < self.shape[:, None] - 1}
        places = [
            np.flatnonzero(has_room[x][0] & has_room[y][1] & has_room[z][2]) for x, y, z in steps.tolist()
        ]
        found = [keys[own] + offset for own, offset in zip(places, steps @ self.strides, strict=True)]
        return np.concatenate(found), np.concatenate(places)

    def spaces(self, blocked: Keys) -> Spaces:
        """Cells are connected if they share a face. The `blocked` keys ascend."""
        _, row, layer = self.strides
        ends = np.sort(np.concatenate([blocked, np.arange(-1, layer * self.shape[2], row)]), kind="stable")
        gaps = np.flatnonzero(np.diff(ends) > 1)
        starts, stops, pairs = ends[gaps] + 1, ends[gaps + 1], []
        for step, has_next in ((row, starts % layer < layer - row), (layer, True)):
            first = stops.searchsorted(starts + step, "right")
            overlaps = (starts.searchsorted(stops + step) - first) * has_next
            pairs.append([np.repeat(np.arange(len(starts)), overlaps), runs_of(first, overlaps)])
        return Spaces(starts, stops - starts, components(len(starts), *np.concatenate(pairs, axis=1)))

    def reaches_the_outside(self, spaces: Spaces) -> NDArray[np.bool_]:
        """For each run, whether its space has a cell on the box's faces."""
        first, last = self.cells(spaces.starts) - self.corner[:, None], self.shape[:, None] - 1
        is_outer = ((first == 0) | (first == last)).any(axis=0) | (first[0] + spaces.lengths > last[0])
        is_open = np.zeros(len(is_outer), bool)
        is_open[spaces.numbers[is_outer]] = True
        return is_open[spaces.numbers]


def components(count: int, one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.intp]:
    """For each node of a graph with these edges, the lowest node that it is connected to."""
    lowest = np.arange(count)
    while len(one):
        np.minimum.at(lowest, np.maximum(one, other), np.minimum(one, other))
        while not np.array_equal(further := lowest[lowest], lowest):
            lowest = further
        one, other = lowest[one], lowest[other]
        are_apart = one != other
        one, other = one[are_apart], other[are_apart]
    return lowest


def places_among(keys: Keys, wanted: Keys) -> NDArray[np.intp]:
    """The place of each wanted key among the ascending `keys`, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = keys.searchsorted(wanted)
    return np.where(keys.take(places, mode="clip") == wanted, places, -1)
