"""The meshes of trimesh and Open3D, as clouds with faces."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, concatenate, open3d_fields
from voxcli.errors import DataError
from voxcli.io.meshes.polygons import TEXTURE_LEFT_OUT, Polygons, with_faces
from voxcli.io.source import require_room
from voxcli.steps.transform import product
from voxcli.support.meanings import COLOUR

_NO_TRIANGLES = np.empty((0, 3), np.int32)
_BYTES_A_VERTEX = 160  # of a scene, with its share of the triangles


def of_object(mesh: Any) -> Cloud:
    try:
        return of_trimesh(mesh) if hasattr(mesh, "bounding_box") else _of_open3d(mesh)
    except DataError as error:
        raise DataError(f"the mesh: {error}") from None


def _of_open3d(mesh: Any) -> Cloud:
    if hasattr(mesh, "vertex"):
        vertices, faces = (
            {name: tensor.cpu().numpy() for name, tensor in sorted(own.items())}
            for own in (mesh.vertex, mesh.triangle)
        )
    else:
        names = [name for name in ("colors", "normals") if getattr(mesh, f"has_vertex_{name}")()]
        vertices = {name: np.asarray(getattr(mesh, f"vertex_{name}")) for name in names}
        vertices["positions"], faces = np.asarray(mesh.vertices), {"indices": np.asarray(mesh.triangles)}
    has_texture = mesh.material.texture_maps if hasattr(mesh, "vertex") else mesh.has_textures()
    cloud = Cloud(open3d_fields(vertices), "the mesh", notices=(TEXTURE_LEFT_OUT,) * bool(has_texture))
    colours = dict(zip(COLOUR, faces["colors"].T, strict=False)) if "colors" in faces else {}
    return with_faces(cloud, Polygons(faces.get("indices", _NO_TRIANGLES), None, colours))


def of_trimesh(mesh: Any, has_faces: bool = True, white: float = 255) -> Cloud:
    """A `Trimesh`, a `PointCloud`, or a `Scene` with each part in its place. `white` scales the colours."""
    if not hasattr(mesh, "graph"):
        return _part(mesh, None, has_faces, white)
    placed = [
        (mesh.geometry[name], matrix) for matrix, name in map(mesh.graph.get, mesh.graph.nodes_geometry)
    ]
    placed = [(part, matrix) for part, matrix in placed if not hasattr(part, "entities")]  # those are lines
    if not placed:
        raise DataError("has neither triangles nor points; check it, or export it again")
    require_room(_BYTES_A_VERTEX * sum(len(part.vertices) for part, _ in placed))
    parts = [_part(part, matrix, has_faces, white) for part, matrix in placed]
    if any("red" in part.names for part in parts):
        blank = {len(part): dict.fromkeys(COLOUR, np.full(len(part), white, np.float32)) for part in parts}
        parts = [part if "red" in part.names else part.with_fields(blank[len(part)]) for part in parts]
    return concatenate(parts)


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
    if not has_faces:
        return Cloud(fields)
    cloud = Cloud(fields, "the mesh", notices=(TEXTURE_LEFT_OUT,) * has_texture)
    return with_faces(cloud, Polygons(triangles, None, _channels(of_faces, white)))


def _colours(visual: Any, triangles: int) -> tuple[Any, Any, bool]:
    """Of the vertices and of the faces, or None, and whether there is a texture."""
    if visual.kind != "texture":
        own = getattr(visual, f"{visual.kind}_colors", None)
        return (own, None, False) if visual.kind == "vertex" else (None, own, False)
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
