"""`--shuffle`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.request import Request


def order(count: int, request: Request) -> NDArray[Any]:
    if not isinstance(request.shuffle, int):  # a call's own generator
        return request.shuffle.permutation(count)
    # RandomState's stream is frozen across NumPy versions, and is the one training code seeds.
    return np.random.RandomState(request.shuffle).permutation(count)
