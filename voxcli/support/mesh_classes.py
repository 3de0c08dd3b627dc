"""Telling the meshes of trimesh and Open3D by their classes, without importing either."""

from __future__ import annotations

import functools
from typing import Literal

MeshClass = Literal["trimesh", "scene", "open3d", "open3d tensors"]


def mesh_class(value: object) -> MeshClass | None:
    """trimesh's `PointCloud` counts as a mesh with no faces."""
    return _of_any(type(value).__mro__)


@functools.lru_cache(maxsize=32)
def _of_any(classes: tuple[type, ...]) -> MeshClass | None:
    for one in classes:
        package, *modules = one.__module__.split(".")
        if package == "trimesh" and one.__name__ in ("Trimesh", "PointCloud", "Scene"):
            return "scene" if one.__name__ == "Scene" else "trimesh"
        if package == "open3d" and one.__name__ == "TriangleMesh":
            return "open3d tensors" if "t" in modules else "open3d"
    return None
