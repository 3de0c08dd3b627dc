"""What an operation asks a strategy for, and what it gets back."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from voxcli.aggregation.points import Points
from voxcli.aggregation.reductions import INPUT_ROW, Reduction
from voxcli.backends import Backend
from voxcli.cells.rules import with_cell_rule
from voxcli.cloud import Cloud
from voxcli.grid import Bounds, Lattice
from voxcli.io.npy_writing import Pieces
from voxcli.request import Request
from voxcli.steps.base import Chunk, Selection
from voxcli.support.arrays import Array
from voxcli.support.timing import Timer
from voxcli.voxels import Dropped, Record, explain_empty
from voxcli.warning import Warnings

if TYPE_CHECKING:
    from voxcli.streaming.storage import Storage

_PIECE_BYTES = 1 << 21
BYTES_A_VALUE = 160  # the memory for each value in the most demanding writer, which is text


class Aggregation(NamedTuple):
    """A task worked out for one kind of cloud and one lattice."""

    request: Request  # for the backend: the caps, `min_points`, the order of cells and the point map
    lattice: Lattice
    reductions: Mapping[str, Reduction]  # by the names of the result's columns
    names: tuple[str, ...]  # of the result's fields or features
    points_of: Callable[[Selection], Points]
    places: Callable[[Points], Array]  # the coordinates that decide the cells
    stage: str  # the report's stage for the time of the reductions. Labels have a stage of their own
    # What `Backend.voxelize` makes of the points' table as it groups them, which is the fast case in memory.
    fused: Reduction = None
    fused_dtype: str = ""
    needs_members: bool = True  # if not, no reduction is sure to need each point's voxel
    needs_input_rows: bool = False
    stays_on_device: bool = False  # the reductions also work on tensors

    def stage_of(self, column: str) -> str:
        return column if column == "labels" else self.stage

    def points(self, chosen: Selection, first_row: int = 0) -> Points:
        """`first_row` is where the points that `chosen` was made from start in the input."""
        points = self.points_of(chosen)
        if not self.needs_input_rows:
            return points
        rows = np.arange(len(chosen.cloud), dtype=np.int32) if chosen.rows is None else chosen.rows
        rows = np.add(rows, first_row, dtype=np.int32) if first_row else rows.astype(np.int32, copy=False)
        return Points(points.cloud, {**points.extras, INPUT_ROW.name: rows})


class Task(ABC):
    """What an operation wants of one sample. It is shown the points, and then states its `Aggregation`."""

    # Whether the result is a cloud again. Labels then become a field, and no step may round or omit a field.
    keeps_fields = False
    needs_whole_cloud: tuple[str, str] | None = None  # the cause and the fix, if it cannot be streamed
    prefers_memory = False  # it is streamed only if it has to be
    takes_faces = False  # if not, a mesh is its vertices

    def __init__(
        self, request: Request, backend: Backend, timer: Timer, rng: np.random.Generator | None = None
    ) -> None:
        self.request, self.backend = request, with_cell_rule(backend, request)
        self.timer, self.rng = timer, rng

    @abstractmethod
    def inspect(self, chosen: Selection) -> None:
        """Is called with each chunk in turn, or in memory with the whole cloud."""

    @abstractmethod
    def lattice(self, cloud: Cloud, request: Request, bounds: Bounds | None) -> tuple[Lattice, Warnings]: ...

    @abstractmethod
    def aggregation(self, schema: Selection, lattice: Lattice, is_streamed: bool = False) -> Aggregation:
        """For the points inspected so far. Only the types of `schema` count, and not its points."""

    @abstractmethod
    def scratch_bytes(self, schema: Selection) -> int:
        """The most working memory that a point takes in memory, on any backend."""

    def fields_needed(self, chunk: Chunk) -> Collection[str]:
        """Those that the points of a mesh's surface must get."""
        return chunk.cloud.names

    def least_slab_bytes(self, fields: int) -> int:
        """The memory that even a slab of one voxel needs, for a cloud with so many fields."""
        return 0


SomeTask = TypeVar("SomeTask", bound=Task)

# An array or a cloud with a row for each voxel, or a function that gives its rows from a start to a stop.
Column = Any


@dataclass(eq=False, repr=False)
class Aggregated(Generic[SomeTask]):
    """A strategy's result. Its columns may be in memory, in temporary files, or still to be finished."""

    task: SomeTask  # the one that it was made for
    aggregation: Aggregation
    columns: dict[str, Column]
    record: Record
    voxels: int
    most_points: Callable[[], int]  # in one voxel, if there is any
    schema: Cloud  # after the steps, with the warnings about the input. It need not have the points
    warnings: Warnings  # about the lattice
    point_map: Any  # None, an array, or for a stream a `Scattered`
    source: Cloud  # the first scan as it was read, or in its place one point with its highest intensities
    some_points: Cloud  # after the steps: all of them, or a few from the first chunk that has any
    chunks: Sequence[Chunk] = ()  # the points that went in, if they were in memory at once
    points: Points | None = None  # the same after the steps
    input_rows: Array = None  # where each of those is in the input, if the point map needed that
    storage: Storage | None = None  # if memory is limited or short

    @property
    def empty_warnings(self) -> Warnings:
        return () if self.voxels else (explain_empty(self.record),)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Any:
        column, stop = self.columns[name], self.voxels if stop is None else min(stop, self.voxels)
        if callable(column):
            return column(start, stop)
        if stop - start == self.voxels:
            return column
        return column.part(start, stop) if isinstance(column, Cloud) else column[start:stop]

    def ranges(
        self, rows: int, row_bytes: int = 1, step: str | None = None, length: int | None = None
    ) -> Iterator[tuple[int, int]]:
        """At most so many rows at a time, and at least once. Progress is shown under `step`."""
        rows = rows if self.storage is None else min(rows, self.storage.budget.slab_rows(row_bytes))
        length = self.voxels if length is None else length
        for start in range(0, length or 1, rows):
            yield start, (stop := min(start + rows, length))
            if step and self.storage:
                self.storage.progress(step, stop, length)

    def for_writing(self, name: str) -> Array | Pieces:
        """A column of numbers, which is read in pieces unless it is in memory."""
        if not callable(column := self.columns[name]):
            return column
        length = self.record.kept if name == "voxels" and self.record.is_packed else self.voxels
        first, step = column(0, 0), "writing" if name == "features" else None
        row_bytes = max(1, first.itemsize * math.prod(first.shape[1:]))
        ranges = self.ranges(_PIECE_BYTES // row_bytes + 1, 16 * row_bytes, step, length)
        return Pieces(first.dtype, (length, *first.shape[1:]), itertools.starmap(column, ranges))

    def point_map_for_writing(self) -> Array | Pieces:
        return self.point_map.pieces() if hasattr(self.point_map, "pieces") else self.point_map


def record_of(
    task: Task, aggregation: Aggregation, points: int, dropped: Dropped, bounds: Callable[[], Bounds | None]
) -> Record:
    """If no point was kept, the record has the `bounds` of those that the steps left, to explain why."""
    empty_bounds = bounds() if points == sum(dropped) else None
    return Record(task.request, aggregation.lattice, aggregation.names, points, dropped, empty_bounds)
