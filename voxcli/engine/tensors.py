"""Tensors in, tensors out. Imported only once a caller has passed one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from voxcli import backends
from voxcli.backends.torch.staged import StagedBackend
from voxcli.support.timing import Timer
from voxcli.voxels import Array, Voxels


def widened(tensor: Tensor) -> Tensor:
    """NumPy has no bfloat16, so every backend works on it in float32. Gradients are not followed."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach()


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    """Shares the tensor's memory where it is on the CPU."""
    return widened(tensor).numpy(force=True)


def with_tensors(result: Voxels, device: torch.device) -> Voxels:
    moved = {name: torch.as_tensor(array, device=device) for name, array in result.arrays().items()}
    return dataclasses.replace(result, **moved)


def call_operator(operator: Callable[..., Array], name: str, device: str | None, *arguments: Any) -> Array:
    """One of `voxcli.engine.operators`, on arguments of which some are tensors."""
    first = arguments[0]
    is_tensor = isinstance(first, Tensor)
    backend = backends.shared(*backends.for_tensor(name, device, str(first.device) if is_tensor else "cpu"))

    def call(convert: Callable[[Tensor], Array]) -> Array:
        converted = (convert(value) if isinstance(value, Tensor) else value for value in arguments)
        result = operator(backend, Timer(), *converted)
        if not is_tensor:
            return result
        result = torch.as_tensor(result, device=first.device)
        return result.to(first.dtype) if result.is_floating_point() else result

    if is_tensor and isinstance(backend, StagedBackend):
        with backend.hardware.working():
            return call(widened)
    return call(to_numpy)
