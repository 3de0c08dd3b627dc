"""The `ascend` backend: the kernels of `mx_driving`, kept within their limits and checked after each call."""

from __future__ import annotations

import logging
import warnings
from typing import Any

import torch
from torch import Tensor

from voxcli.backends.base import Reduced
from voxcli.backends.torch.grouping import Segments, cells_of
from voxcli.backends.torch.plain import TorchBackend
from voxcli.errors import BackendError, UsageError
from voxcli.grid import Lattice
from voxcli.request import Request
from voxcli.support.timing import Timer
from voxcli.voxels import Array

# `mx_driving.voxelization` divides by zero on a core that gets no point. Chips have fewer cores than this.
FEWEST_POINTS = 64

# The limits of `mx_driving.dynamic_scatter`.
MOST_CHANNELS = 2048
COLUMN_BOUNDS = (2048, 2048, 256)
# It packs the columns into a key, and sorts the keys' bits as float32. Lower keys would be subnormal.
FIRST_KEY = 2**23
# A group's rows must fit on the chip, for `max` in half of what the other buffers leave of 192 KiB. `sum`
# would join the parts of a longer group by atomic additions.
PIECE_BYTES = 64 << 10
MAX_START = -3.4e38  # its `max` starts from this
MAX_MASK_CHANNELS = 256  # and writes past a mask if the channels are a multiple of this

LIBRARY, TORCH = "mx_driving", "torch"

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

    def voxelize(
        self, xyz: Array, features: Array, lattice: Lattice, request: Request, timer: Timer
    ) -> Reduced:
        _note_cells(xyz, lattice, timer)
        timer.note("grouping", TORCH)
        if request.hard:
            timer.note("caps", TORCH)
        if request.reduce in ("first", "last") and features.shape[1]:
            timer.note("reduction", TORCH)
        return super().voxelize(xyz, features, lattice, request, timer)

    def dynamic_voxelize(self, xyz: Array, lattice: Lattice, timer: Timer) -> Array:
        _note_cells(xyz, lattice, timer)
        return super().dynamic_voxelize(xyz, lattice, timer)

    def scatter_into(self, target: Tensor, places: Tensor, values: Tensor, mode: str, timer: Timer) -> None:
        timer.note("scatter", TORCH)
        super().scatter_into(target, places, values, mode, timer)

    def trunc(self, values: Array, timer: Timer) -> Array:
        timer.note("trunc", TORCH)
        return super().trunc(values, timer)

    def cells(self, xyz: Tensor, lattice: Lattice) -> Tensor:
        box = library_box(lattice)
        if box is None or not len(xyz):
            return cells_of(xyz, lattice)
        missing = FEWEST_POINTS - len(xyz)
        padded = torch.cat([xyz, xyz.new_zeros(missing, 3)]) if missing > 0 else xyz.contiguous()
        found = self._library.voxelization(padded, list(lattice.size), box, -1, -1)
        _require(found.shape == padded.shape, "voxelization")
        # What the chip's rounding makes of NaN is unknown.
        cells = torch.where(xyz.isfinite().all(1, keepdim=True), found[: len(xyz)], -1).contiguous()
        inside = ((cells >= 0) & (cells < cells.new_tensor(lattice.shape[::-1]))).all(1)
        # Each point must have a cell of the grid, or be outside by our own reckoning too.
        _require(torch.equal(cells[~inside], cells_of(xyz[~inside], lattice)), "voxelization")
        # And it must lie in that cell, as far as two roundings of one division agree.
        steps = (xyz[inside] - xyz.new_tensor(lattice.anchor)) / xyz.new_tensor(lattice.size)
        from_centre = (steps - cells[inside].flip(1) - 0.5).abs()
        _require(bool((from_centre <= 0.5 + 1e-6 * (steps + 1)).all()), "voxelization")
        return cells

    def fold(self, table: Tensor, groups: Segments, how: str, timer: Timer) -> Tensor:
        values = table[groups.order]
        in_library = how == "sum" or (how != "prod" and _suit_its_max(values))
        timer.note("reduction", LIBRARY if in_library else TORCH)
        if not in_library:
            return self.fold_in_order(table, groups, how, timer)
        if how == "sum":
            filled = groups.counts > 0
            sums = table.new_zeros(len(filled), table.shape[1])
            sums[filled] = self._scatter_pieces(values, groups.counts[filled], "sum")
            return sums
        if how == "max":
            return self._scatter_pieces(values, groups.counts, "max")
        return -self._scatter_pieces(-values, groups.counts, "max")

    def _scatter_pieces(self, values: Tensor, counts: Tensor, how: str) -> Tensor:
        """Cuts crowded groups into pieces, and reduces the pieces' results in turn until one is left."""
        most = piece_rows(min(values.shape[1] + 1, MOST_CHANNELS))
        while len(values) > len(counts):
            _, positions = Segments.of_sizes(counts, len(values)).places()
            heads = positions % most == 0
            pieces = heads.cumsum(0) - 1
            sizes = Segments.from_starts(pieces, heads.nonzero()[:, 0]).counts
            coordinates, ones = as_coordinates(pieces), values.new_ones(len(values), 1)
            parts = []
            for part in values.split(MOST_CHANNELS - 1, 1):
                width = part.shape[1]
                widened = how == "sum" or width % MAX_MASK_CHANNELS == 0
                part = torch.cat([part, ones], 1) if widened else part.contiguous()
                reduced, found = self._library.dynamic_scatter(part, coordinates, how)
                _require(torch.equal(found, coordinates[heads]), "dynamic_scatter")
                # A lost point shows in the sum of the ones.
                counted = reduced[:, -1] == sizes if how == "sum" else _are_maxima(reduced, part, pieces)
                _require(bool(counted.all()), "dynamic_scatter")
                parts.append(reduced[:, :width])
            values, counts = torch.cat(parts, 1), (counts + most - 1) // most
        return values

    def row_sums(self, table: Tensor, timer: Timer) -> Tensor:
        timer.note("sum", TORCH)
        return table.sum(-1)


def _note_cells(xyz: Array, lattice: Lattice, timer: Timer) -> None:
    if len(xyz):
        timer.note("cells", TORCH if library_box(lattice) is None else LIBRARY)


def _are_maxima(maxima: Tensor, values: Tensor, rows: Tensor) -> Tensor:
    """Whether no value is above its row's maximum, and some value reaches it."""
    own = maxima[rows]
    reached = torch.zeros_like(maxima).index_add_(0, rows, (values == own).to(values.dtype))
    return (values <= own).all() & (reached > 0).all()


def _suit_its_max(values: Tensor) -> bool:
    """It promises nothing about NaN, nor which of 0.0 and -0.0 wins."""
    return bool((values.abs() <= -MAX_START).all() and not (values.view(torch.int32) == -(2**31)).any())


def piece_rows(channels: int) -> int:
    """The most rows of a group that one call may get. A row is padded to 32 bytes."""
    return PIECE_BYTES // (-(-channels // 8) * 32)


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
    keys = numbers + FIRST_KEY
    return torch.stack([keys // (middle * last), keys // last % middle, keys % last], 1).int()


def _require(holds: bool, kernel: str) -> None:
    if not holds:
        raise BackendError(
            f"the ascend backend's counts do not add up after mx_driving.{kernel}, so it gives no result; "
            "use --backend cpu, and check the versions of CANN and mx-driving"
        )


def _import_library() -> Any:
    """Undoes what importing it does to the application's logging, warning filters and TorchScript."""
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    script, script_method = torch.jit.script, torch.jit.script_method
    try:
        with warnings.catch_warnings(record=True) as given:
            import mx_driving
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers
        torch.jit.script, torch.jit.script_method = script, script_method
    for one in given:
        if not one.filename.endswith("transfer_to_npu.py"):  # its banner, and its note on TorchScript
            warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)
    return mx_driving
