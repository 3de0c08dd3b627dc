"""What became of each point of a result: it was kept, or dropped for one of the `FATE_CODES`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.backends.reference import group
from voxcli.cells.rules import with_cell_rule
from voxcli.cloud import XYZ
from voxcli.operations.voxelize.assembly import voxelize_chunks
from voxcli.steps.applying import FATE_CODES, mark
from voxcli.steps.base import Chunk
from voxcli.steps.compiling import steps_of
from voxcli.steps.implied import with_implied_steps
from voxcli.support.arrays import cast
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Voxels


def fates_of(
    chunks: Sequence[Chunk], result: Voxels, stride: int = 1
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """Every `stride`-th point as the steps transform it, and its code, which is 0 if it was kept."""
    request, start, places, marks = result.record.request, 0, [], []
    for chunk in chunks:
        some = chunk.take(np.arange(-start % stride, len(chunk.cloud), stride))
        some = with_implied_steps(some, request)
        shown, own = mark(some, steps_of(request, some.options))
        places.append(shown.cloud.table(XYZ, np.float64))
        marks.append(np.zeros(len(shown.cloud), np.uint8) if own is None else own)
        start += len(chunk.cloud)
    xyz, fates, code = np.concatenate(places), np.concatenate(marks), FATE_CODES
    lattice, backend = result.record.lattice, with_cell_rule(backends.shared("auto"), request)
    cells = backend.dynamic_voxelize(cast(xyz, lattice.dtype), lattice, UNTIMED)[:, ::-1]
    fates[(fates == 0) & (cells[:, 0] < 0)] = code["out_of_range"]
    if (dropped := result.record.dropped).max_points or dropped.max_voxels or dropped.min_points:
        result = with_point_map(chunks, result)
        lost = np.flatnonzero((fates == 0) & (result.point_to_voxel[::stride] < 0))
        with_its_voxel = code["min_points" if dropped.min_points else "max_voxels"]
        fates[lost] = np.where(_has_voxel(cells[lost], result), code["max_points"], with_its_voxel)
    fates[~(np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2]))] = code["non_finite"]
    return xyz, fates


def with_point_map(chunks: Sequence[Chunk], result: Voxels) -> Voxels:
    if result.point_to_voxel is not None:
        return result
    request = result.record.request
    mapping = request.replace(
        point_map=True, features=(), reduce="sum", stats=None, padded=False, dense=False
    )
    return voxelize_chunks(chunks, mapping, backends.shared(request.backend, request.device), UNTIMED)


def _has_voxel(cells: NDArray[Any], result: Voxels) -> NDArray[np.bool_]:
    """Whether each of `cells` is a voxel of `result`."""
    both = np.concatenate([result.cells(), cells])
    order, sizes = group(both, np.arange(len(both)), result.record.lattice.shape)
    found = np.empty(len(both), bool)
    # A group keeps its members' order, so a voxel of the result leads its group.
    found[order] = np.repeat(order[np.cumsum(sizes) - sizes] < len(result), sizes)
    return found[len(result) :]
