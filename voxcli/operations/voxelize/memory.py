"""Voxelizing points that are in memory: the steps, the precision, the backend, and then the labels."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from voxcli.backends import Backend, Reduced
from voxcli.backends.base import require_dense_fits
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Lattice
from voxcli.operations.common.borders import (
    goes_by_decimals,
    places,
    voxelizing_lattice,
)
from voxcli.operations.common.cell_rules import with_cell_rule
from voxcli.operations.common.lattices import bounds_of, check_size, fitting, working_dtype
from voxcli.operations.common.records import explain_if_empty, for_input_rows
from voxcli.operations.common.voting import first_points, vote_labels
from voxcli.operations.voxelize.features import FeatureType
from voxcli.operations.voxelize.mending import (
    CROWDED,
    LongSums,
    crowding_warnings,
    flags_in_use,
    with_long_sums_mended,
    without_invalid_values,
)
from voxcli.operations.voxelize.statistics import reduce_points
from voxcli.request import Request
from voxcli.steps import Chunk, Selection, apply_steps, step
from voxcli.support.arrays import Array, cast, dtype_of, full, is_tensor, library, on_device_of, take
from voxcli.support.timing import UNTIMED, Timer
from voxcli.voxels import Dropped, Record, Voxels


def voxelize_chunks(
    chunks: Sequence[Chunk],
    request: Request,
    backend: Backend,
    timer: Timer,
    rng: np.random.Generator | None = None,
    for_file: bool = False,
) -> Voxels:
    """With `for_file`, the result of a packed request may have its `voxels` packed already."""
    dtype = None
    if request.steps or chunks[0].options:
        # Only where the precision is certain beforehand may moved points be rounded to it at once.
        dtype, doubts = working_dtype(request, True, None)
        dtype = dtype if request.grid.range is not None and not doubts else "float64"
    chosen = apply_steps(chunks, request, backend, dtype=dtype, rows=request.point_map, rng=rng)
    result = voxelize_selection(chosen, request, backend, timer, rng, for_file)
    if not len(result.coords) and dtype == "float32" and chosen.cloud.is_moved:
        # An empty result reports the points' bounds, which must not be the rounded ones.
        return voxelize_selection(apply_steps(chunks, request, rng=rng), request, backend, timer, rng)
    return result


def voxelize_selection(
    chosen: Selection,
    request: Request,
    backend: Backend,
    timer: Timer,
    rng: np.random.Generator | None = None,
    for_file: bool = False,
) -> Voxels:
    """The points that the steps have left."""
    backend, cloud = with_cell_rule(backend, request), chosen.cloud
    check_size(cloud.source, len(cloud))
    fit = fitting(request, cloud.precise, lambda asked: bounds_of(cloud, asked, backend))
    (lattice, warnings), feature_type = voxelizing_lattice(cloud, *fit), FeatureType(cloud, request)
    feature_type.add(cloud)
    used, dtype = feature_type.fields, feature_type.dtype(lattice)
    xyz, features = tables_of(cloud, used, lattice, request, dtype, backend)
    fields, has_invalid = request.feature_names(used), bool(flags_in_use(cloud, used))
    if request.dense and not (is_tensor(xyz) and xyz.device.type != "cpu"):  # a device refuses for itself
        require_dense_fits(len(fields), lattice, dtype)
    timer.lap("prepare" + backend.host_mark)

    mapped = chosen.labels is not None or request.sample_voxels is not None or has_invalid
    asked = request.replace(point_map=True) if mapped else request
    asked = asked.replace(packed=False) if request.packed and not for_file else asked
    reduced = reduce_points(backend, xyz, features, lattice, asked, timer, dtype)
    long_sums = LongSums.of(cloud, used, lattice, request, dtype)
    reduced = with_long_sums_mended(long_sums, reduced, xyz, features, asked, backend)
    warnings += tuple(feature_type.warnings(lattice))
    if has_invalid:
        reduced, invalid = without_invalid_values(reduced, cloud, used, features, request)
        warnings += invalid
    if request.sample_voxels is not None and len(reduced.coords) > request.sample_voxels:
        reduced = _sampled(reduced, request.sample_voxels, request, rng)
    voxels, labels, dense = len(reduced.coords), None, None
    if chosen.labels is not None:
        if (
            request.first_label
            and request.ignore_label is None
            and not (is_tensor(xyz) or any(reduced.dropped))
        ):
            labels = take(chosen.labels, first_points(reduced.point_to_voxel, reduced.counts, backend))
        else:
            labels = vote_labels(chosen.labels, reduced.point_to_voxel, voxels, request)
        timer.lap("labels" + backend.host_mark)
    if (cloud.precise or len(xyz) - voxels >= CROWDED) and voxels and fields:
        warnings += crowding_warnings(cloud, request, lattice, dtype, reduced.most_points)
    points = () if request.prepared is None else _prepared(xyz, features, lattice, request, backend)
    if request.dense:
        dense = full(
            xyz, (len(fields), *lattice.shape[::-1]), 0 if request.fill is None else request.fill, dtype
        )
        flat = dense.reshape(len(fields), math.prod(lattice.shape))
        flat[:, dense_places(reduced.coords, lattice, request)] = reduced.features.T
        timer.lap("dense")
    record = Record(request, lattice, fields, chosen.points, chosen.dropped.plus(reduced.dropped))
    record, empty = explain_if_empty(record, lambda: bounds_of(chosen.cloud, request, backend))
    point_map = for_input_rows(reduced.point_to_voxel, chosen) if request.point_map else None
    warnings = cloud.notices + warnings + empty
    return Voxels(
        reduced.coords,
        reduced.features,
        reduced.counts,
        record,
        point_map,
        reduced.voxels,
        labels,
        dense,
        warnings,
        *points,
    )


def tables_of(
    cloud: Cloud, fields: tuple[str, ...], lattice: Lattice, request: Request, dtype: str, backend: Backend
) -> tuple[Array, Array]:
    """The coordinates and the values that a backend takes, for features of the type `dtype`."""
    if request.stats:  # which take the values unrounded
        outline = cloud.part(0, 0)
        dtype = dtype if all(np.can_cast(dtype_of(outline[name]), dtype) for name in fields) else "float64"
    values = cloud.table(fields, dtype)
    if goes_by_decimals(cloud, request):
        return places(cloud, lattice, request, backend), values
    xyz = cast(values[:, :3], lattice.dtype) if fields[:3] == XYZ else cloud.table(XYZ, lattice.dtype)
    return xyz, values


def _prepared(
    xyz: Array, features: Array, lattice: Lattice, request: Request, backend: Backend
) -> tuple[Array, Array]:
    """The points that a model takes as they are, and each one's cell in the order of `coords`."""
    if request.prepared == "pillars":  # whatever their height
        xyz = xyz * 1
        xyz[:, 2] = lattice.anchor[2]
    cells = backend.dynamic_voxelize(xyz, lattice, UNTIMED)
    return features * 1, cells if request.order == "zyx" else library(cells).stack(list(cells.T)[::-1], 1)


def _sampled(reduced: Reduced, most: int, request: Request, rng: np.random.Generator | None) -> Reduced:
    """MinkUNet's cap in training: some voxels at random, or with no shuffle the first."""
    voxels, at_random = len(reduced.coords), rng is not None or request.shuffle is not None
    order = step("shuffle").permutation(voxels, request, rng)[:most] if at_random else np.arange(most)
    renumbered = np.full(voxels + 1, -1, np.int32)
    renumbered[order] = np.arange(most)
    coords, features, counts = (take(array, on_device_of(array, order)) for array in reduced[:3])
    dropped = Dropped(max_voxels=int(reduced.counts.sum() - counts.sum())).plus(reduced.dropped)
    return Reduced(
        coords, features, counts, dropped, on_device_of(counts, renumbered)[reduced.point_to_voxel]
    )


def dense_places(coords: Array, lattice: Lattice, request: Request) -> Array:
    """Each voxel's place in a flattened `[Z, Y, X]` array."""
    x, y, z = (cast(coords[:, request.order.index(axis)], np.int64) for axis in "xyz")
    return (z * lattice.shape[1] + y) * lattice.shape[0] + x


def meaning_facts(request: Request) -> dict[str, str | None]:
    """What a report says about the meaning of `coords` and `features`."""
    return {"order": request.order, "rounding": request.rounding, "reduce": request.reduction}
