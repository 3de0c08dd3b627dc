"""`--packed`: hard mode's kept points one voxel after another, and the arrays that follow from them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.backends.base import packed
from voxcli.backends.folds import fold_groups
from voxcli.backends.reference import NumpyBackend
from voxcli.request import Request
from voxcli.support.arrays import on_host
from voxcli.voxels import Voxels


class PackedVoxels:
    """The padded array of a packed result, which is made only for the rows that are asked for."""

    def __init__(self, points: NDArray[Any], counts: NDArray[Any], request: Request) -> None:
        self._points, self._counts, self._request = points, counts, request
        self._starts = counts.cumsum() - counts
        self.dtype, self.shape = points.dtype, (len(counts), request.max_points, points.shape[1])

    def __getitem__(self, rows: NDArray[Any]) -> NDArray[Any]:
        counts = self._counts[rows]
        shifts = self._starts[rows] - (counts.cumsum() - counts)
        points = self._points.take(shifts.repeat(counts) + np.arange(counts.sum()), 0)
        return unpacked(points, counts, self._request)["voxels"]

    def features(self) -> NDArray[Any]:
        rows = np.arange(len(self._counts)).repeat(self._counts)
        return fold_groups(self._points, rows, self._counts, self._request.reduce)


def unpacked(points: NDArray[Any], counts: NDArray[Any], request: Request) -> dict[str, NDArray[Any]]:
    """`features` and `voxels`."""
    backend = backends.shared("auto")
    assert isinstance(backend, NumpyBackend) and request.max_points  # auto is always a host backend
    features, voxels = backend.unpack(points, counts, request.max_points, request.reduce)
    return {"features": features, "voxels": voxels}


def loses_nothing(result: Voxels) -> bool:
    """Whether unpacking would give the result's own `features` and `voxels` back."""
    arrays, request = {name: on_host(one) for name, one in result.arrays().items()}, result.record.request
    voxels, counts = arrays.get("voxels"), arrays["counts"]
    shape = (len(counts), request.max_points, len(result.record.fields))
    if voxels is None or voxels.shape != shape or voxels.dtype != result.record.lattice.dtype:
        return False
    if not are_counts(counts, request):
        return False
    again = unpacked(packed(voxels, counts), counts, request)
    return all(
        array.dtype == arrays[name].dtype and array.tobytes() == arrays[name].tobytes()
        for name, array in again.items()
    )


def are_counts(counts: NDArray[Any], request: Request) -> bool:
    if counts.ndim != 1 or counts.dtype != np.int32:
        return False
    return bool(counts.min(initial=1) >= 1 and counts.max(initial=1) <= (request.max_points or 0))
