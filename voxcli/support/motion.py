"""Rigid motions as the 12 numbers of three rows, in plain floats: no BLAS makes their bits differ."""

from __future__ import annotations

import math
from collections.abc import Sequence

Matrix = tuple[float, ...]
Quaternion = tuple[float, ...]  # w, x, y, z

IDENTITY: Matrix = (1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0)


def compose(a: Matrix, b: Matrix) -> Matrix:
    """First `b`, then `a`."""
    return tuple(
        a[row] * b[column]
        + a[row + 1] * b[column + 4]
        + a[row + 2] * b[column + 8]
        + a[row + 3] * (column == 3)
        for row in (0, 4, 8)
        for column in range(4)
    )


def cofactors(m: Matrix) -> tuple[Matrix, float]:
    """Of the 3 x 3 part, with no shift, and its determinant."""
    rows = m[0:3], m[4:7], m[8:11]
    found: list[float] = []
    for p, q in ((rows[1], rows[2]), (rows[2], rows[0]), (rows[0], rows[1])):
        found += p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0], 0.0
    return tuple(found), m[0] * found[0] + m[1] * found[1] + m[2] * found[2]


def relative(base: Matrix, other: Matrix = IDENTITY) -> Matrix:
    """`inverse(base)` after `other`. The shifts cancel first, so UTM's millions cost no digits."""
    minors, determinant = cofactors(base)
    back = tuple(minors[4 * j + i] / determinant if j < 3 else 0.0 for i in range(3) for j in range(4))
    return compose(back, tuple(value - base[place] * (place % 4 == 3) for place, value in enumerate(other)))


def is_rigid(m: Matrix, tolerance: float) -> bool:
    """A turn and a shift, with no stretch or mirror."""
    dots = [(sum(m[i + k] * m[j + k] for k in range(3)), i == j) for i in (0, 4, 8) for j in (0, 4, 8)]
    return all(abs(dot - same) <= tolerance for dot, same in dots) and cofactors(m)[1] > 0


def from_quaternion(rotation: Sequence[float], shift: Sequence[float]) -> Matrix:
    """All NaN unless the quaternion is about 1 long."""
    length = math.sqrt(sum(part * part for part in rotation))
    w, x, y, z = (part / length if 0.9 < length < 1.1 else math.nan for part in rotation)
    return (
        *(1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), shift[0]),
        *(2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), shift[1]),
        *(2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), shift[2]),
    )


def to_quaternion(m: Matrix) -> Quaternion:
    """Each row below is the quaternion times one of its parts; the largest part loses the fewest digits."""
    rows = (
        (1 + m[0] + m[5] + m[10], m[9] - m[6], m[2] - m[8], m[4] - m[1]),
        (m[9] - m[6], 1 + m[0] - m[5] - m[10], m[1] + m[4], m[2] + m[8]),
        (m[2] - m[8], m[1] + m[4], 1 - m[0] + m[5] - m[10], m[6] + m[9]),
        (m[4] - m[1], m[2] + m[8], m[6] + m[9], 1 - m[0] - m[5] + m[10]),
    )
    best = rows[max(range(4), key=lambda part: rows[part][part])]
    length = math.sqrt(sum(part * part for part in best))
    return tuple(part / length for part in best)


def interpolate(a: Matrix, b: Matrix, share: float) -> Matrix:
    """The shift along a line, and the turn along the shorter arc (slerp)."""
    p, q = to_quaternion(a), to_quaternion(b)
    cosine = sum(one * other for one, other in zip(p, q, strict=True))
    angle = math.acos(min(abs(cosine), 1.0))
    weights = [
        math.sin(part * angle) / math.sin(angle) if angle > 1e-6 else part for part in (1 - share, share)
    ]
    turn = [
        weights[0] * one + math.copysign(weights[1], cosine) * other for one, other in zip(p, q, strict=True)
    ]
    return from_quaternion(turn, [a[place] + (b[place] - a[place]) * share for place in (3, 7, 11)])
