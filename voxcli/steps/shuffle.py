"""`--shuffle`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.request import Request


def order(count: int, request: Request) -> NDArray[Any]:
    # RandomState's stream is frozen across NumPy versions, and is the one training code seeds.
    return np.random.RandomState(request.shuffle).permutation(count)
