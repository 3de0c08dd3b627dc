"""From the inputs of one result to the scan that stands for their survey."""

from __future__ import annotations

from collections.abc import Sequence

from voxcli.errors import DataError, UsageError
from voxcli.grid import format_numbers
from voxcli.io.crs import check_same
from voxcli.io.las.outline import NoBox, Outline
from voxcli.io.reading import read_blank, read_outline
from voxcli.settings.values import Settings
from voxcli.sources.scans import Recording, Scan
from voxcli.sources.tiles.reach import needed_tiles
from voxcli.sources.tiles.reader import TileReader
from voxcli.sources.tiles.surveys import are_tiles, bounds_of_all, by_system, system_in
from voxcli.sources.tiles.traits import SurveyTraits
from voxcli.warning import DataWarning

LABEL_FILES = "a file of labels follows the rows of one tile; store the labels in a field, or give --no-tiles"


def survey_of(name: str, paths: Sequence[str], settings: Settings) -> Recording | None:
    """None if the LAS files at `paths` are no survey."""
    request, labels, files = settings.request, settings.labels, []
    for path in paths:
        try:
            files.append(read_outline(path, settings.reading))
        except NoBox:
            if not request.no_tiles:
                raise
    groups, files = by_system(files), [file for file in files if file.points]
    _require_one_system(groups, settings)
    if not (files and are_tiles(files, request, has_many_outputs=False)):
        return None
    if labels.files or labels.search == "required":
        if SurveyTraits(files, files).has_repeats:
            raise UsageError(f"{name}: the tiles overlap, and {LABEL_FILES}")
        return Recording(name, list(map(Scan, paths)))
    tiles = needed_tiles(files, settings)
    reader = TileReader(name, tiles or files[:1], SurveyTraits(tiles, files), settings)
    span = format_numbers(sum(bounds_of_all(files), ()))
    cause = f"no tile reaches the range, so only {files[0].path} was read; the survey spans {span}"
    warnings = () if tiles else (DataWarning("no-tile-in-range", cause),)
    return Recording(name, [reader.scan()], warnings=warnings, files=tuple(paths))


def _require_one_system(groups: Sequence[Sequence[Outline]], settings: Settings) -> None:
    named = [first for group in groups if (first := next(filter(_names_one, group), None))]
    if len(named) > 1:
        check_same([read_blank(file.path, settings.reading) for file in named])
    if named and (strays := [group[0] for group in groups if not any(map(_names_one, group))]):
        raise DataError(
            f"{strays[0].path}: has no coordinate reference system, and lies far from {named[0].path}, so it "
            "cannot take that one's; assign it its own, or process it apart"
        )


def _names_one(file: Outline) -> bool:
    return system_in(file.system) is not None
