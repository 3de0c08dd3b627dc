"""`voxcli.nn` on the CPU, by the kernels of `csrc/batches.cpp` and `csrc/layer.cpp`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from voxcli.backends.cpu import CpuBackend, native
from voxcli.backends.torch.grouping import FLOAT_DIGIT
from voxcli.backends.torch.layer import Grouping, Layer
from voxcli.grid import Bounds, Lattice
from voxcli.options.reductions import FOLDS


class NativeLayer(Layer):
    """It uses as many threads as torch does. Each voxel is reduced by one of them, in the points' order."""

    def __init__(self, backend: CpuBackend) -> None:
        self._backend = backend

    def bounds(self, xyz: Tensor) -> Bounds | None:
        return self._backend.bounds(_array(xyz), torch.get_num_threads())

    def group(self, xyz: Tensor, batch: Tensor | None, batch_size: int, lattice: Lattice) -> Grouping:
        if batch is not None and batch.element_size() < 4:
            batch = batch.int()
        clouds = None if batch is None else _array(batch.contiguous())
        if arrays := self._backend.group_batch(_array(xyz), clouds, lattice, torch.get_num_threads()):
            coords, index, counts = map(_tensor, arrays)
            return Grouping(coords, index, counts, index.new_empty(0, dtype=torch.int64))
        assert batch is not None
        batch, order = batch.sort(stable=True)
        grouping = self.group(xyz.index_select(0, order), batch, batch_size, lattice)
        return grouping._replace(rows=torch.empty_like(grouping.rows).index_copy_(0, order, grouping.rows))

    def group_cells(
        self, cells: Tensor, batch: Tensor | None, batch_size: int, shape: Sequence[int]
    ) -> Grouping:
        """Cells are points on a lattice of unit cubes."""
        dtype = "float32" if max(shape) <= FLOAT_DIGIT else "float64"
        xyz = _new((len(cells), 3), dtype)
        for axis, column in enumerate(_array(cells).T[::-1]):  # NumPy is slow over short rows
            xyz[:, axis] = column
        unit = Lattice(dtype, (1.0,) * 3, (0.0,) * 3, (0,) * 3, tuple(shape[::-1]))
        return self.group(_tensor(xyz), batch, batch_size, unit)

    def scatter(
        self, features: Tensor, index: Tensor, counts: Tensor, order: Tensor, reduce: str
    ) -> tuple[Tensor, Tensor | None]:
        table = _array(features if features.stride(1) == 1 else features.contiguous())
        shape = len(counts), table.shape[1]
        reduced = _new(shape, np.promote_types(table.dtype, np.float32))
        winners = _new(shape, np.int32) if reduce in ("max", "min") else None
        how, threads = FOLDS.index(reduce), torch.get_num_threads()
        native.reduce_by_voxel(table, _array(index), _array(counts), how, threads, reduced, winners)
        return _tensor(reduced), None if winners is None else _tensor(winners)

    def gather(self, values: Tensor, index: Tensor, fill: float) -> Tensor:
        table, filler = _array(values), _array(values.new_full(values.shape[1:], fill))
        copies = _new((len(index), table.shape[1]), table.dtype)
        threads = torch.get_num_threads()
        native.copy_to_points(_bytes(table), _bytes(filler), _array(index), threads, _bytes(copies))
        return _tensor(copies).view(values.dtype)

    def to_winners(self, values: Tensor, winners: Tensor, index: Tensor) -> Tensor:
        table = _array(values.contiguous())
        copies = _new((len(index), table.shape[1]), table.dtype)
        native.copy_to_winners(table, _array(winners), _array(index), torch.get_num_threads(), copies)
        return _tensor(copies).view(values.dtype)


def _new(shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    """In recycled memory, or else in NumPy's huge pages: torch's fresh pages cost more than the kernels do.

    It is aligned as torch's own memory is, since a matrix product can round differently at another address.
    """
    return np.ndarray(shape, dtype, *native.aligned_memory(math.prod(shape) * np.dtype(dtype).itemsize))


def _array(tensor: Tensor) -> NDArray[Any]:
    """It shares the tensor's memory. NumPy has no bfloat16, so that becomes int16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).view(np.uint8)


def _tensor(array: NDArray[Any]) -> Tensor:
    """It shares the array's memory. NumPy gives an empty array strides that a compiled model would reject."""
    tensor = torch.from_numpy(array)
    return tensor if array.size else tensor.new_empty(array.shape)
