"""The kernels for a mesh in NumPy. They define what those of `native_triangles.py` must give.

A triangle touches a cell unless an axis separates the two. So their shadows overlap in each of the three
planes of the grid, and the triangle's plane crosses the cell. All four tests give a range of cells along the
axis `w` that is nearest to the normal, for each column of cells over the other two axes, `u` and `v`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.grid import Bounds
from voxcli.support.arrays import runs_of

# The part of a triangle that lies in one cell. The cell is x, y, z, in the type that the backends group best.
PIECE = np.dtype([("cell", np.float32, 3), ("triangle", np.int32)])

# In cells. Where a triangle only just reaches a cell, neither the cell nor the piece is lost to rounding.
_SLACK = 2.0**-28
_AXES_BY_W = np.array([(1, 2, 0), (0, 2, 1), (0, 1, 2)])
_BLOCK = 1 << 16

Floats = NDArray[np.float64]


class Measure(NamedTuple):
    """From a coordinate to the cells from the grid's corner, along one axis."""

    lift: float
    anchor: float
    size: float
    offset: float
    lowest: float
    highest: float

    def of(self, value: float) -> float:
        return min(
            max((value + self.lift - self.anchor) / self.size - self.offset, self.lowest), self.highest
        )


class Triangles:
    def __init__(self, xyz: Iterable[NDArray[Any]], corners: NDArray[np.int32], threads: int = 1) -> None:
        """`xyz` are the vertices' three coordinates, which are copied. `corners` is `[T, 3]`."""
        self.axes, self.corners, self.threads = np.array(list(xyz), np.float64), corners, threads

    def like(self, xyz: Iterable[NDArray[Any]], corners: NDArray[np.int32]) -> Triangles:
        """Others, for the same kernels and threads."""
        return type(self)(xyz, corners, self.threads)

    def bounds(self) -> Bounds:
        """Of the corners, of which there must be some. If they are not all finite, nor are the bounds."""
        points = self.axes.take(self.corners.ravel(), 1) + 0.0  # no -0.0
        return tuple(points.min(axis=1).tolist()), tuple(points.max(axis=1).tolist())

    def measure(self, measures: Sequence[Measure]) -> None:
        """Changes `axes` to cells. The methods below need finite corners."""
        lift, anchor, size, offset, lowest, highest = np.transpose(measures)[..., None]
        with np.errstate(all="ignore"):
            self.axes = ((self.axes + lift - anchor) / size - offset).clip(lowest, highest)

    def expected_pieces(self, shape: Sequence[int]) -> float:
        """Their mean number over all shifts of the grid, or more where a triangle sticks out of it."""
        points = self.axes[:, self.corners.T]
        sides = np.minimum(points.max(axis=1), np.array(shape)[:, None]) - np.maximum(points.min(axis=1), 0)
        shadows = np.minimum(np.abs(_normals(points)) / 2, np.roll(sides, 1, 0) * np.roll(sides, 2, 0))
        return float((1 + (sides + shadows).sum(axis=0))[(sides >= 0).all(axis=0)].sum())

    def pieces(self, shape: Sequence[int], expected: float) -> NDArray[Any]:
        """Those in a grid of unit cubes from 0, 0, 0, in the order of their triangles."""
        points = self.axes[:, self.corners.T]
        low, high, is_inside = _boxes(points, np.array(shape)[:, None])
        inside = np.flatnonzero(is_inside)
        work = np.cumsum(1 + (high - low).max(axis=0)[inside] ** 2) // _BLOCK
        blocks = np.split(inside, np.flatnonzero(np.diff(work)) + 1)
        return np.concatenate([_cut(points[..., numbers], numbers, shape) for numbers in blocks])

    def weights(self, pieces: NDArray[Any]) -> Floats:
        """`[2, S]`: of a triangle's second and third vertex, at the mean of each piece's own corners."""
        polygons, sizes = np.zeros((2, len(pieces), 32)), np.full(len(pieces), 3)
        polygons[0, :, 1] = polygons[1, :, 2] = 1
        corners = self.corners[pieces["triangle"]].T
        for values, cell in zip(self.axes, pieces["cell"].T.astype(np.float64), strict=True):
            a, b, c = own = values[corners]
            low, high = cell - _SLACK, cell + (1 + _SLACK)
            for is_cut, heights in (
                (own.min(axis=0) < low, (a - low, b - a, c - a)),
                (own.max(axis=0) > high, (high - a, a - b, a - c)),
            ):
                if len(rows := np.flatnonzero(is_cut)):
                    whole = polygons[:, rows, : sizes[rows].max()]
                    polygons[:, rows], sizes[rows] = _clip(
                        whole, sizes[rows], np.array(heights)[:, rows, None]
                    )
        return polygons[..., : sizes.max(initial=1)].cumsum(axis=2)[..., -1] / sizes

    def winds_around(self, points: Floats, winding_number: float) -> NDArray[np.bool_]:
        """Whether the winding number at each of `[K, 3]` points is above the given one."""
        angles, step = np.zeros(len(points)), _BLOCK // 4 // len(self.corners) + 1
        used, corners = np.unique(self.corners.ravel(), return_inverse=True)
        axes, corners = self.axes[:, None, used], corners.reshape(-1, 3).T.copy()
        for start in range(0, len(points), step):
            to_vertices = axes - points[start : start + step].T[..., None]
            distances = np.sqrt(_dot(to_vertices, to_vertices))
            a, b, c = (to_vertices.take(corner, 2) for corner in corners)
            to_a, to_b, to_c = (distances.take(corner, 1) for corner in corners)
            # Van Oosterom and Strackee's formula, for half of each triangle's solid angle.
            across = to_a * to_b * to_c + _dot(a, b) * to_c + _dot(b, c) * to_a + _dot(c, a) * to_b
            angles[start : start + step] = np.arctan2(_dot(a, _cross(b, c)), across).sum(axis=1)
        return angles > 2 * np.pi * winding_number


def _dot(a: Any, b: Any) -> Floats:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Floats, b: Floats) -> list[Floats]:
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def _normals(points: Floats) -> Floats:
    """`points` is `[axis, corner, T]`, here and below."""
    return np.array(_cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0]))


def _boxes(points: Floats, shape: NDArray[Any]) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The bounding boxes, cut to the grid, and whether they reach it."""
    low, high = points.min(axis=1), points.max(axis=1)
    return np.maximum(low, 0), np.minimum(high, shape - 0.5), ((high >= 0) & (low < shape)).all(axis=0)


def _cells_between(low: Floats, high: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The cells of all the ranges, and the range that each is from."""
    first, last = np.floor(np.clip([low, high], -1, 2**30)).astype(np.intp)
    lengths = np.maximum(last + 1 - first, 0)
    return runs_of(first, lengths), np.repeat(np.arange(len(first)), lengths)


def _extents(along: Floats, across: Floats, layers: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """How far each triangle reaches `across`, within one layer of cells. Both have a row for each corner."""
    found = [np.where(np.floor(along) == layers, across, np.nan)]
    for one, other in itertools.permutations(range(3), 2):
        borders = np.array([layers, layers + 1])
        with np.errstate(all="ignore"):
            slope = (across[other] - across[one]) / (along[other] - along[one])
            crossings = across[one] + (borders - along[one]) * slope
        found.append(np.where((along[one] < borders) & (borders <= along[other]), crossings, np.nan))
    values = np.concatenate(found)
    return np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)


def _cut(points: Floats, numbers: NDArray[np.intp], shape: Sequence[int]) -> NDArray[Any]:
    normals = _normals(points)
    axes = _AXES_BY_W[np.abs(normals).argmax(axis=0)].T
    points, normals = np.take_along_axis(points, axes[:, None], 0), np.take_along_axis(normals, axes, 0)
    low, high, _ = _boxes(points, np.array(shape)[axes])
    u, v, w = range(3)

    def extents(along: int, across: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats, Floats]:
        layers, owners = _cells_between(low[along], high[along])
        least, most = _extents(points[along][:, owners], points[across][:, owners], layers)
        return layers, owners, np.maximum(least, low[across, owners]), np.minimum(most, high[across, owners])

    rows, row_owners, *u_by_v = extents(v, u)
    _, _, row_low, row_high = extents(v, w)
    _, column_owners, column_low, column_high = extents(u, w)
    columns, in_row = _cells_between(*u_by_v)
    owners = row_owners[in_row]
    in_column = columns + (column_owners.searchsorted(np.arange(len(numbers))) - low[u].astype(int))[owners]

    # With no area there is no plane, and the shadows alone decide.
    slopes = np.divide(-normals[:2], normals[w], out=np.zeros_like(normals[:2]), where=normals[w] != 0)
    heights = points[w] - (slopes[u] * points[u] + slopes[v] * points[v])
    plane_low = heights.min(axis=0) + (np.minimum(slopes, 0).sum(axis=0) - _SLACK)
    plane_high = heights.max(axis=0) + (np.maximum(slopes, 0).sum(axis=0) + _SLACK)
    rise = slopes[u, owners] * columns + slopes[v, owners] * rows[in_row]
    layers, stacks = _cells_between(
        np.max([row_low[in_row], column_low[in_column], plane_low[owners] + rise], axis=0),
        np.min([row_high[in_row], column_high[in_column], plane_high[owners] + rise], axis=0),
    )
    pieces = np.empty(len(layers), PIECE)
    pieces["triangle"] = numbers[owners := owners[stacks]]
    cells = np.array([columns[stacks], rows[in_row[stacks]], layers], np.float32)
    np.put_along_axis(pieces["cell"].T, axes[:, owners], cells, 0)
    return pieces


def _clip(polygons: Floats, sizes: NDArray[Any], plane: Floats) -> tuple[Floats, NDArray[Any]]:
    """The part of each polygon that is not below its plane, or else its highest corner.

    `plane` has the height of the triangle's first vertex, and the rises from there to the other two.
    """
    places, rows = np.arange(polygons.shape[2]), np.arange(len(sizes))[:, None]
    is_corner, before = places < sizes[:, None], (places - 1) % sizes[:, None]
    heights = plane[0] + (polygons[0] * plane[1] + polygons[1] * plane[2])
    heights -= np.minimum(heights.max(axis=1, where=is_corner, initial=-np.inf), 0)[:, None]
    starts, start_heights = polygons[:, rows, before], heights[rows, before]
    with np.errstate(all="ignore"):
        crossings = starts + (polygons - starts) * (start_heights / (start_heights - heights))
    is_kept = (np.stack([start_heights * heights < 0, heights >= 0], 2) & is_corner[..., None]).reshape(
        len(sizes), -1
    )
    sizes, parts = is_kept.sum(axis=1), np.zeros((2, len(sizes), 32))
    parts[:, np.arange(32) < sizes[:, None]] = np.stack([crossings, polygons], 3).reshape(2, len(sizes), -1)[
        :, is_kept
    ]
    return parts, sizes
