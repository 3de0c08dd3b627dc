"""The `numpy` backend: the reference that every other backend must equal, bit for bit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.base import Backend, Beams, Reduced, check_indices, require_padded_fits
from voxcli.backends.folds import fold_groups
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped

if TYPE_CHECKING:
    from voxcli.backends.triangles import Triangles

Ints = NDArray[Any]

# `sum_last_axis` adds element i into partial sum i % SUM_LANES, so that vector units can keep its order.
SUM_LANES = 32


class NumpyBackend(Backend):
    """The reference. Subclass it to override only some of the methods of `Backend`."""

    name = "numpy"

    def voxelize(
        self, xyz: NDArray[Any], features: NDArray[Any], lattice: Lattice, request: Request, timer: Timer
    ) -> Reduced:
        cells = lattice.cells(xyz)
        kept = np.flatnonzero(cells[:, 0] >= 0)
        finite = np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2])
        non_finite = len(xyz) - int(np.count_nonzero(finite))
        dropped = Dropped(non_finite, len(xyz) - len(kept) - non_finite)
        timer.lap("cells")

        if not request.hard and math.prod(lattice.shape) <= 8 * len(kept):
            order, rows = kept, _rows_by_table(_keys(cells, kept, lattice.shape), math.prod(lattice.shape))
            counts = np.bincount(rows)
        else:
            order, counts = group(cells, kept, lattice.shape)
            if request.hard:
                order, counts, over_points, over_voxels = _apply_caps(order, counts, request)
                dropped = dropped._replace(max_points=over_points, max_voxels=over_voxels)
            rows = np.repeat(np.arange(len(counts)), counts)
        members = np.empty(len(counts), np.intp)  # any point of each voxel
        members[rows] = order
        coords = np.stack([cells[:, "xyz".index(axis)][members] for axis in request.order], axis=1)
        del cells, kept  # the values can then take their memory
        timer.lap("group")

        values = features.take(order, axis=0)
        point_to_voxel = padded = None
        if request.point_map:
            point_to_voxel = np.full(len(xyz), -1, np.int32)
            point_to_voxel[order] = rows
        if request.max_points is not None and request.padded:
            padded = _padded(values, rows, counts, request.max_points)
        reduced = fold_groups(values, rows, counts, request.reduce)
        timer.lap("reduce")
        return Reduced(coords, reduced, counts.astype(np.int32), dropped, point_to_voxel, padded)

    def triangles(self, xyz: Sequence[NDArray[Any]], corners: NDArray[np.int32], threads: int) -> Triangles:
        from voxcli.backends.triangles import Triangles

        return Triangles(xyz, corners)

    def unpack(
        self, points: NDArray[Any], counts: Ints, max_points: int, reduce: str
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """The features and the padded array, from hard mode's kept points one voxel after another."""
        points, rows = np.ascontiguousarray(points), np.repeat(np.arange(len(counts)), counts)
        return fold_groups(points, rows, counts, reduce), _padded(points, rows, counts, max_points)

    def dynamic_voxelize(self, xyz: NDArray[Any], lattice: Lattice, timer: Timer) -> Ints:
        cells = lattice.cells(xyz)[:, ::-1].copy()
        timer.lap("kernel")
        return cells

    def scatter_sum(self, features: NDArray[Any], starts: Ints, order: Ints, timer: Timer) -> NDArray[Any]:
        check_indices(order, len(features))
        counts = np.diff(starts, append=len(order))
        rows = np.repeat(np.arange(len(starts)), counts)
        sums = fold_groups(features.take(order, axis=0), rows, counts, "sum")
        timer.lap("kernel")
        return sums

    def scatter(
        self, target: NDArray[Any], axis: int, index: Ints, source: NDArray[Any], mode: str, timer: Timer
    ) -> NDArray[Any]:
        check_indices(index, target.shape[axis])
        position: list[Ints] = list(np.indices(index.shape, sparse=True))
        position[axis] = index
        places = np.ravel_multi_index(tuple(position), target.shape).ravel() if index.size else index.ravel()
        flat, values = target.reshape(-1), source.ravel()
        with np.errstate(all="ignore"):
            if mode == "replace":
                flat[places] = values  # NumPy documents that the last of repeated indices wins
            else:
                (np.add if mode == "add" else np.multiply).at(flat, places, values)
        timer.lap("kernel")
        return target

    def sum_last_axis(self, values: NDArray[Any], timer: Timer) -> NDArray[Any]:
        *leading, length = values.shape
        lanes = np.zeros((*leading, SUM_LANES), np.float32)
        with np.errstate(all="ignore"):
            for start in range(0, length, SUM_LANES):
                lanes[..., : min(SUM_LANES, length - start)] += values[..., start : start + SUM_LANES]
            while (half := lanes.shape[-1] // 2) > 0:
                lanes = lanes[..., :half] + lanes[..., half:]
            sums = lanes[..., 0].astype(values.dtype)
        timer.lap("kernel")
        return sums

    def trunc(self, values: NDArray[Any], timer: Timer) -> NDArray[Any]:
        with np.errstate(invalid="ignore"):
            whole = np.trunc(values, out=np.empty_like(values))
        timer.lap("kernel")
        return whole

    def trace_beams(
        self, beams: Beams, lattice: Lattice, state: NDArray[Any], threads: int | None
    ) -> Dropped:
        from voxcli.backends.beams import trace

        return trace(beams, lattice, state)


def _keys(cells: Ints, kept: Ints, shape: tuple[int, ...]) -> Ints:
    """Numbers that ascend as z, y, x do."""
    x, y, z = cells.T
    keys = z[kept].astype(np.int64)  # changed in place: fresh memory costs more than the arithmetic
    keys *= shape[1]
    keys += y[kept]
    if math.prod(shape) >= 2**63:  # only the order of the z, y rows matters, so their ranks will do
        keys = np.unique(keys, return_inverse=True)[1]
    keys *= shape[0]
    keys += x[kept]
    return keys


def _rows_by_table(keys: Ints, cells: int) -> Ints:
    """Each key's rank among the distinct ones. A small grid needs no sort."""
    occupied, ranks = np.zeros(cells, bool), np.empty(cells, np.intp)
    occupied[keys] = True
    distinct = np.flatnonzero(occupied)
    ranks[distinct] = np.arange(len(distinct))
    return ranks[keys]


def group(cells: Ints, kept: Ints, shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """The points `kept`, ordered by z, y, x and then by input order, and how many each voxel has."""
    keys = _keys(cells, kept, shape)
    index_bits = len(cells).bit_length()
    if math.prod(shape) << index_bits < 2**63:  # sorting values is several times faster than an argsort
        keys <<= index_bits
        keys |= kept
        keys.sort()
        order = keys & ((1 << index_bits) - 1)
        keys >>= index_bits
    else:
        by_key = np.argsort(keys, kind="stable")
        keys, order = keys[by_key], kept[by_key]
    borders = np.ones(len(keys) + 1, bool)
    borders[1:-1] = keys[1:] != keys[:-1]
    return order, np.diff(np.flatnonzero(borders))


def _apply_caps(order: Ints, counts: Ints, request: Request) -> tuple[Ints, Ints, int, int]:
    """Hard mode's groups, and how many points the point cap and the voxel cap dropped."""
    starts = np.cumsum(counts) - counts
    chosen = np.argsort(order[starts])[: request.max_voxels]
    offered = counts[chosen]
    taken = offered if request.max_points is None else np.minimum(offered, request.max_points)
    shift = np.repeat(starts[chosen] - (np.cumsum(taken) - taken), taken)
    capped = order[np.arange(len(shift)) + shift]
    return capped, taken, int(offered.sum()) - len(capped), len(order) - int(offered.sum())


def _padded(values: NDArray[Any], rows: Ints, counts: Ints, max_points: int) -> NDArray[Any]:
    """`rows` ascend."""
    shape = (len(counts), max_points, values.shape[1])
    require_padded_fits(*shape, values.itemsize)
    padded = np.zeros(shape, values.dtype)
    padded[rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]] = values
    return padded
