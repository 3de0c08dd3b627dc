"""Which grids the volume formats can hold."""

from __future__ import annotations

import math

import numpy as np

from voxcli.errors import UsageError
from voxcli.grid import Lattice, format_numbers, make_lattice
from voxcli.io.formats import suffix_of
from voxcli.request import Request
from voxcli.voxels import Record, centres

_MOST_CELLS_A_SIDE = {"binvox": 4096, "vox": 256}  # of the formats whose voxels are cubes
_MOST_VTI_CELLS = 2**31  # which ParaView holds densely


def require_volume(path: str, request: Request, lattice: Lattice | None = None) -> None:
    """With no `lattice`, it refuses what the request alone shows."""
    suffix, grid = suffix_of(path), request.grid
    if request.coordinates != "cartesian":
        raise UsageError(f"{path}: a .{suffix} has Cartesian cells; leave out --coordinates, or write .npz")
    if lattice is None and not grid.grows_to_fit:
        lattice = make_lattice(grid, "float64")
    size = grid.voxel_size if lattice is None else lattice.size
    if suffix in _MOST_CELLS_A_SIDE and len(set(size)) > 1:
        raise UsageError(
            f"{path}: a .{suffix} has cubic voxels, and these are {format_numbers(size)}; "
            f"give --voxel-size {max(filter(math.isfinite, size)):g}, or write .vti"
        )
    if lattice is None or _fits(suffix, lattice.shape):
        return
    limit = (
        f"{_MOST_CELLS_A_SIDE[suffix]:,} cells a side"
        if suffix in _MOST_CELLS_A_SIDE
        else f"{_MOST_VTI_CELLS:,} cells"
    )
    raise UsageError(
        f"{path}: a .{suffix} holds at most {limit}, and the grid has {' x '.join(map(str, lattice.shape))}; "
        f"give {_grid_that_fits(suffix, request, lattice)}, or write .npz"
    )


def _fits(suffix: str, shape: tuple[int, ...]) -> bool:
    if suffix in _MOST_CELLS_A_SIDE:
        return max(shape) <= _MOST_CELLS_A_SIDE[suffix]
    return math.prod(shape) <= _MOST_VTI_CELLS


def _grid_that_fits(suffix: str, request: Request, lattice: Lattice) -> str:
    if request.grid.resolution is not None:
        return f"--resolution {_MOST_CELLS_A_SIDE.get(suffix) or int(_MOST_VTI_CELLS ** (1 / 3))}"
    size, extent = np.array(lattice.size), np.multiply(lattice.size, lattice.shape)
    # A fitted grid may need a cell more, at either end.
    while not _fits(suffix, tuple((np.ceil(extent / size) + 1).tolist())):
        size = np.array([float(f"{edge * 1.006:.3g}") for edge in size])
    return f"--voxel-size {format_numbers(size[: 1 if len(set(size)) == 1 else 3])}"


def corner_of(record: Record) -> list[float]:
    """The lowest x, y and z of the grid."""
    return centres(np.full(3, -0.5), record.lattice, record.request).tolist()
