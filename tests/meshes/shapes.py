"""Small meshes, their files, and plain ways to find their cells."""

import itertools
from pathlib import Path

import numpy as np

from voxcli.cloud import Cloud, Faces
from voxcli.io.reading import Reading, read_chunks

CORNERS = np.array(list(itertools.product((0.0, 1.0), repeat=3)))
# Seen from outside, each goes anticlockwise. The last is the top.
QUADS = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
CUBE = QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
REAL = [
    *("meshes/fandisk.obj", "meshes/torus.STL", "meshes/chair_model.obj", "meshes/CesiumMilkTruck.glb"),
    *("meshes/comments.off", "ply/bunny.ply"),
]


def mesh(xyz, triangles, **fields):
    """In memory, with no need of trimesh."""
    axes = dict(zip("xyz", np.transpose(xyz), strict=True))
    return Cloud(axes | fields, faces=Faces(np.ascontiguousarray(triangles, np.int32)))


def geometry(path):
    cloud = next(read_chunks(path, Reading(faces=True), None))
    return np.column_stack([cloud[axis] for axis in "xyz"]).astype(float), cloud.faces.triangles


def obj_text(xyz=CORNERS, faces=QUADS):
    lines = [f"v {x!r} {y!r} {z!r}\n" for x, y, z in np.asarray(xyz, float).tolist()]
    return "".join(lines + [f"f {' '.join(str(corner + 1) for corner in face)}\n" for face in faces])


def written(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def cells_of(result):
    return set(map(tuple, result.cells().tolist()))


def off_the_borders(xyz, cells):
    """A voxel size and a range around these vertices, on whose borders no face of theirs lies."""
    size = np.ptp(xyz, axis=0).max() / cells * 1.0137
    low = xyz.min(axis=0) - size * np.array([1.371, 1.193, 1.617])
    return size, (*low, *(low + size * (cells + 3)))


def touches(triangle, cell, margin=0.0):
    """By cutting the triangle with each face of a unit cell that is so much wider."""
    polygon = list(np.array(triangle, float) - cell - 0.5)
    for axis, sign in itertools.product(range(3), (-1, 1)):
        heights, kept = [0.5 + margin - sign * point[axis] for point in polygon], []
        for place, point in enumerate(polygon):
            before, own = heights[place - 1], heights[place]
            if before * own < 0:
                kept.append(polygon[place - 1] + (point - polygon[place - 1]) * before / (before - own))
            if own >= 0:
                kept.append(point)
        polygon = kept
    return bool(polygon)
