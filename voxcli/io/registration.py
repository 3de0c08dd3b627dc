"""A scan of a terrestrial scanner, moved from its own frame into the file's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ
from voxcli.support.meanings import directions


def registered(fields: Mapping[str, NDArray[Any]], pose: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """`pose` is 3 x 4. Normals and other directions turn with the points."""
    moved = dict(fields)
    if (pose == np.eye(3, 4)).all():
        return moved
    for names in (XYZ, *directions(fields)):
        x, y, z = (fields[name].astype(np.float64, copy=False) for name in names)
        for name, row in zip(names, pose, strict=True):
            with np.errstate(all="ignore"):
                turned = row[0] * x + row[1] * y + row[2] * z
                single = names != XYZ and fields[name].dtype == np.float32
                moved[name] = turned + row[3] if names == XYZ else turned.astype("f4") if single else turned
    return moved
