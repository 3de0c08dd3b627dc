"""Colour at the depth that a format expects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.support.meanings import COLOUR, find


def channels(cloud: Cloud) -> tuple[str, ...]:
    """The names of the red, green and blue fields, or none."""
    return find(cloud.names, COLOUR)


def white(chunks: Iterable[Cloud]) -> int:
    """The value of full brightness: 1, 255 or 65535. Types do not tell: many LAS files hold 8-bit values."""
    brightest, floats = 0.0, False
    for chunk in chunks:
        for values in map(chunk.fields.__getitem__, channels(chunk)):
            if values.itemsize == 1:
                return 255
            floats = values.dtype.kind == "f"
            brightest = max(brightest, float(np.fmax.reduce(values, initial=0)))
    return 1 if floats and brightest <= 1.001 else 255 if brightest <= 255 else 65535


def rescale(values: NDArray[Any], white: int, dtype: type[np.unsignedinteger[Any]]) -> NDArray[Any]:
    """One channel at the full depth of `dtype`."""
    full = int(np.iinfo(dtype).max)
    if values.dtype == dtype and white == full:
        return values
    if values.dtype == np.int8:  # bytes that a PLY header calls char
        values = values.view(np.uint8)
    scaled = np.nan_to_num(values.astype(np.float64)).clip(0, white)
    # The high byte undoes both ways of widening 8 bits, times 256 and times 257.
    return (scaled // 256 if white > full else np.rint(scaled * (full / white))).astype(dtype)


def eight_bit(fields: Mapping[str, NDArray[Any]], white: int) -> dict[str, NDArray[Any]]:
    """`fields` with colour as bytes under the names red, green and blue."""
    usual = dict(zip(find(fields, COLOUR), COLOUR, strict=False))
    return {
        usual.get(name, name): rescale(values, white, np.uint8) if name in usual else values
        for name, values in fields.items()
    }
