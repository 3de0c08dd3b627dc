"""A PLY's faces and triangle strips."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io.lines import Lines
from voxcli.io.meshes.numbers import NumberLines
from voxcli.io.meshes.polygons import TEXTURE_LEFT_OUT, Polygons, with_faces
from voxcli.support.casting import cast

if TYPE_CHECKING:
    from voxcli.io.ply.lists import RowBlock
    from voxcli.io.ply.reader import Element

_CORNERS = ("vertex_indices", "vertex_index")
_TEXTURE = re.compile(rb"^comment\s+texturefile", re.IGNORECASE | re.MULTILINE)


def _place_of_corners(element: Element) -> int:
    """Among its properties."""
    lists = [place for place, one in enumerate(element.properties) if one.length is not None]
    named = [place for place in lists if element.properties[place].name.lower() in _CORNERS]
    if not named and len(lists) != 1:
        raise DataError(f"its {element.name} rows have no list vertex_indices; give --mesh vertices")
    return (named or lists)[0]


def binary_polygons(element: Element, blocks: Iterable[RowBlock]) -> Iterator[Polygons]:
    place = _place_of_corners(element)
    for columns, _ in blocks:
        named = zip(element.properties, columns, strict=True)
        fields = {one.name: column.values() for one, column in named if one.length is None}
        yield Polygons(columns[place].values(), columns[place].sizes, fields)


def ascii_polygons(element: Element, lines: Lines) -> Iterator[Polygons]:
    wanted, found = _place_of_corners(element), 0
    while found < element.rows:
        if not (block := lines.take(element.rows - found)):
            raise element.too_short(found)
        numbers = NumberLines.parse([line for line in block if line.strip(" \t\x1a\0")], "face")
        found += len(numbers.lengths)
        position: Any = 0
        fields = {}
        for place, one in enumerate(element.properties):
            if one.length is None:
                (values,) = numbers.columns(position, 1, "face")
                fields[one.name] = cast(values, one.dtype, f"{one.name} is declared as", "correct the header")
                position = position + 1
                continue
            items, sizes = numbers.lists(position, "face")
            position = position + 1 + sizes
            if place == wanted:
                polygons = Polygons(items, sizes)
        yield polygons._replace(fields=fields)


def with_polygons(cloud: Cloud, element: Element, parts: list[Polygons], header: bytes) -> Cloud:
    corners = np.concatenate([part.corners for part in parts])
    sizes = np.concatenate([part.sizes for part in parts], dtype=np.int64)
    fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in parts[0].fields}
    polygons = Polygons(corners, sizes, fields)
    if _TEXTURE.search(header):
        cloud = dataclasses.replace(cloud, notices=(*cloud.notices, TEXTURE_LEFT_OUT))
    return with_faces(cloud, _of_strips(polygons) if element.name == "tristrips" else polygons)


def _of_strips(strips: Polygons) -> Polygons:
    """An index of -1 ends a strip, as the end of a row does. Every second triangle is stored reversed."""
    corners = np.insert(strips.corners.astype(np.int64), np.cumsum(strips.sizes), -1)
    places, is_end = np.arange(len(corners)), corners == -1
    firsts = np.flatnonzero(~(is_end[:-2] | is_end[1:-1] | is_end[2:]))
    is_reversed = (places - np.maximum.accumulate(np.where(is_end, places + 1, 0)))[firsts] % 2
    triangles = np.stack(
        [corners[firsts + is_reversed], corners[firsts + 1 - is_reversed], corners[firsts + 2]], 1
    )
    rows = np.cumsum(strips.sizes + 1).searchsorted(firsts, "right")
    return Polygons(triangles, None, {name: values[rows] for name, values in strips.fields.items()})
