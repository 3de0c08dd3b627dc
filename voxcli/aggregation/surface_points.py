"""The points that stand for a mesh's surface: one for each triangle in each cell that it touches."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cells.meshes import PlacedMesh
from voxcli.cloud import XYZ, Faces
from voxcli.steps.base import Chunk
from voxcli.support.copies import with_members
from voxcli.support.meanings import is_averaged, rotations
from voxcli.support.threads import in_threads

_BLOCK = 1 << 14
_ZERO = bytes(16)  # of any type

Fields = dict[str, NDArray[Any]]


def surface_points(
    chunk: Chunk, names: Collection[str], mesh: PlacedMesh, pieces: NDArray[Any], first_triangle: int
) -> Chunk:
    """A point for each of the `pieces`, with the named fields. Any other coordinates are 0.

    The chunk's triangles are those of `mesh` from `first_triangle` on.
    """
    cloud, faces, options = chunk.cloud, Faces.of(chunk.cloud), chunk.options
    triangles = mesh.numbers_of(pieces) - first_triangle if first_triangle else mesh.numbers_of(pieces)
    label_field = chunk.label_field and cloud.resolve(chunk.label_field)
    has_label_array = chunk.labels is not None and label_field is None
    of_vertices = {
        name: cloud.fields[name] for name in names if name not in faces.fields or name in faces.lacking
    }
    # q and -q are the same rotation, so a blend of two would be wrong.
    unblended = {label_field, *(name for quaternion in rotations(cloud.names) for name in quaternion)}
    blended = {
        name: values
        for name, values in of_vertices.items()
        if name in XYZ or (name not in unblended and is_averaged(name, values.dtype.kind))
    }
    needs_nearest = len(blended) < len(of_vertices) or has_label_array or "moving" in options
    made, nearest = _interpolated(blended, needs_nearest, faces.triangles, triangles, mesh, pieces)
    made |= {name: values.take(nearest) for name, values in of_vertices.items() if name not in made}
    for name in faces.fields.keys() & names:
        own = faces.fields[name].take(triangles)
        made[name] = np.where(faces.lacking[name].take(triangles), made[name], own) if name in made else own
    for axis in set(XYZ) - made.keys():
        made[axis] = np.ndarray(len(pieces), cloud.fields[axis].dtype, _ZERO, strides=(0,))

    fields = {name: made[name] for name in cloud.names if name in made}
    points = with_members(cloud, fields=fields, faces=None, sensors=cloud.sensors.for_all())
    if "moving" in options:
        options = {**options, "moving": options["moving"].take(nearest)}
    labelled = Chunk.labelled(points, chunk.labels.take(nearest) if has_label_array else chunk.label_field)
    return labelled._replace(options=options)


def _interpolated(
    fields: Mapping[str, NDArray[Any]],
    needs_nearest: bool,
    corners: NDArray[np.int32],
    triangles: NDArray[Any],
    mesh: PlacedMesh,
    pieces: NDArray[Any],
) -> tuple[Fields, NDArray[np.int32]]:
    """The vertices' fields at each piece, and on request its nearest vertex, as `corners` numbers it."""
    wide = {name: values.astype(np.float64) for name, values in fields.items()}
    made = {name: np.empty(len(pieces), np.result_type(fields[name].dtype, np.float32)) for name in fields}
    nearest = np.empty(len(pieces) * needs_nearest, np.int32)

    def fill(start: int) -> None:
        rows = slice(start, start + _BLOCK)
        weights, vertices = mesh.triangles.weights(pieces[rows]), _by_corner(corners, triangles[rows])
        with np.errstate(all="ignore"):
            for name, values in wide.items():
                made[name][rows] = _blend(values.take(vertices), weights)
        if needs_nearest:
            nearest[rows] = np.choose(_nearest_corners(mesh, pieces[rows], weights), vertices)

    if fields or needs_nearest:
        in_threads(fill, range(0, len(pieces), _BLOCK), mesh.triangles.threads)
    return made, nearest


def _by_corner(corners: NDArray[np.int32], triangles: NDArray[Any]) -> NDArray[np.intp]:
    """`[3, S]`: the vertices of these triangles."""
    return corners.take(triangles, 0).T.astype(np.intp, order="C")


def _blend(at_corners: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """In this form, a value that all three corners share stays exactly as it is."""
    first, second, third = at_corners
    return first + ((second - first) * weights[0] + (third - first) * weights[1])


def _nearest_corners(
    mesh: PlacedMesh, pieces: NDArray[Any], weights: NDArray[np.float64]
) -> NDArray[np.intp]:
    vertices = _by_corner(mesh.triangles.corners, pieces["triangle"])
    squares = np.zeros(vertices.shape)
    for values, size in zip(mesh.triangles.axes, mesh.lattice.size, strict=True):
        at_corners = values.take(vertices)
        squares += np.square((at_corners - _blend(at_corners, weights)) * size)
    return squares.argmin(axis=0)
