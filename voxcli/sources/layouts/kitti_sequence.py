"""A SemanticKITTI or KITTI odometry sequence."""

from __future__ import annotations

import os

from voxcli.sources.layouts.recognition import Layout, existing

SCANS = "velodyne"
BESIDE = ("voxels", "labels", "predictions", "calib.txt", "poses.txt", "times.txt")


def layout(root: str) -> Layout:
    # The odometry benchmark keeps the poses of sequences/00 in poses/00.txt.
    apart = os.path.join("..", "..", "poses", f"{os.path.basename(os.path.abspath(root))}.txt")
    return Layout(
        "KITTI sequence",
        os.path.join(root, SCANS),
        ".bin",
        labels=existing(root, "labels"),
        poses=existing(root, "poses.txt", apart) or os.path.join(root, "poses.txt"),
        calib=os.path.join(root, "calib.txt"),
        times=existing(root, "times.txt"),
    )
