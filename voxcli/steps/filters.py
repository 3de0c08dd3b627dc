"""The steps that drop points by their place, or by a flag."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.options.table import OPTIONS
from voxcli.options.values import numbers, require
from voxcli.steps.base import Chunk, Filter, NativeScan
from voxcli.support.arrays import Array, cast, dtype_of, library, on_device_of


@dataclass(eq=False, repr=False)
class Withheld(Filter):
    """Drops the points that their file flags as withheld, which is LAS's word for deleted."""

    name = "withheld"
    flag: str

    def keeps(self, chunk: Chunk) -> Array:
        return chunk.cloud.fields[self.flag] == 0


@dataclass(eq=False, repr=False)
class Moving(Filter):
    """For `--drop-moving`: drops the points that `sources/moving.py` has found to move."""

    name = "moving"
    is_moving: Array

    def keeps(self, chunk: Chunk) -> Array:
        return ~self.is_moving


def distances(cloud: Cloud) -> Array:
    """Each point's distance from its sensor, in float64."""
    positions, which = cloud.sensors
    squares = []
    for axis, places in zip(XYZ, positions.T, strict=True):
        values = cast(cloud[axis], np.float64)
        away = values - (float(places[0]) if which is None else on_device_of(values, places[which]))
        squares.append(away * away)
    return library(away).sqrt((squares[0] + squares[1]) + squares[2])


@dataclass(eq=False, repr=False)
class MinRange(Filter):
    name = "min_range"
    distance: float

    def keeps(self, chunk: Chunk) -> Array:
        return distances(chunk.cloud) >= self.distance

    def add_to(self, scan: NativeScan) -> None:
        scan.filters[self.name] = self.distance


class MaxRange(MinRange):
    name = "max_range"

    def keeps(self, chunk: Chunk) -> Array:
        return distances(chunk.cloud) <= self.distance


@dataclass(eq=False, repr=False)
class Crop(Filter):
    """A framework's filter to the model's range: strictly inside, in float32. Unbounded axes are skipped."""

    name = "crop"
    box: tuple[float, ...]

    def keeps(self, chunk: Chunk) -> Array:
        inside: Any = True
        for axis, low, high in zip(XYZ, self.box[:3], self.box[3:], strict=True):
            if math.isfinite(low) or math.isfinite(high):
                values = cast(chunk.cloud[axis], np.float32)
                inside = (values > low) & (values < high) & inside
        return inside

    def add_to(self, scan: NativeScan) -> None:
        scan.filters[self.name] = self.box


@dataclass(eq=False, repr=False)
class DropBox(Filter):
    name = "drop_box"
    boxes: tuple[float, ...]  # six numbers for each

    def keeps(self, chunk: Chunk) -> Array:
        return ~functools.reduce(operator.or_, (_inside(chunk.cloud, box) for box in _boxes(self.boxes)))

    def add_to(self, scan: NativeScan) -> None:
        scan.filters["drop_boxes"] = _edges(self.boxes, np.float32)


def _boxes(flat: tuple[float, ...]) -> list[tuple[float, ...]]:
    return [flat[start : start + 6] for start in range(0, len(flat), 6)]


def check_boxes(value: Any) -> tuple[float, ...]:
    """One box or several, as six numbers for each."""
    flat = numbers(value)
    ordered = (
        len(box) == 6 and all(low < high for low, high in zip(box[:3], box[3:], strict=True))
        for box in _boxes(flat)
    )
    fix = "give six numbers, X0,Y0,Z0,X1,Y1,Z1, the three lower bounds first"
    return require(flat and all(ordered), flat, fix)


def all_boxes(given: Sequence[Any]) -> tuple[float, ...]:
    """Those of a flag that is given several times."""
    return sum((OPTIONS["drop_box"].kind.checked("drop_box", one) for one in given), ())


@functools.lru_cache(maxsize=64)
def _edges(box: tuple[float, ...], precision: Any) -> list[float]:
    """The bounds rounded to the coordinates' precision, so that a float32 0.1 lies on a face at 0.1."""
    with np.errstate(over="ignore"):
        return np.array(box).astype(precision).tolist()


def _inside(cloud: Cloud, box: tuple[float, ...]) -> Array:
    inside: Any = True
    for axis, name in enumerate(XYZ):
        precision = np.result_type(dtype_of(values := cloud[name]), np.float32)
        values, (low, high) = cast(values, precision), _edges(box[axis::3], precision)
        inside = (values > low) & (values < high) & inside
    return inside
