"""A sensor's pose on the body that carries it."""

from __future__ import annotations

import math
import os
from typing import Any

from voxcli.errors import DataError
from voxcli.options.text_files import Calibration, read_text, table_of
from voxcli.options.values import numbers, require
from voxcli.steps import transform
from voxcli.support.motion import Matrix, compose, from_quaternion, is_rigid, relative

_FORMS = "give X,Y,Z, or X,Y,Z,QX,QY,QZ,QW, or a rigid 3 x 4 or 4 x 4 matrix row by row, or a file of one"


def check(value: Any) -> Matrix:
    """The value of `--mount` as a matrix."""
    found = _numbers_in(value)
    require(len(found) != 6, None, f"tools differ in the order and the unit of three angles; {_FORMS}")
    if len(found) in (3, 7):
        matrix = from_quaternion((found[6], *found[3:6]) if found[3:] else (1, 0, 0, 0), found[:3])
    else:
        matrix = transform.check(value)
    is_valid = all(map(math.isfinite, matrix)) and is_rigid(matrix, 0.01)
    return require(is_valid, matrix, f"it is not a rigid transform; {_FORMS}")


def _numbers_in(value: Any) -> tuple[float, ...]:
    """Those that were typed or are in a text file. It is left to `transform.check` to say what is wrong."""
    try:
        if isinstance(value, str | os.PathLike) and os.path.isfile(value):
            value = " ".join(row for _, row in table_of(read_text(os.fspath(value), "a mount"))[1])
        return numbers(value)
    except (ValueError, DataError):
        return ()


def kitti_360_mount(poses: str, scan: str) -> tuple[Matrix, tuple[str, ...]] | None:
    """The Velodyne's pose on the IMU and the files that give it, if `poses` lies in a KITTI-360 download."""
    folder = os.path.normpath(os.path.join(poses, *[os.pardir] * 3, "calibration"))
    files = tuple(os.path.join(folder, f"calib_cam_to_{frame}.txt") for frame in ("pose", "velo"))
    if "velodyne_points" not in os.path.abspath(scan) or not all(map(os.path.isfile, files)):
        return None
    return compose(Calibration(files[0]).matrix(12, "image_00"), relative(transform.check(files[1]))), files
