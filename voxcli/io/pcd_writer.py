"""Writing binary PCD."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.io.colour import channels, eight_bit, white
from voxcli.io.formats import Chunks
from voxcli.io.pcd import SHIFTS
from voxcli.io.writing import first, one_word, ordered, write_records
from voxcli.meanings import COLOUR, NORMAL, find


def write(file: BinaryIO, count: int, chunks: Chunks) -> list[str]:
    empty = first(chunks)
    full = white(chunks()) if channels(empty) else 255
    columns = _columns(empty, full)
    runs = _runs(columns)
    header: dict[str, list[Any]] = {
        "VERSION": [0.7],
        "FIELDS": [run[0].removesuffix("_0") if len(run) > 1 else run[0] for run in runs],
        "SIZE": [columns[run[0]].itemsize for run in runs],
        "TYPE": [columns[run[0]].dtype.kind.upper() for run in runs],
        "COUNT": [len(run) for run in runs],
        "WIDTH": [count],
        "HEIGHT": [1],
        "VIEWPOINT": [0, 0, 0, 1, 0, 0, 0],
        "POINTS": [count],
        "DATA": ["binary"],
    }
    lines = [f"{key} {' '.join(map(str, words))}\n" for key, words in header.items()]
    file.write("".join(["# .PCD v0.7 - Point Cloud Data file format\n", *lines]).encode())
    for chunk in chunks():
        write_records(file, _columns(chunk, full))
    return ["16-bit colour is reduced to the 8 bits that PCD holds"] if full > 255 else []


def _runs(columns: dict[str, NDArray[Any]]) -> list[list[str]]:
    """The names by field: histogram_0, histogram_1 and so on are one field with a COUNT again."""
    runs: list[list[str]] = []
    for name, values in columns.items():
        run = runs[-1] if runs else [name]
        stem = run[0].removesuffix("_0")
        if stem not in columns and name == f"{stem}_{len(run)}" and values.dtype == columns[run[0]].dtype:
            run.append(name)
        else:
            runs.append([name])
    return runs


def _columns(cloud: Cloud, full: int) -> dict[str, NDArray[Any]]:
    fields = eight_bit({name: cloud[name] for name in ordered(cloud)}, full)
    renamed = dict(zip(find(fields, NORMAL), ("normal_x", "normal_y", "normal_z"), strict=False))
    if channels(cloud):
        alpha = "alpha" in fields and fields["alpha"].dtype == np.uint8
        packed = np.zeros(len(cloud), np.uint32)
        for name in (*COLOUR, "alpha") if alpha else COLOUR:
            packed |= (fields[name] if name == "red" else fields.pop(name)).astype(np.uint32) << SHIFTS[name]
        fields["red"], renamed["red"] = (packed, "rgba") if alpha else (packed.view(np.float32), "rgb")
    arrays = [values.astype("f4") if values.dtype == "f2" else values for values in fields.values()]
    return dict(zip(one_word([renamed.get(name, name) for name in fields]), arrays, strict=True))
