"""Downsampling as an operation."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from voxcli.cloud import Cloud
from voxcli.errors import UsageError
from voxcli.io.formats import output_format
from voxcli.operations.base import Job, Operation, Outcome
from voxcli.operations.downsample.memory import downsample_chunks
from voxcli.operations.downsample.outcome import DownsampleOutcome, side_outputs
from voxcli.options import DOWNSAMPLE
from voxcli.settings import Settings
from voxcli.voxels import Downsampled

if TYPE_CHECKING:
    from voxcli.streaming.choice import StreamNeeds
    from voxcli.streaming.job import StreamingJob

_TARGET = ("--target-points needs the whole cloud at once", "give --voxel-size instead")


class CloudInMemory(DownsampleOutcome):
    def __init__(self, job: Job) -> None:
        self.chunks = job.read(labels_as_field=True)
        super().__init__(job.settings, self.chunks[0].cloud)
        self._done = done = downsample_chunks(self.chunks, job.request, job.backend, job.timer)
        self.record, self.rules = done.record, done.rules
        self.voxels, self.most_points = len(done.counts), int(done.counts.max(initial=0))
        self.warnings = done.warnings

    def result(self) -> Downsampled:
        done, size = self._done, self.record.lattice.size
        cloud = done.base if done.picked is None else done.base.take(done.picked)
        return Downsampled(
            cloud, done.counts, done.source_rows, done.point_to_voxel, size, self.rules, self.warnings
        )

    def parts(self, rows: int) -> Iterator[Cloud]:
        return self._done.parts(rows)

    def side_array(self, name: str) -> NDArray[Any]:
        return getattr(self._done, name)


class Downsample(Operation[Downsampled]):
    name = DOWNSAMPLE

    def prepare_output(self, output: str, settings: Settings) -> None:
        output_format(output).writing_function()
        if settings.source_rows and (keep := settings.request.keep) in ("centroid", "center"):
            raise UsageError(f"a {keep} is no input row; give --source-rows with --keep first or nearest")

    def output_files(self, output: str, settings: Settings) -> list[str]:
        return [output, *side_outputs(output, settings).values()]

    def in_memory(self, job: Job) -> Outcome[Downsampled]:
        return CloudInMemory(job)

    def folded(self, job: Job) -> Outcome[Downsampled] | None:
        from voxcli.operations.downsample.folded import fold_cloud

        return fold_cloud(job)

    def stream_needs(self, job: Job, writes: bool) -> StreamNeeds:
        from voxcli.streaming.choice import StreamNeeds

        importlib.import_module("voxcli.operations.downsample.streamed")
        return StreamNeeds(None if job.request.target_points is None else _TARGET, maps_points=True)

    def streamed(self, job: Job, streaming: StreamingJob, writes: bool) -> Outcome[Downsampled]:
        from voxcli.operations.downsample.streamed import StreamedCloud

        return StreamedCloud(streaming, job.settings, job.sample.labels)


OPERATION = Downsample()
