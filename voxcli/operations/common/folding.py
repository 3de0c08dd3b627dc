"""A short cut for maps: each posed scan is folded into voxels that persist, and then forgotten.

The points reach each voxel in the same order as when they are all in memory, so the bytes are the same.
Whatever the short cut cannot do raises `Unfoldable`, and the caller then starts again the long way.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from voxcli.backends.maps import CellIndex, Rows
from voxcli.cloud import UNKNOWN_SENSOR, Cloud
from voxcli.grid import Bounds, Lattice, union
from voxcli.operations.base import Job
from voxcli.operations.common.lattices import bounds_of, working_dtype
from voxcli.options import GROUPS, MAX_POINTS, OPTIONS
from voxcli.request import FIELDS, Request
from voxcli.sources.reading import alike, with_labels
from voxcli.sources.unchanged import Unchanged
from voxcli.steps import Chunk, Selection, apply_steps
from voxcli.support import machine
from voxcli.support.arrays import take
from voxcli.support.meanings import invalid_flags
from voxcli.support.timing import UNTIMED
from voxcli.voxels import Dropped, Record
from voxcli.warning import VoxcliWarning, Warnings

Made = TypeVar("Made")

_ALWAYS_ALLOWED = {"dtype", "backend", "device", "threads"} | {
    option.name for group in ("Steps", "Recordings") for option in GROUPS[group] if option.name != "shuffle"
}
_SENSOR_REACH = 100  # only for a first guess at the precision
_ENDLESS = 2**31 - 1  # cells on each axis, while the map's extent is not known
# Where nearly every point has a voxel of its own, keeping the points takes less memory.
_MOST_BYTES_A_POINT, _SMALL_BYTES = 80, 128 << 20
_SLICE_POINTS = 1 << 14
_SCANS_AHEAD = 2
_QUIET_SCANS = 500  # fewer take too short a time for progress to be shown


class Unfoldable(Exception):
    pass


class _WrongPrecision(Exception):
    """The map's bounds call for the other working precision than the one that was guessed."""


class Accumulator(Protocol):
    @property
    def nbytes(self) -> int: ...

    def add(self, values: NDArray[Any], rows: Rows, voxels: int, /) -> None: ...


class Share(NamedTuple):
    """What a scan adds to the map."""

    xyz: Callable[[], NDArray[Any]]  # gives the coordinates, in the lattice's type
    additions: Sequence[tuple[Accumulator, NDArray[Any]]]


def require_foldable(job: Job, allowed: Collection[str]) -> None:
    """`allowed` names the operation's own options that may be set."""
    sample, request = job.sample, job.request
    others = FIELDS.keys() - _ALWAYS_ALLOWED - {*allowed}
    if any(getattr(request, name) != OPTIONS[name].default for name in others):
        raise Unfoldable
    if request.grid.has_columns and request.grid.range is None:  # their height follows from all the scans
        raise Unfoldable
    if job.rng is not None or sample.is_window or not all(scan.pose for scan in sample.scans):
        raise Unfoldable


class FoldedMap:
    """The voxels of a sample's scans. `visit` finds them, `finish` sorts them, and `revisit` may follow."""

    def __init__(
        self,
        job: Job,
        dtype: str,
        lattice_of: Callable[[Cloud, Request, None], tuple[Lattice, Warnings]],
        as_field: bool = False,
    ) -> None:
        """`dtype` is the working precision. `as_field` is passed to `with_labels`."""
        self._job, self._as_field, self._index = job, as_field, CellIndex()
        self._reading, self._room = job.settings.reading, machine.share_of_memory(job.settings.workers)
        self._unchanged = Unchanged(job.sample.scans, self._reading)
        self.first: Chunk = next(self._read())
        self.outline = self._outline_of(self.first)  # no points, but the fields and types of all
        grid = job.request.grid
        if grid.range is not None:
            self.lattice = lattice_of(self.outline.cloud, job.request, None)[0]
        else:
            start, shape = (-(_ENDLESS // 2),) * 3, (_ENDLESS,) * 3
            self.lattice = Lattice(dtype, grid.voxel_size, grid.origin or (0.0, 0.0, 0.0), start, shape)
        self.points, self.dropped = 0, Dropped()
        self.voxels = 0
        # For the second pass: the rows of the first scans' points, and how many voxels there were by then.
        self._known: collections.deque[tuple[Rows, int]] = collections.deque()
        self._known_bytes = 0
        self.bounds: Bounds | None = None  # only of a fitted grid
        self.warnings: dict[VoxcliWarning, None] = {}
        self.sensors = self.outline.cloud.sensors.for_all()  # as those of all the scans, once merged

    def _read(self) -> Iterator[Chunk]:
        sample = self._job.sample
        scans = ((scan, [scan.read(self._reading)]) for scan in sample.placed())
        return with_labels(scans, sample.labels, self._as_field)

    def _outline_of(self, chunk: Chunk) -> Selection:
        return apply_steps([chunk.take(np.arange(0))], self._job.request)

    def _select(self, chunk: Chunk) -> Selection:
        """The steps may give every field in float64, or for features alone in the working precision."""
        dtype = "float64" if self._as_field else self.lattice.dtype
        return apply_steps([chunk], self._job.request, self._job.backend, dtype=dtype, rows=False)

    def visit(self, share_of: Callable[[Selection], Share], later_bytes: int = 0) -> None:
        """`later_bytes` is what each voxel will take on top in `revisit`, and 0 if that will not follow."""

        def fold(cells: NDArray[np.int32], share: Share, number: int, points: int) -> None:
            rows = np.empty(len(cells), np.int32)
            # In slices, since stray points take far more memory than others, and that must show in time.
            for start in range(0, len(cells), _SLICE_POINTS):
                self._require_room(share, points, later_bytes * len(self._index))
                part = slice(start, start + _SLICE_POINTS)
                rows[part] = self._index.rows_of(cells[part])
                _add(share, rows[part], len(self._index), part)
            # The rows of an unbroken run of first scans are kept, up to half of what the voxels take.
            has_room = self._known_bytes <= self._held(share) // 2
            if later_bytes and len(self._known) == number and has_room:
                self._known.append((rows, len(self._index)))
                self._known_bytes += rows.nbytes

        with self._second_thread() as in_turn:
            for number, (chunk, chosen) in enumerate(self._scans("grouping")):
                self._survey(chunk, chosen)
                share = share_of(chosen)
                cells, lost = self._cells(share.xyz())
                self.dropped = self.dropped.plus(chosen.dropped).plus(lost)
                in_turn(functools.partial(fold, cells, share, number, self.points))
        self.voxels = len(self._index)
        if not self.voxels:  # the long way explains an empty result
            raise Unfoldable

    def revisit(self, share_of: Callable[[Selection], Share]) -> None:
        """The second pass. A file that has changed since `visit` is an error."""

        def look_up_and_add(cells: NDArray[np.int32], share: Share) -> None:
            _add(share, self._index.rows_of(cells), len(self._index))
            if len(self._index) != self.voxels:
                raise Unfoldable

        self._reading = dataclasses.replace(self._reading, checks_every_bin=False)
        with self._second_thread() as in_turn:
            for _, chosen in self._scans("averaging"):
                share = share_of(chosen)
                if not self._known:
                    in_turn(functools.partial(look_up_and_add, self._cells(share.xyz())[0], share))
                    continue
                rows, voxels = self._known.popleft()
                if len(rows) != len(chosen.cloud):
                    raise Unfoldable
                in_turn(functools.partial(_add, share, rows, voxels))
        self._index = CellIndex()
        self._unchanged.require_all()

    def _held(self, share: Share) -> int:
        return self._index.nbytes + sum(accumulator.nbytes for accumulator, _ in share.additions)

    def _require_room(self, share: Share, points: int, later: int) -> None:
        held = self._held(share)
        if held > max(_SMALL_BYTES, _MOST_BYTES_A_POINT * points):
            raise Unfoldable
        needed = 3 * held + self._known_bytes + 2 * later  # the result needs room too
        if self._room is not None and needed > self._room:
            raise Unfoldable

    def _scans(self, step: str) -> Iterator[tuple[Chunk, Selection]]:
        """Each scan before and after the steps. This counts `points` anew."""
        job, self.points = self._job, 0
        for number, chunk in enumerate(self._read(), 1):
            job.timer.lap("read")
            self.points += len(chunk.cloud)
            yield chunk, self._select(chunk)
            if job.progress is not None and (scans := len(job.sample.scans)) > _QUIET_SCANS:
                job.progress(step, self.points, self.points * scans // number)

    @contextlib.contextmanager
    def _second_thread(self) -> Iterator[Callable[[Callable[[], object]], None]]:
        """Yields a function that starts folding a scan in, which goes on while the next scans are read."""
        timer, waiting = self._job.timer, collections.deque[Future[object]]()

        def in_turn(fold: Callable[[], object]) -> None:
            timer.lap("prepare")
            if self._job.request.threads == 1:
                fold()
            else:
                waiting.append(thread.submit(fold))
            if len(waiting) > _SCANS_AHEAD:
                waiting.popleft().result()
            timer.lap("reduce")

        with ThreadPoolExecutor(1) as thread:
            yield in_turn
            for future in waiting:
                future.result()
        timer.lap("reduce")

    def _survey(self, chunk: Chunk, chosen: Selection) -> None:
        same_labels = getattr(chosen.labels, "dtype", None) is getattr(self.outline.labels, "dtype", None)
        if not (same_labels and alike([self.first.cloud, chunk.cloud])):  # they would have to be converted
            raise Unfoldable
        if self.points > MAX_POINTS or invalid_flags(chosen.cloud.names):
            raise Unfoldable
        self.warnings |= dict.fromkeys(chosen.cloud.notices)
        if self.sensors is not UNKNOWN_SENSOR:
            self.sensors = self.sensors.for_both(self._outline_of(chunk).cloud.sensors)
        if self._job.request.grid.range is None:
            self.bounds = union(self.bounds, bounds_of(chosen.cloud, self._job.request, self._job.backend))

    def _cells(self, xyz: NDArray[Any]) -> tuple[NDArray[np.int32], Dropped]:
        backend, grid, dropped = self._job.backend, self._job.request.grid, Dropped()
        self._job.timer.lap("prepare")
        cells = backend.dynamic_voxelize(xyz, self.lattice, UNTIMED)
        if cells.min(initial=0) < 0:
            lost = take(xyz, np.flatnonzero(cells[:, 0] < 0))  # the backend tells the causes apart
            dropped = backend.voxelize(lost, lost[:, :0], self.lattice, Request(grid), UNTIMED).dropped
            if dropped.out_of_range and grid.range is None:
                raise Unfoldable
        self._job.timer.lap("cells")
        return cells, dropped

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

    def finish(
        self, lattice: Lattice, with_cells: bool = True, may_revisit: bool = False
    ) -> tuple[Any, Rows]:
        """The z, y, x cells on the result's `lattice`, in ascending order, and the row of each."""
        index = self._index
        is_needed_again = may_revisit or 0 < len(self._known) < len(self._job.sample.scans)
        if not is_needed_again:
            self._index = CellIndex()
        shift = [own - final for own, final in zip(self.lattice.offset, lattice.offset, strict=True)]
        ordered = index.sorted(shift[::-1]) if with_cells else (None, index.sorted_rows())
        self._job.timer.lap("group")
        return ordered

    def record(self, request: Request, lattice: Lattice, fields: tuple[str, ...]) -> Record:
        return Record(request, lattice, fields, self.points, self.dropped)


def _add(share: Share, rows: Rows, voxels: int, part: slice = slice(None)) -> None:
    for accumulator, values in share.additions:
        accumulator.add(values[part], rows, voxels)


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
