"""Which files are the tiles of one survey, and which of those a range needs, from their headers alone."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from voxcli.cloud import XYZ, Cloud, Crs
from voxcli.errors import DataError
from voxcli.grid import Bounds, make_lattice
from voxcli.io import crs
from voxcli.io.las.outline import Outline, Records
from voxcli.request import Request
from voxcli.sources.tiles.overlaps import meeting_pairs, rectangles_of
from voxcli.steps.applying import mark
from voxcli.steps.base import Chunk
from voxcli.steps.compiling import steps_of
from voxcli.support.copies import with_members

# Coordinates that are so far from 0, 0 are a map's, even if the file names no reference system.
_ON_A_MAP = 10_000
_NEARBY = 100  # to a survey, however small its tiles are
_EITHER = "give --tiles if they are one survey, or --no-tiles to treat each alone"
_ON_THE_BORDER = 1e-3  # in steps of a file's coordinates


@functools.lru_cache(maxsize=64)
def system_in(records: Records) -> Crs | None:
    return crs.from_records(dict(records))


def bounds_of_all(tiles: Sequence[Outline]) -> Bounds:
    lows, highs = zip(*((tile.low, tile.high) for tile in tiles), strict=True)
    return tuple(map(min, zip(*lows, strict=True))), tuple(map(max, zip(*highs, strict=True)))


def by_system(files: Sequence[Outline]) -> list[list[Outline]]:
    """The files of each coordinate reference system, in their order.

    One that names none belongs to the first survey that it lies in or beside, or else to those like it.
    """
    firsts: list[Records] = []

    @functools.cache
    def first_like(records: Records) -> Records:
        firsts.append(next((one for one in firsts if crs.are_same(dict(one), dict(records))), records))
        return firsts[-1]

    named: dict[Records, list[Outline]] = {}
    for file in files:
        if system_in(file.system):
            named.setdefault(first_like(file.system), []).append(file)
    extents = {records: bounds_of_all(own) for records, own in named.items()}
    groups: dict[Records | bool, list[Outline]] = {}
    for file in files:
        if system_in(file.system):
            groups.setdefault(first_like(file.system), []).append(file)
        else:
            beside = (one for one, bounds in extents.items() if _is_beside(file, bounds, named[one][0]))
            groups.setdefault(next(beside, is_on_a_map(file)), []).append(file)
    return list(groups.values())


def _is_beside(file: Outline, survey: Bounds, tile: Outline) -> bool:
    """Whether it is no farther from the `survey` than it, or one of that survey's tiles, is wide."""
    reach = max(_NEARBY, *(math.dist(one.low[:2], one.high[:2]) for one in (file, tile)))
    return all(max(survey[0][n] - file.high[n], file.low[n] - survey[1][n]) <= reach for n in (0, 1))


def is_on_a_map(file: Outline) -> bool:
    """If not, it may be a scan in a frame of its own."""
    distance = max(*file.low[:2], *(-end for end in file.high[:2]))
    return distance > _ON_A_MAP or system_in(file.system) is not None


def are_tiles(files: Sequence[Outline], request: Request, has_many_outputs: bool) -> bool:
    """Whether files of one system, which all have points, are one survey. Raises if they may be, or not."""
    if request.tiles or request.no_tiles:
        return request.tiles
    rectangles, are_placed, overlapping = rectangles_of(files), any(map(is_on_a_map, files)), None
    for ones, others in meeting_pairs(rectangles):
        inner, outer = np.append(ones, others), np.append(others, ones)
        shares = _covered_shares(rectangles[inner], rectangles[outer])
        if not shares.any():
            continue
        most = shares.argmax()
        overlapping = covered, covering = files[inner[most]].path, files[outer[most]].path
        if shares[most] > 0.5 and are_placed:
            raise DataError(
                f"{covering}: covers most of {covered}, as a second flight or a wide buffer does;  {_EITHER}"
            )
        if shares[most] > 0.5:
            return False
    if overlapping and has_many_outputs and not are_placed:
        raise DataError(
            f"{overlapping[0]}: overlaps {overlapping[1]}, and with no coordinate reference system each may "
            f"be in a frame of its own; {_EITHER}"
        )
    return True


def _covered_shares(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Of each inner rectangle's area. One with no width is covered unless it lies on the other's edge."""
    sides = inner[:, 2:] - inner[:, :2]
    shared = np.minimum(inner[:, 2:], outer[:, 2:]) - np.maximum(inner[:, :2], outer[:, :2])
    is_inside = ((outer[:, :2] < inner[:, :2]) & (inner[:, 2:] < outer[:, 2:])) | (
        (outer[:, :2] == inner[:, :2]) & (inner[:, 2:] == outer[:, 2:])
    )
    return np.divide(shared, sides, out=is_inside.astype(float), where=sides > 0).prod(axis=1)


def moved(cloud: Cloud, request: Request) -> Cloud:
    """Its coordinates as the request's steps leave them. It may have no other fields."""
    if (moving := request.derived(_moving_steps)) is None:
        return cloud
    bare = with_members(cloud, fields={axis: cloud[axis] for axis in XYZ})
    return with_members(mark(Chunk(bare), steps_of(moving))[0].cloud, is_moved=request.transform is not None)


def _moving_steps(request: Request) -> Request | None:
    scale = {name: factor for name, factor in (request.scale or {}).items() if name.lower() in XYZ}
    return Request(scale=scale or None, transform=request.transform) if scale or request.transform else None


def corners_of(tiles: Sequence[Outline], request: Request) -> Cloud:
    """The eight of each tile's box in turn, where the steps take them."""
    boxes = np.array([(tile.low, tile.high) for tile in tiles], np.float64)
    ends = np.array(list(itertools.product((0, 1), repeat=3))).T
    fields = {axis: boxes[:, ends[place], place].ravel() for place, axis in enumerate(XYZ)}
    return moved(Cloud(fields, tiles[0].path, "las", crs=system_in(tiles[0].system)), request)


def in_range(tiles: Sequence[Outline], request: Request) -> list[Outline]:
    """Those whose boxes reach the grid's range in x and y."""
    if (box := request.grid.range) is None or request.clamp or request.coordinates != "cartesian":
        return list(tiles)
    size = np.array(request.grid.voxel_size[:2])
    low, high = np.array(box[:2]), np.maximum(box[3:5], make_lattice(request.grid, "float64").box()[3:5])
    if request.keeps_bits or request.rounding != "floor" or request.derived(_moving_steps):
        slack = size + np.maximum(abs(low), abs(high)) * 2.0**-22
        low, high = low - slack, high + slack
    else:  # a point on a border is in the upper cell
        slack = _ON_THE_BORDER * min(min(tile.scales) for tile in tiles)
        low, high = low - slack, high - slack
    corners = corners_of(tiles, request).table(XYZ[:2], np.float64).reshape(-1, 8, 2)
    return list(itertools.compress(tiles, ((corners.max(1) >= low) & (corners.min(1) < high)).all(axis=1)))
