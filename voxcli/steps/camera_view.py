"""`--camera-view`: the points that KITTI's left colour camera sees, by OpenPCDet's rule."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import UsageError
from voxcli.options.values import numbers, require
from voxcli.request import Request
from voxcli.steps.side_files import Calibration
from voxcli.steps.transform import product
from voxcli.support.arrays import Array

# The 3 x 4 matrices from the lidar to the camera, to the rectified camera, and to the image.
Camera = tuple[float, ...]


def check(value: Any) -> Camera | str:
    """A folder, or auto, stays as it is: each scan then has its own."""
    if isinstance(value, str | os.PathLike) and (value == "auto" or os.path.isdir(value)):
        return os.fspath(value)
    if isinstance(value, str | os.PathLike):
        return tuple(np.array(read_camera(value), np.float32).tolist())  # as the framework reads them
    return require(len(found := numbers(value)) == 36, found, "give a KITTI calibration file")


def read_camera(path: str | os.PathLike[str]) -> Camera:
    """From the object, tracking or odometry benchmark. The last one's `Tr` is rectified already."""
    file = Calibration(path)
    image, camera = file.matrix(12, "P2"), file.matrix(12, "Tr_velo_to_cam", "Tr_velo_cam", "Tr")
    rectify = np.eye(3, 4)
    if file.has("Tr_velo_to_cam", "Tr_velo_cam"):
        rectify[:, :3] = np.reshape(file.matrix(9, "R0_rect", "R_rect"), (3, 3))
    return (*camera, *rectify.ravel().tolist(), *image)


def check_size(value: Any) -> tuple[int, ...]:
    size = numbers(value.lower().replace("x", ",") if isinstance(value, str) else value)
    require(
        len(size) == 2 and all(side.is_integer() and side > 0 for side in size), None, "give pixels as W,H"
    )
    return tuple(map(int, size))


def keeps(cloud: Cloud, request: Request) -> Array:
    if request.image_size is None or isinstance(request.camera_view, str):
        raise UsageError(
            "points in memory have no calibration and image beside them; give a file and image_size"
        )
    camera, (width, height) = request.camera_view, request.image_size
    rectified = product(camera[12:24], *product(camera[:12], *(cloud[axis] for axis in XYZ)))
    u, v, depth = product(camera[24:], *rectified)
    u, v = u / rectified[2], v / rectified[2]  # not by `depth`, as a textbook would
    return (u >= 0) & (u < width) & (v >= 0) & (v < height) & (depth - camera[35] >= 0)
