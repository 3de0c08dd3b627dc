"""A scan of a terrestrial scanner, moved from its own frame into the file's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.steps.transform import moved


def registered(fields: Mapping[str, NDArray[Any]], pose: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """`pose` is 3 x 4. Normals and other directions turn with the points."""
    if (pose == np.eye(3, 4)).all():
        return dict(fields)
    with np.errstate(all="ignore"):
        return dict(moved(Cloud(fields), tuple(pose.ravel().tolist())).fields)
