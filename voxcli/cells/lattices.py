"""Choosing the working precision and the lattice."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from voxcli.backends import Backend
from voxcli.cells.rules import grid_axes
from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError
from voxcli.grid import (
    Bounds,
    Grid,
    Lattice,
    finite_bounds,
    float32_resolves,
    make_lattice,
    rounding_warnings,
    union,
)
from voxcli.io.georeference import require_size_in_its_unit
from voxcli.options.table import MAX_POINTS
from voxcli.request import Request
from voxcli.support.copies import with_members
from voxcli.warning import UsageWarning, Warnings


def is_undecided(request: Request, precise: bool) -> bool:
    """Whether the precision depends on bounds that in turn depend on it, as radii and angles do."""
    fitted = request.coordinates == "cylindrical" and request.grid.range is None
    return fitted and precise and request.dtype == "auto"


def fitting(
    request: Request, precise: bool, measure: Callable[[Request], Bounds | None]
) -> tuple[Request, Bounds | None]:
    """The request and the bounds to make a lattice from. `measure` works in a request's precision."""
    if request.grid.range is not None:
        return request, None
    bounds = measure(request)
    if request.least_bounds is not None:
        low, high = request.least_bounds[:3], request.least_bounds[3:]
        if bounds is None:
            bounds = low, high
        elif request.grid.has_columns:
            bounds = union(bounds, ((*bounds[0][:2], low[2]), (*bounds[1][:2], high[2])))
    if is_undecided(request, precise) and float32_resolves(request.grid, bounds):
        request = request.replace(dtype="float32")
        return request, measure(request)
    return request, bounds


@functools.lru_cache(maxsize=64)
def _float32_resolves_range(grid: Grid) -> bool:
    return float32_resolves(grid, None)


def working_dtype(request: Request, precise: bool, bounds: Bounds | None) -> tuple[str, Warnings]:
    """The working precision, with a warning if a pinned float32 is too coarse for the coordinates."""
    if bounds is None and is_undecided(request, precise):  # it is measured in float64
        return "float64", ()
    too_coarse = precise and not (
        _float32_resolves_range(request.grid) if bounds is None else float32_resolves(request.grid, bounds)
    )
    if request.dtype == "auto":
        return "float64" if too_coarse else "float32", ()
    if too_coarse and request.dtype == "float32":
        cause = "float32 is too coarse for these coordinates and voxels"
        return "float32", (UsageWarning("coarse-float32", cause, "use --dtype auto"),)
    return request.dtype, ()


def check_size(source: str, points: int) -> None:
    if points > MAX_POINTS:
        raise DataError(f"{source}: has more than the limit of {MAX_POINTS:,} points; split it")


def lattice_for(
    cloud: Cloud, request: Request, bounds: Bounds | None, cells_in: str | None = None
) -> tuple[Lattice, Warnings]:
    """The lattice in the precision that suits `cloud`, and any warnings. Only a fitted grid uses `bounds`.

    `cells_in` is another precision, in which the caller will find the cells itself.
    """
    if bounds is not None and request.grid.grows_to_fit and request.coordinates == "cartesian":
        require_size_in_its_unit(cloud, request.grid, bounds)
    dtype, warnings = working_dtype(request, cloud.precise, bounds)
    try:
        lattice = make_lattice(request.grid, cells_in or dtype, bounds, request.rounding == "nearest")
        lattice = with_members(lattice, dtype=dtype) if cells_in else lattice
        return lattice, warnings + rounding_warnings(request.grid, dtype, request.coordinates)
    except DataError as error:
        raise DataError(f"{cloud.source}: {error}") from None


def bounds_of(cloud: Cloud, request: Request, backend: Backend) -> Bounds | None:
    """The bounding box of the finite points in the grid's coordinates, Cartesian or cylindrical."""
    precise = cloud.precise
    if request.coordinates == "cylindrical":
        return finite_bounds(*grid_axes(cloud.table(XYZ, working_dtype(request, precise, None)[0]), request))
    if not len(cloud) or (precise and not isinstance(cloud.fields, Columns)):
        return cloud.bounds()
    return backend.bounds(cloud.table(XYZ, np.float64 if precise else np.float32), request.threads)
