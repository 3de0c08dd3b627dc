"""`torchsparse.utils.quantize.sparse_quantize`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxcli.compat.quantize import absolute, quantize

__all__ = ["sparse_quantize"]


def sparse_quantize(
    coords: ArrayLike, voxel_size: ArrayLike = 1, *, return_index: bool = False, return_inverse: bool = False
) -> Any:
    """The distinct cells, ascending by x, y, z.

    Args:
        coords: `[N, 3]` positions.
        voxel_size: One number, or three.
        return_index: Whether to give each cell's first point too.
        return_inverse: Whether to give each point's row too.
    """
    points = np.asarray(coords)
    found = quantize(
        points.astype(np.result_type(points.dtype, np.asarray(voxel_size).dtype, np.float32)),
        voxel_size,
        "xyz",
    )
    maps = [
        *([found.firsts()] if return_index else []),
        *([found.inverse.astype(np.int64)] if return_inverse else []),
    ]
    return [absolute(found), *maps] if maps else absolute(found)
