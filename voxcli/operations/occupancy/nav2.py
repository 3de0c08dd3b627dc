"""A map for Nav2's map server: a YAML file, and beside it a PGM image with north at the top."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from voxcli.backends.beams import FREE, OCCUPIED
from voxcli.errors import DataError, UsageError
from voxcli.grid import Lattice, format_numbers
from voxcli.io.atomic import PathLike, atomic_write, together
from voxcli.operations.occupancy.band import Band
from voxcli.operations.occupancy.result import Occupancy, layers_of
from voxcli.warning import OutputWarning, Warnings

_SHADES = np.array([205, 254, 0], np.uint8)  # of unknown, free and occupied
# The server takes 1 - shade / 255. That of 205 is just above this `free_thresh`, and so stays unknown.
_READING = {"mode": "trinary", "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}
_MOST_PIXELS = 2**31 - 1
# Of a voxel, so that a face or a centre that is at one of the heights in decimals counts as such.
_ROUNDING = 1e-6
_UNNOTICED = 0.051  # metres by which the floor's voxels may reach past the lower height
_MOST_LOW_THINGS = 0.2  # of the open pixels. If more have a voxel across the lower height, that is the floor


def layers_between(path: PathLike, lattice: Lattice, heights: Sequence[float]) -> range:
    """Those whose centres lie between the heights. Raises `UsageError` for a grid that gives no map."""
    (width, depth, height), (across, along, up), box = lattice.shape, lattice.size, lattice.box()
    if across != along:
        size = format_numbers((*[min(across, along)] * 2, up))
        raise UsageError(f"{path}: Nav2's pixels are squares; give --voxel-size {size}")
    if width * depth > _MOST_PIXELS:
        fitting = np.ceil(across * (width * depth / _MOST_PIXELS) ** 0.5 * 101) / 100
        raise UsageError(
            f"{path}: a map of {width:,} x {depth:,} pixels is over the limit of {_MOST_PIXELS:,}; "
            f"give a smaller --range, or a --voxel-size of {fitting:g} or more"
        )
    # Rounded, so that a centre that is at one of the heights in decimals counts.
    low, high = np.round((np.array(heights) - box[2]) / up - 0.5, 6).clip(-1, height).tolist()
    if not (layers := range(max(int(np.ceil(low)), 0), min(int(np.floor(high)) + 1, height))):
        raise UsageError(
            f"{path}: no voxel has its centre at a height from {heights[0]:g} to {heights[1]:g}; the "
            f"centres run from {box[2] + up / 2:.10g} to {box[5] - up / 2:.10g} in steps of {up:g}, so give "
            "other --heights, or a --range that holds them"
        )
    return layers


def _columns(path: Path, grid: Occupancy, heights: Sequence[float]) -> NDArray[np.uint8]:
    """Each pixel's state. Obstacles go by points if the grid was made with these heights, else by voxels."""
    lattice, found = grid.lattice, grid.obstacles
    between, (width, depth, height) = layers_between(path, lattice, heights), lattice.shape
    found = found if found is not None and found.band.heights == tuple(heights) else None
    band = Band(heights, grid.sensors, None, lattice) if found is None else found.band
    (low, high), up, no_beams = heights, lattice.size[2], bool(grid.history.get("no_beams"))
    layers, slack = range(height), up * _ROUNDING
    if band.is_flat:
        layers = layers[0 if no_beams else max(between.start - 1, 0) : between.stop + 1]
    free, occupied, doubtful, across_low = (np.zeros((depth, width), bool) for _ in range(4))
    for z, layer in layers_of(grid, layers):
        pixels: Any = ...
        bottom: Any = np.float64(lattice.box()[2] + z * up)
        highest_bottom = bottom  # where it is in doubt how far the heights rise, `bottom` is the lowest
        if not band.is_flat:
            pixels = np.nonzero(layer)
            x, y = (
                (cells + 0.5) * lattice.size[0] + start
                for cells, start in zip(pixels[::-1], lattice.box(), strict=False)
            )
            highest_bottom, bottom = (bottom - rise for rise in band.rises(x, y))
        states, starts_below, middle = layer[pixels], bottom < low - slack, bottom + up / 2
        is_solid = states == OCCUPIED
        if no_beams:  # the floor is then the only sign of room to drive in
            free[pixels] |= is_solid & starts_below
        else:
            free[pixels] |= (states == FREE) & (
                (low - slack <= middle) & (highest_bottom + up / 2 <= high + slack)
            )
        if found is None:
            occupied[pixels] |= is_solid & (~starts_below & (highest_bottom < high - slack))
            doubtful[pixels] |= is_solid & ((highest_bottom >= low - slack) & (bottom < high - slack))
            across_low[pixels] |= is_solid & (starts_below & (bottom + up > low + _UNNOTICED))
    if np.count_nonzero(across_low & ~occupied) > _MOST_LOW_THINGS * np.count_nonzero(
        (free | across_low) & ~occupied
    ):
        raise DataError(
            f"{path}: the floor's voxels reach above the height {low:g}, so they cannot be told from "
            "obstacles; pass these heights to voxcli.occupancy, which goes by the points"
        )
    if found is not None:
        occupied[:], doubtful[:] = found.columns, found.doubtful
    return np.where(occupied | across_low, np.uint8(OCCUPIED), (free & ~doubtful) * np.uint8(FREE))


def write_map(paths: Sequence[Path], grid: Occupancy, heights: Sequence[float], overwrite: bool) -> Warnings:
    """`paths` are those of the YAML file and of the image."""
    lattice, (path, image) = grid.lattice, paths
    columns, (width, depth, _) = _columns(path, grid, heights), lattice.shape
    x, y = (float(f"{value:.15g}") for value in lattice.box()[:2])
    described = {"image": image.name, "resolution": lattice.size[0], "origin": [x, y, 0.0], **_READING}
    with together():
        with atomic_write(path, overwrite) as file:
            file.write(
                yaml.safe_dump(
                    described, sort_keys=False, default_flow_style=None, encoding="utf-8", allow_unicode=True
                )
            )
        with atomic_write(image, overwrite) as file:
            file.write(f"P5\n{width} {depth}\n255\n".encode())
            file.writelines(_SHADES[row].data for row in columns[::-1])
    if (columns == FREE).any():
        return ()
    fix = f"the grid must hold the floor, and that must lie below z = {heights[0]:.6g}"
    return (OutputWarning("no-free-pixel", "has no free pixel", fix, os.fspath(path)),)
