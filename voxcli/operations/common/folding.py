"""A short cut for maps: each posed scan is folded into voxels that persist, and then forgotten.

The points reach each voxel in the same order as when they are all in memory, so the bytes are the same.
Whatever the short cut cannot do raises `Unfoldable`, and the caller then starts again the long way.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.maps import CellIndex, Rows, Running
from voxcli.cloud import ORIGIN
from voxcli.grid import Bounds, Lattice, union
from voxcli.operations.base import Job
from voxcli.operations.common.flagged import count_flagged
from voxcli.operations.common.lattices import bounds_of, lattice_for, working_dtype
from voxcli.options import GROUPS, MAX_POINTS, OPTIONS
from voxcli.request import FIELDS, Request
from voxcli.sources.reading import alike, with_labels
from voxcli.steps import Chunk, Selection, apply_steps
from voxcli.support import machine
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped, Record

Columns = Sequence[NDArray[Any]]
Made = TypeVar("Made")

_ALWAYS_ALLOWED = {"dtype", "backend", "device", "threads"} | {
    option.name for group in ("Steps", "Recordings") for option in GROUPS[group] if option.name != "shuffle"
}
_SENSOR_REACH = 100  # only for a first guess at the precision
_ENDLESS = 2**31 - 1  # cells on each axis, while the map's extent is not known
# Where nearly every point has a voxel of its own, keeping the points takes less memory.
_MOST_BYTES_A_POINT, _SMALL_BYTES = 80, 256 << 20
_QUIET_SCANS = 500  # fewer take too short a time for progress to be shown


class Unfoldable(Exception):
    pass


class _WrongPrecision(Exception):
    """The map's bounds call for the other working precision than the one that was guessed."""


class Accumulator(Protocol):
    @property
    def nbytes(self) -> int: ...

    def add(self, columns: Columns, rows: Rows, voxels: int) -> None: ...


class Batch(NamedTuple):
    """What a scan adds to the map."""

    xyz: NDArray[Any]  # in the lattice's type
    additions: Sequence[tuple[Accumulator, Columns]]


class Ballots:
    """How often each value occurs in each voxel."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        if dtype.kind == "f" and dtype != np.float32:
            raise Unfoldable
        self._dtype, self._index, self._votes = dtype, CellIndex(), Running("float32", 0, "sum")

    @property
    def nbytes(self) -> int:
        return self._index.nbytes + self._votes.nbytes

    def add(self, columns: Columns, rows: Rows, voxels: int) -> None:
        values = columns[0].astype(self._dtype, copy=False)
        codes = values.view(np.int32) if values.dtype.kind == "f" else values.astype(np.int32)
        if values.itemsize > 4 and (codes != values).any():
            raise Unfoldable
        # A pair of a value and a voxel is numbered as a cell, such that neighbouring rows share a tile.
        cells = np.empty((len(rows), 3), np.int32)
        cells[:, 0], cells[:, 1], cells[:, 2] = codes, rows >> 2, rows & np.int32(-(2**31) + 3)
        self._votes.add((), self._index.rows_of(cells), len(self._index))

    def drain(self, places: Rows) -> tuple[NDArray[Any], Rows, NDArray[np.int32]]:
        """Each distinct pair's value, its voxel's place in `places`, and its number of votes."""
        cells, pairs = self._index.drain()
        codes, rows = np.ascontiguousarray(cells[:, 0]), places[cells[:, 1] << 2 | cells[:, 2]]
        values = codes.view(np.float32) if self._dtype.kind == "f" else codes.astype(self._dtype)
        return values, rows, self._votes.counts(pairs)


def require_foldable(job: Job, allowed: Collection[str]) -> None:
    """`allowed` names the operation's own options that may be set."""
    sample, request = job.sample, job.request
    others = FIELDS.keys() - _ALWAYS_ALLOWED - {*allowed}
    if any(getattr(request, name) != OPTIONS[name].default for name in others):
        raise Unfoldable
    if job.rng is not None or sample.is_window or not all(scan.pose for scan in sample.scans):
        raise Unfoldable


class FoldedMap:
    """The voxels of a sample's scans. `visit` makes a pass over the scans, and `finish` ends the last one."""

    def __init__(self, job: Job, dtype: str, as_field: bool = False) -> None:
        """`dtype` is the working precision. `as_field` is passed to `with_labels`."""
        self._job, self._as_field, self._index = job, as_field, CellIndex()
        self._room = machine.share_of_memory(job.settings.workers)
        self.first: Chunk = next(self._read())
        self.outline = self._outline_of(self.first)  # no points, but the fields and types of all
        grid = job.request.grid
        if grid.range is not None:
            self.lattice = lattice_for(self.outline.cloud, job.request, None)[0]
        else:
            start, shape = (-(_ENDLESS // 2),) * 3, (_ENDLESS,) * 3
            self.lattice = Lattice(dtype, grid.voxel_size, grid.origin or (0.0, 0.0, 0.0), start, shape)
        self.points, self.dropped = 0, Dropped()
        self.bounds: Bounds | None = None  # only of a fitted grid
        self.warnings: dict[str, None] = {}
        self.sensors = self.outline.cloud.sensors.for_all()  # as those of all the scans, once merged

    def _read(self) -> Iterator[Chunk]:
        sample, reading = self._job.sample, self._job.settings.reading
        scans = ((scan, [scan.read(reading)]) for scan in sample.placed())
        return with_labels(scans, sample.labels, self._as_field)

    def _outline_of(self, chunk: Chunk) -> Selection:
        return apply_steps([chunk.take(np.arange(0))], self._job.request)

    def _select(self, chunk: Chunk) -> Selection:
        """The steps may give every field in float64, or for features alone in the working precision."""
        dtype = "float64" if self._as_field else self.lattice.dtype
        return apply_steps([chunk], self._job.request, self._job.backend, dtype=dtype, rows=False)

    def visit(self, batch_of: Callable[[Selection], Batch]) -> None:
        """A second thread folds each scan in while the next is read."""
        job, before = self._job, (self.points, len(self._index))
        self.points, self.dropped = 0, Dropped()
        folding: Future[None] | None = None
        with ThreadPoolExecutor(1) as second_thread:
            for number, chunk in enumerate(self._read(), 1):
                job.timer.lap("read")
                chosen = self._select(chunk)
                self.points, self.dropped = self.points + chosen.points, self.dropped.plus(chosen.dropped)
                if not before[0]:
                    self._survey(chunk, chosen)
                batch = batch_of(chosen)
                job.timer.lap("prepare")
                cells = self._cells(batch.xyz)
                job.timer.lap("cells")
                if folding is not None:
                    folding.result()
                if not before[0]:
                    self._require_room(batch)
                if job.request.threads == 1:
                    self._fold(cells, batch)
                else:
                    folding = second_thread.submit(self._fold, cells, batch)
                job.timer.lap("reduce")
                if job.progress is not None and (scans := len(job.sample.scans)) > _QUIET_SCANS:
                    step = "averaging" if before[0] else "grouping"
                    job.progress(step, self.points, self.points * scans // number)
            if folding is not None:
                folding.result()
        job.timer.lap("reduce")
        if not len(self._index):  # the long way explains an empty result
            raise Unfoldable
        if before[0] and before != (self.points, len(self._index)):  # the files have changed meanwhile
            raise Unfoldable

    def _survey(self, chunk: Chunk, chosen: Selection) -> None:
        same_labels = getattr(chosen.labels, "dtype", None) is getattr(self.outline.labels, "dtype", None)
        if not (same_labels and alike([self.first.cloud, chunk.cloud])):  # they would have to be converted
            raise Unfoldable
        if self.points > MAX_POINTS or any(count_flagged(chosen.cloud).values()):
            raise Unfoldable
        self.warnings |= dict.fromkeys(chosen.cloud.warnings)
        if self.sensors is not ORIGIN:
            own = self._outline_of(chunk).cloud.sensors
            self.sensors = self.sensors if np.array_equal(own.positions, self.sensors.positions) else ORIGIN
        if self._job.request.grid.range is None:
            self.bounds = union(self.bounds, bounds_of(chosen.cloud, self._job.request, self._job.backend))

    def _cells(self, xyz: NDArray[Any]) -> NDArray[np.int32]:
        backend, grid = self._job.backend, self._job.request.grid
        cells = backend.dynamic_voxelize(xyz, self.lattice, UNTIMED)
        if cells.min(initial=0) < 0:
            lost = xyz.take(np.flatnonzero(cells[:, 0] < 0), 0)  # the backend tells the causes apart
            dropped = backend.voxelize(lost, lost[:, :0], self.lattice, Request(grid), UNTIMED).dropped
            if dropped.out_of_range and grid.range is None:
                raise Unfoldable
            self.dropped = self.dropped.plus(dropped)
        return cells

    def _fold(self, cells: NDArray[np.int32], batch: Batch) -> None:
        rows = self._index.rows_of(cells)
        for accumulator, columns in batch.additions:
            accumulator.add(columns, rows, len(self._index))

    def _require_room(self, batch: Batch) -> None:
        held = self._index.nbytes + sum(accumulator.nbytes for accumulator, _ in batch.additions)
        if held > max(_SMALL_BYTES, _MOST_BYTES_A_POINT * self.points):
            raise Unfoldable
        if self._room is not None and 3 * held > self._room:  # the result needs room too
            raise Unfoldable

    def require_precision(self, lattice: Lattice) -> None:
        """The result's `lattice` must have the precision in which the scans were folded."""
        if lattice.dtype != self.lattice.dtype:
            raise _WrongPrecision
        if self.bounds is not None and lattice.dtype == "float32":
            # The bounds may be those of rounded points, so the true ones can be a little wider.
            low, high = np.nextafter(
                np.array(self.bounds, np.float32), np.array([[-np.inf], [np.inf]], np.float32)
            ).tolist()
            if working_dtype(self._job.request, True, (tuple(low), tuple(high)))[0] != "float32":
                raise Unfoldable

    def finish(self, lattice: Lattice) -> tuple[NDArray[np.int32], Rows]:
        """The z, y, x cells on the result's `lattice`, in ascending order, and the row of each."""
        cells, rows = self._index.drain()
        for column, own, final in zip(cells.T[::-1], self.lattice.offset, lattice.offset, strict=True):
            column += own - final
        self._job.timer.lap("group")
        return cells, rows

    def record(self, request: Request, lattice: Lattice, fields: tuple[str, ...]) -> Record:
        return Record(request, lattice, fields, self.points, self.dropped)


def places_of(rows: Rows) -> Rows:
    """From the row at each place in the result, to the place of each row."""
    places = np.empty_like(rows)
    places[rows] = np.arange(len(rows), dtype=np.int32)
    return places


def try_folding(job: Job, allowed: Collection[str], make: Callable[[Job, str], Made]) -> Made | None:
    """What `make` gives in the right working precision, or None if the map has to be made the long way."""
    with contextlib.suppress(Unfoldable):
        require_foldable(job, allowed)
        sensors = np.array([scan.pose for scan in job.sample.scans]).reshape(-1, 3, 4)[:, :, 3]
        bounds = tuple(sensors.min(0) - _SENSOR_REACH), tuple(sensors.max(0) + _SENSOR_REACH)
        guess = working_dtype(job.request, True, bounds)[0]
        for dtype in (guess, "float64" if guess == "float32" else "float32"):
            with contextlib.suppress(_WrongPrecision):
                return make(job, dtype)
    return None
