"""Tensors in, tensors out. Imported only once a caller has passed one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from voxcli import backends
from voxcli.backends import Backend
from voxcli.backends.torch.staged import StagedBackend
from voxcli.cloud import Cloud, as_cloud
from voxcli.request import Request
from voxcli.support.arrays import on_host, widened
from voxcli.voxels import Voxels

_WITHOUT_FLOAT64 = {"label_map", "where", "shuffle"}


def cloud_for(
    backend: Backend, points: Tensor, request: Request, layouts: Sequence[tuple[str, ...]] = ()
) -> Cloud:
    """The points on the backend's device. They stay on the host if they may need a float64 it lacks."""
    short = points.is_floating_point() and points.element_size() <= 4
    single = (
        short
        and request.coordinates == "cartesian"
        and request.dtype != "float64"
        and _WITHOUT_FLOAT64.issuperset(request.steps)
    )
    if isinstance(backend, StagedBackend) and (single or backend.hardware.has_float64):
        return as_cloud(backend.hardware.upload(widened(points)), layouts)
    return as_cloud(on_host(points), layouts)


def voxelize_tensor(
    points: Tensor,
    request: Request,
    own: Backend | None,
    layouts: Sequence[tuple[str, ...]],
    voxelize: Callable[[Cloud, Backend], Voxels],
) -> Voxels:
    """Calls `voxelize` with the backend that suits the tensor, and brings the result to the tensor's device.

    `own` is the caller's instance of the request's backend, which is used unless the tensor is elsewhere.
    """
    choice = backends.for_tensor(request.backend, request.device, str(points.device))
    backend = own if own and choice == (request.backend, request.device) else backends.shared(*choice)
    with backend.hardware.working() if isinstance(backend, StagedBackend) else torch.no_grad():
        result = voxelize(cloud_for(backend, points, request, layouts), backend)
    moved = {name: torch.as_tensor(array, device=points.device) for name, array in result.arrays().items()}
    return dataclasses.replace(result, **moved)
