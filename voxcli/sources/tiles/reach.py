"""Where the steps take a tile's box, and which tiles a job needs."""

from __future__ import annotations

import itertools
import os
from collections.abc import Sequence

import numpy as np

from voxcli.cloud import XYZ, Cloud
from voxcli.grid import make_lattice
from voxcli.io.las.outline import Outline
from voxcli.request import Request
from voxcli.settings.values import Settings
from voxcli.sources.tiles.surveys import system_in
from voxcli.steps.applying import mark
from voxcli.steps.base import Chunk
from voxcli.steps.compiling import steps_of
from voxcli.support.copies import with_members

_ON_THE_BORDER = 1e-3  # in steps of a file's coordinates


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


def why_not_by_boxes(request: Request) -> str | None:
    """The flag under which a tile's box does not tell which cells it shares, if there is one."""
    if request.coordinates != "cartesian":
        return "--coordinates"
    return "--clamp" if request.clamp and request.grid.range is not None else None


def follows_rows(settings: Settings) -> bool:
    """Whether something has a value for each point of the input, so that no tile may be passed over."""
    labels = settings.labels
    is_labelled = labels.in_memory or os.path.isfile(labels.named or "")
    return is_labelled or settings.request.point_map or settings.source_rows


def needed_tiles(tiles: Sequence[Outline], settings: Settings) -> list[Outline]:
    """Those whose boxes reach the grid's range in x and y."""
    request, box = settings.request, settings.request.grid.range
    if box is None or why_not_by_boxes(request) or follows_rows(settings):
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
