"""The heights at which obstacles count. They hold at the start of the path, and rise and fall with it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.sources.sample import Sample
from voxcli.steps.transform import product
from voxcli.support.motion import product_with_point

Floats = NDArray[np.float64]
# In metres.
_SIGHT = 100  # how far the poses before the first scan and after the last one are followed
_TILE = 2  # the side of a square that goes by one point of the path
_SLOPE_LENGTH = 10  # over which a slope is measured. A path of under half that has none
_LEVEL = 0.02  # a path that rises less is flat
_STOREY = 2  # places that are so far above each other, within a tile, are on different levels
_TILES_AT_ONCE = 1024


class Band:
    def __init__(
        self, heights: Sequence[float], path: Floats, start: Floats | None, lattice: Lattice
    ) -> None:
        """`path` is `[K, 3]`, in the order of travel. The `heights` hold at `start`, or where it begins."""
        self.heights, self._tile = tuple(heights), max(_TILE, 4 * lattice.size[0])
        path = path[np.isfinite(path).all(axis=1)]
        nodes = _thinned(path, self._tile / 2)
        along = _distances_along(nodes)
        self.is_flat = len(nodes) < 2 or along[-1] < _SLOPE_LENGTH / 2 or np.ptp(nodes[:, 2]) < _LEVEL
        if self.is_flat:
            return
        self._corner = np.array(lattice.box()[:2])
        self._nodes, self._slopes = nodes - [*self._corner, 0], _slopes(nodes, along)
        self._nearest = np.full(
            (np.multiply(lattice.shape, lattice.size)[:2] // self._tile + 1).astype(int), -1, np.int32
        )
        first = (path[0] if start is None else start) - [*self._corner, 0]
        self._nodes[:, 2] -= self._height(self._nearest_nodes(first[None, :2]), *first[:2])

    def rise(self, x: NDArray[Any], y: NDArray[Any]) -> Any:
        """By how much the heights are raised at places within the lattice."""
        if self.is_flat:
            return 0.0
        x, y = x - self._corner[0], y - self._corner[1]
        tiles = np.ravel_multi_index(
            ((x / self._tile).astype(np.intp), (y / self._tile).astype(np.intp)),
            self._nearest.shape,
            mode="clip",
        )
        nearest = self._nearest.reshape(-1)
        new = np.unique(tiles[nearest[tiles] < 0])
        for some in np.array_split(new, len(new) // _TILES_AT_ONCE + 1):
            middles = (np.column_stack(np.unravel_index(some, self._nearest.shape)) + 0.5) * self._tile
            nearest[some] = self._nearest_nodes(middles)
        return self._height(nearest[tiles], x, y)

    def _nearest_nodes(self, places: Floats) -> NDArray[np.intp]:
        x, y, _ = self._nodes.T
        return (np.square(places[:, :1] - x) + np.square(places[:, 1:] - y)).argmin(axis=1)

    def _height(self, nodes: NDArray[Any], x: Any, y: Any) -> Floats:
        """The path goes on at its slope, also past its ends, and is level from side to side."""
        (own_x, own_y, z), (along_x, along_y) = self._nodes.take(nodes, 0).T, self._slopes.take(nodes, 0).T
        return z + (x - own_x) * along_x + (y - own_y) * along_y


class Obstacles:
    """The grid's columns that have a point in the band. A voxel does not tell how high its points are."""

    def __init__(self, band: Band, lattice: Lattice) -> None:
        self.band, self.columns = band, np.zeros(lattice.shape[1::-1], bool)

    def add(self, xyz: NDArray[Any], cells: NDArray[np.int32]) -> None:
        """`cells` are the points' z, y, x, and -1 outside the grid."""
        inside = np.flatnonzero(cells[:, 0] >= 0)
        x, y, z = xyz.take(inside, 0).T
        (low, high), above = np.array(self.band.heights, z.dtype), z - self.band.rise(x, y)
        _, rows, columns = cells.take(inside[(above >= low) & (above <= high)], 0).T
        self.columns[rows, columns] = True


def path_of(sample: Sample, request: Request) -> tuple[Floats, Floats | None]:
    """The sensor's path in the result's frame, and where on it the first scan or the key scan was."""
    posed = [scan for scan in sample.placed() if scan.pose]
    if not posed:
        return np.empty((0, 3)), None
    path = np.array([product_with_point(scan.options["pose"], scan.sensor or (0, 0, 0)) for scan in posed])
    if sample.is_window:
        order = sorted(range(len(posed)), key=lambda at: (posed[at].time or 0, posed[at].number or 0))
    else:
        order = list(range(len(posed)))
    start, path, posed = path[:1], path[order], [posed[at] for at in order]
    before = after = path[:0]
    if sample.trail is not None and not sample.is_window:
        before, after = _onwards(sample.trail[::-1], path[0]), _onwards(sample.trail, path[-1])
    if request.transform is not None:
        start, before, path, after = (
            np.stack(product(request.transform, *part.T), 1) for part in (start, before, path, after)
        )
    if (level_end := _second_level(path)) < len(path):
        raise DataError(
            f"{posed[level_end].name}: is over {_STOREY} m above or below an earlier part of the path, and a "
            "flat map holds one level; take each level with --frames, or write .bt"
        )
    for onwards in (after, before):  # each goes on only as long as it keeps to the scans' level
        path = np.vstack([path, onwards])
        path = path[: _second_level(path)][::-1]
    return path, start[0]


def _second_level(path: Floats) -> int:
    """The place of the first point that is a storey above or below an earlier one, or the path's length."""
    heights: dict[tuple[float, float], tuple[float, float]] = {}  # the lowest and the highest in each square
    for place, (x, y, z) in enumerate(path.tolist()):
        column, row = x // (_TILE / 2), y // (_TILE / 2)
        around = itertools.product((column - 1, column, column + 1), (row - 1, row, row + 1))
        if any(max(z - low, high - z) > _STOREY for low, high in filter(None, map(heights.get, around))):
            return place
        low, high = heights.get((column, row), (z, z))
        heights[column, row] = min(low, z), max(high, z)
    return len(path)


def _onwards(trail: Floats, end: Floats) -> Floats:
    """How the trail goes on from where it is nearest to a path's `end`, moved so that it joins that."""
    rest = trail[np.square(trail - end).sum(axis=1).argmin() :]
    return rest[_distances_along(rest) <= _SIGHT] + (end - rest[0])


def _distances_along(path: Floats) -> Floats:
    return np.concatenate([np.zeros(min(len(path), 1)), np.hypot(*np.diff(path[:, :2], axis=0).T).cumsum()])


def _thinned(path: Floats, spacing: float) -> Floats:
    """Each point that is so far from the last one taken, which leaves out the jitter of a sensor at rest."""
    taken: list[list[float]] = []
    for point in path.tolist():
        if not taken or (point[0] - taken[-1][0]) ** 2 + (point[1] - taken[-1][1]) ** 2 >= spacing**2:
            taken.append(point)
    return np.array(taken).reshape(-1, 3)


def _slopes(nodes: Floats, along: Floats) -> Floats:
    """`[K, 2]`: the rise for a metre in x and in y, along the stretch of the path around each node."""
    begin = (along - _SLOPE_LENGTH / 2).clip(0, max(along[-1] - _SLOPE_LENGTH, 0))
    first = along.searchsorted(begin, "right") - 1
    last = along.searchsorted(begin + _SLOPE_LENGTH).clip(max=len(nodes) - 1)
    ways, lengths = nodes[last] - nodes[first], along[last] - along[first]
    return ways[:, :2] * (ways[:, 2] / lengths**2)[:, None]
