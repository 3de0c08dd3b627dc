"""Turning a mesh's faces outward, as a winding number needs them.

ShapeNet stores every face on both sides, and these cancel out. ModelNet has flipped faces and parts, each
of which makes a dent behind it and a bulge before it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.triangles import Triangles
from voxcli.cells.topology import Signs, Topology, is_closed_and_in_order
from voxcli.cells.visibility import seen_sides
from voxcli.errors import DataError
from voxcli.support.machine import require_memory

_CLEAR_LEAD = 0.75  # of a patch's area, by which one side must lead the other for it to be in order
_PLAINLY_MORE = 3  # times. Half of a sphere is seen twice as much from outside, and is still only a sheet
_STRAY_PIXELS = 6  # so few do not overrule the file
_TOO_FEW_PIXELS = 50  # of a part, to tell its sides apart
_INSIDE_OUT = 1.5  # times as many backs as fronts are seen
_LESS = 1 - 1e-9  # by more than rounding
_BYTES_A_FACE = 550


class Outward(NamedTuple):
    corners: NDArray[np.int32]  # with no face twice
    is_open: NDArray[np.bool_]  # for each, whether its part can wind around more than it encloses
    volume: float


class _FaceMeasures(NamedTuple):
    centres: NDArray[np.float64]  # [3, F]
    normals: NDArray[np.float64]  # [3, F], each as long as its face's area
    areas: NDArray[np.float64]
    volumes: NDArray[np.float64]  # between each face and 0, 0, 0


def facing_outward(mesh: Triangles, encloses: bool, source: str) -> Outward:
    """The mesh must lie around 0, 0, 0. Its closed parts need no winding if the caller `encloses` it."""
    if encloses and is_closed_and_in_order(mesh):
        volume = float(_measured(mesh, mesh.corners).volumes.sum())
        return Outward(mesh.corners, np.zeros(len(mesh.corners), bool), abs(volume))
    needed = _BYTES_A_FACE * len(mesh.corners)
    require_memory(needed, f"{source}: turning its faces outward", "simplify it, or give --mesh surface")
    topology = Topology(mesh)
    faces, measures = topology.faces, _measured(mesh, topology.faces)
    if not measures.areas.any():
        return Outward(faces, np.zeros(len(faces), bool), 0)

    signs = _outward_signs(topology, measures, *seen_sides(mesh, faces, measures.areas))
    # Turning only the patches that are seen must not open a part that was closed.
    was_open = topology.part_has_a_rim | (topology.boundary_of_part(topology.net_copies) > 0)
    has_boundary = topology.boundary_of_part(signs) > 0
    if not encloses and (has_boundary & ~was_open).any():
        raise DataError(
            f"{source}: its faces have no clear outside, and too much of it is beyond the range to find what "
            "they enclose; use larger voxels, or leave out --range"
        )
    is_open = was_open & has_boundary
    corners = np.where(signs[:, None] < 0, faces[:, ::-1], faces)
    return Outward(corners[signs != 0], is_open[signs != 0], abs(float((measures.volumes * signs).sum())))


def _outward_signs(
    topology: Topology, measures: _FaceMeasures, seen: NDArray[np.int32], sides: Signs
) -> Signs:
    """For each face, 1 if its front is the outside, -1 if its back is, and 0 if its copies cancel.

    A patch faces the side from which it is plainly seen more, or if it is too small for that and has no
    one side in the file, the side to which it bulges. Other faces keep the side that the file gives.
    """
    parts, patches, in_step, areas = topology.parts, topology.patches, topology.in_step, measures.areas
    given = np.sign(topology.net_copies)
    shown = sides * given[seen]
    if (shown < 0).sum() > _INSIDE_OUT * (shown > 0).sum() + _STRAY_PIXELS:
        given = -given
    leads = np.bincount(patches, areas * given * in_step)
    totals = np.bincount(patches, areas)
    is_in_order, is_mixed = np.abs(leads) >= _CLEAR_LEAD * totals, np.abs(leads) < _LESS * totals
    front, back = (np.bincount(patches[seen], sides * in_step[seen] == side, len(leads)) for side in (1, -1))
    is_plain = np.maximum(front, back) > _PLAINLY_MORE * np.minimum(front, back) + _STRAY_PIXELS * is_in_order
    chosen = (np.sign(front - back).astype(np.int64) * is_plain)[patches] * in_step
    is_unseen = np.bincount(parts[seen], minlength=parts.max() + 1)[parts] <= _TOO_FEW_PIXELS
    if (needs_a_side := is_unseen & is_mixed[patches]).any():
        bulging = _bulging_sides(topology, measures)[patches] * in_step * needs_a_side
        chosen = np.where(bulging, bulging, chosen)
    turned = np.where(chosen, chosen, given)

    # A wall that is seen through a hole looks like an outside. So a part that is mostly in order is turned
    # only as a whole, unless turning its patches mends it.
    def mostly(holds: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return (np.bincount(parts[seen], np.where(holds[seen], 1, -1), parts.max() + 1) > 0)[parts]

    mends = topology.boundary_of_part(turned) < _LESS * topology.boundary_of_part(given)
    whole = np.where(mostly(turned == -given), -given, given)
    return np.where(mends | ~mostly(is_in_order[patches]), turned, whole)


def _bulging_sides(topology: Topology, measures: _FaceMeasures) -> Signs:
    """For each patch, the side that would be plainly seen more if it were convex and alone, or 0.

    Its outside would be seen as much as its area, and its inside as much as its opening.
    """
    patches, areas, normals = topology.patches, measures.areas, measures.normals * topology.in_step
    totals = np.bincount(patches, areas)
    openings = np.array([np.bincount(patches, axis) for axis in normals])
    moments = np.array([np.bincount(patches, axis * areas) for axis in measures.centres])
    middles = moments / np.where(totals > 0, totals, 1)
    bulges = np.bincount(patches, ((measures.centres - middles[:, patches]) * normals).sum(axis=0))
    return np.sign(bulges).astype(np.int64) * (totals > _PLAINLY_MORE * np.linalg.norm(openings, axis=0))


def _measured(mesh: Triangles, faces: NDArray[np.int32]) -> _FaceMeasures:
    a, b, c = (mesh.axes.take(corner, 1) for corner in faces.T)
    normals = np.cross(b - a, c - a, axis=0) / 2
    return _FaceMeasures(
        (a + b + c) / 3, normals, np.linalg.norm(normals, axis=0), (a * normals).sum(axis=0) / 3
    )
