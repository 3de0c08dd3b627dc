"""One raster of a whole survey, made a tile at a time."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.errors import UsageError
from voxcli.grid import union
from voxcli.io.atomic import scratch_for
from voxcli.io.geotiff import TILE, Tile, tiles_along, write_geotiff
from voxcli.job import Job
from voxcli.operations.base import Outcome, Report
from voxcli.operations.facts import counts_and_grid
from voxcli.operations.tiles.division import Division, TilePart, why_not_by_boxes, why_not_in_parts
from voxcli.operations.tiles.part_reader import PartReader
from voxcli.operations.voxelize import raster
from voxcli.operations.voxelize.exports import arrays_left_out
from voxcli.operations.voxelize.operation import VoxelizeOutcome
from voxcli.sources.tiles.inputs import follows_rows
from voxcli.sources.tiles.reader import TileReader, shelf_room
from voxcli.sources.tiles.shelf import Shelf
from voxcli.voxels import Dropped, Record, Voxels, explain_empty
from voxcli.warning import VoxcliWarning, Warnings

_ROWS = 1 << 18


class _TypesDiffer(Exception):
    """Some tiles' features need float64, and the others' do not."""


def mosaic_of(job: Job, survey: TileReader) -> Mosaic | None:
    """None if the job needs all the survey's points at once."""
    settings, request = job.settings, job.request
    if why_not_by_boxes(request) or why_not_in_parts(settings) or follows_rows(settings):
        return None
    if job.wants != "file" or request.grid.resolution is not None:
        return None
    division = Division(survey.tiles, settings)
    try:
        raster.require_raster(str(job.output), request, division.grid.lattice)
    except UsageError:
        if request.steps:  # which may drop the points that make it too high or too wide
            return None
        raise
    return Mosaic(job, survey, division)


class Mosaic(Outcome[Voxels]):
    """The work is done as it is written. Pixels wait on a shelf until their block of the file is complete."""

    _record: Record  # of the parts so far, on the lattice that the headers give
    _pixel: np.dtype[Any]  # its place in its block, and its features

    def __init__(self, job: Job, survey: TileReader, division: Division) -> None:
        self._job, self._survey, self._division = job, survey, division

    def result(self) -> None:
        return None

    def write(self, output: str, overwrite: bool) -> Warnings:
        with contextlib.suppress(_TypesDiffer):
            return self._write(output, overwrite)
        settings = self._job.settings.with_request(self._job.request.replace(dtype="float64"))
        self._job, self._division = (
            self._job._replace(settings=settings),
            Division(self._survey.tiles, settings),
        )
        return self._write(output, overwrite)

    def _write(self, output: str, overwrite: bool) -> Warnings:
        self._facts: Report = {}
        self._notices: dict[Any, VoxcliWarning] = {}
        self._spans: list[tuple[int, ...]] = []  # the cells of each part that has points
        self._survey.repeats = self._survey.spilled_bytes = 0
        with contextlib.closing(Shelf(shelf_room(self._job.settings), scratch_for(output))) as shelf:
            steps = self._blocks_after_each_part(shelf)
            blocks = itertools.chain(next(steps), itertools.chain.from_iterable(steps))
            planned = raster.raster_of(output, self._record, self._pixel["features"].base.name)
            warnings = write_geotiff(
                output,
                planned,
                blocks,
                overwrite,
                lambda: raster.raster_of(output, self._fitted(), planned.dtype),
            )
        self._survey.spilled_bytes += shelf.written
        empty = () if self._facts["voxels"] else (explain_empty(self._fitted()),)
        self.warnings = (*self._notices.values(), *empty)
        return warnings + arrays_left_out(self._arrays, raster.HELD_ARRAYS, "raster", output)

    def _blocks_after_each_part(self, shelf: Shelf) -> Iterator[Iterator[Tile]]:
        survey, lattice = self._survey, self._division.grid.lattice
        kinds = {tile.layout: tile for tile in survey.tiles}.values()
        survey.require_alike(kinds, self._job.settings.reading)
        parts = list(self._division.parts(range(len(survey.tiles))).values())
        last_turns = np.full((tiles_along(lattice.shape[1]), tiles_along(lattice.shape[0])), -1)
        for turn, part in enumerate(parts):
            last_turns[self._blocks_of(part)] = turn
        numbers = np.arange(last_turns.size).reshape(last_turns.shape)
        done, total = 0, sum(tile.points for tile in survey.tiles)
        for turn, part in enumerate(parts):
            self._make(part, shelf)
            if self._job.progress and len(parts) > 1:
                self._job.progress("tiles", done := done + part.own.tile.points, total)
            blocks = self._blocks_of(part)
            yield self._finished(numbers[blocks][last_turns[blocks] == turn].tolist(), shelf)

    def _blocks_of(self, part: TilePart) -> tuple[slice, slice]:
        lattice = self._division.grid.lattice
        corners = np.reshape(part.own.cells, (2, 2)) - lattice.offset[:2]
        (west, south), (east, north) = corners.clip(0, np.subtract(lattice.shape[:2], 1)).astype(int).tolist()
        top, bottom = lattice.shape[1] - 1 - north, lattice.shape[1] - 1 - south
        return slice(top // TILE, bottom // TILE + 1), slice(west // TILE, east // TILE + 1)

    def _make(self, part: TilePart, shelf: Shelf) -> None:
        job, survey = self._job, self._survey
        reader = PartReader(part, job.settings, shelf)
        reader.depths = survey.depths
        reader.may_spill(job.settings, job.output)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(reader.close)
            sample, settings = job.sample._replace(scans=(reader.scan(),)), part.settings_from(job.settings)
            outcome = VoxelizeOutcome(
                job._replace(sample=sample, settings=settings, progress=None, cleanup=cleanup)
            )
            rows = outcome.rows()
            for voxels in rows.parts(_ROWS):
                self._shelve(voxels, shelf)
            self._add(rows.record, outcome.facts())
        self._arrays, self.storage = rows.arrays, self.storage or outcome.storage
        for warning in outcome.warnings:
            if warning.code != "empty":
                self._notices.setdefault((warning.code, warning.fix), warning)
        survey.repeats += reader.repeats
        survey.spilled_bytes += reader.spilled_bytes + outcome.spilled_bytes()
        job.timer.lap("write")

    def _shelve(self, voxels: Voxels, shelf: Shelf) -> None:
        pixel = np.dtype(
            [("place", np.uint16), ("features", voxels.features.dtype, voxels.features.shape[1:])]
        )
        if self._facts and pixel != self._pixel:
            raise _TypesDiffer
        self._pixel = pixel
        for number, places, features in raster.by_block(voxels, self._division.grid.lattice):
            pixels = np.empty(len(places), pixel)
            pixels["place"], pixels["features"] = places, features
            shelf.add(f"block-{number}", pixels)

    def _finished(self, numbers: list[int], shelf: Shelf) -> Iterator[Tile]:
        for number in numbers:
            shelf.finish(name := f"block-{number}")
            if pieces := list(shelf.read(name, self._pixel)):
                pixels: NDArray[Any] = np.concatenate(pieces)
                yield from raster.tiles_of(number, pixels["place"], pixels["features"], self._record.lattice)
            shelf.discard(name)
        self._job.timer.lap("write")

    def _add(self, record: Record, facts: Report) -> None:
        if facts["voxels"] or record.dropped.min_points:
            self._spans.append(
                (*record.lattice.offset[:2], *np.add(record.lattice.offset, record.lattice.shape)[:2])
            )
        if not self._facts:
            self._facts = facts | {"voxels": 0}
            self._record = record._replace(lattice=self._division.grid.lattice, points=0, dropped=Dropped())
        so_far, most = self._record, "most_points_in_a_voxel"
        self._record = so_far._replace(
            points=so_far.points + record.points,
            dropped=so_far.dropped.plus(record.dropped),
            bounds=union(so_far.bounds, record.bounds),
            crs=so_far.crs or record.crs,
        )
        self._facts["voxels"] += facts["voxels"]
        self._facts[most] = max(self._facts[most], facts[most])

    def _fitted(self) -> Record:
        """With a fitted grid cut down to the points that the steps have left."""
        lattice = self._record.lattice
        if self._job.request.grid.range is not None:
            return self._record
        spans = np.array(self._spans or [(*lattice.offset[:2], *np.add(lattice.offset[:2], 1))])
        first, shape = spans[:, :2].min(axis=0), spans[:, 2:].max(axis=0) - spans[:, :2].min(axis=0)
        offset = (*first.tolist(), lattice.offset[2])
        return self._record._replace(
            lattice=dataclasses.replace(lattice, offset=offset, shape=(*shape.tolist(), 1))
        )

    def spilled_bytes(self) -> int:
        return 0  # the survey counts those of all its parts

    def facts(self) -> Report:
        return self._facts | counts_and_grid(self._fitted())
