"""For `--deskew`: drops the few points whose own time is not within their scan, so that they have no pose."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.steps.skew import Skew

MOST_STRAYS = 0.05  # of a scan's points. With more, the field holds something else than was thought
_ALWAYS_FEW = 16  # a streamed scan's last chunk may be short


def keeps(chunk: Chunk, skew: Skew, request: Request) -> NDArray[np.bool_]:
    cloud, (motion, clock, _) = chunk.cloud, skew
    offsets = clock.offsets(cloud, motion.time) if len(cloud) else np.empty(0)
    within = motion.covers(offsets)
    strays = len(within) - np.count_nonzero(within)
    if strays > MOST_STRAYS * len(within) and strays > min(_ALWAYS_FEW, len(within) - 1):
        raise DataError(
            f"{cloud.source}: by its field {clock.field}, the points are {offsets.min():+.6g} to "
            f"{offsets.max():+.6g} s from the scan's time, so those are no times within a scan; give "
            "--time-field another, or --no-deskew"
        )
    return within
