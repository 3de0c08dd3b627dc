"""A scene as a PNG: two views, the legend, the dropped points and a histogram."""

from __future__ import annotations

import collections
import textwrap
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxcli.view.canvas import ALERT, BRIGHT, CENTRE, DIM, RIGHT, RULE, Canvas, legend_height, shortened
from voxcli.view.objects import COLOURS, TITLES, caption_of
from voxcli.view.overlay import FATES
from voxcli.view.panels import birds_eye, oblique, y_label_width
from voxcli.view.scene import CROWDED, Scene
from voxcli.view.space import PATH_COLOUR, STATES

WIDTH, MARGIN = 1600, 24
_PANEL_TOP, _PANEL_HEIGHT, _SPLIT = 92, 620, 620
_FOOTER, _FOOTER_HEIGHT = 762, 122
LINE, KEY_LINE = 22, 19

_BARS, _BAR_HEIGHT, _HISTOGRAM_WIDTH = 12, 58, 560
_BAR = "#4c9be8"
_FEW_BOXES = 8

Key = tuple[tuple[int, int, int] | None, str]


def write(scene: Scene, file: BinaryIO) -> None:
    notes, (title, keys) = note_lines(scene), keys_of(scene)
    end = _FOOTER + max(_FOOTER_HEIGHT, legend_height(scene.colouring) + 8, 36 + KEY_LINE * len(keys))
    canvas = Canvas(WIDTH, end + LINE * len(notes))
    _heading(canvas, scene)
    left = MARGIN + y_label_width(scene, _SPLIT - 100, _PANEL_HEIGHT)
    birds_eye(canvas, scene, left, _PANEL_TOP, _SPLIT - left, _PANEL_HEIGHT)
    oblique(canvas, scene, _SPLIT + 16, _PANEL_TOP, WIDTH - MARGIN - _SPLIT - 16, _PANEL_HEIGHT)
    if scene.voxels:
        canvas.legend(left, _FOOTER, scene.colouring)
    if scene.voxels and scene.crowding is not None:
        _histogram(canvas, _SPLIT + 16, _FOOTER, scene.crowding)
    draw_keys(canvas, _SPLIT + 16 if scene.crowding is None else WIDTH - 330, _FOOTER, title, keys)
    for number, note in enumerate(notes):
        canvas.text(MARGIN, end + LINE * number, note, ALERT, 15)
    canvas.save(file)


def note_lines(scene: Scene, heading: str = "") -> list[str]:
    """The notes, and for boxes too many to be sure of a caption, how many have each."""
    notes = [note[0].upper() + note[1:] for note in map(str, scene.notes)]
    if len(scene.objects) > _FEW_BOXES:
        ranked = sorted(scene.objects, key=lambda box: box.voxels > 0)
        counts = collections.Counter(caption_of(box._replace(score=None)) for box in ranked)
        listed = "; ".join(f"{count:,} x {caption}" for caption, count in counts.items())
        notes.append(textwrap.shorten(f"Boxes: {listed}", 1500, placeholder=" ..."))
    return [line for note in notes for line in textwrap.wrap(heading + note, 170)]


def keys_of(scene: Scene) -> tuple[str, list[Key]]:
    """What is drawn or counted besides the cubes, and a title for that."""
    title, keys = _states(scene) if scene.space else _dropped(scene)
    if len(scene.path) and "path" not in scene.hidden:
        keys.append((PATH_COLOUR, "the sensor's path"))
    for has_voxels, colour in COLOURS.items():
        if count := sum((box.voxels > 0) == has_voxels for box in scene.objects):
            title = "Dropped points and boxes" if title.startswith("Dropped") else title or "Boxes"
            keys.append((colour, f"{TITLES[has_voxels]}: {count:,}"))
    return title, keys


def _heading(canvas: Canvas, scene: Scene) -> None:
    facts = scene.facts
    canvas.text(MARGIN, 32, shortened(scene.title, WIDTH / 2, 24), BRIGHT, 24)
    canvas.text(MARGIN, 64, scene.summary, size=16)
    for y, names in (
        (36, ("axes", "cells", "max points", "max voxels", "where", "drawn up to")),
        (64, ("range", "fitted range")),
    ):
        line = "     ".join(f"{name}: {facts[name]}" for name in names if name in facts)
        canvas.text(WIDTH - MARGIN, y, shortened(line, WIDTH / 2 - 60, 15), DIM, 15, RIGHT)


def histogram(crowding: NDArray[Any]) -> list[tuple[str, int]]:
    """Bars that count voxels by their number of points: one per number, or per power of two if too many."""
    most = len(crowding) - 1
    if most <= _BARS:
        return [(str(count), int(voxels)) for count, voxels in enumerate(crowding) if count or voxels]
    doublings = np.add.reduceat(crowding, 2 ** np.arange(most.bit_length()))
    bars = [("0", int(crowding[0]))] if crowding[0] else []
    for power, voxels in enumerate(doublings.tolist()):
        low, high = 2**power, min(2 ** (power + 1) - 1, most)
        bars.append((f"{low}+" if low == CROWDED else f"{low}-{high}" if low < high else str(low), voxels))
    return bars


def _histogram(canvas: Canvas, left: int, top: int, crowding: NDArray[Any]) -> None:
    canvas.text(left, top, "Voxels by the points they hold", BRIGHT, 15)
    bars = histogram(crowding)
    pitch, floor = min(_HISTOGRAM_WIDTH // len(bars), 80), top + 32 + _BAR_HEIGHT
    tallest = max(voxels for _, voxels in bars)
    canvas.draw.line((left, floor, left + _HISTOGRAM_WIDTH, floor), RULE)
    for number, (name, voxels) in enumerate(bars):
        x, height = left + number * pitch, round(_BAR_HEIGHT * voxels / tallest)
        if voxels:
            canvas.draw.rectangle((x + 3, floor - height, x + pitch - 3, floor), _BAR)
            canvas.text(x + pitch / 2, floor - height - 8, f"{voxels:,}", size=12, align=CENTRE)
        canvas.text(x + pitch / 2, floor + 12, name, DIM, 12 if pitch > 56 else 10, CENTRE)


def _dropped(scene: Scene) -> tuple[str, list[Key]]:
    keys: list[Key] = [
        (FATES[name].colour if name in scene.points else None, f"{count:,} {FATES[name].title}")
        for name, count in scene.tallies.items()
        if name != "kept"
    ]
    if non_finite := scene.shown.record.dropped.non_finite:
        keys.append((None, f"{non_finite:,} NaN or infinite"))
    if scene.crowding is None:
        return "", keys
    return "Dropped points" if keys else "No point was dropped", keys


def _states(scene: Scene) -> tuple[str, list[Key]]:
    return "In the slice", [
        (state.colour, name) for name, state in STATES.items() if name not in scene.hidden
    ]


def draw_keys(canvas: Canvas, left: int, top: int, title: str, keys: list[Key]) -> None:
    canvas.text(left, top, title, BRIGHT, 15)
    for number, (colour, text) in enumerate(keys):
        if colour:
            canvas.swatch(left, top + 26 + KEY_LINE * number, colour, text)
        else:
            canvas.text(left, top + 26 + KEY_LINE * number, text)
