"""How a mesh's faces are joined. Vertices count by their positions, and copies of a face count as one."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.triangles import Triangles
from voxcli.cells.spaces import components

Signs = NDArray[np.int64]


def is_closed_and_in_order(mesh: Triangles) -> bool:
    """Whether it uses each edge as often one way as the other, and has no face twice."""
    corners = _position_hashes(mesh.axes)[mesh.corners.T]
    # An edge's term changes its sign with the edge's direction, so those of a closed mesh sum to 0.
    (a, b, c), (other_a, other_b, other_c) = corners, _mixed(corners)
    terms = a * (other_b - other_c) + b * (other_c - other_a) + c * (other_a - other_b)
    return not terms.sum() and bool(np.diff(np.sort(corners.sum(axis=0))).all())


class Topology:
    """A *part* is joined by vertices, and a *patch* by the edges that just two faces have."""

    def __init__(self, mesh: Triangles) -> None:
        hashes = _position_hashes(mesh.axes)
        vertices = np.unique(hashes, return_inverse=True)[1][mesh.corners.T]
        # 1 if the corners go round in ascending order, -1 if in descending, and 0 if two are one.
        ways = -np.sign(vertices - np.roll(vertices, 1, 0)).prod(axis=0, dtype=np.int64)
        proper = np.flatnonzero(ways)
        _, firsts, face_of = np.unique(
            hashes[mesh.corners.T].sum(axis=0)[proper], return_index=True, return_inverse=True
        )
        firsts = proper[firsts]
        ascending = vertices[:, firsts].argsort(axis=0)  # whichever copy comes first in the file
        corners, vertices = mesh.corners.T[ascending, firsts], vertices[ascending, firsts]
        self.faces = corners.T.copy()
        # The copies of each that face as it does here, less those that face the other way.
        self.net_copies = np.bincount(face_of, ways[proper]).astype(np.int64)
        self.parts = components(len(hashes), np.tile(vertices[0], 2), vertices[1:].ravel())[vertices[0]]

        count, tails, heads = len(firsts), vertices.ravel(), np.roll(vertices, -1, 0).ravel()
        edges = np.minimum(tails, heads).astype(np.int64) << 32 | np.maximum(tails, heads)
        order = edges.argsort()
        starts = np.flatnonzero(np.diff(edges[order], prepend=-1, append=-1))
        singles, pairs = (starts[:-1][np.diff(starts) == uses] for uses in (1, 2))
        self.part_has_a_rim = np.isin(self.parts, self.parts[order[singles] % count])
        self._uses, self._first_uses = order, starts[:-1]
        one_use = order[self._first_uses]
        self._edge_parts = self.parts[one_use % count]
        tail, head = (end.ravel()[one_use] for end in (corners, np.roll(corners, -1, 0)))
        self._lengths = np.linalg.norm(mesh.axes.take(head, 1) - mesh.axes.take(tail, 1), axis=0)

        # A node for each front, then one for each back. Two fronts meet where their edges run opposite ways.
        one, other = order[pairs], order[pairs + 1]
        fronts, met = one % count, other % count + count * (tails[one] == tails[other])
        backs, met_by_backs = fronts + count, (met + count) % (2 * count)
        nodes = components(2 * count, np.append(fronts, backs), np.append(met, met_by_backs))
        self.patches = np.minimum(nodes[:count], nodes[count:])
        # 1 if a face's front is its patch's front, -1 if its back, and 0 in one like Möbius's strip.
        self.in_step: Signs = np.sign(nodes[count:] - nodes[:count]).astype(np.int64)

    def boundary_of_part(self, copies: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each face, how far its part's edges are used more one way, with so many copies of each face."""
        directed = np.concatenate([copies, copies, -copies])  # of a face's edges, the third descends
        unmatched = np.abs(np.add.reduceat(directed[self._uses], self._first_uses))
        return np.bincount(self._edge_parts, unmatched * self._lengths)[self.parts]


def _position_hashes(axes: NDArray[np.float64]) -> NDArray[np.uint64]:
    hashes = np.zeros(axes.shape[1], np.uint64)
    for values in axes + 0.0:  # no -0.0
        hashes = _mixed(hashes ^ values.view(np.uint64))
    return hashes


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for _ in range(3):
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits
