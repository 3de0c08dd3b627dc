"""Writing binary PCD."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, UnknownSensors
from voxcli.io.colour import Depth, depth
from voxcli.io.formats import Chunks
from voxcli.io.pcd.reader import SHIFTS
from voxcli.io.source import NO_SENSOR_MARK
from voxcli.io.writing import first, one_word, ordered, write_records
from voxcli.support.casting import Float32Loss
from voxcli.support.meanings import COLOUR, NORMAL, PACKED_COLOURS, find
from voxcli.warning import OutputWarning, Warnings


def write(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    empty = first(chunks)
    colour = depth(chunks, np.uint8, "PCD", alpha=True)
    warnings = colour.warnings
    normal = find(empty.names, NORMAL)
    doubles = [name for name in normal if empty[name].dtype != np.float32]
    losses = {name: Float32Loss() for name in (*doubles, *(XYZ if empty.precise else ()))}
    for chunk in chunks() if losses else ():
        for name, loss in losses.items():
            loss.add(chunk[name])
    # Normals that are far from length 1 may be anything, and keep their type.
    single = [] if any(losses[name].moved > 1e-6 for name in doubles) else list(normal)
    if not empty.precise or _float32_suffices(*(losses[axis] for axis in XYZ)):
        single += XYZ
    else:
        cause = (
            "float32 would move the points, so x, y and z keep their type, which PCL's point types and "
            "Open3D's read_point_cloud misread"
        )
        fix = "write .ply or .las for those, or bring the points near the origin with --transform"
        warnings += (OutputWarning("double-coordinates", cause, fix),)

    columns = _columns(empty, colour, single)
    runs = _runs(columns)
    sensors = empty.sensors.for_all()
    (sensor,) = sensors.positions
    header: dict[str, list[Any]] = {
        "VERSION": [0.7],
        "FIELDS": [run[0].removesuffix("_0") if len(run) > 1 else run[0] for run in runs],
        "SIZE": [columns[run[0]].itemsize for run in runs],
        "TYPE": [columns[run[0]].dtype.kind.upper() for run in runs],
        "COUNT": [len(run) for run in runs],
        "WIDTH": [count],
        "HEIGHT": [1],
        "VIEWPOINT": [*(np.format_float_positional(one + 0.0, trim="-") for one in sensor), 1, 0, 0, 0],
        "POINTS": [count],
        "DATA": ["binary"],
    }
    lines = [f"{key} {' '.join(map(str, words))}\n" for key, words in header.items()]
    comments = [f"# {NO_SENSOR_MARK}\n"] if isinstance(sensors, UnknownSensors) else []
    file.write("".join(["# .PCD v0.7 - Point Cloud Data file format\n", *comments, *lines]).encode())
    for chunk in chunks():
        write_records(file, _columns(chunk, colour, single))
    return warnings


def _float32_suffices(x: Float32Loss, y: Float32Loss, z: Float32Loss) -> bool:
    """Whether float32 moves no coordinate by over a millimetre, or a 100,000th of the cloud's extent.

    The second limit matters for coordinates in degrees.
    """
    wide = max(x.span, y.span)
    return max(x.moved, y.moved) <= min(1e-3, 1e-5 * wide) and z.moved <= min(1e-3, 1e-5 * max(wide, z.span))


def _runs(columns: dict[str, NDArray[Any]]) -> list[list[str]]:
    """Group columns into PCD fields: histogram_0, histogram_1 and so on become one field with a COUNT."""
    runs: list[list[str]] = []
    for name, values in columns.items():
        run = runs[-1] if runs else [name]
        stem = run[0].removesuffix("_0")
        free = stem.strip("_") and stem not in columns
        if free and name == f"{stem}_{len(run)}" and values.dtype == columns[run[0]].dtype:
            run.append(name)
        else:
            runs.append([name])
    return runs


def _columns(cloud: Cloud, colour: Depth, single: list[str]) -> dict[str, NDArray[Any]]:
    """The columns as PCD stores them, with colour packed into one.

    The fields in `single` become float32, the only type in which PCL and Open3D read them.
    """
    fields = colour.convert({name: cloud[name] for name in ordered(cloud)})
    fields.update({name: fields[name].astype(np.float32, copy=False) for name in single})
    renamed = dict(zip(find(fields, NORMAL), ("normal_x", "normal_y", "normal_z"), strict=False))
    if colour.whites:
        alpha = len(colour.whites) == 4
        renamed.update({name: f"{name}_" for name in fields if name.lower() in PACKED_COLOURS})
        packed = np.zeros(len(cloud), np.uint32)
        for name in (*COLOUR, "alpha") if alpha else COLOUR:
            packed |= (fields[name] if name == "red" else fields.pop(name)).astype(np.uint32) << SHIFTS[name]
        fields["red"], renamed["red"] = (packed, "rgba") if alpha else (packed.view(np.float32), "rgb")
    arrays = [values.astype("f4") if values.dtype == "f2" else values for values in fields.values()]
    return dict(zip(one_word([renamed.get(name, name) for name in fields]), arrays, strict=True))
