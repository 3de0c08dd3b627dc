"""The files that a mesh names. None is opened unless it lies in the mesh's own folder, or below it."""

from __future__ import annotations

import contextlib
import json
import os
import re
import struct
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from voxcli.errors import DataError
from voxcli.io.formats import suffix_of

_LIBRARY = re.compile(rb"^[ \t]*mtllib[ \t]+([^\r\n]+)", re.MULTILINE)
_URI = re.compile(rb'"uri"\s*:\s*("(?!data:)[^"]*")')
_OBJ_HEAD_BYTES = 1 << 16


def beside(mesh: str, name: str) -> str | None:
    """The path of the file that `mesh` calls `name`, or None if it is missing or elsewhere.

    Where the mesh is a link, as in a download cache, the file may also be a link into its target's folder.
    """
    folder, name = os.path.dirname(os.path.abspath(mesh)), name.replace("\\", "/")
    path = os.path.normpath(os.path.join(folder, name))
    if not os.path.isfile(mesh) or "://" in name or "\0" in name or not _is_below(path, folder):
        return None
    homes = os.path.realpath(folder), os.path.dirname(os.path.realpath(mesh))
    return (
        path
        if any(_is_below(os.path.realpath(path), home) for home in homes) and os.path.isfile(path)
        else None
    )


def _is_below(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


def material_files(mesh: str, lines: Iterable[str]) -> dict[str, str | None]:
    """By their names, from the rest of each `mtllib` line. That is one name with spaces, or several."""
    found: dict[str, str | None] = {}
    for line in map(str.strip, lines):
        several = not _material_file(mesh, line) and all(
            name.lower().endswith(".mtl") for name in line.split()
        )
        found |= {name: _material_file(mesh, name) for name in (line.split() if several else [line])}
    return found


def _material_file(mesh: str, name: str) -> str | None:
    """Exporters also write it in quotes, in another letter case, or with its path on their own machine."""
    name = name.strip('"')
    last, own = re.split(r"[/\\]", name)[-1], os.path.splitext(os.path.basename(mesh))[0]
    # Listing the folder for each mesh would make a batch quadratic.
    guesses = (name, last, last.lower(), last.upper(), f"{own}.mtl", f"{own}.MTL")
    alike = (guess for guess in guesses if guess == name or guess.lower() == last.lower())
    return next(filter(None, (beside(mesh, guess) for guess in dict.fromkeys(alike))), None)


def gltf_tree(data: bytes) -> dict[str, Any]:
    """The JSON of a `.gltf` or a `.glb`."""
    if data.startswith(b"glTF") and len(data) >= 20:
        data = data[20 : 20 + struct.unpack_from("<I", data, 12)[0]]
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(tree := json.loads(data), dict):
            return tree
    raise DataError("is truncated, or not glTF 2; copy or export it again")


def buffer_files(mesh: str, tree: dict[str, Any]) -> dict[str, str | None]:
    """By their URIs, those of a glTF's buffers that it does not hold itself."""
    uris = (buffer.get("uri", "data:") for buffer in tree.get("buffers", ()))
    return {uri: beside(mesh, unquote(uri)) for uri in uris if not uri.startswith("data:")}


def files_named_by(mesh: str) -> list[str]:
    """Those that an `.obj` or a `.gltf` may be read with, even if it is damaged."""
    found: Iterable[str | None] = ()
    with contextlib.suppress(OSError, ValueError), open(mesh, "rb") as file:
        if suffix_of(mesh) == "obj":
            found = material_files(
                mesh, map(os.fsdecode, _LIBRARY.findall(file.read(_OBJ_HEAD_BYTES)))
            ).values()
        else:
            found = [beside(mesh, unquote(json.loads(uri))) for uri in _URI.findall(file.read())]
    return list(filter(None, found))
