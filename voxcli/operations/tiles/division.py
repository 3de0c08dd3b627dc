"""Dividing a survey's voxels among its tiles, from their headers.

The tiles are put in the order of a line that sweeps over the survey. A column of cells belongs to the last
tile whose box reaches it. So a tile needs points only of earlier ones, which leave them behind as they are
decoded, and only those along the line are waiting at any time.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli import backends
from voxcli.cells.borders import goes_by_decimals, places, voxelizing_lattice
from voxcli.cloud import XYZ, Cloud
from voxcli.grid import Lattice
from voxcli.io.las.outline import Outline
from voxcli.options.table import DOWNSAMPLE, OPTIONS
from voxcli.request import Numbers, Request
from voxcli.settings.values import Settings
from voxcli.sources.tiles.overlaps import neighbours
from voxcli.sources.tiles.reach import corners_of
from voxcli.sources.tiles.repeats import round_alike
from voxcli.sources.tiles.traits import SurveyTraits
from voxcli.support.copies import with_members

# The first and the last cell in x and y, counted from the grid's anchor.
Cells = Numbers


def grown(cells: Cells, margin: int) -> Cells:
    west, south, east, north = cells
    return (west - margin, south - margin, east + margin, north + margin) if margin else cells


def why_not_in_parts(settings: Settings) -> str | None:
    """The flag that follows the order of all the points, and so has no meaning for a part of them."""
    request = settings.request
    given = {
        "max_voxels": request.max_voxels is not None,
        "shuffle": request.shuffle is not None,
        "point_map": request.point_map,
        "source_rows": settings.source_rows,
    }
    return next((OPTIONS[name].flag for name in given if given[name]), None)


class SurveyGrid(NamedTuple):
    """The cells that the operation would give the whole survey."""

    lattice: Lattice
    finest: Outline  # of the tiles. Its scales stand for the joint header's
    by_decimals: bool
    heights: Numbers  # the lowest and the highest

    def columns(self, cloud: Cloud, request: Request) -> NDArray[Any]:
        """`[2, N]`: the x and y cells of points that the steps have moved, also beyond the lattice."""
        lattice, cloud = self.lattice, with_members(cloud, header=self.finest)
        if self.by_decimals:
            xyz = places(cloud, lattice, request, backends.shared("auto"))
        else:
            xyz = cloud.table(XYZ[:2], lattice.dtype)
        anchor, size = np.array([lattice.anchor[:2], lattice.size[:2]], lattice.dtype)[..., None]
        steps = np.subtract(xyz.T[:2], anchor, order="C")
        steps /= size
        return (np.rint if request.rounding == "nearest" else np.floor)(steps, out=steps)  # type: ignore[no-any-return]


class Giver(NamedTuple):
    """A tile, and the later ones that are waiting for its edges."""

    number: int  # among all of a run's tiles, in the order in which their points are joined
    tile: Outline
    cells: Cells
    takers: tuple[tuple[int, Cells], ...]

    def only_for(self, number: int) -> Giver:
        return self._replace(takers=tuple(taker for taker in self.takers if taker[0] == number))


class TilePart(NamedTuple):
    """The voxels that one tile owns: those in its cells, but for the `ceded` ones."""

    own: Giver
    ceded: tuple[Cells, ...]
    givers: tuple[Giver, ...]  # the earlier tiles that reach its cells
    grid: SurveyGrid
    traits: SurveyTraits
    margin: int = 0  # the cells by which a point's copies may lie apart, where tiles round differently
    is_idle: bool = False  # it has no points, or none in the range, and is not read

    def by_itself(self) -> TilePart:
        """For a worker that has nowhere to leave edges for the others."""
        own, *givers = (one.only_for(self.own.number) for one in (self.own, *self.givers))
        return self._replace(own=own, givers=tuple(givers))

    def settings_from(self, settings: Settings) -> Settings:
        """With the survey's precision, and the height of its columns."""
        lattice, (low, high), request = self.grid.lattice, self.grid.heights, settings.request
        x, y = np.add(self.own.cells[:2], 0.25) * lattice.size[:2] + lattice.anchor[:2]
        dtype = "float64" if lattice.dtype == "float64" else request.dtype
        return settings.with_request(request.replace(dtype=dtype, least_bounds=(x, y, low, x, y, high)))


class Division:
    def __init__(
        self, tiles: Sequence[Outline], traits: SurveyTraits, settings: Settings, first_number: int = 0
    ) -> None:
        """Each of the `tiles` has points. They are known by their places among them."""
        self.tiles, self._first_number, request = tiles, first_number, settings.request
        finest = min(tiles, key=lambda tile: np.prod(tile.scales))
        corners = with_members(corners_of(tiles, request), header=finest)
        bounds = corners.bounds()
        assert bounds is not None
        fitted = None if request.grid.range else bounds
        if settings.operation == DOWNSAMPLE:
            from voxcli.operations.downsample.cells import downsampling_lattice

            lattice, by_decimals = downsampling_lattice(corners, request, fitted)[0], True
        else:
            lattice = voxelizing_lattice(corners, request, fitted)[0]
            by_decimals = goes_by_decimals(corners, request)
        self.grid = SurveyGrid(lattice, finest, by_decimals, (bounds[0][2], bounds[1][2]))
        columns = self.grid.columns(corners, request).reshape(2, -1, 8)
        self.cells = np.concatenate([columns.min(axis=2), columns.max(axis=2)]).T.astype(np.float64)
        self.traits, self._margin = traits, 0
        if self.traits.has_repeats and not round_alike(tiles):
            unit = finest._replace(low=(0, 0, 0), high=(1, 1, 1))
            stretch = np.ptp(corners_of([unit], request).table(XYZ[:2], np.float64), axis=0)
            self._margin = (
                int(max(max(tile.scales) for tile in tiles) * (stretch / lattice.size[:2]).max()) + 1
            )
        self.neighbours = neighbours(np.add(self.cells, [0, 0, self._margin, self._margin]))
        # The line is slanted, so that the boxes' jitter does not decide between neighbours.
        self.order: list[int] = (self.cells @ [1, 2, 1, 2]).argsort(kind="stable").tolist()
        self._turns = np.argsort(self.order).tolist()

    def parts(self, wanted: Container[int]) -> dict[int, TilePart]:
        """Those at the `wanted` places, in the order in which they are best made."""
        cells, turns = list(map(tuple, self.cells.tolist())), self._turns
        margin = self._margin

        def number(place: int) -> int:
            """Of copies that lie apart, the earlier tile's must count, since it cannot know of the other."""
            return self._first_number + (turns[place] if margin else place)

        def later(place: int) -> list[int]:
            return [other for other in self.neighbours[place] if turns[other] > turns[place]]

        @functools.cache
        def giver(place: int) -> Giver:
            takers = tuple((number(one), grown(cells[one], margin)) for one in later(place) if one in wanted)
            return Giver(number(place), self.tiles[place], cells[place], takers)

        def part(place: int) -> TilePart:
            givers = tuple(giver(other) for other in self.neighbours[place] if turns[other] < turns[place])
            ceded = tuple(cells[other] for other in later(place))
            return TilePart(giver(place), ceded, givers, self.grid, self.traits, margin)

        return {place: part(place) for place in self.order if place in wanted}

    def idle_part(self, tile: Outline) -> TilePart:
        """Its empty output lies within the survey, so that a mosaic does not grow by it."""
        own = Giver(-1, tile, tuple(self.cells[0].tolist()), ())
        return TilePart(own, (), (), self.grid, self.traits, is_idle=True)
