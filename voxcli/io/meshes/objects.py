"""The meshes of trimesh and Open3D, as clouds with faces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, concatenate, open3d_fields
from voxcli.errors import DataError
from voxcli.io.meshes.polygons import TEXTURE_LEFT_OUT, Polygons, with_faces
from voxcli.io.source import only_vertices, require_room
from voxcli.steps.transform import product
from voxcli.support.copies import with_members
from voxcli.support.meanings import COLOUR
from voxcli.support.mesh_classes import MeshClass, mesh_class

_NO_TRIANGLES = np.empty((0, 3), np.int32)
_BYTES_A_VERTEX = 160  # of a scene, with its share of the triangles


def of_object(mesh: Any, has_faces: bool, white: float = 255) -> Cloud:
    """`white` is the scale of trimesh's colours."""
    if (kind := mesh_class(mesh)) == "scene":
        return _of_scene(mesh, has_faces, white)
    return _part(mesh, None, has_faces, white) if kind == "trimesh" else _of_open3d(mesh, kind, has_faces)


def _as_cloud(fields: Mapping[str, Any], polygons: Polygons, has_texture: bool, has_faces: bool) -> Cloud:
    if not has_faces:
        return Cloud(fields, notices=only_vertices(len(polygons.corners)))
    return with_faces(Cloud(fields, notices=(TEXTURE_LEFT_OUT,) * has_texture), polygons)


def _of_open3d(mesh: Any, kind: MeshClass | None, has_faces: bool) -> Cloud:
    if kind == "open3d tensors":
        vertices, faces = (
            {name: tensor.cpu().numpy() for name, tensor in sorted(own.items())}
            for own in (mesh.vertex, mesh.triangle)
        )
        has_texture = bool(mesh.material.texture_maps)
    else:
        names = [name for name in ("colors", "normals") if getattr(mesh, f"has_vertex_{name}")()]
        vertices = {name: np.asarray(getattr(mesh, f"vertex_{name}")) for name in names}
        vertices["positions"], faces = np.asarray(mesh.vertices), {"indices": np.asarray(mesh.triangles)}
        has_texture = mesh.has_textures()
    colours = dict(zip(COLOUR, faces["colors"].T, strict=False)) if "colors" in faces else {}
    polygons = Polygons(faces.get("indices", _NO_TRIANGLES), None, colours)
    return _as_cloud(open3d_fields(vertices), polygons, has_texture, has_faces)


def _of_scene(scene: Any, has_faces: bool, white: float) -> Cloud:
    """With each part in its place."""
    placed = [
        (scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)
    ]
    if not (placed := [(part, matrix) for part, matrix in placed if mesh_class(part)]):
        raise DataError(
            "has no triangles and no points, and lines do not count; check it, or export it again"
        )
    require_room(_BYTES_A_VERTEX * sum(len(part.vertices) for part, _ in placed))
    parts = [_part(part, matrix, has_faces, white) for part, matrix in placed]
    if any("red" in part.names for part in parts):
        for place, part in enumerate(parts):
            if "red" not in part.names:
                parts[place] = part.with_fields(dict.fromkeys(COLOUR, np.full(len(part), white, np.float32)))
    cloud, triangles = concatenate(parts), sum(len(getattr(part, "faces", ())) for part, _ in placed)
    return cloud if has_faces else with_members(cloud, notices=only_vertices(triangles))


def _part(mesh: Any, matrix: NDArray[Any] | None, has_faces: bool, white: float) -> Cloud:
    xyz: Any = np.asarray(mesh.vertices).reshape(-1, 3).T
    triangles = np.asarray(getattr(mesh, "faces", _NO_TRIANGLES))
    if matrix is not None and not np.array_equal(matrix, np.eye(4)):
        with np.errstate(all="ignore"):
            xyz = product(matrix[:3].ravel().tolist(), *xyz)
            # A mirror would turn the part inside out.
            triangles = triangles[..., ::-1] if np.linalg.det(matrix[:3, :3]) < 0 else triangles
    of_vertices, of_faces, has_texture = _colours(mesh.visual, len(triangles))
    fields = {**dict(zip(XYZ, xyz, strict=True)), **_channels(of_vertices, white)}
    return _as_cloud(fields, Polygons(triangles, None, _channels(of_faces, white)), has_texture, has_faces)


def _colours(visual: Any, triangles: int) -> tuple[Any, Any, bool]:
    """Of the vertices and of the faces, or None, and whether there is a texture."""
    if visual.kind != "texture":
        of_vertices = visual.vertex_colors if visual.kind == "vertex" else None
        return of_vertices, visual.face_colors if visual.kind == "face" else None, False
    material = visual.material
    image = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    # For texture coordinates with no material, trimesh makes one up, with a grey image of 2 x 2 pixels.
    is_made_up = hasattr(material, "image") and image is not None and image.size == (2, 2)
    colour = None if is_made_up else getattr(material, "baseColorFactor", getattr(material, "diffuse", None))
    of_faces = None if colour is None else np.tile(colour, (triangles, 1))
    return visual.vertex_attributes.get("color"), of_faces, image is not None and not is_made_up


def _channels(colours: Any, white: float) -> dict[str, NDArray[Any]]:
    if colours is None or not len(colours := np.asarray(colours)):
        return {}
    own_white = 1 if colours.dtype.kind == "f" else np.iinfo(colours.dtype).max
    return dict(zip(COLOUR, (colours.T[:3] * float(white) / own_white).astype(np.float32), strict=True))
