"""Tables of timings: with colour and bars on a terminal, and as plain text anywhere else.

rich takes longer to import than a scan takes to voxelize, so only a terminal waits for it, after the work.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple

import click

from voxcli.support.words import printable

_GAP = 3
_WIDEST_BAR, _NARROWEST_BAR = 24, 8
_BARS_FROM = 14  # columns beside the figures


class TimingRow(NamedTuple):
    """A name, figures that are aligned right, and a note."""

    cells: Sequence[str]
    note: str = ""
    bar: float | None = None  # from 0 to 1
    style: str = ""  # in rich's words
    bar_style: str = "cyan"


def print_timing_table(headings: Sequence[str], rows: Sequence[TimingRow | None]) -> None:
    """None is an empty line."""
    blank = TimingRow([""] * len(headings))
    table = [TimingRow(headings, style="bold"), *(row or blank for row in rows)]
    texts = [list(map(printable, row.cells)) for row in table]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    lines = [
        (" " * _GAP).join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in texts
    ]
    if sys.stdout is not None and sys.stdout.isatty():
        _print_in_colour(table, lines)
        return
    lines = [
        f"{line}{'':{_GAP}}{printable(row.note)}".rstrip() for line, row in zip(lines, table, strict=True)
    ]
    click.echo("\n".join(["", lines[0], "-" * len(lines[0]), *lines[1:]]))


def _print_in_colour(table: Sequence[TimingRow], lines: Sequence[str]) -> None:
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    screen = Console()
    room = screen.width - len(lines[0]) - 2 * _GAP - max(len(row.note) for row in table)
    has_bars = any(row.bar for row in table) and screen.width - len(lines[0]) >= _BARS_FROM
    width = min(max(room, _NARROWEST_BAR), _WIDEST_BAR) if has_bars else 0
    drawn = [Text()]
    for row, figures in zip(table, lines, strict=True):
        bar = Text()
        if row.bar and has_bars:
            style, steps = row.bar_style, round(row.bar * 1000)
            for part in screen.render(
                ProgressBar(1000, steps, width, complete_style=style, finished_style=style)
            ):
                # Without its track, which a terminal with few colours would show as a full bar.
                if part.style != screen.get_style("bar.back"):
                    bar.append(part.text, part.style)
        bar.align("left", width)
        gap = " " * _GAP
        line = Text.assemble(
            (figures, row.style), gap, bar, gap * has_bars, (printable(row.note), row.style or "dim")
        )
        line.rstrip()
        drawn.append(line)
    screen.print(*drawn, sep="\n", no_wrap=True, overflow="ellipsis" if "utf" in screen.encoding else "crop")
