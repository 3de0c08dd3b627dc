"""`--drop-box`."""

from __future__ import annotations

from typing import Any

import numpy as np

from voxcli.cloud import XYZ
from voxcli.options.values import numbers, require
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import Array, cast, dtype_of


def check(value: Any) -> tuple[float, ...]:
    box = numbers(value)
    ordered = len(box) == 6 and all(low < high for low, high in zip(box[:3], box[3:], strict=True))
    return require(ordered, box, "give six numbers, X0,Y0,Z0,X1,Y1,Z1, the three lower bounds first")


def edges(box: tuple[float, ...], precision: Any) -> list[float]:
    """In the coordinates' own precision, so that a float32's 0.1 lies on a face at 0.1."""
    with np.errstate(over="ignore"):
        return np.array(box).astype(precision).tolist()


def keeps(chunk: Chunk, request: Request) -> Array:
    inside: Any = True
    for axis, name in enumerate(XYZ):
        precision = np.result_type(dtype_of(values := chunk.cloud[name]), np.float32)
        values, (low, high) = cast(values, precision), edges(request.drop_box[axis::3], precision)
        inside = (values > low) & (values < high) & inside
    return ~inside
