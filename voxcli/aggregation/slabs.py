"""The strategy that works within any memory limit, for any reduction.

The points are partitioned into slabs: ranges of voxels that fit in memory, with each voxel's points still in
input order. Each slab is then reduced in memory. A voxel that alone is larger is read in chunks.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation.accumulators import Accumulators, SortedVoxels
from voxcli.aggregation.groups import first_points
from voxcli.aggregation.in_memory import reduce_points
from voxcli.aggregation.passes import Passes
from voxcli.aggregation.points import Points, restored, stored_arrays
from voxcli.aggregation.reductions import CELLS, INPUT_ROW
from voxcli.aggregation.task import Aggregated, Column
from voxcli.backends.base import RowRuns, packed
from voxcli.cloud import Cloud
from voxcli.options.table import MAX_POINTS
from voxcli.streaming.budget import release_memory
from voxcli.streaming.chunked_scans import NO_ROWS
from voxcli.streaming.partitioning import Keyed, keys_of
from voxcli.streaming.scattered import Scattered
from voxcli.streaming.spill import SpillArray, as_records
from voxcli.streaming.storage import Storage
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped

Records = NDArray[Any]


def aggregate(passes: Passes, storage: Storage) -> Aggregated:
    return _Slabs(passes, storage).aggregate()


class _Slabs:
    def __init__(self, passes: Passes, storage: Storage) -> None:
        aggregation = passes.finish()
        release_memory()
        request, self._lattice = aggregation.request, aggregation.lattice
        needs_rows = aggregation.needs_input_rows or request.hard or request.point_map
        self._aggregation = aggregation._replace(needs_input_rows=needs_rows)
        self._passes, self._storage, self._request = passes, storage, request
        self._backend, self._timer = passes.task.backend, passes.task.timer
        self._like = self._aggregation.points(passes.schema)
        self._columns: dict[str, SpillArray] = {}
        self._clouds: dict[str, Cloud] = {}  # for each column that holds a cloud, one with no points
        self._voxels, self._most_points, self._dropped = 0, 0, Dropped()
        self._point_map = Scattered(storage, (passes.points,), np.int32, -1) if request.point_map else None

        record_bytes = self._packed(self._like).itemsize
        scratch = 2 * record_bytes + passes.task.scratch_bytes(passes.schema)
        self._partitioner = storage.partitioner(record_bytes, scratch)
        padded = (request.max_points or 0) * request.makes_padded * len(aggregation.names) * 2
        scratch += (32 + record_bytes) * request.hard + padded * np.dtype(self._lattice.dtype).itemsize
        self._final_partitioner = storage.partitioner(record_bytes, scratch)

    def aggregate(self) -> Aggregated:
        self._reduce(self._packed(self._like))  # sets the columns' types even if there are no points
        slabs = self._by_cell()
        total = self._passes.points - sum(self._passes.dropped) - sum(self._dropped)
        if self._request.hard:
            rekeyed = SpillArray(self._storage.spill)
            for slab in self._counted("ordering", slabs, total):
                for records in self._by_appearance(slab):
                    rekeyed.append(records)
            slabs = self._final_partitioner.split(rekeyed)
        for slab in self._counted("reducing", slabs, total):
            if self._voxels == self._request.max_voxels:
                self._drop(Dropped(max_voxels=len(slab)))
            elif len(slab) > self._final_partitioner.capacity:
                self._reduce_large_voxel(slab)
            else:
                self._reduce(slab.read())
        columns = {name: _column(array, self._clouds.get(name)) for name, array in self._columns.items()}
        return self._passes.result(
            self._aggregation, columns, self._voxels, self._most_points, self._dropped, self._point_map
        )

    def _packed(self, points: Points) -> Records:
        extras = {
            name: points.extras[name].astype(own.dtype, copy=False) for name, own in self._like.extras.items()
        }
        return as_records(**stored_arrays(points.cloud, self._like.cloud), **extras)

    def _unpacked(self, records: Records) -> Points:
        return Points(
            restored(records, self._like.cloud), {name: records[name] for name in self._like.extras}
        )

    def _places(self, records: Records) -> NDArray[Any]:
        return self._aggregation.places(self._unpacked(records))

    def _drop(self, more: Dropped) -> None:
        self._dropped = self._dropped.plus(more)

    def _counted(self, step: str, slabs: Iterable[SpillArray], total: int) -> Iterator[SpillArray]:
        done = 0
        for slab in slabs:
            self._timer.lap("spill")
            yield slab
            done += len(slab)
            self._storage.progress(step, done, total)

    def _cells(self, xyz: NDArray[Any]) -> NDArray[np.int32]:
        return self._backend.dynamic_voxelize(xyz, self._lattice, UNTIMED)

    def _by_cell(self) -> Iterator[SpillArray]:
        """The slabs. A record's key is worked out anew each time, which is cheaper than storing it."""
        passes, shape = self._passes, self._lattice.shape

        def keyed() -> Iterator[Keyed]:
            for points in passes.again(self._aggregation, "grouping"):
                cells, dropped = passes.cells(self._aggregation.places(points), self._lattice)
                records, keys = self._packed(points), keys_of(cells, shape)
                if any(dropped):
                    self._drop(dropped)
                    inside = np.flatnonzero(cells[:, 0] >= 0)
                    records, keys = records.take(inside), keys[inside]
                yield records, keys
                self._timer.lap("spill")

        with np.errstate(over="ignore"):
            cells = self._cells(passes.sample.astype(self._lattice.dtype))
        sample = keys_of(cells[cells[:, 0] >= 0], shape)
        inside = (passes.points - sum(passes.dropped)) * len(sample) // max(1, len(cells))
        partitioner = self._partitioner._replace(
            keys=lambda records: keys_of(self._cells(self._places(records)), shape)
        )
        return partitioner.partition(keyed(), sample, inside)

    def _by_appearance(self, slab: SpillArray) -> Iterator[Records]:
        """The records, keyed by the input row of their voxel's first point, which is hard mode's order."""

        def rekeyed(records: Records, keys: NDArray[Any]) -> Records:
            return as_records(key=keys, **{name: records[name] for name in records.dtype.names or ()})

        if len(slab) > self._partitioner.capacity:
            first = slab.read(0, 1)[INPUT_ROW.name]
            yield from (
                rekeyed(one, first.repeat(len(one))) for one in slab.chunks(self._partitioner.chunk_rows)
            )
            return
        records = slab.read()
        # A voxel that is beyond `max_voxels` within its slab is beyond it in the whole cloud too.
        asked = self._request.replace(point_map=True, max_points=None)
        found = self._backend.group(self._places(records), self._lattice, asked, self._timer)
        self._drop(found.dropped)
        kept = np.flatnonzero(found.point_to_voxel >= 0)
        rows, records = found.point_to_voxel[kept], records.take(kept)
        yield rekeyed(records, records[INPUT_ROW.name][first_points(rows, found.counts, self._backend)][rows])

    def _reduce(self, records: Records) -> None:
        aggregation = self._aggregation
        if self._request.hard:
            records = records.take(records[INPUT_ROW.name].argsort(kind="stable"))
            left = (self._request.max_voxels or MAX_POINTS) - self._voxels
            aggregation = aggregation._replace(request=self._request.replace(max_voxels=left))
        columns, grouped = reduce_points(self._unpacked(records), aggregation, self._backend, self._timer)
        if self._point_map:
            self._point_map.put_rows(records[INPUT_ROW.name], grouped.point_to_voxel, self._voxels)
        self._drop(grouped.dropped)
        self._append(columns, grouped.counts)

    def _reduce_large_voxel(self, slab: SpillArray) -> None:
        """One voxel that has more points than a slab may hold."""
        request, reductions = self._request, self._aggregation.reductions
        if len(slab) < request.min_points:
            self._drop(Dropped(min_points=len(slab)))
            return
        count = min(len(slab), request.max_points or MAX_POINTS)
        self._drop(Dropped(max_points=len(slab) - count))
        if request.makes_padded:  # the budget has room for a padded row
            self._reduce(slab.read(0, count))
            return
        chunks = functools.partial(slab.chunks, self._partitioner.chunk_rows, count)
        cell = self._cells(self._places(slab.read(0, 1)))[:, :: 1 if request.order == "zyx" else -1]
        voxel = SortedVoxels(np.zeros(1, np.int32), cell)
        values = Accumulators(self._like, self._backend, 1, self._partitioner)
        while values.start_pass(reductions.values(), voxel):
            for records in chunks():
                values.add(self._unpacked(records), RowRuns(np.zeros(len(records), np.int32)), 1)
            values.end_pass()
        if self._point_map:
            for records in chunks():
                self._point_map.put(records[INPUT_ROW.name], np.full(len(records), self._voxels))
        columns = {name: values.values(one, voxel.rows, {CELLS: cell}) for name, one in reductions.items()}
        self._append(columns, np.array([count], np.int32))

    def _append(self, columns: dict[str, Column], counts: NDArray[np.int32]) -> None:
        for name, column in columns.items():
            rows = column(0, len(counts)) if callable(column) else column
            if name == "voxels" and self._request.packed:
                rows = packed(rows, counts)
            elif isinstance(rows, Cloud):
                rows = as_records(**stored_arrays(rows, self._clouds.setdefault(name, rows.take(NO_ROWS))))
            if name not in self._columns:
                self._columns[name] = SpillArray(self._storage.spill)
            self._columns[name].append(rows)
        self._voxels += len(counts)
        self._most_points = max(self._most_points, int(counts.max(initial=0)))
        self._timer.lap("spill")


def _column(array: SpillArray, like: Cloud | None) -> Column:
    return array.read if like is None else lambda start, stop: restored(array.read(start, stop), like)
