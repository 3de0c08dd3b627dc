"""A short cut for data loaders: an array or a tensor like an earlier one goes straight to the backend.

So does a mesh of which only the cells are wanted.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from voxcli.aggregation.long_sums import MOST_TERMS, LongSumRule, long_sum_warnings, with_long_sums
from voxcli.backends import Backend
from voxcli.cloud import Cloud
from voxcli.grid import Lattice
from voxcli.options.table import MAX_POINTS
from voxcli.request import Request
from voxcli.support.arrays import Array, dtype_of
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Record, Voxels
from voxcli.warning import Warnings

# The options that a backend follows by itself, or that the first call has settled. Any other one, and so any
# new one, turns the short cut off.
ALLOWED = frozenset(
    (
        *("reduce", "order", "max_points", "max_voxels", "padded", "point_map"),
        *("dtype", "features", "backend", "device", "threads"),
    )
)
_FOR_CELLS_ALONE = ALLOWED - {"reduce", "max_points", "max_voxels", "point_map"}


class _Kind(NamedTuple):
    lattice: Lattice
    schema: Cloud  # with no points
    rule: LongSumRule | None


def _layout(points: Array) -> tuple[Any, ...]:
    """What arrays of one kind share. Empty unless the rows are packed."""
    if type(points) is not np.ndarray:
        return (points.shape[1:], points.dtype, points.device) if points.is_contiguous() else ()
    flags = points.flags
    return (points.shape[1:], points.strides, points.dtype) if flags.c_contiguous and flags.aligned else ()


class Shortcut:
    """Remembers, for one request, the kinds of array for which the driver had only to call the backend."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._allowed = (
            request.grid.range is not None
            and ALLOWED.issuperset(request.stated())
            and not request.has_statistics
        )
        self.takes_meshes = request.features == () and _FOR_CELLS_ALONE.issuperset(request.stated())
        self._kinds: dict[tuple[Any, ...], _Kind] = {}

    def learn(self, points: Array, cloud: Cloud, result: Voxels) -> None:
        """From the driver's `result` for `points`, of which it made this `cloud`."""
        record = result.record
        as_given = record.fields == cloud.names and dtype_of(points) == dtype_of(result.features) == "float32"
        nothing_added = (
            all(warning.code == "long-sum" for warning in result.notices) and result.labels is None
        )
        if self._allowed and as_given and nothing_added and (layout := _layout(points)):
            rule = LongSumRule.of(cloud, record.fields, record.lattice, self._request, "float32")
            schema = cloud.take(np.empty(0, np.intp))
            self._kinds[layout] = _Kind(record.lattice, schema, rule)

    def voxelize(self, points: Array, backend: Backend) -> Voxels | None:
        """None where the driver is needed, if only to say why the result is empty."""
        shape, request = points.shape, self._request
        known = self._kinds.get(_layout(points))
        if known is None or shape[0] > MAX_POINTS:
            return None
        lattice, schema, rule = known
        reduced = backend.voxelize(points[:, :3], points, lattice, request, UNTIMED)
        coords, features, counts, dropped, rows, padded = reduced
        if rule is not None:
            features = with_long_sums(rule, reduced, points, lambda: points[:, :3], lattice, request, backend)
        if not len(coords):
            return None
        notices: Warnings = ()
        if shape[0] - sum(dropped) - len(coords) >= MOST_TERMS and reduced.most_points() > MOST_TERMS:
            notices = long_sum_warnings(schema, request, lattice, "float32", reduced.most_points)
        record = Record(request, lattice, schema.names, shape[0], dropped)
        result = object.__new__(Voxels)  # the frozen class's constructor takes a quarter of a small call
        vars(result).update(
            coords=coords,
            features=features,
            counts=counts,
            record=record,
            point_to_voxel=rows,
            voxels=padded,
            notices=notices,
        )
        return result
