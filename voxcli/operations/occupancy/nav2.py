"""A map for Nav2's map server: a YAML file, and beside it a PGM image with north at the top."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from voxcli.backends.beams import FREE, OCCUPIED
from voxcli.errors import UsageError
from voxcli.grid import Lattice, format_numbers
from voxcli.io.atomic import PathLike, atomic_write, together
from voxcli.operations.occupancy.result import Occupancy, layers_of

_SHADES = np.array([205, 254, 0], np.uint8)  # of unknown, free and occupied
# The server takes 1 - shade / 255. That of 205 is just above this `free_thresh`, and so stays unknown.
_READING = {"mode": "trinary", "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}
_MOST_PIXELS = 2**31 - 1
_UNNOTICED = 0.051  # metres between a height that was asked for and the one that is used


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


def write_map(paths: Sequence[Path], grid: Occupancy, heights: Sequence[float], overwrite: bool) -> list[str]:
    """`paths` are those of the YAML file and of the image. Returns any warnings."""
    lattice, (path, image) = grid.lattice, paths
    between, (width, depth, _) = layers_between(path, lattice, heights), lattice.shape
    columns = np.zeros((depth, width), np.uint8)
    for layer in layers_of(grid, between):
        np.maximum(columns, layer, out=columns)
    # With no beams, the floor is the only sign of room to drive in.
    for layer in layers_of(grid, range(between.start)) if grid.history.get("no_beams") else ():
        np.maximum(columns, (layer == OCCUPIED) * np.uint8(FREE), out=columns)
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
    low, high = (lattice.box()[2] + layer * lattice.size[2] for layer in (between.start, between.stop))
    warnings = []
    # The grid may also end before a height does, which is no matter.
    if any(
        _UNNOTICED < abs(end - asked) <= lattice.size[2] / 2 + 1e-6
        for end, asked in zip((low, high), heights, strict=True)
    ):
        warnings.append(
            f"{path}: its obstacles are those from z = {low:.6g} to {high:.6g}, where the voxels between the "
            "--heights end; for other limits, give a smaller --voxel-size in z"
        )
    if not (columns == FREE).any():
        warnings.append(
            f"{path}: has no free pixel; the grid must hold the floor, and that must lie below z = {low:.6g}"
        )
    return warnings
