"""The bar chart of the performance page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

_BAR, _LEFT, _LONGEST = 20, 170, 400


def write(cases: Mapping[str, Mapping[str, float]], names: Sequence[str], path: Path) -> None:
    """Bars of speed, each case scaled to the first of `names`."""
    parts, top = [], 44
    for case, times in cases.items():
        parts.append(f'<text x="12" y="{top + 13}" font-weight="bold">{case}</text>')
        for name in names:
            width = _LONGEST * times[names[0]] / times[name]
            label, fill = ("voxcli", "#0b7285") if name == names[0] else (name, "#adb5bd")
            parts += [
                f'<text x="{_LEFT - 8}" y="{top + 13}" text-anchor="end">{label}</text>',
                f'<rect x="{_LEFT}" y="{top}" width="{width:.0f}" height="16" fill="{fill}"/>',
                f'<text x="{_LEFT + width + 6:.0f}" y="{top + 13}">{times[name] * 1e3:,.2f} ms</text>',
            ]
            top += _BAR
        top += 14
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{top}" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        '<text x="12" y="24" font-size="15">Points per second on one thread, from empty caches '
        "(longer is faster)</text>\n" + "\n".join(parts) + "\n</svg>\n"
    )
