"""The most frequent value in each voxel, for arrays and tensors."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.errors import DataError
from voxcli.request import Request
from voxcli.support.arrays import Array, cast, dtype_of, full, is_tensor, library, on_device_of, type_holding


def majority(values: Array, rows: Array, voxels: int, weights: Array = None) -> Array:
    """Each voxel's most frequent value; a tie goes to the smallest, and a voxel with no vote gets 0.

    `rows` is each value's voxel, never negative. `weights`, for arrays, says how many votes each value has.
    """
    xp, winners = library(values), full(values, (voxels,), 0)
    winners[rows] = values
    # Most voxels are unanimous, and only the others need their votes counted.
    contested = _disagreeing(values, rows, winners)[rows]
    if not contested.any():
        return winners
    candidates, choice = xp.unique(values[contested], return_inverse=True)
    count = len(candidates)
    ballots = cast(rows[contested], np.int64) * count + choice
    if weights is None:
        ballots, votes = xp.unique(ballots, return_counts=True)
    else:
        ballots, which = np.unique(ballots, return_inverse=True)
        votes = np.bincount(which, weights[contested]).astype(np.int64)
    # A score orders by votes, then by the smaller candidate.
    row, scores = ballots // count, votes * count + (count - 1 - ballots % count)
    best = full(values, (voxels,), 0, np.int64)
    if is_tensor(best):
        best.scatter_reduce_(0, row, scores, "amax")
    else:
        np.maximum.at(best, row, scores)
    winners[row] = candidates[count - 1 - best[row] % count]
    return winners


def first_points(rows: NDArray[np.int32], counts: NDArray[np.int32], backend: Backend) -> NDArray[np.int32]:
    """The position of each voxel's first point. Every point must have a voxel."""
    if kernels := backend.column_kernels:
        return kernels.first((rows, counts))
    return _first(np.arange(len(rows), dtype=np.int32), rows, len(counts))


def _first(values: Array, rows: Array, voxels: int) -> Array:
    """Each voxel's first value, or 0 if it has none."""
    if not is_tensor(values):
        winners = np.zeros(voxels, values.dtype)
        winners[rows[::-1].astype(np.intp)] = values[::-1]  # of repeated rows, the last to be written stays
        return winners
    count = len(values)
    firsts = full(rows, (voxels,), count, np.int32)
    firsts.scatter_reduce_(0, rows.long(), on_device_of(rows, np.arange(count, dtype=np.int32)), "amin")
    return library(values).concatenate([values, full(values, (1,), 0)])[firsts]


def _disagreeing(values: Array, rows: Array, expected: Array) -> Array:
    return _any_in(rows[values != expected[rows]], len(expected))


def _any_in(rows: Array, voxels: int) -> Array:
    found = full(rows, (voxels,), False, bool)
    found[rows] = True
    return found


def vote_labels(
    labels: Array, point_to_voxel: Array, voxels: int, request: Request, weights: Array = None
) -> Array:
    """Each voxel's label: the most frequent among its points, or the first if the request says so.

    Points with the ignored label do not vote. A voxel with no vote gets that label, and so does one whose
    votes differ if `mixed_labels` is "ignore". `weights` is passed to `majority`.
    """
    ignore, stored = request.ignore_label, dtype_of(labels)
    if is_tensor(labels):  # torch has few kernels for the other integers
        labels = labels.long()
        if stored == np.uint64 and (labels < 0).any():
            raise DataError("a label is 2**63 or more; number the classes from 0")
    voting = point_to_voxel >= 0 if ignore is None else (point_to_voxel >= 0) & (labels != ignore)
    labels, rows = (labels, point_to_voxel) if voting.all() else (labels[voting], point_to_voxel[voting])
    if request.first_label:
        winners = _first(labels, rows, voxels)
    else:
        winners = majority(labels, rows, voxels, None if weights is None else weights[voting])
    if ignore is None:
        return cast(winners, stored)
    undecided = ~_any_in(rows, voxels)
    if request.mixed_labels == "ignore":
        undecided |= _disagreeing(labels, rows, winners)
    stored = type_holding(stored, ignore)
    winners = winners if is_tensor(winners) else cast(winners, stored)
    winners[undecided] = ignore
    return cast(winners, stored)
