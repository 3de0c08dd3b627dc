"""Downsampling as an operation: its result, its files and its report."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from voxcli.aggregation.plan import aggregate
from voxcli.aggregation.task import BYTES_A_VALUE
from voxcli.cloud import XYZ, Cloud
from voxcli.errors import UsageError
from voxcli.io.atomic import atomic_write, together
from voxcli.io.formats import output_format, suffix_of
from voxcli.io.npy_writing import write_array
from voxcli.io.writing import CHUNK_ROWS, side_array_path, write_chunks
from voxcli.job import Job
from voxcli.operations.base import Operation, Outcome, Report
from voxcli.operations.downsample.target import target_warnings
from voxcli.operations.downsample.task import DownsampleTask
from voxcli.operations.facts import record_facts
from voxcli.options.table import DOWNSAMPLE
from voxcli.settings.values import Settings
from voxcli.support.second_thread import SecondThread
from voxcli.voxels import Downsampled
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.operations.schema import Schema


def _side_outputs(output: str, settings: Settings) -> dict[str, str]:
    """The path of each array that is written beside `output`."""
    asked = {"point_to_voxel": settings.request.point_map, "source_rows": settings.source_rows}
    return {name: side_array_path(output, name) for name in asked if asked[name]}


def _in_float32(cloud: Cloud) -> Cloud:
    return (
        cloud.with_fields({axis: cloud[axis].astype(np.float32) for axis in XYZ}) if cloud.precise else cloud
    )


class DownsampleOutcome(Outcome[Downsampled]):
    def __init__(self, job: Job) -> None:
        done = aggregate(job, lambda: DownsampleTask(job))
        task = done.task
        self._settings, self._rules, self._done = job.settings, task.rules, done
        self._also_written: dict[str, str] = {}
        self.chunks, self.storage = done.chunks, done.storage
        about_grid = done.empty_warnings or done.warnings
        self.warnings = done.schema.notices + about_grid + target_warnings(task.request, done.voxels)

    def result(self) -> Downsampled:
        done = self._done
        sources = done.read("source_rows") if "source_rows" in done.columns else None
        size = done.record.lattice.size
        return Downsampled(
            done.read("cloud"), done.read("counts"), sources, done.point_map, size, self._rules, self.warnings
        )

    def write(self, output: str, overwrite: bool) -> Warnings:
        done = self._done
        # The running strategy finishes the next rows while these are written.
        overlaps = done.storage is None and callable(done.columns["cloud"])
        thread = SecondThread(self._settings.request.threads if overlaps else 1)

        def chunks() -> Iterator[Cloud]:
            ranges = done.ranges(CHUNK_ROWS, BYTES_A_VALUE * (len(self._rules) + 2), "writing")
            parts = thread.results(functools.partial(done.read, "cloud", *one) for one in ranges)
            # PCL reads no doubles, and .bin has none, so a float32 that was asked for holds for these too.
            single = self._settings.request.dtype == "float32" and suffix_of(output) in ("pcd", "bin")
            return map(_in_float32, parts) if single else parts

        self._also_written = _side_outputs(output, self._settings)
        with together():
            with thread:
                lost = write_chunks(output, done.voxels, chunks, overwrite)
            for name, path in self._also_written.items():
                with atomic_write(path, overwrite) as file:
                    write_array(
                        file, done.for_writing(name) if name in done.columns else done.point_map_for_writing()
                    )
        return lost

    def facts(self) -> Report:
        facts = record_facts(self._done)
        facts["dropped"].setdefault("min_points", 0)
        return facts | {
            "keep": self._settings.request.keep,
            "rules": self._rules,
            "also_written": self._also_written,
        }

    def schema(self, output: str) -> Schema:
        from voxcli.operations.schema import Schema, scales_of

        fields = self._done.record.fields
        scales = dict(scales_of(self._done.some_points, fields))
        if output_format(output).interprets_fields:  # it gives all colours one depth
            scales.pop("colour", None)
        return Schema(fields, tuple(scales.items()))


class Downsample(Operation[Downsampled]):
    name = DOWNSAMPLE

    def prepare_output(self, output: str, settings: Settings) -> None:
        output_format(output).writing_function()
        if settings.source_rows and not (request := settings.request).keeps_input_points:
            raise UsageError(
                f"a {request.keep} is not an input row; give --source-rows with --keep first or nearest"
            )

    def output_files(self, output: str, settings: Settings) -> list[str]:
        return [output, *_side_outputs(output, settings).values()]

    def outcome(self, job: Job) -> Outcome[Downsampled]:
        return DownsampleOutcome(job)


OPERATION = Downsample()
