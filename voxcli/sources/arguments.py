"""From the points that a Python call is given to the inputs that `find_samples` takes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.cloud import XYZ, Cloud, as_cloud
from voxcli.errors import DataError, UsageError
from voxcli.options.table import GROUPS, VOXELIZE
from voxcli.settings.values import Settings
from voxcli.support.arrays import is_tensor, on_host
from voxcli.support.mesh_classes import mesh_class


def is_one_cloud(points: Any) -> bool:
    """As opposed to a path, or a list of paths or of clouds."""
    if not (isinstance(points, list | tuple) and points):
        return not isinstance(points, str | os.PathLike)
    first = points[0]
    return not (isinstance(first, Cloud | str | os.PathLike) or mesh_class(first) or np.ndim(first) == 2)


def _are_vertices_and_faces(points: Any) -> bool:
    """As libigl has them. They would pass for a list of two clouds."""
    if not (isinstance(points, list | tuple) and len(points) == 2):
        return False
    vertices, faces = points
    if not all(
        isinstance(one, np.ndarray) for one in points
    ) or vertices.dtype.kind + faces.dtype.kind not in ("fi", "fu"):
        return False
    return bool(faces.size and faces.min() >= 0 and faces.max() < len(vertices))


def require_no_faces(points: Any) -> None:
    if _are_vertices_and_faces(points):
        raise UsageError(
            "the two arrays may be two clouds, or a mesh's vertices and faces; pass "
            "trimesh.Trimesh(vertices, faces, process=False), or convert the second cloud to floats"
        )


def as_inputs(points: Any, settings: Settings) -> Sequence[str | Cloud]:
    if not is_one_cloud(points):
        require_no_faces(points)
        several = points if isinstance(points, list | tuple) else [points]
        return [
            os.fspath(one) if isinstance(one, str | os.PathLike) else _cloud(one, settings) for one in several
        ]
    if settings.request.is_for_recording:
        name = next(
            option.name for option in GROUPS["Recordings"] if option.name in settings.request.stated()
        )
        raise UsageError(f"{name} is for several scans; pass a path, or a list of clouds")
    return [_cloud(points, settings)]


def of_mesh(mesh: Any, has_faces: bool) -> Cloud:
    from voxcli.io.meshes.objects import of_object

    try:
        return of_object(mesh, has_faces)
    except DataError as error:
        raise DataError(f"the mesh: {error}") from None


def _cloud(points: Any, settings: Settings) -> Cloud:
    if mesh_class(points):
        return of_mesh(points, settings.operation in (None, VOXELIZE) and settings.request.takes_faces)
    return as_cloud(on_host(points) if is_tensor(points) else points, column_layouts(settings))


def column_layouts(settings: Settings) -> tuple[tuple[str, ...], ...]:
    """What a config calls the columns of an array: as in its files, or else as its model takes them."""
    if settings.reading.table_columns is None:
        return ()
    taken = settings.request.features or ()
    return settings.reading.table_columns, taken if taken[:3] == XYZ else ()
