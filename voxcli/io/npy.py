"""NumPy's `.npy`: an `[N, >=3]` table, or records with named fields."""

from __future__ import annotations

import math
import tokenize
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud, Columns
from voxcli.errors import DataError
from voxcli.io.names import MAX_FIELDS, column_names, field_names, native, spread
from voxcli.io.reading import Reading
from voxcli.io.source import CannotStream, Source, left_out, overlong, read_records, truncated

# Of an organised cloud.
USUAL_COLUMNS, _TOO_MANY_COLUMNS = 7, 16


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: np.dtype[Any]

    @property
    def points(self) -> int:
        """The number of points, which is H x W for an organised `[H, W, C]` table."""
        return math.prod(self.shape if self.dtype.names or len(self.shape) < 2 else self.shape[:-1])

    @property
    def widths(self) -> list[int]:
        """The bytes of each of a point's values."""
        row = self.shape[-1:] if len(self.shape) > 1 else ()
        fields = [(self.dtype[name].base, self.dtype[name].shape) for name in self.dtype.names or ()]
        return [
            dtype.itemsize
            for dtype, shape in fields or [(self.dtype, row)]
            for _ in range(min(math.prod(shape), MAX_FIELDS))
        ]

    def check_size(self, size: int) -> None:
        needed = math.prod(self.shape) * self.dtype.itemsize
        if size < needed:
            raise truncated(self.points, self.points * size // needed)
        if size - needed >= max(1, sum(self.widths)):
            raise overlong(self.points, f"{size - needed:,} more bytes")


def read_header(file: IO[bytes]) -> NpyHeader:
    try:
        version = np.lib.format.read_magic(file)
        read = (
            np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        )
        header = NpyHeader(*read(file, max_header_size=64 * MAX_FIELDS))
        # Version 3 is version 2 in UTF-8, and NumPy has no public reader of its header.
        if version == (3, 0) and header.dtype.names:
            header.dtype.names = tuple(name.encode("latin-1").decode() for name in header.dtype.names)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise DataError(f"is not a NumPy array, or is truncated ({str(error)[:80]}); save it again") from None
    if header.dtype.hasobject or not header.dtype.itemsize or min(header.shape, default=0) < 0:
        raise DataError("holds pickled objects or nothing readable; save a plain array of numbers")
    return header


def count(source: Source, reading: Reading) -> int:
    return min(read_header(source.file).points, source.size // 3)


def widths(source: Source, reading: Reading) -> list[int]:
    return read_header(source.file).widths


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    header = read_header(source.file)
    offset, (shape, by_column, dtype) = source.file.tell(), header
    header.check_size(source.size - offset)
    if not dtype.names:
        _table_names(shape, dtype, reading)
    if by_column and len(shape) > 1:
        if rows is not None:
            raise CannotStream("is stored column by column and cannot be streamed", "save it in C order")
        values = next(read_records(source, offset, dtype, math.prod(shape), None))
        yield array_cloud(np.ascontiguousarray(values.reshape(shape, order="F")), reading)
        return
    row = dtype if dtype.names else np.dtype((dtype, shape[-1:]))
    for array in read_records(source, offset, row, header.points, rows):
        yield array_cloud(array, reading, checked=True)


def has_a_grids_shape(shape: tuple[int, ...]) -> bool:
    """Whether the last of three axes is too long for the columns of an `[H, W, C]` cloud."""
    *others, last = shape
    return last >= _TOO_MANY_COLUMNS or (last > USUAL_COLUMNS and max(others) < 4 * last)


def _looks_like_a_grid(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    """By its header. A cloud with many columns is a lidar's, which has floats and is wider than high."""
    is_like_a_lidars = dtype.kind == "f" and shape[0] != shape[1]
    return has_a_grids_shape(shape) or (shape[-1] > USUAL_COLUMNS and not is_like_a_lidars)


def _table_names(shape: tuple[int, ...], dtype: np.dtype[Any], reading: Reading) -> tuple[str, ...]:
    if len(shape) not in (2, 3) or dtype.kind not in "fiu":
        if_a_grid = ", or if it is a dense grid, draw it with voxcli view" * (len(shape) > 2)
        raise DataError(f"holds shape {list(shape)} of {dtype}; save an [N, >=3] array of numbers{if_a_grid}")
    if reading.column_names is None and len(shape) == 2 and 3 <= shape[0] <= 16 and shape[1] > 512:
        raise DataError(f"holds shape {list(shape)}, with points as columns; transpose it, or give --columns")
    if reading.column_names is None and len(shape) == 3 and _looks_like_a_grid(shape, dtype):
        raise DataError(
            f"holds shape {list(shape)}, which looks like a dense grid and not like points; voxcli view "
            f"draws a grid. If it is a cloud, give --columns {shape[-1]}"
        )
    return _names(reading, shape[-1])


def _names(reading: Reading, width: int) -> tuple[str, ...]:
    fits = len(reading.table_columns or ()) == width
    return column_names(reading.column_names or (reading.table_columns if fits else None), width)


def array_cloud(array: NDArray[Any], reading: Reading, checked: bool = False) -> Cloud:
    if array.dtype.names:
        return named_cloud({name: array.reshape(-1)[name] for name in array.dtype.names})
    width = array.shape[-1] if array.ndim else 0
    names = _names(reading, width) if checked else _table_names(array.shape, array.dtype, reading)
    return Cloud(Columns(native(array).reshape(-1, width), names))


def named_cloud(arrays: Mapping[str, NDArray[Any]]) -> Cloud:
    """A cloud from equally long arrays, each of one or more columns."""
    numeric = {name: array for name, array in arrays.items() if array.dtype.kind in "fiub"}
    columns = [column for name, array in numeric.items() for column in spread(name, array)]
    names = field_names([name for name, _ in columns])
    others = [name for name in arrays if name not in numeric]
    notices = left_out(others, "the fields {} hold no numbers and are left out")
    return Cloud({name: values for name, (_, values) in zip(names, columns, strict=True)}, notices=notices)
