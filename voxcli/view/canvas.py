"""Text and legends on a Pillow image."""

from __future__ import annotations

import functools
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from voxcli.view.colours import MISSING, MISSING_TITLE, RAMP, Colouring

BACKGROUND, PANEL, RULE = "#0d1016", "#141923", "#232b3a"
BRIGHT, TEXT, DIM, ALERT = "#f2f5fa", "#c5ccd8", "#8691a4", "#ffb454"

LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0

_BEARING = 2  # room for letters that reach left of their place

LEGEND_WIDTH = 440
_LEGEND_COLUMNS, _LEGEND_ROWS, _LEGEND_LINE = 7, 12, 22


@functools.cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


@functools.cache
def _glyph(letter: str, size: int) -> tuple[Image.Image, float]:
    """A letter's mask and its advance. Pillow would render it anew each time, and sets spaces too narrow."""
    mask = Image.new("L", (2 * size, 2 * size))
    ImageDraw.Draw(mask).text((_BEARING, size), letter, 255, _font(size), "lm")
    return mask, round(size * 0.28) if letter in " ," else _font(size).getlength(letter)


def _glyphs(text: str, size: int) -> list[tuple[Image.Image, float]]:
    """The glyphs of `text`. The font has little beyond ASCII, so other characters are shown as escapes."""
    spelt = "".join(letter if " " <= letter <= "~" else ascii(letter)[1:-1] for letter in text)
    return [_glyph(letter, size) for letter in spelt]


def text_width(text: str, size: int = 14) -> float:
    return sum(advance for _, advance in _glyphs(text, size))


def shortened(text: str, width: float, size: int = 14) -> str:
    """Shorten `text` to `width` pixels from the front, since file names differ at the end."""
    while len(text) > 4 and text_width(text, size) > width:
        text = "..." + text[4:]
    return text


def _class_table(colouring: Colouring) -> tuple[int, int]:
    """The columns and rows of a legend of classes."""
    names = colouring.class_names()[: _LEGEND_COLUMNS * _LEGEND_ROWS]
    columns = min(_LEGEND_COLUMNS, int(LEGEND_WIDTH // (max(map(text_width, names), default=0) + 30)))
    # Beyond a few rows, bare numbers would only repeat the colours.
    return columns, min(-(-len(names) // columns), _LEGEND_ROWS if colouring.remark else 3)


def legend_height(colouring: Colouring) -> int:
    """The legend's height in pixels, measured from the middle of its title."""
    return 28 + _LEGEND_LINE * (max(_class_table(colouring)[1], 3) if colouring.scale == "classes" else 3)


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (width, height), BACKGROUND)
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        colour: str = TEXT,
        size: int = 14,
        align: float = LEFT,
        backing: str = "",
    ) -> None:
        """Draw one line of text, centred vertically on `y`."""
        width, y = text_width(text, size), round(y)
        x = round(x - align * width)
        if backing:
            self.draw.rounded_rectangle((x - 2, y - size // 2 - 1, x + width + 1, y + size // 2), 3, backing)
        for mask, advance in _glyphs(text, size):
            self.image.paste(colour, (round(x) - _BEARING, y - size), mask)
            x += advance

    def swatch(self, x: int, y: int, colour: Any, text: str) -> None:
        self.draw.rectangle((x, y - 6, x + 11, y + 5), tuple(map(int, colour)))
        self.text(x + 18, y, text)

    def legend(self, x: int, y: int, colouring: Colouring) -> None:
        title = "In true colour" if colouring.scale == "rgb" else f"Coloured by {colouring.caption()}"
        self.text(x, y, shortened(title, LEGEND_WIDTH, 15), BRIGHT, 15)
        if colouring.scale == "classes":
            names, palette = colouring.class_names(), colouring.palette()
            columns, rows = _class_table(colouring)
            listed = names if len(names) <= columns * rows else names[: columns * rows - 1]
            for number in range(min(len(names), columns * rows)):
                row, column = divmod(number, columns)
                left, middle = x + column * (LEGEND_WIDTH // columns), y + 28 + _LEGEND_LINE * row
                if number < len(listed):
                    self.swatch(left, middle, palette[number], listed[number])
                else:
                    self.text(left, middle, f"+{len(names) - len(listed):,} more", DIM)
        elif colouring.scale != "rgb":
            self.image.paste(Image.fromarray(RAMP[np.newaxis]).resize((LEGEND_WIDTH, 16)), (x, y + 20))
            for place, text in colouring.marks():
                self.text(x + place * LEGEND_WIDTH, y + 50, text, DIM, align=place)
            if colouring.has_missing:
                self.swatch(x, y + 72, MISSING, MISSING_TITLE)

    def save(self, file: BinaryIO) -> None:
        self.image.save(file, "PNG", compress_level=2)
