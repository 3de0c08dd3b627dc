"""Which parts of a mesh have holes or flipped triangles."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voxcli.cells.spaces import components


def open_parts(axes: NDArray[np.float64], corners: NDArray[np.int32]) -> NDArray[np.bool_]:
    """For each triangle, whether its connected part uses some edge more often one way than the other."""
    hashes = position_hashes(axes)
    if not (terms := edge_terms(hashes, corners)).sum():
        return np.zeros(len(corners), bool)
    first, *others = np.unique(hashes, return_inverse=True)[1][corners.T]
    parts, sums = (
        components(len(hashes), np.tile(first, 2), np.concatenate(others))[first],
        np.zeros_like(hashes),
    )
    np.add.at(sums, parts, terms)
    return sums[parts] != 0


def position_hashes(axes: NDArray[np.float64]) -> NDArray[np.uint64]:
    hashes = np.zeros(axes.shape[1], np.uint64)
    for values in axes + 0.0:  # no -0.0
        hashes = _mixed(hashes ^ values.view(np.uint64))
    return hashes


def edge_terms(hashes: NDArray[np.uint64], corners: NDArray[np.int32]) -> NDArray[np.uint64]:
    """For each triangle, the sum of its edges' terms.

    A term is made of the hashes of the edge's ends, and changes its sign with the edge's direction. So the
    terms of a closed part sum to 0.
    """
    (a, b, c), (other_a, other_b, other_c) = hashes[corners.T], _mixed(hashes)[corners.T]
    return a * (other_b - other_c) + b * (other_c - other_a) + c * (other_a - other_b)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits
