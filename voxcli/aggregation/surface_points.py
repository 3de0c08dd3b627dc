"""The points that stand for a mesh's surface: one for each triangle in each cell that it touches."""

from __future__ import annotations

from collections.abc import Collection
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


def surface_points(
    chunk: Chunk, names: Collection[str], mesh: PlacedMesh, pieces: NDArray[Any], first_triangle: int
) -> Chunk:
    """A point for each of the `pieces`, with the named fields. Any other coordinates are 0.

    The chunk's triangles are those of `mesh` from `first_triangle` on.
    """
    cloud, faces, count = chunk.cloud, Faces.of(chunk.cloud), len(pieces)
    label_field = chunk.label_field and cloud.resolve(chunk.label_field)
    # q and -q are the same rotation, so a blend of two would be wrong.
    unblended = {label_field, *(name for quaternion in rotations(cloud.names) for name in quaternion)}
    of_vertices = {
        name: cloud.fields[name] for name in cloud.names if name in names and name not in faces.fields
    }
    blended = {
        name: values.astype(np.float64)
        for name, values in of_vertices.items()
        if name in XYZ or (name not in unblended and is_averaged(name, values.dtype.kind))
    }
    made = {name: np.empty(count, np.result_type(of_vertices[name].dtype, np.float32)) for name in blended}
    has_label_array = chunk.labels is not None and label_field is None
    needs_nearest = len(blended) < len(of_vertices) or has_label_array or "moving" in chunk.options
    nearest = np.empty(count * needs_nearest, np.int32)  # each point's vertex

    def fill(start: int) -> None:
        rows = slice(start, start + _BLOCK)
        triangles, weights = pieces["triangle"][rows], mesh.triangles.weights(pieces[rows])
        corners = faces.triangles.take(mesh.numbers_of(pieces[rows]) - first_triangle, 0).T.astype(
            np.intp, order="C"
        )
        with np.errstate(all="ignore"):
            for name, values in blended.items():
                made[name][rows] = _blend(values.take(corners), weights)
        if needs_nearest:
            nearest[rows] = corners[_nearest_corners(mesh, triangles, weights), np.arange(len(triangles))]

    if blended or needs_nearest:
        in_threads(fill, range(0, count, _BLOCK), mesh.triangles.threads)
    made |= {name: values.take(nearest) for name, values in of_vertices.items() if name not in made}
    made |= {
        name: faces.fields[name].take(mesh.numbers_of(pieces) - first_triangle)
        for name in faces.fields
        if name in names
    }
    made |= {
        axis: np.ndarray(count, cloud.fields[axis].dtype, _ZERO, strides=(0,))
        for axis in XYZ
        if axis not in made
    }
    points = with_members(
        cloud,
        fields={name: made[name] for name in cloud.names if name in made},
        faces=None,
        sensors=cloud.sensors.for_all(),
    )
    options = chunk.options
    if "moving" in options:
        options = {**options, "moving": options["moving"].take(nearest)}
    labelled = Chunk.labelled(points, chunk.labels.take(nearest) if has_label_array else chunk.label_field)
    return labelled._replace(options=options)


def _blend(at_corners: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """In this form, a value that all three corners share stays exactly as it is."""
    first, second, third = at_corners
    return first + ((second - first) * weights[0] + (third - first) * weights[1])


def _nearest_corners(
    mesh: PlacedMesh, triangles: NDArray[Any], weights: NDArray[np.float64]
) -> NDArray[np.intp]:
    corners = mesh.triangles.corners.take(triangles, 0).T.astype(np.intp, order="C")
    squares = np.zeros(corners.shape)
    for values, size in zip(mesh.triangles.axes, mesh.lattice.size, strict=True):
        at_corners = values.take(corners)
        squares += np.square((at_corners - _blend(at_corners, weights)) * size)
    return squares.argmin(axis=0)
