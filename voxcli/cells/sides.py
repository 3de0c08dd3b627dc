"""Turning a mesh's faces outward, as a winding number needs them.

ShapeNet stores every face on both sides, and these cancel out. ModelNet has flipped faces and parts, each
of which makes a dent behind it and a bulge before it.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.triangles import Triangles
from voxcli.cells.open_parts import edge_terms, position_hashes
from voxcli.cells.spaces import components
from voxcli.cells.visibility import seen_sides

_CLEAR_LEAD = 0.75  # of a patch's area, by which one side must lead the other in the file
_PLAINLY_MORE = 3  # times. Half of a sphere is seen twice as much from outside, and is still only a sheet
_STRAY_PIXELS = 6  # so few do not overrule the file


def facing_outward(mesh: Triangles) -> NDArray[np.int32]:
    """The corners of a mesh that lies around 0, 0, 0, whose vertices count by their positions.

    A patch faces the side from which it is plainly seen more, or else the way that most of it is stored. One
    with neither is left as it is.
    """
    corners, hashes = mesh.corners, position_hashes(mesh.axes)
    face_hashes = hashes[corners.T].sum(axis=0)
    if not edge_terms(hashes, corners).sum() and np.diff(np.sort(face_hashes)).all():
        return corners  # it is closed and in order, and has no face twice
    vertices = np.unique(hashes, return_inverse=True)[1][corners.T]
    # Copies of a face have the same turn if they face the same way. It is 0 if two corners are one.
    turns = np.sign(vertices - np.roll(vertices, 1, 0)).prod(axis=0)
    _, firsts, face_of = np.unique(face_hashes, return_index=True, return_inverse=True)
    faces, (patches, signs) = corners[firsts], _patches(vertices[:, firsts], turns[firsts] != 0)
    # For each face: 1 if the file has it facing its patch's front, -1 if its back, and 0 if both.
    facing = np.sign(np.bincount(face_of, turns)) * turns[firsts] * signs

    a, b, c = (mesh.axes.take(corner, 1) for corner in faces.T)
    areas = np.linalg.norm(np.cross(b - a, c - a, axis=0), axis=0)
    leads = np.bincount(patches, areas * facing)
    stored_side = np.sign(leads) * (np.abs(leads) >= _CLEAR_LEAD * np.bincount(patches, areas))
    is_flipped = (facing * stored_side[patches] < 0)[face_of]
    corners = np.where(is_flipped[:, None], corners[:, ::-1], corners)

    seen, sides = seen_sides(mesh, faces)
    front, back = (np.bincount(patches[seen], sides * signs[seen] == side, len(leads)) for side in (1, -1))
    needed = _PLAINLY_MORE * np.minimum(front, back) + _STRAY_PIXELS * (stored_side != 0)
    seen_side = np.sign(front - back) * (np.maximum(front, back) > needed)
    # Of a patch that is turned by how it is seen, each face is kept once.
    turned = signs * (seen_side * (seen_side != stored_side))[patches]
    return np.concatenate([corners[turned[face_of] == 0], faces[turned > 0], faces[turned < 0, ::-1]])


def _patches(
    vertices: NDArray[np.intp], can_join: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For `[3, F]` faces: each one's patch, and 1 if its front is the patch's front, or -1 if its back.

    A patch is joined by the edges that just two faces have. In one like Möbius's strip, the signs are 0.
    """
    count, tails, heads = len(can_join), vertices.ravel(), np.roll(vertices, -1, 0).ravel()
    edges = np.minimum(tails, heads).astype(np.int64) << 32 | np.maximum(tails, heads)
    order = np.flatnonzero(np.tile(can_join, 3))
    order = order[edges[order].argsort()]
    starts = np.flatnonzero(np.diff(edges[order], prepend=-1, append=-1))
    pairs = starts[:-1][np.diff(starts) == 2]
    one, other = order[pairs], order[pairs + 1]
    # A node for each front, then one for each back. Two fronts meet where their edges run opposite ways.
    fronts, met = one % count, other % count + count * (tails[one] == tails[other])
    backs, met_by_backs = fronts + count, (met + count) % (2 * count)
    nodes = components(2 * count, np.append(fronts, backs), np.append(met, met_by_backs))
    return np.minimum(nodes[:count], nodes[count:]), np.sign(nodes[count:] - nodes[:count])
