"""Checks of types, devices and numbers of dimensions. They read no values, so torch can trace them."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from voxcli.errors import DataError, UsageError

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def described(given: Any) -> str:
    if not isinstance(given, Tensor):
        return f"a value of type {type(given).__name__}"
    return f"{str(given.dtype).removeprefix('torch.')} {list(given.shape)}"


def require_tensor(
    given: Any, name: str, types: tuple[torch.dtype, ...], dimensions: tuple[int, ...], form: str
) -> None:
    if not isinstance(given, Tensor) or given.dtype not in types or given.dim() not in dimensions:
        raise DataError(f"got {described(given)} for the {name}; give a tensor of {form}")


def require_same_device(one: Tensor, name: str, other: Tensor, other_name: str) -> None:
    if one.device != other.device:
        raise DataError(
            f"got the {name} on {one.device} and the {other_name} on {other.device}; put them on one device"
        )


def is_whole(number: Any) -> bool:
    return isinstance(number, (int, torch.SymInt, np.integer))  # torch 2.6 cannot trace a union


def refuse_forward_mode(tensor: Tensor) -> None:
    """Torch would take an operator's tangent for zero, with no error."""
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise UsageError("voxcli.nn has no forward-mode derivatives; use backward or torch.autograd.grad")
