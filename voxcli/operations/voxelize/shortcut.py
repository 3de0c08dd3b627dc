"""A short cut for data loaders: an array like an earlier one goes straight to the backend."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.grid import Lattice
from voxcli.operations.common.lattices import CROWDED
from voxcli.options import MAX_POINTS
from voxcli.request import Request
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Record, Voxels

# The options that a backend follows by itself, or that the first call has settled. Any other one, and so any
# new one, turns the short cut off.
ALLOWED = frozenset(
    (
        *("reduce", "order", "max_points", "max_voxels", "padded", "point_map"),
        *("dtype", "features", "backend", "device", "threads"),
    )
)


class Shortcut:
    """Remembers, for one request, the kinds of array for which the driver had only to call the backend."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._allowed = request.grid.range is not None and ALLOWED.issuperset(request.stated())
        self._kinds: dict[tuple[Any, ...], tuple[Lattice, tuple[str, ...]]] = {}

    def learn(self, points: NDArray[Any], names: tuple[str, ...], result: Voxels) -> None:
        """From the driver's `result` for `points`, whose columns have these `names`."""
        record = result.record
        as_given = record.fields == names and points.dtype == record.lattice.dtype == "float32"
        nothing_added = not result.warnings and result.labels is None
        if self._allowed and as_given and nothing_added and points.flags.c_contiguous:
            self._kinds[points.shape[1:], points.strides, points.dtype] = record.lattice, record.fields

    def voxelize(self, points: NDArray[Any], backend: Backend) -> Voxels | None:
        """None where the driver is needed, if only to put a warning into words."""
        shape, request = points.shape, self._request
        known = self._kinds.get((shape[1:], points.strides, points.dtype))
        if known is None or shape[0] > MAX_POINTS or not points.flags.aligned:
            return None
        lattice, fields = known
        coords, features, counts, dropped, rows, padded = backend.voxelize(
            points[:, :3], points, lattice, request, UNTIMED
        )
        voxels = len(coords)
        if not voxels or (shape[0] - sum(dropped) - voxels >= CROWDED and counts.max() > CROWDED):
            return None
        record = Record(request, lattice, fields, shape[0], dropped)
        return Voxels(coords, features, counts, record, rows, padded)
