"""The steps that move points: a scan's pose, and `--transform`."""

from __future__ import annotations

import dataclasses
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxcli.cloud import XYZ, Cloud, Sensors, UnknownSensors
from voxcli.errors import DataError
from voxcli.options.text_files import finite_numbers, read_text, table_of
from voxcli.options.values import numbers, require
from voxcli.steps.base import Chunk, NativeScan, Step
from voxcli.support.arrays import Array, cast, dtype_of, library, needs_gradients
from voxcli.support.meanings import directions, is_displacement, is_tangent, rotations
from voxcli.support.motion import IDENTITY, Matrix, cofactors, is_rigid, quaternion_product, to_quaternion
from voxcli.support.npy_files import mapped_array

_LAST_ROW = "the last row of a 4 x 4 matrix is 0 0 0 1; give it row by row, not column by column"
_ROWS = "each row of a matrix has four numbers; give it row by row, with none missing"


def check(value: Any) -> Matrix:
    typed = isinstance(value, str) and re.fullmatch(
        r"([-+\d\s.,;\[\]()e\N{MINUS SIGN}]|nan|inf)+", value, re.I
    )
    if isinstance(value, str | os.PathLike) and (os.path.exists(value) or not typed):
        return _read(os.fspath(value))
    require(
        not needs_gradients(value), None, "it would get no gradient; detach it, or move the points yourself"
    )
    found = numbers(value)
    require(
        len(found) in (12, 16), None, f"it has {len(found)} numbers; give 12 or 16, row by row, or a file"
    )
    require(isinstance(value, str) or np.shape(value)[-1] != 3, None, _ROWS)
    require(all(map(math.isfinite, found)), None, "it is not finite; correct it")
    return require(is_affine(found), found[:12], _LAST_ROW)


def is_affine(found: Sequence[float]) -> bool:
    """Whether the matrix has 12 numbers, or ends in 0 0 0 1 within the rounding error of an inversion."""
    return len(found) == 12 or all(abs(found[12 + place] - (place == 3)) <= 1e-6 for place in range(4))


def _read(path: str) -> Matrix:
    if path.lower().endswith(".npy"):
        stored = mapped_array(path)
        text, lengths = " ".join(map(str, stored.flat[:10_000].tolist())), set(stored.shape[-1:])
    else:
        _, rows = table_of(read_text(path, "a file or the numbers of a 3 x 4 or 4 x 4 matrix"))
        text = " ".join(row for _, row in rows)
        lengths = {len(re.findall(r"[^][()\s,;]+", row)) for _, row in rows}
    found = finite_numbers(text, (12, 16), path)
    if lengths != {1} and any(length % 4 for length in lengths):
        raise DataError(f"{path}: {_ROWS}")
    if not is_affine(found):
        raise DataError(f"{path}: {_LAST_ROW}")
    return found[:12]


def product(matrix: Sequence[float], x: Array, y: Array, z: Array) -> list[Array]:
    """Apply the rows of an affine `matrix` to points in float64.

    Each operation is rounded separately, so all processors give the same bits, which BLAS does not.
    """
    x, y, z = (cast(values, np.float64) for values in (x, y, z))
    rows = (matrix[start : start + 4] for start in range(0, len(matrix), 4))
    return [((r0 * x + r1 * y) + r2 * z) + t for r0, r1, r2, t in rows]


def moved(cloud: Cloud, matrix: Matrix) -> Cloud:
    """Transform a cloud's points, vectors, quaternions and sensors. The coordinates become float64."""
    changed = dict(zip(XYZ, product(matrix, *(cloud[axis] for axis in XYZ)), strict=True))
    for names in (*directions(cloud.names), *rotations(cloud.names)):
        before = [cloud[name] for name in names]
        after = (
            _transformed_vector(matrix, before, names)
            if len(names) == 3
            else _rotated_quaternion(matrix, before, cloud.source)
        )
        for name, values, turned in zip(names, before, after, strict=True):
            changed[name] = cast(turned, np.result_type(dtype_of(values), np.float32))
    sensors = cloud.sensors._replace(positions=np.stack(product(matrix, *cloud.sensors.positions.T), 1))
    return dataclasses.replace(cloud, fields={**cloud.fields, **changed}, sensors=sensors)


def turn_of(matrix: Matrix) -> Matrix:
    """`matrix` without its translation. The zeros are -0.0, since adding 0.0 would turn -0.0 into 0.0."""
    return tuple(-0.0 if place % 4 == 3 else value for place, value in enumerate(matrix))


def _transformed_vector(matrix: Matrix, vector: Sequence[Array], names: Sequence[str]) -> list[Array]:
    if is_rigid(matrix, 1e-4) or is_displacement(names):
        return product(turn_of(matrix), *vector)
    # The cofactors keep a normal at right angles to its stretched surface.
    minors, determinant = cofactors(matrix)
    across = [value * math.copysign(1, determinant) for value in minors]
    turned = product(turn_of(matrix) if is_tangent(names) else across, *vector)
    xp = library(turned[0])
    old, new = (xp.sqrt(sum(cast(one, np.float64) ** 2 for one in each)) for each in (vector, turned))
    return [one * xp.where(new == 0, new, old / new) for one in turned]


def _rotated_quaternion(matrix: Matrix, quaternion: Sequence[Array], source: str) -> list[Array]:
    if not is_rigid(matrix, 1e-4):
        raise DataError(
            f"{source}: has rotations, which cannot follow a stretch or a mirror; give a rigid matrix"
        )
    return quaternion_product(to_quaternion(matrix), (cast(part, np.float64) for part in quaternion))


@dataclass(eq=False, repr=False)
class Transform(Step):
    name, moves = "transform", True
    matrix: Matrix

    def apply(self, chunk: Chunk) -> Chunk:
        return chunk._replace(cloud=moved(chunk.cloud, self.matrix))

    def add_to(self, scan: NativeScan) -> None:
        scan.motions.append((self.matrix, False))


class Pose(Transform):
    """Moves a scan into the world's frame, or into another scan's. The identity is skipped, to keep -0.0."""

    name = "pose"

    def apply(self, chunk: Chunk) -> Chunk:
        if isinstance(chunk.cloud.sensors, UnknownSensors):  # a scan that has a pose is in its sensor's frame
            chunk = chunk._replace(
                cloud=dataclasses.replace(chunk.cloud, sensors=Sensors(*chunk.cloud.sensors))
            )
        if self.matrix == IDENTITY:  # in float64, like the other scans
            return chunk.with_fields({axis: cast(chunk.cloud[axis], np.float64) for axis in XYZ})
        return super().apply(chunk)

    def add_to(self, scan: NativeScan) -> None:
        if self.matrix != IDENTITY:
            super().add_to(scan)


class SweepPose(Transform):
    """MMDetection3D's, which rounds the rotated point to float32 before translating it."""

    name = "sweep_pose"

    def apply(self, chunk: Chunk) -> Chunk:
        turned = product(turn_of(self.matrix), *(chunk.cloud[axis] for axis in XYZ))
        axes = zip(XYZ, turned, self.matrix[3::4], strict=True)
        return chunk.with_fields(
            {axis: cast(cast(values, np.float32), np.float64) + shift for axis, values, shift in axes}
        )

    def add_to(self, scan: NativeScan) -> None:
        scan.motions.append((self.matrix, True))
