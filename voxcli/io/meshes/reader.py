"""The formats that are mostly meshes. A PLY's faces are read with its vertices, in `io/ply/`."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from voxcli.cloud import Cloud
from voxcli.io.formats import input_format
from voxcli.io.reading import Reading
from voxcli.io.source import Source, require_room

_READERS = {"obj": "obj:read", "off": "off:read", "stl": "scenes:read_stl"}
_GROWTH = 6  # from a file's bytes to those that reading it takes


def count(source: Source, reading: Reading) -> int:
    return source.size // 24


def widths(source: Source, reading: Reading) -> list[int]:
    return [8] * 9


def may_have_faces(source: Source, reading: Reading) -> bool:
    return True


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    require_room(_GROWTH * source.size)
    module, function = _READERS.get(input_format(source.name, reading.format).name, "scenes:read_gltf").split(
        ":"
    )
    yield getattr(importlib.import_module(f"voxcli.io.meshes.{module}"), function)(source, reading.faces)
