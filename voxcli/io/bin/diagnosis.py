"""Why a file in doubt is not what was assumed, if it is not."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voxcli.cloud import XYZ
from voxcli.io.bin.periods import LONG_WINDOW, Periods
from voxcli.io.bin.planes import PLANES, is_oxford, is_planar
from voxcli.io.bin.values import are_moderate, are_ordinary, impossible_value
from voxcli.io.columns import as_typed
from voxcli.io.source import OtherLayout, Source

_DESCRIBE = "give --columns with the NAME:TYPE of each value in a record, as the file's makers describe it"
_TRANSPOSE = "transpose it, and save it with a row for each point"
_FEWEST_ROWS = 20


def diagnose(source: Source, periods: Periods, whose: str) -> None:
    """Raises `OtherLayout` on clear evidence against the width of `periods`, which `whose` qualifies."""
    assumed = f"the {periods.width} float32 columns {whose}"
    evidence = None if are_moderate(periods.values) else _impossible_values(periods.table)
    if not evidence and not periods.plainly_fits and is_planar(periods):
        cause = f"seems to hold {PLANES}, not {assumed}"
        if is_oxford(periods.sample.file):
            raise OtherLayout(f"{cause}; give --columns oxford", ("oxford",))
        raise OtherLayout(f"{cause}; {_TRANSPOSE}", None)
    if (width := _true_width(periods)) is not None:
        evidence = evidence or f"its values repeat every {4 * width} bytes"
    kind = None if evidence else _other_float(periods)
    if not (evidence or kind):
        return
    from voxcli.io.bin.guessing import likely_layout, table_layout

    guess = table_layout(source, kind) if kind else likely_layout(source, width)
    if guess is not None and guess.columns != periods.width:
        fix = _TRANSPOSE if guess.columns is None else f"give --columns {as_typed(guess.columns)}"
        if isinstance(guess.columns, int):
            assumed, fix = f"the {periods.width} {whose}", f"{fix} or their names"
        raise OtherLayout(f"looks like {guess.title}, not {assumed}; {fix}", guess.columns)
    if evidence:
        raise OtherLayout(f"does not hold {assumed}: {evidence}; {_DESCRIBE}", None)


def _impossible_values(table: NDArray[np.float32]) -> str | None:
    if (found := impossible_value(table)) is None:
        return None
    column, value = found
    name = XYZ[column] if column < 3 else f"column {column + 1}"
    return f"its {name} would have values that no sensor gives, such as {value:.2g}"


def _true_width(periods: Periods) -> int | None:
    """In float32, if it is clearly not the assumed one. Rows of many columns show only in a longer sample."""
    better = periods.better_width
    if periods.plainly_fits or (better is not None and periods.explains_much(better)):
        return better
    if better is None and not periods.may_hide_a_period():
        return None
    width = better or periods.width
    better = Periods(periods.sample.file.windows(LONG_WINDOW, width), width).any_better_width() or better
    return None if better == periods.width else better


def _other_float(periods: Periods) -> str | None:
    """The type that the values may have, although each would be a possible float32."""
    if len(periods.table) < _FEWEST_ROWS:
        return None
    if periods.has_outliers and not are_ordinary(periods.table[:, :3]):
        return "f2"
    return "f8" if not periods.values[:, ::2].any() or periods.repeats_in_pairs() else None
