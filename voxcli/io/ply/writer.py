"""Writing binary PLY."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.io.colour import Depth, channels, depth
from voxcli.io.formats import Chunks
from voxcli.io.ply.splats import are_splats
from voxcli.io.source import NO_SENSOR_MARK
from voxcli.io.writing import first, one_word, ordered, write_records
from voxcli.support.casting import holds
from voxcli.support.meanings import NORMAL, find
from voxcli.warning import Warnings

_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_TYPES |= {"f4": "float", "f8": "double"}


def write(file: BinaryIO, count: int, chunks: Chunks) -> Warnings:
    empty = first(chunks)
    if are_splats(empty.names) and all(empty[name].dtype.kind == "f" for name in channels(empty)):
        colour = Depth({}, np.uint8, ())  # they keep the colours from 0 to 1 that they are read with
    else:
        colour = depth(chunks, np.uint8, "PLY", alpha=True)
    renamed = dict(zip(find(empty.names, NORMAL), NORMAL, strict=False))
    types = {}
    for name, values in empty.fields.items():
        if values.dtype.str[1:] in _TYPES or name in colour.whites:
            continue
        types[name] = "f4" if values.itemsize < 4 else "f8"
        if values.dtype.kind in "iu" and all(holds("i4", chunk[name]) for chunk in chunks()):
            types[name] = "i4"
        elif not all(holds(types[name], chunk[name]) for chunk in chunks()):
            raise DataError(f"PLY has no {values.dtype}, and a double would round {name}; write .pcd or .las")

    def columns(cloud: Cloud) -> dict[str, NDArray[Any]]:
        converted = cloud.with_fields({name: cloud[name].astype(types[name]) for name in types})
        fields = colour.convert({name: converted[name] for name in ordered(cloud)})
        return dict(zip(one_word([renamed.get(name, name) for name in fields]), fields.values(), strict=True))

    comments = [] if empty.sensors.is_origin else [f"comment {NO_SENSOR_MARK}"]
    lines = ["ply", "format binary_little_endian 1.0", *comments, f"element vertex {count}"]
    lines += [f"property {_TYPES[v.dtype.str[1:]]} {name}" for name, v in columns(empty).items()]
    file.write("\n".join([*lines, "end_header\n"]).encode())
    for chunk in chunks():
        write_records(file, columns(chunk))
    return colour.warnings
