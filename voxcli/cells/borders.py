"""Points that lie on a cell's border in their file's own decimals belong to the upper cell.

0.3 / 0.1 is just under 3 in binary, so a plain `floor` would put half the points of a survey grid into
the cell below. The backend gets slightly higher coordinates for such points, inside the upper cell.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cells.lattices import lattice_for
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Bounds, Lattice, float32_resolves
from voxcli.request import Request
from voxcli.warning import Warnings

_BLOCK_ROWS = 16_384
_FEW_ROUNDINGS = 2.0**-50
_ARRAYS = ("array", "npy", "npz", "pointcept")
_USUAL_STEP = 1e-3  # of the decimals in a file that does not state one, as LAS does
_NEAR = 1 / 256  # of a cell: only such points are looked at closely


def stores_decimals(cloud: Cloud) -> bool:
    """Whether the coordinates are as a survey's file has them. NumPy's arrays count as computed numbers."""
    return cloud.format not in _ARRAYS and not cloud.is_moved and (cloud.precise or cloud.printed)


def goes_by_decimals(cloud: Cloud, request: Request) -> bool:
    """Whether `voxelize` and `occupancy` place a point on a border by its value in the file."""
    return stores_decimals(cloud) and not request.keeps_bits


def _has_decimals(cloud: Cloud, request: Request) -> bool:
    """Whether the coordinates stand for decimals, and the cell rule is the plain Cartesian `floor`."""
    plain = request.rounding == "floor" and request.coordinates == "cartesian"
    return plain and (cloud.precise or cloud.printed)


def _roundings(cloud: Cloud, axis: int, dtype: np.dtype[Any], anchor: float) -> tuple[float, float]:
    """Bounds on the rounding error between a value and a border: relative to the value, and absolute."""
    # LAS adds an offset, which may be 2**31 steps away.
    offset = abs(cloud.header.scales[axis]) * 2**30 if hasattr(cloud.header, "scales") else 0
    relative = 2.0**-24 if dtype == np.float32 and cloud.printed else _FEW_ROUNDINGS
    return relative, (abs(anchor) + offset) * _FEW_ROUNDINGS


def _slack(cloud: Cloud, axis: int, values: NDArray[Any], anchor: float) -> NDArray[np.float64]:
    relative, absolute = _roundings(cloud, axis, values.dtype, anchor)
    return np.abs(values, dtype=np.float64) * relative + absolute


def rounding_error(cloud: Cloud, axis: int, farthest: float) -> float:
    """A bound on that between any value and a border, if they and the grid's corner are no farther from 0."""
    relative, absolute = _roundings(cloud, axis, cloud[XYZ[axis]].dtype, 2 * farthest)
    return farthest * relative + absolute


def _on_borders(
    cloud: Cloud, axis: int, values: NDArray[Any], anchor: float, size: float
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The positions of the values within rounding error of a border, and the centres of the cells above."""
    steps = np.subtract(values, anchor, dtype=np.float64)
    steps *= 1 / size
    borders = np.rint(steps)
    steps -= borders
    near = np.flatnonzero(np.abs(steps, out=steps) < _NEAR)
    slack = _slack(cloud, axis, values[near], anchor)
    rows = near[(steps[near] * size <= slack) & (slack < size / 8)]
    return rows, (borders[rows] + 0.5) * size + anchor


@functools.lru_cache(maxsize=16)
def raises_all(lattice: Lattice) -> bool:
    """In float64, raising every value by its rounding error is cheaper than finding those on a border."""
    farthest = max(map(abs, (*lattice.box(), *lattice.anchor)))
    return lattice.dtype == "float64" and farthest < min(lattice.size) * 2**40


def places(cloud: Cloud, lattice: Lattice, request: Request, backend: Backend) -> NDArray[Any]:
    """The `[N, 3]` coordinates from which a backend finds the points' cells."""
    if not _has_decimals(cloud, request):
        return cloud.table(XYZ, lattice.dtype)
    table = np.empty((len(cloud), 3), lattice.dtype)
    pushes = raises_all(lattice)
    stored = [cloud.stored(name) for name in XYZ]
    if (kernels := backend.column_kernels) and kernels.reads(*(axis.values for axis in stored)):
        borders = []
        for axis, (anchor, size) in enumerate(zip(lattice.anchor, lattice.size, strict=True)):
            dtype = np.dtype(np.float64) if stored[axis].scale else stored[axis].values.dtype
            roundings = _roundings(cloud, axis, dtype, anchor)
            borders.append((anchor, size, *roundings, _NEAR, bool(pushes and dtype == np.float64)))
        return kernels.places(stored, borders, table)
    with np.errstate(all="ignore"):
        for start in range(0, len(table), _BLOCK_ROWS):
            block = cloud.part(start, start + _BLOCK_ROWS).fields
            for axis, name in enumerate(XYZ):
                column = table[start : start + _BLOCK_ROWS, axis]
                values = block[name]
                if pushes and values.dtype == np.float64:
                    np.add(values, _slack(cloud, axis, values, lattice.anchor[axis]), out=column)
                    continue
                column[:] = values
                rows, centres = _on_borders(cloud, axis, values, lattice.anchor[axis], lattice.size[axis])
                column[rows] = centres
    return table


def voxelizing_lattice(cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, Warnings]:
    return (decimal_lattice if goes_by_decimals(cloud, request) else lattice_for)(cloud, request, bounds)


def decimal_lattice(cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, Warnings]:
    """As `lattice_for`, but precise enough for the decimals, and with room for points on a border."""
    if request.dtype == "auto" and cloud.precise and stores_decimals(cloud) and _has_decimals(cloud, request):
        step = min(np.abs(cloud.header.scales)) if hasattr(cloud.header, "scales") else _USUAL_STEP
        request = (
            request if float32_resolves(request.grid, bounds, step / 4) else request.replace(dtype="float64")
        )
    if bounds is not None and request.grid.grows_to_fit and _has_decimals(cloud, request):
        schema, highest = cloud.part(0, 0), []
        for axis, (name, high, size) in enumerate(zip(XYZ, bounds[1], request.grid.voxel_size, strict=True)):
            if size == np.inf:  # a column's ceiling must be no point's border
                highest.append(high + 1)
                continue
            anchor = (request.grid.origin or (0.0, 0.0, 0.0))[axis]
            with np.errstate(all="ignore"):
                value = np.array([high], np.promote_types(schema[name].dtype, np.float32))
                _, above = _on_borders(cloud, axis, value, anchor, size)
                (slack,) = _slack(cloud, axis, value, anchor)
                own = (np.floor((high - anchor) / size) + 0.5) * size + anchor
            highest.append(
                float(
                    np.fmax.reduce([high, min(own, high + size), high + slack * (slack < size / 8), *above])
                )
            )
        bounds = bounds[0], tuple(highest)
    return lattice_for(cloud, request, bounds)
