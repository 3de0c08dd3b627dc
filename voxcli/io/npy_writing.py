"""The bytes of a `.npy`, as a file of its own or inside an `.npz`, with no copy of the array."""

from __future__ import annotations

import functools
import io
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Pieces(NamedTuple):
    """An array too large for memory: its values in C order, a piece at a time."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # of Python integers, which the header spells out
    pieces: Iterable[NDArray[Any]]


def write_array(file: IO[bytes], array: NDArray[Any] | Pieces) -> None:
    file.writelines(npy_bytes(array))


@functools.lru_cache(maxsize=16)
def _npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    layout = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), layout)
    return header.getvalue()


def npy_bytes(array: NDArray[Any] | Pieces) -> Iterator[memoryview]:
    yield memoryview(_npy_header(array.dtype.str, array.shape))
    for piece in array.pieces if isinstance(array, Pieces) else [array]:
        yield np.ascontiguousarray(piece).reshape(-1).view(np.uint8).data
