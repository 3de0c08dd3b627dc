"""STL and glTF, which trimesh reads. It is given their bytes, so that it opens no file and no URL itself."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import re
import struct
from collections.abc import Iterator
from typing import Any

from voxcli.cloud import Cloud
from voxcli.errors import DataError, install_hint
from voxcli.io.meshes.objects import of_object
from voxcli.io.meshes.polygons import TEXTURE_LEFT_OUT
from voxcli.io.meshes.side_files import buffer_files, gltf_tree
from voxcli.io.source import Source, truncated

_STL_HEADER, _STL_TRIANGLE = 84, 50
_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}
_TRIANGLE_FAN = 6


def read_stl(source: Source, has_faces: bool) -> Cloud:
    with _using_trimesh() as trimesh:
        # Some releases of `load_scene` merge an STL's vertices, whatever they are told.
        parsed = trimesh.exchange.stl.load_stl(io.BytesIO(_whole_stl(source.read_at(0, source.size))))
        if "vertices" not in parsed:
            raise DataError("has no triangles; check it, or export it again")
        return of_object(trimesh.Trimesh(parsed["vertices"], parsed["faces"], process=False), has_faces)


def read_gltf(source: Source, has_faces: bool) -> Cloud:
    with _using_trimesh() as trimesh:
        data = source.read_at(0, source.size)
        tree, kind = gltf_tree(data), "glb" if data.startswith(b"glTF") else "gltf"
        _require_plain_geometry(tree)
        scene = trimesh.load_scene(
            io.BytesIO(data), kind, resolver=_buffers(source.name, tree), process=False
        )
        cloud = of_object(scene, has_faces, white=1)
    # trimesh knows only of the textures that it could open.
    notices = (TEXTURE_LEFT_OUT,) * bool(tree.get("textures")) if has_faces else cloud.notices
    return dataclasses.replace(cloud, notices=notices)


@contextlib.contextmanager
def _using_trimesh() -> Iterator[Any]:
    try:
        import trimesh
    except ImportError as error:
        raise DataError(f"needs trimesh, which did not load ({error}); {install_hint('mesh')}") from None
    try:
        yield trimesh
    except (DataError, MemoryError, OSError):
        raise
    except Exception as error:  # trimesh has no error of its own for a damaged file
        cause = f"{type(error).__name__} {str(error)[:100]}".strip()
        raise DataError(f"is damaged or truncated ({cause}); copy or export it again") from None


def _whole_stl(data: bytes) -> bytes:
    """Without any padding. trimesh would take a truncated file for an empty or a smaller one."""
    if b"\0" not in data[: _STL_HEADER + _STL_TRIANGLE]:
        if not re.search(rb"endsolid[^\r\n]*[\s\0\x1a]*\Z", data[-4096:], re.IGNORECASE):
            raise DataError(
                "does not end in 'endsolid': it is truncated, or not STL; copy or export it again"
            )
        # Several solids become one.
        return re.sub(rb"(?i)endsolid.*\s+solid.*", b"", re.sub(rb"\r\n?", b"\n", data))
    (promised,) = struct.unpack_from("<I", data, _STL_HEADER - 4)
    end = _STL_HEADER + _STL_TRIANGLE * promised
    if len(data) < end or (len(data) >= end + _STL_TRIANGLE and data[end:].strip(b"\0")):
        raise truncated(promised, (len(data) - _STL_HEADER) // _STL_TRIANGLE, "triangles")
    return data[:end]


def _require_plain_geometry(tree: dict[str, Any]) -> None:
    """Refuses what trimesh would silently leave out, or give wrong positions for."""
    fix = "export it again with plain triangles, as Blender does"
    if not str(tree.get("asset", {}).get("version", "2")).startswith("2"):
        raise DataError(f"is not glTF 2; {fix}")
    if used := _COMPRESSIONS.intersection(tree.get("extensionsRequired", ())):
        raise DataError(f"is compressed by {min(used)}; {fix}")
    for primitive in (one for mesh in tree.get("meshes", ()) for one in mesh["primitives"]):
        if primitive.get("mode") == _TRIANGLE_FAN:
            raise DataError(f"has triangle fans; {fix}")
        numbers = primitive["attributes"].get("POSITION"), primitive.get("indices")
        for accessor in (tree["accessors"][number] for number in numbers if number is not None):
            if "sparse" in accessor or accessor.get("normalized") or "bufferView" not in accessor:
                raise DataError(f"stores its vertices in a sparse, compressed or normalized form; {fix}")


def _buffers(path: str, tree: dict[str, Any]) -> dict[str, bytes]:
    buffers = {}
    for uri, file in buffer_files(path, tree).items():
        if file is None:
            raise DataError(
                f"needs {uri[:80]!r}, which is not a file in its folder, and voxcli looks nowhere else; "
                "put it there, or export one .glb"
            )
        with open(file, "rb") as opened:
            buffers[uri] = opened.read()
    return buffers
