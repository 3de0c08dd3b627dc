"""A scene's bird's-eye view as lines of text."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.color import Color
from rich.console import Console
from rich.style import Style
from rich.text import Text

from voxcli.view.colours import MISSING, MISSING_TITLE, RAMP, Colouring
from voxcli.view.framing import format_tick, ticks
from voxcli.view.overlay import FATES
from voxcli.view.raster import TOP, Camera
from voxcli.view.scene import Scene
from voxcli.view.space import PATH_COLOUR, PATH_LETTER, STATES

_SHADES = ".:=+*#%@"
_CLASS_LETTERS = "abcdefghijklmnqrstuv"  # one for each colour, and none that stands for anything else
_MISSING_LETTER = "x"
_SPOTS_AT_ONCE = 1 << 21
_BOX = (110, 122, 145)
# Lines that the heading, the axis, the legend and the next prompt need.
_SPARE_LINES = 9


class _Grid(NamedTuple):
    """Square pixels, two to a character. Of the two, the one with the higher rank gives the letter."""

    letters: NDArray[Any]
    colours: NDArray[np.uint8]
    ranks: NDArray[np.int8]


def show(scene: Scene) -> None:
    screen = Console(markup=False, emoji=False, highlight=False)
    has_colours = screen.color_system in ("256", "truecolor") and not screen.no_color
    rows = max(screen.height - _SPARE_LINES, 12)
    lines = draw(scene, screen.width, rows, has_colours and not screen.options.ascii_only)
    screen.print(*lines, sep="\n", soft_wrap=True)


def draw(scene: Scene, columns: int, rows: int, blocks: bool) -> list[Text]:
    """The picture, its axes and its legend. `blocks` doubles the resolution, but takes colour and Unicode."""
    (x0, y0, _), (x1, y1, _) = scene.frame
    gutter = 1 + max(len(scene.y_tick(y)) for y in [0, *ticks(y0, y1, (y1 - y0) / rows)])
    width = max(columns - gutter - 3, 8)
    scale = min(width / (x1 - x0), 2 * rows / (y1 - y0))
    width, rows = max(min(width, math.ceil(scale * (x1 - x0))), 8), math.ceil(scale * (y1 - y0) / 2 - 1e-6)
    camera = Camera.showing(scene.frame, TOP, width, 2 * max(rows, 1), 0.99)
    grid = _paint(scene, camera)

    (left, bottom, _), (right, top, _) = camera.visible()
    names = {int((top - y) * camera.scale / 2): scene.y_tick(y) for y in ticks(bottom, top, 6 / camera.scale)}
    lines = [Text(f"{scene.axis_names[1]:>{gutter - 1}}", "dim")]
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
    return [*lines, *_legend(scene, columns, blocks)]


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

    def along(line: NDArray[Any]) -> NDArray[Any]:
        low, high = camera.visible() + np.array([[-1], [1]]) / camera.scale
        start, end = line.clip(low, high)
        return np.linspace(start, end, 2 + int(2 * camera.scale * np.abs(end - start).max()))

    rows = np.lexsort((scene.colouring.fractions(), scene.centres[:, 2]))  # the last wins
    if scene.space:
        states, rows = scene.space.seen_by(camera), rows[scene.space.holds(scene.centres[rows, 2])]
        for name in STATES.keys() - scene.hidden:
            put(states == STATES[name].code, STATES[name].letter, STATES[name].colour, 1 + (name == "free"))
    else:
        put_dropped(on_top=False, rank=1)
        for line in scene.outline[scene.outline[:, 0, 2] == scene.outline[:, 1, 2]]:
            across, up, _ = np.abs(line[1] - line[0])
            put(pixels(along(line))[1], "-" if across > up else "|", _BOX, 2)

    # A voxel may be larger than a pixel, so it is sampled at least once in each.
    cubes, letters, colours = scene.cubes, _letters(scene.colouring), scene.colouring.paint()
    widths = scene.tiling.widths(cubes[rows]) * camera.scale * (1.5 if scene.tiling.polar else 1)
    wide, long = (min(math.ceil(width), 4 * max(shape)) for width in widths[:2])
    spots = np.array([((i + 0.5) / wide, (j + 0.5) / long, 0.5) for i, j in np.ndindex(wide, long)])
    batch = _SPOTS_AT_ONCE // len(spots) + 1
    for start in range(0, 0 if "occupied" in scene.hidden else len(rows), batch):
        part = rows[start : start + batch]
        inside, where = pixels(scene.tiling.place(cubes[part, None] + spots).reshape(-1, 3))
        owners = part[np.flatnonzero(inside) // len(spots)]
        put(where, letters[owners], colours[owners], 3)
    put_dropped(on_top=True, rank=4)
    if "path" not in scene.hidden:
        for line in zip(scene.path, [*scene.path[1:], *scene.path[-1:]], strict=True):
            put(pixels(along(np.array(line)))[1], PATH_LETTER, PATH_COLOUR, 5)
    return grid


def _letters(colouring: Colouring) -> NDArray[Any]:
    if colouring.scale == "classes":
        return np.array(list(_CLASS_LETTERS))[colouring.classes() % len(_CLASS_LETTERS)]
    shades = np.array(list(_SHADES))[(colouring.fractions() * (len(_SHADES) - 1)).round().astype(np.intp)]
    return (
        shades
        if colouring.scale == "rgb"
        else np.where(np.isfinite(colouring.values), shades, _MISSING_LETTER)
    )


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


def _legend(scene: Scene, columns: int, blocks: bool) -> Iterator[Text]:
    def key(letter: str, colour: Iterable[int]) -> tuple[str, Style]:
        return "\N{FULL BLOCK}" * len(letter) if blocks else letter, _style(colour)

    colouring = scene.colouring
    title = "".join(letter if letter.isprintable() else "?" for letter in colouring.caption())
    line = Text(title if colouring.scale == "rgb" else f"{title}: ")
    if colouring.scale == "classes":
        names = colouring.class_names()
        listed = names if colouring.remark else names[: len(_CLASS_LETTERS)]
        for name, letter, colour in zip(listed, itertools.cycle(_CLASS_LETTERS), colouring.palette()):
            if len(line) + len(name) + 2 > columns:
                yield line
                line = Text()
            line.append(*key(letter, colour)).append(f" {name}  ")
        if len(listed) < len(names):
            line.append(f"and {len(names) - len(listed):,} more")
    elif colouring.scale != "rgb":
        marks = colouring.marks()
        line.append(f"{marks[0].text} ")
        for number, letter in enumerate(_SHADES):
            line.append(*key(letter * 2, RAMP[number * 255 // (len(_SHADES) - 1)]))
        line.append(f" {marks[-1].text}")
        if colouring.has_missing:
            line.append("  ").append(*key(_MISSING_LETTER, MISSING)).append(f" {MISSING_TITLE}")
    if scene.voxels:
        yield line
    if scene.space:
        line = Text(f"{scene.space.title}:")
        for name, state in STATES.items():
            if name not in scene.hidden:
                line.append("  ").append(*key(state.letter, state.colour)).append(f" {name}")
        yield line
    if len(scene.path) and "path" not in scene.hidden:
        yield Text.assemble(key(PATH_LETTER, PATH_COLOUR), " the sensor's path")
    for name, count in scene.tallies.items():
        if name != "kept":
            marked = (key(FATES[name].letter, FATES[name].colour), " ") if name in scene.points else ()
            yield Text.assemble(*marked, f"{count:,} {FATES[name].title}")
