"""The strategy whose memory follows the voxels: each chunk is added to running values, and then forgotten."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from voxcli.aggregation.accumulators import Accumulators, SortedVoxels
from voxcli.aggregation.kept_rows import KeptRows
from voxcli.aggregation.passes import Passes
from voxcli.aggregation.points import Points
from voxcli.aggregation.reductions import CELLS, Fold, LongSum, Reduction, primitives, walk
from voxcli.aggregation.task import Aggregated, Aggregation, Column
from voxcli.backends.base import RowRuns
from voxcli.backends.maps import MOST_BYTES_A_CELL, CellIndex
from voxcli.cells.borders import raises_all
from voxcli.grid import Lattice
from voxcli.support.machine import reuse_freed_memory
from voxcli.support.second_thread import SecondThread
from voxcli.support.timing import UNTIMED, Timer
from voxcli.voxels import Dropped

_ENDLESS = 2**31 - 1  # cells on each axis, while a fitted grid's extent is not known
_SORTED_BYTES = 16  # for each voxel: its row and its cell in the result's order
_LEAST_SLICE = 256
_WAITING_SCANS = 5  # each thread stalls now and then on new memory, and the other should not run out of work

# The bytes that the voxels may take, once so many points have been read.
Room = Callable[[int], float]
Ready = TypeVar("Ready")


class TooManyVoxels(Exception):
    """They outgrew their room. The first pass can still be finished."""


def aggregate(passes: Passes, guess: Aggregation, room: Room) -> Aggregated:
    """With a right `guess`, the pass that finds the bounds also fills the table."""
    # Picks and votes grow their arrays bit by bit, which would leave holes in memory that is kept.
    if passes.storage is None and all(
        type(one) in (Fold, LongSum) for one in primitives(guess.reductions.values())
    ):
        reuse_freed_memory()
    table = _Table(passes, guess, _open_ended(guess), room)
    table.fill(passes.first_pass(guess))
    aggregation = passes.finish()
    if not table.suits(aggregation.lattice):
        table = _Table(passes, aggregation, aggregation.lattice, room)
        table.fill(passes.again(aggregation, "grouping"))
    return table.finish(aggregation)


def _open_ended(guess: Aggregation) -> Lattice:
    """A lattice with the guess's cells, which holds any point that a fitted grid is likely to."""
    lattice, grid = guess.lattice, guess.request.grid
    if not grid.grows_to_fit:
        return lattice
    lattice = dataclasses.replace(lattice, offset=(-(_ENDLESS // 2),) * 3, shape=(_ENDLESS,) * 3)
    if not grid.has_columns:
        return lattice
    height = 2.0**40
    floor = 0.0 if guess.request.rounding == "nearest" else -height / 2
    size, anchor = (*lattice.size[:2], height), (*lattice.anchor[:2], floor)
    return Lattice(lattice.dtype, size, anchor, (*lattice.offset[:2], 0), (_ENDLESS, _ENDLESS, 1))


class _Table:
    """The voxels found so far, numbered as they were first seen, and their running values."""

    def __init__(self, passes: Passes, aggregation: Aggregation, lattice: Lattice, room: Room) -> None:
        """Cells are found on `lattice`."""
        self._passes, self._aggregation, self._lattice, self._room = passes, aggregation, lattice, room
        self._task, self._index, self._dropped = passes.task, CellIndex(), Dropped()
        like, threads = aggregation.points(passes.schema), aggregation.request.threads
        self._values = Accumulators(like, passes.task.backend, threads)
        self._kept, self._chunks, self._voxels = KeptRows(), 0, 0

    def _bytes(self, voxels: int) -> int:
        return self._index.nbytes + self._values.bytes_for(voxels)

    def _spare_bytes(self, points: int) -> float:
        voxels = max(len(self._index), self._voxels)
        spare = self._room(points) - self._bytes(voxels) - self._kept.nbytes - _SORTED_BYTES * voxels
        if spare < 0:
            raise TooManyVoxels
        return spare

    def fill(self, chunks: Iterable[Points]) -> None:
        """The first pass, which finds the voxels."""
        reductions = self._aggregation.reductions.values()
        keeps_rows = self._values.sure_passes(reductions) > 1
        self._values.start_pass(reductions)

        def add(points: Points, number: int, seen: int, found: tuple[NDArray[np.int32], Dropped]) -> None:
            cells, dropped = found
            self._dropped = self._dropped.plus(dropped)
            # In slices that have room even if every point is a stray one.
            rows = self._index.rows_of(
                cells,
                lambda: max(_LEAST_SLICE, int(min(self._spare_bytes(seen), 2**50) // MOST_BYTES_A_CELL)),
            )
            self._spare_bytes(seen)
            self._values.add(points, rows, len(self._index))
            # The rows of an unbroken run of first chunks are kept, up to half of what the voxels take.
            if (
                keeps_rows
                and self._kept.count == number
                and 2 * self._kept.nbytes <= self._bytes(len(self._index))
            ):
                self._kept.add(rows, len(self._index))

        with self._second_thread() as thread:
            for points in chunks:
                self._share(
                    thread,
                    functools.partial(self._cells, points, self._aggregation),
                    functools.partial(add, points, self._chunks, self._passes.points),
                )
                self._chunks += 1
                self._kept.pack()  # here, since it touches new memory and the second thread is the busier one
        self._kept.pack()
        self._task.timer.lap("reduce")
        self._voxels = len(self._index)
        self._values.end_pass()

    def _second_thread(self) -> SecondThread:
        threads, passes = self._task.request.threads, self._passes
        # A budget has no room for a long queue, and the chunks of one large file can be large themselves.
        if passes.storage is not None or not passes.has_several_scans:
            return SecondThread(threads)
        return SecondThread(threads, _WAITING_SCANS)

    def _share(
        self, thread: SecondThread, prepare: Callable[[Timer], Ready], add: Callable[[Ready], None]
    ) -> None:
        """The second thread adds a chunk, and whichever thread has time prepares it for that."""
        timer = self._task.timer
        timer.lap("prepare")
        if thread.has_time:
            thread.start(lambda: add(prepare(UNTIMED)))
        else:
            thread.start(functools.partial(add, prepare(timer)))
        timer.lap("reduce")

    def _cells(
        self, points: Points, aggregation: Aggregation, timer: Timer
    ) -> tuple[NDArray[np.int32], Dropped]:
        xyz = aggregation.places(points)
        timer.lap("prepare")
        found = self._passes.cells(xyz, self._lattice)
        timer.lap("cells")
        return found

    def suits(self, lattice: Lattice) -> bool:
        """Whether the guess gave every point the cell that it has on the true `lattice`."""
        guess = self._aggregation.lattice
        if self._task.request.grid.resolution is not None and guess != lattice:
            return False
        has_lost_points = self._task.request.grid.range is None and self._dropped.out_of_range
        is_alike = guess.dtype == lattice.dtype and raises_all(guess) == raises_all(lattice)
        return is_alike and not has_lost_points and self._passes.has_one_label_type

    def finish(self, aggregation: Aggregation) -> Aggregated:
        """Sorts the voxels, and makes any further passes."""
        request, reductions, timer = aggregation.request, aggregation.reductions, self._task.timer
        self._values.like = aggregation.points(self._passes.schema)  # now with all the sensors and warnings
        if CELLS in walk(reductions.values()):
            shift = np.subtract(self._lattice.offset, aggregation.lattice.offset).tolist()
            cells, rows = self._index.sorted(shift[::-1])
        else:
            cells, rows = np.empty((len(self._index), 0), np.int32), self._index.sorted_rows()
        voxels = SortedVoxels(rows, cells[:, :: 1 if request.order == "zyx" else -1])
        if self._kept.count == self._chunks:  # no later pass needs it
            self._index = CellIndex()
        timer.lap("group")
        while self._values.start_pass(reductions.values(), voxels):
            self._spare_bytes(self._passes.points)
            self._revisit(aggregation, is_last=self._values.sure_passes(reductions.values()) <= 1)
        if self._passes.storage is not None:
            self._passes.storage.budget.room -= self._values.bytes_for(len(rows)) + _SORTED_BYTES * len(rows)

        if request.min_points > 1:
            is_kept = (counts := self._values.counts(rows)) >= request.min_points
            self._dropped = self._dropped.plus(Dropped(min_points=int(counts[~is_kept].sum())))
            voxels = SortedVoxels(*(array[is_kept] for array in voxels))
        columns = {name: _column(one, voxels, self._values) for name, one in reductions.items()}
        for name in reductions:
            timer.lap(aggregation.stage_of(name))
        most_points = self._values.most_points
        return self._passes.result(aggregation, columns, len(voxels.rows), most_points, self._dropped)

    def _revisit(self, aggregation: Aggregation, is_last: bool) -> None:
        def prepare(unprepared: Callable[[], Points], is_known: bool, timer: Timer) -> tuple[Points, Any]:
            points = unprepared()
            timer.lap("prepare")
            return points, None if is_known else self._cells(points, aggregation, timer)[0]

        def add(known: tuple[RowRuns, int] | None, ready: tuple[Points, Any]) -> None:
            points, cells = ready
            self._values.add(points, *(known or (self._index.rows_of(cells), self._voxels)))

        # The last pass frees them as it goes.
        kept = self._kept.chunks if is_last else self._kept.chunks.copy()
        with self._second_thread() as thread:
            for unprepared in self._passes.again_unprepared(aggregation, "reducing"):
                known = kept.popleft() if kept else None
                self._share(
                    thread, functools.partial(prepare, unprepared, bool(known)), functools.partial(add, known)
                )
        self._task.timer.lap("reduce")
        self._values.end_pass()


def _column(reduction: Reduction, voxels: SortedVoxels, values: Accumulators) -> Column:
    """Its rows are finished only as they are read, so that a writer never needs them all at once."""

    def read(start: int, stop: int) -> Any:
        rows, coords = (array[start:stop] for array in voxels)
        return (
            np.ascontiguousarray(coords)
            if reduction == CELLS
            else values.values(reduction, rows, {CELLS: coords})
        )

    return read
