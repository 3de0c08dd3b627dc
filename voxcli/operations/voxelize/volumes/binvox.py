"""binvox's format: which cells of a cube are set, in runs of up to 255. y runs fastest, and x slowest."""

from __future__ import annotations

from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.operations.voxelize.exports import VoxelRows
from voxcli.operations.voxelize.volumes.limits import corner_of
from voxcli.voxels import Voxels
from voxcli.warning import Warnings

HELD_ARRAYS = frozenset(("coords", "features", "counts"))  # nobody expects the last two in it


def write(file: BinaryIO, rows: VoxelRows) -> Warnings:
    """A grid that is not a cube gets empty cells beyond its far faces."""
    side = max(rows.record.lattice.shape)
    corner, length = " ".join(map(repr, corner_of(rows.record))), side * rows.record.lattice.size[0]
    file.write(f"#binvox 1\ndim {side} {side} {side}\ntranslate {corner}\nscale {length!r}\ndata\n".encode())

    def places(voxels: Voxels) -> NDArray[np.int64]:
        x, y, z = voxels.cells().T
        found = x.astype(np.int64)  # changed in place, since a solid has many voxels
        for cells in (z, y):
            found *= side
            found += cells
        return found

    # Where runs start and stop. A part's last run waits, since the next part may go on with it.
    changes = np.zeros(1, np.int64)
    for part in filter(len, rows.grouped(places)):
        (own := places(part)).sort()
        lasts = np.flatnonzero(np.diff(own) > 1)
        more = np.stack([own[np.append(0, lasts + 1)], own[np.append(lasts, -1)] + 1], 1).ravel()
        goes_on = len(changes) > 1 and changes[-1] == more[0]
        changes = np.append(changes[:-1], more[1:]) if goes_on else np.append(changes, more)
        file.write(_encoded(np.diff(changes[:-2])))
        changes = changes[-3:]
    file.write(_encoded(np.diff(changes, append=side**3)))
    return ()


def _encoded(lengths: NDArray[Any]) -> memoryview:
    """Of runs that are empty and set in turn."""
    pairs, full = -(-lengths // 255), np.full((len(lengths), 2), 255, np.uint8)
    full[:, 0] = np.arange(len(lengths)) % 2
    encoded = full.repeat(pairs, axis=0)
    encoded[np.cumsum(pairs)[pairs > 0] - 1, 1] = (lengths[pairs > 0] - 1) % 255 + 1
    return encoded.ravel().data
