"""Voxels on a grid one cell high as a raster: a pixel for each cell, and a band for each feature."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import UsageError
from voxcli.grid import Lattice, format_numbers
from voxcli.io.atomic import PathLike
from voxcli.io.geotiff import MAX_BANDS, MAX_TILES, TILE, Raster, Tile, tiles_along, write_geotiff
from voxcli.request import Request
from voxcli.voxels import Record, Voxels, centres
from voxcli.warning import Warnings

HELD_ARRAYS = frozenset(("coords", "features", "counts"))  # the last can be had as a statistic


def require_raster(path: PathLike, request: Request, lattice: Lattice | None, bands: int = 1) -> None:
    """`lattice` is None while a grid is still to be fitted."""
    if request.coordinates != "cartesian":
        raise UsageError(f"{path}: a raster has Cartesian cells; leave out --coordinates, or write .npz")
    if lattice is None:
        return
    width, height, layers = lattice.shape
    if layers > 1:
        raise UsageError(
            f"{path}: a raster needs a grid one cell high, and this one has {layers:,}; "
            f"give --voxel-size {format_numbers(lattice.size[:2])},inf"
        )
    if not 1 <= bands <= MAX_BANDS:
        raise UsageError(
            f"{path}: a raster has 1 to {MAX_BANDS:,} bands, not {bands:,}; choose them with --stats"
        )
    if tiles_along(width) * tiles_along(height) * bands > MAX_TILES:
        raise UsageError(
            f"{path}: a raster of {width:,} x {height:,} pixels is over the limit of {MAX_TILES:,} tiles of "
            f"{TILE} x {TILE} in all bands; use larger voxels, or give a --range that leaves stray points out"
        )


def _pixels(voxels: Voxels, lattice: Lattice) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each voxel's block and its place in it, on a `lattice` with the same cells as their own.

    Both are numbered as one reads, from the north-west.
    """
    x, y, _ = voxels.cells().T
    east, north, _ = np.subtract(voxels.record.lattice.offset, lattice.offset).tolist()
    rows, columns = lattice.shape[1] - 1 - north - y, x + east
    blocks = (rows // TILE).astype(np.int64) * tiles_along(lattice.shape[0]) + columns // TILE
    return blocks, rows % TILE * TILE + columns % TILE


def tile_numbers(voxels: Voxels) -> NDArray[np.int64]:
    return _pixels(voxels, voxels.record.lattice)[0]


def raster_of(path: PathLike, record: Record, dtype: str) -> Raster:
    lattice, request = record.lattice, record.request
    require_raster(path, request, lattice, len(record.fields))
    width, height, _ = lattice.shape
    west, north, _ = centres(np.array([-0.5, height - 0.5, 0]), lattice, request).tolist()
    return Raster(width, height, west, north, lattice.size[:2], record.fields, dtype, record.crs)


def write_raster(
    path: PathLike, record: Record, dtype: str, parts: Iterable[Voxels], overwrite: bool
) -> Warnings:
    """All the voxels of a block must be in one of the `parts`, whose blocks ascend from each to the next."""
    blocks = (block for part in parts for block in by_block(part, record.lattice))
    tiles = (tile for block in blocks for tile in tiles_of(*block, record.lattice))
    return write_geotiff(path, raster_of(path, record, dtype), tiles, overwrite)


def by_block(voxels: Voxels, lattice: Lattice) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
    """The number of each block that has voxels, their places in it, and their features."""
    numbers, places = _pixels(voxels, lattice)
    order = numbers.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(numbers[order], prepend=-1, append=-1))
    for start, end in itertools.pairwise(starts):
        members = order[start:end]
        yield int(numbers[members[0]]), places[members], voxels.features[members]


def tiles_of(block: int, places: NDArray[Any], features: NDArray[Any], lattice: Lattice) -> Iterator[Tile]:
    row, column = divmod(block, tiles_along(lattice.shape[0]))
    for band, feature in enumerate(features.T):
        values = np.full(TILE * TILE, np.nan, feature.dtype)
        values[places] = feature
        yield Tile(band, row * TILE, column * TILE, values.reshape(TILE, TILE))
