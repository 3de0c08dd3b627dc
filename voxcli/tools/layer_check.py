"""For `voxcli backends --check`: the kernels of `voxcli.nn` on a device, and the same in NumPy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.folds import fold_groups
from voxcli.grid import Lattice

if TYPE_CHECKING:
    from voxcli.backends.torch.plain import TorchBackend

Arrays = dict[str, NDArray[Any]]


def on_device(
    backend: TorchBackend, points: NDArray[Any], batch: NDArray[Any], lattice: Lattice, reduce: str
) -> Arrays:
    """The grouping, the reduction of all the columns, and the way back that its gradient takes."""
    from voxcli.backends.torch.device import download

    layer, table, clouds = backend.layer(), backend.hardware.upload(points), backend.hardware.upload(batch)
    coords, index, counts, order = layer.group(table[:, :3].float(), clouds, int(batch.max()) + 1, lattice)
    reduced, winners = layer.scatter(table, index, counts, order, reduce)
    back = layer.gather(reduced, index, 0) if winners is None else layer.to_winners(reduced, winners, index)
    tensors = {"coords": coords, "index": index, "counts": counts, "reduced": reduced, "back": back}
    return {name: download(tensor) for name, tensor in tensors.items()}


def in_numpy(points: NDArray[Any], batch: NDArray[Any], lattice: Lattice, reduce: str) -> Arrays:
    table = points.astype(np.float32)
    cells = np.column_stack([batch, lattice.cells(table[:, :3])[:, ::-1]]).astype(np.int32)
    kept = np.flatnonzero(cells[:, 1] >= 0)
    coords, rows, counts = np.unique(cells[kept], axis=0, return_inverse=True, return_counts=True)
    index, back = np.full(len(table), -1, np.int32), np.zeros_like(table)
    index[kept] = rows.ravel()
    reduced = fold_groups(table[kept], index[kept], counts, reduce)
    for row, values in enumerate(reduced):
        members = np.flatnonzero(index == row)
        if reduce in ("sum", "mean"):
            back[members] = values
        else:
            back[members[(table[members] == values).argmax(0)], np.arange(len(values))] = values
    return {
        "coords": coords,
        "index": index,
        "counts": counts.astype(np.int32),
        "reduced": reduced,
        "back": back,
    }
