"""Radius and angle with the same bits on every processor, which no library's `atan2` promises."""

from __future__ import annotations

import math

import numpy as np

from voxcli.support.arrays import Array, cast, dtype_of, library

# The Taylor coefficients of atan, enough for float64 precision up to tan(pi / 16).
_TERMS = tuple((-1) ** power / (2 * power + 1) for power in range(12))


def to_polar(x: Array, y: Array) -> tuple[Array, Array]:
    """The radius and the angle, from -pi to pi, in the type of `x` and `y`."""
    with np.errstate(all="ignore"):
        angle = _atan2(cast(y, np.float64), cast(x, np.float64))
        return library(x).sqrt(x * x + y * y), cast(angle, dtype_of(x))


def _atan2(y: Array, x: Array) -> Array:
    """`atan2` built only from correctly rounded operations, so that it is reproducible."""
    xp, across, along = library(x), abs(y), abs(x)
    longer = xp.maximum(across, along)
    tangent = xp.where(longer == 0, longer, xp.minimum(across, along) / longer)
    for _ in range(2):  # each halves the angle
        tangent = tangent / (xp.sqrt(tangent * tangent + 1) + 1)
    square, series = tangent * tangent, tangent * 0 + _TERMS[-1]
    for term in _TERMS[-2::-1]:
        series *= square
        series += term
    angle = series * tangent * 4
    angle = xp.where(across > along, math.pi / 2 - angle, angle)
    return xp.copysign(xp.where(xp.signbit(x), math.pi - angle, angle), y)
