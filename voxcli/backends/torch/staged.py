"""What the device backends share: upload, cells, groups, reduction, download.

Each method takes arrays or tensors, and returns the kind that its first argument is.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from voxcli.backends.base import Backend, Reduced, check_indices, require_padded_fits
from voxcli.backends.torch.device import Device, download
from voxcli.backends.torch.folding import finish
from voxcli.backends.torch.grouping import Segments, segments_by_cell, stable_sort
from voxcli.grid import Bounds, Lattice
from voxcli.request import Request
from voxcli.support.timing import UNTIMED, Timer
from voxcli.voxels import Array, Dropped


class StagedBackend(Backend):
    host_mark = " (host)"

    def __init__(self, device: str) -> None:
        self.hardware = Device(device, self.name)
        # Loading CUDA's kernels takes hundreds of times as long as running them, so a report has it apart.
        self.loads_on_first_use = self.hardware.kind == "cuda"
        self.device = str(self.hardware)

    @abstractmethod
    def cells(self, xyz: Tensor, lattice: Lattice) -> Tensor:
        """Each point's z, y, x cell as int32, or -1, -1, -1."""

    @abstractmethod
    def fold(self, table: Tensor, groups: Segments, how: str, timer: Timer) -> Tensor:
        """Each group's `sum`, `prod`, `max` or `min`. There is at least one value."""

    @abstractmethod
    def scatter_into(self, target: Tensor, places: Tensor, values: Tensor, mode: str, timer: Timer) -> None:
        """`scatter` on three flat tensors that are not empty."""

    @abstractmethod
    def row_sums(self, table: Tensor, timer: Timer) -> Tensor:
        """Of a float32 table that is not empty."""

    def reduce(self, table: Tensor, groups: Segments, reduce: str, timer: Timer) -> Tensor:
        if not len(groups.order) or not table.shape[1]:
            return table.new_zeros(len(groups.counts), table.shape[1])
        if reduce in ("first", "last"):
            folded = table[groups.firsts() if reduce == "first" else groups.lasts()]
        else:
            folded = self.fold(table, groups, "sum" if reduce == "mean" else reduce, timer)
        return finish(folded, groups.counts, reduce)

    def voxelize(
        self, xyz: Array, features: Array, lattice: Lattice, request: Request, timer: Timer
    ) -> Reduced:
        resident = isinstance(xyz, Tensor)
        with self.hardware.working():
            table = self.hardware.upload(features)
            points = table[:, :3] if _leads(xyz, features) else self.hardware.upload(xyz)
            self.hardware.lap(timer, "upload")
            loads, self.loads_on_first_use = self.loads_on_first_use, False
            if loads and timer.is_read:
                self.voxelize_tensors(points, table, lattice, request, UNTIMED, resident)
                self.hardware.lap(timer, "startup")
            reduced = self.voxelize_tensors(points, table, lattice, request, timer, resident)
            self.hardware.lap(timer, "kernels")
            own = {name: value for name, value in reduced._asdict().items() if isinstance(value, Tensor)}
            handed = {name: _like(xyz, value) for name, value in own.items()}
            # A result that stays as it is keeps what a subclass of `Reduced` knows besides.
            if any(handed[name] is not own[name] for name in own):
                reduced = reduced._replace(**handed)
            self.hardware.lap(timer, "download")
        return reduced

    def voxelize_tensors(
        self, xyz: Tensor, table: Tensor, lattice: Lattice, request: Request, timer: Timer, resident: bool
    ) -> Reduced:
        """On the device. `resident` says that the result is to stay there."""
        cells = self.cells(xyz, lattice)
        groups = segments_by_cell(cells, lattice.shape[::-1])
        coords, non_finite = cells[groups.firsts()], len(xyz) - int(xyz.isfinite().all(1).sum())
        inside = len(groups.order)
        dropped = Dropped(non_finite, len(xyz) - inside - non_finite)
        if request.hard:
            chosen = stable_sort(groups.firsts())[1][: request.max_voxels]
            offered = int(groups.counts[chosen].sum())
            groups, coords = groups.choose(chosen, request.max_points), coords[chosen]
            dropped = dropped._replace(max_points=offered - len(groups.order), max_voxels=inside - offered)

        point_to_voxel = padded = None
        if request.point_map or request.makes_padded:
            rows, positions = groups.places()
        if request.point_map:
            point_to_voxel = coords.new_full((len(xyz),), -1)
            point_to_voxel[groups.order] = rows.int()
        if request.max_points is not None and request.padded:
            padded = self.new_padded(table, len(coords), request.max_points, resident)
            padded[rows, positions] = table[groups.order]
        reduced = self.reduce(table, groups, request.reduce, timer)
        coords = coords.flip(1) if request.order == "xyz" else coords
        return Reduced(coords, reduced, groups.counts.int(), dropped, point_to_voxel, padded)

    def new_padded(self, table: Tensor, voxels: int, max_points: int, resident: bool) -> Tensor:
        shape = (voxels, max_points, table.shape[1])
        if not resident or self.hardware.kind == "cpu":  # a device refuses for itself
            require_padded_fits(*shape, table.element_size())
        return table.new_zeros(shape)

    def bounds(self, xyz: Array, threads: int | None) -> Bounds | None:
        """Of a tensor, with one wait for its device."""
        if not isinstance(xyz, Tensor):
            return super().bounds(xyz, threads)
        points = xyz + (xyz * 0).sum(1, keepdim=True)  # all NaN where any coordinate is not finite
        ends = torch.cat([points, -points], 1).nan_to_num(math.inf).amin(0).tolist()
        # Adding zero turns -0.0 into 0.0, as on the host.
        low, high = tuple(end + 0.0 for end in ends[:3]), tuple(-end + 0.0 for end in ends[3:])
        return (low, high) if low[0] <= high[0] else None

    def _run(self, kernel: Callable[..., Tensor], timer: Timer, *arrays: Array, into: Array = None) -> Array:
        with self.hardware.working():
            tensors = [self.hardware.upload(array) for array in arrays]
            self.hardware.lap(timer, "upload")
            result = kernel(*tensors)
            self.hardware.lap(timer, "kernels")
            result = _like(arrays[0], result, into)
            self.hardware.lap(timer, "download")
        return result

    def dynamic_voxelize(self, xyz: Array, lattice: Lattice, timer: Timer) -> Array:
        return self._run(lambda points: self.cells(points, lattice), timer, xyz)

    def scatter_sum(self, features: Array, starts: Array, order: Array, timer: Timer) -> Array:
        def kernel(table: Tensor, starts: Tensor, order: Tensor) -> Tensor:
            groups = Segments.from_starts(order.long().contiguous(), starts.long().contiguous())
            return self.reduce(table, groups, "sum", timer)

        check_indices(order, len(features))  # on a device, a bad index can end the process
        return self._run(kernel, timer, features, starts, order)

    def scatter(
        self, target: Array, axis: int, index: Array, source: Array, mode: str, timer: Timer
    ) -> Array:
        def kernel(target: Tensor, index: Tensor, source: Tensor) -> Tensor:
            target = target.contiguous()
            if index.numel():
                places = _flat_places(target, axis, index)
                self.scatter_into(_signed(target).view(-1), places, _signed(source).reshape(-1), mode, timer)
            return target

        check_indices(index, target.shape[axis])
        return self._run(kernel, timer, target, index, source, into=target)

    def sum_last_axis(self, values: Array, timer: Timer) -> Array:
        def kernel(values: Tensor) -> Tensor:
            if not values.numel():
                return values.new_zeros(values.shape[:-1])
            sums = self.row_sums(values.reshape(-1, values.shape[-1]).float(), timer)
            return sums.to(values.dtype).reshape(values.shape[:-1])

        return self._run(kernel, timer, values)

    def trunc(self, values: Array, timer: Timer) -> Array:
        return self._run(torch.trunc, timer, values)


def _like(given: Array, result: Tensor, into: Array = None) -> Array:
    return result.contiguous().to(given.device) if isinstance(given, Tensor) else download(result, into)


def _leads(xyz: Array, features: Array) -> bool:
    """Whether `xyz` is a view of the first three features, and so need not be uploaded."""
    if isinstance(xyz, Tensor) or isinstance(features, Tensor):
        return False
    return xyz.__array_interface__ == features[:, :3].__array_interface__


def _flat_places(target: Tensor, axis: int, index: Tensor) -> Tensor:
    places = index.long() * target.stride(axis)
    for other, length in enumerate(index.shape):
        if other != axis:
            steps = torch.arange(length, device=index.device) * target.stride(other)
            places = places + steps.view(length, *[1] * (index.ndim - other - 1))
    return places.reshape(-1)


_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def _signed(values: Tensor) -> Tensor:
    """torch has hardly any kernels for wide unsigned types, and signed ones wrap to the same bits."""
    return values.view(_SIGNED.get(values.dtype, values.dtype))
