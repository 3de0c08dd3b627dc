"""The `torch` backend: plain torch operations, on any device."""

from __future__ import annotations

import torch
from torch import Tensor

from voxcli.backends.reference import SUM_LANES
from voxcli.backends.torch import folding
from voxcli.backends.torch.grouping import FLOAT_DIGIT, Segments, cells_of
from voxcli.backends.torch.layer import DeviceLayer
from voxcli.backends.torch.staged import StagedBackend
from voxcli.grid import Lattice
from voxcli.support.timing import UNTIMED, Timer

# Without a kernel that keeps the order, each row of the largest group costs a few launches. Groups larger
# than this are folded sooner by the host.
MOST_STEPS = 4096


class TorchBackend(StagedBackend):
    name = "torch"

    def __init__(self, device: str | None = None) -> None:
        super().__init__(device or "cpu")

    def layer(self) -> DeviceLayer:
        """The kernels of `voxcli.nn` on this device."""
        return DeviceLayer(self)

    def cells(self, xyz: Tensor, lattice: Lattice) -> Tensor:
        return cells_of(xyz, lattice)

    def fold(self, table: Tensor, groups: Segments, how: str, timer: Timer) -> Tensor:
        return self.fold_in_order(table, groups, how, timer)

    def fold_in_order(self, table: Tensor, groups: Segments, how: str, timer: Timer) -> Tensor:
        if table.is_floating_point() and self.hardware.kind in folding.SEGMENT_DEVICES:
            return folding.fold_segments(table[groups.order], groups.counts, how)
        if how in ("max", "min") or not table.is_floating_point():
            return folding.fold_in_pairs(table[groups.order], groups.counts, how)
        crowded = groups.counts > MOST_STEPS
        others = groups._replace(counts=groups.counts.masked_fill(crowded, 0))
        folded = folding.fold_in_steps(table, others, how)
        if crowded.any():
            part = groups.choose(crowded.nonzero()[:, 0])
            values = table[part.order]
            self.hardware.lap(timer, "kernels")
            folded[crowded] = folding.fold_segments(values.cpu(), part.counts.cpu(), how).to(table.device)
            self.hardware.lap(timer, f"crowded groups{self.host_mark}")
        return folded

    def reduce_for_layer(self, table: Tensor, groups: Segments, reduce: str) -> tuple[Tensor, Tensor | None]:
        """As `Layer.scatter`, for a table and groups that are not empty."""
        table = table.to(folding.total_type(table))
        reduced = self.reduce(table, groups, reduce, UNTIMED)
        if reduce not in ("max", "min"):
            return reduced, None
        values = table[groups.order]
        wins = (values == reduced[groups.places()[0]]) | values.isnan()
        points = torch.where(wins, groups.order[:, None].int(), len(table))
        in_order = Segments.of_sizes(groups.counts, len(points))
        if len(table) <= FLOAT_DIGIT:  # floats have better kernels
            return reduced, self.fold(points.float(), in_order, "min", UNTIMED).int()
        return reduced, self.fold_in_order(points, in_order, "min", UNTIMED)

    def scatter_into(self, target: Tensor, places: Tensor, values: Tensor, mode: str, timer: Timer) -> None:
        groups = Segments.by_key(places)
        firsts = groups.firsts()
        places = places[firsts]
        if mode == "replace":
            target[places] = values[groups.lasts()]
            return
        how = "sum" if mode == "add" else "prod"
        values = values.clone(memory_format=torch.contiguous_format)
        values[firsts] = folding.COMBINE[how](target[places], values[firsts])
        target[places] = self.fold_in_order(values[:, None], groups, how, timer)[:, 0]

    def row_sums(self, table: Tensor, timer: Timer) -> Tensor:
        # The reference's order: a running sum in each lane, then the lanes by halves.
        rows, length = table.shape
        width = min(SUM_LANES, 1 << (length - 1).bit_length())
        steps = torch.nn.functional.pad(table, (0, -length % width)).reshape(-1, width)
        counts = torch.full((rows,), len(steps) // rows, device=table.device)
        lanes = self.reduce(steps, Segments.of_sizes(counts, len(steps)), "sum", timer)
        while (width := width // 2) > 0:
            lanes = lanes[:, :width] + lanes[:, width:]
        return lanes[:, 0]
