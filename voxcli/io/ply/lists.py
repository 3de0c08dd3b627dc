"""The binary rows of an element that has list properties, and whose rows can therefore differ in length."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.io.names import native
from voxcli.io.source import Source
from voxcli.support.arrays import runs_of

if TYPE_CHECKING:
    from voxcli.io.ply.reader import Element

_BLOCK_BYTES = 1 << 19
_UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}  # so that a negative length is too long


class Column(NamedTuple):
    """One property of some rows."""

    raw: bytes
    dtype: np.dtype[Any]
    places: NDArray[np.int64]  # of its value in each row, or of its list's first item
    sizes: NDArray[Any] | Any = None  # of its lists

    def values(self) -> NDArray[Any]:
        """For lists, all their items."""
        width, places, size = self.dtype.itemsize, self.places, 1
        if self.sizes is not None and (self.sizes != (size := int(self.sizes[0]))).any():
            places, size = np.repeat(places, self.sizes) + width * runs_of(0 * places, self.sizes), 1
        if not size:
            return native(np.empty(0, self.dtype))
        at_every_byte = np.ndarray(
            len(self.raw) + 1 - width * size, f"V{width * size}", self.raw, strides=(1,)
        )
        return native(at_every_byte[places].view(self.dtype))


class RowBlock(NamedTuple):
    columns: list[Column]  # one for each property
    size: int  # in bytes


def row_blocks(source: Source, offset: int, element: Element, most: int | None = None) -> Iterator[RowBlock]:
    """Of at most so many rows each."""
    done, wanted = 0, _BLOCK_BYTES
    while done < element.rows:
        raw, rows = source.read_at(offset, wanted), min(most or element.rows, element.rows - done)
        if len(first := _walk(raw, element, 1)) == 1:  # not even one row is whole
            if len(raw) < wanted:
                raise element.too_short(done)
            wanted *= 4
            continue
        # In most meshes all rows are like the first.
        rows_alike, size = min(rows, len(raw) // first[1]), first[1]
        starts = np.arange(rows_alike + 1) * size
        if (columns := _columns(raw, element, starts[:-1], are_alike=True)) is None:
            starts = np.array(_walk(raw, element, rows))
            columns = _columns(raw, element, starts[:-1], are_alike=False)
        yield RowBlock(columns or [], int(starts[-1]))
        offset, done, wanted = offset + int(starts[-1]), done + len(starts) - 1, _BLOCK_BYTES


def _walk(raw: bytes, element: Element, most: int) -> list[int]:
    """Where the whole rows start, and where the last ends."""
    lists, fixed = [], 0
    for one in element.properties:
        if one.length is None:
            fixed += one.dtype.itemsize
        else:
            code = struct.Struct((">" if one.length.str[0] == ">" else "<") + _UNSIGNED[one.length.itemsize])
            lists.append((fixed, code.unpack_from, fixed + code.size, one.dtype.itemsize))
            fixed = 0
    starts, end = [0], 0
    with contextlib.suppress(struct.error, OverflowError):  # past the last byte
        for _ in range(most):
            for before, length_at, to_items, width in lists:
                end += to_items + width * length_at(raw, end + before)[0]
            if (end := end + fixed) > len(raw):
                break
            starts.append(end)
    return starts


def _columns(raw: bytes, element: Element, places: NDArray[np.int64], are_alike: bool) -> list[Column] | None:
    """Of the rows that start at these places. None if they were wrongly taken to be alike."""
    columns = []
    for one in element.properties:
        sizes: Any = None
        if one.length is not None:
            sizes = Column(raw, np.dtype(one.length.str.replace("i", "u")), places).values().astype(np.int64)
            if are_alike and (sizes != sizes[0]).any():
                return None
            places = places + one.length.itemsize
        columns.append(Column(raw, one.dtype, places, sizes))
        places = places + one.dtype.itemsize * (1 if sizes is None else sizes)
    return columns
