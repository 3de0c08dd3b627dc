"""Reading the points of the voxels that one tile owns: most of its own, and its neighbours' edges."""

from __future__ import annotations

import collections
import contextlib
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Cloud, Packed, with_records
from voxcli.io.las.outline import Outline
from voxcli.io.reading import Reading, read_blank
from voxcli.operations.tiles.division import Cells, Giver, TilePart, grown
from voxcli.settings.values import Settings
from voxcli.sources.scans import Scan
from voxcli.sources.tiles.overlaps import within
from voxcli.sources.tiles.reach import moved
from voxcli.sources.tiles.reader import TileReader, box_error, decoded
from voxcli.sources.tiles.shelf import Shelf
from voxcli.support.machine import share_of_memory

_ROWS = 1_000_000  # twenty of LAZ's chunks, for its threads
Lock = Callable[[str], contextlib.AbstractContextManager[Any]]


def _records(cloud: Cloud) -> NDArray[Any]:
    assert isinstance(cloud.fields, Packed)
    return cloud.fields.records


def _area(one: Cells, other: Cells) -> float:
    """The number of cells that both have."""
    return float((np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2]) + 1).prod())


def _use_up(items: Iterable[object]) -> None:
    collections.deque(items, maxlen=0)


class PartReader(TileReader):
    """Whoever first decodes a tile leaves its edges on the shelf, for all the tiles that wait for them."""

    is_whole = False
    reserve = 0  # bytes that its caller will need

    def __init__(
        self, part: TilePart, settings: Settings, edges: Shelf, lock: Lock = contextlib.nullcontext
    ) -> None:
        """`lock` keeps other processes from decoding the tile of some name meanwhile."""
        self._part, self._edges, self._lock = part, edges, lock
        self._givers = {giver.tile.path: giver for giver in sorted((part.own, *part.givers))}
        tiles = [giver.tile for giver in self._givers.values()]
        super().__init__(part.own.tile.path, tiles, part.traits, settings)
        self._blanks: dict[str, Cloud] = {}
        self._own: list[Cloud] | None = None

    def scan(self) -> Scan:
        return Scan(self.name, reader=self, tiles=self)

    @property
    def _own_bytes(self) -> int:
        return self._part.own.tile.points * self._part.own.tile.record_bytes

    def _keeps_own_points(self) -> bool:
        """If not, they are decoded again for each pass."""
        if self._own_bytes <= self.room or self._settings.memory_limit is not None:
            return self._own_bytes <= self.room
        return 4 * self._own_bytes <= (share_of_memory(self._settings.workers) or np.inf)

    def buffers(self) -> int:
        own = self._part.own
        given = sum(_area(own.cells, cells) for _, cells in own.takers) / _area(own.cells, own.cells)
        held = self._own_bytes * self._keeps_own_points() + min(self._edges.room, self._own_bytes * given)
        return super().buffers() + int(held) + self.reserve

    def blanks(self, reading: Reading, rows: int | None) -> list[Cloud]:
        if not self._blanks:
            givers = self._part.own, *self._part.givers  # a thinned cloud gets the first one's header
            self._blanks = {one.tile.path: read_blank(one.tile.path, reading) for one in givers}
            if not self._part.is_idle:
                self._gather(reading, _ROWS if self._settings.memory_limit is None else rows or _ROWS)
        return list(self._blanks.values())

    def _gather(self, reading: Reading, rows: int) -> None:
        """Its own edges come first, so that no worker waits for one that is waiting too."""
        with self._lock(str(self._part.own.number)):
            own = self._still_giving(self._part.own)
            if self._keeps_own_points():
                self._own = list(itertools.starmap(self._owned, self._giving(own, reading, rows)))
            elif own.takers:
                _use_up(self._giving(own, reading, rows))
        for giver in self._part.givers:
            self._fetch_edge(giver, reading, rows)

    def _fetch_edge(self, giver: Giver, reading: Reading, rows: int | None) -> str:
        """Its name on the shelf. If it is not there, this decodes the tile, or waits for whoever does."""
        if not self._edges.has(edge := self._edge(giver, self._part.own.number)):
            with self._lock(str(giver.number)):
                if not self._edges.has(edge):
                    _use_up(self._giving(self._still_giving(giver), reading, rows))
        return edge

    def _still_giving(self, giver: Giver) -> Giver:
        """Its takers may have finished since it gave, and would not clear their edges away again."""
        return giver.only_for(self._part.own.number) if self._edges.has(f"gave-{giver.number}") else giver

    def _edge(self, giver: Giver, taker: int) -> str:
        fields = zlib.crc32(repr(self._blanks[giver.tile.path].names).encode())
        return f"edge-{giver.number}-{taker}-{fields:x}"

    def _giving(
        self, giver: Giver, reading: Reading, rows: int | None
    ) -> Iterator[tuple[Cloud, NDArray[Any]]]:
        """Its chunks and their columns, while its edges go on the shelf.

        Each edge also gets the brightest points, which tell the depth of the whole tile's colours.
        """
        edges = {self._edge(giver, number): cells for number, cells in giver.takers}
        for chunk, brightest in self.with_brightest(decoded(giver.tile, reading, rows)):
            columns = self._columns(chunk)
            if len(chunk) and not within(giver.cells, *np.stack([columns.min(1), columns.max(1)], 1)).all():
                raise box_error(giver.tile, chunk.bounds())
            for name, cells in edges.items():
                is_given = within(cells, *columns)
                is_given[brightest] = True
                self._edges.add(name, _records(chunk).take(np.flatnonzero(is_given)))
            yield chunk, columns
        if edges:
            self._edges.add(done := f"gave-{giver.number}", np.empty(0))
            for name in (*edges, done):
                self._edges.finish(name)

    def _columns(self, chunk: Cloud) -> NDArray[Any]:
        request = self._settings.request
        return self._part.grid.columns(moved(chunk, request), request)

    def _owned(self, chunk: Cloud, columns: NDArray[Any] | None = None, is_exact: bool = False) -> Cloud:
        """With those in the part's margin, which may cancel its own, unless it `is_exact`."""
        columns = self._columns(chunk) if columns is None else columns
        margin = 0 if is_exact else self._part.margin
        is_ceded = ~within(grown(self._part.own.cells, margin), *columns)
        for cells in self._part.ceded:
            is_ceded |= within(grown(cells, -margin), *columns)
        return chunk.take(np.flatnonzero(~is_ceded)) if is_ceded.any() else chunk

    def __call__(self, scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
        chunks = super().__call__(scan, reading, rows)
        return (self._owned(chunk, is_exact=True) for chunk in chunks) if self._part.margin else chunks

    def chunks_of(self, tile: Outline, reading: Reading, rows: int | None) -> Iterable[Cloud]:
        giver, blank, number = self._givers[tile.path], self._blanks[tile.path], self._part.own.number
        if giver.number != number:
            edge = self._edges.read(self._fetch_edge(giver, reading, rows), _records(blank).dtype, rows)
            pieces = self.with_brightest(with_records(blank, records) for records in edge)
            return (self._owned(piece) for piece, _ in pieces)
        if self._own is not None:
            return (part for chunk in self._own for part in chunk.parts(rows or len(chunk) or 1))
        chunks = () if self._part.is_idle else super().chunks_of(tile, reading, rows)
        return map(self._owned, chunks)

    def close(self) -> None:
        """Clears away the edges that were left for it."""
        self._own = None
        for giver in self._part.givers if self._blanks else ():
            self._edges.discard(self._edge(giver, self._part.own.number))
