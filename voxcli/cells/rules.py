"""Cell rules other than the plain `floor`: rounding to nearest, cylindrical cells, clamping, row order.

Backends know only the plain rule. So each point's cell is worked out here, and the backend gets those cells
as coordinates, on a lattice of unit cubes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, Reduced, ScanKernels
from voxcli.grid import Bounds, Lattice
from voxcli.options.table import GROUPS, OPTIONS
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, dtype_of, full, library, on_device_of
from voxcli.support.polar import to_polar
from voxcli.support.timing import Timer

if TYPE_CHECKING:
    from voxcli.backends.columns import ColumnKernels
    from voxcli.backends.triangles import Triangles

# The one rule that has a kernel, which is MinkUNet's. Every other option for cells must have its default.
_NATIVE_RULE = {"rounding": "nearest"}


def with_cell_rule(backend: Backend, request: Request) -> Backend:
    """A backend that follows the request's cell rule. For the plain rule, that is `backend` itself."""
    if request.has_cell_rule and not isinstance(backend, CellRuleBackend):
        return CellRuleBackend(backend, request)
    return backend


def without_cell_rule(backend: Backend) -> Backend:
    return backend.inner if isinstance(backend, CellRuleBackend) else backend


def with_wide_features(backend: Backend, request: Request) -> Backend:
    """A backend that takes and gives float64 features on a float32 lattice, whose cells stay as they are."""
    return CellRuleBackend(without_cell_rule(backend), request, has_wide_features=True)


def grid_axes(xyz: Array, request: Request) -> list[Array]:
    """The points' coordinates along the grid's axes: x, y, z, or radius, angle, z."""
    x, y, z = xyz.T
    return [*to_polar(x, y), z] if request.coordinates == "cylindrical" else [x, y, z]


def _last_cells(request: Request, lattice: Lattice) -> Sequence[float]:
    """Of each axis that is clamped, and else -1. Clamping also gives a cube's far faces to its last cells."""
    if request.grid.grows_to_fit:
        return [-1] * 3
    is_clamped = request.clamp or request.grid.resolution is not None
    return request.last_cells or [cells - 1 if is_clamped else -1 for cells in lattice.shape]


def _is_native_rule(request: Request) -> bool:
    return all(
        getattr(request, option.name) == _NATIVE_RULE.get(option.name, option.default)
        for option in (*GROUPS["Cells"], OPTIONS["last_cells"])
    )


class CellRuleBackend(Backend):
    """Applies a request's cell rule in `voxelize` and `dynamic_voxelize`. All else is the inner backend's."""

    def __init__(self, backend: Backend, request: Request, has_wide_features: bool = False) -> None:
        self.inner, self._request, self._has_wide_features = backend, request, has_wide_features
        self.name, self.device, self.host_mark = backend.name, backend.device, backend.host_mark
        self.computes_stats, self.has_map_kernels = backend.computes_stats, backend.has_map_kernels

    def _as_unit_cells(self, xyz: Array, lattice: Lattice, swap_xz: bool) -> tuple[Array, Lattice]:
        """Each point's cell as its coordinates, and the lattice on which the plain rule keeps that cell."""
        request, xp, axes = self._request, library(xyz), slice(None, None, -1 if swap_xz else 1)
        unit = Lattice(lattice.dtype, (1.0,) * 3, (0.0,) * 3, lattice.offset[axes], lattice.shape[axes])
        kernels = self.inner.scan_kernels
        if kernels is not None and lattice.dtype == "float32" and _is_native_rule(request):
            return kernels.nearest_cells(xyz, lattice, swap_xz)[:, :3], unit
        placed = full(xyz, (len(xyz), 4), 0)  # the kernels read rows of four the fastest
        last = _last_cells(request, lattice)
        with np.errstate(all="ignore"):
            # The divisor has to be on the device: given a scalar, CUDA multiplies by its reciprocal.
            anchors, sizes = on_device_of(xyz, np.array([lattice.anchor, lattice.size], dtype_of(xyz)))
            for axis, values in enumerate(grid_axes(xyz, request)):
                steps = (values - anchors[axis] if lattice.anchor[axis] else values) / sizes[axis]
                cells = xp.round(steps) if request.rounding == "nearest" else xp.floor(steps)
                if last[axis] >= 0:
                    cells = xp.where(xp.isfinite(values), cells.clip(0, last[axis]), values)
                placed[:, range(3)[axes][axis]] = cells
        return placed[:, :3], unit

    def voxelize(
        self, xyz: Array, features: Array, lattice: Lattice, request: Request, timer: Timer
    ) -> Reduced:
        # A backend sorts rows by its last axis first. To sort by x first, it is given x as that axis.
        if swap_xz := self._request.rows == "xyz":
            request = request.replace(order=request.order[::-1])
        placed, unit = self._as_unit_cells(xyz, lattice, swap_xz)
        if self._has_wide_features:
            placed, unit = cast(placed, np.float64), dataclasses.replace(unit, dtype="float64")
        timer.lap("prepare" + self.host_mark)
        return self.inner.voxelize(placed, features, unit, request, timer)

    def dynamic_voxelize(self, xyz: Array, lattice: Lattice, timer: Timer) -> Array:
        return self.inner.dynamic_voxelize(*self._as_unit_cells(xyz, lattice, False), timer)

    @property
    def column_kernels(self) -> ColumnKernels | None:
        return self.inner.column_kernels

    @property
    def scan_kernels(self) -> ScanKernels | None:
        return self.inner.scan_kernels

    def bounds(self, xyz: NDArray[Any], threads: int | None) -> Bounds | None:
        return self.inner.bounds(xyz, threads)

    def triangles(self, xyz: Sequence[Array], corners: NDArray[np.int32], threads: int) -> Triangles:
        return self.inner.triangles(xyz, corners, threads)

    def scatter_sum(self, features: Array, starts: Array, order: Array, timer: Timer) -> Array:
        return self.inner.scatter_sum(features, starts, order, timer)

    def scatter(
        self, target: Array, axis: int, index: Array, source: Array, mode: str, timer: Timer
    ) -> Array:
        return self.inner.scatter(target, axis, index, source, mode, timer)

    def sum_last_axis(self, values: Array, timer: Timer) -> Array:
        return self.inner.sum_last_axis(values, timer)

    def trunc(self, values: Array, timer: Timer) -> Array:
        return self.inner.trunc(values, timer)
