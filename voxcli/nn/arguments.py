"""Checks of types, devices and numbers of dimensions. They read no values, so torch can trace them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from voxcli.errors import DataError, UsageError

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def described(tensor: Tensor) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"


def require_tensor(given: object, name: str) -> None:
    if not isinstance(given, Tensor):
        raise DataError(
            f"got a {type(given).__name__} for the {name}; give a tensor, as torch.as_tensor makes"
        )


def require_integers(given: Tensor, name: str, dimensions: int, form: str) -> None:
    require_tensor(given, name)
    if given.dtype not in _INTEGERS or given.dim() != dimensions:
        raise DataError(f"got {described(given)} for the {name}; give int32 or int64 {form}")


def require_same_device(one: Tensor, name: str, other: Tensor, other_name: str) -> None:
    if one.device != other.device:
        raise DataError(
            f"got the {name} on {one.device} and the {other_name} on {other.device}; put them on one device"
        )


def refuse_forward_mode(tensor: Tensor) -> None:
    """Torch would take an operator's tangent for zero, with no error."""
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise UsageError("voxcli has no forward-mode derivatives; use backward or torch.autograd.grad")


def joined(clouds: Any, name: str) -> Tensor:
    """One row for each point, from such a table itself, from a list of them, or from `[B, N, C]`."""
    if not isinstance(clouds, (list, tuple)):  # torch 2.6 cannot trace a union
        require_tensor(clouds, name)
        if clouds.dim() not in (2, 3):
            raise DataError(f"the {name} are {described(clouds)}; give [N, C], [B, N, C] or a list of [N, C]")
        return clouds if clouds.dim() == 2 else clouds.flatten(0, 1)
    if not clouds:
        raise DataError(f"the list of {name} is empty; give at least one cloud, which may have no points")
    for number, cloud in enumerate(clouds):
        require_tensor(cloud, f"{name} of cloud {number}")
        require_same_device(cloud, f"{name} of cloud {number}", clouds[0], "first cloud's")
        if cloud.dim() != 2 or cloud.shape[1] != clouds[0].shape[1] or cloud.dtype != clouds[0].dtype:
            raise DataError(
                f"the {name} of cloud {number} are {described(cloud)}; give [N, C] for each cloud, "
                "with the same C and type"
            )
    return torch.cat(clouds)
