"""Joining the results of several clouds into one batch."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from voxcli.errors import UsageError
from voxcli.support.arrays import Array, is_tensor, library
from voxcli.voxels import Voxels


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows of several results, one result after another. Arrays that they lack are None."""

    batch_size: int
    coords: Array  # int32 [M, 4]: the cloud's number, then the result's own three columns
    features: Array
    counts: Array
    point_to_voxel: Array = None  # rows of this batch, for the clouds' points one after another
    voxels: Array = None
    labels: Array = None
    dense: Array = None  # [B, C, Z, Y, X]


def collate(results: Sequence[Voxels]) -> Batch:
    """Join results that were made with the same settings; suits a `DataLoader`'s `collate_fn`."""
    if not len(results):
        raise UsageError("there is nothing to collate; give at least one result")
    if len(set(map(_layout, results))) > 1:
        raise UsageError("the results differ in their arrays or settings; make them with one Voxelizer")
    xp = library(results[0].coords)
    columns = {name: [getattr(result, name) for result in results] for name in results[0].arrays()}
    columns["coords"] = [
        xp.concatenate([xp.full_like(coords[:, :1], number), coords], 1)
        for number, coords in enumerate(columns["coords"])
    ]
    if "point_to_voxel" in columns:
        firsts = itertools.accumulate(map(len, results), initial=0)
        columns["point_to_voxel"] = [
            xp.where(rows < 0, rows, rows + first)
            for rows, first in zip(columns["point_to_voxel"], firsts, strict=False)
        ]
    joined = {
        name: (xp.stack if name == "dense" else xp.concatenate)(parts) for name, parts in columns.items()
    }
    return Batch(len(results), **joined)


def _layout(result: Voxels) -> tuple[object, ...]:
    request = result.record.request
    shapes = tuple((name, tuple(array.shape[1:])) for name, array in result.arrays().items())
    return request.grid, request.order, request.reduce, is_tensor(result.coords), shapes
