"""Quantizing points to integer cells, for the replacements of the sparse segmentation libraries."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.aggregation.groups import first_points
from voxcli.errors import DataError
from voxcli.grid import Grid, make_lattice
from voxcli.options.table import MAX_POINTS
from voxcli.request import Request
from voxcli.support.timing import UNTIMED


class Quantized(NamedTuple):
    cells: NDArray[np.int32]  # x, y, z, relative to `lowest`
    lowest: tuple[int, ...]
    counts: NDArray[np.int32]
    inverse: NDArray[np.int32]

    def firsts(self) -> NDArray[np.int64]:
        """Each voxel's first point."""
        return first_points(self.inverse, self.counts, backends.shared("auto")).astype(np.int64)


def quantize(xyz: NDArray[Any], size: Any, rows: str = "zyx") -> Quantized:
    """Group points by `floor(xyz / size)`, computed in their own float type.

    `rows` is the order of the voxels: "zyx", "xyz" or "appearance".
    """
    if xyz.ndim != 2 or xyz.shape[1] != 3:
        raise DataError(f"the coordinates have shape {list(xyz.shape)}; give [N, 3]")
    axes, backend = slice(None, None, -1 if rows == "xyz" else 1), backends.shared("auto")
    grid, xyz = Grid(np.broadcast_to(size, 3)[axes]), xyz[:, axes]
    if rows == "xyz":
        xyz = np.stack(list(xyz.T), 1)  # quicker than a reversed view's own copy
    lattice = make_lattice(grid, xyz.dtype.name, backend.bounds(xyz, None))
    request = Request(
        grid, point_map=True, order="xyz"[axes], max_voxels=MAX_POINTS if rows == "appearance" else None
    )
    cells, _, counts, dropped, inverse, _ = backend.group(xyz, lattice, request, UNTIMED)
    if sum(dropped):
        raise DataError(f"{sum(dropped):,} points have coordinates that are not finite; leave them out first")
    return Quantized(cells, lattice.offset[axes], counts, inverse)


def absolute(found: Quantized) -> NDArray[np.int32]:
    if max(map(abs, found.lowest)) + int(found.cells.max(initial=0)) > MAX_POINTS:
        raise DataError("the cells are beyond int32; use larger voxels, or move the points to the origin")
    return found.cells + np.array(found.lowest, np.int32)
