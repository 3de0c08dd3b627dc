"""Standing an object up that is stored with y up.

Views are drawn with their third axis upwards, so x, y, z is drawn at x, -z, y. Numbers are turned back
wherever they are shown.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import UsageError
from voxcli.grid import Lattice
from voxcli.view.tiling import Tiling
from voxcli.voxels import Voxels

_SWAP = [0, 2, 1]


def turned(xyz: NDArray[np.float64], up: str) -> NDArray[np.float64]:
    return xyz if up == "z" else xyz[..., _SWAP] * (1, -1, 1)


def turned_back(xyz: NDArray[np.float64], up: str) -> NDArray[np.float64]:
    return xyz if up == "z" else xyz[..., _SWAP] * (1, 1, -1)


def turned_grid(zyx: NDArray[Any], up: str) -> NDArray[Any]:
    return zyx if up == "z" else zyx[::-1].swapaxes(0, 1)


def turned_result(source: str, result: Voxels, up: str) -> Voxels:
    if up == "z":
        return result
    record, tiling = result.record, Tiling.of(result.record)
    if tiling.polar:
        raise UsageError(f"{source}: has cylindrical cells, which stand around z; leave --up out")
    width, height, depth = record.lattice.shape
    corner = turned(tiling.place((0, 0, depth)), up)
    size = tuple(tiling.size[_SWAP].tolist())
    lattice = Lattice(record.lattice.dtype, size, tuple(corner.tolist()), (0, 0, 0), (width, depth, height))
    x, y, z = result.cells().T
    cells = {"x": x, "y": depth - 1 - z, "z": y}
    return dataclasses.replace(
        result,
        coords=np.column_stack([cells[axis] for axis in record.request.order]),
        record=record._replace(lattice=lattice, request=record.request.replace(rounding="floor")),
    )
