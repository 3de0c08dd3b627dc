"""A scene's cubes as VTK's PolyData, in which ParaView keeps doubles."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

from voxcli.view.mesh import FACES_A_CUBE, faces_of, piece_count, vertices_of
from voxcli.view.scene import Scene

_HEAD = """<?xml version="1.0"?>
<VTKFile type="PolyData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
<PolyData><Piece NumberOfPoints="{vertices}" NumberOfPolys="{faces}">
<Points><DataArray type="Float64" NumberOfComponents="3" format="appended" offset="{0}"/></Points>
<PointData Scalars="RGB">
<DataArray type="UInt8" Name="RGB" NumberOfComponents="3" format="appended" offset="{1}"/>
</PointData>
<Polys>
<DataArray type="Int32" Name="connectivity" format="appended" offset="{2}"/>
<DataArray type="Int64" Name="offsets" format="appended" offset="{3}"/>
</Polys>
</Piece></PolyData>
<AppendedData encoding="raw">_"""


def write(scene: Scene, file: BinaryIO) -> None:
    vertices, faces = 8 * piece_count(scene), FACES_A_CUBE * piece_count(scene)
    arrays = (
        (24 * vertices, (xyz.astype("<f8") for xyz, _ in vertices_of(scene))),
        (3 * vertices, [scene.colouring.paint().repeat(8 * scene.tiling.chords(), axis=0)]),
        (12 * faces, (part.astype("<i4") for part in faces_of(scene))),
        (8 * faces, [np.arange(3, 3 * faces + 1, 3, dtype="<i8")]),
    )
    offsets = np.cumsum([0, *(8 + size for size, _ in arrays)])
    file.write(_HEAD.format(*offsets, vertices=vertices, faces=faces).encode())
    for size, parts in arrays:
        file.write(size.to_bytes(8, "little"))
        file.writelines(part.tobytes() for part in parts)
    file.write(b"\n</AppendedData>\n</VTKFile>\n")
