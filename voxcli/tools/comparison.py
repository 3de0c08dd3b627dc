"""Where two results differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.operations.occupancy.comparison import differences as grid_differences
from voxcli.operations.occupancy.result import Occupancy
from voxcli.support.differences import (
    Difference,
    anchor_shift,
    missing_array,
    other_cells,
    setting_differences,
)
from voxcli.support.words import counted
from voxcli.voxels import ARRAYS, Voxels

# The settings that give the arrays their meaning. The others show in the arrays, if they matter.
_MEANINGS = ("order", "fields", "reduce", "dtype")
_RULE: dict[str, Any] = {"rounding": "floor", "coordinates": "cartesian"}  # stored only where they differ
_BLOCK_VALUES = 1 << 20
_GRID = ("voxel_size", "origin", "offset", "shape")


def differences(a: Voxels | Occupancy, b: Voxels | Occupancy, tolerance: float = 0) -> list[Difference]:
    """Floats must have the same bits, or be within a non-zero `tolerance`."""
    if isinstance(a, Occupancy) and isinstance(b, Occupancy):
        return grid_differences(a, b)
    if isinstance(a, Occupancy) or isinstance(b, Occupancy):
        return list(setting_differences({"kind": "voxels"} | a.meta, {"kind": "voxels"} | b.meta, ["kind"]))
    first, second, own_grids = _RULE | a.meta, _RULE | b.meta, (a.record.request.grid, b.record.request.grid)
    shift = anchor_shift(a.record.lattice, b.record.lattice, all(grid.has_columns for grid in own_grids))
    meanings = list(setting_differences(first, second, (*_MEANINGS, *_RULE)))
    if shift is None or any(first[key] != second[key] for key in _RULE):
        grids = setting_differences(first["grid"], second["grid"], _GRID[:2])
        return [*grids, *meanings, other_cells(len(a), len(b))]
    cells, cells_b = _absolute_cells(a), _absolute_cells(b) + shift
    # A fitted grid's extent follows from its voxels, so where those differ it says nothing more.
    fitted = all(grid.grows_to_fit for grid in own_grids)
    keys = _GRID[:2] if fitted and not np.array_equal(cells, cells_b) else _GRID
    grids = setting_differences(first["grid"], second["grid"], keys)
    return [*grids, *meanings, *_array_differences(a, b, cells, cells_b, tolerance)]


def _absolute_cells(result: Voxels) -> NDArray[Any]:
    """Counted from the lattice's origin. `coords` count from a fitted grid's corner, which the cloud sets."""
    return result.cells() + np.array(result.record.lattice.offset).clip(-(2**62), 2**62).astype(np.int64)


def _array_differences(
    a: Voxels, b: Voxels, cells: NDArray[Any], cells_b: NDArray[Any], tolerance: float
) -> Iterator[Difference]:
    """Both results' cells count from the origin of `a`."""
    rows_a = rows_b = np.arange(len(a))
    aligned = np.array_equal(cells, cells_b)
    if not aligned:
        ids = np.unique(np.concatenate([cells, cells_b]), axis=0, return_inverse=True)[1].ravel()
        _, rows_a, rows_b = np.intersect1d(ids[: len(a)], ids[len(a) :], return_indices=True)
        for name, own, shared in (("A", cells, rows_a), ("B", cells_b, rows_b)):
            if len(alone := np.delete(own, shared, axis=0)):
                figures = {"only_in": name.lower(), "count": len(alone), "cell": alone[0].tolist()}
                sentence = f"{counted(len(alone), 'voxel')} only in {name}, first x, y, z = {figures['cell']}"
                yield Difference("coords", "voxels", sentence, figures)
        if len(a) == len(b) == len(rows_a):
            yield Difference("coords", "order", "the same voxels, in another row order", {})
    for name in ARRAYS[1:]:
        first, second = getattr(a, name), getattr(b, name)
        if first is None or second is None:
            if first is not second:
                yield missing_array(name, second is None)
            continue
        per_voxel = name not in ("point_to_voxel", "dense", "points", "point_coords")
        if first.shape[per_voxel:] != second.shape[per_voxel:]:
            shapes = {"a": list(first.shape), "b": list(second.shape)}
            yield Difference(name, "shape", "shape {a} in A, {b} in B".format_map(shapes), shapes)
            continue
        rows = (rows_a, rows_b) if per_voxel else (np.arange(len(first)),) * 2
        if found := _first_difference(first, second, *rows, tolerance):
            if per_voxel:
                found["cell"] = cells[found["index"][0]].tolist()
            where = "in the voxel x, y, z = {cell}" if per_voxel else "at {index}"
            sentence = "{count:,} of {of:,} values differ, by up to {largest_gap:.3g}; the first is "
            yield Difference(
                name, "values", (sentence + where + ": {a!s} in A, {b!s} in B").format_map(found), found
            )


def _first_difference(
    a: Any, b: Any, rows_a: NDArray[Any], rows_b: NDArray[Any], tolerance: float
) -> dict[str, Any] | None:
    """Its index in `a`, its two values, and how much differs in all. In blocks, since `a` may be packed."""
    width, count, gaps, first = math.prod(a.shape[1:]), 0, [], None
    for start in range(0, len(rows_a), step := _BLOCK_VALUES // max(1, width) + 1):
        ours, theirs = a[rows_a[start : start + step]], b[rows_b[start : start + step]]
        if (unequal := _unequal(ours, theirs, tolerance)).any():
            row, *rest = place = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
            first = first or {
                "index": [int(rows_a[start + row]), *rest],
                "a": ours[place],
                "b": theirs[place],
            }
            count += int(unequal.sum())
            with np.errstate(invalid="ignore"):
                gaps.append(np.abs(ours[unequal].astype(np.float64) - theirs[unequal]).max())
    return first and {"count": count, "of": len(rows_a) * width, "largest_gap": np.max(gaps), **first}


def _unequal(a: NDArray[Any], b: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    if a.dtype.kind != "f":
        return a != b
    if tolerance:
        return ~np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
    return ((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b))
