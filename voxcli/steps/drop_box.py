"""`--drop-box`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.options import OPTIONS
from voxcli.options.values import numbers, require
from voxcli.request import Request
from voxcli.steps import Chunk
from voxcli.support.arrays import Array, cast, dtype_of


def _boxes(flat: tuple[float, ...]) -> list[tuple[float, ...]]:
    return [flat[start : start + 6] for start in range(0, len(flat), 6)]


def check(value: Any) -> tuple[float, ...]:
    """One box or several, as six numbers for each."""
    flat = numbers(value)
    ordered = (
        len(box) == 6 and all(low < high for low, high in zip(box[:3], box[3:], strict=True))
        for box in _boxes(flat)
    )
    fix = "give six numbers, X0,Y0,Z0,X1,Y1,Z1, the three lower bounds first"
    return require(flat and all(ordered), flat, fix)


def all_of(given: Sequence[Any]) -> tuple[float, ...]:
    """The boxes of a flag that is given several times."""
    return sum((OPTIONS["drop_box"].kind.checked("drop_box", one) for one in given), ())


def edges(box: tuple[float, ...], precision: Any) -> list[float]:
    """The bounds rounded to the coordinates' precision, so that a float32 0.1 lies on a face at 0.1."""
    with np.errstate(over="ignore"):
        return np.array(box).astype(precision).tolist()


def keeps(chunk: Chunk, boxes: tuple[float, ...], request: Request) -> Array:
    return ~functools.reduce(operator.or_, (_inside(chunk.cloud, box) for box in _boxes(boxes)))


def _inside(cloud: Cloud, box: tuple[float, ...]) -> Array:
    inside: Any = True
    for axis, name in enumerate(XYZ):
        precision = np.result_type(dtype_of(values := cloud[name]), np.float32)
        values, (low, high) = cast(values, precision), edges(box[axis::3], precision)
        inside = (values > low) & (values < high) & inside
    return inside
