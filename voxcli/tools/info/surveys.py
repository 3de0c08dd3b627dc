"""What the headers of a survey's tiles say of it as a whole."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from voxcli.errors import DataError
from voxcli.io.reading import read_outline
from voxcli.options.table import READ
from voxcli.settings.resolve import resolve
from voxcli.sources.tiles.reader import TileReader
from voxcli.sources.tiles.surveys import are_tiles, bounds_of_all, by_system, system_in
from voxcli.sources.tiles.traits import SurveyTraits
from voxcli.tools.info.ranges import extent_facts
from voxcli.warning import DataWarning

_MOST_COUNTED_BYTES = 256 << 20  # of tiles that overlap, whose points have to be read to be counted
_ROWS = 1 << 20


def survey_facts(paths: Sequence[str], flags: dict[str, Any]) -> dict[str, Any]:
    """Nothing, unless the LAS files at `paths` are one survey."""
    settings, files, warnings = resolve(flags, READ), [], []
    for path in paths:
        try:
            files.append(read_outline(path, settings.reading))
        except DataError as error:
            warnings.append(DataWarning("tile-left-out", f"the survey's figures leave out {error}"))
    if len(files) < 2 or len(groups := by_system(files)) != 1:
        return {}
    may_be_flights = False
    try:
        if not are_tiles(tiles := groups[0], settings.request, has_many_outputs=False):
            return {}
    except DataError as doubt:
        warnings.append(DataWarning("covering-tiles", str(doubt)))
        may_be_flights = True
    stored, traits = sum(tile.points for tile in tiles), SurveyTraits(tiles, tiles)
    points = None if traits.has_repeats else stored
    if (
        points is None
        and not may_be_flights
        and sum(os.path.getsize(tile.path) for tile in tiles) <= _MOST_COUNTED_BYTES
    ):
        counting = settings.with_request(settings.request.replace(features=()))
        with contextlib.suppress(DataError):  # a job says what is wrong
            scan = TileReader(
                "the survey", tiles, traits, dataclasses.replace(counting, operation=None)
            ).scan()
            points = sum(map(len, scan.chunks(settings.reading, _ROWS)))
    system = next(filter(None, (system_in(tile.system) for tile in tiles)), None)
    return {
        "format": "survey",
        "tiles": len(files),
        "points": points,
        "stored_points": stored,
        **extent_facts(bounds_of_all(tiles)),
        "crs": system and system.name,
        "unit": system and system.unit,
        "warnings": warnings,
    }
