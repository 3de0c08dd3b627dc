"""Downsampling a stream."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud, Columns, Packed
from voxcli.io.npz import Pieces
from voxcli.operations.common.stream import Stream
from voxcli.operations.downsample.cells import downsampling_lattice, places_in_range
from voxcli.operations.downsample.crowd import Crowd
from voxcli.operations.downsample.outcome import DownsampleOutcome
from voxcli.operations.downsample.points import Downsampler
from voxcli.operations.downsample.rules import with_label_vote
from voxcli.settings import Settings
from voxcli.steps import Selection
from voxcli.streaming.chunked_scans import NO_ROWS
from voxcli.streaming.job import StreamingJob
from voxcli.streaming.scattered import Scattered
from voxcli.streaming.tape import Tape, as_records
from voxcli.voxels import Dropped

# Working memory per point of a slab, beyond its fields: the worst case over backends and rules.
_SCRATCH = 192
# Memory per value in the most demanding writer, which is text.
_WRITTEN_VALUE = 160


def _columns(cloud: Cloud) -> dict[str, NDArray[Any]]:
    """The cloud's arrays as record columns, in their stored form: LAS records stay packed."""
    fields = cloud.fields
    if isinstance(fields, Packed):
        return {"packed": fields.records.view(f"V{fields.records.itemsize}")}
    if isinstance(fields, Columns):
        return {"table": fields.array}
    return {f"f{number}": values for number, values in enumerate(fields.values())}


def _cloud(outline: Cloud, records: NDArray[Any]) -> Cloud:
    """The reverse of `_columns`, for points like those of `outline`."""
    fields = outline.fields
    if isinstance(fields, Packed):
        packed = np.ascontiguousarray(records["packed"]).view(fields.records.dtype)
        return dataclasses.replace(outline, fields=fields.with_records(packed))
    if isinstance(fields, Columns):
        return dataclasses.replace(
            outline, fields=Columns(np.ascontiguousarray(records["table"]), fields.names)
        )
    return dataclasses.replace(outline, fields={name: records[f"f{n}"] for n, name in enumerate(fields)})


class StreamedCloud(DownsampleOutcome):
    """A cloud downsampled within a memory limit. The constructor does the work."""

    def __init__(self, job: StreamingJob, settings: Settings, labels: str | None) -> None:
        super().__init__(settings, job.inputs.outline)
        self._job = job
        self.stream = stream = Stream(job, settings.request, labels, as_field=True)
        stream.survey(downsampling_lattice)
        request = with_label_vote(settings.request, stream.label_field)
        outline = stream.outline.cloud
        self._input = self._output = dataclasses.replace(outline, sensors=stream.sensors)
        self._downsampler = Downsampler(self._input, request, stream.lattice, job.backend, job.timer)
        self._points, self._source_rows = Tape(job.spill), Tape(job.spill)
        self._point_map = Scattered(job, (stream.points,), np.int32, -1) if request.point_map else None
        self.rules, self.voxels, self.most_points = self._downsampler.rules, 0, 0

        self._indexed = request.point_map or request.keep not in ("centroid", "center")
        blank = self._pack(stream.outline)
        unpacked = sum(values.itemsize for values in self._input.fields.values())
        self._dealer = job.dealer(blank.itemsize, 2 * blank.itemsize + 2 * unpacked + _SCRATCH)
        self._downsample_slab(blank)  # sets the fields' types even if there are no points
        slabs = stream.deal(self._dealer, self._pack, self._coordinates)
        for slab in job.counted("downsampling", slabs, stream.kept):
            if len(slab) <= self._dealer.capacity:
                self._downsample_slab(slab.read())
            elif len(slab) >= request.min_points:
                self._downsample_crowd(slab)
            else:
                stream.drop(Dropped(min_points=len(slab)))
            job.timer.lap("thin" + job.backend.host_mark)
        self.record, empty = stream.finish(self._input.names)
        self.warnings = (*self._input.notices, *stream.notices, *(empty or stream.warnings))

    def _pack(self, chunk: Selection) -> NDArray[Any]:
        return as_records(**({"index": chunk.rows} if self._indexed else {}), **_columns(chunk.cloud))

    def _coordinates(self, records: NDArray[Any]) -> NDArray[Any]:
        return places_in_range(
            _cloud(self._input, records), self.stream.lattice, self.stream.request, self._job.backend
        )

    def _downsample_slab(self, records: NDArray[Any]) -> None:
        cloud, picked, counts, rows, dropped = self._downsampler.downsample(_cloud(self._input, records))
        self.stream.drop(dropped)
        if self._point_map:
            self._point_map.put_rows(records["index"], rows, self.voxels)
        self._emit(cloud, None if picked is None else records.take(picked), counts)

    def _downsample_crowd(self, slab: Tape) -> None:
        rows, first, counts = self._dealer.chunk_rows, slab.read(0, 1), np.array([len(slab)])

        def chunks() -> Iterator[Cloud]:
            return (_cloud(self._input, records) for records in slab.chunks(rows))

        crowd = Crowd(_cloud(self._input, first), np.zeros(1, np.int32), counts, chunks, self._dealer)
        cloud, picked = self._downsampler.represent(
            crowd, self.stream.cells(self._coordinates(first))[:, ::-1]
        )
        if self._point_map:
            for records in slab.chunks(rows):
                self._point_map.put(records["index"], np.full(len(records), self.voxels))
        self._emit(cloud, None if picked is None else slab.read(int(picked[0]), int(picked[0]) + 1), counts)

    def _emit(self, cloud: Cloud | None, picked: Any, counts: NDArray[Any]) -> None:
        """Append output points. `picked` holds the records of the input points kept, if any."""
        if picked is not None:
            self._source_rows.append(picked["index"])
        cloud = _cloud(self._input, picked) if cloud is None else cloud
        self._output = cloud.take(NO_ROWS)
        self._points.append(as_records(**_columns(cloud)))
        self.voxels += len(counts)
        self.most_points = max(self.most_points, int(counts.max(initial=0)))

    def parts(self, rows: int) -> Iterator[Cloud]:
        rows, done = min(rows, self._job.budget.slab_rows(_WRITTEN_VALUE * (len(self.rules) + 2))), 0
        for records in self._points.chunks(rows):
            yield _cloud(self._output, records)
            done += len(records)
            self._job.progress("writing", done, self.voxels)

    def side_array(self, name: str) -> Pieces:
        if name == "point_to_voxel" and self._point_map:
            return self._point_map.pieces()
        return self._source_rows.pieces(self._job.budget.chunk_rows(16) * 8)

    def result(self) -> None:
        """Returns None: a streamed cloud is written to a file, and never held in memory."""
