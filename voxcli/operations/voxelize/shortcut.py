"""A short cut for arrays like one for which the driver had nothing to do but call the backend."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.operations.common.lattices import CROWDED
from voxcli.options import MAX_POINTS
from voxcli.request import Request
from voxcli.support.timing import Timer
from voxcli.voxels import Record, Voxels


class _NoTimer(Timer):
    def lap(self, stage: str) -> None: ...

    def note(self, step: str, place: str) -> None: ...


_UNTIMED = _NoTimer()


def remember(points: NDArray[Any], names: tuple[str, ...], result: Voxels) -> None:
    """`names` are those of the array's columns."""
    request, lattice, fields, *_ = result.record
    plain = not (
        request.steps or request.has_cell_rule or request.dense or request.prepared or result.warnings
    )
    whole = fields == names and points.dtype == lattice.dtype == "float32" and points.flags.c_contiguous
    if plain and whole and request.grid.range is not None and request.sample_voxels is None:
        request.plans[points.shape[1:], points.strides, points.dtype] = lattice, fields


def planned(points: NDArray[Any], request: Request, backend: Backend) -> Voxels | None:
    """None where the driver is needed, also to put a warning into words."""
    shape = points.shape
    plan = request.plans.get((shape[1:], points.strides, points.dtype))
    if plan is None or shape[0] > MAX_POINTS or not points.flags.aligned:
        return None
    lattice, fields = plan
    coords, features, counts, dropped, rows, padded = backend.voxelize(
        points[:, :3], points, lattice, request, _UNTIMED
    )
    voxels = len(coords)
    if not voxels or (shape[0] - sum(dropped) - voxels >= CROWDED and counts.max() > CROWDED):
        return None
    return Voxels(coords, features, counts, Record(request, lattice, fields, shape[0], dropped), rows, padded)
