"""Wavefront's OBJ. trimesh would reorder the vertices, fan concave polygons and misread relative indices."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.io.lines import Lines, open_lines, refuse_wide_text
from voxcli.io.meshes.numbers import NumberLines
from voxcli.io.meshes.polygons import TEXTURE_LEFT_OUT, Polygons, unit_colours, with_faces
from voxcli.io.meshes.side_files import material_files
from voxcli.io.source import Source, only_vertices
from voxcli.support.meanings import NORMAL
from voxcli.warning import DataWarning, Warnings

_AFTER_THE_VERTEX = re.compile(r"/\S*")
_NAMES = re.compile(r"\s*(usemtl|mtllib)")
_NO_COLOUR = (np.nan,) * 3


class _Statements:
    """What the file says, a block of lines at a time."""

    def __init__(self, has_faces: bool) -> None:
        self._has_faces = has_faces
        self.vertices: list[NumberLines] = []
        self.normals: list[str] = []
        self.corners: list[NDArray[Any]] = []
        self.sizes: list[NDArray[Any]] = []
        self.materials = {0: ""}  # by the first face that each is for
        self.libraries: list[str] = []
        self.vertex_count = self.face_count = 0

    def add(self, lines: list[str]) -> None:
        vertices, faces, counts = list[str](), list[str](), list[int]()
        for line in lines:
            if len(words := line.split(None, 1)) < 2:
                continue
            keyword, rest = words
            if keyword == "v":
                vertices.append(rest)
            elif keyword == "f":
                faces.append(rest)
                counts.append(len(vertices))
            elif keyword == "vn":
                self.normals.append(rest)
            elif keyword == "usemtl":
                self.materials[self.face_count + len(faces)] = rest.strip()
            elif keyword == "mtllib":
                self.libraries.append(rest)
            elif keyword == "surf":
                raise DataError("has free-form surfaces; export it as polygons")
        self.vertices.append(NumberLines.parse(vertices, "vertex"))
        if faces and self._has_faces:
            numbers, _, sizes = NumberLines.parse(
                _AFTER_THE_VERTEX.sub("", "\n".join(faces)).split("\n"), "face"
            )
            if len(sizes) < len(faces):
                raise DataError("a face has no vertex; correct it")
            # A negative index counts back from the latest vertex.
            self.corners.append(
                np.where(numbers < 0, numbers + np.repeat(counts, sizes) + self.vertex_count, numbers - 1)
            )
            self.sizes.append(sizes)
        self.vertex_count += len(vertices)
        self.face_count += len(faces)


def _blocks(lines: Lines) -> Iterator[list[str]]:
    """With no comments, and with each line that ends in a backslash joined to the next."""
    while block := lines.take(None):
        while block[-1].endswith("\\") and (more := lines.take(1)):
            block += more
        # A material's name may have a # in it, as those of 3ds Max do.
        block = [line.partition("#")[0] if "#" in line and not _NAMES.match(line) else line for line in block]
        yield "\n".join(block).replace("\\\n", " ").split("\n")


def read(source: Source, has_faces: bool) -> Cloud:
    refuse_wide_text(source)
    said = _Statements(has_faces)
    with open_lines(source) as lines:
        for block in _blocks(lines):
            said.add(block)
    if not said.vertex_count:
        raise DataError("has no vertices, so it is not an OBJ mesh; check it, or give --format")
    fields = _vertex_fields(said)
    if not (has_faces and said.face_count):
        return Cloud(fields, notices=only_vertices(said.face_count), printed=True)
    colours, notices = _material_colours(source.name, said, needs_them="red" not in fields)
    polygons = Polygons(np.concatenate(said.corners), np.concatenate(said.sizes), colours)
    return with_faces(Cloud(fields, notices=notices, printed=True), polygons, first_number=1)


def _vertex_fields(said: _Statements) -> dict[str, NDArray[Any]]:
    xyz = np.concatenate([block.columns(0, 3, "vertex") for block in said.vertices], axis=1)
    fields = dict(zip(XYZ, xyz, strict=True))
    if any((block.lengths >= 6).any() for block in said.vertices):
        fields |= unit_colours(np.concatenate(list(map(_vertex_colours, said.vertices)), axis=1))
    # A mesh's normals belong to its faces' corners.
    if len(said.normals) == said.vertex_count and not said.face_count:
        normals = NumberLines.parse(said.normals, "normal").columns(0, 3, "normal")
        fields |= zip(NORMAL, normals.astype(np.float32), strict=True)
    return fields


def _vertex_colours(block: NumberLines) -> NDArray[np.float64]:
    has_one = block.lengths >= 6
    return np.where(has_one, block.columns(3 * has_one, 3, "vertex"), np.nan)


def _material_colours(
    path: str, said: _Statements, needs_them: bool
) -> tuple[dict[str, NDArray[Any]], Warnings]:
    """Each face's diffuse colour, if any has one."""
    colours: dict[str, tuple[float, ...]] = {}
    textured, notices = set[str](), list[DataWarning]()
    for name, file in material_files(path, said.libraries).items():
        if file is not None:
            _read_materials(file, colours, textured)
        elif needs_them:
            cause = f"its material file {name[:80]!r} is not in its folder, so those colours are left out"
            notices.append(DataWarning("no-materials", cause))
    used = list(said.materials.values())
    notices += [] if textured.isdisjoint(used) else [TEXTURE_LEFT_OUT]
    if not needs_them or colours.keys().isdisjoint(used):
        return {}, tuple(notices)
    table, lengths = (
        np.array([colours.get(name, _NO_COLOUR) for name in used]),
        np.diff([*said.materials, said.face_count]),
    )
    fields = unit_colours(table.T, of_materials=True)
    return {name: values.repeat(lengths) for name, values in fields.items()}, tuple(notices)


def _read_materials(path: str, colours: dict[str, tuple[float, ...]], textured: set[str]) -> None:
    name = ""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for keyword, rest in (words for line in file if len(words := line.strip().split(None, 1)) == 2):
            if keyword.lower() == "newmtl":
                name = rest
            elif keyword.lower() == "map_kd":
                textured.add(name)
            elif keyword.lower() == "kd":
                with contextlib.suppress(ValueError):  # it may be a spectrum
                    numbers = tuple(map(float, rest.partition("#")[0].replace(",", ".").split()[:3]))
                    colours[name] = numbers if len(numbers) == 3 else (min(numbers),) * 3
