"""A mesh on its lattice."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.backends.triangles import Measure, Triangles
from voxcli.cells.borders import rounding_error
from voxcli.cells.lattices import lattice_for
from voxcli.cloud import XYZ, Cloud, Faces
from voxcli.errors import DataError, UsageError
from voxcli.grid import MAX_RESOLUTION, Bounds, Grid, Lattice
from voxcli.options.table import MAX_POINTS
from voxcli.request import Request
from voxcli.support.machine import available_cores, require_memory
from voxcli.warning import Warnings

_FARTHEST = 2.0**40  # cells from the grid. Up to there, float64 places a triangle to a thousandth of one


class PlacedMesh(NamedTuple):
    lattice: Lattice
    warnings: Warnings
    triangles: Triangles  # the finite ones, measured in cells from the lattice's corner
    numbers: NDArray[np.intp] | None  # of those among all, unless they are all
    bounds: Bounds | None  # of those, before they were measured
    measures: list[Measure]
    may_stick_out: bool  # of the grid

    def numbers_of(self, pieces: NDArray[Any]) -> NDArray[Any]:
        """Of their triangles, among all."""
        return pieces["triangle"] if self.numbers is None else self.numbers[pieces["triangle"]]

    def cut(self, source: str, bytes_a_piece: int) -> tuple[NDArray[Any], int]:
        """The pieces in which the cells hold the triangles, and how many triangles are outside the grid."""
        expected = self.triangles.expected_pieces(self.lattice.shape)
        require_room_for(int(expected), bytes_a_piece, source, "surface")
        pieces = self.triangles.pieces(self.lattice.shape, expected)
        if not self.may_stick_out:
            return pieces, 0
        inside = np.count_nonzero(pieces["triangle"][1:] != pieces["triangle"][:-1]) + bool(len(pieces))
        return pieces, len(self.triangles.corners) - int(inside)

    @property
    def ends(self) -> list[list[float]]:
        """The bounds in cells."""
        return [list(map(Measure.of, self.measures, corner)) for corner in self.bounds or ()]


def require_room_for(cells: int, cell_bytes: int, source: str, what: str) -> None:
    fix = "use a lower --resolution or larger voxels"
    require_memory(cells * cell_bytes, f"{source}: its {what}, of some {cells:,} cells,", fix)
    if cells > MAX_POINTS:
        raise DataError(f"{source}: its {what} has over the limit of {MAX_POINTS:,} cells; {fix}")


def place(cloud: Cloud, request: Request, backend: Backend) -> PlacedMesh:
    """Cells are found in float64, whatever the precision of the lattice, which is that of the features."""
    if request.coordinates != "cartesian" or request.clamp:
        flag = "--clamp" if request.clamp else "--coordinates"
        raise UsageError(
            f"{cloud.source}: {flag} cannot follow a mesh's faces; leave it out, or give --mesh vertices"
        )
    xyz, corners, numbers = [cloud.fields[axis] for axis in XYZ], Faces.of(cloud).triangles, None
    triangles = backend.triangles(xyz, corners, request.threads or available_cores())
    low, high = triangles.bounds()
    bounds: Bounds | None = low, high
    if not all(map(math.isfinite, low + high)):
        numbers = np.flatnonzero(np.isfinite(triangles.axes)[:, corners].all(axis=(0, 2)))
        triangles = backend.triangles(xyz, corners[numbers], triangles.threads)
        bounds = triangles.bounds() if len(numbers) else None

    lifts = _lifts(cloud, request.grid, bounds)
    lattice, warnings = _lattice(cloud, request, bounds, lifts)
    half, measures = 0.5 * (request.rounding == "nearest"), []
    for lift, anchor, size, offset, cells in zip(
        lifts, lattice.anchor, lattice.size, lattice.offset, lattice.shape, strict=True
    ):
        # A grid that was made for the mesh holds all of it, so its far faces belong to the last cells.
        limits = (-math.inf, math.inf) if request.grid.range else (0, math.nextafter(cells, 0))
        measures.append(Measure(lift, anchor, size, offset - half, *limits))
    mesh = PlacedMesh(lattice, warnings, triangles, numbers, bounds, measures, request.grid.range is not None)
    if mesh.may_stick_out and not all(abs(end) < _FARTHEST for corner in mesh.ends for end in corner):
        raise DataError(
            f"{cloud.source}: has a vertex over {_FARTHEST:.2g} voxels from the grid, too far to place its "
            "triangles; remove it, or use larger voxels"
        )
    triangles.measure(measures)
    return mesh


def _lifts(cloud: Cloud, grid: Grid, bounds: Bounds | None) -> list[float]:
    """What to add to x, y and z, to put a face on a border in the file's decimals in the upper cell."""
    box = grid.range or (bounds[0] + bounds[1] if bounds else (0.0,))
    farthest, size = max(map(abs, (*box, *(grid.origin or ())))), grid.size_around(bounds)
    return [min(rounding_error(cloud, axis, farthest), size[axis] / 256) for axis in range(3)]


def _lattice(
    cloud: Cloud, request: Request, bounds: Bounds | None, lifts: list[float]
) -> tuple[Lattice, Warnings]:
    if request.grid.range is not None:
        bounds = None
    elif bounds is not None and request.grid.grows_to_fit:
        bounds = tuple(map(operator.add, bounds[0], lifts)), tuple(map(operator.add, bounds[1], lifts))
    lattice, warnings = lattice_for(cloud, request, bounds, cells_in="float64")
    if max(lattice.shape) > MAX_RESOLUTION:
        raise DataError(
            f"{cloud.source}: the grid has {max(lattice.shape):,} cells a side, and the limit for a mesh is "
            f"{MAX_RESOLUTION:,}; use larger voxels or a smaller --range"
        )
    return lattice, warnings
