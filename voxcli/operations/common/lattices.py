"""Choosing the working precision and the lattice, and building the arrays that a backend takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from voxcli.backends import Backend
from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError
from voxcli.grid import Bounds, Lattice, finite_bounds, float32_resolves, make_lattice, rounding_warnings
from voxcli.operations.common.cell_rules import grid_axes
from voxcli.options import MAX_POINTS
from voxcli.options.statistics import plan_of
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, dtype_of, rows_where

# A field is called damaged when the working precision moves one of its values by more than this.
DAMAGE = 1e-3
# From about this many like values on, a running float32 sum can be off by a thousandth.
CROWDED = 50_000


class Prepared(NamedTuple):
    xyz: Array
    features: Array
    fields: tuple[str, ...]
    lattice: Lattice
    warnings: tuple[str, ...]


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
    if is_undecided(request, precise) and float32_resolves(request.grid, bounds):
        request = request.replace(dtype="float32")
        return request, measure(request)
    return request, bounds


def working_dtype(request: Request, precise: bool, bounds: Bounds | None) -> tuple[str, tuple[str, ...]]:
    """The working precision, with a warning if a pinned float32 is too coarse for the coordinates."""
    if bounds is None and is_undecided(request, precise):  # it is measured in float64
        return "float64", ()
    too_coarse = precise and not float32_resolves(request.grid, bounds)
    if request.dtype == "auto":
        return "float64" if too_coarse else "float32", ()
    if too_coarse and request.dtype == "float32":
        return "float32", ("float32 is too coarse for these coordinates and voxels; use --dtype auto",)
    return request.dtype, ()


def check_size(source: str, points: int) -> None:
    if points > MAX_POINTS:
        raise DataError(f"{source}: has more than the limit of {MAX_POINTS:,} points; split it")


def lattice_for(cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, tuple[str, ...]]:
    """The lattice in the precision that suits `cloud`, and any warnings. Only a fitted grid uses `bounds`."""
    dtype, warnings = working_dtype(request, cloud.precise, bounds)
    try:
        lattice = make_lattice(request.grid, dtype, bounds, request.rounding == "nearest")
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


def prepare(cloud: Cloud, request: Request, backend: Backend) -> Prepared:
    check_size(cloud.source, len(cloud))
    fit = fitting(request, cloud.precise, lambda asked: bounds_of(cloud, asked, backend))
    return prepare_for(*lattice_for(cloud, *fit), cloud, request)


def prepare_for(lattice: Lattice, warnings: tuple[str, ...], cloud: Cloud, request: Request) -> Prepared:
    fields = cloud.feature_names(request.used_fields)
    features = cloud.table(fields, value_dtype(cloud, fields, lattice, request))
    xyz = cast(features[:, :3], lattice.dtype) if fields[:3] == XYZ else cloud.table(XYZ, lattice.dtype)
    if not isinstance(cloud.fields, Columns) or cloud.precise:
        warnings += tuple(damage_warnings(cloud, fields, features, lattice.dtype, request).values())
    return Prepared(xyz, features, fields, lattice, warnings)


def value_dtype(cloud: Cloud, fields: tuple[str, ...], lattice: Lattice, request: Request) -> str:
    """The type in which a backend gets the fields. Statistics take them unrounded."""
    if not request.stats:
        return lattice.dtype
    outline = cloud.part(0, 0)
    fit = all(np.can_cast(dtype_of(outline[name]), lattice.dtype) for name in fields)
    return lattice.dtype if fit else "float64"


def damage_warnings(
    cloud: Cloud, fields: tuple[str, ...], table: Array, dtype: str, request: Request
) -> dict[str, str]:
    """By field, a warning for each in `table` (GPS time, a large id) that loses digits in `dtype`."""
    warnings, after = {}, np.dtype(dtype)
    spared = plan_of(request.stats).only_spread() if request.stats else ()
    for place, (name, column) in enumerate(zip(fields, table.T, strict=True)):
        if name in XYZ or place in spared or not len(column):
            continue
        before = dtype_of(stored := cloud[name])
        if before == after or before.itemsize < after.itemsize:
            continue
        back = cast(converted := cast(column, after), before)
        with np.errstate(all="ignore"):
            damaged = rows_where(abs(back - stored) > DAMAGE if before.kind == "f" else back != stored)
        if len(damaged):
            fix = "use --dtype float64, or " if after == np.float32 else ""
            warnings[name] = (
                f"{after} cannot hold the field {name}: {stored[damaged[0]].item()} becomes "
                f"{converted[damaged[0]].item()}; {fix}leave it out with --features or --stats"
            )
    return warnings


def crowding_warnings(request: Request, lattice: Lattice, most_points: int) -> tuple[str, ...]:
    if most_points <= CROWDED or lattice.dtype != "float32" or request.reduction not in ("sum", "mean"):
        return ()
    return (f"a voxel has {most_points:,} points, whose float32 sum loses digits; give --dtype float64",)
