"""Reducing any number of points that fall into few voxels, with no more than a chunk in memory."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend, Reduced
from voxcli.grid import Lattice
from voxcli.operations.common.cell_rules import with_wide_features
from voxcli.request import Request
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped


def carry(
    chunks: Iterable[tuple[NDArray[Any], NDArray[Any]]],
    lattice: Lattice,
    request: Request,
    backend: Backend,
    timer: Timer,
    most_voxels: int,
    dtype: str,
) -> Reduced | None:
    """Voxelize chunks of coordinates and features in turn. Returns None beyond `most_voxels` voxels.

    The features are of the type `dtype`, and there must be at least one chunk.

    Each voxel found so far is prepended to the next chunk as one point, whose features are its running
    result. The backend thus adds in input order, whereas merging partial sums would round differently.
    """
    how = "sum" if request.reduce == "mean" else request.reduce
    step = request.replace(reduce=how, point_map=True, max_points=None, max_voxels=None)
    backend = backend if dtype == lattice.dtype else with_wide_features(backend, request)
    state: Any = None
    places: Any = None  # a point of each voxel
    dropped = Dropped()
    for xyz, features in chunks:
        if state is not None:
            xyz, features = np.concatenate([places, xyz]), np.concatenate([state.features, features])
        reduced = backend.voxelize(xyz, features.astype(dtype, copy=False), lattice, step, timer)
        if len(reduced.counts) > most_voxels:
            return None
        if state is not None:
            reduced.counts[reduced.point_to_voxel[: len(places)]] += state.counts - 1
        member = np.empty(len(reduced.counts) + 1, np.intp)  # the last is for dropped points
        member[reduced.point_to_voxel] = np.arange(len(xyz))
        state, places = reduced, xyz[member[:-1]]
        dropped = dropped.plus(reduced.dropped)
        timer.lap("carry" + backend.host_mark)
    return Reduced(
        state.coords, finished(state.features, state.counts, request.reduce), state.counts, dropped
    )


def finished(running: NDArray[Any], counts: NDArray[Any], reduce: str) -> NDArray[Any]:
    """Turns running results into features, in place: a mean's sums are divided, and every NaN is the same."""
    if reduce == "mean":
        with np.errstate(all="ignore"):
            running /= counts.astype(running.dtype)[:, None]
    if np.isnan(running.min(initial=0)):
        running[np.isnan(running)] = np.nan
    return running
