"""Dividing a large cloud that is in memory into slabs of whole voxels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cloud import Cloud
from voxcli.grid import Lattice
from voxcli.operations.downsample.cells import places_in_range
from voxcli.request import Request
from voxcli.streaming.slabs import SAMPLE, Dealer, keys_of
from voxcli.streaming.tape import Spill
from voxcli.support.timing import UNTIMED


def rows_by_slab(
    cloud: Cloud, lattice: Lattice, request: Request, backend: Backend, capacity: int
) -> Iterator[NDArray[Any]]:
    """The rows of each slab of about `capacity` points, with the slabs in the result's order."""

    def keys(part: Cloud) -> NDArray[Any]:
        cells = backend.dynamic_voxelize(places_in_range(part, lattice, request, backend), lattice, UNTIMED)
        return keys_of(cells, lattice.shape)

    dealer = Dealer(Spill(None, None), capacity, 32_768, backend, lambda rows: keys(cloud.take(rows)))
    parts = zip(range(0, len(cloud), dealer.chunk_rows), cloud.parts(dealer.chunk_rows), strict=True)
    chunks = ((np.arange(start, start + len(part), dtype=np.int32), keys(part)) for start, part in parts)
    sample = dealer.keys(np.arange(0, len(cloud), len(cloud) // SAMPLE + 1))
    return (tape.read() for tape in dealer.deal(chunks, sample, len(cloud)))
