"""Where two occupancy grids differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from voxcli.operations.occupancy.result import GRIDS, Occupancy
from voxcli.support.differences import (
    Difference,
    anchor_shift,
    missing_array,
    other_cells,
    setting_differences,
)
from voxcli.support.words import counted

_STATES = ("unknown", "free", "occupied")


def differences(a: Occupancy, b: Occupancy) -> list[Difference]:
    """Across layouts, an array that only one of them has is none."""
    found = list(setting_differences(a.meta["grid"], b.meta["grid"], a.meta["grid"]))
    if (shift := anchor_shift(a.lattice, b.lattice)) is None:
        return [*found, other_cells(a.state.size, b.state.size)]
    # Two grids on one lattice may have their own corners, so they are compared where they overlap.
    corners = np.array([a.lattice.offset, b.lattice.offset + shift])
    low = corners.max(axis=0)
    high = np.maximum((corners + np.array([a.lattice.shape, b.lattice.shape])).min(axis=0), low)
    in_a, in_b = (tuple(map(slice, low - corner, high - corner))[::-1] for corner in corners)
    for name, grid, shared in (("A", a, in_a), ("B", b, in_b)):
        if outside := np.count_nonzero(grid.state) - np.count_nonzero(grid.state[shared]):
            sentence = f"{counted(int(outside), 'known voxel')} of {name} outside the other grid"
            found.append(Difference("state", "voxels", sentence, {"only_in": name.lower(), "count": outside}))
    return found + list(_array_differences(a, b, in_a, in_b, low.tolist()))


def _array_differences(
    a: Occupancy, b: Occupancy, in_a: tuple[Any, ...], in_b: tuple[Any, ...], corner: Sequence[int]
) -> Iterator[Difference]:
    """Of the parts `in_a` and `in_b` of the arrays, whose first cell is `corner`."""
    alike = a.history.get("layout") == b.history.get("layout")
    for name in GRIDS:
        first, second = getattr(a, name), getattr(b, name)
        if first is None or second is None:
            other = second if first is None else first
            if other is not None and (alike or (name == "labels" and other.any())):
                yield missing_array(name, second is None)
        elif (unequal := (first := first[in_a]) != (second := second[in_b])).any():
            place = np.unravel_index(unequal.argmax(), unequal.shape)
            figures = {"count": np.count_nonzero(unequal), "of": unequal.size}
            figures.update(cell=np.add(place[::-1], corner).tolist(), a=first[place], b=second[place])
            sentence = "{count:,} of {of:,} voxels differ; the first is x, y, z = {cell}: {a} in A, {b} in B"
            yield Difference(name, "values", sentence.format_map(figures), figures)
            if name == "state":
                for pair, count in enumerate(np.bincount(first[unequal] * 3 + second[unequal])):
                    if count:
                        change = {"count": count, "a": _STATES[pair // 3], "b": _STATES[pair % 3]}
                        sentence = "{count:,} are {a} in A and {b} in B".format_map(change)
                        yield Difference(name, "states", sentence, change)
    if alike and not np.array_equal(a.sensors, b.sensors):
        lengths = {"a": len(a.sensors), "b": len(b.sensors)}
        sentence = "the paths differ, with {a:,} positions in A and {b:,} in B".format_map(lengths)
        yield Difference("sensors", "path", sentence, lengths)
