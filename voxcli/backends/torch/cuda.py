"""The `cuda` backend: fused Triton kernels around one stable radix sort."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voxcli.backends.torch.grouping import Groups, lattice_tensors
from voxcli.backends.torch.plain import TorchBackend
from voxcli.errors import BackendError, UsageError
from voxcli.grid import Lattice
from voxcli.support.timing import Timer

LANES = 1024  # values that one program works on at a time
WIDEST = 32  # channels in one program

# A program waits for its largest group, so larger ones than this go to torch's kernel, a thread for each.
CROWDED = 128

# A product and a sum must round apart.
COMPILER_OPTIONS = {"enable_fp_fusion": False}


class CudaBackend(TorchBackend):
    name = "cuda"

    def __init__(self, device: str | None = None) -> None:
        interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        kind = "cpu" if interpreted else "cuda"
        if device is not None and device.partition(":")[0] != kind:
            raise UsageError(f"the cuda backend has no device {device!r}; give cuda or cuda:N")
        if not interpreted and torch.version.cuda is None:
            raise BackendError("the cuda backend needs an NVIDIA GPU and a CUDA build of torch; install one")
        if not interpreted and not torch.cuda.is_available():
            raise BackendError("the cuda backend finds no NVIDIA GPU; check the driver with nvidia-smi")
        from voxcli.backends.torch import triton_kernels

        super().__init__(device or kind)
        self._kernels = triton_kernels
        if interpreted:
            self.device = "cpu (Triton's interpreter)"

    def cells(self, xyz: Tensor, lattice: Lattice) -> Tensor:
        xyz, count = _in_rows(xyz), len(xyz)
        cells = xyz.new_empty((count, 3), dtype=torch.int32)
        floats, integers = lattice_tensors(lattice, xyz.device)
        _launch(self._kernels.write_cells, count, xyz, floats, integers, cells, xyz.stride(0), count)
        return cells

    def group(self, xyz: Tensor, lattice: Lattice) -> tuple[Groups, Tensor, int]:
        volume = math.prod(lattice.shape)
        if volume >= 2**63:
            return super().group(xyz, lattice)
        xyz, count = _in_rows(xyz), len(xyz)
        floats, integers = lattice_tensors(lattice, xyz.device)
        keys = xyz.new_empty(count, dtype=torch.int32 if volume < 2**31 else torch.int64)  # half the passes
        tallies = xyz.new_zeros(2, dtype=torch.int32)
        _launch(self._kernels.write_keys, count, xyz, floats, integers, keys, tallies, xyz.stride(0), count)
        keys, order = keys.sort(stable=True)
        inside, non_finite = tallies.tolist()
        keys = keys[count - inside :]  # the dropped points sort first
        groups = Groups.of_runs(keys, order[count - inside :])
        voxels = len(groups.starts)
        coords = xyz.new_empty((voxels, 3), dtype=torch.int32)
        _launch(self._kernels.write_coords, voxels, keys, groups.starts, integers, coords, voxels)
        return groups, coords, non_finite

    def reduce(self, table: Tensor, groups: Groups, reduce: str, timer: Timer) -> Tensor:
        count, channels = len(groups.counts), table.shape[1]
        if reduce in ("first", "last") or not len(groups.order) or not channels:
            return super().reduce(table, groups, reduce, timer)
        table = _in_rows(table)
        reduced = table.new_empty((count, channels))
        bits = reduced.view(torch.int32 if table.dtype == torch.float32 else torch.int64)
        width = min(WIDEST, 1 << (channels - 1).bit_length())
        block = LANES // width
        programs = math.ceil(count / block) * math.ceil(channels / width)
        arguments = (table, *groups, bits, table.stride(0), count, channels, CROWDED, reduce, block, width)
        _start(self._kernels.reduce_groups, programs, *arguments)
        crowded = (groups.counts > CROWDED).nonzero()[:, 0]
        if len(crowded):
            reduced[crowded] = super().reduce(table, groups.choose(crowded), reduce, timer)
        return reduced


def _in_rows(table: Tensor) -> Tensor:
    """The kernels need each row's values side by side; the rows may have any gap."""
    return table if table.stride(1) == 1 else table.contiguous()


def _launch(kernel: Any, items: int, *arguments: Any) -> None:
    """A kernel that has a lane per item."""
    _start(kernel, math.ceil(items / LANES), *arguments, LANES)


def _start(kernel: Any, programs: int, *arguments: Any) -> None:
    if programs:
        with np.errstate(all="ignore"):  # the interpreter computes in NumPy
            kernel[(programs,)](*arguments, **COMPILER_OPTIONS)
