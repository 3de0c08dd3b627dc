"""The surveys among a batch's inputs: what each tile's output depends on, and which shard makes it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxcli.batch import storage
from voxcli.batch.dataset import Dataset
from voxcli.batch.manifest import Made
from voxcli.batch.recipe import Recipe
from voxcli.batch.stamps import of_a_tile, survey_mark
from voxcli.batch.storage import Stamp
from voxcli.errors import DataError, OutputError, UsageError
from voxcli.io.formats import RASTERS
from voxcli.io.las.outline import Outline
from voxcli.io.reading import Reading, read_outline
from voxcli.operations.tiles.division import Division, TilePart, why_not_in_parts
from voxcli.options.table import DOWNSAMPLE
from voxcli.settings.unused import not_used
from voxcli.sources.scans import Scan
from voxcli.sources.tiles.inputs import LABEL_FILES
from voxcli.sources.tiles.overlaps import open_sides, rectangles_of
from voxcli.sources.tiles.reach import needed_tiles, why_not_by_boxes
from voxcli.sources.tiles.surveys import are_tiles, by_system
from voxcli.sources.tiles.traits import SurveyTraits
from voxcli.support.copies import with_members
from voxcli.warning import VoxcliWarning

if TYPE_CHECKING:
    from voxcli.batch.plan import PlannedOutput

_HEADER_BYTES, _REQUESTS_AT_ONCE = 1 << 16, 32


def _outline(reading: Reading, path: str) -> Outline | DataError:
    try:
        if not storage.is_url(path):
            return read_outline(path, reading)
        with storage.opened(path, _HEADER_BYTES) as file:
            return read_outline(path, with_members(reading, copies={path: file}))
    except DataError as error:
        return error.with_traceback(None)


def _outlines(paths: Sequence[str], reading: Reading) -> list[Outline | DataError]:
    read = functools.partial(_outline, reading)
    if not storage.is_url(paths[0]):
        return list(map(read, paths))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(read, paths))


class BatchTiles:
    def __init__(
        self, paths: list[str], earlier: Mapping[str, str], dataset: Dataset, recipe: Recipe
    ) -> None:
        """`earlier` has other tiles, and the names of their outputs, which the folder holds already."""
        self._recipe, self._earlier = recipe, earlier
        settings, request = recipe.settings, recipe.settings.request
        self._stamp_of = functools.cache(lambda path: dataset.stamps.get(path) or storage.stamp(path))
        self.warnings: list[VoxcliWarning] = []
        self._divisions: list[Division] = []
        self._places: dict[str, tuple[Division, int]] = {}
        self._idle: dict[str, TilePart] = {}
        self._lost: dict[str, DataError] = {}  # whose boxes are not known
        if request.grid.resolution is not None or request.target_points is not None:
            self.warnings += [not_used("tiles", "each file gets a grid of its own")] * request.tiles
            return
        paths = sorted([*paths, *earlier])
        found = dict(zip(paths, _outlines(paths, settings.reading), strict=True))
        files = [one for one in found.values() if isinstance(one, Outline)]
        lost = {path: one for path, one in found.items() if isinstance(one, DataError)}
        groups = by_system(files)
        others = len(paths) - sum(map(len, groups))
        surveys = [
            one for one in groups if len(one) + others > 1 and are_tiles(one, request, has_many_outputs=True)
        ]
        for survey in surveys:
            self._add(survey)
        if surveys or not groups:
            self._lost = lost
        for file in files if self._divisions else ():
            if not file.points:
                self._idle[file.path] = self._divisions[0].idle_part(file)

    @property
    def failures(self) -> list[tuple[str, str]]:
        """The tiles that are no inputs, and so have no task that could fail, each with its error."""
        cause = "is a tile of this folder's survey, and is lost"
        gone = {path: name for path, name in self._earlier.items() if path in self._lost}
        return [(path, f"{path}: {cause}; put it back, or delete {name}") for path, name in gone.items()]

    def _add(self, survey: Sequence[Outline]) -> None:
        settings = self._recipe.settings
        if flag := why_not_by_boxes(settings.request):
            raise _not_for_tiles(survey[0], survey[-1], f"with {flag} their boxes do not tell which")
        tiles = needed_tiles(survey, settings) or survey[:1]
        division = Division(tiles, SurveyTraits(tiles, survey), settings, first_number=len(self._places))
        self._divisions.append(division)
        self._places |= {tile.path: (division, place) for place, tile in enumerate(tiles)}
        self._idle |= {
            tile.path: division.idle_part(tile) for tile in survey if tile.path not in self._places
        }
        flag = why_not_in_parts(settings)
        for tile, others in zip(tiles, division.neighbours, strict=True) if flag else ():
            if others:
                raise _not_for_tiles(tile, tiles[others[0]], f"{flag} follows the points of one file")

    def require_earlier_up_to_date(self, ours: Mapping[str, Made]) -> None:
        """They are not among the inputs, so this run cannot make them again."""
        for path, name in self._earlier.items():
            now, before = self.stamp(path, self._stamp_of(path)), ours[name].input_stamp
            if path in self._places and survey_mark(now) != survey_mark(before):
                raise OutputError(
                    f"{name}: shares voxels with these tiles, and would have to be made again too; name "
                    f"{path} and the survey's other tiles as well, or write to another folder"
                )

    def share(
        self, outputs: Mapping[str, int], keys: Sequence[Scan], shard: tuple[int, int]
    ) -> list[tuple[str, int]]:
        """A shard's outputs. Its tiles lie together, so that few of their neighbours are another shard's."""
        (index, count), items = shard, {keys[number].path: (name, number) for name, number in outputs.items()}
        chosen = [item for item in outputs.items() if keys[item[1]].path not in self._places][index::count]
        for number, division in enumerate(self._divisions):
            places = np.array([place for place in division.order if division.tiles[place].path in items], int)
            own = _patch(division.cells[places], (index + number) % count, count)
            chosen += [items[division.tiles[place].path] for place in places[np.sort(own)]]
        return chosen

    def stamp(self, path: str, own: Stamp | None) -> Stamp | None:
        if own is None or (path not in self._places and path not in self._idle):
            return own
        if path in self._idle:
            return of_a_tile(own, ())
        division, place = self._places[path]
        others = [
            (other < place, self._stamp_of(division.tiles[other].path))
            for other in division.neighbours[place]
        ]
        lattice, system = division.grid.lattice, division.traits.system
        return of_a_tile(
            own, (others, system, lattice.dtype, self._shows_heights and (lattice.anchor[2], lattice.size[2]))
        )

    @functools.cached_property
    def _shows_heights(self) -> bool:
        """Whether the outputs tell how high their columns are, which all the tiles decide together."""
        recipe, request = self._recipe, self._recipe.settings.request
        shows = request.keep == "center" if recipe.operation == DOWNSAMPLE else recipe.suffix not in RASTERS
        return shows and request.grid.has_columns

    def with_parts(self, tasks: Sequence[PlannedOutput]) -> list[PlannedOutput]:
        faults = {task.input: fault for task in tasks if (fault := self._fault(task))}
        wanted: dict[Division, set[int]] = {division: set() for division in self._divisions}
        for task in tasks:
            if task.input in self._places and task.input not in faults:
                division, place = self._places[task.input]
                wanted[division].add(place)
        parts = self._idle | {
            part.own.tile.path: part
            for division, own in wanted.items()
            for part in division.parts(own).values()
        }

        def planned(task: PlannedOutput) -> PlannedOutput:
            if task.input not in faults:
                return task._replace(part=parts.get(task.input))
            scan = task.sample.scans[0]._replace(fault=faults[task.input])
            return task._replace(sample=task.sample._replace(scans=(scan,)))

        return list(map(planned, tasks))

    def _fault(self, task: PlannedOutput) -> str | None:
        path, key = task.input, task.sample.scans[0]
        if key.fault or path in self._lost:
            return key.fault or str(self._lost[path])
        if key.labels and (path in self._idle or (path in self._places and self._has_neighbours(path))):
            return f"{path}: shares voxels with other tiles, and {LABEL_FILES}"
        if not self._lost or path not in self._places:
            return None
        # A tile with no box is taken to fill a gap. An output that is out of date may have had it beside it.
        division, place = self._places[path]
        is_beside_a_gap, is_on_the_rim = self._open_sides[division]
        if not (is_beside_a_gap[place] or (is_on_the_rim[place] and task.is_stale)):
            return None
        lost, error = next(iter(self._lost.items()))
        way_out = (
            f"delete {self._earlier[lost]} if it is gone for good"
            if lost in self._earlier
            else "leave it out"
        )
        return (
            f"{path}: may share voxels with a tile that cannot be read ({error}); mend that one, or {way_out}"
        )

    def _has_neighbours(self, path: str) -> bool:
        division, place = self._places[path]
        return bool(division.neighbours[place])

    @functools.cached_property
    def _open_sides(self) -> dict[Division, tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
        return {division: open_sides(rectangles_of(division.tiles)) for division in self._divisions}


def _not_for_tiles(one: Outline, other: Outline, cause: str) -> UsageError:
    return UsageError(
        f"{one.path} and {other.path} are tiles that may share voxels, and {cause}; leave it out, or give "
        "--no-tiles to treat each alone"
    )


def _patch(cells: NDArray[Any], index: int, count: int) -> NDArray[np.intp]:
    """The rows of one among `count` compact groups of equal size, found by halving the longer side."""
    rows, centres = np.arange(len(cells)), cells[:, :2] + cells[:, 2:]
    while count > 1 and len(rows):
        rows = rows[centres[rows, np.ptp(centres[rows], axis=0).argmax()].argsort(kind="stable")]
        cut = len(rows) * (half := count // 2) // count
        rows, index, count = (
            (rows[:cut], index, half) if index < half else (rows[cut:], index - half, count - half)
        )
    return rows
