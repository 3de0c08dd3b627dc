"""Transforming a terrestrial scan from the scanner's frame into the file's frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.steps.transform import moved


def registered(fields: Mapping[str, NDArray[Any]], pose: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """Apply the 3 x 4 rigid transform `pose` to the points. Normals and other vectors are rotated too."""
    if (pose == np.eye(3, 4)).all():
        return dict(fields)
    with np.errstate(all="ignore"):
        return dict(moved(Cloud(fields), tuple(pose.ravel().tolist())).fields)
