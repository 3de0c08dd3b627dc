"""PLY: a cloud or a mesh, in ASCII or either byte order."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import ORIGIN, UNKNOWN_SENSOR, Cloud, concatenate
from voxcli.errors import DataError
from voxcli.io.lines import Rows, declared_rows, header_lines, open_lines, unwrapped
from voxcli.io.names import Fields, field_names, record_fields
from voxcli.io.ply import splats
from voxcli.io.reading import Reading
from voxcli.io.source import Source, left_out, only_vertices, overlong, read_records, require_room, truncated
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.io.meshes.polygons import Polygons
    from voxcli.io.ply.lists import RowBlock

TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
    "float16": "f2",
    "float32": "f4",
    "float64": "f8",
    **{f"{sign}int{8 * size}": f"{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4, 8)},
}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_PADDING = 4096
_MESH_GROWTH = 4  # from a file's bytes to those that reading its faces takes


class Property(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    length: np.dtype[Any] | None  # the type of a list's length


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]

    @property
    def scalars(self) -> list[Property]:
        return [one for one in self.properties if one.length is None]

    def too_short(self, found: int) -> DataError:
        return truncated(self.rows, found, "points" if self.name == "vertex" else f"{self.name} rows")


class PlyHeader(NamedTuple):
    ascii: bool
    elements: list[Element]
    vertices: Element
    lines: int
    size: int

    @property
    def faces(self) -> Element | None:
        return next((one for one in self.elements if one.name in ("face", "tristrips") and one.rows), None)


def _header(source: Source) -> PlyHeader:
    lines = (line for line in header_lines(source) if line[0])
    if [word.lower() for word in next(lines, ([], 0, 0))[0]] != ["ply"]:
        raise DataError("does not start with 'ply', so it is not a PLY file; check it, or give --format")
    order = None
    elements: list[Element] = []
    for words, number, end in lines:
        lower = [word.lower() for word in words]
        try:
            if lower[0] == "format":
                order = _BYTE_ORDERS[lower[1]]
            elif lower[0] == "element":
                if (rows := int(words[2])) < 0:
                    raise ValueError(rows)
                elements.append(Element(lower[1], rows, []))
            elif lower[0] == "property":
                elements[-1].properties.append(_property(words, lower, order or "?"))
            elif lower[0] == "end_header":
                vertices = [element for element in elements if element.name == "vertex"]
                if len(vertices) != 1:
                    raise DataError(f"has {len(vertices) or 'no'} vertex elements; export it as one cloud")
                return PlyHeader(order == "=", elements, vertices[0], number, end)
            elif not lower[0].startswith(("comment", "obj_info", "created", "#")):
                raise ValueError(lower[0])
        except DataError:
            raise
        except (LookupError, ValueError, TypeError):
            raise DataError(
                f"header line {number} is not PLY: {' '.join(words)[:60]!r}; correct it"
            ) from None
    raise DataError("has no end_header line in its first MiB: it is truncated; copy or export it again")


def _property(words: list[str], lower: list[str], order: str) -> Property:
    if lower[1] != "list":
        return Property(" ".join([words[2], *words[3:]]), np.dtype(order + TYPES[lower[1]]), None)
    length = np.dtype(order + TYPES[lower[2]])
    if length.kind == "f":
        raise ValueError(length)
    return Property(words[4], np.dtype(order + TYPES[lower[3]]), length)


def count(source: Source, reading: Reading) -> int:
    return min(_header(source).vertices.rows, source.size // 3)


def widths(source: Source, reading: Reading) -> list[int]:
    header = _header(source)
    if _is_packed(header):
        return [4] * len(splats.unpacked_names(_names_of(_harmonics(header))))
    own = [one.dtype.itemsize for one in header.vertices.scalars]
    return own + [4] * len(splats.lacking(_names_of(header.vertices)))


def _names_of(element: Element | None) -> list[str]:
    return [one.name for one in element.scalars] if element else []


def may_have_faces(source: Source, reading: Reading) -> bool:
    return _header(source).faces is not None


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    header = _header(source)
    if not (header.faces and reading.faces):
        yield from _vertices(
            source, header, reading, rows, only_vertices(header.faces.rows if header.faces else 0)
        )
        return
    from voxcli.io.ply.faces import with_polygons

    cloud = concatenate(list(_vertices(source, header, reading, None)))
    polygons = list(_polygons(source, header, header.faces))
    yield with_polygons(cloud, header.faces, polygons, source.read_at(0, header.size))


def _vertices(
    source: Source, header: PlyHeader, reading: Reading, rows: int | None, notices: Warnings = ()
) -> Iterator[Cloud]:
    lists = [one.name for one in header.vertices.properties if one.length is not None]
    notices = left_out(lists, "the list properties {} are left out") + notices
    sensors = UNKNOWN_SENSOR if source.has_no_sensor_mark else ORIGIN
    for fields in (
        _packed_splats(source, header, rows) if _is_packed(header) else _plain(source, header, reading, rows)
    ):
        yield Cloud(fields, notices=notices, sensors=sensors, printed=header.ascii)


def _polygons(source: Source, header: PlyHeader, element: Element) -> Iterator[Polygons]:
    from voxcli.io.ply.faces import ascii_polygons, binary_polygons

    require_room(_MESH_GROWTH * source.size)
    place = header.elements.index(element)
    if not header.ascii:
        yield from binary_polygons(element, _row_blocks(source, _starts(source, header)[place], element))
        return
    with open_lines(source, header.size, header.lines) as lines:
        lines.skip(sum(one.rows for one in header.elements[:place] if one.properties))
        yield from ascii_polygons(element, lines)


def _plain(source: Source, header: PlyHeader, reading: Reading, rows: int | None) -> Iterator[Fields]:
    names, vertices = field_names(_names_of(header.vertices)), header.vertices

    def fields(rows: int | None) -> Iterator[Fields]:
        if header.ascii:
            return (record_fields(records, names) for records in _ascii(source, header, names, rows))
        start = _starts(source, header)[header.elements.index(vertices)]
        return (record_fields(records, names) for records in _binary(source, start, vertices, rows))

    if (added := splats.lacking(names)) and reading.needed is not None:
        schema = Cloud(dict.fromkeys((*names, *added), np.empty(0, np.float32)))
        with contextlib.suppress(DataError):  # about an option, which the job reports itself
            added = () if set(added).isdisjoint(reading.needed(schema)) else added
    if not added:
        return fields(rows)
    if rows is None and not header.ascii:
        return iter([splats.with_colour_in_one(fields(splats.BLOCK_ROWS), vertices.rows)])
    return map(splats.with_colour, fields(rows))


def _is_packed(header: PlyHeader) -> bool:
    return not header.ascii and set(splats.PACKED) <= set(_names_of(header.vertices))


def _harmonics(header: PlyHeader) -> Element | None:
    return next((one for one in header.elements if one.name == "sh" and one.scalars), None)


def _packed_splats(source: Source, header: PlyHeader, rows: int | None) -> Iterator[Fields]:
    starts, vertices, harmonics = _starts(source, header), header.vertices, _harmonics(header)
    ranges = next((one for one in header.elements if one.name == "chunk"), None)
    is_whole = (
        ranges is not None
        and ranges.rows * splats.SPLATS_A_RANGE >= vertices.rows
        and set(splats.RANGES) <= set(_names_of(ranges))
        and all(one.dtype.str[1:] == "u4" for one in vertices.properties)
        and (harmonics is None or harmonics.rows == vertices.rows)
        and all(one.length is None for element in header.elements for one in element.properties)
    )
    if ranges is None or not is_whole:
        raise DataError("has packed splats, but not the chunk and sh rows that they need; export it again")

    def fields(element: Element, rows: int | None) -> Iterator[Fields]:
        blocks = _binary(source, starts[header.elements.index(element)], element, rows)
        return (record_fields(records, _names_of(element)) for records in blocks)

    limits, first = next(fields(ranges, None)), 0
    others = fields(harmonics, rows) if harmonics else itertools.repeat({})
    for packed, own_harmonics in zip(fields(vertices, rows), others, strict=False):
        yield splats.unpacked(packed, own_harmonics, limits, first)
        first += rows or 0


def _ascii(
    source: Source, header: PlyHeader, names: tuple[str, ...], rows: int | None
) -> Iterator[NDArray[Any]]:
    vertices = header.vertices
    with open_lines(source, header.size, header.lines) as lines:
        for element in header.elements:
            if element is vertices:
                yield from _parser(vertices, names, lines.sample()).blocks(lines, vertices.rows, rows)
            # A wrong vertex count shows only here, once faces have been taken for points or the reverse.
            elif element.properties and (found := lines.skip(element.rows)) < element.rows:
                raise element.too_short(found)
        if spare := lines.skip(None):
            raise overlong(vertices.rows, f"{spare:,} more lines")


def _parser(vertices: Element, names: tuple[str, ...], sample: list[str]) -> Rows:
    types, width = [one.dtype for one in vertices.scalars], len(names)
    if width < len(vertices.properties):
        parser = declared_rows(names, types, sample)
        return dataclasses.replace(parser, rewrite=lambda line: _drop_lists(line, vertices))
    # RealSense gives a vertex's position, normal and colour a line each.
    if 0 < len(next((line for line in sample if line.strip()), "").split()) < width:
        joined = unwrapped(sample, width)
        if len(next(filter(str.strip, joined)).split()) == width:
            return dataclasses.replace(declared_rows(names, types, joined), wraps=True)
    return declared_rows(names, types, sample)


def _drop_lists(line: str, element: Element) -> str:
    cells, kept, position = line.split(), list[str](), 0
    for one in element.properties:
        if position >= len(cells):
            if len(kept) == len(element.scalars):  # some writers declare a list and never fill it
                break
            return " ".join(kept or cells)  # too short, and reported as such
        if one.length is None:
            kept.append(cells[position])
        elif cells[position].isdecimal():
            position += int(cells[position][:18])
        position += 1
    return " ".join(kept + cells[position:])


def _starts(source: Source, header: PlyHeader) -> list[int]:
    """Of a binary file's elements. All are measured: only the total shows whether the counts are true."""
    offset, starts = header.size, []
    for element in header.elements:
        starts.append(offset)
        if len(element.scalars) < len(element.properties):
            offset += sum(block.size for block in _row_blocks(source, offset, element))
            continue
        size = sum(one.dtype.itemsize for one in element.properties)
        if offset + size * element.rows > source.size:
            raise element.too_short((source.size - offset) // size)
        offset += size * element.rows
    spare = source.read_at(offset, _MAX_PADDING)
    if spare.strip(b"\0\r\n \x1a") or len(spare) == _MAX_PADDING:
        raise overlong(header.vertices.rows, f"{source.size - offset:,} more bytes")
    return starts


def _binary(source: Source, start: int, element: Element, rows: int | None) -> Iterator[NDArray[Any]]:
    """The element's properties that are not lists."""
    dtype = np.dtype([(f"f{n}", one.dtype) for n, one in enumerate(element.scalars)])
    if len(element.scalars) == len(element.properties) or not element.rows:
        yield from read_records(source, start, dtype, element.rows, rows)
        return
    for block in _row_blocks(source, start, element, rows):
        yield np.rec.fromarrays([one.values() for one in block.columns if one.sizes is None], dtype).view(
            np.ndarray
        )


def _row_blocks(source: Source, start: int, element: Element, rows: int | None = None) -> Iterator[RowBlock]:
    from voxcli.io.ply.lists import row_blocks

    return row_blocks(source, start, element, rows)
