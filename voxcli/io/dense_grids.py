"""Dense grids in NumPy's files, such as a model's prediction, and telling them from organised clouds."""

from __future__ import annotations

import contextlib
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import DataError, UsageError
from voxcli.io.formats import suffix_of
from voxcli.io.names import POINT_ARRAYS
from voxcli.io.npy import USUAL_COLUMNS, NpyHeader, has_a_grids_shape, read_header
from voxcli.io.npz import loading, read_member
from voxcli.io.npz_cloud import may_hold_points
from voxcli.support.npy_files import mapped_array

# Of Occ3D-nuScenes and OpenOcc, and of Occ3D-Waymo. Masks and flows lie beside them.
BENCHMARK_ARRAYS = ("semantics", "voxel_label")

_FEW_VALUES = 32


def may_be_grid(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    return len(shape) >= 3 and dtype.kind in "biuf"


def is_grid(source: str, header: NpyHeader, load: Callable[[], NDArray[Any]]) -> bool:
    """Whether an array that `may_be_grid` is not an `[H, W, C]` cloud. Raises if it may be either."""
    *others, last = header.shape
    if header.dtype.kind == "b" or len(others) > 2 or last < 3 or {last} == {*others}:
        return True
    if last <= USUAL_COLUMNS and not _has_a_grids_values(load()):
        return False
    if has_a_grids_shape(header.shape) or max(others) < 4 * last:
        return True
    raise UsageError(
        f"{source}: its shape {list(header.shape)} may be a grid's or an organised cloud's; give --order xyz "
        f"or --order zyx for a grid, or --columns {last} for a cloud"
    )


def _has_a_grids_values(array: NDArray[Any]) -> bool:
    """Probabilities, or a few classes."""
    values = np.unique(array[np.isfinite(array)])
    are_classes = len(values) <= _FEW_VALUES and (values % 1 == 0).all()
    return bool(are_classes or (values[0] >= 0 and values[-1] <= 1))


def holds_grid(path: str, is_asked_for: bool) -> bool:
    """A file that cannot be read does not, so that a cloud's reader says what is wrong with it."""
    if (name := _grid_name(path, headers := _headers(path))) is None:
        return False
    if is_asked_for or name in BENCHMARK_ARRAYS:
        return True
    has_a_table = any(may_hold_points(header) for other, header in headers.items() if other != name)
    return not has_a_table and is_grid(path, headers[name], lambda: read_grid(path)[0])


def read_grid(path: str) -> tuple[NDArray[Any], str]:
    """The array of a file that `holds_grid`, and its name in an `.npz`."""
    if suffix_of(path) == "npy":
        return mapped_array(path), ""
    with loading(path, "grid", "save or copy it again"), zipfile.ZipFile(path) as archive:
        name = str(_grid_name(path, _headers(path)))
        return read_member(archive, name), name


def is_damaged(path: str) -> bool:
    return suffix_of(path) in ("npy", "npz") and not _headers(path)


def _headers(path: str) -> dict[str, NpyHeader]:
    if suffix_of(path) not in ("npy", "npz") or not os.path.isfile(path):
        return {}
    with contextlib.suppress(OSError, DataError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error):
        if suffix_of(path) == "npy":
            with open(path, "rb") as file:
                return {"": read_header(file)}
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy"): read_header(archive.open(name)) for name in archive.namelist()}
    return {}


def _grid_name(path: str, headers: dict[str, NpyHeader]) -> str | None:
    names = [name for name, header in headers.items() if may_be_grid(header.shape, header.dtype)]
    if known := [name for name in BENCHMARK_ARRAYS if name in names]:
        return known[0]
    if not names or {name.lower() for name in headers} & {"x", *POINT_ARRAYS}:
        return None
    if len(names) > 1:
        raise DataError(
            f"{path}: has several grids, {', '.join(names)}; save one alone, or pass its array to voxcli.draw"
        )
    return names[0]
