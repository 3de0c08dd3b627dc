"""Reading tiles as one cloud."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from voxcli.cloud import Cloud, Packed
from voxcli.errors import DataError
from voxcli.grid import format_numbers
from voxcli.io.atomic import scratch_for
from voxcli.io.colour import channels
from voxcli.io.joining import SAMPLE_ROWS, ColourDepths, conform, join
from voxcli.io.las.outline import MEND_THE_BOX, Outline
from voxcli.io.reading import Reading, read_blank, read_chunks
from voxcli.settings.values import Settings
from voxcli.sources.scans import Scan
from voxcli.sources.tiles.overlaps import meeting_pairs, rectangles_of
from voxcli.sources.tiles.repeats import IDENTITY, STRAY_STEPS, Repeats
from voxcli.sources.tiles.shelf import Shelf
from voxcli.sources.unchanged import Unchanged
from voxcli.support.copies import with_members
from voxcli.support.machine import resident_memory
from voxcli.support.meanings import COLOUR

_USUAL_ROOM = 256 << 20  # of a shelf, with no memory limit


def shelf_room(settings: Settings) -> int:
    """The bytes that a job's tiles may keep in memory for each other."""
    limit = settings.memory_limit
    return _USUAL_ROOM if limit is None else min(max(0, limit - resident_memory()) // 5, _USUAL_ROOM)


def box_error(tile: Outline, found: Any) -> DataError:
    box, points = (format_numbers(np.ravel(one)) for one in ((tile.low, tile.high), found))
    return DataError(
        f"{tile.path}: its header's box, {box}, does not hold its points, which reach {points}; "
        + MEND_THE_BOX
    )


def decoded(tile: Outline, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    """Its chunks, each held to the header's box, on which the plan rests."""
    slack = np.multiply(tile.scales, STRAY_STEPS)
    for chunk in read_chunks(tile.path, reading, rows):
        found = chunk.bounds()
        if found and ((found[0] < tile.low - slack) | (found[1] > tile.high + slack)).any():
            raise box_error(tile, found)
        yield chunk


class Decoding:
    """What to decode of a survey's tiles. It is the same for them all, so that their records join."""

    def __init__(self, tiles: Sequence[Outline]) -> None:
        self.has_repeats = any(len(ones) for ones, _ in meeting_pairs(rectangles_of(tiles)))
        self._are_alike = len({tile.layout for tile in tiles}) == 1

    def reading(self, reading: Reading) -> Reading:
        needed = reading.needed if self._are_alike else None
        if needed and self.has_repeats:
            needed = functools.partial(_with_identity, needed)
        return with_members(reading, needed=needed)


def _with_identity(needed: Callable[[Cloud], Collection[str]], schema: Cloud) -> set[str]:
    return {*needed(schema), *(name for name in IDENTITY if name in schema.fields)}


class TileReader:
    """The `Reader` of a scan that stands for several tiles: their points in turn, and each only once."""

    is_whole = True  # it gives all their points

    def __init__(self, name: str, tiles: Sequence[Outline], decoding: Decoding, settings: Settings) -> None:
        self.name, self.tiles, self.decoding, self._settings = name, tiles, decoding, settings
        self.depths = ColourDepths()
        self.repeats = self.spilled_bytes = 0
        self.room: float = math.inf  # of its shelf, until it `may_spill`
        self._folder: str | None = None
        self._unchanged: Unchanged | None = None

    def scan(self) -> Scan:
        """Its files are those that are read whole."""
        first, *others = (tile.path for tile in self.tiles)
        return Scan(first, reader=self, files=tuple(others), tiles=self)

    def may_spill(self, settings: Settings, output: str | None) -> None:
        self.room, self._folder = shelf_room(settings), output and scratch_for(output)

    def buffers(self) -> int:
        """The bytes that it holds, beyond a chunk and what the files' reader does."""
        if not self.decoding.has_repeats:
            return 0
        return Repeats(self.tiles, self._settings.request, Shelf(self.room)).most_bytes()

    def blanks(self, reading: Reading, rows: int | None) -> list[Cloud]:
        """Each tile's cloud with no points. It is called before each pass."""
        return [read_blank(tile.path, reading) for tile in self.tiles]

    def require_alike(self, tiles: Iterable[Outline], reading: Reading) -> None:
        self._joint([read_blank(tile.path, reading) for tile in tiles], reading)

    def _joint(self, blanks: Sequence[Cloud], reading: Reading) -> Cloud:
        """A cloud with no points, and with the fields, the header and the warnings of the tiles together."""
        if self._uses_colour() and len(kinds := {bool(channels(one)): one.source for one in blanks}) > 1:
            raise DataError(
                f"{kinds[False]}: has no colour, and {kinds[True]} has, which would lose it; give them one "
                "point format, or choose --features or --stats that need none, or give --no-tiles"
            )
        joint = join(blanks, self._settings.needs_field) if len(blanks) > 1 else blanks[0]
        if reading.needed and not isinstance(joint.fields, Packed):  # then each field would be unpacked
            with contextlib.suppress(DataError):  # the error that follows must list them all
                needed = _with_identity(reading.needed, joint)
                joint = with_members(joint, fields={n: one for n, one in joint.fields.items() if n in needed})
        return with_members(joint, source=self.name)

    def _uses_colour(self) -> bool:
        settings = self._settings
        return settings.request.used_fields is None or any(map(settings.needs_field, COLOUR))

    def __call__(self, scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
        own, is_empty = self.decoding.reading(reading), True
        joint = self._joint(self.blanks(own, rows), reading)
        with contextlib.closing(Shelf(self.room, self._folder)) as shelf:
            repeats = Repeats(self.tiles, self._settings.request, shelf)
            for place, tile in enumerate(self.tiles):
                chunks = self._of_one_depth(self.chunks_of(tile, own, rows))
                for chunk in filter(len, repeats.without(place, (_conformed(one, joint) for one in chunks))):
                    is_empty = False
                    yield chunk
            self.repeats = repeats.count
            self.spilled_bytes += shelf.written
        if is_empty:
            yield joint

    def chunks_of(self, tile: Outline, reading: Reading, rows: int | None) -> Iterable[Cloud]:
        """The points that one tile gives."""
        self._unchanged = self._unchanged or Unchanged([Scan(one.path) for one in self.tiles], reading)
        yield from decoded(tile, reading, rows)
        self._unchanged.require(Scan(tile.path))

    def _of_one_depth(self, chunks: Iterable[Cloud]) -> Iterator[Cloud]:
        samples = []
        for chunk in chunks:
            if channels(chunk) and self._uses_colour():
                samples.append(chunk.every(len(chunk) // SAMPLE_ROWS + 1))
            yield chunk
        self.depths.add(samples)


def _conformed(chunk: Cloud, joint: Cloud) -> Cloud:
    return with_members(conform(chunk, joint), notices=joint.notices + chunk.notices)
