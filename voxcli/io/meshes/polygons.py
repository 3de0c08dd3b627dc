"""From a file's polygons to a cloud's `Faces`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, Faces
from voxcli.errors import DataError
from voxcli.support.arrays import runs_of
from voxcli.support.copies import with_members
from voxcli.support.meanings import COLOUR, meaning
from voxcli.warning import DataWarning

TEXTURE_LEFT_OUT = DataWarning(
    "texture-left-out",
    "has a texture, which is left out",
    "for its colours, transfer them to the vertices first, as MeshLab and Blender can",
)


class Polygons(NamedTuple):
    corners: NDArray[Any]  # the rows of their vertices, one polygon after another
    sizes: NDArray[Any] | Any = None  # None: all are triangles
    fields: Mapping[str, NDArray[Any]] = {}  # with a value for each


def unit_colours(stored: NDArray[np.float64], of_materials: bool = False) -> dict[str, NDArray[Any]]:
    """From 0 to 1, of `[3, N]` values that may run to 255. Where they are NaN the colour is white."""
    if np.isnan(stored).all():
        return {}
    # Among fractions, which a material's are meant to be, a value a little over 1 is only very bright.
    most, has_fractions = np.nanmax(stored), of_materials or (stored > np.floor(stored)).any()
    scaled = np.nan_to_num(stored / (255 if most > (16 if has_fractions else 1) else 1), nan=1).clip(0, 1)
    return dict(zip(COLOUR, scaled.astype(np.float32), strict=True))


def with_faces(cloud: Cloud, polygons: Polygons, first_number: int = 0) -> Cloud:
    """Where the vertices have a field that the faces have too, theirs counts.

    `first_number` is what the file calls its first vertex.
    """
    corners, sizes, fields = polygons
    corners = _checked(corners.ravel(), len(cloud), first_number)
    taken = set(map(meaning, cloud.names if fields else ()))
    fields = {name: values for name, values in fields.items() if meaning(name) not in taken}
    if sizes is None or (sizes == 3).all():
        triangles = corners.reshape(-1, 3)
    else:
        triangles, owners = _triangulated(cloud, corners, sizes)
        fields = {name: values[owners] for name, values in fields.items()}
    if not len(triangles):
        return cloud
    if fields:
        adjacent = np.zeros(len(cloud), np.intp)
        adjacent[triangles] = np.arange(len(triangles))[:, None]
        cloud = cloud.with_fields({name: values[adjacent] for name, values in fields.items()})
    return with_members(cloud, faces=Faces(triangles, fields))


def _checked(corners: NDArray[Any], vertices: int, first_number: int) -> NDArray[np.int32]:
    if len(corners) and not (corners.min() >= 0 and corners.max() < vertices):
        wrong = corners[~((corners >= 0) & (corners < vertices))][0]
        raise DataError(
            f"a face has the vertex index {wrong + first_number:.0f}, which is out of range: there are "
            f"{vertices:,} vertices, counted from {first_number}; repair the mesh, or export it again"
        )
    whole = np.ascontiguousarray(corners, np.int32)
    if corners.dtype.kind == "f" and (whole != corners).any():
        raise DataError("a face has a vertex index that is not a whole number; export the mesh again")
    return whole


def _triangulated(
    cloud: Cloud, corners: NDArray[np.int32], sizes: NDArray[Any]
) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """The triangles, and the polygon of each. One with under three corners has none.

    A polygon becomes a fan, unless that would fold over itself and so reach outside the polygon.
    """
    starts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    owners, seconds = np.repeat(np.arange(len(sizes)), counts), runs_of(starts + 1, counts)
    triangles = np.stack([corners[starts[owners]], corners[seconds], corners[seconds + 1]], 1)
    xyz = cloud.table(XYZ, np.float64)
    with np.errstate(all="ignore"):
        a, b, c = (xyz.take(corner, 0) for corner in triangles.T)
        normals = np.cross(b - a, c - a)
        totals = np.stack([np.bincount(owners, values, len(sizes)) for values in normals.T], 1)
        is_folded = np.einsum("ij,ij->i", normals, totals[owners]) < 0
    if not is_folded.any():
        return triangles, owners
    folded = np.unique(owners[is_folded])
    rings = (corners[starts[one] : starts[one] + sizes[one]] for one in folded)
    parts = [ring[_ears(xyz[ring], totals[one])] for ring, one in zip(rings, folded, strict=True)]
    is_kept = ~np.isin(owners, folded)
    owners = np.append(owners[is_kept], np.repeat(folded, list(map(len, parts))))
    order = owners.argsort(kind="stable")
    return np.concatenate([triangles[is_kept], *parts])[order], owners[order]


def _ears(ring: NDArray[np.float64], normal: NDArray[np.float64]) -> NDArray[Any]:
    """The triangles of a polygon that need not be convex, as places in its ring, turning as it does."""
    from mapbox_earcut import triangulate_float64

    up = int(np.abs(normal).argmax())
    flat = (ring - ring[0]).take([(up + 1) % 3, (up + 2) % 3], 1)
    triangles = triangulate_float64(flat, np.array([len(ring)], np.uint32)).reshape(-1, 3)
    (x1, y1), (x2, y2) = (flat[triangles[:, 1:]] - flat[triangles[:, :1]]).transpose(1, 2, 0)
    return triangles if (x1 @ y2 - x2 @ y1) * normal[up] > 0 else triangles[:, ::-1]
