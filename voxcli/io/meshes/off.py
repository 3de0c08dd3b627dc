"""Geomview's OFF. trimesh would drop the colours, and fan concave polygons."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.io.lines import Lines, open_lines, refuse_wide_text
from voxcli.io.meshes.numbers import NumberLines
from voxcli.io.meshes.polygons import Polygons, unit_colours, with_faces
from voxcli.io.source import Source, only_vertices, overlong, truncated
from voxcli.support.meanings import COLOUR, NORMAL

# The keyword is optional. ModelNet has the counts right after it, with no space between.
_HEADER = re.compile(r"(?:(?:ST)?(C)?(N)?OFF)?\s*(\d{1,18})\s+(\d{1,18})(?:\s+\d+)?", re.IGNORECASE)
_BLOCK_LINES = 1 << 15


def read(source: Source, has_faces: bool) -> Cloud:
    refuse_wide_text(source)
    with open_lines(source) as text:
        lines = _filled(text)
        first = next(lines, "")
        if not (header := _HEADER.fullmatch(first) or _HEADER.fullmatch(f"{first} {next(lines, '')}")):
            raise DataError("does not start with OFF and its counts, as text; check it, or export it as PLY")
        vertices, faces = int(header[3]), int(header[4])
        names = (*XYZ, *NORMAL * bool(header[2]), *COLOUR * bool(header[1]))
        blocks = [block.columns(0, len(names), "vertex") for block in _rows(lines, vertices, "vertex")]
        polygons = list(map(_polygons, _rows(lines, faces, "face")))
        if spare := sum(1 for _ in lines):
            raise overlong(vertices, f"{spare:,} more lines")
    table = np.concatenate(blocks, axis=1)
    fields = dict(zip(names, [*table[:3], *table[3:].astype(np.float32)], strict=True))
    fields |= unit_colours(table[-3:]) if header[1] else {}
    if not has_faces:
        return Cloud(fields, notices=only_vertices(faces), printed=True)
    corners, sizes, colours = (np.concatenate(parts, axis=-1) for parts in zip(*polygons, strict=True))
    return with_faces(Cloud(fields, printed=True), Polygons(corners, sizes, unit_colours(colours)))


def _filled(lines: Lines) -> Iterator[str]:
    """Those that have more than a comment."""
    blocks = iter(lambda: lines.take(None), [])
    return (rest for block in blocks for line in block if (rest := line.partition("#")[0].strip(" \t\x1a\0")))


def _rows(lines: Iterator[str], count: int, what: str) -> Iterator[NumberLines]:
    """In at least one block."""
    for start in range(0, count or 1, _BLOCK_LINES):
        block = list(itertools.islice(lines, wanted := min(_BLOCK_LINES, count - start)))
        if len(block) < wanted:
            raise truncated(count, start + len(block), f"{what} lines")
        yield NumberLines.parse(block, what)


def _polygons(block: NumberLines) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The corners, the sizes, and the colours, which are NaN where a face has none."""
    corners, sizes = block.lists(0, "face")
    places = block.starts + sizes + np.arange(1, 4)[:, None]
    return (
        corners,
        sizes,
        np.where(block.lengths >= sizes + 4, block.values.take(places, mode="clip"), np.nan),
    )
