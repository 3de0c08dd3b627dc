"""`voxcli.nn` on the `cuda` backend's kernels. A step of a layer costs what the host takes to launch it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from torch import Tensor

from voxcli.backends.torch.launching import INTEGERS_BY_SIZE, bits, in_rows, launch_tiles
from voxcli.backends.torch.layer import DeviceLayer, Grouping
from voxcli.grid import Lattice

if TYPE_CHECKING:
    from voxcli.backends.torch.cuda import CudaBackend


class CudaLayer(DeviceLayer):
    _backend: CudaBackend

    def group(self, xyz: Tensor, batch: Tensor | None, batch_size: int, lattice: Lattice) -> Grouping:
        if not len(xyz) or batch_size * math.prod(lattice.shape) >= 2**63:  # no key would hold a cell
            return super().group(xyz, batch, batch_size, lattice)
        with self._working_on(xyz):
            rows = self._backend.rows(xyz, lattice, batch=batch, batch_size=batch_size)
            coords, counts = self._backend.coords_and_counts(rows, rows.tallies.voxels, columns=4)
        # A copy, because a compiled model expects an operator's result to start its memory.
        return Grouping(coords, rows.of_points, counts, rows.order[len(xyz) - rows.tallies.inside :].clone())

    def gather(self, values: Tensor, index: Tensor, fill: float) -> Tensor:
        if values.element_size() not in INTEGERS_BY_SIZE:
            return super().gather(values, index, fill)
        return self._copy_to_points(values, None, index, fill)

    def to_winners(self, values: Tensor, winners: Tensor, index: Tensor) -> Tensor:
        return self._copy_to_points(values, winners.contiguous(), index, 0)

    def _copy_to_points(self, values: Tensor, winners: Tensor | None, index: Tensor, fill: float) -> Tensor:
        table = bits(in_rows(values.resolve_conj().resolve_neg()))
        copies = values.new_empty((len(index), values.shape[1]))
        arrays = table, winners, index.contiguous(), bits(values.new_full((1,), fill)), bits(copies)
        with self._backend.hardware.current():
            launch_tiles(self._backend.kernels.copy_to_points, *copies.shape, *arrays, table.stride(0))
        return copies
