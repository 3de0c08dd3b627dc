"""A scene as a mesh of coloured cubes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.view.scene import Scene
from voxcli.view.upright import turned_back
from voxcli.warning import OutputWarning, Warnings

# A cube's faces as indices into `corners`, each anticlockwise as seen from outside.
_QUADS = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
_TRIANGLES = _QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
FACES_A_CUBE = len(_TRIANGLES)

_CUBES_AT_ONCE = 50_000


def triangles(cubes: range) -> NDArray[Any]:
    return (
        (np.arange(cubes.start, cubes.stop)[:, None, None] * 8 + _TRIANGLES).reshape(-1, 3).astype(np.int32)
    )


def piece_count(scene: Scene) -> int:
    """A cube is one piece, and a wedge a row of straight ones."""
    return len(scene.centres) * scene.tiling.chords()


def vertices_of(scene: Scene) -> Iterator[tuple[NDArray[np.float64], NDArray[np.uint8]]]:
    """The pieces' corners in world coordinates, and their colours, a block at a time."""
    cells, colours, chords = scene.cubes, scene.colouring.paint(), scene.tiling.chords()
    at_once = -(-_CUBES_AT_ONCE // chords)
    for block in (slice(start, start + at_once) for start in range(0, len(cells), at_once)):
        xyz = scene.tiling.corners(cells[block], scene.tops(block)).reshape(-1, 3)
        yield turned_back(xyz, scene.up), colours[block].repeat(8 * chords, axis=0)


def faces_of(scene: Scene) -> Iterator[NDArray[Any]]:
    pieces = range(piece_count(scene))
    return (triangles(pieces[start : start + _CUBES_AT_ONCE]) for start in pieces[::_CUBES_AT_ONCE])


def _needs_doubles(scene: Scene) -> bool:
    """More programs read float32, but it would distort the cubes of a georeferenced scan."""
    spacing = np.abs(scene.centres).max(initial=0) * np.finfo(np.float32).eps
    return bool(spacing > scene.tiling.widths(scene.cubes).min() / 1000)


def precision_warnings(scene: Scene, path: str) -> Warnings:
    if not _needs_doubles(scene):
        return ()
    cause = "holds doubles, which ParaView and Blender round to float32, so that the cubes collapse there"
    fix = "name it .vtp for ParaView, or move the cloud near 0,0,0 with --transform"
    return (OutputWarning("doubles", cause, fix, path),)


def write(scene: Scene, file: BinaryIO) -> None:
    name, number = ("double", "<f8") if _needs_doubles(scene) else ("float", "<f4")
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment voxels drawn by voxcli",
        *(f"comment {ascii(str(note))[1:-1]}" for note in scene.notes),
        f"element vertex {8 * piece_count(scene)}",
        *(f"property {name} {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        f"element face {FACES_A_CUBE * piece_count(scene)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    file.write("\n".join(header).encode())
    for xyz, colours in vertices_of(scene):
        rows = np.empty(len(xyz), [("xyz", number, 3), ("rgb", "u1", 3)])
        rows["xyz"], rows["rgb"] = xyz, colours
        file.write(rows.tobytes())
    for part in faces_of(scene):
        faces = np.empty(len(part), [("corners", "u1"), ("vertices", "<i4", 3)])
        faces["corners"], faces["vertices"] = 3, part
        file.write(faces.tobytes())
