"""PCD, the Point Cloud Library's format: ASCII, binary and LZF-compressed."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import UNKNOWN_SENSOR, Cloud, Sensors
from voxcli.errors import DataError
from voxcli.io.lines import declared_rows, header_lines, open_lines, to_float
from voxcli.io.names import MAX_FIELDS, field_names, record_fields, too_many_fields
from voxcli.io.reading import Reading
from voxcli.io.source import CannotStream, Source, overlong, read_records, require_room, truncated
from voxcli.support.meanings import COLOUR, PACKED_COLOURS

# Where each channel sits in a packed colour.
SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}

_KEYWORDS = (
    "VERSION",
    "FIELDS",
    "COLUMNS",
    "SIZE",
    "TYPE",
    "COUNT",
    "WIDTH",
    "HEIGHT",
    "VIEWPOINT",
    "POINTS",
)
_PADDING = "_"
_PAGE = 65_536  # PCL rounds its files up to a memory page, with zeros
_LZF_RATIO = 88  # the most that LZF can expand: 264 bytes from 3


class PcdField(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    repeats: int

    def columns(self) -> list[str]:
        return [self.name] if self.repeats == 1 else [f"{self.name}_{n}" for n in range(self.repeats)]


class PcdHeader(NamedTuple):
    fields: list[PcdField]
    points: int
    encoding: str
    lines: int
    size: int
    sensors: Sensors

    @property
    def row_bytes(self) -> int:
        return sum(field.dtype.itemsize * field.repeats for field in self.fields)


def _header(source: Source) -> PcdHeader:
    entries: dict[str, list[str]] = {}
    for words, number, end in header_lines(source):
        if not words or words[0].startswith("#"):
            continue
        keyword = words[0].upper()
        if keyword == "DATA":
            try:
                fields, points = _fields(entries), _points(entries)
                sensors = UNKNOWN_SENSOR if source.has_no_sensor_mark else _viewpoint(entries)
                return PcdHeader(fields, points, words[1].lower(), number, end, sensors)
            except DataError:
                raise
            except (LookupError, ValueError, TypeError):
                raise DataError(
                    "the FIELDS, SIZE, TYPE, COUNT, POINTS or DATA line is missing, wrong or of another "
                    "length than the rest; correct the header"
                ) from None
        if keyword not in _KEYWORDS:
            raise DataError(f"header line {number} is not PCD: {' '.join(words)[:60]!r}; correct it")
        entries[keyword] = words[1:]
    raise DataError("has no DATA line in its first MiB: it is truncated; copy or export it again")


def _fields(entries: dict[str, list[str]]) -> list[PcdField]:
    names = entries.get("FIELDS") or entries["COLUMNS"]
    sizes, kinds, counts = (entries.get(key, [usual] * len(names)) for key, usual in _DEFAULTS)
    fields = []
    for name, size, kind, repeats in zip(names, sizes, kinds, counts, strict=True):
        if kind.upper() not in ("F", "I", "U") or size not in ("1", "2", "4", "8") or int(repeats) < 0:
            raise ValueError(name)
        if name.lower() in PACKED_COLOURS and size == "4" and repeats == "1":
            name = name.lower()
        fields.append(PcdField(name, np.dtype(f"<{kind.lower()}{size}"), int(repeats)))
    if (total := sum(field.repeats for field in fields)) > MAX_FIELDS:
        raise too_many_fields(total)
    return fields


_DEFAULTS = (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))


def _points(entries: dict[str, list[str]]) -> int:
    grid = int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0]) if "WIDTH" in entries else None
    points = int(entries["POINTS"][0]) if "POINTS" in entries else grid
    if points is None or points < 0:
        raise ValueError(points)
    if grid and grid != points:
        raise DataError(f"the header promises {points:,} points but WIDTH x HEIGHT is {grid:,}; correct it")
    return points


def _viewpoint(entries: dict[str, list[str]]) -> Sensors:
    words = entries.get("VIEWPOINT") or ["0"] * 3
    try:
        position = np.array([to_float(word.replace(",", ".")) for word in words[:3]]).reshape(1, 3)
    except ValueError:
        raise DataError(f"has VIEWPOINT {' '.join(words)[:60]!r}; write 0 0 0 1 0 0 0, or a pose") from None
    return Sensors(position if np.isfinite(position).all() else np.zeros((1, 3)))


def count(source: Source, reading: Reading) -> int:
    return min(_header(source).points, source.size * _LZF_RATIO // 3)


def widths(source: Source, reading: Reading) -> list[int]:
    return [field.dtype.itemsize for field in _header(source).fields for _ in range(field.repeats)]


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    header = _header(source)
    names = field_names(
        [name for field in header.fields if field.name != _PADDING for name in field.columns()]
    )
    decoders = {"ascii": _ascii, "binary": _binary, "binary_compressed": _compressed}
    if header.encoding not in decoders:
        raise DataError(f"has DATA {header.encoding[:40]}; PCD has only {', '.join(decoders)}")
    for cloud in decoders[header.encoding](source, header, names, rows):
        yield dataclasses.replace(
            _unpack_colour(cloud), sensors=header.sensors, printed=header.encoding == "ascii"
        )


def _packed_colour(name: str, dtype: np.dtype[Any]) -> bool:
    return name in PACKED_COLOURS and dtype.itemsize == 4


def _unpack_colour(cloud: Cloud) -> Cloud:
    fields: dict[str, NDArray[Any]] = {}
    for name, values in cloud.fields.items():
        if _packed_colour(name, values.dtype) and not set(COLOUR) & {*fields, *cloud.names}:
            channels = (*COLOUR, "alpha") if name == "rgba" and "alpha" not in cloud.names else COLOUR
            fields.update({one: (values.view(np.uint32) >> SHIFTS[one]).astype(np.uint8) for one in channels})
        else:
            fields[name] = values
    return cloud if tuple(fields) == cloud.names else Cloud(fields)


def _ascii(source: Source, header: PcdHeader, names: tuple[str, ...], rows: int | None) -> Iterator[Cloud]:
    with open_lines(source, header.size, header.lines) as lines:
        sample = lines.sample()
        fields = header.fields
        # Some writers print their padding and some do not.
        if next((len(line.split()) for line in sample if line.strip()), 0) == len(names):
            fields = [field for field in fields if field.name != _PADDING]
        own = iter(names)
        columns = [
            (_PADDING, None) if field.name == _PADDING else (next(own), field.dtype)
            for field in fields
            for _ in range(field.repeats)
        ]
        labels = [name for name, _ in columns]
        parser = declared_rows(labels, [dtype for _, dtype in columns], sample)
        floats = [
            n for n, (name, dtype) in enumerate(columns) if dtype == "f4" and _packed_colour(name, dtype)
        ]
        if floats:
            parser = dataclasses.replace(
                parser,
                types=[np.dtype(np.uint32) if n in floats else dtype for n, dtype in enumerate(parser.types)],
                rewrite=lambda line: _colour_as_bits(line, floats),
            )
        for records in parser.blocks(lines, header.points, rows):
            yield Cloud(record_fields(records, names))
        if spare := lines.skip(None):
            raise overlong(header.points, f"{spare:,} more lines")


def _colour_as_bits(line: str, columns: list[int]) -> str:
    """Rewrite the packed colours in `columns` as integers.

    A colour declared as a float may be printed as that float, or as the integer with the same bits.
    """
    cells = line.split()
    for column in columns:
        if column < len(cells) and not cells[column].isdecimal():
            try:
                value = to_float(cells[column].replace(",", "."))
                cells[column] = str(
                    int.from_bytes(struct.pack("<f", value), "little") if value == value else 0
                )
            except (ValueError, OverflowError):
                pass  # the parser names the line
    return " ".join(cells)


def _binary(source: Source, header: PcdHeader, names: tuple[str, ...], rows: int | None) -> Iterator[Cloud]:
    formats, offsets, offset = [], [], 0
    for field in header.fields:
        for _ in range(field.repeats):
            if field.name != _PADDING:
                formats.append(field.dtype)
                offsets.append(offset)
            offset += field.dtype.itemsize
    labels = [f"f{n}" for n in range(len(formats))]
    dtype = np.dtype({"names": labels, "formats": formats, "offsets": offsets, "itemsize": offset})
    spare = source.size - header.size - header.points * offset
    if spare > _PAGE or (spare > 0 and source.read_at(source.size - spare, spare).strip(b"\0\r\n ")):
        raise overlong(header.points, f"{spare:,} more bytes")
    for records in read_records(source, header.size, dtype, header.points, rows):
        yield Cloud(record_fields(records, names))


def _compressed(
    source: Source, header: PcdHeader, names: tuple[str, ...], rows: int | None
) -> Iterator[Cloud]:
    if rows is not None:
        raise CannotStream("a binary_compressed PCD is one block and cannot be streamed", "save it as binary")
    fields, points = header.fields, header.points
    packed, size = struct.unpack("<II", source.read_at(header.size, 8).ljust(8, b"\0"))
    if size != points * header.row_bytes:  # PCL leaves the padding out of the block
        fields = [field for field in fields if field.name != _PADDING]
    row_bytes = header._replace(fields=fields).row_bytes
    if size != points * row_bytes:
        raise truncated(points, size // row_bytes)
    found = max(source.size - header.size - 8, 0)
    if found < packed:
        raise truncated(packed, found, f"compressed bytes for {points:,} points")
    block = _decompress(source.read_at(header.size + 8, packed), size) if size else b""
    columns: list[NDArray[Any]] = []
    offset = 0
    for field in fields:
        values = np.frombuffer(block, field.dtype, points * field.repeats, offset)
        offset += values.nbytes
        if field.name != _PADDING:
            columns += [column.copy() for column in values.reshape(points, field.repeats).T]
    yield Cloud(dict(zip(names, columns, strict=True)))


def _decompress(packed: bytes, size: int) -> bytes:
    import lzf

    block = None
    if size <= len(packed) * _LZF_RATIO:
        require_room(2 * size)
        try:
            block = lzf.decompress(packed, size)
        except ValueError:
            block = None
    if block is None or len(block) != size:
        raise DataError("its compressed block is damaged; copy or export it again")
    return block
