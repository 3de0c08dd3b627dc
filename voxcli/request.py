"""Everything that says how a cloud is to be voxelized, as one frozen object."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from voxcli.errors import UsageError
from voxcli.grid import Grid
from voxcli.options.choices import DTYPES, MIXED_LABELS, ORDERS, REDUCTIONS

MAX_POINTS = 2**31 - 1  # rows and counts are int32
MAX_THREADS = 1024


class Options(TypedDict, total=False):
    """The keyword arguments of `voxelize` and `Voxelizer`; `Request` has their defaults."""

    reduce: str
    features: Sequence[str] | None
    order: str
    point_map: bool
    dtype: str
    where: str | None
    scale: Mapping[str, float] | None
    max_points: int | None
    max_voxels: int | None
    padded: bool
    shuffle: int | None
    ignore_label: int | None
    mixed_labels: str
    dense: bool
    backend: str
    device: str | None
    threads: int | None


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{name} cannot be {value!r}; choose from {', '.join(choices)}")


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    try:
        if not isinstance(value, bool) and lowest <= operator.index(value) <= highest:
            return operator.index(value)
    except TypeError:
        pass
    raise UsageError(f"{name} cannot be {value!r}; give a whole number from {lowest:,} to {highest:,}")


def _factor(value: Any) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(factor := float(value)):
            return factor
    raise UsageError(f"the scale {value!r} is not a finite number; give a factor such as 1/255")


_WHOLE_NUMBERS = {
    "max_points": (1, MAX_POINTS),
    "max_voxels": (1, MAX_POINTS),
    "threads": (1, MAX_THREADS),
    "shuffle": (0, 2**32 - 1),
    "ignore_label": (-(2**63), 2**63 - 1),
}


@dataclass(frozen=True)
class Request:
    grid: Grid
    reduce: str = "sum"
    features: Sequence[str] | None = None
    order: str = "zyx"
    point_map: bool = False
    dtype: str = "auto"
    where: str | None = None
    scale: Mapping[str, float] | None = None
    max_points: int | None = None
    max_voxels: int | None = None
    padded: bool = True  # with max_points, also make the `voxels` array
    shuffle: int | None = None
    ignore_label: int | None = None
    mixed_labels: str = "majority"
    dense: bool = False
    # These three decide how the work is done, never its result.
    backend: str = "auto"
    device: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.grid, Grid):
            raise UsageError(f"the grid is {self.grid!r}; pass voxcli.Grid(voxel_size, range)")
        check_choice("reduce", self.reduce, REDUCTIONS)
        check_choice("order", self.order, ORDERS)
        if not isinstance(self.dtype, str):  # numpy.float64, numpy.dtype("f8") or torch.float64
            name = getattr(self.dtype, "__name__", str(self.dtype))
            object.__setattr__(self, "dtype", name.removeprefix("torch."))
        check_choice("dtype", self.dtype, DTYPES)
        if self.shuffle is False:
            object.__setattr__(self, "shuffle", None)
        check_choice("mixed_labels", self.mixed_labels, MIXED_LABELS)
        for name, limits in _WHOLE_NUMBERS.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, *limits))
        if self.features is not None:
            names = self.features.split(",") if isinstance(self.features, str) else self.features
            object.__setattr__(self, "features", tuple(str(name).strip() for name in names))
        if self.scale:
            object.__setattr__(self, "scale", {name: _factor(one) for name, one in self.scale.items()})
        if self.mixed_labels == "ignore" and self.ignore_label is None:
            raise UsageError("voxels of mixed labels need a label to get; give --ignore-label as well")

    @property
    def hard(self) -> bool:
        return self.max_points is not None or self.max_voxels is not None

    @property
    def makes_padded(self) -> bool:
        return self.max_points is not None and self.padded
