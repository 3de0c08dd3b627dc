"""The cells of `downsample`. Unlike a framework's grid, they hold every point of the range, and no other."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cells.borders import decimal_lattice, places
from voxcli.cells.rules import grid_axes
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Bounds, Grid, Lattice, is_same_end
from voxcli.request import Request
from voxcli.warning import Warnings


@functools.lru_cache(maxsize=64)
def _covering(grid: Grid) -> Grid:
    """With a last cell added on each axis where the range ends within one."""
    if grid.range is None:
        return grid
    ends = []
    for low, high, size in zip(grid.range[:3], grid.range[3:], grid.voxel_size, strict=True):
        cells = (high - low) / size
        is_whole = not 0 < cells < math.inf or (
            cells > 0.5 and is_same_end(low + round(cells) * size, high, size, grid.range)
        )
        ends.append(high if is_whole else low + math.ceil(cells) * size)
    return Grid(grid.voxel_size, (*grid.range[:3], *ends))


def downsampling_lattice(cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, Warnings]:
    return decimal_lattice(cloud, request.replace(grid=_covering(request.grid)), bounds)


def places_in_range(cloud: Cloud, lattice: Lattice, request: Request, backend: Backend) -> NDArray[Any]:
    """`places`, with those that lie in a last cell but past the range moved below the lattice."""
    table, asked, covering = places(cloud, lattice, request, backend), request.grid, _covering(request.grid)
    if asked.range is None or covering.range is None or asked == covering or request.clamp:
        return table
    axes = grid_axes(cloud.table(XYZ, np.float64 if cloud.precise else np.float32), request)
    past = np.zeros(len(table), bool)
    for values, end, covered in zip(axes, asked.range[3:], covering.range[3:], strict=True):
        if covered != end:
            past |= values >= end
    table = table.copy()
    table[past & np.isfinite(table[:, 2]), 2] = lattice.anchor[2] - 2 * lattice.size[2]
    return table
