"""Voxelizing a stream."""

from __future__ import annotations

import collections
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Reduced
from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError, OutputError
from voxcli.io.npz import Pieces
from voxcli.operations.base import Outcome, Report
from voxcli.operations.common.borders import goes_by_decimals, voxelizing_lattice
from voxcli.operations.common.records import record_facts, system_of
from voxcli.operations.common.stream import Stream
from voxcli.operations.common.voting import vote_labels
from voxcli.operations.downsample.groups import Values
from voxcli.operations.voxelize.carrying import carry
from voxcli.operations.voxelize.exports import KeysOf, Rows, export, is_export
from voxcli.operations.voxelize.features import FeatureType
from voxcli.operations.voxelize.files import write_result
from voxcli.operations.voxelize.memory import (
    dense_places,
    meaning_facts,
    tables_of,
)
from voxcli.operations.voxelize.mending import (
    LongSums,
    crowding_warnings,
    flags_in_use,
    with_long_sums_mended,
)
from voxcli.operations.voxelize.packing import packed
from voxcli.operations.voxelize.statistics import Crowded, reduce_points, summarize
from voxcli.options import MAX_POINTS
from voxcli.options.statistics import plan_of
from voxcli.request import Request
from voxcli.settings import Settings
from voxcli.steps import Selection
from voxcli.streaming.job import StreamingJob
from voxcli.streaming.scattered import Scattered
from voxcli.streaming.tape import Tape, as_records
from voxcli.support.arrays import cast
from voxcli.support.machine import format_bytes
from voxcli.support.timing import Progress
from voxcli.voxels import ROW_ARRAYS, Dropped, Voxels
from voxcli.warning import Warnings

# Working memory per point of a slab, beyond its record, and the extra for label votes: the worst cases.
_SCRATCH, _VOTING = 128, 96
_RANKING, _A_STATISTIC = 160, 16  # the same for statistics
_WRITTEN_VALUE = 160  # memory per value in the most demanding writer, which is text


def full_voxel_bytes(request: Request, fields: int) -> int:
    """The memory that one full voxel of the padded array takes while it is made. It has to fit as a slab."""
    slots = (request.max_points or 0) * request.makes_padded
    return slots * (96 * (len(request.features or ()) or fields) + 1024)


class StreamedVoxels(Outcome[Voxels]):
    """Voxels computed within a memory limit. The constructor does the work.

    Unless the result is to be `written`, its largest arrays are left out.
    """

    def __init__(self, job: StreamingJob, settings: Settings, labels: str | None, written: bool) -> None:
        request = settings.request
        self._job, self._request = job, request
        self._brightest = dict.fromkeys(settings.fields_of_unit_intensity(job.inputs.outline), 0.0)
        self._padded = request.makes_padded and written
        self.stream = stream = Stream(job, request, labels)
        outline = stream.outline.cloud
        self._feature_type = FeatureType(outline, request)
        self._fields = self._feature_type.fields
        stream.survey(voxelizing_lattice, self._inspect)
        self._dtype = self._feature_type.dtype(stream.lattice)
        self._long_sums = LongSums.of(outline, self._fields, stream.lattice, request, self._dtype)
        self._names = request.feature_names(self._fields)
        self._labelled = stream.outline.labels is not None
        self._tapes: dict[str, Tape] = collections.defaultdict(lambda: Tape(job.spill))
        self.voxels = self.most_points = 0
        self._point_map = (
            Scattered(job, (stream.points,), np.int32, -1) if request.point_map and written else None
        )
        self._dense = self._dense_array() if request.dense and written else None

        blank = self._pack(stream.outline)
        scratch = 2 * blank.itemsize + _SCRATCH + _VOTING * self._labelled
        scratch += _RANKING + _A_STATISTIC * len(request.stats) if request.stats else 0
        self._dealer = job.dealer(blank.itemsize, scratch)
        slots = (request.max_points or 0) * self._padded
        padded_bytes = slots * len(self._fields) * np.dtype(stream.lattice.dtype).itemsize
        self._final_dealer = job.dealer(
            blank.itemsize, scratch + (32 + blank.itemsize) * request.hard + 2 * padded_bytes
        )
        if request.hard or request.stats or self._labelled or self._point_map or not self._carry_all():
            self._reduce_slab(blank)  # sets the arrays' types even if there are no points
            self._reduce_slabs()
        record, empty = stream.finish(self._names)
        crs, about_crs = system_of(job.inputs.outline, request)
        self.record = record._replace(crs=crs)
        crowding = crowding_warnings(outline, request, stream.lattice, self._dtype, lambda: self.most_points)
        self.warnings = (
            *settings.model_warnings(self._brightest_point()),
            *job.inputs.outline.notices,
            *stream.notices,
            *stream.warnings,
            *self._feature_type.warnings(stream.lattice),
            *(crowding if self._fields else ()),
            *empty,
            *about_crs,
        )

    def _brightest_point(self) -> Cloud:
        values = dict.fromkeys(XYZ, 0.0) | self._brightest
        fields = {name: np.array([value]) for name, value in values.items()}
        return Cloud(fields, self._job.inputs.outline.source)

    def _inspect(self, as_read: Cloud, cloud: Cloud) -> None:
        for name, most in self._brightest.items():
            self._brightest[name] = np.fmax.reduce(as_read[name], initial=most)
        self._feature_type.add(cloud)
        if flags := flags_in_use(cloud, self._fields):
            flag, names = flags.popitem()
            raise DataError(
                f"{cloud.source}: some points have no valid {', '.join(names)}, and leaving those values out "
                f"needs the whole cloud at once; give --where {flag}==0, or other --features"
            )

    def _dense_array(self) -> Scattered:
        lattice, folder = self.stream.lattice, self._job.spill.folder
        shape = (len(self._names), *lattice.shape[::-1])
        size, free = math.prod(shape) * np.dtype(self._dtype).itemsize, shutil.disk_usage(folder).free
        if size > free:
            raise OutputError(
                f"the dense array, {' x '.join(map(str, shape))}, would take {format_bytes(size)}, and "
                f"{folder} has {format_bytes(free)} free; use larger voxels or a smaller range, or leave "
                "--dense out"
            )
        fill = self._request.fill
        return Scattered(self._job, shape, self._dtype, 0 if fill is None else fill)

    def _table(self, chunk: Selection) -> NDArray[Any]:
        """The coordinates and then the features, or the features alone if they start with those."""
        cloud, lattice, request = chunk.cloud, self.stream.lattice, self._request
        xyz, values = tables_of(cloud, self._fields, lattice, request, self._dtype, self._job.backend)
        leads = self._fields[:3] == XYZ and not goes_by_decimals(cloud, request)
        return values if leads else np.hstack([xyz, values])

    def _xyz(self, table: NDArray[Any]) -> NDArray[Any]:
        return cast(table[:, :3], self.stream.lattice.dtype)

    def _values(self, table: NDArray[Any]) -> NDArray[Any]:
        return table[:, table.shape[1] - len(self._fields) :]

    def _split(self, table: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._xyz(table), self._values(table)

    def _pack(self, chunk: Selection) -> NDArray[Any]:
        index = {"index": chunk.rows} if self._request.hard or self._point_map else {}
        labels = {} if chunk.labels is None else {"label": chunk.labels}
        return as_records(table=self._table(chunk), **index, **labels)

    def _carry_all(self) -> bool:
        """Try to voxelize without temporary files, and return whether that succeeded.

        Every chunk reprocesses all voxels found so far, so this gives up unless they are few.
        """
        most = min(self._dealer.capacity // 2, 2 * self._dealer.chunk_rows)
        reduced = self._carried(lambda: map(self._table, self.stream.chunks()), most)
        if reduced is not None:
            self._emit(reduced)
        return reduced is not None

    def _carried(self, tables: Callable[[], Iterable[NDArray[Any]]], most: int) -> Reduced | None:
        """`carry`, and if some sums turn out too long for float32, once more in float64 for those."""
        job, lattice = self._job, self.stream.lattice

        def carried(dtype: str) -> Reduced | None:
            return carry(
                map(self._split, tables()), lattice, self._request, job.backend, job.timer, most, dtype
            )

        reduced = carried(self._dtype)
        if (
            reduced
            and self._long_sums
            and len(long := self._long_sums.voxels(reduced))
            and (wide := carried("float64"))
        ):
            with np.errstate(over="ignore"):
                reduced.features[long] = wide.features[long]
        return reduced

    def _reduce_slabs(self) -> None:
        stream, dealer, job = self.stream, self._final_dealer, self._job
        slabs = stream.deal(self._dealer, self._pack, lambda records: self._xyz(records["table"]))
        if self._request.hard:
            tape = Tape(job.spill)
            for slab in job.counted("ordering", slabs, stream.kept):
                for records in self._by_appearance(slab):
                    tape.append(records)
            slabs = dealer.split(tape)
        for slab in job.counted("reducing", slabs, stream.kept):
            if self.voxels == self._request.max_voxels:
                stream.drop(Dropped(max_voxels=len(slab)))
            elif len(slab) > dealer.capacity:
                self._reduce_crowd(slab)
            else:
                self._reduce_slab(slab.read())

    def _by_appearance(self, slab: Tape) -> Iterator[NDArray[Any]]:
        """Yield the records keyed by the index of their voxel's first point: hard mode's row order."""

        def rekeyed(records: NDArray[Any], keys: NDArray[Any]) -> NDArray[Any]:
            return as_records(key=keys, **{name: records[name] for name in records.dtype.names or ()})

        if len(slab) > self._dealer.capacity:
            first = slab.read(0, 1)["index"]
            yield from (rekeyed(one, first.repeat(len(one))) for one in slab.chunks(self._dealer.chunk_rows))
            return
        records = slab.read()
        xyz = self._xyz(records["table"])
        # A voxel that is beyond `max_voxels` within its slab is beyond it in the whole cloud too.
        asked = self._request.replace(point_map=True, max_points=None, stats=None)
        found = self._job.backend.voxelize(xyz, xyz[:, :0], self.stream.lattice, asked, self._job.timer)
        self.stream.drop(found.dropped)
        kept = np.flatnonzero(found.point_to_voxel >= 0)
        rows, records = found.point_to_voxel[kept], records.take(kept)
        yield rekeyed(records, Values(lambda: [(records["index"], rows)], found.counts).first()[rows])

    def _reduce_slab(self, records: NDArray[Any]) -> None:
        request, job = self._request, self._job
        mapped = self._labelled or self._point_map is not None
        asked = request.replace(point_map=mapped, padded=self._padded)
        if request.hard:
            records = records.take(records["index"].argsort(kind="stable"))
            asked = asked.replace(max_voxels=(request.max_voxels or MAX_POINTS) - self.voxels)
        xyz, values = self._split(records["table"])
        reduced = reduce_points(job.backend, xyz, values, self.stream.lattice, asked, job.timer, self._dtype)
        reduced = with_long_sums_mended(self._long_sums, reduced, xyz, values, asked, job.backend)
        rows = reduced.point_to_voxel
        if self._labelled:
            self._vote(records["label"], rows, len(reduced.counts))
        if self._point_map:
            self._point_map.put_rows(records["index"], rows, self.voxels)
        self._emit(reduced)

    def _reduce_crowd(self, slab: Tape) -> None:
        """Reduce a single voxel that has more points than a slab may hold."""
        request, dealer = self._request, self._dealer
        taken = min(len(slab), request.max_points or MAX_POINTS)
        self.stream.drop(Dropped(max_points=len(slab) - taken))
        if self._padded:  # the budget has room for a padded row
            self._reduce_slab(slab.read(0, taken))
            return

        def column(name: str) -> Iterator[NDArray[Any]]:
            return (records[name] for records in slab.chunks(dealer.chunk_rows, taken))

        if self._labelled:
            ignore = request.ignore_label
            best, other = dealer.most_frequent(
                one if ignore is None else one[one != ignore] for one in column("label")
            )
            # Two votes for the winner and one for any rival give the outcome of the whole vote.
            few = np.concatenate(
                [slab.read(0, 0)["label"], *(one for one in (best, best, other) if one is not None)]
            )
            self._vote(few, np.zeros(len(few), np.int32), 1)
        if self._point_map:
            for index in column("index"):
                self._point_map.put(index, np.full(len(index), self.voxels))
        reduced = (
            self._summarize_crowd(slab, taken) if request.stats else self._carried(lambda: column("table"), 1)
        )
        assert reduced is not None
        self._emit(reduced)

    def _summarize_crowd(self, slab: Tape, taken: int) -> Reduced:
        dealer, counts = self._dealer, np.array([taken], np.int32)

        def field_at(place: int) -> Crowded:
            def chunks() -> Iterator[NDArray[Any]]:
                return (self._values(one["table"])[:, place] for one in slab.chunks(dealer.chunk_rows, taken))

            return Crowded(chunks, counts, dealer)

        features = summarize(plan_of(self._request.stats), field_at, counts, self._dtype)
        cell = self.stream.cells(self._xyz(slab.read(0, 1)["table"]))
        return Reduced(cell if self._request.order == "zyx" else cell[:, ::-1], features, counts, Dropped())

    def _vote(self, labels: NDArray[Any], rows: NDArray[Any], voxels: int) -> None:
        self._tapes["labels"].append(vote_labels(labels, rows, voxels, self._request))
        self._job.timer.lap("labels" + self._job.backend.host_mark)

    def _emit(self, reduced: Reduced) -> None:
        if self._request.packed and reduced.voxels is not None:
            reduced = reduced._replace(voxels=packed(reduced.voxels, reduced.counts))
        for name in ("coords", "features", "counts", "voxels"):
            if (array := getattr(reduced, name)) is not None:
                self._tapes[name].append(array)
        if self._dense:
            places = dense_places(reduced.coords, self.stream.lattice, self._request)
            for channel, values in enumerate(reduced.features.T):
                self._dense.put(places + channel * math.prod(self.stream.lattice.shape), values)
        self.stream.drop(reduced.dropped)
        self.voxels += len(reduced.counts)
        self.most_points = max(self.most_points, int(reduced.counts.max(initial=0)))
        self._job.timer.lap("spill")

    def write(self, output: str, overwrite: bool) -> Warnings:
        if is_export(output):
            rows = Rows(self.record, self.voxels, self._arrays(), self._parts, self._grouped)
            return export(rows, output, overwrite)
        write_result(
            output, _with_progress(self._arrays(), self.voxels, self._job.progress), self.record, overwrite
        )
        return ()

    def _row_tapes(self) -> dict[str, Tape]:
        return {name: tape for name, tape in self._tapes.items() if name in ROW_ARRAYS}

    def _parts(self, rows: int) -> Iterator[Voxels]:
        rows = min(rows, self._job.budget.slab_rows(_WRITTEN_VALUE * (len(self._names) + 7)))
        for start in range(0, self.voxels or 1, rows):
            arrays: dict[str, Any] = {
                name: tape.read(start, start + rows) for name, tape in self._row_tapes().items()
            }
            yield Voxels(record=self.record, **arrays)
            self._job.progress("writing", start + len(arrays["counts"]), self.voxels)

    def _grouped(self, keys_of: KeysOf) -> Iterator[Voxels]:
        tape = Tape(self._job.spill)
        for part in self._parts(self._dealer.chunk_rows):
            tape.append(as_records(key=keys_of(part), **part.arrays()))
        record_bytes = tape.read(0, 0).itemsize
        for slab in self._job.dealer(record_bytes, record_bytes + _SCRATCH).split(tape):
            records = slab.read()
            yield Voxels(records["coords"], records["features"], records["counts"], self.record)

    def facts(self) -> Report:
        return {
            **record_facts(self.record, self._job.inputs.outline, self.voxels, self.most_points),
            **meaning_facts(self._request),
        }

    def _arrays(self) -> dict[str, Pieces]:
        """The result's arrays by name, as pieces that can be iterated only once."""
        piece_bytes = self._job.budget.chunk_rows(16) * 8
        arrays = {name: tape.pieces(piece_bytes) for name, tape in self._tapes.items()}
        scattered = {"point_to_voxel": self._point_map, "dense": self._dense}
        return arrays | {name: array.pieces() for name, array in scattered.items() if array}

    def result(self) -> Voxels | None:
        """The result with only the arrays that a view needs, or None if even those do not fit in memory."""
        tapes = self._row_tapes()
        if self.voxels * sum(tape.read(0, 1).nbytes for tape in tapes.values()) > self._job.budget.room // 2:
            return None
        arrays: dict[str, Any] = {name: tape.read() for name, tape in tapes.items()}
        return Voxels(record=self.record, **arrays)


def _with_progress(arrays: dict[str, Pieces], voxels: int, progress: Progress) -> dict[str, Pieces]:
    """Wrap the arrays so that iterating over their pieces reports progress."""
    total, written = sum(math.prod(array.shape) for array in arrays.values()), 0

    def pieces(array: Pieces) -> Iterator[NDArray[Any]]:
        nonlocal written
        for piece in array.pieces:
            yield piece
            written += piece.size
            progress("writing", voxels * written // max(1, total), voxels)

    return {name: array._replace(pieces=pieces(array)) for name, array in arrays.items()}
