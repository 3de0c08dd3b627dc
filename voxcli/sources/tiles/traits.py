"""What must be the same for all of a survey's tiles, whichever of them are read together."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Sequence

from voxcli.cloud import Cloud
from voxcli.io import crs
from voxcli.io.las.outline import Outline
from voxcli.io.reading import Reading
from voxcli.sources.tiles.overlaps import meeting_pairs, rectangles_of
from voxcli.sources.tiles.repeats import IDENTITY
from voxcli.sources.tiles.surveys import system_in
from voxcli.support.copies import with_members


class SurveyTraits:
    def __init__(self, tiles: Sequence[Outline], survey: Sequence[Outline]) -> None:
        """`tiles` are those of the `survey` that the job needs."""
        self.has_repeats = any(len(ones) for ones, _ in meeting_pairs(rectangles_of(tiles)))
        self._are_alike = len({tile.layout for tile in tiles}) == 1
        spellings = collections.Counter(tile.system for tile in survey).most_common()
        self.system = next((records for records, _ in spellings if system_in(records)), ())

    def reading(self, reading: Reading) -> Reading:
        """One that decodes the same layers of every tile, so that their records join."""
        needed = reading.needed if self._are_alike else None
        if needed and self.has_repeats:
            needed = functools.partial(with_identity, needed)
        return with_members(reading, needed=needed)

    def with_system(self, cloud: Cloud, tiles: Sequence[Outline]) -> Cloud:
        """The `tiles`' cloud, in the system as most tiles spell it: GDAL joins no rasters that differ."""
        if all(tile.system == self.system for tile in tiles) or not (named := system_in(self.system)):
            return cloud
        if (definition := crs.definition_in(dict(self.system))) is None:
            return cloud
        return with_members(cloud, crs=crs.defined_as(named, definition))


def with_identity(needed: Callable[[Cloud], Collection[str]], schema: Cloud) -> set[str]:
    return {*needed(schema), *(name for name in IDENTITY if name in schema.fields)}
