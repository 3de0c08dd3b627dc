"""The vertices of the mesh formats that Open3D reads."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

from voxcli.cloud import Cloud, open3d_fields
from voxcli.errors import DataError, install_hint
from voxcli.io.formats import input_format, suffix_of
from voxcli.io.reading import Reading
from voxcli.io.source import Source, only_vertices


def count(source: Source, reading: Reading) -> int:
    return source.size // 24


def widths(source: Source, reading: Reading) -> list[int]:
    return [8] * 9


def chunks(source: Source, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise DataError(f"needs Open3D, which did not load ({error}); {install_hint('open3d')}") from None
    kind = input_format(source.name, reading.format).name
    quiet = open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error)
    with tempfile.TemporaryDirectory(prefix="voxcli-") as folder, quiet:
        path: Any = source.file.name
        if suffix_of(path) != kind:  # Open3D goes by the suffix alone
            path = shutil.copyfile(path, os.path.join(folder, f"mesh.{kind}"))
        try:
            mesh = open3d.io.read_triangle_mesh(path)
        except (RuntimeError, ValueError, IndexError):
            mesh = None
    # Open3D only warns about a file that it cannot read.
    if mesh is None or not len(mesh.vertices):
        raise DataError(f"Open3D finds no {kind} mesh in it; check the file, or export it as PLY")
    points = open3d.geometry.PointCloud(mesh.vertices)
    points.colors, points.normals = mesh.vertex_colors, mesh.vertex_normals
    fields = {name: values.copy() for name, values in open3d_fields(points).items()}
    yield Cloud(fields, notices=only_vertices(len(mesh.triangles)))
