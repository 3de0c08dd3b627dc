"""The order of a dense grid's axes, and where its cells lie."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError, UsageError
from voxcli.grid import Grid, Lattice, make_lattice
from voxcli.operations.occupancy.layouts import LATTICES
from voxcli.options.table import VOXELIZE
from voxcli.request import Request
from voxcli.settings.resolve import resolve
from voxcli.voxels import Dropped, Record

PLACING = ("voxel_size", "range", "origin", "preset", "config", "coordinates", "rounding")

Shape = tuple[int, ...]


def with_three_axes(source: str, array: NDArray[Any]) -> NDArray[Any]:
    """Without a batch's or a channel's axis of length 1."""
    grid = array
    while grid.ndim > 3 and 1 in (grid.shape[0], grid.shape[-1]):
        grid = grid[0] if len(grid) == 1 else grid[..., 0]
    if grid.ndim > 3:
        raise DataError(
            f"{source}: has the shape {list(array.shape)}, which may hold a batch, features or the classes' "
            "scores; pick one grid, as with array[0], or take the argmax over the classes"
        )
    if not grid.size:
        raise DataError(f"{source}: has the shape {list(array.shape)}, with no cell; give a whole grid")
    return grid


def order_of(source: str, shape: Shape, is_a_benchmarks: bool, cells: Shape | None) -> str:
    """`cells` is the x, y, z shape of a grid that it is expected to lie on."""
    if cells is not None and shape != shape[::-1] and cells in (shape, shape[::-1]):
        return "xyz" if shape == cells else "zyx"
    if is_a_benchmarks or shape in (one.shape for one in LATTICES.values()):
        return "xyz"
    if min(shape[:2]) >= (2 if shape[0] == shape[1] else 4) * shape[2]:
        raise UsageError(
            f"{source}: its shape {list(shape)} is flat as [X, Y, Z], and upright as voxcli's [Z, Y, X]; "
            "give --order xyz or --order zyx"
        )
    return "zyx"


def on_cells(lattice: Lattice, like: Request | None = None) -> Record:
    """The record of a grid with no points. Its cells have the form of those of `like`."""
    like = like or Request()
    grid = Grid(lattice.size, np.round(lattice.box(), 3 - math.floor(math.log10(min(lattice.size)))))
    return Record(
        Request(grid, coordinates=like.coordinates, rounding=like.rounding), lattice, (), 0, Dropped()
    )


def stated_request(flags: Mapping[str, Any]) -> Request | None:
    """None if no flag places the grid. A range alone gets a voxel size that only stands in."""
    if not (given := {name: flags[name] for name in PLACING if flags.get(name) is not None}):
        return None
    return resolve(given if is_sized(flags) else {**given, "voxel_size": 1}, VOXELIZE).request


def is_sized(flags: Mapping[str, Any]) -> bool:
    return any(flags.get(name) is not None for name in ("voxel_size", "resolution", "preset", "config"))


def stated_cells(request: Request | None, flags: Mapping[str, Any]) -> Shape | None:
    has_cells = request is not None and request.grid.range is not None and is_sized(flags)
    return make_lattice(request.grid, "float64").shape if request and has_cells else None


def stated_record(source: str, cells: Shape, request: Request, flags: Mapping[str, Any]) -> Record:
    grid = request.grid
    if grid.range is None:
        size = (*grid.voxel_size[:2], grid.voxel_size[0]) if grid.has_columns else grid.voxel_size
        return on_cells(Lattice("float64", size, grid.origin or (0.0,) * 3, (0, 0, 0), cells), request)
    if not is_sized(flags):
        grid = Grid(np.ptp(np.reshape(grid.range, (2, 3)), axis=0) / cells, grid.range)
    if (lattice := make_lattice(grid, "float64")).shape != cells:
        raise UsageError(
            f"{source}: has {spelt(cells)} cells in x, y and z, and the grid that is given has "
            f"{spelt(lattice.shape)}; give --range alone, or correct --voxel-size or --order"
        )
    return on_cells(lattice, request)


def spelt(cells: Shape) -> str:
    return " x ".join(map(str, cells))
