"""`--camera-view`: the points that KITTI's left colour camera sees."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxcli.cloud import XYZ
from voxcli.errors import UsageError
from voxcli.options.text_files import Calibration
from voxcli.options.values import numbers, require
from voxcli.steps.base import Chunk, Filter, NativeScan
from voxcli.steps.transform import product, turn_of
from voxcli.support.arrays import Array, cast
from voxcli.support.motion import IDENTITY

# The 3 x 4 matrices from the lidar to the camera, to the rectified camera, and to the image.
Camera = tuple[float, ...]

# The projection rules: OpenPCDet's in float64, OpenPCDet's in float32, and MMDetection3D's frustum test.
_PLAIN, _SINGLE, _FRUSTUM = 1, 2, 3


def check(value: Any) -> Camera | str:
    """Validate the option, reading a calibration file. A folder or "auto" is left to resolve per scan."""
    if isinstance(value, str | os.PathLike) and (value == "auto" or os.path.isdir(value)):
        return os.fspath(value)
    if isinstance(value, str | os.PathLike):
        return read_camera(value)
    return require(len(found := numbers(value)) == 36, found, "give a KITTI calibration file")


def read_camera(path: str | os.PathLike[str]) -> Camera:
    """Read a KITTI object, tracking or odometry calibration. The odometry `Tr` is already rectified."""
    file = Calibration(path)
    image, camera = file.matrix(12, "P2"), file.matrix(12, "Tr_velo_to_cam", "Tr_velo_cam", "Tr")
    rectify = IDENTITY
    if file.has("Tr_velo_to_cam", "Tr_velo_cam"):
        turn = file.matrix(9, "R0_rect", "R_rect")
        rectify = (*turn[:3], 0.0, *turn[3:6], 0.0, *turn[6:], 0.0)
    return (*camera, *rectify, *image)


def check_size(value: Any) -> tuple[int, ...]:
    size = numbers(value.lower().replace("x", ",") if isinstance(value, str) else value)
    require(
        len(size) == 2 and all(side.is_integer() and side > 0 for side in size), None, "give pixels as W,H"
    )
    return tuple(map(int, size))


@dataclass(eq=False, repr=False)
class CameraView(Filter):
    name = "camera_view"
    camera: Camera | str  # text is a folder or "auto", for which no file was found
    image_size: tuple[int, ...] | None
    framework: str | None

    def _projection(self) -> tuple[int, Camera, tuple[int, ...]]:
        """The framework's rule, the camera's matrices in the form that it takes, and the image's size."""
        if self.image_size is None or isinstance(self.camera, str):
            raise UsageError(
                "points in memory have no calibration and image beside them; give a file and image_size"
            )
        view = {None: _PLAIN, "OpenPCDet": _SINGLE, "MMDetection3D": _FRUSTUM}[self.framework]
        return view, _numbers(view, self.camera), self.image_size

    def keeps(self, chunk: Chunk) -> Array:
        return _in_view([chunk.cloud[axis] for axis in XYZ], *self._projection())

    def add_to(self, scan: NativeScan) -> None:
        scan.filters.update(zip(("view", "camera", "image_size"), self._projection(), strict=True))


def _in_view(xyz: Sequence[Array], view: int, camera: Camera, image_size: tuple[int, ...]) -> Array:
    width, height = image_size
    if view == _SINGLE:
        rectified = _fma_product(camera[:12], [cast(values, np.float32) for values in xyz])
        u, v, depth = _fma_product(camera[12:], rectified)
    else:
        rectified = product(camera[12:24], *product(camera[:12], *xyz))
        u, v, depth = product(camera[24:], *rectified)
    if view == _FRUSTUM:
        u, v = u / depth, v / depth
        return (u > 0) & (u < width) & (v > 0) & (v < height) & (depth > 0.001) & (depth < 100)
    u, v = u / rectified[2], v / rectified[2]  # OpenPCDet divides by the rectified z, not by `depth`
    return (u >= 0) & (u < width) & (v >= 0) & (v < height) & (depth - camera[-1] >= 0)


@functools.lru_cache(maxsize=64)
def _numbers(view: int, camera: Camera) -> Camera:
    if view == _FRUSTUM:
        return camera
    single = np.array(camera, np.float32)  # as OpenPCDet reads them
    if view == _SINGLE:  # OpenPCDet multiplies the first two matrices beforehand
        joined = _fma_product(turn_of(single[12:24].tolist()), list(single[:12].reshape(3, 4)))
        single = np.concatenate([*joined, single[24:]])
    return tuple(single.tolist())


def _fma_product(matrix: Sequence[float], xyz: Sequence[Array]) -> list[Array]:
    """A float32 matrix product, rounded once after each term as a BLAS with fused multiply-add does."""
    rows = []
    for start in range(0, len(matrix), 4):
        total: Any = -0.0
        for factor, values in zip(matrix[start : start + 3], xyz, strict=True):
            total = cast(cast(cast(values, np.float64) * factor + total, np.float32), np.float64)
        rows.append(cast(total + matrix[start + 3], np.float32))
    return rows
