"""MagicaVoxel's format: one model, whose voxels each have one of 255 colours."""

from __future__ import annotations

import struct
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.operations.voxelize.exports import VoxelRows
from voxcli.support.colours import true_colours
from voxcli.support.meanings import COLOUR, find
from voxcli.warning import OutputWarning, Warnings

HELD_ARRAYS = frozenset(("coords", "features", "counts"))  # nobody expects more of the last two than a colour
_VERSION, _COLOURS, _GREY = 150, 255, 200


def write(file: BinaryIO, rows: VoxelRows) -> Warnings:
    record, names = rows.record, find(rows.record.fields, COLOUR)
    columns = [record.fields.index(name) for name in names]
    parts = [
        (one.cells().astype(np.uint8), one.features[:, columns], one.counts) for one in rows.parts(1 << 18)
    ]
    cells, features, counts = map(np.concatenate, zip(*parts, strict=True))
    if (colours := true_colours(names, features, counts, record.request.reduce)) is None:
        palette, numbers, warnings = np.full((1, 3), _GREY), np.zeros(len(cells), int), Warnings()
    else:
        palette, numbers, warnings = _indexed(colours)
    voxels = np.column_stack([cells, (numbers + 1).astype(np.uint8)])  # 0 stands for no voxel
    table = np.full((_COLOURS + 1, 4), 255, np.uint8)
    table[: len(palette), :3] = palette
    children = [
        _chunk(b"SIZE", struct.pack("<3i", *record.lattice.shape)),
        _chunk(b"XYZI", struct.pack("<i", len(voxels)) + voxels.tobytes()),
        _chunk(b"RGBA", table.tobytes()),
    ]
    file.write(b"VOX " + struct.pack("<i", _VERSION) + _chunk(b"MAIN", b"", b"".join(children)))
    return warnings


def _chunk(name: bytes, content: bytes, children: bytes = b"") -> bytes:
    return name + struct.pack("<2i", len(content), len(children)) + content + children


def _indexed(colours: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], NDArray[np.intp], Warnings]:
    """A palette, and each colour's number in it."""
    _, firsts, numbers = np.unique(colours @ [1 << 16, 1 << 8, 1], return_index=True, return_inverse=True)
    if len(firsts) <= _COLOURS:
        return colours[firsts], numbers, ()
    from PIL import Image

    image = Image.fromarray(colours[firsts][None]).quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=1)
    palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)[:_COLOURS]
    cause = f"has room for {_COLOURS} colours, so the voxels' {len(firsts):,} are reduced to those"
    return (
        palette,
        np.asarray(image)[0][numbers],
        (OutputWarning("palette", cause, "write .vti to keep them"),),
    )
