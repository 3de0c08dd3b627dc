"""The training or testing folder of KITTI's object benchmark, whose scans are of different drives."""

from __future__ import annotations

import os
import struct

from voxcli.errors import DataError
from voxcli.sources.layouts.recognition import Layout, existing

SCANS = "velodyne"
BESIDE = ("velodyne_reduced", "calib", "label_2", "planes")


def layout(root: str) -> Layout | None:
    if not existing(root, "calib", "label_2"):
        return None
    return Layout("KITTI object", os.path.join(root, SCANS), ".bin", is_sequence=False)


def _in_sibling_folder(path: str, folder: str, suffix: str) -> str:
    name = os.path.splitext(os.path.basename(path))[0] + suffix
    return os.path.normpath(os.path.join(os.path.dirname(path), "..", folder, name))


def calibration_of(scan: str, folder: str | None = None) -> str:
    """The path of a scan's calibration file: in `folder`, in `calib/`, or the sequence's `calib.txt`."""
    own = _in_sibling_folder(scan, "calib", ".txt")
    if folder is not None:
        return os.path.join(folder, os.path.basename(own))
    if os.path.exists(own):
        return own
    if found := existing(os.path.dirname(os.path.dirname(own)), "calib.txt"):
        return found
    raise DataError(f"{scan}: its calibration, {own}, is missing; put it there, or give --camera-view CALIB")


def image_of(scan: str, calibration: str | None) -> tuple[str, tuple[int, int]]:
    """The scan's image, and its width and height, which differ between frames."""
    path = _in_sibling_folder(scan, "image_2", ".png")
    if calibration and not os.path.exists(path):
        path = existing("", _in_sibling_folder(calibration, "image_2", ".png")) or path
    try:
        with open(path, "rb", buffering=0) as file:
            signature, width, height = struct.unpack(">8s8xII", file.read(24))
    except (OSError, struct.error):
        signature = b""
    if signature != b"\x89PNG\r\n\x1a\n":
        raise DataError(
            f"{scan}: its image, {path}, is missing or no PNG; put it there, or give --image-size W,H"
        )
    return path, (width, height)
