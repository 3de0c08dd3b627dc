"""A scene's bird's-eye view as lines of text."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.color import Color
from rich.style import Style
from rich.text import Text

from voxcli.view.colours import CLASSES, RAMP, Colouring
from voxcli.view.framing import format_tick, ticks
from voxcli.view.overlay import FATES
from voxcli.view.raster import TOP, Camera
from voxcli.view.scene import Scene

_SHADES = ".:=+*#%@"
_CLASS_LETTERS = "abcdefghijklmnqrstuv"  # one for each colour, and none that a fate has
_BOX = (110, 122, 145)


class _Grid(NamedTuple):
    """Square pixels, two to a character. Of the two, the one with the higher rank gives the letter."""

    letters: NDArray[Any]
    colours: NDArray[np.uint8]
    ranks: NDArray[np.int8]


def draw(scene: Scene, columns: int, rows: int, blocks: bool) -> list[Text]:
    """The picture, its axes and its legend. `blocks` doubles the resolution, but takes colour and Unicode."""
    (x0, y0, _), (x1, y1, _) = scene.frame
    gutter = 1 + max(len(format_tick(y)) for y in [0, *ticks(y0, y1, (y1 - y0) / rows)])
    width = max(columns - gutter - 3, 8)
    scale = min(width / (x1 - x0), 2 * rows / (y1 - y0))
    width, rows = max(min(width, math.ceil(scale * (x1 - x0))), 8), math.ceil(scale * (y1 - y0) / 2 - 1e-6)
    camera = Camera.showing(scene.frame, TOP, width, 2 * max(rows, 1), 0.99)
    grid = _paint(scene, camera)

    (left, bottom, _), (right, top, _) = camera.visible()
    names = {int((top - y) * camera.scale / 2): format_tick(y) for y in ticks(bottom, top, 6 / camera.scale)}
    lines = [Text(f"{'y':>{gutter - 1}}", "dim")]
    for row in range(camera.height // 2):
        line = Text.assemble((f"{names.get(row, ''):>{gutter - 1}} ", "dim"))
        for (letter, front, back), run in itertools.groupby(_characters(grid, row, blocks)):
            line.append(letter * len(list(run)), _style(front, back))
        lines.append(line)
    axis = ""
    for x in ticks(left, right, 8 / camera.scale):
        start = gutter + int((x - left) * camera.scale) - len(format_tick(x)) // 2
        if start > len(axis) and start + len(format_tick(x)) <= gutter + width + 1:
            axis = axis.ljust(start) + format_tick(x)
    lines.append(Text(f"{axis:{gutter + width}} x", "dim"))
    return [*lines, *_legend(scene, blocks)]


def _paint(scene: Scene, camera: Camera) -> _Grid:
    shape = (camera.height, camera.width)
    grid = _Grid(np.full(shape, " "), np.zeros((*shape, 3), np.uint8), np.zeros(shape, np.int8))

    def put(where: Any, letter: Any, colour: Any, rank: int) -> None:
        grid.letters[where], grid.colours[where], grid.ranks[where] = letter, colour, rank

    def pixels(xyz: NDArray[Any]) -> tuple[NDArray[np.bool_], tuple[NDArray[np.intp], ...]]:
        column, row, _ = camera.project(xyz)
        inside = (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
        return inside, (row[inside].astype(np.intp), column[inside].astype(np.intp))

    def put_dropped(on_top: bool, rank: int) -> None:
        for name, xyz in scene.points.items():
            if name != "kept" and FATES[name].on_top == on_top:
                put(pixels(xyz)[1], FATES[name].letter, FATES[name].colour, rank)

    put_dropped(on_top=False, rank=1)
    (left, right), (bottom, top), _ = np.floor(camera.project(scene.box).clip(-1, max(shape))).astype(int)
    for row in {top, bottom} & set(range(camera.height)):
        put((row, slice(max(left, 0), right + 1)), "-", _BOX, 2)
    for column in {left, right} & set(range(camera.width)):
        put((slice(max(top, 0), bottom + 1), column), "|", _BOX, 2)

    # The highest voxel comes last and wins; among pillars, the one highest on the legend.
    order = np.lexsort((scene.colouring.fractions(), scene.centres[:, 2]))
    centres, letters, colours = (
        scene.centres[order],
        _letters(scene.colouring)[order],
        scene.colouring.paint()[order],
    )
    # A voxel may be larger than a pixel, so it is sampled at least once in each.
    across, along = (math.ceil(edge * camera.scale) for edge in scene.size[:2])
    spots = (
        np.array([((i + 0.5) / across, (j + 0.5) / along, 0.5) for i, j in np.ndindex(across, along)]) - 0.5
    )
    inside, where = pixels((centres[:, None] + spots * scene.size).reshape(-1, 3))
    owners = np.flatnonzero(inside) // len(spots)
    put(where, letters[owners], colours[owners], 3)
    put_dropped(on_top=True, rank=4)
    return grid


def _letters(colouring: Colouring) -> NDArray[Any]:
    if colouring.scale == "classes":
        return np.array(list(_CLASS_LETTERS))[colouring.classes() % len(_CLASS_LETTERS)]
    return np.array(list(_SHADES))[(colouring.fractions() * (len(_SHADES) - 1)).round().astype(np.intp)]


def _characters(grid: _Grid, row: int, blocks: bool) -> Iterator[tuple[str, Any, Any]]:
    """One line's letters, each with its colour and its background's."""
    letters, colours, ranks = (layer[2 * row : 2 * row + 2].swapaxes(0, 1).tolist() for layer in grid)
    for letter, colour, (upper, lower) in zip(letters, colours, ranks, strict=True):
        if not upper and not lower:
            yield " ", None, None
        elif not blocks:
            yield letter[lower > upper], colour[lower > upper], None
        elif upper:
            yield "\N{UPPER HALF BLOCK}", colour[0], colour[1] if lower else None
        else:
            yield "\N{LOWER HALF BLOCK}", colour[1], None


def _style(front: Iterable[int] | None, back: Iterable[int] | None = None) -> Style:
    return Style.from_color(
        *(None if rgb is None else Color.from_rgb(*map(int, rgb)) for rgb in (front, back))
    )


def _legend(scene: Scene, blocks: bool) -> Iterator[Text]:
    def key(letter: str, colour: Iterable[int]) -> tuple[str, Style]:
        return "\N{FULL BLOCK}" * len(letter) if blocks else letter, _style(colour)

    colouring, marks = scene.colouring, scene.colouring.marks()
    title = "".join(letter if letter.isprintable() else "?" for letter in colouring.title)
    line = Text(f"{title}: " if marks else title)
    if colouring.scale == "classes":
        for mark, letter, colour in zip(marks, _CLASS_LETTERS, CLASSES, strict=False):
            line.append(*key(letter, colour)).append(f" {mark}  ")
        if len(marks) > len(CLASSES):
            line.append(f"and {len(marks) - len(CLASSES):,} more")
    elif marks:
        line.append(f"{marks[0]} ")
        for number, letter in enumerate(_SHADES):
            line.append(*key(letter * 2, RAMP[number * 255 // (len(_SHADES) - 1)]))
        line.append(f" {marks[-1]}")
    if len(scene.result):
        yield line
    for name, count in scene.tallies().items():
        if name != "kept":
            marked = (key(FATES[name].letter, FATES[name].colour), " ") if name in scene.points else ()
            yield Text.assemble(*marked, f"{count:,} {FATES[name].title}")
