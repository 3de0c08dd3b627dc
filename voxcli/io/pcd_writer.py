"""Writing binary PCD."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.io.colour import channels, eight_bit, white
from voxcli.io.formats import Chunks
from voxcli.io.pcd import SHIFTS
from voxcli.io.writing import first, one_word, ordered, write_records
from voxcli.support.meanings import COLOUR, NORMAL, find


def write(file: BinaryIO, count: int, chunks: Chunks) -> list[str]:
    empty = first(chunks)
    full = white(chunks()) if channels(empty) else 255
    warnings = ["16-bit colour is reduced to the 8 bits that PCD holds"] if full > 255 else []
    single = list(find(empty.names, NORMAL))
    if not empty.precise or _float32_suffices(chunks):
        single += XYZ
    else:
        warnings.append(
            "float32 would move the points, so x, y and z keep their type, which PCL's point types and "
            "Open3D's read_point_cloud misread; write .ply or .las for those"
        )
    columns = _columns(empty, full, single)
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
        write_records(file, _columns(chunk, full, single))
    return warnings


def _float32_suffices(chunks: Chunks) -> bool:
    """Whether no coordinate moves by over 0.05 mm, nor (it may be in degrees) a millionth of its span."""
    moved, low, high = np.zeros(3), np.full(3, np.inf), np.full(3, -np.inf)
    with np.errstate(all="ignore"):
        for chunk in chunks():
            for axis, values in enumerate(chunk[name].astype(np.float64) for name in XYZ):
                values = values[np.isfinite(values)]
                moved[axis] = np.abs(values.astype(np.float32) - values).max(initial=moved[axis])
                low[axis], high[axis] = values.min(initial=low[axis]), values.max(initial=high[axis])
    spans = np.maximum(high - low, 0)
    return bool((moved <= np.minimum(5e-5, 1e-6 * np.array([*[spans[:2].max()] * 2, spans.max()]))).all())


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


def _columns(cloud: Cloud, full: int, single: list[str]) -> dict[str, NDArray[Any]]:
    """The fields in `single` become float32, the one type in which PCL and Open3D take them."""
    fields = eight_bit({name: cloud[name] for name in ordered(cloud)}, full)
    fields.update({name: fields[name].astype(np.float32, copy=False) for name in single})
    renamed = dict(zip(find(fields, NORMAL), ("normal_x", "normal_y", "normal_z"), strict=False))
    if channels(cloud):
        alpha = "alpha" in fields and fields["alpha"].dtype == np.uint8
        packed = np.zeros(len(cloud), np.uint32)
        for name in (*COLOUR, "alpha") if alpha else COLOUR:
            packed |= (fields[name] if name == "red" else fields.pop(name)).astype(np.uint32) << SHIFTS[name]
        fields["red"], renamed["red"] = (packed, "rgba") if alpha else (packed.view(np.float32), "rgb")
    arrays = [values.astype("f4") if values.dtype == "f2" else values for values in fields.values()]
    return dict(zip(one_word([renamed.get(name, name) for name in fields]), arrays, strict=True))
