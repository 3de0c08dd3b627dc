"""Voxelizing as an operation."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from voxcli.cloud import Cloud
from voxcli.operations.base import Job, Operation, Outcome, Report
from voxcli.operations.common.records import record_facts, system_of
from voxcli.operations.voxelize.memory import meaning_facts, voxelize_chunks
from voxcli.options import VOXELIZE
from voxcli.settings import Settings
from voxcli.steps import Chunk
from voxcli.voxels import Voxels
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.streaming.choice import StreamNeeds
    from voxcli.streaming.job import StreamingJob

_MODEL = ("--model-input needs the whole sample at once", "leave --model-input out")
_SHUFFLE = ("--shuffle needs the whole cloud at once", "leave --shuffle out")


class VoxelsInMemory(Outcome[Voxels]):
    def __init__(self, job: Job, voxels: Voxels, first: Cloud, chunks: Sequence[Chunk] = ()) -> None:
        """`first` is the first scan, as it was read."""
        crs, about_crs = system_of(first, job.request)
        self._voxels = (
            voxels if crs is None else dataclasses.replace(voxels, record=voxels.record._replace(crs=crs))
        )
        self._first, self.chunks, self.warnings = first, chunks, voxels.notices + about_crs
        if job.sample.scans[0].cloud is None:  # a program that passes its own points has prepared them itself
            self.warnings = (*job.settings.model_warnings(first), *self.warnings)

    def result(self) -> Voxels:
        return self._voxels

    def write(self, output: str, overwrite: bool) -> Warnings:
        from voxcli.operations.voxelize.exports import Rows, export, is_export
        from voxcli.operations.voxelize.files import save_unchanged

        if is_export(output):
            return export(Rows.of(self._voxels), output, overwrite)
        save_unchanged(self._voxels, output, overwrite)
        return ()

    def facts(self) -> Report:
        voxels, record, cloud = self._voxels, self._voxels.record, self._first
        return {
            **record_facts(record, cloud, len(voxels), int(voxels.counts.max(initial=0))),
            **meaning_facts(record.request),
        }


class Voxelize(Operation[Voxels]):
    name = VOXELIZE

    def prepare_output(self, output: str, settings: Settings) -> None:
        from voxcli.operations.voxelize.exports import prepare_export

        importlib.import_module("voxcli.operations.voxelize.files")
        if not output.lower().endswith(".npz"):
            prepare_export(output, settings.request)

    def in_memory(self, job: Job) -> Outcome[Voxels]:
        chunks = job.read()
        voxels = voxelize_chunks(chunks, job.request, job.backend, job.timer, job.rng, job.wants == "file")
        return VoxelsInMemory(job, voxels, chunks[0].cloud, chunks)

    def folded(self, job: Job) -> Outcome[Voxels] | None:
        from voxcli.operations.voxelize.folded import fold_voxels

        made = fold_voxels(job)
        return None if made is None else VoxelsInMemory(job, *made)

    def stream_needs(self, job: Job, writes: bool) -> StreamNeeds:
        from voxcli.operations.voxelize.streamed import full_voxel_bytes
        from voxcli.streaming.choice import StreamNeeds

        request = job.request
        if request.model_input or request.shuffle is not None:
            return StreamNeeds(_MODEL if request.model_input else _SHUFFLE)
        return StreamNeeds(slab_bytes=lambda fields: full_voxel_bytes(request, fields) if writes else 0)

    def streamed(self, job: Job, streaming: StreamingJob, writes: bool) -> Outcome[Voxels]:
        from voxcli.operations.voxelize.streamed import StreamedVoxels

        return StreamedVoxels(streaming, job.settings, job.sample.labels, writes)


OPERATION = Voxelize()
