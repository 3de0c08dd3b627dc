"""Saving and opening occupancy grids, in voxcli's own `.npz` or a benchmark's layout."""

from __future__ import annotations

import json
import math
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import OCCUPIED
from voxcli.errors import DataError, OutputError, UsageError
from voxcli.grid import Grid, Lattice
from voxcli.io.atomic import PathLike, atomic_write, check_output, together
from voxcli.io.npz import loading, members, members_of, read_member, write_npz
from voxcli.io.packed_grids import OCC3D_ARRAYS, is_grid_archive, is_semantickitti
from voxcli.operations.occupancy import layouts
from voxcli.operations.occupancy.octomap import require_tree, write_tree
from voxcli.operations.occupancy.result import FORMAT_VERSION, GRIDS, KIND, Occupancy, bricks_of, pieces_of
from voxcli.options.table import OPTIONS
from voxcli.support.machine import limited, require_memory
from voxcli.warning import Warnings

_ALWAYS_OPENED = 1 << 32  # voxels; a larger dense array is written only if this machine could hold it


def suffix_for(layout: str) -> str:
    return "bin" if layout == "semantickitti" else "npz"


def is_nav2(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def is_robot_map(path: PathLike) -> bool:
    """Whether it names OctoMap's tree or a map for Nav2. Both hold only the states."""
    return is_nav2(path) or Path(path).suffix.lower() == ".bt"


def check_name(path: PathLike, layout: str) -> None:
    OPTIONS["layout"].kind.checked("layout", layout)
    if Path(path).suffix.lower() != f".{(suffix := suffix_for(layout))}" and not (
        layout == "voxcli" and is_robot_map(path)
    ):
        others = ", OctoMap's tree to .bt and Nav2's map to .yaml" * (layout == "voxcli")
        raise UsageError(
            f"{path}: the {layout} layout is written to a .{suffix} file{others}; change the name or --layout"
        )


def require_heights(path: PathLike, heights: Sequence[float] | None) -> Sequence[float]:
    if heights is None:
        raise UsageError(f"{path}: a 2D map needs the heights at which obstacles count; give --heights Z0,Z1")
    return OPTIONS["heights"].kind.checked("heights", heights)


def check_lattice(path: PathLike | None, lattice: Lattice, heights: Sequence[float] | None) -> None:
    """Refuses a grid that the file, if there is to be one, cannot hold."""
    if path is None:
        return
    if is_nav2(path):
        from voxcli.operations.occupancy.nav2 import layers_between

        layers_between(path, lattice, require_heights(path, heights))
    elif is_robot_map(path):
        require_tree(path, lattice)
    elif (voxels := math.prod(lattice.shape)) > _ALWAYS_OPENED:
        size = " x ".join(f"{cells:,}" for cells in lattice.shape)
        with limited(None):  # it is written in layers, but whoever opens it gets it whole
            require_memory(
                voxels, f"the occupancy grid, {size},", "use larger voxels or a smaller range, or write .bt"
            )


def output_files(path: str, layout: str) -> list[str]:
    """Every file that belongs to the grid."""
    others = layouts.KITTI_SUFFIXES[1:] if layout == "semantickitti" else [".pgm"] if is_nav2(path) else ()
    return [path, *(os.path.splitext(path)[0] + suffix for suffix in others)]


def save(
    grid: Occupancy,
    path: PathLike,
    overwrite: bool = False,
    layout: str = "voxcli",
    heights: Sequence[float] | None = None,
) -> tuple[list[str], Warnings]:
    """Returns the files written, and any warnings. `heights` go before those that the grid was made with."""
    check_name(path, layout)
    heights = grid.history.get("heights") if heights is None else heights
    check_lattice(path, grid.lattice, heights)
    paths = output_files(os.fspath(path), layout)
    if layout == "semantickitti":
        return _save_together(paths, layouts.to_semantickitti(grid), overwrite), ()
    if is_nav2(path):
        from voxcli.operations.occupancy.nav2 import write_map

        return paths, write_map(list(map(Path, paths)), grid, require_heights(path, heights), overwrite)
    if is_robot_map(path):
        write_tree(path, bricks_of(grid), grid.lattice, overwrite)
    else:
        own: dict[str, Any] = {**pieces_of(grid), "meta": np.array(json.dumps(grid.meta))}
        with atomic_write(path, overwrite) as file:
            write_npz(file, layouts.to_occ3d(grid) if layout == "occ3d" else own, compressed=True)
    return paths, ()


def _save_together(paths: list[str], contents: dict[str, NDArray[Any]], overwrite: bool) -> list[str]:
    written = {
        path: contents[suffix]
        for path, suffix in zip(paths, layouts.KITTI_SUFFIXES, strict=True)
        if suffix in contents
    }
    for path in paths:
        check_output(path, overwrite)
        if path not in written and os.path.exists(path):
            raise OutputError(f"{path}: would not match the new grid, which has no labels; remove it first")
    with together():
        for path, array in written.items():
            with atomic_write(path, overwrite) as file:
                file.write(array.data)
    return list(written)


def is_occupancy(path: PathLike) -> bool:
    """Whether `path` holds an occupancy grid, in any layout. A pipe is not looked into."""
    return is_semantickitti(path) or (Path(path).is_file() and is_grid_archive(members_of(path)))


def load(path: PathLike) -> Occupancy:
    with loading(path, "occupancy grid", "make or copy it again"):
        if is_semantickitti(path):
            return layouts.read_semantickitti(path)
        with zipfile.ZipFile(path) as archive:
            stored = members(archive)
            if stored >= OCC3D_ARRAYS:
                return layouts.from_occ3d({name: read_member(archive, name) for name in OCC3D_ARRAYS})
            return _own(archive, stored)


def _own(archive: zipfile.ZipFile, stored: set[str]) -> Occupancy:
    meta = dict(json.loads(str(read_member(archive, "meta"))))
    if meta.pop("kind") != KIND:
        raise ValueError("it is of another kind")
    if (version := meta.pop("format_version")) > FORMAT_VERSION:
        raise DataError(f"has format version {version}, from a newer voxcli; upgrade to open it")
    grid = meta.pop("grid")
    origin, offset, shape = (tuple(grid[key]) for key in ("origin", "offset", "shape"))
    lattice = Lattice(
        meta.pop("dtype"), Grid(grid["voxel_size"], origin=origin).voxel_size, origin, offset, shape
    )
    arrays: dict[str, Any] = {name: read_member(archive, name) for name in GRIDS if name in stored}
    for name, array in arrays.items():
        if array.shape != shape[::-1]:
            raise ValueError(f"{name} has shape {array.shape} instead of {shape[::-1]}")
    if arrays["state"].dtype != np.uint8 or arrays["state"].max() > OCCUPIED:
        raise ValueError("state holds other values than 0, 1 and 2")
    return Occupancy(
        lattice=lattice, sensors=read_member(archive, "sensors").reshape(-1, 3), history=meta, **arrays
    )
