"""A scene as a mesh of coloured cubes."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.view.scene import Scene

# A cube's faces as indices into `corners`, each anticlockwise as seen from outside.
_QUADS = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
_TRIANGLES = _QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

_CUBES_AT_ONCE = 50_000


def triangles(cubes: range) -> NDArray[Any]:
    return (
        (np.arange(cubes.start, cubes.stop)[:, None, None] * 8 + _TRIANGLES).reshape(-1, 3).astype(np.int32)
    )


def write(scene: Scene, file: BinaryIO) -> None:
    cells, colours, chords = scene.cubes, scene.colouring.paint(), scene.tiling.chords()
    cubes = range(len(cells) * chords)  # a wedge is a row of straight pieces
    # More programs read float32, but it would distort the cubes of a georeferenced scan.
    coarse = (
        np.abs(scene.centres).max(initial=0) * np.finfo(np.float32).eps
        > scene.tiling.widths(cells).min() / 1000
    )
    name, number = ("double", "<f8") if coarse else ("float", "<f4")
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment voxels drawn by voxcli",
        *(f"comment {ascii(str(note))[1:-1]}" for note in scene.notes),
        f"element vertex {8 * len(cubes)}",
        *(f"property {name} {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        f"element face {len(_TRIANGLES) * len(cubes)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    file.write("\n".join(header).encode())
    at_once = -(-_CUBES_AT_ONCE // chords)
    for block in (slice(start, start + at_once) for start in range(0, len(cells), at_once)):
        rows = np.empty(8 * chords * len(cells[block]), [("xyz", number, 3), ("rgb", "u1", 3)])
        rows["xyz"] = scene.tiling.corners(cells[block]).reshape(-1, 3)
        rows["rgb"] = colours[block].repeat(8 * chords, axis=0)
        file.write(rows.tobytes())
    for part in (cubes[start : start + _CUBES_AT_ONCE] for start in cubes[::_CUBES_AT_ONCE]):
        faces = np.empty(len(_TRIANGLES) * len(part), [("corners", "u1"), ("vertices", "<i4", 3)])
        faces["corners"], faces["vertices"] = 3, triangles(part)
        file.write(faces.tobytes())
