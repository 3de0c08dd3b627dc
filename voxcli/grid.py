"""The grid as a user states it (`Grid`) and as the kernels use it (`Lattice`)."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxcli.errors import DataError, UsageError
from voxcli.options.values import whole
from voxcli.support.arrays import Array, library
from voxcli.warning import UsageWarning, Warnings

MAX_CELLS = 2**31 - 1
MAX_RESOLUTION = 2_000_000  # cells a side, also of a mesh's grid. A cell's number then fits in int64
_LARGEST = sys.float_info.max
_LARGEST_FLOAT32 = (2 - 2**-23) * 2.0**127
_BLOCK_POINTS = 8192  # small enough for a block's temporary arrays to stay in the CPU cache

# The lowest and the highest x, y, z of a cloud's finite points.
Bounds = tuple[tuple[float, ...], tuple[float, ...]]


def format_numbers(values: Iterable[float]) -> str:
    return ",".join(f"{value:.10g}" for value in values)


def _numbers(
    name: str, values: ArrayLike, counts: tuple[int, ...], form: str, endless_z: bool = False
) -> tuple[float, ...]:
    # Plain numbers go without NumPy and `math`, so that torch.compile can trace a model that makes a `Grid`.
    items: Any = values if isinstance(values, (list, tuple)) else [values]
    try:
        if not all(isinstance(item, (int, float)) for item in items):
            items = np.asarray(values, dtype=np.float64).ravel().tolist()
        numbers = tuple(map(float, items))
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"the {name} {values!r} is not made of numbers; give {form}") from None
    if len(numbers) not in counts:
        raise UsageError(f"the {name} {format_numbers(numbers)} has {len(numbers)} numbers; give {form}")
    limited = numbers[:2] if endless_z and len(numbers) == 3 and numbers[2] > _LARGEST else numbers
    if not all(abs(number) <= _LARGEST for number in limited):
        raise UsageError(f"the {name} {format_numbers(numbers)} is not finite; give {form}")
    return numbers


AXES = {"cartesian": ("x", "y", "z"), "cylindrical": ("radius", "angle", "z")}


@dataclass(frozen=True, init=False)
class Grid:
    """Voxel edge lengths, and either a box or nothing, in which case the grid is fitted to each cloud.

    Args:
        voxel_size: One number, or x, y, z. `inf` in z makes columns: one cell spans the range's height, or
            the cloud's.
        range: The box, as x0, y0, z0, x1, y1, z1.
        origin: A corner of a fitted grid's cells. The default is 0, 0, 0.
        resolution: In place of those three, for `voxelize`: a cube of so many cells a side around each input,
            whose longest side fills it. `voxel_size` is then empty.
    """

    voxel_size: tuple[float, ...]
    range: tuple[float, ...] | None
    origin: tuple[float, ...] | None
    resolution: int | None = None

    def __init__(
        self,
        voxel_size: ArrayLike | None = None,
        range: ArrayLike | None = None,
        origin: ArrayLike | None = None,
        resolution: int | np.integer[Any] | None = None,
    ) -> None:
        if resolution is not None:
            if range is not None or origin is not None or (voxel_size is not None and np.size(voxel_size)):
                raise UsageError(
                    "a resolution chooses the cells' size and place for each input; give it without a voxel "
                    "size, a range or an origin"
                )
            cells = whole(1, MAX_RESOLUTION).checked("resolution", resolution)
            vars(self).update(voxel_size=(), range=None, origin=None, resolution=cells)
            return
        if voxel_size is None:
            raise UsageError("the grid has no cells; give a voxel size or a resolution")
        size = _numbers(
            "voxel size",
            voxel_size,
            (1, 3),
            "one positive number, or three as SX,SY,SZ, of which only SZ may be inf",
            True,
        )
        if min(size) <= 0:
            raise UsageError(f"the voxel size {format_numbers(size)} is not positive; give edges above zero")
        box = (
            None if range is None else _numbers("range", range, (6,), "six finite numbers, X0,Y0,Z0,X1,Y1,Z1")
        )
        corner = None if origin is None else _numbers("origin", origin, (3,), "three numbers, X,Y,Z")
        if box is not None:
            if corner is not None:
                raise UsageError(
                    "a range already says where the cells start; give a range or an origin, not both"
                )
            for axis, low, high in zip("xyz", box[:3], box[3:], strict=True):
                if high <= low:
                    raise UsageError(
                        f"the range runs from {low:g} to {high:g} in {axis}; "
                        "give the three lower bounds first: X0,Y0,Z0,X1,Y1,Z1"
                    )
        object.__setattr__(self, "voxel_size", size * (3 // len(size)))
        object.__setattr__(self, "range", box)
        object.__setattr__(self, "origin", corner)

    @property
    def has_columns(self) -> bool:
        return self.voxel_size[2:] == (math.inf,)

    @property
    def grows_to_fit(self) -> bool:
        """Whether it has as many cells as each cloud needs."""
        return self.range is None and self.resolution is None

    def size_around(self, bounds: Bounds | None) -> tuple[float, ...]:
        """The voxel size for an input with these bounds."""
        return self.voxel_size if self.resolution is None else _cube(self.resolution, "float64", bounds).size

    def require_voxel_size(self, user: str) -> None:
        if self.resolution is not None:
            raise UsageError(f"resolution is an option of voxelize, not of {user}; give a voxel size")


@dataclass(frozen=True)
class Lattice:
    """A grid made concrete. All triples are x, y, z.

    A point's cell is `floor((p - anchor) / size) - offset`, with the floor's argument worked out in
    `dtype`, and the point is kept if `0 <= cell < shape`.
    """

    dtype: str
    size: tuple[float, ...]
    anchor: tuple[float, ...]
    offset: tuple[int, ...]
    shape: tuple[int, ...]

    def cells(self, xyz: NDArray[Any]) -> NDArray[np.int32]:
        """Each point's x, y, z cell, or -1, -1, -1 if it is outside. The reference for every backend."""
        cells = np.empty((3, len(xyz)), np.int32)
        # float32 holds every whole number only up to 2**24.
        whole = self.dtype if max(map(abs, self.offset)) + max(self.shape) < 2**24 else np.float64
        with np.errstate(all="ignore"):
            anchor, size = np.array([self.anchor, self.size], self.dtype)[..., None]
            offset, shape = np.array([self.offset, self.shape], whole)[..., None]
            for start in range(0, len(xyz), _BLOCK_POINTS):
                block = np.s_[:, start : start + _BLOCK_POINTS]
                steps = np.subtract(xyz.T[block], anchor, dtype=self.dtype, order="C")
                steps /= size
                cell = np.floor(steps, out=steps).astype(whole, copy=False)
                cell -= offset
                cells[block] = cell
                cells[block] |= ((cell >= 0) & (cell < shape)).all(axis=0) - np.int32(1)  # all bits set is -1
        return cells.T

    def in_cells(self) -> Lattice:
        """The same cells as unit cubes from 0, 0, 0, for points whose coordinates are their cells."""
        return Lattice(self.dtype, (1.0,) * 3, (0.0,) * 3, (0, 0, 0), self.shape)

    def position(self, cells: ArrayLike) -> NDArray[np.float64]:
        """World coordinates of the lower corners of x, y, z `cells`; add 0.5 to the cells for centres."""
        return (np.asarray(cells) + np.array(self.offset, np.float64)) * self.size + self.anchor

    def box(self) -> tuple[float, ...]:
        """The space that the cells cover, as x0, y0, z0, x1, y1, z1."""
        return tuple(self.position([(0, 0, 0), self.shape]).ravel().tolist())


def float32_resolves(grid: Grid, bounds: Bounds | None, finest: float = math.inf) -> bool:
    """Whether float32 is precise enough for this grid.

    Its spacing at the farthest corner, or at the origin, must be within 1/1000 of the shortest voxel edge,
    and within `finest`.
    """
    corners: Sequence[float] = grid.range or (0.0,)
    if grid.resolution is not None:
        cube = _cube(grid.resolution, "float64", bounds)
        corners = [*cube.anchor, *(low + grid.resolution * cube.size[0] for low in cube.anchor)]
    elif grid.range is None and bounds is not None:
        size, origin = map(np.array, _size_and_origin(grid, "float64", bounds, False))
        with np.errstate(all="ignore"):
            cells = np.floor((np.array(bounds) - origin) / size) + np.array([[0], [1]])
            corners = [*(cells * size + origin).ravel().tolist(), *origin.tolist()]
    spacing = _float32_spacing(max(map(abs, corners)))
    return spacing <= finest and spacing <= min(grid.size_around(bounds)) / 1000


def _float32_spacing(value: float) -> float:
    """Of a value that is not negative. Infinite, if float32 cannot hold it."""
    if not value < _LARGEST_FLOAT32:
        return math.inf
    return max(math.ulp(float(np.float32(value))) * 2**29, 2**-149)


def make_lattice(grid: Grid, dtype: str, bounds: Bounds | None = None, nearest: bool = False) -> Lattice:
    """The lattice of `grid` in the precision `dtype`.

    A grid with no range is fitted to `bounds`, which is None if the cloud has no finite point.
    """
    if grid.resolution is not None:
        return _cube(grid.resolution, dtype, bounds)
    return (
        _fitted(grid, dtype, bounds, nearest)
        if grid.range is None
        else _boxed(grid.voxel_size, grid.range, dtype, nearest)
    )


@functools.lru_cache(maxsize=64)
def _boxed(size: tuple[float, ...], box: tuple[float, ...], dtype: str, nearest: bool) -> Lattice:
    anchor = box[:3]
    if size[2] == math.inf:
        height = box[5] - box[2]
        size, anchor = (*size[:2], height), (*box[:2], box[2] + nearest * height / 2)
    with np.errstate(all="ignore"):
        extents = (np.array(box[3:], dtype) - np.array(box[:3], dtype)) / np.array(size, dtype)
    for axis, extent in zip("xyz", extents.tolist(), strict=True):
        if not extent + 0.5 < MAX_CELLS + 1:
            raise UsageError(
                f"the grid has {extent:.3g} cells in {axis} (in {dtype}), and the limit is {MAX_CELLS:,}; "
                "use larger voxels or a smaller range"
            )
        if extent < 0.5:
            raise UsageError(
                f"the range is under half a voxel wide in {axis} (in {dtype}), so the grid has no cell; "
                "use smaller voxels or a wider range"
            )
    shape = tuple(math.floor(extent + 0.5) for extent in extents.tolist())
    return Lattice(dtype, size, anchor, (0, 0, 0), shape)


@functools.lru_cache(maxsize=4)
def _cube(cells: int, dtype: str, bounds: Bounds | None) -> Lattice:
    """Around a single point, or none, its side is 1."""
    low, high = bounds or ((0.0,) * 3,) * 2
    sides = [last - first for first, last in zip(low, high, strict=True)]
    side = max(sides) or 1.0
    limits = np.finfo(dtype)
    if not float(limits.tiny) * cells < side < float(limits.max):
        raise DataError(
            f"its longest side is {side:.3g}, which {dtype} cannot divide into cells; give --scale"
        )
    corner = tuple(first - (side - own) / 2 for first, own in zip(low, sides, strict=True))
    return Lattice(dtype, (side / cells,) * 3, corner, (0, 0, 0), (cells,) * 3)


def _size_and_origin(
    grid: Grid, dtype: str, bounds: Bounds | None, nearest: bool
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Of a fitted grid. Columns run from a whole number at or below the cloud to one above it."""
    origin = grid.origin or (0.0, 0.0, 0.0)
    if not grid.has_columns:
        return grid.voxel_size, origin
    with np.errstate(all="ignore"):
        low, high = np.array([corner[2] for corner in bounds] if bounds else [0, 0], dtype)
        floor = np.floor(low)
        height = np.floor(high) - floor + np.ones((), dtype)
        if (high - floor) / height >= 1:  # rounding would put the highest point above the cell
            height = height + height
    return (*grid.voxel_size[:2], float(height)), (*origin[:2], float(floor) + nearest * float(height) / 2)


def _fitted(grid: Grid, dtype: str, bounds: Bounds | None, nearest: bool) -> Lattice:
    size, origin = _size_and_origin(grid, dtype, bounds, nearest)
    if bounds is None:
        return Lattice(dtype, size, origin, (0, 0, 0), (1, 1, 1))
    # Every step of the cell rule is monotonic, so the extreme points have the extreme cells.
    with np.errstate(all="ignore"):
        numbers = np.array((*bounds, origin, size), dtype)
        steps = (numbers[:2] - numbers[2]) / numbers[3]
    lowest, highest = (np.rint if nearest else np.floor)(steps).tolist()
    for axis, low, high, first, last in zip("xyz", lowest, highest, *bounds, strict=True):
        if not (high - low < MAX_CELLS and all(map(math.isfinite, size))):
            raise DataError(
                f"{axis} runs from {first:.7g} to {last:.7g}, which needs more than {MAX_CELLS:,} cells; "
                "use larger voxels, or give --range to leave stray points out"
            )
    shape = tuple(int(high - low) + 1 for low, high in zip(lowest, highest, strict=True))
    return Lattice(dtype, size, origin, tuple(map(int, lowest)), shape)


def is_same_end(of_cells: float, asked: float, size: float, box: Sequence[float]) -> bool:
    """Settings that passed through float32 are off by about one part in ten million."""
    return not abs(of_cells - asked) > max(size * 1e-4, min(size * 1e-2, max(map(abs, box)) * 5e-7))


@functools.lru_cache(maxsize=64)
def rounding_warnings(grid: Grid, dtype: str, coordinates: str = "cartesian") -> Warnings:
    """A warning if the grid's box is no whole number of voxels."""
    if grid.range is None:
        return ()
    lattice = make_lattice(grid, dtype)
    moved = [
        f"{axis} = {effective:.10g} instead of {asked:.10g}"
        for axis, asked, effective, size in zip(
            AXES[coordinates], grid.range[3:], lattice.box()[3:], grid.voxel_size, strict=True
        )
        if not is_same_end(effective, asked, size, grid.range)
    ]
    if not moved:
        return ()
    cause = f"the range is no whole number of voxels: the grid ends at {', '.join(moved)}"
    return (UsageWarning("rounded-range", cause),)


def union(one: Bounds | None, other: Bounds | None) -> Bounds | None:
    if other is None:
        return one
    (low, high), (other_low, other_high) = one or other, other
    return _plain(map(min, low, other_low)), _plain(map(max, high, other_high))


def _plain(values: Iterable[float]) -> tuple[float, ...]:
    return tuple([float(value) + 0.0 for value in values])  # never -0.0


def finite_bounds(x: Array, y: Array, z: Array) -> Bounds | None:
    """The bounding box of the points whose three coordinates are finite, or None if there are none."""
    axes, xp = [x, y, z], library(x)
    finite = xp.isfinite(x) & xp.isfinite(y) & xp.isfinite(z)
    if not finite.any():
        return None
    if not finite.all():
        axes = [axis[finite] for axis in axes]
    # Adding zero turns -0.0 into 0.0, so the bounds do not depend on which of the two came first.
    return tuple(float(axis.min()) + 0.0 for axis in axes), tuple(float(axis.max()) + 0.0 for axis in axes)
