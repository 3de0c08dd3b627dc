"""Where two results differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.operations.occupancy.comparison import differences as grid_differences
from voxcli.operations.occupancy.result import Occupancy
from voxcli.support.words import counted
from voxcli.voxels import ARRAYS, Voxels

# The settings that give the arrays their meaning. The others show in the arrays, if they matter.
_MEANINGS = ("order", "fields", "reduce", "dtype")
_RULE = {"rounding": "floor", "coordinates": "cartesian"}  # stored only where they differ
_BLOCK_VALUES = 1 << 20
_GRID = ("voxel_size", "origin", "offset", "shape")


def differences(a: Voxels | Occupancy, b: Voxels | Occupancy, tolerance: float = 0) -> list[str]:
    """One line for each difference. Floats must have the same bits, or be within a non-zero `tolerance`."""
    if isinstance(a, Occupancy) and isinstance(b, Occupancy):
        return grid_differences(a, b)
    if isinstance(a, Occupancy) or isinstance(b, Occupancy):
        return [f"kind: {a.meta.get('kind', 'voxels')} in A, {b.meta.get('kind', 'voxels')} in B"]
    # A fitted grid's extent follows from its voxels, so where those differ it says nothing more.
    fitted = a.record.request.grid.grows_to_fit and b.record.request.grid.grows_to_fit
    grid_keys = _GRID[:2] if fitted and not np.array_equal(_absolute_cells(a), _absolute_cells(b)) else _GRID
    return [*_setting_differences(a.meta, b.meta, grid_keys), *_array_differences(a, b, tolerance)]


def _absolute_cells(result: Voxels) -> NDArray[Any]:
    """Counted from the lattice's origin. `coords` count from a fitted grid's corner, which the cloud sets."""
    return result.cells() + np.array(result.record.lattice.offset).clip(-(2**62), 2**62).astype(np.int64)


def _setting_differences(a: dict[str, Any], b: dict[str, Any], grid_keys: tuple[str, ...]) -> Iterator[str]:
    for first, second, keys in (
        (a["grid"], b["grid"], grid_keys),
        (_RULE | a, _RULE | b, (*_MEANINGS, *_RULE)),
    ):
        yield from (
            f"{key}: {first[key]} in A, {second[key]} in B" for key in keys if first[key] != second[key]
        )


def _array_differences(a: Voxels, b: Voxels, tolerance: float) -> Iterator[str]:
    cells, cells_b = _absolute_cells(a), _absolute_cells(b)
    rows_a = rows_b = np.arange(len(a))
    aligned = np.array_equal(cells, cells_b)
    if not aligned:
        ids = np.unique(np.concatenate([cells, cells_b]), axis=0, return_inverse=True)[1].ravel()
        _, rows_a, rows_b = np.intersect1d(ids[: len(a)], ids[len(a) :], return_indices=True)
        for name, own, shared in (("A", cells, rows_a), ("B", cells_b, rows_b)):
            if len(alone := np.delete(own, shared, axis=0)):
                count, first_cell = counted(len(alone), "voxel"), alone[0].tolist()
                yield f"coords: {count} only in {name}, first x, y, z = {first_cell}"
        if len(a) == len(b) == len(rows_a):
            yield "coords: the same voxels, in another row order"
    for name in ARRAYS[1:]:
        first, second = getattr(a, name), getattr(b, name)
        if first is None or second is None:
            if first is not second:
                yield f"{name}: only in {'B' if first is None else 'A'}"
            continue
        per_voxel = name not in ("point_to_voxel", "dense", "points", "point_coords")
        if first.shape[per_voxel:] != second.shape[per_voxel:]:
            yield f"{name}: shape {list(first.shape)} in A, {list(second.shape)} in B"
            continue
        rows = (rows_a, rows_b) if per_voxel else (np.arange(len(first)),) * 2
        if found := _first_difference(first, second, *rows, tolerance):
            place, summary, values = found
            where = f"in the voxel x, y, z = {cells[place[0]].tolist()}" if per_voxel else f"at {place}"
            yield f"{name}: {summary}; the first is {where}: {values}"


def _first_difference(
    a: Any, b: Any, rows_a: NDArray[Any], rows_b: NDArray[Any], tolerance: float
) -> tuple[list[int], str, str] | None:
    """Its place in `a`, how much differs in all, and its two values. In blocks, since `a` may be packed."""
    width, count, gaps, first = math.prod(a.shape[1:]), 0, [], None
    for start in range(0, len(rows_a), step := _BLOCK_VALUES // max(1, width) + 1):
        ours, theirs = a[rows_a[start : start + step]], b[rows_b[start : start + step]]
        if (unequal := _unequal(ours, theirs, tolerance)).any():
            row, *rest = place = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
            first = first or (
                [int(rows_a[start + row]), *rest],
                f"{ours[place]!s} in A, {theirs[place]!s} in B",
            )
            count += int(unequal.sum())
            with np.errstate(invalid="ignore"):
                gaps.append(np.abs(ours[unequal].astype(np.float64) - theirs[unequal]).max())
    if first is None:
        return None
    return (
        first[0],
        f"{count:,} of {len(rows_a) * width:,} values differ, by up to {np.max(gaps):.3g}",
        first[1],
    )


def _unequal(a: NDArray[Any], b: NDArray[Any], tolerance: float) -> NDArray[np.bool_]:
    if a.dtype.kind != "f":
        return a != b
    if tolerance:
        return ~np.isclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
    return ((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b))
