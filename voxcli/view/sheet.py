"""A folder of results as one contact sheet."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from voxcli.errors import DataError
from voxcli.io.atomic import atomic_write
from voxcli.support.extents import span
from voxcli.view.canvas import ALERT, BRIGHT, DIM, LEGEND_WIDTH, PANEL, Canvas, legend_height, shortened
from voxcli.view.dense_values import UnclearGrid
from voxcli.view.folders import count_voxels, failures_below, require_made, stored_scene
from voxcli.view.framing import union
from voxcli.view.panels import ZOOM, render
from voxcli.view.raster import TOP, Camera
from voxcli.view.scene import Look, Scene, check_look
from voxcli.view.series import Frame, mark_odd, share_colours
from voxcli.warning import DataWarning, OutputWarning, VoxcliWarning

MAX_TILES = 48

_TILE, _GAP, _CAPTION, _MARGIN = 240, 12, 46, 24
_CUBES_PER_TILE = 100_000


def write_sheet(
    folder: str, names: Sequence[str], output: str, overwrite: bool, look: Look, flags: Mapping[str, Any]
) -> list[VoxcliWarning]:
    """Draw a contact sheet of the results `names`, relative to `folder`, and return any warnings."""
    found = [Frame(name, count_voxels(os.path.join(folder, name), look, flags)) for name in names]
    tiles, warnings = _chosen(found), list[VoxcliWarning]()
    failures = failures_below(folder)
    for tile in tiles:
        try:
            require_made(tile.name, failures)
            tile.scene = stored_scene(
                os.path.join(folder, tile.name), look._replace(cubes=_CUBES_PER_TILE), flags
            )
        except DataError as error:
            if isinstance(error, UnclearGrid) and not look.company:  # and so are all the others
                raise
            tile.voxels, tile.odd = None, "unreadable"
            warnings.append(DataWarning("unreadable", str(error)))
    if scenes := [tile.scene for tile in tiles if tile.scene]:
        check_look(folder, look, scenes)
    share_colours(tiles, look.colour)
    odd = sum(bool(tile.odd) for tile in found)
    summary = f"{len(found):,} result{'s' * (len(found) > 1)}, {odd:,} odd"
    if len(tiles) < len(found):
        sampled = f"{len(tiles)} are shown: the oddest, and others at even steps"
        summary += f"; {sampled}"
        warnings.append(OutputWarning("not-drawn", f"of {len(found):,} results, {sampled}", source=folder))
    canvas = _draw(os.path.basename(os.path.abspath(folder)), summary, tiles)
    with atomic_write(output, overwrite) as file:
        canvas.save(file)
    return warnings


def _chosen(tiles: list[Frame]) -> list[Frame]:
    """Marks the odd tiles, and picks those to draw: up to half of them for being the oddest."""
    oddness = mark_odd(tiles)
    if len(tiles) <= MAX_TILES:
        return tiles
    oddest = sorted(range(len(tiles)), key=lambda number: -oddness[number])[: MAX_TILES // 2]
    picked = {number for number in oddest if tiles[number].odd}
    others = [number for number in range(len(tiles)) if number not in picked]
    picked.update(others[int(place)] for place in np.linspace(0, len(others) - 1, MAX_TILES - len(picked)))
    return [tiles[number] for number in sorted(picked)]


def _draw(title: str, summary: str, tiles: list[Frame]) -> Canvas:
    columns = min(max(math.ceil(math.sqrt(len(tiles) * 1.3)), 4), 8)
    width = 2 * _MARGIN + columns * (_TILE + _GAP) - _GAP
    scenes = [tile.scene for tile in tiles if tile.scene]
    header = 22 + (legend_height(scenes[0].colouring) if scenes else 94)
    canvas = Canvas(width, header + math.ceil(len(tiles) / columns) * (_TILE + _CAPTION + _GAP))
    canvas.text(_MARGIN, 32, shortened(title, width - LEGEND_WIDTH - 4 * _MARGIN, 24), BRIGHT, 24)
    canvas.text(_MARGIN, 64, summary, size=15)
    if scenes:
        canvas.legend(width - _MARGIN - LEGEND_WIDTH, 24, scenes[0].colouring)
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        left, top = _MARGIN + column * (_TILE + _GAP), header + row * (_TILE + _CAPTION + _GAP)
        outline = (left - 2, top - 2, left + _TILE + 1, top + _TILE + 1)
        canvas.draw.rectangle(outline, PANEL, ALERT if tile.odd else None, 2)
        caption = tile.odd
        if scene := tile.scene:
            # Results on one grid share a frame, so that a shifted or turned one shows.
            frame = union(*(other.frame for other in scenes if _same_range(scene, other)))
            camera = Camera.showing(frame, TOP, _TILE * ZOOM, _TILE * ZOOM, 0.94)
            canvas.image.paste(render(scene, camera), (left, top))
            remark = f" ({tile.odd})" if tile.odd else ""
            caption = f"{tile.voxels:,} voxels{remark}, {span(frame[:, :2]):.4g} across"
        canvas.text(left, top + _TILE + 15, shortened(tile.name, _TILE), BRIGHT)
        canvas.text(left, top + _TILE + 34, caption, ALERT if tile.odd else DIM, 13)
    return canvas


def _same_range(scene: Scene, other: Scene) -> bool:
    box = scene.shown.record.request.grid.range
    return scene is other or (box is not None and box == other.shown.record.request.grid.range)
