"""A folder of results as one contact sheet."""

from __future__ import annotations

import dataclasses
import math
import os
import statistics
import zipfile

import numpy as np

from voxcli.errors import DataError
from voxcli.io.atomic import atomic_write
from voxcli.io.result import load
from voxcli.view.canvas import ALERT, BRIGHT, DIM, LEGEND_WIDTH, PANEL, Canvas, shortened
from voxcli.view.colours import Colouring, choose, domain_of
from voxcli.view.framing import span, union
from voxcli.view.panels import ZOOM, render
from voxcli.view.raster import TOP, Camera
from voxcli.view.scene import Scene, make_scene
from voxcli.voxels import Voxels

MAX_TILES = 48

_TILE, _GAP, _CAPTION, _HEADER, _MARGIN = 240, 12, 46, 116, 24
_CUBES_PER_TILE = 100_000
# A result is odd if it has this many times more, or fewer, voxels than the median.
_ODD = 2


@dataclasses.dataclass
class _Tile:
    name: str
    voxels: int | None  # None: unreadable
    odd: str = ""
    scene: Scene | None = None


def write_sheet(folder: str, output: str, overwrite: bool, colour: str | None) -> list[str]:
    """Draw the results below `folder`, and return any warnings."""
    found = _find(folder)
    if not found:
        raise DataError(f"{folder}: holds no voxcli result (.npz); name a batch's output folder, or one file")
    tiles, warnings = _chosen(found), []
    for tile in tiles:
        try:
            tile.scene = _small_scene(os.path.join(folder, tile.name), colour)
        except DataError as error:
            tile.voxels, tile.odd = None, "unreadable"
            warnings.append(str(error))
    odd = sum(bool(tile.odd) for tile in found)
    summary = f"{len(found):,} result{'s' * (len(found) > 1)}, {odd:,} odd"
    if len(tiles) < len(found):
        sampled = f"{len(tiles)} are shown: the oddest, and others at even steps"
        summary += f"; {sampled}"
        warnings.append(f"{folder}: of {len(found):,} results, {sampled}")
    canvas = _draw(os.path.basename(os.path.abspath(folder)), summary, tiles)
    with atomic_write(output, overwrite) as file:
        canvas.save(file)
    return warnings


def _find(folder: str) -> list[_Tile]:
    """Every result below `folder`, with a voxel count that takes only a look at the file's header."""
    tiles = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for file in files:
            if file.startswith(".") or not file.lower().endswith(".npz"):
                continue
            path, voxels = os.path.join(parent, file), None
            try:
                with zipfile.ZipFile(path) as archive:
                    if not {"coords.npy", "counts.npy", "meta.npy"} <= set(archive.namelist()):
                        continue
                    with archive.open("counts.npy") as counts:
                        np.lib.format.read_magic(counts)
                        voxels = math.prod(np.lib.format.read_array_header_1_0(counts)[0])
            except (OSError, ValueError, zipfile.BadZipFile):
                pass
            tiles.append(_Tile(os.path.relpath(path, folder), voxels))
    return sorted(tiles, key=lambda tile: tile.name)


def _chosen(tiles: list[_Tile]) -> list[_Tile]:
    """Marks the odd tiles, and picks those to draw: up to half of them for being the oddest."""
    median = statistics.median([tile.voxels for tile in tiles if tile.voxels] or [1])
    oddness = [abs(math.log(tile.voxels / median)) if tile.voxels else math.inf for tile in tiles]
    for tile, distance in zip(tiles, oddness, strict=True):
        if not tile.voxels:
            tile.odd = "empty" if tile.voxels == 0 else "unreadable"
        elif distance > math.log(_ODD):
            tile.odd = "few" if tile.voxels < median else "many"
    if len(tiles) <= MAX_TILES:
        return tiles
    oddest = sorted(range(len(tiles)), key=lambda number: -oddness[number])[: MAX_TILES // 2]
    picked = {number for number in oddest if tiles[number].odd}
    others = [number for number in range(len(tiles)) if number not in picked]
    picked.update(others[int(place)] for place in np.linspace(0, len(others) - 1, MAX_TILES - len(picked)))
    return [tiles[number] for number in sorted(picked)]


def _small_scene(path: str, colour: str | None) -> Scene:
    """A scene that holds on to nothing but what its tile needs."""
    full = load(path)
    result = Voxels(full.coords, full.features, full.counts, full.record, labels=full.labels)
    scene = make_scene(path, result, colour=colour, most=_CUBES_PER_TILE)
    return dataclasses.replace(scene, result=scene.shown)


def _common_colourings(scenes: list[Scene]) -> list[Colouring]:
    """One colouring and one scale for all, so that equal colours mean equal values."""
    shared = set.intersection(*({each.name for each in scene.colourings} for scene in scenes))
    preferred = [scene.colouring.name for scene in scenes if scene.colouring.name in shared]
    name = statistics.mode(preferred or ["height"])
    own = [choose(scene.colourings, name, scene.title) for scene in scenes]
    pooled = np.concatenate([colouring.values for colouring in own])
    domain = domain_of(own[0].scale, pooled)
    return [dataclasses.replace(each, values=each.values.astype(pooled.dtype), domain=domain) for each in own]


def _draw(title: str, summary: str, tiles: list[_Tile]) -> Canvas:
    columns = min(max(math.ceil(math.sqrt(len(tiles) * 1.3)), 4), 8)
    width = 2 * _MARGIN + columns * (_TILE + _GAP) - _GAP
    canvas = Canvas(width, _HEADER + math.ceil(len(tiles) / columns) * (_TILE + _CAPTION + _GAP))
    canvas.text(_MARGIN, 32, shortened(title, width - LEGEND_WIDTH - 4 * _MARGIN, 24), BRIGHT, 24)
    canvas.text(_MARGIN, 64, summary, size=15)
    scenes = [tile.scene for tile in tiles if tile.scene]
    colourings = dict(zip(scenes, _common_colourings(scenes), strict=True)) if scenes else {}
    if scenes:
        canvas.legend(width - _MARGIN - LEGEND_WIDTH, 24, colourings[scenes[0]])
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        left, top = _MARGIN + column * (_TILE + _GAP), _HEADER + row * (_TILE + _CAPTION + _GAP)
        outline = (left - 2, top - 2, left + _TILE + 1, top + _TILE + 1)
        canvas.draw.rectangle(outline, PANEL, ALERT if tile.odd else None, 2)
        caption = tile.odd
        if scene := tile.scene:
            # Results on one grid share a frame, so that a shifted or turned one shows.
            frame = union(*(other.frame for other in scenes if _same_range(scene, other)))
            camera = Camera.showing(frame, TOP, _TILE * ZOOM, _TILE * ZOOM, 0.94)
            coloured = dataclasses.replace(scene, colouring=colourings[scene])
            canvas.image.paste(render(coloured, camera), (left, top))
            remark = f" ({tile.odd})" if tile.odd else ""
            caption = f"{tile.voxels:,} voxels{remark}, {span(frame[:, :2]):.4g} across"
        canvas.text(left, top + _TILE + 15, shortened(tile.name, _TILE), BRIGHT)
        canvas.text(left, top + _TILE + 34, caption, ALERT if tile.odd else DIM, 13)
    return canvas


def _same_range(scene: Scene, other: Scene) -> bool:
    box = scene.result.record.request.grid.range
    return scene is other or (box is not None and box == other.result.record.request.grid.range)
