"""Which cells of a dense grid are voxels, and what their values are."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError, UsageError
from voxcli.operations.occupancy.layouts import LATTICES, OCC3D_FREE

_MOST_CLASSES = 64  # a grid of more whole numbers holds values
_LIKELY = 0.5  # the probability above which a cell is drawn
_IGNORED = (-1, 255)  # the classes by which training marks cells that do not count


class UnclearGrid(UsageError, DataError):
    """Its values do not tell which cells are empty. Among a page's frames, that spoils only its own."""


class Filling(NamedTuple):
    """The rule that tells a grid's voxels from its empty cells."""

    holds: Literal["mask", "classes", "values"]
    left_out: tuple[float, ...] = ()
    above: float | None = None
    layout: str | None = None  # the benchmark that the grid is known to follow

    def mask(self, grid: NDArray[Any]) -> NDArray[np.bool_]:
        values = np.ma.getdata(grid)
        filled = ~np.isnan(values) if self.above is None else values > self.above
        for value in self.left_out:
            filled &= values != value
        return filled & ~np.ma.getmask(grid)

    def __str__(self) -> str:
        if self.above is not None:
            return f"over {self.above:g}"
        if self.holds == "mask" and self.left_out == (0,):
            return "set"
        return f"not {' or '.join(f'{one:g}' for one in self.left_out) or 'NaN'}"


class Census(NamedTuple):
    values: NDArray[Any]  # each once and ascending, without 0 and NaN
    shares: NDArray[np.float64]  # of the cells, for each
    zeros: float
    nans: float

    @classmethod
    def of(cls, grid: NDArray[Any]) -> Census:
        cells = grid.compressed() if np.ma.isMaskedArray(grid) else grid  # type: ignore[attr-defined]
        others, size = cells[cells != 0], max(cells.size, 1)
        values, counts = np.unique(others[~np.isnan(others)], return_counts=True)
        return cls(values, counts / size, 1 - others.size / size, (others.size - counts.sum()) / size)

    @property
    def is_mask(self) -> bool:
        return self.values.tolist() in ([], [1]) or (self.values.tolist() == [255] and self.zeros > 0)

    @property
    def has_occ3ds_classes(self) -> bool:
        classes = self.values[~np.isin(self.values, _IGNORED)]
        return classes[-1:].tolist() == [OCC3D_FREE] and bool((classes % 1 == 0).all()) and self.zeros < 0.5


def filling_of(
    source: str, grid: NDArray[Any], name: str, flags: Mapping[str, Any], company: Sequence[Filling] = ()
) -> Filling:
    """`name` is the array's in an `.npz`. The `company` is how the grids that are shown with it fill alone.

    With company, --threshold and --empty are for the grids that need them, and like grids get one rule.
    """
    census, empty, threshold = Census.of(grid), flags.get("empty"), flags.get("threshold")
    values, layout, has_classes = census.values, _layout(grid.shape, name, census), bool(flags.get("classes"))
    if company and empty and empty not in values:
        empty = None
    is_whole = grid.dtype.kind != "f" or bool((has_classes or layout) and (values % 1 == 0).all())
    holds: Any = "classes" if is_whole and (has_classes or len(values) <= _MOST_CLASSES) else "values"
    others_hold = {other.holds for other in company}
    if census.is_mask and not (
        empty or has_classes or (grid.dtype.kind in "iu" and "classes" in others_hold)
    ):
        holds = "mask"
    if threshold is not None and (holds == "values" or "values" not in others_hold):
        return Filling(holds, () if empty is None else (empty,), threshold, layout)
    if holds == "values" and empty is None:
        is_cut_elsewhere = any(other.above is not None for other in company)
        return _of_values(source, census, is_cut_elsewhere)._replace(layout=layout)
    is_class_255 = census.is_mask or np.count_nonzero(values > _MOST_CLASSES) > 1
    ignored = [
        one for one in _IGNORED if one in values and holds == "classes" and not (one > 0 and is_class_255)
    ]
    if empty is None:
        empty = OCC3D_FREE if layout == "occ3d" else 0
        if holds == "classes" and layout != "occ3d":
            _require_0_to_be_empty(source, census, ignored if layout else [])
    return Filling(holds, tuple(dict.fromkeys([empty, *ignored])), None, layout)


def _layout(shape: tuple[int, ...], name: str, census: Census) -> str | None:
    """Other datasets have Occ3D's shape too, but not its classes."""
    shapes = shape, shape[::-1]
    if (name == "semantics" or LATTICES["occ3d"].shape in shapes) and census.has_occ3ds_classes:
        return "occ3d"
    return "semantickitti" if LATTICES["semantickitti"].shape in shapes else None


def _require_0_to_be_empty(source: str, census: Census, known: list[int]) -> None:
    """Datasets that do not give free space the class 0 give it the last class, or -1."""
    for place in (0, -1) if len(census.values) else ():
        value, share = int(census.values[place]), census.shares[place]
        if share > 0.5 and (place == -1 or value < 0) and value not in known:
            raise UnclearGrid(
                f"{source}: {share:.0%} of its cells have the class {value}, which may be empty space; "
                f"give --empty {value} if so, or else --empty 0"
            )


def _of_values(source: str, census: Census, is_cut_elsewhere: bool) -> Filling:
    """`is_cut_elsewhere` says that a grid which is shown with it holds probabilities."""
    low, high = map(float, census.values[[0, -1]])
    is_unit = low >= 0 and high <= 1
    if census.nans > 0.5:
        return Filling("values")
    # In half precision a sigmoid gives exact zeros, but then also many values just above.
    is_saturated = is_unit and census.shares[census.values < 1e-3].sum() > census.shares.sum() / 10
    if (census.zeros > 0.5 and not is_saturated) or (census.zeros > 0.01 and low > 0 and 1 < high < math.inf):
        if not (is_unit and low <= _LIKELY):
            return Filling("values", (0,))
        if not is_cut_elsewhere:
            raise UnclearGrid(
                f"{source}: is mostly 0, and otherwise from {low:.3g} to {high:.3g}; give --threshold 0.5 if "
                "those are probabilities, or --empty 0 to draw them all"
            )
    if is_unit:
        return Filling("values", above=_LIKELY)
    raise UnclearGrid(
        f"{source}: has values from {low:.3g} to {high:.3g}, which do not tell which cells are empty; give "
        "--threshold 0 for logits, or any value to draw the cells above it, or --empty with their value"
    )
