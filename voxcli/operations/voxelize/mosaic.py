"""One raster of a whole survey, made a tile at a time."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from voxcli.errors import UsageError
from voxcli.grid import Lattice, union
from voxcli.io.atomic import scratch_for
from voxcli.io.geotiff import TILE, Raster, Tile, tiles_along, write_geotiff
from voxcli.job import Job
from voxcli.operations.base import Outcome, Report
from voxcli.operations.facts import counts_and_grid
from voxcli.operations.tiles.division import Division, TilePart, why_not_in_parts
from voxcli.operations.tiles.part_reader import PartReader
from voxcli.operations.voxelize import raster
from voxcli.operations.voxelize.exports import arrays_left_out
from voxcli.operations.voxelize.operation import VoxelizeOutcome
from voxcli.sources.tiles.reach import follows_rows, why_not_by_boxes
from voxcli.sources.tiles.reader import TileReader, shelf_room
from voxcli.sources.tiles.shelf import Shelf
from voxcli.voxels import Dropped, Record, Voxels, explain_empty
from voxcli.warning import VoxcliWarning, Warnings

_ROWS = 1 << 18
_WRITER_BYTES = 14 << 20  # that GDAL and PROJ take once the first part is done


class _TypesDiffer(Exception):
    """Some tiles' features need float64, and the others' do not."""


def mosaic_of(job: Job, survey: TileReader) -> Mosaic | None:
    """None if the job needs all the survey's points at once."""
    settings, request = job.settings, job.request
    if why_not_by_boxes(request) or why_not_in_parts(settings) or follows_rows(settings):
        return None
    if job.wants != "file" or request.grid.resolution is not None:
        return None
    division = Division(survey.tiles, survey.traits, settings)
    try:
        raster.require_raster(str(job.output), request, division.grid.lattice)
    except UsageError:
        if request.steps:  # which may drop the points that make it too high or too wide
            return None
        raise
    return Mosaic(job, survey, division)


class _Canvas:
    """The pixels that wait on a shelf until their block of the file is complete."""

    def __init__(self, lattice: Lattice, parts: Sequence[TilePart], shelf: Shelf) -> None:
        self._lattice, self._parts, self._shelf = lattice, parts, shelf
        self._pixel: Any = None  # the type of its place in its block, and its features
        self._last_turns = np.full((tiles_along(lattice.shape[1]), tiles_along(lattice.shape[0])), -1)
        self._numbers = np.arange(self._last_turns.size).reshape(self._last_turns.shape)
        for turn, part in enumerate(parts):
            self._last_turns[self._blocks_of(part)] = turn

    @property
    def dtype(self) -> str:
        return str(self._pixel["features"].base.name)

    def _blocks_of(self, part: TilePart) -> tuple[slice, slice]:
        lattice = self._lattice
        corners = np.reshape(part.own.cells, (2, 2)) - lattice.offset[:2]
        (west, south), (east, north) = corners.clip(0, np.subtract(lattice.shape[:2], 1)).astype(int).tolist()
        top, bottom = lattice.shape[1] - 1 - north, lattice.shape[1] - 1 - south
        return slice(top // TILE, bottom // TILE + 1), slice(west // TILE, east // TILE + 1)

    def add(self, voxels: Voxels) -> None:
        features = voxels.features
        pixel = np.dtype([("place", np.uint16), ("features", features.dtype, features.shape[1:])])
        if self._pixel is not None and pixel != self._pixel:
            raise _TypesDiffer
        self._pixel = pixel
        for number, places, values in raster.by_block(voxels, self._lattice):
            pixels = np.empty(len(places), pixel)
            pixels["place"], pixels["features"] = places, values
            self._shelf.add(f"block-{number}", pixels)

    def complete_after(self, turn: int) -> Iterator[Tile]:
        """The blocks that no later part reaches, a band at a time."""
        blocks = self._blocks_of(self._parts[turn])
        for number in self._numbers[blocks][self._last_turns[blocks] == turn].tolist():
            self._shelf.finish(name := f"block-{number}")
            if pieces := list(self._shelf.read(name, self._pixel)):
                pixels = np.concatenate(pieces)
                yield from raster.tiles_of(number, pixels["place"], pixels["features"], self._lattice)
            self._shelf.discard(name)


class _SumOfParts:
    """What the parts report, as if of one result."""

    def __init__(self, lattice: Lattice, first: VoxelizeOutcome) -> None:
        """`lattice` is the one that the headers give."""
        self.arrays = first.rows().arrays
        self.record = first.rows().record._replace(lattice=lattice, points=0, dropped=Dropped())
        self._facts = first.facts() | {"voxels": 0}
        self._notices: dict[Any, VoxcliWarning] = {}
        # The first cell, and the one past the last, of each part that has points.
        self._spans: list[tuple[int, ...]] = []

    def add(self, part: VoxelizeOutcome) -> None:
        record, facts, so_far, most = part.rows().record, part.facts(), self.record, "most_points_in_a_voxel"
        if facts["voxels"] or record.dropped.min_points:
            first = record.lattice.offset[:2]
            self._spans.append((*first, *np.add(first, record.lattice.shape[:2])))
        self.record = so_far._replace(
            points=so_far.points + record.points,
            dropped=so_far.dropped.plus(record.dropped),
            bounds=union(so_far.bounds, record.bounds),
        )
        self._facts["voxels"] += facts["voxels"]
        self._facts[most] = max(self._facts[most], facts[most])
        for warning in part.warnings:
            if warning.code != "empty":
                self._notices.setdefault((warning.code, warning.fix), warning)

    def fitted(self) -> Record:
        """With a fitted grid cut down to the points that the steps have left."""
        lattice = self.record.lattice
        if self.record.request.grid.range is not None:
            return self.record
        spans = np.array(self._spans or [(*lattice.offset[:2], *np.add(lattice.offset[:2], 1))])
        first, end = spans[:, :2].min(axis=0), spans[:, 2:].max(axis=0)
        offset, shape = (*first.tolist(), lattice.offset[2]), (*(end - first).tolist(), 1)
        return self.record._replace(lattice=dataclasses.replace(lattice, offset=offset, shape=shape))

    def facts(self) -> Report:
        return self._facts | counts_and_grid(self.fitted())

    def warnings(self) -> Warnings:
        return (*self._notices.values(), *(() if self._facts["voxels"] else [explain_empty(self.fitted())]))


class Mosaic(Outcome[Voxels]):
    """The work is done as it is written."""

    _sum: _SumOfParts

    def __init__(self, job: Job, survey: TileReader, division: Division) -> None:
        self._job, self._survey, self._division = job, survey, division

    def result(self) -> None:
        return None

    def write(self, output: str, overwrite: bool) -> Warnings:
        survey, settings = self._survey, self._job.settings
        survey.require_alike({tile.layout: tile for tile in survey.tiles}.values(), settings.reading)
        with contextlib.suppress(_TypesDiffer):
            return self._write(output, overwrite)
        settings = settings.with_request(settings.request.replace(dtype="float64"))
        self._job, self._division = (
            self._job._replace(settings=settings),
            Division(survey.tiles, survey.traits, settings),
        )
        survey.repeats = 0
        return self._write(output, overwrite)

    def _write(self, output: str, overwrite: bool) -> Warnings:
        job, tiles = self._job, self._survey.tiles
        parts = list(self._division.parts(range(len(tiles))).values())

        def blocks() -> Iterator[Tile]:
            done, total = 0, sum(tile.points for tile in tiles)
            for turn, part in enumerate(parts):
                if turn:
                    self._make(part, shelf, canvas)
                yield from canvas.complete_after(turn)
                job.timer.lap("write")
                if job.progress and len(parts) > 1:
                    job.progress("tiles", done := done + part.own.tile.points, total)

        def of(record: Record) -> Raster:
            return raster.raster_of(output, record, canvas.dtype)

        with contextlib.closing(Shelf(shelf_room(job.settings), scratch_for(output))) as shelf:
            canvas = _Canvas(self._division.grid.lattice, parts, shelf)
            self._make(parts[0], shelf, canvas, is_first=True)  # which tells the bands and their type
            lost = write_geotiff(
                output, of(self._sum.record), blocks(), overwrite, lambda: of(self._sum.fitted())
            )
        self._survey.spilled_bytes += shelf.written
        self.warnings = self._sum.warnings()
        return lost + arrays_left_out(self._sum.arrays, raster.HELD_ARRAYS, "raster", output)

    def _make(self, part: TilePart, shelf: Shelf, canvas: _Canvas, is_first: bool = False) -> None:
        job, survey = self._job, self._survey
        reader = PartReader(part, job.settings, shelf)
        reader.depths = survey.depths
        if is_first and job.settings.memory_limit:  # so that a limit that is too low is refused at once
            reader.reserve = _WRITER_BYTES + survey.repeat_bytes(room=0)
        reader.may_spill(job.settings, job.output)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(reader.close)
            sample, settings = job.sample._replace(scans=(reader.scan(),)), part.settings_from(job.settings)
            outcome = VoxelizeOutcome(
                job._replace(sample=sample, settings=settings, progress=None, cleanup=cleanup)
            )
            for voxels in outcome.rows().parts(_ROWS):
                canvas.add(voxels)
            if is_first:
                self._sum = _SumOfParts(self._division.grid.lattice, outcome)
            self._sum.add(outcome)
        self.storage = self.storage or outcome.storage
        survey.repeats += reader.repeats
        survey.spilled_bytes += reader.spilled_bytes + outcome.spilled_bytes()

    def spilled_bytes(self) -> int:
        return 0  # the survey counts those of all its parts

    def facts(self) -> Report:
        return self._sum.facts()
