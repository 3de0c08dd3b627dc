"""Labels, and the most frequent value in each voxel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.cloud import Cloud
from voxcli.errors import DataError
from voxcli.voxels import type_holding

# A field's name, or one integer per point.
Labels = str | ArrayLike | None


def labels_of(cloud: Cloud, labels: str | ArrayLike) -> NDArray[Any]:
    """One integer per point, from a field or an array."""
    values = cloud[labels] if isinstance(labels, str) else np.asarray(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (len(cloud),):
        raise DataError(
            f"{cloud.source}: {len(cloud):,} points but {values.size:,} labels; give one label per point"
        )
    if values.dtype.kind in "iu":
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind in "fb":  # .bin and text files keep labels as floats
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.int64)
        if np.array_equal(whole, values):
            return whole
    raise DataError(f"{cloud.source}: the labels are not whole numbers; choose a field or file of class ids")


def majority(values: NDArray[Any], rows: NDArray[Any], voxels: int) -> NDArray[Any]:
    """Each voxel's most frequent value; a tie goes to the smallest, and a voxel with no vote gets 0.

    `rows` is each value's voxel, never negative.
    """
    winners = np.zeros(voxels, values.dtype)
    winners[rows] = values
    # Most voxels are unanimous, and only the others need their votes counted.
    contested = _disagreeing(values, rows, winners)[rows]
    if not contested.any():
        return winners
    candidates, choice = np.unique(values[contested], return_inverse=True)
    ballots, votes = np.unique(
        rows[contested].astype(np.int64) * len(candidates) + choice, return_counts=True
    )
    row, candidate = np.divmod(ballots, len(candidates))
    # A score orders by votes, then by the smaller candidate.
    best = np.zeros(voxels, np.int64)
    np.maximum.at(best, row, votes * len(candidates) + (len(candidates) - 1 - candidate))
    winners[row] = candidates[len(candidates) - 1 - best[row] % len(candidates)]
    return winners


def _disagreeing(values: NDArray[Any], rows: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.bool_]:
    voxels = np.zeros(len(expected), bool)
    voxels[rows[values != expected[rows]]] = True
    return voxels


def vote_labels(
    labels: NDArray[Any], point_to_voxel: NDArray[Any], voxels: int, ignore: int | None, mixed: str
) -> NDArray[Any]:
    """A label per voxel. `ignore` casts no vote; it goes to voxels with none and, on request, mixed ones."""
    kept = point_to_voxel >= 0
    labels, rows = labels[kept], point_to_voxel[kept]
    if ignore is None:
        return majority(labels, rows, voxels)
    voting = labels != ignore
    labels, rows = labels[voting], rows[voting]
    winners = majority(labels, rows, voxels).astype(type_holding(labels.dtype, ignore))
    if mixed == "ignore":
        winners[_disagreeing(labels, rows, winners)] = ignore
    winners[np.bincount(rows, minlength=voxels) == 0] = ignore
    return winners
