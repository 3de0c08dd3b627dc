"""The short cut for a mesh in memory, of which only the surface's cells and counts are wanted."""

from __future__ import annotations

from typing import Any

from voxcli.aggregation.surfaces import bytes_a_point
from voxcli.backends import Backend
from voxcli.cells.meshes import place
from voxcli.request import Request
from voxcli.sources.arguments import of_mesh
from voxcli.steps.implied import fields_looked_at
from voxcli.support.arrays import cast
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped, MeshCounts, Record, Voxels


def surface_cells(given: Any, request: Request, backend: Backend) -> Voxels | None:
    """None where the driver is needed, if only to say why the result is empty."""
    cloud = of_mesh(given, has_faces=True)
    if (
        cloud.faces is None
        or fields_looked_at(cloud)
        or (mesh := place(cloud, request, backend)).numbers is not None
    ):
        return None
    lattice, (pieces, outside) = mesh.lattice, mesh.cut(cloud.source, bytes_a_point(request, backend, 0))
    if not len(pieces):
        return None
    grouped = backend.group(cast(pieces["cell"], lattice.dtype), lattice.in_cells(), request, UNTIMED)
    counts = MeshCounts(len(cloud), len(cloud.faces.triangles), 0)
    record = Record(request, lattice, (), len(pieces) + outside, Dropped(0, outside), mesh=counts)
    return Voxels(
        grouped.coords, grouped.features, grouped.counts, record, notices=cloud.notices + mesh.warnings
    )
