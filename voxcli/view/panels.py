"""The bird's-eye and the oblique view of a scene, with their axes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw

from voxcli.support.extents import Box, span
from voxcli.view.canvas import (
    BRIGHT,
    CENTRE,
    DIM,
    LEFT,
    PANEL,
    RIGHT,
    RULE,
    TEXT,
    Canvas,
    shortened,
    text_width,
)
from voxcli.view.framing import format_tick, ticks
from voxcli.view.objects import CAPTION_LINES, COLOURS, MOST_CAPTIONS, MOVING_CAPTIONS, caption_of, lines_of
from voxcli.view.overlay import FATES
from voxcli.view.raster import OBLIQUE, TOP, Camera, draw_columns, draw_cubes, draw_points
from voxcli.view.scene import Scene
from voxcli.view.space import PATH_COLOUR, STATES
from voxcli.view.wedges import draw_wedges

# Panels are drawn this many times too large and then shrunk, which smooths their edges.
ZOOM = 2

_BOX = "#8fa0bd"
_FLOOR = "#2a3446"

Line = ArrayLike  # its two ends


def render(scene: Scene, camera: Camera, rules: Iterable[Line] = (), rule_colour: str = RULE) -> Image.Image:
    """Draw the scene through `camera`. From straight above, an occupancy grid shows only its slice."""
    backdrop = Image.new("RGB", (camera.width, camera.height), PANEL)
    _draw_lines(backdrop, camera, rules, rule_colour)
    _draw_lines(backdrop, camera, scene.outline, _BOX)
    image = np.array(backdrop)
    rows = np.full(len(scene.centres), "occupied" not in scene.hidden)
    is_overhead = camera.axes[2, 2] == 1
    if scene.space and is_overhead:
        states = scene.space.seen_by(camera)
        for name in STATES.keys() - scene.hidden:
            image[states == STATES[name].code] = STATES[name].colour
        rows &= scene.space.holds(scene.centres[:, 2])
    dropped = [(FATES[name], xyz) for name, xyz in scene.points.items() if name != "kept"]
    for fate, xyz in dropped:
        if not fate.on_top:
            draw_points(image, camera, xyz, fate.colour, _mark_width(len(xyz)))
    colours, least, tiling = scene.colouring.paint()[rows], _mark_width(len(rows)) + 0.1, scene.tiling
    if tiling.polar:
        draw_wedges(image, camera, tiling, scene.cubes[rows], colours, scene.tops(rows))
    elif scene.columns and not is_overhead:
        draw_columns(image, camera, scene.centres[rows], tiling.corner[2], tiling.size, colours, least)
    else:
        draw_cubes(image, camera, scene.centres[rows], tiling.size, colours, least)
    for fate, xyz in dropped:
        if fate.on_top:
            draw_points(image, camera, xyz, fate.colour, _mark_width(len(xyz)))
    picture = Image.fromarray(image)
    _draw_boxes(picture, camera, scene)
    if len(scene.path) and "path" not in scene.hidden:
        _draw_path(picture, camera, scene.path)
    return picture.reduce(ZOOM)


def _draw_boxes(image: Image.Image, camera: Camera, scene: Scene) -> None:
    draw = ImageDraw.Draw(image)
    for box in scene.objects:
        for line in lines_of(box):
            ends = camera.project(line)[:2].T.clip(-1e5, 1e5)
            draw.line(ends.ravel().tolist(), COLOURS[box.voxels > 0], ZOOM + 1)


def _caption_boxes(canvas: Canvas, scene: Scene, camera: Camera, left: int, top: int) -> None:
    """Each takes the nearest free line above or below its box. Those of boxes with no voxel come first."""
    taken: list[tuple[float, float, float]] = []
    width, height = camera.width / ZOOM, camera.height / ZOOM
    ranked = sorted(scene.objects, key=lambda box: (box.voxels > 0, -(box.score or 0)))
    placed = ((box, camera.project(box.corners) / ZOOM) for box in ranked)
    seen = (
        (box, columns.mean(), rows.min())
        for box, (columns, rows, _) in placed
        if columns.max() > 0 and columns.min() < width and rows.max() > 0 and rows.min() < height
    )
    captions = []
    for number, (box, middle, roof) in enumerate(itertools.islice(seen, MOST_CAPTIONS)):
        text = shortened(caption_of(box), width - 8, 12)
        half = text_width(text, 12) / 2
        column, start = np.clip(middle, half + 3, width - half - 3), np.clip(roof - 10, 9, height - 9)
        rivals = [y for x, y, other in taken if abs(column - x) <= half + other + 4]
        rows = (start + 15 * line for line in (CAPTION_LINES if number < MOVING_CAPTIONS else [0]))
        free = (row for row in rows if 9 <= row <= height - 9 and all(abs(row - y) > 14 for y in rivals))
        if (row := next(free, None)) is not None:
            taken.append((column, row, half))
            captions.append((left + column, top + row, text, "#" + bytes(COLOURS[box.voxels > 0]).hex()))
            if row != start:
                end = left + np.clip(middle, 0, width), top + np.clip(roof, 0, height)
                canvas.draw.line((left + column, top + row, *end), DIM)
    for x, y, text, colour in captions:  # over all the lines
        canvas.text(x, y, text, colour, 12, CENTRE, PANEL)


def _draw_path(image: Image.Image, camera: Camera, path: NDArray[np.float64]) -> None:
    """Draw the sensor's path, with a white outline so that it shows on any colour."""
    draw, stops = ImageDraw.Draw(image), camera.project(path)[:2].T.clip(-1e6, 1e6)
    for colour, rim in (((255, 255, 255), ZOOM), (PATH_COLOUR, 0)):
        draw.line(stops.ravel().tolist(), colour, 2 * (ZOOM + rim))
        for stop in stops:
            draw.ellipse([*(stop - 3 * ZOOM - rim), *(stop + 3 * ZOOM + rim)], colour)


def _mark_width(count: int) -> int:
    """The minimum width of a mark: one output pixel, or two if there are few marks."""
    return ZOOM * (1 if count > 2000 else 2)


def _draw_lines(image: Image.Image, camera: Camera, lines: Iterable[Line], colour: str) -> None:
    draw = ImageDraw.Draw(image)
    # Long lines run along the axes, so clamping their ends clips them. A grid may be millions of pixels wide.
    reach = 4 * max(image.size) / camera.scale
    for line in lines:
        ends = np.clip(np.array(line), camera.centre - reach, camera.centre + reach)
        draw.line(camera.project(ends)[:2].T.ravel().tolist(), colour, ZOOM)


def _ticks(camera: Camera, box: Box, axis: int, crowded: bool) -> list[float]:
    """Round tick values along one axis. If `crowded`, their spacing also allows for the labels' widths."""
    low, high = box[:, axis]
    per_unit = camera.scale * np.hypot(*camera.axes[:2, axis]) / ZOOM
    values = ticks(low, high, (48 if axis < 2 else 20) / per_unit)
    widest = max((text_width(format_tick(value)) for value in values), default=0)
    return ticks(low, high, max(48, widest + 24) / per_unit) if crowded else values


def _rules(box: Box, xs: list[float], ys: list[float]) -> list[Line]:
    (x0, y0, z), (x1, y1, _) = box
    return [*(((x, y0, z), (x, y1, z)) for x in xs), *(((x0, y, z), (x1, y, z)) for y in ys)]


def birds_eye(canvas: Canvas, scene: Scene, left: int, top: int, width: int, height: int) -> None:
    camera = Camera.showing(scene.frame, TOP, width * ZOOM, height * ZOOM, 0.9)
    seen = camera.visible()
    xs, ys = _ticks(camera, seen, 0, crowded=True), _ticks(camera, seen, 1, crowded=False)
    canvas.image.paste(render(scene, camera, _rules(seen, xs, ys)), (left, top))
    for x in xs:
        column = (x - seen[0, 0]) * camera.scale / ZOOM
        if text_width(format_tick(x)) / 2 < column < width - 24 - text_width(format_tick(x)) / 2:
            canvas.text(left + column, top + height + 13, format_tick(x), DIM, align=CENTRE)
    for y in ys:
        row = (seen[1, 1] - y) * camera.scale / ZOOM
        if 28 < row < height - 6:
            canvas.text(left - 7, top + row, scene.y_tick(y), DIM, align=RIGHT)
    canvas.text(left + width, top + height + 13, "x", TEXT, 16, RIGHT)
    canvas.text(left - 7, top + 8, scene.axis_names[1], TEXT, 16, RIGHT)
    _caption_boxes(canvas, scene, camera, left, top)
    if scene.space:
        canvas.text(left + width - 10, top + 16, scene.space.title, align=RIGHT, backing=PANEL)


def y_label_width(scene: Scene, width: int, height: int) -> int:
    """The room that `birds_eye` needs to its left."""
    camera = Camera.showing(scene.frame, TOP, width * ZOOM, height * ZOOM, 0.9)
    values = _ticks(camera, camera.visible(), 1, crowded=False)
    return 8 + round(max((text_width(scene.y_tick(y)) for y in values), default=0))


def oblique(canvas: Canvas, scene: Scene, left: int, top: int, width: int, height: int) -> None:
    """Draw the oblique view: from above the corner of low x and low y, framed closely on the voxels."""
    box = scene.close
    longest = max(text_width(scene.y_tick(y)) for y in [0, *ticks(box[0, 1], box[1, 1], span(box) / 20)])
    fill = min(0.92, 1 - 2 * (longest + 20) / width)
    camera = Camera.showing(box, OBLIQUE, width * ZOOM, height * ZOOM, fill)
    xs, ys, zs = (_ticks(camera, box, axis, crowded=axis == 0) for axis in range(3))
    (x0, y0, z0), (x1, y1, z1) = box
    rules = [*_rules(box, [x0, *xs, x1], [y0, *ys, y1]), ((x0, y1, z0), (x0, y1, z1))]
    canvas.image.paste(render(scene, camera, rules, _FLOOR), (left, top))
    if (box[0] > scene.focus[0]).any() or (box[1] < scene.focus[1]).any():
        canvas.text(left + width - 10, top + 16, "close-up", DIM, align=RIGHT, backing=PANEL)

    taken: list[tuple[float, float, float]] = []

    def label(at: ArrayLike, across: int, down: int, text: str, align: float, name: bool = False) -> None:
        """Draw a label, unless it would touch an earlier one, as at a corner."""
        column, row = camera.project(at)[:2, 0] / ZOOM + (left + across, top + down)
        colour, size = (BRIGHT, 16) if name else (TEXT, 14)
        start, end = column + np.array([-align, 1 - align]) * text_width(text, size)
        if not any(
            start < last + 14 and first < end + 14 and abs(row - at) < 16 for first, last, at in taken
        ):
            taken.append((start, end, row))
            canvas.text(column, row, text, colour, size, align, backing=PANEL)

    label(((x0 + x1) / 2, y0, z0), 22, 38, "x", LEFT, name=True)
    label((x0, (y0 + y1) / 2, z0), -24, 40, scene.axis_names[1], RIGHT, name=True)
    label((x0, y1, z1), -8, -24, scene.up, RIGHT, name=True)
    for x in xs:
        label((x, y0, z0), 5, 11, format_tick(x), LEFT)
    for y in ys:
        label((x0, y, z0), -6, 11, scene.y_tick(y), RIGHT)
    for z in zs:
        label((x0, y1, z), -8, -4, format_tick(z), RIGHT)
    _caption_boxes(canvas, scene, camera, left, top)
