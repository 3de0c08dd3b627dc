"""The passes over the input that voxelizing and downsampling share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Bounds, Lattice, union
from voxcli.operations.common.lattices import bounds_of, check_size, fitting, is_undecided
from voxcli.operations.common.records import explain_if_empty
from voxcli.request import Request
from voxcli.sources.reading import with_labels
from voxcli.steps import Selection, apply_steps
from voxcli.streaming.job import StreamingJob
from voxcli.streaming.slabs import SAMPLE, Dealer, Keyed, keys_of
from voxcli.streaming.tape import Tape
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped, Record
from voxcli.warning import VoxcliWarning, Warnings

# Is shown each chunk as it was read, and the points that the steps keep of it.
Inspect = Callable[[Cloud, Cloud], None]


class Stream:
    """Points read in chunks, with the steps applied.

    `survey` makes the first pass, which counts the points and fixes the precision and the grid.
    `labels` and `as_field` are passed to `with_labels`.
    """

    def __init__(
        self, job: StreamingJob, request: Request, labels: str | None, as_field: bool = False
    ) -> None:
        self.job, self.request, self._labels, self._as_field = job, request, labels, as_field
        blank = next(with_labels([(job.inputs.scans[0], [job.inputs.outline])], labels, as_field))
        self.label_field = blank.label_field
        self.outline = apply_steps([blank], request)._replace(rows=np.empty(0, np.int32))
        self.points = self.chosen = 0
        self.sensors = self.outline.cloud.sensors.for_all()  # of all the points; only for `as_field`
        self.bounds: Bounds | None = None  # of the points that the steps keep
        self._single_bounds: Bounds | None = None  # the same in float32, where they would differ
        self.notices: dict[VoxcliWarning, None] = {}  # of the readers and the steps

    def survey(
        self,
        lattice_of: Callable[[Cloud, Request, Bounds | None], tuple[Lattice, Warnings]],
        inspect: Inspect | None = None,
    ) -> None:
        request, self._sample = self.request, self._measure(inspect)
        fit = fitting(
            request,
            self.outline.cloud.precise,
            lambda asked: self.bounds if asked.dtype == request.dtype else self._single_bounds,
        )
        self.lattice, self.warnings = lattice_of(self.outline.cloud, *fit)

    def _read(self, dtype: str) -> Iterator[tuple[Cloud, Selection]]:
        """Yield each chunk before and after the steps. Each pass resets the count of dropped points."""
        self.dropped = Dropped()
        for chunk in with_labels(self.job.inputs.read(), self._labels, self._as_field):
            chosen = apply_steps(
                [chunk], self.request, self.job.backend, dtype=None if self._as_field else dtype
            )
            self.drop(chosen.dropped)
            yield chunk.cloud, chosen

    def drop(self, more: Dropped) -> None:
        self.dropped = self.dropped.plus(more)

    def _measure(self, inspect: Inspect | None) -> NDArray[np.float64]:
        """Make the first pass, and return the coordinates of an evenly spaced sample of the kept points."""
        job, sample, stride = self.job, np.empty((0, 3)), 1
        for cloud, (chosen, *_) in self._read("float64"):
            check_size(cloud.source, self.points + len(cloud))
            self.bounds = union(self.bounds, bounds_of(chosen, self.request, job.backend))
            if is_undecided(self.request, self.outline.cloud.precise):
                single = bounds_of(chosen, self.request.replace(dtype="float32"), job.backend)
                self._single_bounds = union(self._single_bounds, single)
            self.sensors = self.sensors.for_both(chosen.sensors)
            self.notices.update(dict.fromkeys(chosen.notices))
            if inspect is not None:
                inspect(cloud, chosen)
            taken = chosen.take(np.arange(-self.chosen % stride, len(chosen), stride))
            sample = np.concatenate([sample, taken.table(XYZ, np.float64)])
            while len(sample) > 2 * SAMPLE:
                sample, stride = sample[::2].copy(), 2 * stride
            self.points += len(cloud)
            self.chosen += len(chosen)
            job.progress("measuring", self.points, max(self.points + 1, job.expected_points))
        job.progress("measuring", self.points, self.points)
        job.timer.lap("read")
        return sample

    def chunks(self) -> Iterator[Selection]:
        """Yield the points that the steps keep. Their `rows` are int32 indices into the whole input."""
        start = 0
        for cloud, chosen in self._read(self.lattice.dtype):
            rows = np.arange(len(cloud), dtype=np.int32) if chosen.rows is None else chosen.rows
            self.job.timer.lap("read")
            yield chosen._replace(rows=np.add(rows, start, dtype=np.int32))
            self.job.timer.lap("spill")
            start += len(cloud)
            self.job.progress("grouping", start, self.points)

    def cells(self, xyz: NDArray[Any]) -> NDArray[Any]:
        return self.job.backend.dynamic_voxelize(xyz, self.lattice, UNTIMED)

    def deal(
        self,
        dealer: Dealer,
        pack: Callable[[Selection], NDArray[Any]],
        coordinates: Callable[[NDArray[Any]], NDArray[Any]],
    ) -> Iterator[Tape]:
        """Partition the points inside the grid into slabs, as the records that `pack` makes.

        Voxel keys are recomputed from a record's `coordinates`, which is cheaper than writing them to disk.
        """
        shape = self.lattice.shape

        def keyed() -> Iterator[Keyed]:
            for records in map(pack, self.chunks()):
                xyz = coordinates(records)
                cells = self.cells(xyz)
                keys = keys_of(cells, shape)
                if (outside := cells[:, 0] < 0).any():
                    lost = xyz[outside]  # the backend tells the causes apart
                    plain = Request(self.request.grid, threads=self.request.threads)
                    self.drop(
                        self.job.backend.voxelize(lost, lost[:, :0], self.lattice, plain, UNTIMED).dropped
                    )
                    inside = np.flatnonzero(~outside)
                    records, keys = records.take(inside), keys[inside]
                yield records, keys

        with np.errstate(over="ignore"):
            cells = self.cells(self._sample.astype(self.lattice.dtype))
        sample = keys_of(cells[cells[:, 0] >= 0], shape)
        dealer = dealer._replace(keys=lambda records: keys_of(self.cells(coordinates(records)), shape))
        return dealer.deal(keyed(), sample, self.chosen * len(sample) // max(1, len(cells)))

    @property
    def kept(self) -> int:
        return self.points - sum(self.dropped)

    def finish(self, fields: tuple[str, ...]) -> tuple[Record, Warnings]:
        """The result's `Record`, and a warning if the result is empty."""
        record = Record(self.request, self.lattice, fields, self.points, self.dropped)
        return explain_if_empty(record, lambda: self.bounds)
