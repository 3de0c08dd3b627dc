"""Reading tiles as one cloud."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ, Cloud, Packed
from voxcli.errors import DataError
from voxcli.io.atomic import scratch_for
from voxcli.io.colour import channels
from voxcli.io.joining import ColourDepths, conform, join
from voxcli.io.las.outline import MEND_THE_BOX, Outline
from voxcli.io.reading import Reading, read_blank, read_chunks
from voxcli.options.table import VOXELIZE
from voxcli.settings.values import Settings
from voxcli.sources.scans import Scan
from voxcli.sources.tiles.repeats import STRAY_STEPS, Repeats
from voxcli.sources.tiles.shelf import Shelf
from voxcli.sources.tiles.traits import SurveyTraits, with_identity
from voxcli.sources.unchanged import Unchanged
from voxcli.support.copies import with_members
from voxcli.support.machine import resident_memory
from voxcli.support.meanings import COLOUR

_USUAL_ROOM = 256 << 20  # of a shelf, with no memory limit
_FOR_THE_JOB = 40 << 20  # the least that a memory limit must leave for it


def shelf_room(settings: Settings) -> int:
    """The bytes that a job's tiles may keep in memory for each other."""
    limit = settings.memory_limit
    spare = math.inf if limit is None else max(0, limit - resident_memory() - _FOR_THE_JOB)
    return int(min(spare / 4, _USUAL_ROOM))


def box_error(tile: Outline, found: Any) -> DataError:
    """`found` are the bounds of some of its points."""
    axis = int(np.maximum(np.subtract(tile.low, found[0]), np.subtract(found[1], tile.high)).argmax())
    return DataError(
        f"{tile.path}: its header's box does not hold its points: it runs from {tile.low[axis]:.10g} to "
        f"{tile.high[axis]:.10g} in {XYZ[axis]}, and they from {found[0][axis]:.10g} to "
        f"{found[1][axis]:.10g}; {MEND_THE_BOX}"
    )


def decoded(tile: Outline, reading: Reading, rows: int | None) -> Iterator[Cloud]:
    """Its chunks, each held to the header's box, on which the plan rests."""
    slack = np.multiply(tile.scales, STRAY_STEPS)
    for chunk in read_chunks(tile.path, reading, rows):
        found = chunk.bounds()
        if found and ((found[0] < tile.low - slack) | (found[1] > tile.high + slack)).any():
            raise box_error(tile, found)
        yield chunk


class TileReader:
    """The `Reader` of a scan that stands for several tiles: their points in turn, and each only once."""

    is_whole = True  # it gives all their points

    def __init__(self, name: str, tiles: Sequence[Outline], traits: SurveyTraits, settings: Settings) -> None:
        self.name, self.tiles, self.traits, self._settings = name, tiles, traits, settings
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
        return self.repeat_bytes(self.room)

    def repeat_bytes(self, room: float) -> int:
        """Those that finding the repeated points takes, with a shelf that has so much room."""
        if not self.traits.has_repeats:
            return 0
        return Repeats(self.tiles, self._settings.request, Shelf(room)).most_bytes()

    def blanks(self, reading: Reading, rows: int | None) -> list[Cloud]:
        """Each tile's cloud with no points. It is called before each pass."""
        return [read_blank(tile.path, reading) for tile in self.tiles]

    def require_alike(self, tiles: Iterable[Outline], reading: Reading) -> None:
        self._joint([read_blank(tile.path, reading) for tile in tiles], reading)

    def _joint(self, blanks: Sequence[Cloud], reading: Reading) -> Cloud:
        """A cloud with no points, and with the fields, the header and the warnings of the tiles together."""
        if self._uses_colour() and len(kinds := {bool(channels(one)): one.source for one in blanks}) > 1:
            raise DataError(
                f"{kinds[False]}: has no colour, so that of {kinds[True]} would be lost; give the tiles one "
                "point format, or voxelize with --features or --stats that name no colour, or give --no-tiles"
            )
        joint = join(blanks, self._settings.needs_field) if len(blanks) > 1 else blanks[0]
        if reading.needed and not isinstance(joint.fields, Packed):  # then each field would be unpacked
            with contextlib.suppress(DataError):  # the error that follows must list them all
                needed = with_identity(reading.needed, joint)
                joint = with_members(joint, fields={n: one for n, one in joint.fields.items() if n in needed})
        notices = {one.code: one for one in joint.notices[::-1] if self._is_worth_a_warning(one.code)}
        joint = with_members(joint, source=self.name, notices=tuple(notices.values()))
        return self.traits.with_system(joint, self.tiles)

    def _is_worth_a_warning(self, code: str) -> bool:
        """Voxels are not stored in the tiles' steps, and miss no field that they do not name."""
        if self._settings.operation != VOXELIZE:
            return True
        return code != "las-steps" and self._settings.request.used_fields is None

    def _uses_colour(self) -> bool:
        settings = self._settings
        return settings.request.used_fields is None or any(map(settings.needs_field, COLOUR))

    def __call__(self, scan: Scan, reading: Reading, rows: int | None) -> Iterator[Cloud]:
        own, is_empty = self.traits.reading(reading), True
        joint = self._joint(self.blanks(own, rows), reading)
        with contextlib.closing(Shelf(self.room, self._folder)) as shelf:
            repeats = Repeats(self.tiles, self._settings.request, shelf)
            for place, tile in enumerate(self.tiles):
                chunks = self.chunks_of(tile, own, rows)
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
        yield from (chunk for chunk, _ in self.with_brightest(decoded(tile, reading, rows)))
        self._unchanged.require(Scan(tile.path))

    def with_brightest(self, chunks: Iterable[Cloud]) -> Iterator[tuple[Cloud, NDArray[np.intp]]]:
        """One tile's chunks, with the rows of their brightest points if the job uses colour.

        At their end, it raises if the colours have another depth than the tiles before.
        """
        samples, uses_colour = [], self._uses_colour()
        for chunk in chunks:
            names = channels(chunk) if uses_colour and len(chunk) else ()
            rows = np.array([chunk[name].argmax() for name in names], np.intp)
            samples += [chunk.take(rows)] if names else []
            yield chunk, rows
        self.depths.add(samples)


def _conformed(chunk: Cloud, joint: Cloud) -> Cloud:
    return with_members(conform(chunk, joint), notices=joint.notices + chunk.notices)
