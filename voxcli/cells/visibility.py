"""Which faces of a mesh, and which of their sides, are seen from all around it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.triangles import Triangles

_PIXELS = 64  # along a picture's side
_SPREADS = 3  # from a picture's middle to its edge, at most, so that a stray face does not shrink the rest
_MOST_PIECES, _MORE_A_FACE = 2**21, 8
# Through the corners of an icosahedron, so that they are evenly spread and see into a box from aslant.
_VIEWS = [np.roll((0, sign, (1 + math.sqrt(5)) / 2), shift) for sign in (-1, 1) for shift in range(3)]


class _Hits(NamedTuple):
    """Where faces cover the centres of pixels."""

    pixels: NDArray[np.intp]
    faces: NDArray[np.int32]
    depths: NDArray[np.float64]
    sides: NDArray[np.int64]  # 1 if the face's corners go anticlockwise in the picture, or else -1


def seen_sides(
    mesh: Triangles, faces: NDArray[np.int32], areas: NDArray[np.float64]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """For each pixel of some pictures: the face that it shows, and 1 for its front or -1 for its back.

    The `faces` are corners among the vertices of `mesh`, and some must have an area.
    """
    weights = np.bincount(faces.ravel(), areas.repeat(3), mesh.axes.shape[1])
    is_used = np.bincount(faces.ravel(), minlength=len(weights)) > 0
    axes = np.where(is_used, mesh.axes, 0)
    axes -= np.average(axes, 1, weights)[:, None]
    squares = np.square(axes).sum(axis=0)
    radius = math.sqrt(min(squares[is_used].max(), _SPREADS**2 * np.average(squares, weights=weights)))
    axes *= _PIXELS / 2 / radius
    # A heap of large faces is drawn smaller, so that the work follows their number.
    pieces = mesh.like(axes + _PIXELS / 2, faces).expected_pieces((_PIXELS,) * 3)
    axes *= min(1, (_MOST_PIECES + _MORE_A_FACE * len(faces)) / pieces)
    seen, sides = [], []
    for view in _VIEWS:
        across = np.cross(view, (1, 2, 4))
        x, y, depth = (
            (axes * (direction / np.linalg.norm(direction))[:, None]).sum(axis=0) + _PIXELS / 2
            for direction in (across, np.cross(view, across), view)
        )
        hits = _hits(mesh.like((x, y, 0 * depth), faces), depth)
        for end in (1, -1):  # the view, and the opposite one
            nearest = np.full(_PIXELS**2, -np.inf)
            np.maximum.at(nearest, hits.pixels, end * hits.depths)
            is_nearest = end * hits.depths == nearest[hits.pixels]
            seen.append(hits.faces[is_nearest])
            sides.append(end * hits.sides[is_nearest])
    return np.concatenate(seen), np.concatenate(sides)


def _hits(flat: Triangles, depth: NDArray[np.float64]) -> _Hits:
    shape = (_PIXELS, _PIXELS, 1)
    pieces = flat.pieces(shape, flat.expected_pieces(shape))
    (column, row, _), corners = pieces["cell"].T, flat.corners.T.take(pieces["triangle"], 1)
    x, y = flat.axes[0].take(corners) - (column + 0.5), flat.axes[1].take(corners) - (row + 0.5)
    a, b, c = (x[one] * y[other] - x[other] * y[one] for one, other in ((1, 2), (2, 0), (0, 1)))
    covers = np.flatnonzero((a * b > 0) & (b * c > 0))
    weights, pixels = np.array([a[covers], b[covers], c[covers]]), (row * _PIXELS + column)[covers]
    depths = (weights * depth.take(corners.take(covers, 1))).sum(axis=0) / weights.sum(axis=0)
    return _Hits(pixels.astype(np.intp), pieces["triangle"][covers], depths, np.where(weights[0] > 0, 1, -1))
