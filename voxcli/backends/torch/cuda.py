"""The `cuda` backend: fused Triton kernels around one stable radix sort.

Until the number of voxels is known, every array has room for one voxel a point. The host therefore waits for
the device only once, to read all the kernels' counts, and then gives the result its size.
"""

from __future__ import annotations

import functools
import math
import os
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from voxcli.backends.base import Reduced
from voxcli.backends.torch.cuda_layer import CudaLayer
from voxcli.backends.torch.device import Device
from voxcli.backends.torch.folding import fold_segments, total_type
from voxcli.backends.torch.grouping import Segments, lattice_arrays
from voxcli.backends.torch.launching import bits, in_rows, launch, launch_tiles
from voxcli.backends.torch.plain import TorchBackend
from voxcli.errors import BackendError, UsageError
from voxcli.grid import Lattice
from voxcli.options.table import MAX_POINTS
from voxcli.request import Request
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped

# A program waits for its largest group, so with a larger one than this, torch's kernel does the folding.
CROWDED = 128

_PART_BYTES = 80  # for nine doubles, and a multiple of 16, so that each part of the constants is aligned


class _Tallies(NamedTuple):
    """As `triton_kernels` lists them."""

    inside: int
    non_finite: int
    voxels: int
    offered: int
    kept: int
    most_points: int


class SortedPoints(NamedTuple):
    """Row r keeps the points `order[starts[r]:][:counts[r]]`. Both arrays are longer than there are rows."""

    keys: Tensor  # ascending
    order: Tensor
    starts: Tensor
    counts: Tensor
    of_points: Tensor  # each input point's row, or -1
    tallies: _Tallies
    integers: Tensor  # of the lattice


class _Counted(Reduced):
    """Spares the host a second wait. A seventh field would break programs that unpack a `Reduced`."""

    known_most: int | None = None

    def most_points(self) -> int:
        return self.known_most or super().most_points()


class CudaBackend(TorchBackend):
    name = "cuda"

    def __init__(self, device: str | None = None) -> None:
        interpreted = os.environ.get("TRITON_INTERPRET") == "1"
        kind = "cpu" if interpreted else "cuda"
        if device is not None and device.partition(":")[0] != kind:
            fix = "under TRITON_INTERPRET=1 its device is cpu" if interpreted else "give cuda or cuda:N"
            raise UsageError(f"the cuda backend has no device {device!r}; {fix}")
        if not interpreted and torch.version.cuda is None:
            raise BackendError("the cuda backend needs an NVIDIA GPU and a CUDA build of torch; install one")
        if not interpreted and not torch.cuda.is_available():
            raise BackendError("the cuda backend finds no NVIDIA GPU; check the driver with nvidia-smi")
        from voxcli.backends.torch import triton_kernels

        super().__init__(device or kind)
        self.kernels = triton_kernels
        if interpreted:
            self.device = "cpu (Triton's interpreter)"

    def layer(self) -> CudaLayer:
        return CudaLayer(self)

    def cells(self, xyz: Tensor, lattice: Lattice) -> Tensor:
        xyz, count = in_rows(xyz), len(xyz)
        cells = xyz.new_empty((count, 3), dtype=torch.int32)
        floats, integers = _sent(self.hardware, self.hardware.stream(), lattice)
        launch(self.kernels.write_cells, count, xyz, floats, integers, cells, xyz.stride(0), count)
        return cells

    def voxelize_tensors(
        self, xyz: Tensor, table: Tensor, lattice: Lattice, request: Request, timer: Timer, resident: bool
    ) -> Reduced:
        if not len(xyz) or math.prod(lattice.shape) >= 2**63:  # no key would hold a cell
            return super().voxelize_tensors(xyz, table, lattice, request, timer, resident)
        table, rows = in_rows(table), self.rows(xyz, lattice, request.max_points, request.max_voxels)
        inside, non_finite, voxels, offered, kept, most_points = rows.tallies
        voxels = min(voxels, request.max_voxels or voxels)
        coords, counts = self.coords_and_counts(rows, voxels, is_xyz=request.order == "xyz")
        padded = None
        if request.max_points is not None and request.padded:
            padded = self.new_padded(table, voxels, request.max_points, resident)
            self._copy_points(table, rows, padded, request.max_points)
        if most_points > CROWDED and request.reduce not in ("first", "last") and table.shape[1]:
            features = self._reduce_crowded(table, rows, counts, request.reduce)
        else:
            features = self._fold_groups(table, Segments(rows.order, rows.starts, counts), request.reduce)
        dropped = Dropped(non_finite, len(xyz) - inside - non_finite, offered - kept, inside - offered)
        result = _Counted(
            coords, features, counts, dropped, rows.of_points if request.point_map else None, padded
        )
        result.known_most = most_points
        return result

    def rows(
        self,
        xyz: Tensor,
        lattice: Lattice,
        max_points: int | None = None,
        max_voxels: int | None = None,
        batch: Tensor | None = None,
        batch_size: int = 1,
    ) -> SortedPoints:
        """With a cap, the rows go by first appearance. There is a point, and int64 can number the cells."""
        kernels, xyz, count, hard = self.kernels, in_rows(xyz), len(xyz), bool(max_points or max_voxels)
        floats, integers = _sent(self.hardware, self.hardware.stream(), lattice)
        tallies = xyz.new_zeros(kernels.TALLIES, dtype=torch.int32)
        is_small = batch_size * math.prod(lattice.shape) < 2**31
        keys = xyz.new_empty(count, dtype=torch.int32 if is_small else torch.int64)  # half the passes
        batch = None if batch is None else batch.contiguous()
        launch(kernels.write_keys, count, xyz, batch, floats, integers, keys, tallies, xyz.stride(0), count)
        keys, order = keys.sort(stable=True)
        length = 2 * count if hard else count
        marks = xyz.new_empty(length, dtype=torch.int32 if length <= MAX_POINTS else torch.int64)
        launch(kernels.mark_voxels, count, keys, order, marks, count, hard)
        ranks = marks.cumsum(0, dtype=marks.dtype)
        starts, of_points, row_starts, row_counts = (tallies.new_empty(count + more) for more in (1, 0, 0, 0))
        launch(kernels.write_starts, count, ranks, starts, tallies, count)
        arrays = order, ranks, starts, of_points, row_starts, row_counts, tallies
        caps = max_points or MAX_POINTS, max_voxels or MAX_POINTS
        launch(kernels.assign_rows, count, *arrays, count, *caps, hard)
        return SortedPoints(
            keys, order, row_starts, row_counts, of_points, _Tallies(*tallies.tolist()), integers
        )

    def coords_and_counts(
        self, rows: SortedPoints, voxels: int, columns: int = 3, is_xyz: bool = False
    ) -> tuple[Tensor, Tensor]:
        coords, counts = rows.starts.new_empty((voxels, columns)), rows.starts.new_empty(voxels)
        arrays = rows.keys, rows.starts, rows.counts, rows.integers, coords, counts
        launch(self.kernels.write_rows, voxels, *arrays, voxels, columns, int(is_xyz))
        return coords, counts

    def _copy_points(self, table: Tensor, rows: SortedPoints, into: Tensor, layout: int | Tensor) -> None:
        """`layout` is the length that every row is padded to, or else where each row ends."""
        is_padded, inside = isinstance(layout, int), rows.tallies.inside
        ends, max_points = (
            (rows.order, layout) if is_padded else (layout, 0)
        )  # an unused pointer needs a type
        arrays = table, rows.order, rows.of_points, rows.starts, ends, into
        numbers = table.stride(0), len(table) - inside, max_points, is_padded
        launch_tiles(self.kernels.copy_points, inside, table.shape[1], *arrays, *numbers)

    def _reduce_crowded(self, table: Tensor, rows: SortedPoints, counts: Tensor, reduce: str) -> Tensor:
        packed = table.new_empty((rows.tallies.kept, table.shape[1]))
        self._copy_points(table, rows, packed, counts.cumsum(0))
        folded = fold_segments(packed, counts, "sum" if reduce == "mean" else reduce)
        reduced = torch.empty_like(folded)
        launch_tiles(self.kernels.finish_groups, *folded.shape, folded, counts, bits(reduced), reduce)
        return reduced

    def _fold_groups(
        self, table: Tensor, groups: Segments, reduce: str, winners: Tensor | None = None
    ) -> Tensor:
        reduced = table.new_empty((len(groups.counts), table.shape[1]), dtype=total_type(table))
        arguments = table, *groups, bits(reduced), winners, table.stride(0), reduce
        launch_tiles(self.kernels.fold_groups, *reduced.shape, *arguments)
        return reduced

    def reduce(self, table: Tensor, groups: Segments, reduce: str, timer: Timer) -> Tensor:
        if not len(groups.order) or int(groups.counts.max()) > CROWDED:
            return super().reduce(table, groups, reduce, timer)
        return self._fold_groups(in_rows(table), groups, reduce)

    def reduce_for_layer(self, table: Tensor, groups: Segments, reduce: str) -> tuple[Tensor, Tensor | None]:
        """In one launch and with no wait, however crowded a voxel is."""
        shape = len(groups.counts), table.shape[1]
        winners = table.new_empty(shape, dtype=torch.int32) if reduce in ("max", "min") else None
        return self._fold_groups(in_rows(table), groups, reduce, winners), winners


@functools.lru_cache(maxsize=32)
def _sent(device: Device, stream: object, lattice: Lattice) -> tuple[Tensor, Tensor]:
    """The lattice's floats and integers, from one copy to the device. Only that stream waits for the copy."""
    floats, integers = lattice_arrays(lattice)
    block = np.zeros(2 * _PART_BYTES, np.uint8)
    block[: floats.nbytes] = floats.view(np.uint8).ravel()
    block[_PART_BYTES:][: integers.nbytes] = integers.view(np.uint8).ravel()
    one, two = device.send(block).split(_PART_BYTES)
    return one.view(getattr(torch, lattice.dtype)), two.view(torch.int64)
