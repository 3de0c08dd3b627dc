"""Voxels in the forms that other tools open, a table, a raster or a volume, as a file's suffix asks."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from voxcli.errors import UsageError
from voxcli.grid import Lattice, make_lattice
from voxcli.io.atomic import PathLike, atomic_write
from voxcli.io.formats import RASTERS, VOLUMES, WRITABLE, output_format, suffix_of
from voxcli.request import Request
from voxcli.support.arrays import on_host
from voxcli.voxels import ROW_ARRAYS, Record, Voxels
from voxcli.warning import OutputWarning, Warnings

SUFFIXES = (
    f"use .npz, .tif for a raster, .{', .'.join(VOLUMES)} for the whole grid, or for a table "
    f".{', .'.join(WRITABLE)}"
)

KeysOf = Callable[[Voxels], NDArray[Any]]


class VoxelRows(NamedTuple):
    """A result, whether it is in memory or in temporary files."""

    record: Record
    length: int
    arrays: Collection[str]  # the names of all that it has
    parts: Callable[[int], Iterable[Voxels]]  # in their order, at most so many at a time, and at least once
    grouped: Callable[[KeysOf], Iterable[Voxels]]  # in parts whose keys ascend from each to the next

    @classmethod
    def of(cls, result: Voxels) -> VoxelRows:
        held = result.arrays()
        arrays = {name: on_host(held[name]) for name in ROW_ARRAYS if name in held}

        def parts(rows: int) -> Iterator[Voxels]:
            for start in range(0, len(result) or 1, rows):
                own: dict[str, Any] = {name: array[start : start + rows] for name, array in arrays.items()}
                yield Voxels(record=result.record, **own)

        return cls(result.record, len(result), held, parts, lambda _: parts(len(result) or 1))


def is_export(path: PathLike) -> bool:
    return suffix_of(os.fspath(path)) in (*WRITABLE, *RASTERS, *VOLUMES)


def _volume_writer(path: str, request: Request, lattice: Lattice | None = None) -> Any:
    from voxcli.operations.voxelize.volumes.limits import require_volume

    require_volume(path, request, lattice)
    return importlib.import_module(f"voxcli.operations.voxelize.volumes.{suffix_of(path)}")


def prepare_export(path: str, request: Request) -> None:
    """Loads the writer, and refuses what can be seen to fail before any point is read."""
    if suffix_of(path) in RASTERS:
        from voxcli.operations.voxelize.raster import require_raster

        lattice = None if request.grid.grows_to_fit else make_lattice(request.grid, "float64")
        require_raster(path, request, lattice, len(request.stats or request.features or ()) or 1)
    elif suffix_of(path) in VOLUMES:
        _volume_writer(path, request)
    elif is_export(path):
        importlib.import_module("voxcli.operations.voxelize.table")
        output_format(path).writing_function()
    else:
        raise UsageError(
            f"{path}: voxels cannot be written under this suffix; {SUFFIXES}; --preview draws them"
        )


def export(rows: VoxelRows, path: PathLike, overwrite: bool) -> Warnings:
    if suffix_of(os.fspath(path)) in RASTERS:
        from voxcli.operations.voxelize import raster

        form, held = "raster", raster.HELD_ARRAYS
        dtype = next(iter(rows.parts(1))).features.dtype.name
        warnings = raster.write_raster(path, rows.record, dtype, rows.grouped(raster.tile_numbers), overwrite)
    elif (suffix := suffix_of(os.fspath(path))) in VOLUMES:
        writer = _volume_writer(os.fspath(path), rows.record.request, rows.record.lattice)
        form, held = f".{suffix}", writer.HELD_ARRAYS
        with atomic_write(path, overwrite) as file:
            warnings = tuple(warning.about(os.fspath(path)) for warning in writer.write(file, rows))
    else:
        from voxcli.io.writing import CHUNK_ROWS
        from voxcli.operations.voxelize import table

        form, held = "table", table.HELD_ARRAYS
        warnings = table.write_table(
            path, rows.record, rows.length, lambda: rows.parts(CHUNK_ROWS), overwrite
        )
    return warnings + arrays_left_out(rows.arrays, held, form, path)


def arrays_left_out(arrays: Collection[str], held: Collection[str], form: str, path: PathLike) -> Warnings:
    if not (lost := sorted({*arrays} - {*held})):
        return ()
    cause = f"a {form} has no place for the array {' or '.join(lost)}"
    return (OutputWarning("arrays-left-out", cause, "write .npz for that", os.fspath(path)),)
