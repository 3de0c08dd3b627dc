"""From a cloud and a request to a backend's points and precision, and from its counts back to the cloud's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend, Reduced
from voxcli.cloud import XYZ, Cloud, Columns
from voxcli.errors import DataError
from voxcli.grid import Bounds, Lattice, float32_resolves, make_lattice, rounding_warnings
from voxcli.request import MAX_POINTS, Request
from voxcli.voxels import Array, Record, explain_empty, is_tensor

# A field is called damaged when the working precision moves one of its values by more than this.
DAMAGE = 1e-3


class Prepared(NamedTuple):
    xyz: Array
    features: Array
    fields: tuple[str, ...]
    lattice: Lattice
    warnings: tuple[str, ...]


def select(cloud: Cloud, request: Request) -> tuple[Cloud, NDArray[Any] | None]:
    """Apply `where`, `shuffle` and `scale`. Also returns each remaining point's input row, if any moved."""
    rows = None
    if request.where is not None:
        from voxcli.steps.where import matching

        rows = np.flatnonzero(matching(cloud, request.where))
    if request.shuffle is not None:
        # RandomState's stream is frozen across NumPy versions, and is the one training code seeds.
        rows = np.random.RandomState(request.shuffle).permutation(len(cloud) if rows is None else rows)
    if rows is not None:
        cloud = cloud.take(rows)
    if request.scale:
        scaled = {cloud.resolve(name): _scaled(cloud[name], factor) for name, factor in request.scale.items()}
        cloud = cloud.with_fields(scaled)
    return cloud, rows


def _scaled(values: NDArray[Any], factor: float) -> NDArray[Any]:
    """One rounding only, so a factor of 1/255 gives the bits of `values / 255`."""
    with np.errstate(all="ignore"):
        return (values.astype(np.float64) * factor).astype(np.result_type(values.dtype, np.float32))


def working_dtype(request: Request, precise: bool, bounds: Bounds | None) -> tuple[str, tuple[str, ...]]:
    """The working precision, with a warning if a pinned float32 is too coarse for the coordinates."""
    too_coarse = precise and not float32_resolves(request.grid, bounds)
    if request.dtype == "auto":
        return "float64" if too_coarse else "float32", ()
    if too_coarse and request.dtype == "float32":
        return "float32", ("float32 is too coarse for these coordinates and voxels; use --dtype auto",)
    return request.dtype, ()


def check_size(cloud: Cloud) -> None:
    if len(cloud) > MAX_POINTS:
        raise DataError(
            f"{cloud.source}: {len(cloud):,} points are over the limit of {MAX_POINTS:,}; split it"
        )


def lattice_for(
    cloud: Cloud, request: Request, dtype: str, bounds: Bounds | None
) -> tuple[Lattice, tuple[str, ...]]:
    try:
        return make_lattice(request.grid, dtype, bounds), rounding_warnings(request.grid, dtype)
    except DataError as error:
        raise DataError(f"{cloud.source}: {error}") from None


def prepare(cloud: Cloud, request: Request, backend: Backend) -> Prepared:
    check_size(cloud)
    precise, fitted = cloud.precise, request.grid.range is None
    bounds = cloud.bounds() if fitted and precise else None
    dtype, warnings = working_dtype(request, precise, bounds)
    fields = cloud.feature_names(request.features)
    features = cloud.table(fields, dtype)
    xyz = features[:, :3] if fields[:3] == XYZ else cloud.table(XYZ, dtype)
    if fitted and not precise:
        bounds = backend.bounds(xyz, request.threads)
    lattice, rounded = lattice_for(cloud, request, dtype, bounds)
    warnings += rounded
    if precise or not isinstance(cloud.fields, Columns):
        warnings += tuple(damage_warnings(cloud, fields, features))
    return Prepared(xyz, features, fields, lattice, warnings)


def account(
    reduced: Reduced,
    prepared: Prepared,
    request: Request,
    points: int,
    rows: Array,
    bounds: Callable[[], Bounds | None],
) -> tuple[Record, Array, tuple[str, ...]]:
    """The record, point map and warnings for all `points`, of which `select` passed `rows` (None: all)."""
    point_to_voxel, dropped, warnings = reduced.point_to_voxel, reduced.dropped, prepared.warnings
    if rows is not None:
        dropped = dropped._replace(where=points - len(rows))
        if (own := point_to_voxel) is not None:
            point_to_voxel = own.new_full((points,), -1) if is_tensor(own) else np.full(points, -1, np.int32)
            point_to_voxel[rows] = own
    record = Record(request, prepared.lattice, prepared.fields, points, dropped)
    if not len(reduced.coords):
        record = record._replace(bounds=bounds())
        warnings += (explain_empty(record),)
    return record, point_to_voxel, warnings


def damage_warnings(cloud: Cloud, fields: tuple[str, ...], features: NDArray[Any]) -> Iterator[str]:
    """A warning for each field (GPS time, a large id) that lost digits on its way into `features`."""
    for name, converted in zip(fields, features.T, strict=True):
        if name in XYZ or not len(converted):
            continue
        stored = cloud[name]
        if stored.dtype == converted.dtype or stored.itemsize < converted.itemsize:
            continue
        with np.errstate(all="ignore"):
            if stored.dtype.kind == "f":
                damaged = np.abs(converted - stored) > DAMAGE
            else:
                damaged = converted.astype(stored.dtype) != stored
        if damaged.any():
            example = int(damaged.argmax())
            fix = "use --dtype float64, or " if converted.dtype == np.float32 else ""
            yield (
                f"{converted.dtype} cannot hold the field {name}: {stored[example].item()} becomes "
                f"{converted[example].item()}; {fix}leave it out with --features"
            )
