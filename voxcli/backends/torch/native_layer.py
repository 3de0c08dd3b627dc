"""`voxcli.nn` on the CPU: the `cpu` backend's grouping, and the kernels of `csrc/layer.cpp`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from voxcli.backends.base import Backend
from voxcli.backends.cpu import native
from voxcli.backends.torch.folding import total_type
from voxcli.backends.torch.grouping import FLOAT_DIGIT
from voxcli.backends.torch.layer import Grouping, Layer
from voxcli.grid import Bounds, Lattice
from voxcli.options.reductions import FOLDS
from voxcli.request import Request
from voxcli.support.threads import in_threads
from voxcli.support.timing import UNTIMED

_POINTS_A_THREAD = 100_000  # with fewer, a thread costs more than it saves
_WITH_POINT_MAP = Request(point_map=True)


class _Run(NamedTuple):
    """The points of one cloud, which lie side by side."""

    cloud: int
    points: slice


class NativeLayer(Layer):
    """It uses as many threads as torch does. Each voxel is reduced by one of them, in the points' order."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def bounds(self, xyz: Tensor) -> Bounds | None:
        return self._backend.bounds(_array(xyz), torch.get_num_threads())

    def group(self, xyz: Tensor, batch: Tensor | None, batch_size: int, lattice: Lattice) -> Grouping:
        runs = [_Run(0, slice(None))] if batch is None else _runs_that_ascend(_array(batch))
        if runs is not None:
            return self._group_runs(_array(xyz), runs, lattice)
        assert batch is not None
        batch, order = batch.sort(stable=True)
        grouping = self.group(xyz[order], batch, batch_size, lattice)
        return grouping._replace(rows=torch.empty_like(grouping.rows).index_copy_(0, order, grouping.rows))

    def _group_runs(self, xyz: NDArray[Any], runs: Sequence[_Run], lattice: Lattice) -> Grouping:
        """Each cloud is grouped alone, and the threads are shared out among the clouds."""
        threads = torch.get_num_threads()
        at_once = max(1, min(threads, len(runs), len(xyz) // _POINTS_A_THREAD))
        request = _WITH_POINT_MAP.replace(threads=threads // at_once)
        kept = [run for run in runs if run.cloud >= 0]
        parts = in_threads(
            lambda run: self._backend.group(xyz[run.points], lattice, request, UNTIMED), kept, at_once
        )

        voxels = sum(len(part.counts) for part in parts)
        tensors = [_empty(shape, torch.int32) for shape in ((voxels, 4), (len(xyz),), (voxels,))]
        coords, index, counts = map(_array, tensors)
        index[: kept[0].points.start or 0 if kept else None] = -1
        first = 0
        for run, part in zip(kept, parts, strict=True):
            own = slice(first, first + len(part.counts))
            coords[own, 0], coords[own, 1:], counts[own] = run.cloud, part.coords, part.counts
            rows = np.add(part.point_to_voxel, first, out=index[run.points])
            if first and any(part.dropped):
                np.copyto(rows, -1, where=part.point_to_voxel < 0)
            first = own.stop
        return Grouping(*tensors, _empty((0,), torch.int64))

    def group_cells(
        self, cells: Tensor, batch: Tensor | None, batch_size: int, shape: Sequence[int]
    ) -> Grouping:
        """Cells are points on a lattice of unit cubes."""
        dtype = "float32" if max(shape) <= FLOAT_DIGIT else "float64"
        xyz = np.zeros((len(cells), 4), dtype)  # the kernels read rows of four the fastest
        for axis, column in enumerate(_array(cells).T[::-1]):
            xyz[:, axis] = column
        unit = Lattice(dtype, (1.0,) * 3, (0.0,) * 3, (0,) * 3, tuple(shape[::-1]))
        return self.group(torch.from_numpy(xyz[:, :3]), batch, batch_size, unit)

    def scatter(
        self, features: Tensor, index: Tensor, counts: Tensor, order: Tensor, reduce: str
    ) -> tuple[Tensor, Tensor | None]:
        features = features if features.stride(1) == 1 else features.contiguous()
        shape = len(counts), features.shape[1]
        reduced = _empty(shape, total_type(features))
        winners = _empty(shape, torch.int32) if reduce in ("max", "min") else None
        native.reduce_by_voxel(
            *map(_array, (features, index, counts)),
            FOLDS.index(reduce),
            torch.get_num_threads(),
            _array(reduced),
            None if winners is None else _array(winners),
        )
        return reduced, winners

    def gather(self, values: Tensor, index: Tensor, fill: float) -> Tensor:
        copies = _empty((len(index), values.shape[1]), values.dtype)
        filler = values.new_full(values.shape[1:], fill)
        native.copy_to_points(
            _bytes(values), _bytes(filler), _array(index), torch.get_num_threads(), _bytes(copies)
        )
        return copies

    def to_winners(self, values: Tensor, winners: Tensor, index: Tensor) -> Tensor:
        copies = _empty((len(index), values.shape[1]), values.dtype)
        given = map(_array, (values.contiguous(), winners, index))
        native.copy_to_winners(*given, torch.get_num_threads(), _array(copies))
        return copies


def _runs_that_ascend(batch: NDArray[Any]) -> list[_Run] | None:
    """None if the clouds are not in order."""
    starts = np.flatnonzero(np.append(len(batch) > 0, batch[1:] != batch[:-1]))
    clouds, borders = batch[starts], np.append(starts, len(batch))
    if (clouds[1:] < clouds[:-1]).any():
        return None
    return list(map(_Run, clouds.tolist(), map(slice, borders[:-1].tolist(), borders[1:].tolist())))


def _empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu")  # whatever the program has made its default device


def _array(tensor: Tensor) -> NDArray[Any]:
    """It shares the tensor's memory. NumPy has no bfloat16, so that becomes int16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _bytes(tensor: Tensor) -> NDArray[np.uint8]:
    return np.ascontiguousarray(_array(tensor)).view(np.uint8)
