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

_CLEAR_LEAD = 0.75  # of a patch's area, by which one side must lead the other in the file
_PLAINLY_MORE = 3  # times. Half of a sphere is seen twice as much from outside, and is still only a sheet
_STRAY_PIXELS = 6  # so few do not overrule the file
_INSIDE_OUT = 1.5  # times as many backs as fronts are seen


class Outward(NamedTuple):
    corners: NDArray[np.int32]  # with no face twice
    is_open: NDArray[np.bool_]  # for each, whether its part can wind around more than it encloses
    volume: float


def facing_outward(mesh: Triangles) -> Outward:
    """The mesh must lie around 0, 0, 0.

    A patch faces the side from which it is plainly seen more, or else the way that nearly all of it is
    stored. In one with neither, each face stays as it is stored, and those on both sides cancel.
    """
    if is_closed_and_in_order(mesh):
        volume = float(_areas_and_volumes(mesh, mesh.corners)[1].sum())
        corners = mesh.corners if volume >= 0 else mesh.corners[:, ::-1].copy()
        return Outward(corners, np.zeros(len(corners), bool), abs(volume))
    topology = Topology(mesh)
    faces, (areas, volumes) = topology.faces, _areas_and_volumes(mesh, topology.faces)
    if not areas.any():
        return Outward(faces, np.zeros(len(faces), bool), 0)

    stored, (seen, sides) = np.sign(topology.copies), seen_sides(mesh, faces, areas)
    shown = sides * stored[seen]
    if (shown < 0).sum() > _INSIDE_OUT * (shown > 0).sum() + _STRAY_PIXELS:
        stored = -stored
    chosen = _side_of_each_patch(topology, areas, stored, seen, sides)[topology.patches] * topology.in_step
    signs = np.where(chosen, chosen, stored)
    # Turning only the patches that are seen must not open a part that was closed.
    was_open = topology.part_has_a_rim | topology.part_is_open(topology.copies)
    is_open = was_open & topology.part_is_open(signs)
    corners = np.where(signs[:, None] < 0, faces[:, ::-1], faces)
    return Outward(corners[signs != 0], is_open[signs != 0], abs(float((volumes * signs).sum())))


def _side_of_each_patch(
    topology: Topology, areas: NDArray[np.float64], stored: Signs, seen: NDArray[np.int32], sides: Signs
) -> Signs:
    """1 if its front is the outside, -1 if its back is, and 0 if that is not clear."""
    patches, in_step = topology.patches, topology.in_step
    leads = np.bincount(patches, areas * stored * in_step)
    by_file = np.sign(leads) * (np.abs(leads) >= _CLEAR_LEAD * np.bincount(patches, areas))
    front, back = (np.bincount(patches[seen], sides * in_step[seen] == side, len(leads)) for side in (1, -1))
    needed = _PLAINLY_MORE * np.minimum(front, back) + _STRAY_PIXELS * (by_file != 0)
    return np.where(np.maximum(front, back) > needed, np.sign(front - back), by_file).astype(np.int64)


def _areas_and_volumes(
    mesh: Triangles, faces: NDArray[np.int32]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A face's volume is that between it and 0, 0, 0."""
    a, b, c = (mesh.axes.take(corner, 1) for corner in faces.T)
    doubled_areas = np.cross(b - a, c - a, axis=0)
    return np.linalg.norm(doubled_areas, axis=0) / 2, (a * doubled_areas).sum(axis=0) / 6
