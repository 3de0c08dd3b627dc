"""Voxelizing a cloud that is in memory."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli import backends
from voxcli.backends import Backend
from voxcli.backends.base import require_dense_fits
from voxcli.cloud import Cloud, as_cloud
from voxcli.engine.prepare import account, prepare, select
from voxcli.engine.voting import Labels, labels_of, vote_labels
from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.request import Options, Request
from voxcli.settings.presets import preset
from voxcli.support.timing import Timer
from voxcli.voxels import Voxels, is_tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


def voxelize(
    points: Cloud | ArrayLike, grid: Grid, *, labels: Labels = None, **options: Unpack[Options]
) -> Voxels:
    """Voxelize a cloud, or an `[N, >=3]` array or tensor whose first columns are x, y, z.

    `labels` is a field's name or one integer per point. The options are those of the command line:
    `reduce`, `features`, `order`, `point_map`, `dtype`, `where`, `scale`, `max_points`, `max_voxels`,
    `padded`, `shuffle`, `ignore_label`, `mixed_labels`, `dense`, `backend`, `device` and `threads`.
    """
    request = Request(grid, **options)
    if is_tensor(points):
        return _voxelize_tensor(points, request, labels)
    backend = backends.shared(request.backend, request.device)
    return voxelize_cloud(as_cloud(points), request, backend, Timer(), labels)


class Voxelizer:
    """`voxelize` with fixed settings, for data loaders: picklable, and keeps its scratch memory."""

    def __init__(self, grid: Grid, **options: Unpack[Options]) -> None:
        self._start(Request(grid, **options))

    @classmethod
    def from_preset(cls, name: str, *, hard: bool = False, **options: Unpack[Options]) -> Voxelizer:
        """A voxelizer on a preset's grid; `hard` adds its test-time caps. Other options override it."""
        found = preset(name)
        if hard and found.max_points is None:
            raise UsageError(f"the preset {name} has no caps; give max_points and max_voxels instead of hard")
        caps: Options = {"max_points": found.max_points, "max_voxels": found.max_voxels} if hard else {}
        return cls(found.grid, **(caps | options))

    def _start(self, request: Request) -> None:
        self._request = request
        self._backend = backends.create(request.backend, request.device)
        self._backend.keep_scratch = True

    def __call__(self, points: Cloud | ArrayLike, *, labels: Labels = None) -> Voxels:
        if is_tensor(points):
            return _voxelize_tensor(points, self._request, labels, self._backend)
        return voxelize_cloud(as_cloud(points), self._request, self._backend, Timer(), labels)

    def __getstate__(self) -> Request:
        return self._request

    def __setstate__(self, request: Request) -> None:
        self._start(request)


def _voxelize_tensor(points: Any, request: Request, labels: Labels, own: Backend | None = None) -> Voxels:
    """`own` is the caller's instance of the request's backend, used unless the tensor is elsewhere."""
    from voxcli.backends.torch.staged import StagedBackend
    from voxcli.engine.resident import can_prepare, voxelize_resident
    from voxcli.engine.tensors import to_numpy, with_tensors

    choice = backends.for_tensor(request.backend, request.device, str(points.device))
    backend = own if own and choice == (request.backend, request.device) else backends.shared(*choice)
    if isinstance(backend, StagedBackend) and can_prepare(points, request, backend):
        with backend.hardware.working():
            return with_tensors(voxelize_resident(points, request, backend, labels), points.device)
    labels = to_numpy(labels) if is_tensor(labels) else labels
    result = voxelize_cloud(as_cloud(to_numpy(points)), request, backend, Timer(), labels)
    return with_tensors(result, points.device)


def voxelize_cloud(
    cloud: Cloud, request: Request, backend: Backend, timer: Timer, labels: Labels = None
) -> Voxels:
    point_labels = None if labels is None else labels_of(cloud, labels)
    chosen, rows = select(cloud, request)
    xyz, features, fields, lattice, _ = prepared = prepare(chosen, request, backend)
    if request.dense:
        require_dense_fits(len(fields), lattice)
    timer.lap("prepare" + backend.host_mark)

    asked = request if point_labels is None else dataclasses.replace(request, point_map=True)
    reduced = backend.voxelize(xyz, features, lattice, asked, timer)
    record, point_to_voxel, warnings = account(
        reduced, prepared, request, len(cloud), rows, lambda: (chosen if len(chosen) else cloud).bounds()
    )
    voxel_labels = None
    if point_labels is not None:
        voxel_labels = vote_labels(
            point_labels, point_to_voxel, len(reduced.coords), request.ignore_label, request.mixed_labels
        )
        timer.lap("labels" + backend.host_mark)
    result = Voxels(
        reduced.coords,
        reduced.features,
        reduced.counts,
        record,
        point_to_voxel if request.point_map else None,
        reduced.voxels,
        voxel_labels,
        warnings=cloud.warnings + warnings,
    )
    if request.dense:
        result = dataclasses.replace(result, dense=_dense(result, backend))
        timer.lap("dense")
    return result


def _dense(result: Voxels, backend: Backend) -> NDArray[Any]:
    nx, ny, nz = result.record.lattice.shape
    x, y, z = result.cells().astype(np.int64).T
    source = np.ascontiguousarray(result.features.T)
    index = np.broadcast_to((z * ny + y) * nx + x, source.shape)
    dense = np.zeros((len(source), nz, ny, nx), source.dtype)
    backend.scatter(dense.reshape(len(source), nz * ny * nx), 1, index, source, "replace", Timer())
    return dense
