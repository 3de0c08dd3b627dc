"""What `voxcli.nn` asks of a device, and how the device backends do it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from voxcli.backends.torch.grouping import Segments, segments_by_cell
from voxcli.grid import Bounds, Lattice

if TYPE_CHECKING:
    from voxcli.backends.torch.plain import TorchBackend


class Grouping(NamedTuple):
    """The tensors of `voxcli.nn.Groups`."""

    coords: Tensor
    rows: Tensor  # each point's, or -1
    counts: Tensor
    order: Tensor


class Layer(ABC):
    """The kernels of `voxcli.nn`. Arguments are checked before they arrive, and results are new tensors.

    Where there is a `batch`, it has each point's cloud, and a point whose number is negative is dropped.
    """

    @abstractmethod
    def bounds(self, xyz: Tensor) -> Bounds | None:
        """Of the finite points. There is at least one point."""

    @abstractmethod
    def group(self, xyz: Tensor, batch: Tensor | None, batch_size: int, lattice: Lattice) -> Grouping:
        """`xyz` is `[N, 3]`, in the lattice's type."""

    @abstractmethod
    def group_cells(
        self, cells: Tensor, batch: Tensor | None, batch_size: int, shape: Sequence[int]
    ) -> Grouping:
        """`cells` is `[N, 3]`, and below `shape`. A row with a negative is dropped."""

    @abstractmethod
    def scatter(
        self, features: Tensor, index: Tensor, counts: Tensor, order: Tensor, reduce: str
    ) -> tuple[Tensor, Tensor | None]:
        """Each voxel's reduction, in `folding.total_type`. There is at least one voxel and one channel.

        `max` and `min` also give their *winners*: for each value, the first point that has it, as int32.
        """

    @abstractmethod
    def gather(self, values: Tensor, index: Tensor, fill: float) -> Tensor:
        """Each point's row of the `[M, C]` values, which are of any type."""

    @abstractmethod
    def to_winners(self, values: Tensor, winners: Tensor, index: Tensor) -> Tensor:
        """A row for each point, with the values that it has won, and zeros. A winner of -1 is no point."""


class DeviceLayer(Layer):
    """Sorts the points once, and then reduces each voxel's run of them, so that nothing needs an atomic."""

    def __init__(self, backend: TorchBackend) -> None:
        self._backend = backend

    def _working_on(self, floats: Tensor) -> AbstractContextManager[Any]:
        self._backend.hardware.require_type(floats.dtype)
        return self._backend.hardware.current()

    def bounds(self, xyz: Tensor) -> Bounds | None:
        return self._backend.bounds(xyz, None)

    def group(self, xyz: Tensor, batch: Tensor | None, batch_size: int, lattice: Lattice) -> Grouping:
        with self._working_on(xyz):
            cells = self._backend.cells(xyz, lattice)
        return self.group_cells(cells, batch, batch_size, lattice.shape[::-1])

    def group_cells(
        self, cells: Tensor, batch: Tensor | None, batch_size: int, shape: Sequence[int]
    ) -> Grouping:
        clouds = torch.where((cells >= 0).all(1), 0 if batch is None else batch.long(), -1)
        cells = torch.cat([clouds[:, None], cells.long()], 1)
        voxels = segments_by_cell(cells, (batch_size, *shape))
        index = cells.new_full((len(cells),), -1, dtype=torch.int32)
        index[voxels.order] = voxels.places()[0].int()
        return Grouping(cells[voxels.firsts()].int(), index, voxels.counts.int(), voxels.order)

    def scatter(
        self, features: Tensor, index: Tensor, counts: Tensor, order: Tensor, reduce: str
    ) -> tuple[Tensor, Tensor | None]:
        counts = counts.long()
        if not len(order):  # the grouping came from kernels that keep none
            order = segments_by_cell(index[:, None], (len(counts),)).order
        with self._working_on(features):
            voxels = Segments(order.contiguous(), counts.cumsum(0) - counts, counts)
            return self._backend.reduce_for_layer(features, voxels, reduce)

    def gather(self, values: Tensor, index: Tensor, fill: float) -> Tensor:
        padded = values.new_full((len(values) + 1, values.shape[1]), fill)  # the index -1 picks the last row
        padded[:-1] = values
        return padded[index]

    def to_winners(self, values: Tensor, winners: Tensor, index: Tensor) -> Tensor:
        channels = values.shape[1]
        padded = values.new_zeros(len(index) + 1, channels)  # the winner -1 writes to the last row
        padded[winners, torch.arange(channels, device=values.device)] = values
        return padded[:-1].detach()  # autograd forbids changing an operator's result in place if it is a view
