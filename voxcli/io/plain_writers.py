"""Writing the formats that are plain tables: BIN, CSV and NPY."""

from __future__ import annotations

import csv
import io
from typing import BinaryIO

import numpy as np

from voxcli.cloud import XYZ, default_names
from voxcli.io.formats import Chunks
from voxcli.io.writing import first, ordered, record_type, write_records

_NOTICEABLE = 1e-3


def write_bin(file: BinaryIO, count: int, chunks: Chunks) -> list[str]:
    names = ordered(first(chunks))
    moved = dict.fromkeys(names, 0.0)
    for chunk in chunks():
        table = chunk.table(names, "<f4")
        for name, column in zip(names, table.T, strict=True):
            if not np.can_cast((values := chunk[name]).dtype, np.float32):
                with np.errstate(invalid="ignore"):
                    moved[name] = np.fmax.reduce(np.abs(column - values), initial=moved[name])
        file.write(table.tobytes())
    warnings = [
        f"float32 lacks the precision for {name}, which moves by up to {error:.3g}; write .ply or .las"
        for name, error in moved.items()
        if error > _NOTICEABLE
    ]
    if names != [*XYZ, "intensity"]:
        warnings.append(f".bin holds no field names; read it with --columns {','.join(names)}")
    return warnings


def write_csv(file: BinaryIO, count: int, chunks: Chunks) -> list[str]:
    names = ordered(first(chunks))
    header = io.StringIO()
    # A spreadsheet would run a name that starts like a formula.
    safe = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else " ".join(name.split()) for name in names]
    csv.writer(header, lineterminator="\n").writerow(safe)
    file.write(header.getvalue().encode())
    for chunk in chunks():
        columns = [chunk[name].astype(str).tolist() for name in names]  # the shortest text that reads back
        file.write("".join(f"{','.join(row)}\n" for row in zip(*columns, strict=True)).encode())
    return []


def write_npy(file: BinaryIO, count: int, chunks: Chunks) -> list[str]:
    """A plain table if all fields are floats of one type, and records with named fields otherwise."""
    empty = first(chunks)
    names = ordered(empty)
    records = record_type({name: empty[name] for name in names})
    plain = all(records[name] == records["x"] and records[name].kind == "f" for name in names)
    dtype, shape = (records["x"], (count, len(names))) if plain else (records, (count,))
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    if not plain:  # the header has no room for other letters
        header["descr"] = [
            (name.encode("ascii", "backslashreplace").decode(), dtype[name].str) for name in names
        ]
    np.lib.format.write_array_header_2_0(file, header)
    for chunk in chunks():
        write_records(file, {name: chunk[name] for name in names})
    if plain and tuple(names) != default_names(len(names)):
        return [f"a plain .npy table holds no field names; read it with --columns {','.join(names)}"]
    return []
