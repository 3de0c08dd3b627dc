"""`save` and `load`, for every kind of result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from voxcli.errors import UsageError
from voxcli.io.atomic import PathLike
from voxcli.io.formats import suffix_of
from voxcli.operations.voxelize import files as voxel_files
from voxcli.operations.voxelize.exports import SUFFIXES, Rows, export, is_export
from voxcli.voxels import Voxels

if TYPE_CHECKING:
    from voxcli.operations.occupancy.result import Occupancy


def save(
    result: Voxels | Occupancy,
    path: PathLike,
    *,
    overwrite: bool = False,
    layout: str = "voxcli",
    heights: Sequence[float] | None = None,
) -> tuple[str, ...]:
    """Write `result` as an `.npz` that `load` and `numpy.load` open. Returns a warning for anything lost.

    Voxels become a table under the suffix of a cloud format, and a raster under `.tif`. An occupancy grid may
    take a benchmark's `layout` instead: `semantickitti` or `occ3d`. It becomes OctoMap's tree under `.bt`,
    and under `.yaml` a map for Nav2 of what lies between the two `heights`.
    """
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
            warnings.append(f"{path}: has no place for labels or scan counts; save an .npz to keep them")
        return tuple(warnings)
    if layout != "voxcli":
        raise UsageError(f"the {layout} layout is for occupancy grids; make one with voxcli.occupancy")
    elif is_export(path):
        return export(Rows.of(result), path, overwrite)
    else:
        voxel_files.save(result, path, overwrite=overwrite)
        if suffix_of(os.fspath(path)) not in ("npz", ""):
            return (f"{path}: is written as an .npz, whatever its name says; {SUFFIXES}",)
    return ()


def load(path: PathLike) -> Voxels | Any:
    """Open `Voxels` that voxcli wrote, or an `Occupancy` in any layout."""
    if not voxel_files.is_result(path):
        from voxcli.operations.occupancy import files

        if files.is_occupancy(path):
            return files.load(path)
    return voxel_files.load(path)
