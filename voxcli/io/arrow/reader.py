"""Feather and Parquet through pyarrow: a column for each field, or a list or struct for several."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import mmap
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import ORIGIN, UNKNOWN_SENSOR, XYZ, Cloud, Crs
from voxcli.errors import DataError, install_hint
from voxcli.io.arrow.batches import batches_of
from voxcli.io.arrow.geometry import Geometry, crs_of, geometry_of, wkb_points
from voxcli.io.names import MAX_FIELDS, column_names, field_names, spread, too_many_fields
from voxcli.io.reading import Reading
from voxcli.io.source import (
    NO_SENSOR_MARK,
    CannotStream,
    Source,
    left_out,
    require_room,
    rounded_integers,
    truncated,
)
from voxcli.io.text.layout import with_axes
from voxcli.support.casting import holds
from voxcli.warning import DataWarning, Warnings

_BATCH_ROWS = 65_536
_BUFFER_BYTES = 1 << 16  # for each of Parquet's columns; without it a row group's column is read whole
_SMALL_BATCH_BYTES = 8 << 20
# pyarrow's allocator, and for each column a page and a dictionary, packed and unpacked.
_ALLOCATOR_BYTES, _COLUMN_BYTES = 16 << 20, 3 << 20
_ROW_NUMBERS = re.compile(r"__index_level_\d+__|__null_dask_index__")  # of pandas and of Dask
_FIX = "save it in batches or row groups of about 65,536 rows"


def load_pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise DataError(f"needs pyarrow, which did not load ({error}); {install_hint('arrow')}") from None
    return pyarrow


class _Parquet:
    def __init__(self, source: Source) -> None:
        from pyarrow import parquet

        self._file = parquet.ParquetFile(source.file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        self.schema, self.points = self._file.schema_arrow, self._file.metadata.num_rows
        self.geometry = geometry_of(self.schema, self._file.metadata.metadata, self._file.schema)

    def batches(self, rows: int | None) -> Iterator[Any]:
        return self._file.iter_batches(rows or 16 * _BATCH_ROWS, use_threads=rows is None)


class _Feather:
    """Reads Arrow's file or stream format, memory-mapped so that uncompressed batches need not fit in RAM."""

    def __init__(self, source: Source) -> None:
        arrow = load_pyarrow()
        self._map = mmap.mmap(source.file.fileno(), 0, access=mmap.ACCESS_READ)
        self._buffer, self._indexed = arrow.py_buffer(self._map), source.head.startswith(b"ARROW1")
        self.schema, self.points, self._most_compressed = self._reader().schema, 0, 0
        self.geometry = geometry_of(self.schema, self.schema.metadata)
        for rows, compressed in batches_of(arrow.ipc, self._buffer, self._indexed):
            self.points += rows
            self._most_compressed = max(self._most_compressed, rows * compressed)
            self._release()

    def _reader(self) -> Any:
        ipc = load_pyarrow().ipc
        return (ipc.open_file if self._indexed else ipc.open_stream)(self._buffer)

    def _stored(self) -> Iterator[Any]:
        reader = self._reader()
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._indexed else reader:
            yield batch
            self._release()

    def _release(self) -> None:
        """Drop the mapped pages, which would otherwise count as this process's memory."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)

    def batches(self, rows: int | None) -> Iterator[Any]:
        most = self._most_compressed
        if rows is not None and most > 4 * rows and most * sum(_widths(self.schema)) > _SMALL_BATCH_BYTES:
            raise CannotStream(f"is compressed in batches of {most:,} rows", _FIX)
        for batch in self._stored():
            for start in range(0, len(batch), rows or len(batch) or 1):
                yield batch.slice(start, rows)
                self._release()


@contextlib.contextmanager
def _open(source: Source) -> Iterator[_Parquet | _Feather]:
    arrow = load_pyarrow()
    if source.head.startswith(b"FEA1"):
        raise DataError("is Feather version 1, which is obsolete; save it again with a current pyarrow")
    if not source.head.startswith((b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")):
        raise DataError("does not start as Feather or Parquet does; check it, or give --format")
    try:
        yield _Parquet(source) if source.head.startswith(b"PAR1") else _Feather(source)
    except (arrow.ArrowException, OSError, UnicodeError, EOFError, struct.error) as error:
        cause = " ".join(str(error).split())[:120]
        raise DataError(f"is truncated or damaged ({cause}); copy or save it again") from None


def count(source: Source, reading: Reading) -> int:
    with _open(source) as table:
        return max(0, int(table.points))


def widths(source: Source, reading: Reading) -> list[int]:
    with _open(source) as table:
        return _field_widths(table)


def buffers(source: Source, reading: Reading) -> int:
    with _open(source) as table:
        fields, points = _field_widths(table), max(0, int(table.points))
    return _ALLOCATOR_BYTES + min(_COLUMN_BYTES * len(fields), 2 * points * sum(fields))


def _field_widths(table: _Parquet | _Feather) -> list[int]:
    return _widths(table.schema) + _geometry_widths(table)


def _is_binary(stored: Any) -> bool:
    return "binary" in str(getattr(stored, "storage_type", stored)).partition("<")[0]


def _geometry_widths(table: _Parquet | _Feather) -> list[int]:
    return [8] * 3 * any(one.name == table.geometry.column and _is_binary(one.type) for one in table.schema)


def _widths(fields: Any) -> list[int]:
    types, found = load_pyarrow().types, list[int]()
    for stored in (field.type for field in fields):
        if types.is_struct(stored):
            found += _widths(stored)
        elif hasattr(stored, "value_field"):
            found += (_widths([stored.value_field]) * min(getattr(stored, "list_size", 3), MAX_FIELDS))[
                :MAX_FIELDS
            ]
        elif (dtype := _numpy_type(stored)) is not None:
            found.append(dtype.itemsize)
    return found


def _numpy_type(stored: Any) -> np.dtype[Any] | None:
    """The NumPy type for an Arrow type, or None if it is not numeric.

    Times become the integers that Arrow stores, in the column's own unit.
    """
    types = load_pyarrow().types
    if types.is_boolean(stored):
        return np.dtype(np.uint8)
    if types.is_decimal(stored):
        return np.dtype(np.float64)
    if types.is_floating(stored):
        return np.dtype(f"f{stored.bit_width // 8}")
    if types.is_integer(stored) or (types.is_temporal(stored) and not types.is_interval(stored)):
        return np.dtype(f"{'u' if types.is_unsigned_integer(stored) else 'i'}{stored.bit_width // 8}")
    return None


class _Column(NamedTuple):
    name: str
    values: NDArray[Any] | None  # a row per point; None for non-numeric or variable-length columns
    missing: NDArray[np.bool_] | None = None
    wkb: bool = False  # its values are points from well-known binary


def _columns(name: str, array: Any) -> Iterator[_Column]:
    types = load_pyarrow().types
    array = getattr(array, "storage", array)  # unwrap an extension type, such as a tensor or GeoArrow's point
    if types.is_dictionary(array.type) and _numpy_type(array.type.value_type) is not None:
        array = array.dictionary_decode()
    if types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _columns(f"{name}.{field.name}", child)
    elif hasattr(array.type, "value_field") and not types.is_map(array.type):
        yield _list_column(name, array)
    elif (dtype := _numpy_type(array.type)) is None:
        yield _Column(name, None)
    else:
        yield _Column(name, _values(array, dtype), _missing(array))


def _wkb_column(name: str, array: Any) -> _Column:
    array = getattr(array, "storage", array).cast("large_binary")
    missing = _missing(array)
    points = wkb_points(array, np.ones(len(array), bool) if missing is None else ~missing)
    return _Column(name, points if len(array) else np.empty((0, 3)), missing, wkb=True)


def _bits(buffer: Any, array: Any) -> NDArray[np.uint8]:
    start, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(buffer, np.uint8)[start : start + len(array) // 8 + 2]
    return np.unpackbits(packed, bitorder="little")[skipped : skipped + len(array)]


def _missing(array: Any) -> NDArray[np.bool_] | None:
    return _bits(array.buffers()[0], array) == 0 if array.null_count else None


def _values(array: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Copy a numeric Arrow array into NumPy, directly from its buffer.

    pyarrow's own conversion imports pandas, and rounds integer columns that have nulls.
    """
    types = load_pyarrow().types
    if not len(array):
        return np.empty(0, dtype)
    if types.is_boolean(array.type):
        return _bits(array.buffers()[1], array)
    if types.is_decimal(array.type):
        array = array.cast("string").cast("float64")  # the direct cast misses the nearest double
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize).copy()


def _list_column(name: str, array: Any) -> _Column:
    absent, length = _missing(array), getattr(array.type, "list_size", None)
    if length is None:
        lengths = _values(sizes := array.value_lengths(), np.dtype(f"i{sizes.type.bit_width // 8}"))
        lengths = lengths if absent is None else lengths[~absent]
        length = int(lengths[0]) if len(lengths) else 0
        if (lengths != length).any():
            return _Column(name, None)
    inner = list(_columns(name, array.flatten()))
    if len(inner) != 1 or inner[0].values is None or length > MAX_FIELDS:
        return _Column(name, None)
    _, flat, gaps, _ = inner[0]
    assert flat is not None
    shape = (len(array), length * int(np.prod(flat.shape[1:])))
    if absent is None:
        return _Column(name, flat.reshape(shape), None if gaps is None else gaps.reshape(shape))
    values, missing = np.zeros(shape, flat.dtype), np.ones(shape, bool)
    present = (len(array) - array.null_count, shape[1])
    values[~absent], missing[~absent] = (
        flat.reshape(present),
        False if gaps is None else gaps.reshape(present),
    )
    return _Column(name, values, missing)


@dataclasses.dataclass
class _Shape:
    """The properties of a column that are known only once all of its rows have been seen."""

    row: tuple[int, ...] | None  # the shape of one row; None if the column is left out
    has_gaps: bool = False
    fits_doubles: bool = True
    farthest: float = 0  # of the geometry's x and y

    def add(self, column: _Column, geometry: str | None) -> None:
        name, values, missing, _ = column
        if values is None or self.row is None:
            self.row = None
            return
        self.has_gaps |= missing is not None
        if geometry and name in (geometry, f"{geometry}.x", f"{geometry}.y"):
            flat = values if missing is None else values[~missing.reshape(len(values), -1).any(axis=1)]
            flat = np.abs(flat[:, :2] if flat.ndim > 1 else flat, dtype=np.float64)
            self.farthest = float(np.max(flat, initial=self.farthest, where=np.isfinite(flat)))
        self.fits_doubles &= holds(np.float64, values if missing is None else values[~missing])
        if self.row == (0,):  # lists that were all null so far
            self.row = values.shape[1:]
        elif values.shape[1:] != self.row and (missing is None or values.size):
            self.row = None

    def apply(self, column: _Column) -> NDArray[Any]:
        _, values, missing, _ = column
        assert values is not None and self.row is not None
        if self.has_gaps and values.dtype.kind != "f":
            values = values.astype(np.float64)
        if values.shape[1:] != self.row:
            return np.full((len(values), *self.row), np.nan, values.dtype)
        if missing is not None:
            values[missing] = np.nan
        return values


def _unpacked(table: _Parquet | _Feather, rows: int | None) -> Iterator[list[_Column]]:
    """Yield each batch as a list of NumPy columns. An empty table yields one empty batch."""

    def columns(arrays: Any) -> list[_Column]:
        return [
            one
            for name, array in zip(table.schema.names, arrays, strict=True)
            for one in (
                [_wkb_column(name, array)]
                if name == table.geometry.column and _is_binary(array.type)
                else _columns(name, array)
            )
        ]

    found = 0
    for batch in filter(len, table.batches(rows)):
        batch.validate(full=True)
        found += len(batch)
        yield columns(batch.columns)
    if found != table.points:
        raise truncated(table.points, found)
    if not found:
        yield columns(load_pyarrow().nulls(0, field.type) for field in table.schema)


def _survey(batches: Any, geometry: str | None) -> list[_Shape]:
    shapes: list[_Shape] = []
    for columns in batches:
        shapes = shapes or [_Shape(None if one.values is None else one.values.shape[1:]) for one in columns]
        for shape, column in zip(shapes, columns, strict=True):
            shape.add(column, geometry)
    return shapes


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    with _open(source) as table:
        if len(stored := _widths(table.schema)) > MAX_FIELDS:
            raise too_many_fields(len(stored))
        if rows is None:
            require_room(table.points * sum(stored + _geometry_widths(table)))
        whole = list(_unpacked(table, None)) if rows is None else []
        learnt = {} if reading.learnt is None else reading.learnt
        if source.name not in learnt:
            learnt[source.name] = _survey(whole or _unpacked(table, rows), table.geometry.column)
        crs, doubts = _system(table.geometry, learnt[source.name])
        metadata = table.schema.metadata or {}
        sensors, index = (
            UNKNOWN_SENSOR if NO_SENSOR_MARK.encode() in metadata else ORIGIN,
            _index_of(metadata),
        )
        for columns in whole or _unpacked(table, rows):
            cloud = _cloud(columns, learnt[source.name], reading)
            features = tuple(
                name for name in cloud.feature_names(None) if name in XYZ or name.lower() not in index
            )
            yield dataclasses.replace(
                cloud,
                default_features=features if index else None,
                crs=crs,
                sensors=sensors,
                notices=cloud.notices + doubts,
            )


def _index_of(metadata: dict[bytes, bytes]) -> set[str]:
    """The columns that pandas or Dask made of a table's index, in lower case. They are not features."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return {
            name.lower() for name in json.loads(metadata[b"pandas"])["index_columns"] if isinstance(name, str)
        }
    return set()


def _system(geometry: Geometry, shapes: list[_Shape]) -> tuple[Crs | None, Warnings]:
    """The table's coordinate reference system, or else a warning if it states one that cannot be used."""
    if geometry.system is None:
        return None, ()
    if (crs := crs_of(geometry.system)) is None:
        cause = "its coordinate system is not understood, and is left out"
        return None, (DataWarning("no-crs", cause, "save it with an EPSG code"),)
    # PDAL states WGS 84 for a cloud that has no system.
    if crs.unit == "degree" and (farthest := max((shape.farthest for shape in shapes), default=0)) > 360:
        cause = (
            f"its coordinates reach {farthest:,.0f} and cannot be in {crs.name} as it says, so that system "
            "is left out"
        )
        return None, (DataWarning("no-crs", cause, "save it with the true one"),)
    return crs, ()


def _cloud(columns: list[_Column], shapes: list[_Shape], reading: Reading) -> Cloud:
    fields, others, warnings = list[tuple[str, NDArray[Any]]](), [], []
    geometry = None
    for column, shape in zip(columns, shapes, strict=True):
        if _ROW_NUMBERS.fullmatch(column.name):
            continue
        geometry = (column, shape) if column.wkb else geometry
        if column.wkb or shape.row in (None, (0,)):
            others += [] if column.wkb and shape.row else [column.name]
            continue
        fields += spread(column.name, shape.apply(column))
        if shape.has_gaps and not shape.fits_doubles:
            warnings.append(rounded_integers(column.name, "has nulls among long integers", "fill them in"))
    try:
        names = _names([name for name, _ in fields], reading)
    except DataError:
        if geometry is None:
            raise
        fields = _geometry_fields(*geometry, fields)
        names = _names([name for name, _ in fields], reading)
    notices = (
        *warnings,
        *left_out(others, "the columns {} hold no numbers, or lists of any length, and are left out"),
    )
    return Cloud({name: values for name, (_, values) in zip(names, fields, strict=True)}, notices=notices)


def _geometry_fields(
    column: _Column, shape: _Shape, others: list[tuple[str, NDArray[Any]]]
) -> list[tuple[str, NDArray[Any]]]:
    """The fields of a table whose coordinates are in its geometry. A flat point's z is in another column."""
    if shape.row in (None, (0,)):
        raise DataError(
            f"its column {column.name} does not hold single points of one dimension in each row; "
            "save it with a point a row"
        )
    points = list(zip("xyzm", shape.apply(column).T.copy(), strict=False))
    taken = {name for name, _ in points}
    return points + [(f"{name}_" if name.lower() in taken else name, values) for name, values in others]


def _names(stored: list[str], reading: Reading) -> tuple[str, ...]:
    # A DataFrame that was made from an array has numbers for column names.
    numbered = any(stored == [f"{stem}{n}" for n in range(len(stored))] for stem in ("", "column_"))
    if isinstance(reading.column_names, tuple) or (stored and numbered):
        return column_names(reading.column_names, len(stored))
    for stem in ("geometry.", "point.", "points.", "xyz."):
        if "x" not in stored and {stem + axis for axis in XYZ} <= set(stored):
            stored = [name.removeprefix(stem) for name in stored]
    if "x" not in stored and stored[:4] == [f"points_{n}" for n in range(4)]:
        table = sum(name.startswith("points_") for name in stored)
        stored = [*column_names(None, table), *stored[table:]]
    return field_names(
        with_axes(stored), "name all its numeric columns with --columns, such as x,y,z,intensity"
    )
