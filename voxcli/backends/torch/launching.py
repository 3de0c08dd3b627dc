"""Starting the kernels of `triton_kernels`, and the form that their tensors must have."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

LANES = 1024  # values that one program works on at a time
WIDEST = 32  # channels in one program

# A product and a sum must round apart. On an H100, eight warps fold long groups sooner than four or sixteen.
COMPILER_OPTIONS = {"enable_fp_fusion": False, "num_warps": 8}

INTEGERS_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def in_rows(table: Tensor) -> Tensor:
    """The kernels need each row's values side by side; the rows may have any gap."""
    return table if table.stride(1) == 1 else table.contiguous()


def bits(values: Tensor) -> Tensor:
    return values.view(INTEGERS_BY_SIZE[values.element_size()])


def launch(kernel: Any, items: int, *arguments: Any) -> None:
    """A kernel that has a lane for each item."""
    _start(kernel, math.ceil(items / LANES), *arguments, LANES)


def launch_tiles(kernel: Any, items: int, channels: int, *arguments: Any) -> None:
    """A kernel that has a lane for each item and channel. Its last arguments are those of the tiles."""
    width = min(WIDEST, 1 << max(channels - 1, 0).bit_length())
    block = LANES // width
    programs = math.ceil(items / block) * math.ceil(channels / width)
    _start(kernel, programs, *arguments, items, channels, block, width)


def _start(kernel: Any, programs: int, *arguments: Any) -> None:
    if programs:
        with np.errstate(all="ignore"):  # the interpreter computes in NumPy
            kernel[(programs,)](*arguments, **COMPILER_OPTIONS)
