"""`--shuffle`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.request import Request
from voxcli.steps import Chunk, Selection
from voxcli.support.arrays import on_device_of


def permutation(count: int, request: Request, rng: np.random.Generator | None) -> NDArray[Any]:
    """A random order of `count` points, from `rng` if it is given and otherwise from the request's seed."""
    # RandomState's stream is frozen across NumPy versions, and is the one training code seeds.
    return (rng or np.random.RandomState(request.shuffle)).permutation(count)


def shuffled(chosen: Selection, request: Request, rng: np.random.Generator | None) -> Selection:
    order = on_device_of(chosen.cloud.part(0, 0)["x"], permutation(len(chosen.cloud), request, rng))
    cloud, labels, *_ = Chunk(chosen.cloud, chosen.labels).take(order)
    return chosen._replace(
        cloud=cloud, labels=labels, rows=order if chosen.rows is None else chosen.rows[order]
    )
