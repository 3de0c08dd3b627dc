"""How high columns are drawn. Their cells span the grid's height, which says nothing about their points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxcli.options.reductions import OUTSIDE_THE_VALUES
from voxcli.view.tiling import Tiling
from voxcli.voxels import Voxels

_THINNEST = 0.02  # of a column's width


class ColumnTops(NamedTuple):
    title: str | None  # of the feature that they come from. With none, the columns are flat tiles
    heights: NDArray[np.float64] | None  # its values
    drawn: NDArray[np.float64]  # the same, within the cells


def column_tops(result: Voxels, tiling: Tiling) -> ColumnTops | None:
    """For columns, and for pillars with a statistic of z. Of several such statistics, the highest."""
    request, found = result.record.request, _heights(result)
    are_pillars = result.record.lattice.shape[2] == 1 and tiling.size[2] > tiling.size[0]
    if not (request.grid.has_columns or (are_pillars and request.stats and found)):
        return None
    floor, ceiling = tiling.corner[2], tiling.corner[2] + tiling.size[2]
    lowest = min(floor + _THINNEST * tiling.size[0], ceiling)
    if not found:
        return ColumnTops(None, None, np.full(len(result), lowest))
    title = max(found, key=lambda title: np.nansum(found[title]))
    return ColumnTops(title, found[title], np.fmax(found[title], lowest).clip(max=ceiling))


def _heights(result: Voxels) -> dict[str, NDArray[np.float64]]:
    request, found = result.record.request, {}
    for place, field in enumerate(result.record.fields):
        word = request.statistic_word(place) or request.reduce
        if field.casefold() != (f"z_{word}" if request.stats else "z"):
            continue
        values = result.features[:, place].astype(np.float64)
        if word not in OUTSIDE_THE_VALUES:
            found[field if request.stats else f"{word} z"] = values
        elif word == "sum":
            found["mean z"] = values / np.maximum(result.counts, 1)
    return found
