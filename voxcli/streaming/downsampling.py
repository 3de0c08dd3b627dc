"""Downsampling a stream."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Reduced
from voxcli.cloud import XYZ, Cloud, Columns, Packed
from voxcli.engine.downsampling.memory import (
    Thinning,
    explain_no_points,
    for_grouping,
    for_thinning,
    full_voxels,
    with_vote,
)
from voxcli.engine.downsampling.points import thin
from voxcli.engine.downsampling.rules import Groups, choose_rules
from voxcli.io.result import Pieces
from voxcli.io.writing import CHUNK_ROWS
from voxcli.request import Request
from voxcli.streaming.crowd import Crowd
from voxcli.streaming.inputs import NO_ROWS
from voxcli.streaming.results import Scattered
from voxcli.streaming.stream import Chunk, Job, Stream
from voxcli.streaming.tape import Tape, as_records
from voxcli.voxels import Record

# Bytes a point of a slab takes beside its fields, on the hungriest backend and rule.
_SCRATCH = 192
# Bytes a value takes in the hungriest writer, as text.
_WRITTEN_VALUE = 160


def _columns(cloud: Cloud) -> dict[str, NDArray[Any]]:
    """The points as columns of a record, in the form that they have: LAS's stay packed."""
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


class StreamedCloud:
    """Making one does the work."""

    def __init__(self, job: Job, request: Request, labels: str | None, thinning: Thinning) -> None:
        self._job = job
        self.stream = stream = Stream(job, for_thinning(request), labels, as_field=True)
        if labels is not None:
            thinning = with_vote(thinning, "label" if stream.label_file else labels)
        self._thinning, self._grouping = thinning, for_grouping(stream.request)
        self._input = self._output = stream.outline.cloud
        self.rules = choose_rules(self._input, thinning.keep, thinning.rules)
        self._points, self._source_rows = Tape(job.spill), Tape(job.spill)
        self._point_map = Scattered(job, (stream.points,), np.int32, -1) if request.point_map else None
        self.voxels = self.most_points = self.kept = 0

        self._indexed = request.point_map or thinning.keep not in ("centroid", "center")
        blank = self._pack(stream.outline)
        unpacked = sum(values.itemsize for values in self._input.fields.values())
        self._dealer = job.dealer(blank.itemsize, 2 * blank.itemsize + 2 * unpacked + _SCRATCH)
        self._thin_slab(blank)  # fixes the fields' types, should no point follow
        slabs = stream.deal(self._dealer, self._pack, self._coordinates)
        for slab in job.counted("thinning", slabs, stream.kept):
            if len(slab) <= self._dealer.capacity:
                self._thin_slab(slab.read())
            elif len(slab) >= thinning.min_points:
                self._thin_crowd(slab)
            job.timer.lap("thin" + job.backend.host_mark)

    def _pack(self, chunk: Chunk) -> NDArray[Any]:
        return as_records(**({"index": chunk.rows} if self._indexed else {}), **_columns(chunk.cloud))

    def _coordinates(self, records: NDArray[Any]) -> NDArray[Any]:
        return _cloud(self._input, records).table(XYZ, self.stream.lattice.dtype)

    def _group(self, cloud: Cloud) -> Reduced:
        job, lattice = self._job, self.stream.lattice
        xyz = cloud.table(XYZ, lattice.dtype)
        return job.backend.voxelize(xyz, xyz[:, :0], lattice, self._grouping, job.timer)

    def _thin_slab(self, records: NDArray[Any]) -> None:
        cloud = _cloud(self._input, records)
        found = self._group(cloud)
        groups, cells, inside = full_voxels(
            Groups(found.point_to_voxel, found.counts), found.coords, self._thinning.min_points
        )
        if inside is not None:
            records = records.take(inside)
            cloud = _cloud(self._input, records)
        if self._point_map:
            self._point_map.put(records["index"], groups.rows + self.voxels)
        lattice = self.stream.lattice
        part, picked = thin(
            cloud, groups, self._thinning.keep, self.rules, lambda: lattice.position(cells + 0.5)
        )
        if picked is not None:
            self._source_rows.append(records["index"][picked])
            part = cloud.take(picked) if part is None else part
        assert part is not None
        self._emit(part, groups.counts)

    def _thin_crowd(self, slab: Tape) -> None:
        rows = self._dealer.chunk_rows
        crowd = Crowd(
            lambda: (_cloud(self._input, records) for records in slab.chunks(rows)),
            lambda position: _cloud(self._input, slab.read(position, position + 1)),
            len(slab),
            self._dealer,
        )
        center = self.stream.lattice.position(self._group(crowd.point(0)).coords + 0.5)
        point, picked = crowd.thin(self._thinning.keep, self.rules, center)
        if picked is not None:
            self._source_rows.append(slab.read(picked, picked + 1)["index"])
        if self._point_map:
            for records in slab.chunks(rows):
                self._point_map.put(records["index"], np.full(len(records), self.voxels))
        self._emit(point, np.array([len(slab)]))

    def _emit(self, cloud: Cloud, counts: NDArray[Any]) -> None:
        self._output = cloud.take(NO_ROWS)
        self._points.append(as_records(**_columns(cloud)))
        self.voxels += len(counts)
        self.kept += int(counts.sum())
        self.most_points = max(self.most_points, int(counts.max(initial=0)))

    @property
    def record(self) -> Record:
        return self.stream.record(self._input.names)

    @property
    def warnings(self) -> tuple[str, ...]:
        stream = self.stream
        warnings = [*self._input.warnings, *(stream.warnings if stream.kept else ())]
        if not self.voxels:
            warnings.append(explain_no_points(self.record._replace(bounds=stream.bounds), self._thinning))
        return tuple(dict.fromkeys(warnings))

    def chunks(self) -> Iterator[Cloud]:
        rows, done = min(CHUNK_ROWS, self._job.budget.slab_rows(_WRITTEN_VALUE * (len(self.rules) + 2))), 0
        for records in self._points.chunks(rows):
            yield _cloud(self._output, records)
            done += len(records)
            self._job.progress("writing", done, self.voxels)

    def side_array(self, name: str) -> Pieces:
        if name == "point_to_voxel" and self._point_map:
            return self._point_map.pieces()
        return self._source_rows.pieces(self._job.budget.chunk_rows(16) * 8)
