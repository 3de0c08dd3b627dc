"""LAS, LAZ and COPC through laspy. The records stay packed, as the file has them."""

from __future__ import annotations

import contextlib
import copy
import struct
from collections.abc import Iterator
from typing import Any

import laspy
import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import UNKNOWN_SENSOR, XYZ, Cloud, Packed, Stored, with_records
from voxcli.errors import DataError
from voxcli.grid import Bounds
from voxcli.io import crs
from voxcli.io.las.layers import Layers, layers_with
from voxcli.io.las.layout import FIRST_WIDE_FORMAT, no_data, places
from voxcli.io.reading import READER_RESERVE, Reading
from voxcli.io.source import Source, overlong, read_records, require_room, truncated
from voxcli.support.machine import is_forked
from voxcli.support.meanings import COLOUR

_USUAL_CHUNK = 50_000
_BLOCK_ROWS = 10 * _USUAL_CHUNK  # several LAZ chunks, which are decompressed in parallel
_VLR_BYTES, _EVLR_BYTES = 54, 60
_MOST_PADDING = 1 << 16
_UNCHUNKED = b"\1\0"  # the compressor, with which LASzip's record starts
_VARIABLE = 0xFFFFFFFF  # as a chunk size
_PARALLEL_COPIES = 3  # of a chunk in the parallel decoder: as it is stored, in layers, and unpacked


class LasFields(Packed):
    def __init__(self, records: NDArray[Any], header: Any) -> None:
        self.records, self.header = records, header
        self._places, self._no_data = places(header.point_format), no_data(header)

    def with_records(self, records: NDArray[Any]) -> LasFields:
        other = copy.copy(self)
        other.records = records
        return other

    def under(self, header: Any) -> LasFields:
        """The same fields, under another header that stores them alike."""
        other = copy.copy(self)
        other.header = header
        return other

    def only(self, layers: Layers) -> LasFields:
        other = self.with_records(np.empty(0, layers.dtype))
        other._places = {name: self._places[name] for name in layers.fields}
        return other

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in XYZ:
            whole, scale, offset = self.stored(name)
            values = whole * np.float64(scale)
            values += offset
            return values
        dimension, position = self._places[name]
        point_format = self.header.point_format
        if (described := point_format.dimension_by_name(dimension)).is_standard:
            return np.asarray(laspy.PackedPointRecord(self.records, point_format)[dimension])
        values = stored = (
            self.records[dimension] if position is None else self.records[dimension][:, position]
        )
        if described.scales is not None:
            values = stored.astype(float) * described.scales[position or 0] + described.offsets[position or 0]
        return np.where(stored == self._no_data[name], np.nan, values) if name in self._no_data else values

    def stored(self, axis: str) -> Stored:
        place = XYZ.index(axis)
        return Stored(self.records[axis.upper()], self.header.scales[place], self.header.offsets[place])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __len__(self) -> int:
        return len(self._places)

    def bounds(self) -> Bounds | None:
        if not len(self.records):
            return None
        blocks = [self.records[start : start + 16_384] for start in range(0, len(self.records), 16_384)]
        ends = [
            [(axis.min(), axis.max()) for axis in (block[name].copy() for name in "XYZ")] for block in blocks
        ]
        corners = np.array(ends).transpose(0, 2, 1).reshape(-1, 3) * self.header.scales + self.header.offsets
        return tuple(corners.min(axis=0).tolist()), tuple(corners.max(axis=0).tolist())


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the LAZ decoder is not an Exception
        raise DataError(f"is damaged ({type(error).__name__}: {error}); copy or export it again") from error


def _open(source: Source) -> Any:
    """laspy trusts the counts and lengths of the records around the points, so they are checked first."""
    head = source.head.ljust(375, b"\0")
    if not head.startswith(b"LASF"):
        raise DataError("does not start with LASF, so it is not a LAS file; check it, or give --format")
    start, vlrs, point_format, row_bytes, points = struct.unpack_from("<IIBHI", head, 96)
    offset, evlrs, points = struct.unpack_from("<QIQ", head, 235) if head[25] >= 4 else (0, 0, points)
    if source.size < max(start, 227):
        raise truncated(points, 0)
    if vlrs * _VLR_BYTES > start:
        raise DataError(f"is damaged (its header claims {vlrs:,} records); copy or export it again")
    if point_format < 64 and row_bytes:
        end = min(offset if evlrs and offset >= start else source.size, source.size)
        if (found := (end - start) // row_bytes) < points:
            raise truncated(points, found)
        waveforms_follow = head[6] & 2
        if (
            found > points
            and not waveforms_follow
            and not _is_padding(source, start + points * row_bytes, end)
        ):
            raise overlong(points, f"{found - points:,} more")
    for number in range(evlrs):
        length = source.read_at(min(offset + 20, source.size), 8)
        offset += _EVLR_BYTES + int.from_bytes(length, "little")
        if offset > source.size:
            raise truncated(evlrs, number, f"extended records after its {points:,} points")
    source.file.seek(0)
    with _reporting_damage():
        reader = laspy.open(source.file, closefd=False)
    if not (np.isfinite([reader.header.scales, reader.header.offsets]).all() and reader.header.scales.all()):
        raise DataError("is damaged (a scale is zero, or a scale or offset not finite); export it again")
    return reader


def _is_padding(source: Source, start: int, end: int) -> bool:
    return end - start <= _MOST_PADDING and not source.read_at(start, end - start).strip(b"\0")


def count(source: Source, reading: Reading) -> int:
    return int(_open(source).header.point_count)


def widths(source: Source, reading: Reading) -> list[int]:
    fields = _open(source).header.point_format
    return [8 if name in XYZ else 2 for name in places(fields)] + [8] * (fields.num_extra_bytes // 8)


def _has_layers(header: Any) -> bool:
    is_layered = header.are_points_compressed and header.point_format.id >= FIRST_WIDE_FORMAT
    return bool(is_layered and header.point_count)


def buffers(source: Source, reading: Reading) -> int:
    """A LAZ chunk of the newer formats is stored in layers, so the decoder loads all of it."""
    if not _has_layers(header := _open(source).header):
        return 0
    with _reporting_damage():
        excess = max(size for _, size in _chunk_table(source, header)) - READER_RESERVE
    return max(0, excess + excess // 4)  # such large blocks leave gaps in the heap


def blank(source: Source, reading: Reading) -> Cloud:
    """The cloud that `chunks` gives, with no points."""
    return _blank(source, reading)[0]


def _blank(source: Source, reading: Reading) -> tuple[Cloud, Layers | None]:
    header = _open(source).header
    points = header.point_count
    with _reporting_damage():
        dtype = header.point_format.dtype()
        system = crs.from_records(crs.records_of(header))
        fields = LasFields(np.empty(0, dtype), header)
    features = (*XYZ, *(name for name in ("intensity", *COLOUR) if name in fields))
    if header.are_points_compressed and not points:
        start = header.offset_to_point_data
        if int.from_bytes(source.read_at(start, 8), "little", signed=True) - start > 8 + dtype.itemsize:
            raise overlong(0, "compressed points")
    layers = None
    if reading.needed and _has_layers(header):
        # If a field is missing, the error that follows must list them all.
        with contextlib.suppress(DataError):
            layers = layers_with(
                header.point_format, reading.needed(Cloud(fields, default_features=features))
            )
            fields = fields.only(layers)
            features = tuple(name for name in features if name in fields)
    return Cloud(fields, default_features=features, crs=system, header=header, sensors=UNKNOWN_SENSOR), layers


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    cloud, layers = _blank(source, reading)
    header, points = cloud.header, cloud.header.point_count
    if header.are_points_compressed and points:
        blocks = _decompress(source, header, rows, layers)
    else:
        blocks = read_records(source, header.offset_to_point_data, header.point_format.dtype(), points, rows)
    for records in blocks:
        yield with_records(cloud, records)


def _decompress(
    source: Source, header: Any, rows: int | None, layers: Layers | None
) -> Iterator[NDArray[Any]]:
    import lazrs

    points, dtype = header.point_count, header.point_format.dtype()
    with _reporting_damage():
        largest = max(count for count, _ in _chunk_table(source, header))
        source.file.seek(header.offset_to_point_data)
        # The parallel decoder unpacks whole chunks, and a file may be a single one. After a fork it
        # would wait for its parent's threads.
        small = min(_USUAL_CHUNK, READER_RESERVE // (_PARALLEL_COPIES * dtype.itemsize))
        serial = (rows is not None and largest > max(rows, small)) or is_forked()
        kind = lazrs.LasZipDecompressor if serial else lazrs.ParLasZipDecompressor
        decoder = kind(source.file, _laszip_record(header), layers and layers.selection.to_lazrs())
    kept = layers.dtype if layers else dtype
    for start in range(0, points, rows or points):
        count = min(rows or points, points - start)
        require_room(count * kept.itemsize)
        records = np.empty((count, kept.itemsize), np.uint8)
        with _reporting_damage():
            _decode_into(records, decoder, dtype.itemsize)
        yield records.reshape(-1).view(kept)


def _decode_into(records: NDArray[np.uint8], decoder: Any, record_bytes: int) -> None:
    """Each row of `records` gets as much of a record as it has room for."""
    kept = records.shape[1]
    whole = (
        None if kept == record_bytes else np.empty((min(len(records), _BLOCK_ROWS), record_bytes), np.uint8)
    )
    for start in range(0, len(records), _BLOCK_ROWS):
        block = records[start : start + _BLOCK_ROWS]
        decoded = block if whole is None else whole[: len(block)]
        decoder.decompress_many(decoded.reshape(-1).data)
        if whole is not None:
            block.view(f"V{kept}")[:] = decoded[:, :kept].view(f"V{kept}")


def _laszip_record(header: Any) -> bytes:
    record = header.vlrs.get("LasZipVlr")[0].record_data
    if record.startswith(_UNCHUNKED):
        raise DataError(
            "was compressed without chunks, as LASzip 1.x did, which cannot be read here; "
            "convert it with laszip -i OLD.laz -o NEW.laz, or with pdal translate"
        )
    return record


def _chunk_table(source: Source, header: Any) -> list[tuple[int, int]]:
    """Each LAZ chunk's points and bytes, checked against the header's point count."""
    import lazrs

    settings = lazrs.LazVlr(_laszip_record(header))
    points, start = header.point_count, header.offset_to_point_data
    table = int.from_bytes(source.read_at(start, 8), "little", signed=True)
    if table == -1:  # written to a stream, with the table's place at the very end
        table = int.from_bytes(source.read_at(source.size - 8, 8), "little", signed=True)
    if not start + 8 <= table <= source.size - 8:
        about = points * (source.size - start) // (table - start) if table > source.size else points
        raise DataError(
            f"the header promises {points:,} points but the file holds about {about:,} and no chunk "
            "table: it is truncated; copy or export it again"
        )
    if int.from_bytes(source.read_at(table + 4, 4), "little") > table - start:
        raise DataError("is damaged (its chunk table is too long); copy or export it again")
    source.file.seek(start)
    try:
        entries = lazrs.read_chunk_table(source.file, settings)
    except lazrs.LazrsError:
        raise DataError(
            f"the header promises {points:,} points but their chunk table is truncated; copy it again"
        ) from None
    most = sum(rows for rows, _ in entries)
    if points > most or sum(size for _, size in entries) > table - start:
        raise truncated(points, min(most, points - 1), "points")
    if points <= most - (1 if settings.chunk_size() == _VARIABLE else settings.chunk_size() + 1):
        raise overlong(points, "more compressed chunks")
    return entries
