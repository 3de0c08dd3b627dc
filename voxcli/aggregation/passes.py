"""The passes over points that come in chunks. The first finds the bounds, precision and lattice."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation.points import Points
from voxcli.aggregation.task import Aggregated, Aggregation, Column, Task, record_of
from voxcli.cells.lattices import bounds_of, check_size, fitting, is_undecided, working_dtype
from voxcli.cloud import UNKNOWN_SENSOR, XYZ, Cloud
from voxcli.errors import DataError
from voxcli.grid import Bounds, Lattice, union
from voxcli.job import Job
from voxcli.request import Request
from voxcli.sources.reading import are_apart, with_labels
from voxcli.sources.scans import Scan
from voxcli.steps.applying import apply_steps
from voxcli.steps.base import Chunk, Selection
from voxcli.streaming.chunked_scans import NO_ROWS, ChunkedScans
from voxcli.streaming.partitioning import SAMPLED_KEYS
from voxcli.support.arrays import take
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped
from voxcli.warning import VoxcliWarning

if TYPE_CHECKING:
    from voxcli.streaming.scattered import Scattered
    from voxcli.streaming.storage import Storage

_SENSOR_REACH = 100  # only for a first guess at the precision
_FEW = 256
_QUIET_SCANS = 500  # fewer take too short a time for progress to be shown


class Passes:
    """A job's points with the steps applied, and what the first pass has found out about them."""

    def __init__(
        self, job: Job, task: Task, scans: ChunkedScans, storage: Storage | None = None, expected: int = 0
    ) -> None:
        """`expected` is an estimate of the number of points. This reads the first chunk."""
        self.task, self.storage, self.expected = task, storage, expected
        self._job, self._scans = job, scans
        chunks = self._chunks()
        first = next(chunks)
        self._unread = _resumed(first, chunks)
        self._first = [first]  # for the guess, and emptied once the pass begins
        self._first_pass: Iterator[Selection] | None = None
        self._blanks = {_label_type(first): first.take(NO_ROWS)}  # one for each type of labels
        self.schema = apply_steps(list(self._blanks.values()), task.request)
        self._some_points = self.schema.cloud
        self._highest = dict.fromkeys(job.settings.fields_of_unit_intensity(first.cloud), 0.0)
        self._notices = dict.fromkeys(() if scans.joint is None else scans.joint.notices)
        self._sensors = self.schema.cloud.sensors.for_all()
        self._bounds: dict[str, Bounds | None] = collections.defaultdict(lambda: None)  # by `Request.dtype`
        self._is_rounded = False  # the bounds are those of points that the steps rounded to float32
        self.points, self.dropped = 0, Dropped()
        self.sample, self._stride = np.empty((0, 3)), 1  # evenly spaced points, for dividing them into slabs

    def _chunks(self) -> Iterator[Chunk]:
        def noting(scans: Iterator[tuple[Scan, Iterator[Cloud]]]) -> Iterator[tuple[Scan, Iterator[Cloud]]]:
            for self._scan_number, scan in enumerate(scans):
                yield scan

        return with_labels(noting(self._scans.read()), self._job.sample.labels, self.task.keeps_fields)

    def _selected(self, chunk: Chunk, dtype: str, rows: bool = False) -> Selection:
        dtype = "float64" if self.task.keeps_fields else dtype
        return apply_steps([chunk], self.task.request, self.task.backend, dtype=dtype, rows=rows)

    def _progress(self, step: str, done: int, total: int) -> None:
        if self.storage is not None:
            self.storage.progress(step, done, total)
        elif self._job.progress is not None and (scans := len(self._scans.scans)) > _QUIET_SCANS:
            self._job.progress(step, done, done * scans // (self._scan_number + 1))

    def guess(self) -> Aggregation | None:
        """From the first chunk and the poses. Its precision and a fitted grid's extent may be wrong."""
        task, first = self.task, self._selected(self._first[0], "float64")
        task.inspect(first)
        poses = [scan.pose for scan in self._scans.scans if scan.pose and not self._job.sample.is_window]

        def bounds(request: Request) -> Bounds | None:
            own = bounds_of(first.cloud, request, task.backend)
            if not poses or request.coordinates != "cartesian":
                return own
            sensors = np.array(poses).reshape(-1, 3, 4)[:, :, 3]
            return union(own, (tuple(sensors.min(0) - _SENSOR_REACH), tuple(sensors.max(0) + _SENSOR_REACH)))

        try:
            lattice, _ = task.lattice(
                self.schema.cloud, *fitting(task.request, self.schema.cloud.precise, bounds)
            )
            return task.aggregation(self.schema, lattice, self.storage is not None)
        except DataError:  # which only the true bounds can confirm
            return None

    def expected_voxels(self, guess: Aggregation) -> float:
        """A rough figure, from those of the first chunk."""
        points, lattice = guess.points(self._selected(self._first[0], "float64", True)), guess.lattice
        found = self.task.backend.group(guess.places(points), lattice, Request(point_map=True), UNTIMED)
        earlier, later = np.array_split(found.point_to_voxel[found.point_to_voxel >= 0], 2)
        is_early = np.bincount(earlier, minlength=len(found.counts)) > 0
        in_proportion = len(found.counts) * self.expected / max(1, len(self._first[0].cloud))
        # In shuffled points, the later half finds the earlier one's voxels again as often as that found its
        # own. The share that it finds is then the share of all voxels that the earlier half has.
        found_again = np.count_nonzero(is_early[later])
        if found_again < max(1, len(later) - is_early.sum()):
            return in_proportion
        return min(in_proportion, is_early.sum() * len(later) / found_again)

    def first_pass(self, guess: Aggregation) -> Iterator[Points]:
        """The points as a guess at the aggregation takes them. `finish` reads any that are left."""
        request = self.task.request
        needs_exact_bounds = request.coordinates != "cartesian" or request.grid.resolution is not None
        dtype = "float64" if needs_exact_bounds else guess.lattice.dtype
        self._first_pass = self._measure(dtype, guess.needs_input_rows)
        return (guess.points(chosen, self.points - chosen.points) for chosen in self._first_pass)

    def _measure(self, dtype: str, rows: bool = False) -> Iterator[Selection]:
        task, kept, request = self.task, 0, self.task.request
        self._first.clear()
        self._is_rounded = dtype == "float32" and self.schema.cloud.is_moved and not task.keeps_fields
        # Whether radii and angles are float32 depends on their bounds, which in turn depend on that.
        precisions = [request, request.replace(dtype="float32")][: 1 + is_undecided(request, True)]
        for chunk in self._unread:
            self._job.timer.lap("read")
            check_size(chunk.cloud.source, self.points + len(chunk.cloud))
            chosen = self._selected(chunk, dtype, rows)
            self._note(chunk, chosen)
            for asked in precisions if request.grid.range is None else ():
                own = bounds_of(chosen.cloud, asked, task.backend)
                self._bounds[asked.dtype] = union(self._bounds[asked.dtype], own)
            if self.storage is not None:
                self._add_to_sample(chosen.cloud, kept)
            kept += len(chosen.cloud)
            self.points += len(chunk.cloud)
            self._progress("measuring", self.points, max(self.points + 1, self.expected))
            yield chosen
        self._progress("measuring", self.points, self.points)

    def _note(self, chunk: Chunk, chosen: Selection) -> None:
        self.task.inspect(chosen)
        if not len(self._some_points):
            self._some_points = chosen.cloud.every(len(chosen.cloud) // _FEW + 1)
        self.dropped = self.dropped.plus(chosen.dropped)
        self._notices.update(dict.fromkeys(chosen.cloud.notices))
        if _label_type(chunk) not in self._blanks:
            self._blanks[_label_type(chunk)] = chunk.take(NO_ROWS)
            self.schema = apply_steps(list(self._blanks.values()), self.task.request)
        if self.task.keeps_fields and self._sensors is not UNKNOWN_SENSOR:
            own = apply_steps([chunk.take(NO_ROWS)], self.task.request).cloud.sensors
            self._sensors = self._sensors.for_both(own)
        if self._highest and not (self._scan_number and are_apart(self._scans.scans)):
            for name, most in self._highest.items():
                self._highest[name] = np.fmax.reduce(chunk.cloud[name], initial=most)

    def _add_to_sample(self, cloud: Cloud, before: int) -> None:
        some = cloud.take(np.arange(-before % self._stride, len(cloud), self._stride))
        self.sample = np.concatenate([self.sample, some.table(XYZ, np.float64)])
        while len(self.sample) > 2 * SAMPLED_KEYS:
            self.sample, self._stride = self.sample[::2].copy(), 2 * self._stride

    @property
    def has_several_scans(self) -> bool:
        return len(self._scans.scans) > 1

    @property
    def has_one_label_type(self) -> bool:
        return len(self._blanks) == 1

    def finish(self) -> Aggregation:
        """Ends the first pass, and works the task out for all the points."""
        collections.deque(self._first_pass or self._measure("float64"), maxlen=0)
        task, request = self.task, self.task.request
        if self._is_rounded and (rounded := self._bounds[request.dtype]) is not None:
            wider = np.nextafter(
                np.array(rounded, np.float32), np.array([[-np.inf], [np.inf]], np.float32)
            ).tolist()
            if working_dtype(request, True, (tuple(wider[0]), tuple(wider[1]))) != ("float32", ()):
                self._bounds[request.dtype] = self._exact_bounds()
        # As in memory, the steps' own warning about a reference system comes after the readers'.
        notices = tuple(sorted(self._notices, key=_is_from_the_last_step))
        cloud = dataclasses.replace(self.schema.cloud, notices=notices, sensors=self._sensors)
        self.schema, self._is_rounded = self.schema._replace(cloud=cloud), False
        fit = fitting(request, cloud.precise, lambda asked: self._bounds[asked.dtype])
        lattice, self._warnings = task.lattice(cloud, *fit)
        return task.aggregation(self.schema, lattice, self.storage is not None)

    def _exact_bounds(self) -> Bounds | None:
        bounds = None
        for chunk in self._chunks():
            own = bounds_of(self._selected(chunk, "float64").cloud, self.task.request, self.task.backend)
            bounds = union(bounds, own)
        return bounds

    def again(self, aggregation: Aggregation, step: str) -> Iterator[Points]:
        """Another pass, whose progress is shown as `step`."""
        return (prepare() for prepare in self.again_unprepared(aggregation, step))

    def again_unprepared(self, aggregation: Aggregation, step: str) -> Iterator[Callable[[], Points]]:
        """The same, with a function for each chunk that runs its steps. Any thread may call that."""

        def prepare(chunk: Chunk, start: int) -> Points:
            if chunk.options and not self.dropped.missed_returns:  # which spares a search for them
                chunk = chunk._replace(options={**chunk.options, "missed_returns": None})
            chosen = self._selected(chunk, aggregation.lattice.dtype, aggregation.needs_input_rows)
            return aggregation.points(chosen, start)

        start = 0
        for chunk in self._chunks():
            self._job.timer.lap("read")
            yield functools.partial(prepare, chunk, start)
            start += len(chunk.cloud)
            self._progress(step, start, self.points)

    def cells(self, xyz: NDArray[Any], lattice: Lattice) -> tuple[NDArray[np.int32], Dropped]:
        """The z, y, x cells, which are -1 outside the lattice, and how many are outside for each cause."""
        cells = self.task.backend.dynamic_voxelize(xyz, lattice, UNTIMED)
        if cells.min(initial=0) >= 0:
            return cells, Dropped()
        outside, plain = (
            take(xyz, np.flatnonzero(cells[:, 0] < 0)),
            Request(threads=self.task.request.threads),
        )
        return cells, self.task.backend.group(outside, lattice, plain, UNTIMED).dropped

    def result(
        self,
        aggregation: Aggregation,
        columns: dict[str, Column],
        voxels: int,
        most_points: int,
        dropped: Dropped,
        point_map: Scattered | None = None,
    ) -> Aggregated:
        """`dropped` are the points that the steps kept, and that still reached no voxel."""
        record = record_of(
            self.task, aggregation, self.points, self.dropped.plus(dropped), self._exact_bounds
        )
        first = next(iter(self._blanks.values())).cloud
        fields = {name: np.array([self._highest.get(name, 0.0)]) for name in first.names}
        source = dataclasses.replace(first, fields=fields, sensors=UNKNOWN_SENSOR)
        return Aggregated(
            self.task,
            aggregation,
            columns,
            record,
            voxels=voxels,
            most_points=lambda: most_points,
            schema=self.schema.cloud,
            some_points=self._some_points,
            source=source,
            warnings=self._warnings,
            point_map=point_map,
            storage=self.storage,
        )


def _resumed(first: Chunk, others: Iterator[Chunk]) -> Iterator[Chunk]:
    yield first
    del first
    yield from others


def _label_type(chunk: Chunk) -> Any:
    labels = chunk.labels if chunk.label_field is None else chunk.cloud[chunk.label_field]
    return None if labels is None else labels.dtype.str


def _is_from_the_last_step(warning: VoxcliWarning) -> bool:
    return warning.code == "no-crs"
