"""`save` and `load`, for every kind of result."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from voxcli.errors import DataError, UsageError
from voxcli.io.atomic import PathLike
from voxcli.io.formats import suffix_of
from voxcli.io.npz import is_result
from voxcli.operations.voxelize import files as voxel_files
from voxcli.operations.voxelize.exports import SUFFIXES, VoxelRows, export, is_export
from voxcli.voxels import Voxels
from voxcli.warning import OutputWarning, Warnings, warn_caller

if TYPE_CHECKING:
    from voxcli.keywords import GridLayout
    from voxcli.operations.occupancy.result import Occupancy


def save(
    result: Voxels[Any] | Occupancy,
    path: PathLike,
    *,
    overwrite: bool = False,
    layout: GridLayout = "voxcli",
    heights: Sequence[float] | None = None,
) -> tuple[str, ...]:
    """Write a result. Returns its warnings, as lines.

    Args:
        result: What `voxelize` or `occupancy` returned.
        path: Its suffix chooses the format. `load` and `numpy.load` open an `.npz`. Voxels become a table
            under the suffix of a cloud format, a raster under `.tif`, and a whole grid under `.binvox`,
            `.vox` or `.vti`. An occupancy grid becomes OctoMap's tree under `.bt`, and a map for Nav2 under
            `.yaml`.
        overwrite: Whether a file that is there may be replaced.
        layout: For an occupancy grid, a benchmark whose files to write instead. For SemanticKITTI's layout of
            several scans, pass it to `occupancy` too.
        heights: For a Nav2 map of a grid that was made without them, the two heights between which obstacles
            count. The points are gone by then, so any occupied voxel that reaches between them is one, and
            the map is refused if the floor's voxels do.
    """
    return warn_caller(_save(result, path, overwrite, layout, heights))


def _save(
    result: Voxels | Occupancy, path: PathLike, overwrite: bool, layout: str, heights: Sequence[float] | None
) -> Warnings:
    if heights is not None and (
        isinstance(result, Voxels) or suffix_of(os.fspath(path)) not in ("yaml", "yml")
    ):
        raise UsageError(f"{path}: heights are for an occupancy grid's map for Nav2; name it .yaml")
    if not isinstance(result, Voxels):
        from voxcli.operations.occupancy import files

        _, warnings = files.save(result, path, overwrite, layout, heights)
        if files.is_robot_map(path) and any(
            vars(result).get(name) is not None for name in ("labels", "hits")
        ):
            cause, fix = "has no place for labels or scan counts", "save an .npz to keep them"
            warnings += (OutputWarning("arrays-left-out", cause, fix, os.fspath(path)),)
        return warnings
    if layout != "voxcli":
        raise UsageError(f"the {layout} layout is for occupancy grids; make one with voxcli.occupancy")
    elif is_export(path):
        return export(VoxelRows.of(result), path, overwrite)
    else:
        voxel_files.save(result, path, overwrite=overwrite)
        if suffix_of(os.fspath(path)) not in ("npz", ""):
            cause = "is written as an .npz, whatever its name says"
            return (OutputWarning("other-suffix", cause, SUFFIXES, os.fspath(path)),)
    return ()


def load(path: PathLike) -> Voxels | Any:
    """Open `Voxels` that voxcli wrote, or an `Occupancy` in any layout.

    Args:
        path: The file, of this release or of any earlier one.
    """
    result = open_result(path, stays_packed=False)
    warn_caller(result.notices)
    return result


def open_result(path: PathLike, stays_packed: bool = True) -> Voxels | Occupancy:
    """`load`, for callers that show the warnings themselves, and need no padded array."""
    if not is_result(path):
        from voxcli.operations.occupancy import files

        if files.is_occupancy(path):
            return files.load(path)
        if suffix_of(os.fspath(path)) != "npz" and os.path.isfile(path) and not zipfile.is_zipfile(path):
            raise DataError(
                f"{path}: is not a result in an .npz or in SemanticKITTI's layout, and only those can be "
                "opened again; run the job with an .npz as its output"
            )
    return voxel_files.load(path, stays_packed)
