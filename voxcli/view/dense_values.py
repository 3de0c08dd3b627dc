"""Which cells of a dense grid are voxels, and what their values are."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import UsageError
from voxcli.operations.occupancy.layouts import OCC3D_FREE

_MOST_CLASSES = 64  # a grid of more whole numbers holds values
_IGNORED = (-1, 255)  # the classes by which training marks cells that do not count


class Filling(NamedTuple):
    mask: NDArray[np.bool_]
    holds: Literal["mask", "classes", "values"]
    rule: str  # which cells are drawn, as in "over 0.5"
    may_be_probabilities: bool = False  # though no threshold was applied


class Census(NamedTuple):
    values: NDArray[Any]  # each once and ascending, without 0 and NaN
    shares: NDArray[np.float64]  # of the cells, for each
    zeros: float
    nans: float

    @classmethod
    def of(cls, grid: NDArray[Any]) -> Census:
        others = grid[grid != 0]
        values, counts = np.unique(others[~np.isnan(others)], return_counts=True)
        return cls(
            values, counts / grid.size, 1 - others.size / grid.size, (others.size - counts.sum()) / grid.size
        )

    @property
    def is_mask(self) -> bool:
        return self.values.tolist() in ([], [1]) or (self.values.tolist() == [255] and self.zeros > 0)

    @property
    def has_occ3ds_classes(self) -> bool:
        classes = self.values[~np.isin(self.values, _IGNORED)]
        return classes[-1:].tolist() == [OCC3D_FREE] and bool((classes % 1 == 0).all()) and self.zeros < 0.5


def filling_of(
    source: str,
    grid: NDArray[Any],
    census: Census,
    layout: str | None,
    empty: float | None,
    threshold: float | None,
    has_classes: bool,
) -> Filling:
    """`layout` is the benchmark that the grid is known to follow. `has_classes` is the user's word."""
    values = census.values
    is_whole = grid.dtype.kind != "f" or bool((has_classes or layout) and (values % 1 == 0).all())
    holds: Any = "classes" if is_whole and (has_classes or len(values) <= _MOST_CLASSES) else "values"
    holds = "mask" if census.is_mask and not (empty or has_classes) else holds
    if threshold is not None:
        above = grid > threshold
        return Filling(above if empty is None else above & (grid != empty), holds, f"over {threshold:g}")
    if holds == "values" and empty is None:
        return _of_values(source, grid, census)
    is_class_255 = holds != "classes" or np.count_nonzero(values > _MOST_CLASSES) > 1
    ignored = [
        one for one in _IGNORED if one in values and holds == "classes" and not (one > 0 and is_class_255)
    ]
    if empty is None:
        empty = OCC3D_FREE if layout == "occ3d" else 0
        if holds == "classes" and layout != "occ3d":
            _require_0_to_be_empty(source, census, ignored if layout else [])
    left_out = list(dict.fromkeys([empty, *ignored]))
    rule = (
        "set"
        if grid.dtype.kind == "b" and not empty
        else f"not {' or '.join(f'{one:g}' for one in left_out)}"
    )
    return Filling(~(np.isin(grid, left_out) | np.isnan(grid)), holds, rule)


def _require_0_to_be_empty(source: str, census: Census, known: list[int]) -> None:
    """Datasets that do not give free space the class 0 give it the last class, or -1."""
    for place in (0, -1) if len(census.values) else ():
        value, share = int(census.values[place]), census.shares[place]
        if share > 0.5 and (place == -1 or value < 0) and value not in known:
            raise UsageError(
                f"{source}: {share:.0%} of its cells have the class {value}, which may be empty space; "
                f"give --empty {value} if so, or else --empty 0"
            )


def _of_values(source: str, grid: NDArray[Any], census: Census) -> Filling:
    low, high = map(float, census.values[[0, -1]])
    is_unit = low >= 0 and high <= 1
    if census.nans > 0.5:
        return Filling(~np.isnan(grid), "values", "not NaN")
    # In half precision a sigmoid gives exact zeros, but then also many values just above.
    is_saturated = is_unit and census.shares[census.values < 1e-3].sum() > census.shares.sum() / 10
    if (census.zeros > 0.5 and not is_saturated) or (census.zeros > 0.01 and low > 0 and 1 < high < math.inf):
        return Filling((grid != 0) & ~np.isnan(grid), "values", "not 0", is_unit and low <= 0.5)
    if is_unit:
        return Filling(grid > 0.5, "values", "over 0.5")
    raise UsageError(
        f"{source}: has values from {low:.3g} to {high:.3g}, which do not tell which cells are empty; give "
        "--threshold 0 for logits, or any value to draw the cells above it, or --empty with their value"
    )
