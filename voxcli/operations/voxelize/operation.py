"""Voxelizing as an operation: its result, its files and its report."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from voxcli.aggregation.plan import aggregate
from voxcli.aggregation.task import BYTES_A_VALUE
from voxcli.errors import OutputError
from voxcli.io.formats import RASTERS, suffix_of
from voxcli.job import Job
from voxcli.operations.base import Operation, Outcome, Report
from voxcli.operations.facts import record_facts, system_of
from voxcli.operations.voxelize.assembly import as_voxels, dense_places, finish
from voxcli.operations.voxelize.needed_fields import with_needed_fields
from voxcli.operations.voxelize.task import Use, VoxelizeTask
from voxcli.options.table import VOXELIZE
from voxcli.settings.values import Settings
from voxcli.support.machine import format_bytes
from voxcli.voxels import ARRAYS, ROW_ARRAYS, Voxels
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.io.npy_writing import Pieces
    from voxcli.operations.schema import Schema
    from voxcli.operations.voxelize.exports import KeysOf, VoxelRows
    from voxcli.streaming.storage import Storage

_SORTING_BYTES = 128


def _use_of(job: Job) -> Use:
    if job.output is not None:
        return "npz" if job.output.lower().endswith(".npz") else "rows"
    return "result" if job.wants == "result" else "report" if job.wants == "file" else "rows"


class VoxelizeOutcome(Outcome[Voxels]):
    def __init__(self, job: Job) -> None:
        request, use = job.request, _use_of(job)
        self._done = done = aggregate(
            with_needed_fields(job), lambda: VoxelizeTask(request, job.backend, job.timer, job.rng, use)
        )
        notices = finish(done)
        crs, about_crs = system_of(done.source, request)
        done.record = done.record if crs is None else done.record._replace(crs=crs)
        self.chunks, self.storage, self.warnings = done.chunks, done.storage, notices + about_crs
        self.input_rows = done.input_rows
        if job.sample.scans[0].cloud is None:  # a program that passes its own points has prepared them itself
            self.warnings = (*job.settings.model_warnings(done.source), *self.warnings)
        # Otherwise the rows are finished or read only as they are written.
        is_whole = done.storage is None and (done.points is not None or request.dense or job.wants != "file")
        self._voxels = as_voxels(done, notices) if is_whole else None

    def result(self) -> Voxels | None:
        """Of a streamed run, only the arrays that a view needs, and None if even those do not fit."""
        if self._voxels is not None or self.storage is None:
            return self._voxels
        row_bytes = sum(array.nbytes for array in self._part(0, 1).arrays().values())
        return self._part(0, None) if self._done.voxels * row_bytes <= self.storage.budget.room // 2 else None

    def _part(self, start: int, stop: int | None) -> Voxels:
        done = self._done
        arrays: dict[str, Any] = {
            name: done.read(name, start, stop) for name in ROW_ARRAYS if name in done.columns
        }
        return Voxels(record=done.record, **arrays)

    def rows(self) -> VoxelRows:
        from voxcli.operations.voxelize.exports import VoxelRows

        return VoxelRows(
            self._done.record, self._done.voxels, self._array_names(), self._parts, self._grouped
        )

    def write(self, output: str, overwrite: bool) -> Warnings:
        from voxcli.operations.voxelize.exports import export, is_export
        from voxcli.operations.voxelize.files import save_unchanged, write_result

        done, request = self._done, self._done.record.request
        if is_export(output):
            return export(self.rows(), output, overwrite)
        if self._voxels is not None:
            save_unchanged(self._voxels, output, overwrite)
            return ()
        arrays = {name: done.for_writing(name) for name in (*ROW_ARRAYS, "voxels") if name in done.columns}
        if request.point_map:
            arrays["point_to_voxel"] = done.point_map_for_writing()
        if request.dense and self.storage is not None:
            arrays["dense"] = self._dense_pieces(self.storage)
        write_result(output, arrays, done.record, overwrite)
        return ()

    def _array_names(self) -> list[str]:
        """Of all that were asked for, even if they were not made because the output has no place for them."""
        request = self._done.record.request
        is_asked = {
            "point_to_voxel": request.point_map,
            "voxels": request.makes_padded,
            "dense": request.dense,
        }
        is_asked |= dict.fromkeys(("points", "point_coords"), request.prepared is not None)
        return [name for name in ARRAYS if is_asked.get(name, name in self._done.columns)]

    def _parts(self, rows: int, step: str | None = "writing") -> Iterator[Voxels]:
        row_bytes = BYTES_A_VALUE * (len(self._done.record.fields) + 7)
        return (self._part(*one) for one in self._done.ranges(rows, row_bytes, step))

    def _grouped(self, keys_of: KeysOf) -> Iterator[Voxels]:
        if self.storage is None:
            yield self._part(0, None)
            return
        from voxcli.streaming.spill import SpillArray, as_records

        array = SpillArray(self.storage.spill)
        for part in self._parts(1 << 18):
            array.append(as_records(key=keys_of(part), **part.arrays()))
        record_bytes = array.read(0, 0).itemsize
        for slab in self.storage.partitioner(record_bytes, record_bytes + _SORTING_BYTES).split(array):
            records = slab.read()
            yield Voxels(records["coords"], records["features"], records["counts"], self._done.record)

    def _dense_pieces(self, storage: Storage) -> Pieces:
        import shutil  # it loads three compressors, which every command would wait for

        from voxcli.streaming.scattered import Scattered

        request, lattice, fields, *_ = self._done.record
        shape, dtype, folder = (
            (len(fields), *lattice.shape[::-1]),
            self._done.task.dtype,
            storage.spill.folder,
        )
        if (size := math.prod(shape) * np.dtype(dtype).itemsize) > (free := shutil.disk_usage(folder).free):
            raise OutputError(
                f"the dense array, {' x '.join(map(str, shape))}, would take {format_bytes(size)}, and "
                f"{folder} has {format_bytes(free)} free; use larger voxels or a smaller range, or leave "
                "--dense out"
            )
        dense = Scattered(storage, shape, dtype, 0 if request.fill is None else request.fill)
        for part in self._parts(1 << 18, None):
            places = dense_places(part.coords, lattice, request)
            for channel, values in enumerate(part.features.T):
                dense.put(places + channel * math.prod(lattice.shape), values)
        return dense.pieces()

    def facts(self) -> Report:
        request, mesh = self._done.record.request, self._done.record.mesh
        return record_facts(self._done) | {
            "order": request.order,
            "rounding": request.rounding,
            "reduce": request.reduction,
            **({"mesh": request.mesh, "mesh_counts": mesh._asdict()} if mesh else {}),
        }

    def schema(self, output: str) -> Schema | None:
        from voxcli.operations.schema import Schema, scales_of

        if suffix_of(output) in ("binvox", "vox"):  # which hold no features
            return None
        done = self._done
        return Schema(done.record.fields, scales_of(done.some_points, done.task.feature_type.fields))


class Voxelize(Operation[Voxels]):
    name = VOXELIZE

    def prepare_output(self, output: str, settings: Settings) -> None:
        from voxcli.operations.voxelize.exports import prepare_export

        importlib.import_module("voxcli.operations.voxelize.files")
        if not output.lower().endswith(".npz"):
            prepare_export(output, settings.request)

    def outcome(self, job: Job) -> Outcome[Voxels]:
        survey = job.sample.scans[0].tiles
        if survey and survey.is_whole and suffix_of(job.output or "") in RASTERS:
            from voxcli.operations.voxelize.mosaic import mosaic_of

            return mosaic_of(job, survey) or VoxelizeOutcome(job)
        return VoxelizeOutcome(job)


OPERATION = Voxelize()
