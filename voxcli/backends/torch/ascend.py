"""The `ascend` backend: the kernels of `mx_driving`, kept within their limits and checked after each call."""

from __future__ import annotations

import logging
from typing import Any

import torch
from torch import Tensor

from voxcli.backends.torch.grouping import Groups, cells_of
from voxcli.backends.torch.plain import TorchBackend
from voxcli.errors import BackendError, UsageError
from voxcli.grid import Lattice
from voxcli.support.timing import Timer

# The limits of `mx_driving.dynamic_scatter`, which it does not check.
MOST_POINTS = 1000  # in a group
MOST_CHANNELS = 2048
COLUMN_BOUNDS = (2048, 2048, 256)

SMALLEST_EDGE = 1e-9  # below it, `mx_driving.voxelization` prints an error


class AscendBackend(TorchBackend):
    name = "ascend"
    device_kind = "npu"

    def __init__(self, device: str | None = None) -> None:
        if device is not None and device.partition(":")[0] != self.device_kind:
            raise UsageError(f"the ascend backend has no device {device!r}; give npu or npu:N")
        import torch_npu

        if not torch_npu.npu.is_available():
            raise BackendError(
                "the ascend backend finds no NPU; check npu-smi info, and source CANN's set_env.sh"
            )
        self._library = _import_library()
        super().__init__(device or self.device_kind)
        self.hardware.has_float64 = False

    def cells(self, xyz: Tensor, lattice: Lattice) -> Tensor:
        box = library_box(lattice)
        if box is None or not len(xyz):
            return cells_of(xyz, lattice)
        found = self._library.voxelization(xyz.contiguous(), list(lattice.size), box, -1, -1)
        _require(found.shape == xyz.shape, "voxelization")
        # The kernel says nothing about what NaN becomes.
        cells = torch.where(xyz.isfinite().all(1, keepdim=True), found, -1).contiguous()
        inside = ((cells >= 0) & (cells < cells.new_tensor(lattice.shape[::-1]))).all(1)
        # Each point must have a cell of the grid, or be outside by our own reckoning too.
        _require(torch.equal(cells[~inside], cells_of(xyz[~inside], lattice)), "voxelization")
        return cells

    def fold(self, table: Tensor, groups: Groups, how: str, timer: Timer) -> Tensor:
        if how == "prod":  # the library has none
            return self.fold_in_order(table, groups, how, timer)
        values = table[groups.order]
        if how == "sum":
            filled = groups.counts > 0
            sums = table.new_zeros(len(filled), table.shape[1])
            sums[filled] = self._scatter_pieces(values, groups.counts[filled], "sum")
            return sums
        # Its maximum promises nothing about NaN, nor which of 0.0 and -0.0 wins.
        if not values.isfinite().all() or (values.view(torch.int32) == -(2**31)).any():
            return self.fold_in_order(table, groups, how, timer)
        if how == "max":
            return self._scatter_pieces(values, groups.counts, "max")
        return -self._scatter_pieces(-values, groups.counts, "max")

    def _scatter_pieces(self, values: Tensor, counts: Tensor, how: str) -> Tensor:
        """Cuts crowded groups into pieces, and reduces the pieces' results in turn until one is left."""
        while len(values) > len(counts):
            _, positions = Groups.of_sizes(counts, len(values)).places()
            heads = positions % MOST_POINTS == 0
            pieces = heads.cumsum(0) - 1
            sizes = Groups.from_starts(pieces, heads.nonzero()[:, 0]).counts
            coordinates, ones = as_coordinates(pieces), values.new_ones(len(values), 1)
            parts = []
            for part in values.split(MOST_CHANNELS - 1, 1):
                part = torch.cat([part, ones], 1)
                reduced, found = self._library.dynamic_scatter(part, coordinates, how)
                _require(torch.equal(found, coordinates[heads]), "dynamic_scatter")
                # A lost point shows in the sum of the ones, or by being above its maximum.
                counted = reduced[:, -1] == sizes if how == "sum" else part <= reduced[pieces]
                _require(bool(counted.all()), "dynamic_scatter")
                parts.append(reduced[:, :-1])
            values, counts = torch.cat(parts, 1), (counts + MOST_POINTS - 1) // MOST_POINTS
        return values

    def row_sums(self, table: Tensor, timer: Timer) -> Tensor:
        return table.sum(-1)


def library_box(lattice: Lattice) -> list[float] | None:
    """A range from which the library, which rounds in its own way, gets our cell counts, if there is one.

    It has no cells below its range's corner, and moving the corner would change how points round, so it
    cannot serve a fitted grid with an offset.
    """
    box = list(lattice.box())
    counts = tuple(round((box[axis + 3] - box[axis]) / lattice.size[axis]) for axis in range(3))
    usable = not any(lattice.offset) and counts == lattice.shape and min(lattice.size) >= SMALLEST_EDGE
    # The kernel compares cells with the counts in float32.
    return box if usable and max(counts) <= 2**24 else None


def as_coordinates(numbers: Tensor) -> Tensor:
    """Group numbers, spread over three columns in the same order. Real cells would overrun the bounds."""
    _, middle, last = COLUMN_BOUNDS
    return torch.stack([numbers // (middle * last), numbers // last % middle, numbers % last], 1).int()


def _require(holds: bool, kernel: str) -> None:
    if not holds:
        raise BackendError(
            f"the ascend backend's counts do not add up after mx_driving.{kernel}, so it gives no result; "
            "use --backend cpu, and check the versions of CANN and mx-driving"
        )


def _import_library() -> Any:
    """Importing it sets up root logging, which is the application's to do."""
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    try:
        import mx_driving
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers
    return mx_driving
