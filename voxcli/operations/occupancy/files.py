"""Saving and opening occupancy grids, in voxcli's own `.npz` or a benchmark's layout."""

from __future__ import annotations

import json
import os
import zipfile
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
from voxcli.operations.occupancy.result import FORMAT_VERSION, GRIDS, KIND, Occupancy
from voxcli.options import OPTIONS


def suffix_for(layout: str) -> str:
    return "bin" if layout == "semantickitti" else "npz"


def check_name(path: PathLike, layout: str) -> None:
    OPTIONS["layout"].kind.checked("layout", layout)
    if Path(path).suffix.lower() != f".{(suffix := suffix_for(layout))}":
        raise UsageError(
            f"{path}: the {layout} layout is written to a .{suffix} file; change the name or --layout"
        )


def output_files(path: str, layout: str) -> list[str]:
    """Every file that belongs to the grid."""
    others = layouts.KITTI_SUFFIXES[1:] if layout == "semantickitti" else ()
    return [path, *(os.path.splitext(path)[0] + suffix for suffix in others)]


def save(grid: Occupancy, path: PathLike, overwrite: bool = False, layout: str = "voxcli") -> list[Path]:
    """Returns the files written."""
    check_name(path, layout)
    paths = list(map(Path, output_files(os.fspath(path), layout)))
    if layout == "semantickitti":
        return _save_together(paths, layouts.to_semantickitti(grid), overwrite)
    own = {**grid.arrays(), "meta": np.array(json.dumps(grid.meta))}
    arrays = layouts.to_occ3d(grid) if layout == "occ3d" else own
    with atomic_write(path, overwrite) as file:
        write_npz(file, arrays)
    return paths


def _save_together(paths: list[Path], contents: dict[str, NDArray[Any]], overwrite: bool) -> list[Path]:
    written = {
        path: contents[suffix]
        for path, suffix in zip(paths, layouts.KITTI_SUFFIXES, strict=True)
        if suffix in contents
    }
    for path in paths:
        check_output(path, overwrite)
        if path not in written and path.exists():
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
