"""What kind of thing a view is given, and whether the options fit it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from voxcli.cloud import Cloud
from voxcli.collation import Batch
from voxcli.errors import UsageError
from voxcli.io.dense_grids import is_grid, may_be_grid
from voxcli.io.formats import is_bag
from voxcli.io.npy import NpyHeader, array_cloud
from voxcli.io.reading import Reading
from voxcli.operations.occupancy.result import Occupancy
from voxcli.options.table import OPTIONS, is_stated
from voxcli.support.arrays import is_tensor, on_host
from voxcli.support.mesh_classes import mesh_class
from voxcli.view.choices import OF_CLOUDS, OF_DENSE_GRIDS
from voxcli.view.dense_axes import PLACING
from voxcli.view.folders import asks_for_a_cloud, asks_for_a_grid, counts_as_grid, results_in, stored_kind
from voxcli.voxels import ROW_ARRAYS, Downsampled, Voxels

Kind = Literal["result", "cloud", "grid"]

_TAKEN = {"result": (), "cloud": OF_CLOUDS, "grid": (*PLACING, *OF_DENSE_GRIDS)}


class Subject(NamedTuple):
    name: str  # its path, if it has one
    kind: Kind
    held: Any = None  # if it is in memory
    files: Sequence[str] = ()  # of a folder of results or grids, by their paths from there
    voxel_size: Sequence[float] | None = None  # of a cloud that was downsampled

    @property
    def is_recording(self) -> bool:
        return self.kind == "cloud" and self.held is None and (os.path.isdir(self.name) or is_bag(self.name))


def subject_of(given: Any, flags: Mapping[str, Any], place: str = "") -> Subject:
    """`place` tells two things in memory apart, as in "first"."""
    if isinstance(given, np.lib.npyio.NpzFile) and given.zip and given.zip.filename:
        given = given.zip.filename
    if isinstance(given, str | os.PathLike):
        path = os.fspath(given)
        if files := results_in(path, flags):
            has_grids = any(counts_as_grid(os.path.join(path, file), flags) for file in files)
            return Subject(path, "grid" if has_grids else "result", files=files)
        return Subject(path, stored_kind(path, flags) or "cloud")
    kind, held = _in_memory(given, flags)
    word = "mesh" if mesh_class(held) else "occupancy grid" if isinstance(held, Occupancy) else kind
    size = given.voxel_size if isinstance(given, Downsampled) else None
    return Subject(f"the {place} input" if place else f"the {word}", kind, held, voxel_size=size)


def _in_memory(given: Any, flags: Mapping[str, Any]) -> tuple[Kind, Any]:
    if given is None:
        raise UsageError("there is nothing to draw in None; pass a result, points, a grid or a path")
    if isinstance(given, Voxels):
        arrays: dict[str, Any] = {
            name: on_host(array) for name, array in given.arrays().items() if name in ROW_ARRAYS
        }
        if arrays["features"].dtype == np.float16:
            arrays["features"] = arrays["features"].astype(np.float32)
        return "result", Voxels(**arrays, record=given.record)
    if isinstance(given, Occupancy):
        return "result", given
    if isinstance(given, Batch):
        raise UsageError("a batch holds several results; draw one of those that were collated")
    if type(given).__name__ == "VoxelGrid":  # Open3D's or trimesh's
        raise UsageError("another library's VoxelGrid cannot be drawn; pass its centres, or its dense array")
    cloud = given.cloud if isinstance(given, Downsampled) else given
    if isinstance(cloud, Cloud):
        return "cloud", dataclasses.replace(
            cloud, fields={name: on_host(cloud[name]) for name in cloud.names}
        )
    array = on_host(given.to_dense() if given.is_sparse else given) if is_tensor(given) else given
    if not (isinstance(array, np.ndarray) and may_be_grid(array.shape, array.dtype)):
        return "cloud", array
    filled = np.ma.filled(array, np.nan if array.dtype.kind == "f" else 0)
    header = NpyHeader(array.shape, False, array.dtype)
    if not asks_for_a_cloud(flags) and (
        asks_for_a_grid(flags) or is_grid("the array", header, lambda: filled)
    ):
        return "grid", array
    return "cloud", array_cloud(filled, Reading(columns=flags.get("columns")))


def check_flags(subjects: Sequence[Subject], flags: Mapping[str, Any]) -> None:
    """Refuses those that apply to none of the subjects."""
    taken = {name for subject in subjects for name in _TAKEN[subject.kind]}
    taken |= {"frames"} if any(subject.files for subject in subjects) else set()
    taken |= (
        {"camera_view"} if flags.get("boxes") is not None else set()
    )  # its calibration places KITTI's boxes
    given = [name for name, value in flags.items() if name in OF_CLOUDS and is_stated(name, value)]
    name = subjects[0].name
    if idle := ", ".join(OPTIONS[one].flag for one in given if one not in taken):
        raise UsageError(f"{name}: holds voxels already; leave out {idle}, or view the cloud")
    if asks_for_a_grid(flags) and "order" not in taken:
        idle = ", ".join(f"--{one}" for one in OF_DENSE_GRIDS if flags.get(one) is not None)
        raise UsageError(f"{name}: is not a dense grid with no layout of its own; leave out {idle}")
    if flags.get("join") and not any(subject.is_recording for subject in subjects):
        raise UsageError(f"{name}: is not a recording, so there is nothing to join; leave --join out")
