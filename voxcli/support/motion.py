"""Rigid transforms as 3 x 4 row-major tuples. Plain floats give the same bits everywhere, unlike BLAS."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

Matrix = tuple[float, ...]
Quaternion = tuple[float, ...]  # w, x, y, z

IDENTITY: Matrix = (1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0)


def compose(a: Matrix, b: Matrix) -> Matrix:
    """The transform that applies `b` first, and then `a`."""
    return tuple(
        a[row] * b[column]
        + a[row + 1] * b[column + 4]
        + a[row + 2] * b[column + 8]
        + a[row + 3] * (column == 3)
        for row in (0, 4, 8)
        for column in range(4)
    )


def product_with_point(m: Matrix, point: Sequence[float]) -> tuple[float, ...]:
    x, y, z = point
    return tuple(m[row] * x + m[row + 1] * y + m[row + 2] * z + m[row + 3] for row in (0, 4, 8))


def cofactors(m: Matrix) -> tuple[Matrix, float]:
    """The cofactor matrix of the 3 x 3 part, with zero translation, and that part's determinant."""
    rows = m[0:3], m[4:7], m[8:11]
    found: list[float] = []
    for p, q in ((rows[1], rows[2]), (rows[2], rows[0]), (rows[0], rows[1])):
        found += p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0], 0.0
    return tuple(found), m[0] * found[0] + m[1] * found[1] + m[2] * found[2]


def relative(base: Matrix, other: Matrix = IDENTITY) -> Matrix:
    """`inverse(base) @ other`. Translations are subtracted first, so UTM coordinates lose no precision."""
    minors, determinant = cofactors(base)
    back = tuple(minors[4 * j + i] / determinant if j < 3 else 0.0 for i in range(3) for j in range(4))
    return compose(back, tuple(value - base[place] * (place % 4 == 3) for place, value in enumerate(other)))


def is_rigid(m: Matrix, tolerance: float) -> bool:
    """Whether `m` is a rotation and a translation, with no scaling, shear or reflection."""
    dots = [(sum(m[i + k] * m[j + k] for k in range(3)), i == j) for i in (0, 4, 8) for j in (0, 4, 8)]
    return all(abs(dot - same) <= tolerance for dot, same in dots) and cofactors(m)[1] > 0


def from_quaternion(rotation: Sequence[float], shift: Sequence[float]) -> Matrix:
    """The rigid transform of a w, x, y, z quaternion and a translation.

    Its rotation is all NaN unless the quaternion's length is about 1.
    """
    length = math.sqrt(sum(part * part for part in rotation))
    return rotation_rows([part / length if 0.9 < length < 1.1 else math.nan for part in rotation], shift)


def rotation_rows(rotation: Sequence[Any], shift: Sequence[Any]) -> tuple[Any, ...]:
    """The same for a quaternion of length 1. The parts may be arrays, and so is then each entry."""
    w, x, y, z = rotation
    return (
        *(1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), shift[0]),
        *(2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), shift[1]),
        *(2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), shift[2]),
    )


def quaternion_product(one: Iterable[Any], other: Iterable[Any]) -> list[Any]:
    """The rotation by `other` and then by `one`. The parts may be arrays."""
    (a, b, c, d), (w, x, y, z) = one, other
    return [
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ]


def from_rotation_vector(vector: Sequence[float], shift: Sequence[float]) -> Matrix:
    """The rotation is about `vector`, by its length in radians."""
    angle = math.hypot(*vector)
    scale = math.sin(angle / 2) / angle if angle else 0.0
    return from_quaternion((math.cos(angle / 2), *(part * scale for part in vector)), shift)


def from_angles(angles: Sequence[float], shift: Sequence[float]) -> Matrix:
    """Roll, pitch and yaw in radians, as ROS and PCL have them: about the fixed x, then y, then z."""
    roll, pitch, yaw = angles
    tilted = compose(
        from_rotation_vector((0, pitch, 0), (0, 0, 0)), from_rotation_vector((roll, 0, 0), (0, 0, 0))
    )
    return compose(from_rotation_vector((0, 0, yaw), shift), tilted)


def to_quaternion(m: Matrix) -> Quaternion:
    """The rotation of `m` as a unit quaternion.

    Each row below is the quaternion scaled by one of its components; the largest loses the fewest digits.
    """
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
    """The transform `share` of the way from `a` to `b`: linear in translation, and slerp in rotation."""
    p, q = to_quaternion(a), to_quaternion(b)
    cosine = sum(one * other for one, other in zip(p, q, strict=True))
    angle = math.acos(min(abs(cosine), 1.0))
    weights = [
        math.sin(part * angle) / math.sin(angle) if angle > 1e-6 else part for part in (1 - share, share)
    ]
    turn = [
        weights[0] * one + weights[1] * math.copysign(1, cosine) * other
        for one, other in zip(p, q, strict=True)
    ]
    return from_quaternion(turn, [a[place] + (b[place] - a[place]) * share for place in (3, 7, 11)])
