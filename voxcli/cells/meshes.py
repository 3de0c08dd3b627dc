"""A mesh on its lattice."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.backends.triangles import Triangles
from voxcli.cells.borders import rounding_error
from voxcli.cells.lattices import lattice_for, working_dtype
from voxcli.cloud import XYZ, Cloud, Faces
from voxcli.errors import DataError, UsageError
from voxcli.grid import MAX_RESOLUTION, Bounds, Lattice, finite_bounds
from voxcli.request import Request
from voxcli.support.machine import available_cores
from voxcli.warning import Warnings

_FARTHEST = 2.0**40  # cells from the grid. Up to there, float64 places a triangle to a thousandth of one
_NOWHERE = -2.0  # outside the grid


class PlacedMesh(NamedTuple):
    lattice: Lattice
    warnings: Warnings
    triangles: Triangles  # measured in cells from the lattice's corner
    bounds: Bounds | None  # of those, likewise
    non_finite: int  # so many of them are moved out of the grid


def place(cloud: Cloud, faces: Faces, request: Request, backend: Backend) -> PlacedMesh:
    """Cells are found in float64, whatever the precision of the lattice, which is that of the features."""
    if request.coordinates != "cartesian" or request.clamp:
        flag = "--clamp" if request.clamp else "--coordinates"
        raise UsageError(
            f"{cloud.source}: {flag} cannot follow a mesh's faces; leave it out, or give --mesh vertices"
        )
    axes, corners, non_finite = np.array([cloud[axis] for axis in XYZ], np.float64), faces.triangles, 0
    is_usable: Any = None if np.isfinite(axes).all() else np.isfinite(axes).all(axis=0)
    if is_usable is not None:
        is_whole = is_usable[corners].all(axis=1)
        corners, non_finite = corners.copy(), int(np.count_nonzero(~is_whole))
        corners[~is_whole] = is_usable.argmin()
    is_used = np.zeros(len(cloud), bool)
    is_used[corners] = True
    bounds = finite_bounds(*(axes if is_used.all() else axes[:, is_used]))
    lifts = _lifts(cloud, request, bounds)
    lattice, warnings = _lattice(cloud, request, bounds, lifts)
    in_cells = functools.partial(_in_cells, lattice=lattice, request=request, lifts=lifts)
    if bounds is not None:
        ends = in_cells(np.array(bounds).T)
        if not np.abs(ends).max() < _FARTHEST:
            raise DataError(
                f"{cloud.source}: has a vertex over {_FARTHEST:.2g} voxels from the grid, too far to place "
                "its triangles; remove it, or use larger voxels"
            )
        if request.grid.range is None:  # which gives the far faces to the last cells
            ends = ends.clip(0, np.nextafter(np.array(lattice.shape, float), 0)[:, None])
        bounds = tuple(ends[:, 0].tolist()), tuple(ends[:, 1].tolist())
    for values, cells in zip(in_cells(axes), lattice.shape, strict=True):
        if request.grid.range is None:
            is_stray = ~is_used & ~((values >= 0) & (values < cells))
            values.clip(0, np.nextafter(cells, 0), out=values)
        else:
            is_stray = ~(np.abs(values) < _FARTHEST)
        values[is_stray] = _NOWHERE
    if is_usable is not None:
        axes[:, ~is_usable] = _NOWHERE
    triangles = backend.triangles(axes, corners, request.threads or available_cores())
    return PlacedMesh(lattice, warnings, triangles, bounds, non_finite)


def _lifts(cloud: Cloud, request: Request, bounds: Bounds | None) -> list[float]:
    """What to add to x, y and z, so that a face on a border in the file's decimals is in the upper cell."""
    grid = request.grid
    box = grid.range or (sum(bounds, ()) if bounds else (0.0,))
    farthest, size = max(map(abs, (*box, *(grid.origin or ())))), grid.size_around(bounds)
    return [min(rounding_error(cloud, axis, farthest), size[axis] / 256) for axis in range(3)]


def _lattice(
    cloud: Cloud, request: Request, bounds: Bounds | None, lifts: list[float]
) -> tuple[Lattice, Warnings]:
    grid = request.grid
    if grid.range is not None:
        bounds = None
    elif bounds is not None and grid.resolution is None:
        low, high = np.add(bounds, lifts).tolist()
        bounds = tuple(low), tuple(high)
    lattice, warnings = lattice_for(cloud, request.replace(dtype="float64"), bounds)
    if max(lattice.shape) > MAX_RESOLUTION:
        raise DataError(
            f"{cloud.source}: the grid has {max(lattice.shape):,} cells a side, and the limit for a mesh is "
            f"{MAX_RESOLUTION:,}; use larger voxels or a smaller --range"
        )
    dtype, doubts = working_dtype(request, cloud.precise, bounds)
    return dataclasses.replace(lattice, dtype=dtype), warnings + doubts


def _in_cells(axes: NDArray[Any], lattice: Lattice, request: Request, lifts: list[float]) -> NDArray[Any]:
    """Changes `axes` in place."""
    with np.errstate(all="ignore"):
        axes += np.reshape(lifts, (3, 1))
        axes -= np.reshape(lattice.anchor, (3, 1))
        axes /= np.reshape(lattice.size, (3, 1))
        axes -= np.reshape(lattice.offset, (3, 1)) - 0.5 * (request.rounding == "nearest")
    return axes
