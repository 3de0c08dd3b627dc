"""The heights at which obstacles count. They hold at the start of the path, and rise and fall with it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.sources.sample import Sample
from voxcli.sources.scans import Scan
from voxcli.steps.transform import product
from voxcli.support.motion import IDENTITY, product_with_point

Floats = NDArray[np.float64]
# In metres.
_SIGHT = 100  # how far the path is followed before and after a scan
_STRETCH_STEP = 25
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
        taken = _thinned(path, self._tile / 2)
        nodes = path[taken]
        along = _distances_along(nodes)
        self.is_flat = len(nodes) < 2 or along[-1] < _SLOPE_LENGTH / 2 or np.ptp(nodes[:, 2]) < _LEVEL
        if self.is_flat:
            return
        self._corner = np.array(lattice.box()[:2])
        self._nodes, self._slopes, self._along = nodes - [*self._corner, 0], _slopes(nodes, along), along
        self._nearest = np.full(
            (np.multiply(lattice.shape, lattice.size)[:2] // self._tile + 1).astype(int), -1, np.int32
        )
        self._stretch = range(len(nodes))  # the nodes among which `_nearest` has chosen
        self._path, self._taken = path, taken
        first = path[0] if start is None else start
        self._nodes[:, 2] -= self._heights_at(np.array([self._node_at(first)]), *first[:2] - self._corner)[0]

    def rises(self, x: NDArray[Any], y: NDArray[Any], sensor: Floats | None = None) -> tuple[Any, Any]:
        """By how much the heights are raised at places within the lattice: at least, and at most.

        What one `sensor` saw goes by its own stretch of the path, as poses drift from lap to lap.
        """
        if self.is_flat:
            return 0.0, 0.0
        if (stretch := self._stretch_around(sensor)) != self._stretch:
            self._stretch = stretch
            self._nearest.fill(-1)
        x, y = x - self._corner[0], y - self._corner[1]
        tiles = np.ravel_multi_index(
            ((x / self._tile).astype(np.intp), (y / self._tile).astype(np.intp)),
            self._nearest.shape,
            mode="clip",
        )
        nearest = self._nearest.reshape(-1)
        new = np.unique(tiles[nearest[tiles] < 0])
        node_x, node_y, _ = self._nodes[stretch.start : stretch.stop].T
        for some in np.array_split(new, len(new) // _TILES_AT_ONCE + 1):
            middles = (np.column_stack(np.unravel_index(some, self._nearest.shape)) + 0.5) * self._tile
            squares = np.square(middles[:, :1] - node_x) + np.square(middles[:, 1:] - node_y)
            nearest[some] = stretch.start + squares.argmin(axis=1)
        sloping, levelling = self._heights_at(nearest[tiles], x, y)
        return np.minimum(sloping, levelling), np.maximum(sloping, levelling)

    def _node_at(self, place: Floats) -> int:
        """By the whole path, in which a scan finds its own place, where another lap's node may be nearer."""
        return int(self._taken.searchsorted(np.square(self._path - place).sum(axis=1).argmin(), "right")) - 1

    def _stretch_around(self, sensor: Floats | None) -> range:
        """It moves on in steps, so that many scans share one."""
        if sensor is None:
            return range(len(self._nodes))
        middle = round(self._along[self._node_at(sensor)] / _STRETCH_STEP) * _STRETCH_STEP
        return range(*self._along.searchsorted([middle - _SIGHT, middle + _SIGHT]))

    def _heights_at(self, nodes: NDArray[Any], x: Any, y: Any) -> tuple[Floats, Floats]:
        """Level from side to side. Past an end or a bend, the ground may keep its slope or level out."""
        (own_x, own_y, z), (along_x, along_y) = self._nodes.take(nodes, 0).T, self._slopes.take(nodes, 0).T
        rise = (x - own_x) * along_x + (y - own_y) * along_y
        most = np.hypot(*self._slopes.T).take(nodes) * self._tile
        return z + rise, z + rise.clip(-most, most)


class Obstacles:
    """The grid's columns that have a point in the band. A voxel does not tell how high its points are."""

    def __init__(self, band: Band, lattice: Lattice) -> None:
        self.band, self.columns = band, np.zeros(lattice.shape[1::-1], bool)
        self.doubtful = self.columns.copy()  # these have a point in the band at some of its possible rises

    def add(self, xyz: NDArray[Any], cells: NDArray[np.int32], sensor: Floats) -> None:
        """Of one scan. `cells` are the points' z, y, x, and -1 outside the grid."""
        inside = np.flatnonzero(cells[:, 0] >= 0)
        x, y, z = xyz.take(inside, 0).T
        (low, high), (least, most) = np.array(self.band.heights, z.dtype), self.band.rises(x, y, sensor)
        lowest, highest = z - most, z - least
        for marked, points in (
            (self.columns, (lowest >= low) & (highest <= high)),
            (self.doubtful, (highest >= low) & (lowest <= high)),
        ):
            _, rows, columns = cells.take(inside[points], 0).T
            marked[rows, columns] = True


def path_of(sample: Sample, request: Request) -> tuple[Floats, Floats | None]:
    """The sensor's path in the result's frame, and where on it the first scan or the key scan was."""
    posed = [scan for scan in sample.placed() if scan.pose]
    if not posed:
        return np.empty((0, 3)), None

    def moved(points: Floats) -> Floats:
        return points if request.transform is None else np.stack(product(request.transform, *points.T), 1)

    start = moved(_places_of(posed[:1]))[0]
    if sample.is_window:
        posed.sort(key=lambda scan: (scan.time or 0, scan.number or 0))
    places = _places_of(posed)
    if (level_end := _second_level(path := moved(places))) < len(path):
        raise DataError(
            f"{posed[level_end].name}: is over {_STOREY} m above or below an earlier part of the path, and a "
            "flat map holds one level; take each level with --frames, or write .bt, or if the poses drift, "
            "close their loops"
        )
    if sample.trail is not None and not sample.is_window:
        path = _continued(path, moved(_onwards(sample.trail, places[-1])))
        path = _continued(path[::-1], moved(_onwards(sample.trail[::-1], places[0])))[::-1]
    return path, start


def _places_of(scans: Sequence[Scan]) -> Floats:
    return np.array(
        [product_with_point(scan.options["pose"] or IDENTITY, scan.sensor or (0, 0, 0)) for scan in scans]
    )


def _continued(path: Floats, onwards: Floats) -> Floats:
    """For as long as that keeps to one level."""
    whole = np.vstack([path, onwards])
    return whole[: _second_level(whole)]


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


def _thinned(path: Floats, spacing: float) -> NDArray[np.intp]:
    """The rows that are so far from the last one taken, which leaves out the jitter of a sensor at rest."""
    places, taken = path[:, :2].tolist(), list[int]()
    for row, place in enumerate(places):
        if not taken or math.dist(place, places[taken[-1]]) >= spacing:
            taken.append(row)
    return np.array(taken, np.intp)


def _slopes(nodes: Floats, along: Floats) -> Floats:
    """`[K, 2]`: the rise for a metre in x and in y, along the stretch of the path around each node."""
    begin = (along - _SLOPE_LENGTH / 2).clip(0, max(along[-1] - _SLOPE_LENGTH, 0))
    first = along.searchsorted(begin, "right") - 1
    last = along.searchsorted(begin + _SLOPE_LENGTH).clip(max=len(nodes) - 1)
    ways, lengths = nodes[last] - nodes[first], along[last] - along[first]
    return ways[:, :2] * (ways[:, 2] / lengths**2)[:, None]
