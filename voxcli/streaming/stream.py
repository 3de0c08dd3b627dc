"""The passes over the input that voxelizing and downsampling share."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.backends import Backend
from voxcli.cloud import XYZ, Cloud
from voxcli.engine.prepare import lattice_for, select, working_dtype
from voxcli.engine.voting import labels_of
from voxcli.errors import DataError
from voxcli.grid import Bounds
from voxcli.io.georeference import degree_warnings, sample_stride
from voxcli.io.labels import check_label_count, is_label_file, read_label_range
from voxcli.request import MAX_POINTS, Request
from voxcli.streaming.budget import Budget
from voxcli.streaming.inputs import Inputs
from voxcli.streaming.slabs import SAMPLE, Dealer, Keyed, keys_of
from voxcli.streaming.tape import Spill, Tape
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped, Record


class Job(NamedTuple):
    """What a streamed run works with."""

    inputs: Inputs
    expected_points: int
    budget: Budget
    spill: Spill
    backend: Backend
    timer: Timer
    progress: Callable[[str, int, int], None]  # the step, and how many of how many points it has done

    def dealer(self, record_bytes: int, scratch_bytes: int) -> Dealer:
        """For records that each need `scratch_bytes` more while their slab is worked on."""
        capacity = self.budget.slab_rows(record_bytes + scratch_bytes)
        return Dealer(self.spill, capacity, self.budget.chunk_rows(3 * record_bytes + 128))

    def counted(self, step: str, slabs: Iterable[Tape], total: int) -> Iterator[Tape]:
        done = 0
        for slab in slabs:
            self.timer.lap("spill")
            yield slab
            done += len(slab)
            self.progress(step, done, total)


class Chunk(NamedTuple):
    """The points that pass `--where`, scaled."""

    cloud: Cloud
    rows: NDArray[np.int32]  # each one's in the input
    labels: NDArray[Any] | None


class Stream:
    """Making one is the first pass, which counts the points and fixes the precision and the grid.

    With `as_field`, a label file's labels become the field `label`, and chunks have no labels apart.
    """

    def __init__(self, job: Job, request: Request, labels: str | None, as_field: bool = False) -> None:
        self.job, self.request, self._labels, self._as_field = job, request, labels, as_field
        self.label_file = labels if labels and is_label_file(labels, job.inputs.outline.names) else None
        self.outline = self._choose(job.inputs.outline, 0)
        self.points = self.chosen = 0
        self.bounds: Bounds | None = None  # of the chosen points
        self.all_bounds: Bounds | None = None  # kept only while no point is chosen
        self._brightest: dict[str, Any] = {}
        self._probes: list[NDArray[Any]] = []
        self.dropped = np.array(Dropped())
        self._sample = self._survey()
        dtype, coarse = working_dtype(request, self.outline.cloud.precise, self.bounds)
        self.lattice, rounded = lattice_for(self.outline.cloud, request, dtype, self.bounds)
        self.warnings = coarse + rounded

    def _choose(self, cloud: Cloud, start: int) -> Chunk:
        labels: Any = self._labels
        if self.label_file:
            # A file that is too short is refused once the points have been counted.
            labels = np.resize(read_label_range(self.label_file, start, start + len(cloud))[0], len(cloud))
            cloud = cloud.with_fields({"label": labels}) if self._as_field else cloud
        labels = None if labels is None or self._as_field else labels_of(cloud, labels)
        chosen, rows = select(cloud, self.request)
        if rows is None:
            return Chunk(chosen, np.arange(start, start + len(cloud), dtype=np.int32), labels)
        return Chunk(chosen, (rows + start).astype(np.int32), None if labels is None else labels[rows])

    def _survey(self) -> NDArray[np.float64]:
        """Returns the coordinates of an even sample of the chosen points."""
        job, sample, stride = self.job, np.empty((0, 3)), 1
        for cloud in job.inputs.chunks():
            if self.points + len(cloud) > MAX_POINTS:
                raise DataError(f"{cloud.source}: has more than the limit of {MAX_POINTS:,} points; split it")
            chosen = self._choose(cloud, self.points).cloud
            self.bounds = _union(self.bounds, self._bounds(chosen))
            if not self.chosen and not len(chosen):
                self.all_bounds = _union(self.all_bounds, self._bounds(cloud))
            for name in cloud.names:
                if name.casefold().endswith("intensity"):
                    self._brightest[name] = np.fmax.reduce(cloud[name], initial=self._brightest.get(name, 0))
            taken = chosen.take(np.arange(-self.chosen % stride, len(chosen), stride))
            sample = np.concatenate([sample, taken.table(XYZ, np.float64)])
            while len(sample) > 2 * SAMPLE:
                sample, stride = sample[::2].copy(), 2 * stride
            self.points += len(cloud)
            self.chosen += len(chosen)
            job.progress("measuring", self.points, max(self.points + 1, job.expected_points))
        job.progress("measuring", self.points, self.points)
        if self.label_file:
            check_label_count(self.label_file, read_label_range(self.label_file, 0, 0)[1], self.points)
        job.timer.lap("read")
        return sample

    def _bounds(self, cloud: Cloud) -> Bounds | None:
        if cloud.precise or not len(cloud):
            return cloud.bounds()
        return self.job.backend.bounds(cloud.table(XYZ, np.float32), self.request.threads)

    def chunks(self) -> Iterator[Chunk]:
        """Another pass, which starts the count of dropped points anew."""
        start, stride = 0, sample_stride(self.points)
        self._probes, self.dropped = [], np.array(Dropped(where=self.points - self.chosen))
        for cloud in self.job.inputs.chunks():
            if len(rows := np.arange(-start % stride, len(cloud), stride)):
                self._probes.append(cloud.take(rows).table(XYZ, np.float64))
            chunk = self._choose(cloud, start)
            self.job.timer.lap("read")
            yield chunk
            self.job.timer.lap("spill")
            start += len(cloud)
            self.job.progress("grouping", start, self.points)

    def _cells(self, xyz: NDArray[Any]) -> NDArray[Any]:
        return self.job.backend.dynamic_voxelize(xyz, self.lattice, Timer())

    def deal(
        self,
        dealer: Dealer,
        pack: Callable[[Chunk], NDArray[Any]],
        coordinates: Callable[[NDArray[Any]], NDArray[Any]],
    ) -> Iterator[Tape]:
        """The slabs of the points in the grid, as the records that `pack` makes of them.

        Working a key out again from a record's `coordinates` is cheaper than spilling it.
        """
        shape = self.lattice.shape

        def keyed() -> Iterator[Keyed]:
            for records in map(pack, self.chunks()):
                xyz = coordinates(records)
                cells = self._cells(xyz)
                keys = keys_of(cells, shape)
                if (outside := cells[:, 0] < 0).any():
                    lost = xyz[outside]  # the backend tells the causes apart
                    plain = Request(self.request.grid, threads=self.request.threads)
                    self.dropped += self.job.backend.voxelize(
                        lost, lost[:, :0], self.lattice, plain, Timer()
                    ).dropped
                    inside = np.flatnonzero(~outside)
                    records, keys = records.take(inside), keys[inside]
                yield records, keys

        with np.errstate(over="ignore"):
            cells = self._cells(self._sample.astype(self.lattice.dtype))
        sample = keys_of(cells[cells[:, 0] >= 0], shape)
        dealer = dealer._replace(keys=lambda records: keys_of(self._cells(coordinates(records)), shape))
        return dealer.deal(keyed(), sample, self.chosen * len(sample) // max(1, len(cells)))

    @property
    def kept(self) -> int:
        return self.points - int(self.dropped.sum())

    def record(self, fields: tuple[str, ...]) -> Record:
        return Record(self.request, self.lattice, fields, self.points, Dropped(*self.dropped.tolist()))

    def brightest(self) -> Cloud:
        """The highest value of each intensity field, which stands for the cloud in the settings' checks."""
        fields = {name: np.array([value]) for name, value in self._brightest.items()}
        return dataclasses.replace(self.job.inputs.outline, fields=fields)

    def degree_warnings(self) -> list[str]:
        probes = np.concatenate([np.empty((0, 3)), *self._probes])
        sample = dataclasses.replace(self.job.inputs.outline, fields=dict(zip(XYZ, probes.T, strict=True)))
        return degree_warnings(sample, self.lattice.size, sampled=True)


def _union(one: Bounds | None, other: Bounds | None) -> Bounds | None:
    if other is None:
        return one
    corners = np.array([*other, *(one or ())]) + 0.0  # one kind of zero
    return tuple(corners.min(axis=0).tolist()), tuple(corners.max(axis=0).tolist())
