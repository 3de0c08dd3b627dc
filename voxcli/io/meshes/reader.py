"""The formats that are mostly meshes. A PLY's faces are read with its vertices, in `io/ply/`."""

from __future__ import annotations

from collections.abc import Iterator

from voxcli.cloud import Cloud
from voxcli.io.formats import input_format
from voxcli.io.reading import Reading
from voxcli.io.source import Source, require_room

_GROWTH = 6  # from a file's bytes to those that reading it takes


def count(source: Source, reading: Reading) -> int:
    return source.size // 24


def widths(source: Source, reading: Reading) -> list[int]:
    return [8] * 9


def may_have_faces(source: Source, reading: Reading) -> bool:
    return True


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    require_room(_GROWTH * source.size)
    kind = input_format(source.name, reading.format).name
    if kind == "obj":
        from voxcli.io.meshes.obj import read
    elif kind == "off":
        from voxcli.io.meshes.off import read
    elif kind == "stl":
        from voxcli.io.meshes.scenes import read_stl as read
    else:
        from voxcli.io.meshes.scenes import read_gltf as read
    yield read(source, reading.faces)
