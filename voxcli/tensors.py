"""Tensors in, tensors out. Imported only once a caller has passed one."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray

from voxcli.voxels import Voxels

if TYPE_CHECKING:
    from torch import Tensor


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    """Shares the tensor's memory where it is on the CPU. NumPy has no bfloat16, so that becomes float32."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def with_tensors(result: Voxels, device: torch.device) -> Voxels:
    moved = {name: torch.as_tensor(array, device=device) for name, array in result.arrays().items()}
    return dataclasses.replace(result, **moved)
