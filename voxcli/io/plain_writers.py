"""Writing the formats that are plain tables: BIN, CSV and NPY."""

from __future__ import annotations

import csv
import io
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, default_names
from voxcli.errors import DataError
from voxcli.io.formats import Chunks
from voxcli.io.writing import first, ordered, record_type, write_records
from voxcli.support.casting import Float32Loss
from voxcli.warning import OutputWarning, Warnings

_TEXT_VALUES = 50_000  # as strings, each takes some 200 bytes


def write_bin(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    empty = first(chunks)
    names = ordered(empty)
    losses = {name: Float32Loss(name) for name in names if not np.can_cast(empty[name].dtype, np.float32)}
    for chunk in chunks():
        for name, loss in losses.items():
            loss.add(chunk[name])
        file.write(chunk.table(names, "<f4").tobytes())
    for name, loss in losses.items():
        if loss.noticeable:
            raise DataError(
                f".bin holds only float32, in which {name} would move by up to {loss.moved:.3g}; "
                "write .ply, .las or .npy"
            )
    return () if names == [*XYZ, "intensity"] else _names_lost(".bin", names)


def _names_lost(kind: str, names: list[str]) -> Warnings:
    fix = f"read it with --columns {','.join(names)}"
    return (OutputWarning("no-field-names", f"{kind} holds no field names", fix),)


def write_csv(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    names = ordered(first(chunks))
    header = io.StringIO()
    # A spreadsheet would run a name that starts like a formula.
    tidy = (" ".join(name.split()) for name in names)
    safe = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in tidy]
    csv.writer(header, lineterminator="\n").writerow(safe)
    file.write(header.getvalue().encode())
    for chunk in chunks():
        for part in chunk.parts(max(1, _TEXT_VALUES // len(names))):
            columns = [_digits(part.fields[name]) for name in names]
            file.write("".join(f"{','.join(row)}\n" for row in zip(*columns, strict=True)).encode())
    return ()


def _digits(values: NDArray[Any]) -> list[str]:
    """Each value as the shortest text that reads back exactly. float16 is widened, as readers will do."""
    return (values.astype(np.float64) if values.dtype == np.float16 else values).astype(str).tolist()


class _Escaped(str):
    """A name in an `.npy` header, which is a Python literal in Latin-1. Readers undo the escapes."""

    def __repr__(self) -> str:
        return ascii(str(self))


def write_npy(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    """A plain table if all fields are floats of one type, and records with named fields otherwise."""
    empty = first(chunks)
    names = ordered(empty)
    records = record_type({name: empty[name] for name in names})
    plain = all(records[name] == records["x"] and records[name].kind == "f" for name in names)
    dtype, shape = (records["x"], (count, len(names))) if plain else (records, (count,))
    header: dict[str, Any] = {
        "descr": np.lib.format.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": shape,
    }
    if not plain:
        header["descr"] = [(_Escaped(name), dtype[name].str) for name in names]
    np.lib.format.write_array_header_2_0(file, header)
    for chunk in chunks():
        write_records(file, {name: chunk[name] for name in names})
    if plain and tuple(names) != default_names(len(names)):
        return _names_lost("a plain .npy table", names)
    return ()
