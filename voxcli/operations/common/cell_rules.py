"""Other rules for cells, as a change of coordinates before any backend, which knows only the plain rule."""

from __future__ import annotations

from typing import Any

import numpy as np

from voxcli.backends import Backend, Reduced
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.support.arrays import Array, dtype_of, full, library, on_device_of
from voxcli.support.polar import to_polar
from voxcli.support.timing import Timer

_NATIVE_RULE = ("nearest", "cartesian", False, None, "float32")  # MinkUNet's


def with_cell_rule(backend: Any, request: Request) -> Any:
    """`backend`, following the request's rule."""
    return (
        CellRuleBackend(backend, request)
        if request.has_cell_rule and not isinstance(backend, CellRuleBackend)
        else backend
    )


def grid_axes(xyz: Array, request: Request) -> list[Array]:
    """The points along the grid's own axes."""
    x, y, z = xyz.T
    return [*to_polar(x, y), z] if request.coordinates == "cylindrical" else [x, y, z]


class CellRuleBackend:
    """Shows a backend each point's cell in its place, on a lattice of unit cubes."""

    def __init__(self, backend: Backend, request: Request) -> None:
        self._backend, self._request = backend, request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def _placed(self, xyz: Array, lattice: Lattice, turned: bool) -> tuple[Array, Lattice]:
        """`turned` swaps x and z, so that rows ascend by x first."""
        request, xp, axes = self._request, library(xyz), slice(None, None, -1 if turned else 1)
        unit = Lattice(lattice.dtype, (1.0,) * 3, (0.0,) * 3, lattice.offset[axes], lattice.shape[axes])
        rule = request.rounding, request.coordinates, request.clamp, request.last_cells, lattice.dtype
        if rule == _NATIVE_RULE and (native := getattr(self._backend, "nearest_cells", None)):
            return native(xyz, lattice, turned)[:, :3], unit
        placed = full(xyz, (len(xyz), 4), 0)  # the kernels read rows of four the fastest
        last = request.last_cells or [cells - 1 if request.clamp else -1 for cells in lattice.shape]
        with np.errstate(all="ignore"):
            # The divisor has to be on the device: by a scalar, CUDA multiplies with the reciprocal.
            anchors, sizes = on_device_of(xyz, np.array([lattice.anchor, lattice.size], dtype_of(xyz)))
            for axis, values in enumerate(grid_axes(xyz, request)):
                steps = (values - anchors[axis] if lattice.anchor[axis] else values) / sizes[axis]
                cells = xp.round(steps) if request.rounding == "nearest" else xp.floor(steps)
                if last[axis] >= 0 and request.grid.range is not None:
                    cells = xp.where(xp.isfinite(values), cells.clip(0, last[axis]), values)
                placed[:, range(3)[axes][axis]] = cells
        return placed[:, :3], unit

    def voxelize(
        self, xyz: Array, features: Array, lattice: Lattice, request: Request, timer: Timer
    ) -> Reduced:
        if turned := self._request.rows == "xyz":
            request = request.replace(order=request.order[::-1])
        placed, unit = self._placed(xyz, lattice, turned)
        timer.lap("prepare" + self._backend.host_mark)
        return self._backend.voxelize(placed, features, unit, request, timer)

    def dynamic_voxelize(self, xyz: Array, lattice: Lattice, timer: Timer) -> Array:
        return self._backend.dynamic_voxelize(*self._placed(xyz, lattice, False), timer)
