"""Two scenes side by side as a PNG."""

from __future__ import annotations

from collections.abc import Sequence
from typing import BinaryIO

from voxcli.view.canvas import ALERT, BRIGHT, Canvas, legend_height, shortened
from voxcli.view.panels import birds_eye, oblique, y_label_width
from voxcli.view.picture import KEY_LINE, LINE, MARGIN, WIDTH, draw_keys, keys_of, note_lines
from voxcli.view.scene import Scene

_SIDE = (WIDTH - 3 * MARGIN) // 2
_OBLIQUE_TOP, _OBLIQUE_HEIGHT = 92, 520
_ABOVE_TOP, _ABOVE_HEIGHT = 628, 440
_FOOTER = 1118


def write(scenes: Sequence[Scene], file: BinaryIO) -> None:
    notes = [line for scene in scenes for line in note_lines(scene, f"{scene.title}: ")]
    keys, colouring = [keys_of(scene) for scene in scenes], scenes[0].colouring
    most_keys = max(len(own) for _, own in keys)
    legend_top = _FOOTER + (most_keys and 40 + KEY_LINE * most_keys)
    end = legend_top + legend_height(colouring) + 8
    canvas = Canvas(WIDTH, end + LINE * len(notes))
    for left, scene, (title, own) in zip((MARGIN, 2 * MARGIN + _SIDE), scenes, keys, strict=True):
        canvas.text(left, 32, shortened(scene.title, _SIDE, 24), BRIGHT, 24)
        canvas.text(left, 64, shortened(scene.summary, _SIDE, 16), size=16)
        oblique(canvas, scene, left, _OBLIQUE_TOP, _SIDE, _OBLIQUE_HEIGHT)
        gutter = y_label_width(scene, _SIDE - 80, _ABOVE_HEIGHT)
        birds_eye(canvas, scene, left + gutter, _ABOVE_TOP, _SIDE - gutter, _ABOVE_HEIGHT)
        if own:
            draw_keys(canvas, left, _FOOTER, title, own)
    if any(scene.voxels for scene in scenes):
        canvas.legend(MARGIN, legend_top, colouring)
    for number, note in enumerate(notes):
        canvas.text(MARGIN, end + LINE * number, note, ALERT, 15)
    canvas.save(file)
