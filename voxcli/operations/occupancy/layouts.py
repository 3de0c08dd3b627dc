"""The file formats of SemanticKITTI's scene completion and Occ3D-nuScenes.

Both store x as the slowest axis.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.beams import FREE, OCCUPIED, UNKNOWN
from voxcli.errors import DataError, UsageError
from voxcli.grid import Lattice, make_lattice
from voxcli.io import packed_grids
from voxcli.io.atomic import PathLike
from voxcli.operations.occupancy.result import Occupancy
from voxcli.settings.presets import presets
from voxcli.warning import DataWarning, OutputWarning, Warnings

# The files do not say what grid they are on.
LATTICES = {
    one.options["layout"]: make_lattice(one.grid, "float32")
    for one in presets().values()
    if "layout" in one.options
}
KITTI_SUFFIXES = (".bin", ".label", ".invalid")
OCC3D_FREE = 17


def is_benchmarks_grid(lattice: Lattice, layout: str) -> bool:
    return lattice.shape == LATTICES[layout].shape and np.allclose(lattice.box(), LATTICES[layout].box())


def layout_warnings(lattice: Lattice, layout: str | None) -> Warnings:
    if layout is None or layout not in LATTICES or is_benchmarks_grid(lattice, layout):
        return ()
    cause = f"this is not {layout}'s own grid, and the files record none"
    return (OutputWarning("other-grid", cause, "whoever opens them must know it"),)


def _labels_up_to(grid: Occupancy, highest: int, layout: str, fix: str) -> NDArray[Any] | None:
    if grid.labels is not None:
        for label in (int(grid.labels.min()), int(grid.labels.max())):
            if not 0 <= label <= highest:
                raise DataError(f"the {layout} layout holds labels from 0 to {highest}, not {label}; {fix}")
    return grid.labels


def to_semantickitti(grid: Occupancy) -> dict[str, NDArray[Any]]:
    """The contents of each file, by suffix."""
    labels = _labels_up_to(grid, 65535, "semantickitti", "rename it with --label-map")
    if grid.first_scan is None and grid.history.get("scans", 1) > 1:
        raise UsageError(
            "this layout needs the first scan's own voxels; make the grid with layout='semantickitti'"
        )
    first_scan = model_input(grid) if grid.first_scan is None else grid.first_scan
    files = {".bin": np.packbits(first_scan.T), ".invalid": np.packbits(grid.state.T == UNKNOWN)}
    return files if labels is None else files | {".label": labels.T.astype("<u2", order="C")}


def model_input(scan: Occupancy) -> NDArray[np.bool_]:
    """SemanticKITTI's input grid for one scan: its occupied voxels, except those labelled 0."""
    return scan.state == OCCUPIED if scan.labels is None else scan.labels > 0


def read_semantickitti(path: PathLike) -> Occupancy:
    """Read a grid from whichever of its `.bin`, `.label` and `.invalid` files exist."""
    lattice, found = LATTICES["semantickitti"], {}
    for suffix, size in packed_grids.BYTES.items():
        if (file := Path(path).with_suffix(suffix)).exists():
            if os.path.getsize(file) != size:
                raise DataError(
                    f"{file.name} has {os.path.getsize(file):,} bytes, and SemanticKITTI's grid takes "
                    f"{size:,}; copy it again"
                )
            flat = (
                np.fromfile(file, "<u2") if suffix == ".label" else np.unpackbits(np.fromfile(file, np.uint8))
            )
            found[suffix] = np.ascontiguousarray(flat.reshape(lattice.shape).T)
    state = np.zeros(lattice.shape[::-1], np.uint8)
    if ".invalid" in found:
        state[found[".invalid"] == 0] = FREE
    if (filled := found.get(".label", found.get(".bin"))) is not None:
        state[filled > 0] = OCCUPIED
    first_scan = found[".bin"].view(bool) if ".bin" in found else None
    history = {"layout": "semantickitti"}
    return Occupancy(
        state, lattice, np.empty((0, 3)), found.get(".label"), first_scan=first_scan, history=history
    )


def to_occ3d(grid: Occupancy) -> dict[str, NDArray[Any]]:
    """The arrays of `labels.npz`."""
    labels = _labels_up_to(grid, OCC3D_FREE - 1, "occ3d", "rename it with --label-map, such as nuscenes")
    semantics = np.where(grid.state == OCCUPIED, 0 if labels is None else labels.astype(np.uint8), OCC3D_FREE)
    arrays = {"semantics": semantics, "mask_lidar": grid.state != UNKNOWN}
    return {name: array.T.astype(np.uint8, order="C") for name, array in arrays.items()}


def from_occ3d(arrays: Mapping[str, NDArray[Any]]) -> Occupancy:
    semantics, seen = arrays["semantics"], arrays["mask_lidar"]
    if semantics.ndim != 3 or seen.shape != semantics.shape or semantics.dtype.kind not in "iu":
        raise ValueError("semantics and mask_lidar are not integer grids of one shape")
    lattice, warnings = LATTICES["occ3d"], []
    if semantics.shape != lattice.shape:
        lattice = Lattice("float32", (1.0,) * 3, (0.0,) * 3, (0, 0, 0), semantics.shape)
        cause = "this is not Occ3D-nuScenes's grid, and the file names no other, so positions are in voxels"
        warnings.append(DataWarning("other-grid", cause))
    semantics = np.ascontiguousarray(semantics.T)
    occupied = semantics != OCC3D_FREE
    state = np.ascontiguousarray(seen.T != 0).view(np.uint8)
    state[occupied] = OCCUPIED
    return Occupancy(
        state,
        lattice,
        np.empty((0, 3)),
        semantics * occupied,
        history={"layout": "occ3d"},
        notices=tuple(warnings),
    )
