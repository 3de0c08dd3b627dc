"""Which files are the tiles of one survey, from their headers alone."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import Crs
from voxcli.errors import DataError
from voxcli.grid import Bounds
from voxcli.io import crs
from voxcli.io.las.outline import Outline, Records
from voxcli.request import Request
from voxcli.sources.tiles.overlaps import Rectangles, meet, meeting_pairs, rectangles_of

# Coordinates that are so far from 0, 0 are a map's, even if the file names no reference system.
_ON_A_MAP = 10_000
_NEARBY = 100  # however small the tiles are
_MOST_NEIGHBOURS = 8
_BUFFERS_VARY = 1.1  # in width, since a box ends at a point
_EITHER = "give --tiles if they are one survey, or --no-tiles to take each as it is"


@functools.lru_cache(maxsize=64)
def system_in(records: Records) -> Crs | None:
    return crs.from_records(dict(records))


def bounds_of_all(tiles: Sequence[Outline]) -> Bounds:
    lows, highs = zip(*((tile.low, tile.high) for tile in tiles), strict=True)
    return tuple(map(min, zip(*lows, strict=True))), tuple(map(max, zip(*highs, strict=True)))


def by_system(files: Sequence[Outline]) -> list[list[Outline]]:
    """The files that have points, in their order, for each coordinate reference system.

    One that names none takes that of its region. Of the rest, those on a map are kept from the others.
    """
    firsts: list[Records] = []

    @functools.cache
    def system_of(records: Records) -> Records | None:
        if system_in(records) is None:
            return None
        firsts.append(next((one for one in firsts if crs.are_same(dict(one), dict(records))), records))
        return firsts[-1]

    files = [file for file in files if file.points]
    keys: list[Records | bool | None] = [system_of(file.system) for file in files]
    for region in _regions(files) if None in keys else ():
        named = next(filter(None, (keys[place] for place in region)), None)
        shared = named or any(_is_on_a_map(files[place]) for place in region)
        for place in region:
            keys[place] = keys[place] or shared
    groups: dict[Any, list[Outline]] = {}
    for key, file in zip(keys, files, strict=True):
        groups.setdefault(key, []).append(file)
    return list(groups.values())


def _regions(files: Sequence[Outline]) -> list[list[int]]:
    """The places of the files that are joined by steps of about a tile's width."""
    side = max(_NEARBY, *(math.dist(file.low[:2], file.high[:2]) for file in files))
    squares: dict[tuple[int, int], list[int]] = {}
    for place, (x, y) in enumerate((rectangles_of(files)[:, :2] // side).astype(int).tolist()):
        squares.setdefault((x, y), []).append(place)
    regions = []
    while squares:
        found, region = [squares.popitem()], []
        for (x, y), places in found:
            region += places
            around = itertools.product((x - 1, x, x + 1), (y - 1, y, y + 1))
            found += [(square, squares.pop(square)) for square in around if square in squares]
        regions.append(sorted(region))
    return regions


def _is_on_a_map(file: Outline) -> bool:
    """If not, it may be a scan in a frame of its own."""
    distance = max(*file.low[:2], *(-end for end in file.high[:2]))
    return distance > _ON_A_MAP or system_in(file.system) is not None


def are_tiles(files: Sequence[Outline], request: Request, has_many_outputs: bool) -> bool:
    """Whether one of `by_system`'s groups is a survey. Raises if it may be, or not."""
    if request.tiles or request.no_tiles:
        return request.tiles
    rectangles, are_placed = rectangles_of(files), any(map(_is_on_a_map, files))
    if (pair := _furthest_overlap(rectangles)) is None:
        return True
    inner, outer, is_covered = files[pair[0]].path, files[pair[1]].path, pair[2]
    if is_covered and not are_placed and _share_a_place(rectangles):
        return False
    if is_covered:
        raise DataError(
            f"{outer}: covers most of {inner}, as a second flight or a wide buffer does; {_EITHER}"
        )
    if has_many_outputs and not are_placed:
        raise DataError(
            f"{inner}: overlaps {outer}, and with no coordinate reference system each may be in a frame "
            f"of its own; {_EITHER}"
        )
    return True


def _share_a_place(rectangles: Rectangles) -> bool:
    """As most scans or objects do that each have their own frame, and most tiles do not."""
    middle = np.median(rectangles[:, :2] + rectangles[:, 2:], axis=0) / 2
    return bool(meet(rectangles, np.tile(middle, 2)).mean() > 0.5)


def _furthest_overlap(rectangles: Rectangles) -> tuple[int, int, bool] | None:
    """A rectangle, another that overlaps it, and whether that covers most of it.

    A narrow tile at a survey's rim may lie within its neighbour's buffer. That is no cover, if the other
    tiles overlap as deeply.
    """
    example, buffers, covers = None, list[float](), list[tuple[float, int, int]]()
    for ones, others in meeting_pairs(rectangles):
        inner, outer = np.append(ones, others), np.append(others, ones)
        shares, depths = _overlaps(rectangles[inner], rectangles[outer])
        if shares.any():
            example = int(inner[shares.argmax()]), int(outer[shares.argmax()]), False
        is_covered = shares > 0.5
        buffers += depths[(shares > 0) & ~is_covered & ~np.roll(is_covered, len(ones))].tolist()
        covers += zip(*(one[is_covered].tolist() for one in (depths, inner, outer)), strict=True)
        if len(covers) > _MOST_NEIGHBOURS * len(rectangles):
            return (*max(covers)[1:], True)
    if covers and max(covers)[0] >= _BUFFERS_VARY * max(buffers, default=0):
        return (*max(covers)[1:], True)
    return example


def _overlaps(inner: Rectangles, outer: Rectangles) -> tuple[NDArray[Any], NDArray[Any]]:
    """The share of each inner rectangle's area that is in the outer one, and how far in from its edge.

    One with no width is covered unless it lies on that edge.
    """
    low, high = np.maximum(inner[:, :2], outer[:, :2]), np.minimum(inner[:, 2:], outer[:, 2:])
    depths, sides = np.minimum(high - outer[:, :2], outer[:, 2:] - low), inner[:, 2:] - inner[:, :2]
    is_inside = (depths > 0) | (outer[:, :2] == outer[:, 2:])
    shares = np.divide(high - low, sides, out=is_inside.astype(float), where=sides > 0)
    return shares.prod(axis=1), depths.min(axis=1)
