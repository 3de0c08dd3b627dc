"""Tensors in, tensors out. Imported only once a caller has passed one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from voxcli import backends
from voxcli.backends import Backend
from voxcli.backends.torch.staged import StagedBackend
from voxcli.cloud import Cloud, as_cloud
from voxcli.operations.base import Outcome
from voxcli.operations.voxelize.shortcut import Shortcut
from voxcli.request import Request
from voxcli.settings.values import Settings
from voxcli.sources.arguments import column_layouts
from voxcli.support.arrays import Array, needs_gradients, never_compiled, on_host, widened
from voxcli.voxels import Voxels

_WITHOUT_FLOAT64 = {"label_map", "where", "shuffle"}


def array_for(backend: Backend, points: Tensor, request: Request) -> Array:
    """The points on the backend's device. They stay on the host if they may need a float64 it lacks."""
    short = points.is_floating_point() and points.element_size() <= 4
    single = (
        short
        and request.coordinates == "cartesian"
        and request.dtype != "float64"
        and _WITHOUT_FLOAT64.issuperset(request.steps)
    )
    if isinstance(backend, StagedBackend) and (single or backend.hardware.has_float64):
        return backend.hardware.upload(widened(points))
    return on_host(points)


@never_compiled
def voxelize_tensor(
    points: Tensor,
    settings: Settings,
    shortcut: Shortcut | None,
    own: Backend | None,
    voxelize: Callable[[Cloud, Backend, Settings], tuple[Voxels, Outcome[Voxels]]],
) -> Voxels[Any]:
    """Calls `voxelize` with the backend that suits the tensor, and brings the result to the tensor's device.

    `own` is the caller's instance of the request's backend, which is used unless the tensor is elsewhere.
    """
    request, is_tracked = settings.request, needs_gradients(points)
    if is_tracked:
        settings, shortcut = settings.with_request(request.replace(point_map=True)), None
    choice = backends.for_tensor(request.backend, request.device, str(points.device))
    backend = own if own and choice == (request.backend, request.device) else backends.shared(*choice)
    with backend.hardware.working() if isinstance(backend, StagedBackend) else torch.no_grad():
        array = array_for(backend, points, request)
        result = shortcut.voxelize(array, backend) if shortcut else None
        if result is None:
            result, outcome = voxelize(as_cloud(array, column_layouts(settings)), backend, settings)
            if shortcut:
                shortcut.learn(array, outcome.chunks[0].cloud, result)
    moved = {name: torch.as_tensor(array, device=points.device) for name, array in result.arrays().items()}
    result = dataclasses.replace(result, **moved)
    if not is_tracked:
        return result
    from voxcli.operations.voxelize.gradients import with_gradients

    result = with_gradients(result, points, outcome.chunks[0], outcome.input_rows)
    if request.point_map:
        return result
    record = result.record._replace(request=result.record.request.replace(point_map=False))
    return dataclasses.replace(result, point_to_voxel=None, record=record)
