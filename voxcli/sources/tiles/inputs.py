"""From the inputs of one result to the scan that stands for their survey."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from voxcli.errors import DataError, UsageError
from voxcli.grid import format_numbers
from voxcli.io.crs import check_same
from voxcli.io.las.outline import NoBox, Outline
from voxcli.io.reading import read_blank, read_outline
from voxcli.settings.values import Settings
from voxcli.sources.scans import Recording
from voxcli.sources.tiles.reader import Decoding, TileReader
from voxcli.sources.tiles.surveys import are_tiles, bounds_of_all, by_system, in_range, system_in
from voxcli.warning import DataWarning

LABEL_FILES = "a file of labels follows the rows of one tile; store the labels in a field, or give --no-tiles"


def follows_rows(settings: Settings) -> bool:
    """Whether something has a value for each point of the input, so that no tile may be passed over."""
    labels = settings.labels
    is_labelled = labels.in_memory or os.path.isfile(labels.named or "")
    return is_labelled or settings.request.point_map or settings.source_rows


def survey_of(name: str, paths: Sequence[str], settings: Settings) -> Recording | None:
    """None if the LAS files at `paths` are simply to be joined."""
    request, labels, files = settings.request, settings.labels, []
    for path in paths:
        with contextlib.suppress(*[NoBox] * request.no_tiles):
            files.append(read_outline(path, settings.reading))
    if not (files := [file for file in files if file.points]):
        return None
    _require_one_system(files, settings)
    if not are_tiles(files, request, has_many_outputs=False):
        return None
    tiles = files if follows_rows(settings) else in_range(files, request)
    reader = TileReader(name, tiles or files[:1], Decoding(tiles), settings)
    if labels.files or labels.search == "required":
        if Decoding(files).has_repeats:
            raise UsageError(f"{name}: the tiles overlap, and {LABEL_FILES}")
        return None
    cause = f"no tile reaches the range: the survey spans {format_numbers(sum(bounds_of_all(files), ()))}"
    warnings = () if tiles else (DataWarning("no-tile-in-range", cause),)
    return Recording(name, [reader.scan()], warnings=warnings, files=tuple(paths))


def _require_one_system(files: Sequence[Outline], settings: Settings) -> None:
    groups = by_system(files)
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
