"""Leaving out the points that an earlier tile has stored too, as in a buffer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud
from voxcli.errors import DataError
from voxcli.io.las.outline import Outline
from voxcli.request import Request
from voxcli.sources.tiles.overlaps import neighbours, rectangles_of, within
from voxcli.sources.tiles.shelf import Shelf
from voxcli.steps.where import fields_in, matching, mentions

# With its place, these tell a point from another. Tools change the others, such as a class, tile by tile.
IDENTITY = ("gps_time", "return_number", "intensity")
STRAY_STEPS = 1.5  # by which a point may lie outside its header's box, which writers round

_MARK = np.dtype([("xyz", np.float64, 3), ("tag", np.uint64)])
_HAS_TIME, _IS_KEPT = np.uint64(1), np.uint64(2)  # a tag's lowest bits
_BYTES_A_MARK = 160  # with its hash, its order and what sorting them takes
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def round_alike(tiles: Sequence[Outline]) -> bool:
    """Whether they all store a point with the very same coordinates."""
    steps = np.subtract([tile.offsets for tile in tiles], tiles[0].offsets) / tiles[0].scales
    return len({tile.scales for tile in tiles}) == 1 and bool((abs(steps - steps.round()) < 1e-3).all())


def _mixed(hashes: NDArray[np.uint64], values: NDArray[Any]) -> NDArray[np.uint64]:
    bits = values.view(np.uint64) if values.itemsize == 8 else values.astype(np.uint64)
    hashes = (hashes ^ bits) * _MIXER
    return hashes ^ (hashes >> np.uint64(32))


def _marks(cloud: Cloud, request: Request) -> NDArray[Any]:
    """A copy that is dropped, as a buffer's often is by a flag, must not stand in for one that is kept."""
    columns = [cloud.fields[name] for name in (*IDENTITY, "withheld") if name in cloud.fields]
    is_kept = np.ones(len(cloud), bool)
    if "withheld" in cloud.fields and not mentions(request.where, "withheld"):
        is_kept = cloud.fields["withheld"] == 0
    # Labels from a file or an array are no field, and come later.
    unknown = {*map(str.casefold, fields_in(request.where))} - {*map(str.casefold, cloud.names)}
    if request.where and "label" not in unknown:
        is_kept &= matching(cloud, request.where)
    marks, tags = np.empty(len(cloud), _MARK), np.zeros(len(cloud), np.uint64)
    for column in columns:
        tags = _mixed(tags, column)
    marks["xyz"], marks["tag"] = cloud.table(XYZ, np.float64), tags << np.uint64(2) | is_kept * _IS_KEPT
    if "gps_time" in cloud.fields:
        marks["tag"] |= (cloud.fields["gps_time"] != 0) * _HAS_TIME
    return marks


class _Earlier:
    """The points of one tile that lie in a later one's box. Each of them cancels one of its copies there."""

    def __init__(self, marks: NDArray[Any], tile: Outline, later: Outline) -> None:
        self._marks, self._is_free, self._anchor = marks, np.ones(len(marks), bool), np.array(tile.offsets)
        if round_alike([tile, later]):
            self._cell, shifts = np.array(tile.scales), [0.5]
            self._tolerance = self._cell / 2
        else:
            # Each has rounded the point in its own way. Of four staggered grids, each axis parts the two
            # values in one at most.
            self._tolerance = np.add(tile.scales, later.scales) * 0.501 + 4 * np.spacing(np.abs(tile.high))
            self._cell, shifts = 4 * self._tolerance, [0, 0.25, 0.5, 0.75]
        self._indexes, self._unmatched = [], list[NDArray[np.uint64]]()
        for shift in shifts:
            order = (hashes := self._hashes(marks, shift)).argsort()
            self._indexes.append((shift, hashes[order], order, np.zeros(len(order) + 1, np.intp)))

    def _hashes(self, marks: NDArray[Any], shift: float, axes: int = 3) -> NDArray[np.uint64]:
        hashes = marks["tag"]
        for values, anchor, cell in zip(marks["xyz"].T[:axes], self._anchor, self._cell, strict=False):
            hashes = _mixed(hashes, np.floor((values - anchor) / cell + shift).astype(np.int64))
        return hashes

    def repeated(self, marks: NDArray[Any]) -> NDArray[np.bool_]:
        found = np.zeros(len(marks), bool)
        for shift, known, order, used in self._indexes if len(self._marks) else ():
            rows = np.flatnonzero(~found)
            hashes = self._hashes(marks, shift)[rows]
            ascending = hashes.argsort(kind="stable")
            rows, hashes = rows[ascending], hashes[ascending]
            # The n-th of the points that are alike is compared with the earlier tile's n-th.
            starts = known.searchsorted(hashes)
            places = starts + used[starts] + np.arange(len(rows)) - hashes.searchsorted(hashes)
            alike = np.flatnonzero((places < len(known)) & (known.take(places, mode="clip") == hashes))
            np.add.at(used, starts[alike], 1)
            rows, twins = rows[alike], order[places[alike]]
            apart = abs(marks.take(rows)["xyz"] - self._marks.take(twins)["xyz"])
            is_copy = self._is_free[twins] & (apart <= self._tolerance).all(axis=1)
            found[rows[is_copy]], self._is_free[twins[is_copy]] = True, False
        self._unmatched.append(self._hashes(marks[~found], 0.5, axes=2))
        return found

    def has_copies_at_other_heights(self, may_be_a_layer: bool) -> bool:
        """Once the later tile is read: whether it has some of these points, but raised or lowered.

        If it `may_be_a_layer` above this tile, it must have others just as they are. With no times, two
        points may lie above each other by chance, so most of them must have a copy.
        """
        is_kept = self._marks["tag"] & _IS_KEPT != 0
        free, exact = self._marks[is_kept & self._is_free], np.count_nonzero(is_kept & ~self._is_free)
        if not self._unmatched or (may_be_a_layer and not exact):
            return False
        raised = free["tag"][np.isin(self._hashes(free, 0.5, axes=2), np.concatenate(self._unmatched))]
        are_most_copied = 2 * (exact + len(raised)) > np.count_nonzero(is_kept)
        return bool(len(raised) and (are_most_copied or (exact and (raised & _HAS_TIME).any())))


class Repeats:
    """One pass over some tiles, in their order. A point that one tile stores twice stays two points."""

    def __init__(self, tiles: Sequence[Outline], request: Request, shelf: Shelf) -> None:
        self._tiles, self._request, self._shelf, self.count = tiles, request, shelf, 0
        rectangles = rectangles_of(tiles)
        slack = 2 * STRAY_STEPS * max(max(tile.scales[:2]) for tile in tiles)
        self._neighbours = neighbours(rectangles)
        self._reaches = rectangles + slack * np.array([-1, -1, 1, 1])

    def without(self, place: int, chunks: Iterable[Cloud]) -> Iterator[Cloud]:
        """The chunks of the tile at `place`, without their repeated points."""
        if not (others := self._neighbours[place]):
            yield from chunks
            return
        earlier = {other: self._earlier(other, place) for other in others if other < place}
        for chunk in chunks:
            x, y = chunk["x"], chunk["y"]
            inside = np.array([within(self._reaches[other], x, y) for other in others])
            shared = np.flatnonzero(inside.any(axis=0))
            marks, is_kept = _marks(chunk.take(shared), self._request), np.ones(len(chunk), bool)
            for other, rows in zip(others, map(np.flatnonzero, inside[:, shared]), strict=True):
                if other > place:
                    self._shelf.add(f"marks-{place}-{other}", marks.take(rows))
                elif len(rows):
                    is_kept[shared[rows[earlier[other].repeated(marks.take(rows))]]] = False
            self.count += (repeats := len(chunk) - int(np.count_nonzero(is_kept)))
            yield chunk.take(np.flatnonzero(is_kept)) if repeats else chunk
        raised = [one for one in earlier if earlier[one].has_copies_at_other_heights(self._request.tiles)]
        if raised:
            raise DataError(
                f"{self._tiles[place].path}: has points of {self._tiles[raised[0]].path} at other heights, "
                "as if each were normalised by itself; cut the buffers off, or flag them as withheld"
            )
        for other in others:
            self._shelf.finish(f"marks-{place}-{other}")

    def _earlier(self, other: int, place: int) -> _Earlier:
        marks = np.concatenate(
            [np.empty(0, _MARK), *self._shelf.read(name := f"marks-{other}-{place}", _MARK)]
        )
        self._shelf.discard(name)
        return _Earlier(marks, self._tiles[other], self._tiles[place])

    def most_bytes(self) -> int:
        """For the shelf, and the marks that one tile is compared with, if points spread evenly over boxes."""
        areas = (self._reaches[:, 2:] - self._reaches[:, :2]).prod(axis=1)

        def points_in(other: int, place: int) -> float:
            both = self._reaches[[other, place]]
            return self._tiles[other].points * (both[:, 2:].min(0) - both[:, :2].max(0)).prod() / areas[other]

        marks = [
            sum(points_in(other, place) for other in others if other < place)
            for place, others in enumerate(self._neighbours)
        ]
        return int(_BYTES_A_MARK * max(marks) + min(self._shelf.room, _MARK.itemsize * sum(marks)))
