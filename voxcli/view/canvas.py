"""Text and legends on a Pillow image."""

from __future__ import annotations

import functools
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from voxcli.view.colours import CLASSES, RAMP, Colouring

BACKGROUND, PANEL, RULE = "#0d1016", "#141923", "#232b3a"
BRIGHT, TEXT, DIM, ALERT = "#f2f5fa", "#c5ccd8", "#8691a4", "#ffb454"

LEGEND_WIDTH = 440
_LEGEND_COLUMNS, _LEGEND_ROWS = 7, 3


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


def _drawable(text: str) -> str:
    """The font has little beyond ASCII, and an escape says more than an empty box."""
    return "".join(letter if " " <= letter <= "~" else ascii(letter)[1:-1] for letter in text)


def text_width(text: str, size: int = 14) -> float:
    return _font(size).getlength(_drawable(text))


def shortened(text: str, width: float, size: int = 14) -> str:
    """The end of `text`, which is where file names differ."""
    while len(text) > 4 and text_width(text, size) > width:
        text = "..." + text[4:]
    return text


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), BACKGROUND)
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self, x: float, y: float, text: str, colour: str = TEXT, size: int = 14, anchor: str = "lm"
    ) -> None:
        self.draw.text((round(x), round(y)), _drawable(text), colour, _font(size), anchor)

    def swatch(self, x: int, y: int, colour: Any, text: str) -> None:
        self.draw.rectangle((x, y - 6, x + 11, y + 5), tuple(map(int, colour)))
        self.text(x + 18, y, text)

    def legend(self, x: int, y: int, colouring: Colouring) -> None:
        self.text(x, y, shortened(f"Colour: {colouring.title}", LEGEND_WIDTH, 15), BRIGHT, 15)
        marks = colouring.marks()
        if colouring.scale == "classes":
            widest = max((text_width(mark) for mark in marks[: _LEGEND_COLUMNS * _LEGEND_ROWS]), default=0)
            columns = min(_LEGEND_COLUMNS, int(LEGEND_WIDTH // (widest + 30)))
            room = columns * _LEGEND_ROWS
            listed = marks if len(marks) <= room else marks[: room - 1]
            for number in range(min(len(marks), room)):
                row, column = divmod(number, columns)
                left, middle = x + column * (LEGEND_WIDTH // columns), y + 28 + 22 * row
                if number < len(listed):
                    self.swatch(left, middle, CLASSES[number % len(CLASSES)], listed[number])
                else:
                    self.text(left, middle, f"+{len(marks) - len(listed):,} more", DIM)
        elif marks:
            self.image.paste(Image.fromarray(RAMP[np.newaxis]).resize((LEGEND_WIDTH, 16)), (x, y + 20))
            for number, (mark, anchor) in enumerate(zip(marks, ("lm", "mm", "rm"), strict=True)):
                self.text(x + number * LEGEND_WIDTH / 2, y + 50, mark, DIM, anchor=anchor)

    def save(self, file: BinaryIO) -> None:
        self.image.save(file, "PNG", compress_level=2)
