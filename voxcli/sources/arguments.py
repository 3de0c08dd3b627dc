"""From the points that a Python call is given to the inputs that `find_samples` takes."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.cloud import XYZ, Cloud, as_cloud
from voxcli.errors import UsageError
from voxcli.options.table import GROUPS
from voxcli.settings.values import Settings
from voxcli.support.arrays import is_tensor, on_host

_MESH_CLASSES = frozenset(("Trimesh", "Scene", "TriangleMesh"))


def is_one_cloud(points: Any) -> bool:
    """As opposed to a path, or a list of paths or of clouds."""
    if not (isinstance(points, list | tuple) and points):
        return not isinstance(points, str | os.PathLike)
    first = points[0]
    return not (isinstance(first, Cloud | str | os.PathLike) or is_mesh(first) or np.ndim(first) == 2)


def is_mesh(points: Any) -> bool:
    """Of trimesh or Open3D."""
    return _is_mesh_class(type(points).__mro__)


@functools.lru_cache(maxsize=32)
def _is_mesh_class(kinds: tuple[type, ...]) -> bool:
    return any(kind.__name__ in _MESH_CLASSES for kind in kinds)


def as_inputs(points: Any, settings: Settings) -> Sequence[str | Cloud]:
    if not is_one_cloud(points):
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


def _cloud(points: Any, settings: Settings) -> Cloud:
    if is_mesh(points):
        from voxcli.io.meshes.objects import of_object

        return of_object(points)
    return as_cloud(on_host(points) if is_tensor(points) else points, column_layouts(settings))


def column_layouts(settings: Settings) -> tuple[tuple[str, ...], ...]:
    """What a config calls the columns of an array: as in its files, or else as its model takes them."""
    if settings.reading.table_columns is None:
        return ()
    taken = settings.request.features or ()
    return settings.reading.table_columns, taken if taken[:3] == XYZ else ()
