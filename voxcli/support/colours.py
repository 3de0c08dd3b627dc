"""The colours of voxels whose features include their points' red, green and blue."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.support.meanings import COLOUR, find


def true_colours(
    fields: Sequence[str], features: NDArray[Any], counts: NDArray[Any], reduce: str
) -> NDArray[np.uint8] | None:
    """`[M, 3]`, from features that `reduce` has made. None if they have no colour."""
    names = find(fields, COLOUR)
    if not names or reduce == "std" or (len(counts) and not counts.any()):
        return None
    rgb = features[:, [fields.index(name) for name in names]].astype(np.float64)
    if counts.any() and not counts.all():  # the inside of a solid looks like the surface voxel before it
        rows = np.maximum.accumulate(np.where(counts, np.arange(len(counts)), (counts > 0).argmax()))
        rgb, counts = rgb[rows], counts[rows]
    if reduce == "sum":
        rgb /= counts[:, None]
    elif reduce == "prod":
        if np.isinf(rgb).any():
            return None
        rgb = np.abs(rgb) ** (1 / counts[:, None])
    rgb = np.nan_to_num(rgb, posinf=0, neginf=0)
    # A field's type says little: LAS files often keep 8-bit values in their 16-bit fields.
    brightest = rgb.max(initial=0)
    white = 1 if brightest < 1.5 else 255 if brightest < 256 else 65535
    return np.clip(rgb * (255 / white), 0, 255).round().astype(np.uint8)
