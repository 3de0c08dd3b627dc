"""Where two occupancy grids differ."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from voxcli.operations.occupancy.result import GRIDS, Occupancy
from voxcli.support.words import counted

_STATES = ("unknown", "free", "occupied")


def differences(a: Occupancy, b: Occupancy) -> list[str]:
    """One line for each difference. Across layouts, an array that only one of them has is none."""
    first, second = a.meta["grid"], b.meta["grid"]
    lines = [f"{key}: {first[key]} in A, {second[key]} in B" for key in first if first[key] != second[key]]
    if (a.lattice.size, a.lattice.anchor) != (b.lattice.size, b.lattice.anchor):
        comparable = a.state.shape == b.state.shape
        return lines + list(_array_differences(a, b, (...,), (...,), (0, 0, 0))) if comparable else lines
    # Two fitted grids on one lattice have their own corners, so they are compared where they overlap.
    corners = np.array([a.lattice.offset, b.lattice.offset])
    low = corners.max(axis=0)
    high = np.maximum((corners + np.array([a.lattice.shape, b.lattice.shape])).min(axis=0), low)
    in_a, in_b = (tuple(map(slice, low - corner, high - corner))[::-1] for corner in corners)
    for name, grid, shared in (("A", a, in_a), ("B", b, in_b)):
        if outside := np.count_nonzero(grid.state) - np.count_nonzero(grid.state[shared]):
            lines.append(f"state: {counted(int(outside), 'known voxel')} of {name} outside the other grid")
    return lines + list(_array_differences(a, b, in_a, in_b, low.tolist()))


def _array_differences(
    a: Occupancy, b: Occupancy, in_a: tuple[Any, ...], in_b: tuple[Any, ...], corner: Sequence[int]
) -> Iterator[str]:
    """Of the parts `in_a` and `in_b` of the arrays, whose first cell is `corner`."""
    alike = a.history.get("layout") == b.history.get("layout")
    for name in GRIDS:
        first, second = getattr(a, name), getattr(b, name)
        if first is None or second is None:
            other = second if first is None else first
            if other is not None and (alike or (name == "labels" and other.any())):
                yield f"{name}: only in {'B' if first is None else 'A'}"
        elif (unequal := (first := first[in_a]) != (second := second[in_b])).any():
            place = np.unravel_index(unequal.argmax(), unequal.shape)
            yield (
                f"{name}: {np.count_nonzero(unequal):,} of {unequal.size:,} voxels differ; the first is "
                f"x, y, z = {np.add(place[::-1], corner).tolist()}: {first[place]} in A, {second[place]} in B"
            )
            if name == "state":
                for pair, count in enumerate(np.bincount(first[unequal] * 3 + second[unequal])):
                    if count:
                        yield f"state: {count:,} are {_STATES[pair // 3]} in A and {_STATES[pair % 3]} in B"
    if alike and not np.array_equal(a.sensors, b.sensors):
        yield f"sensors: the paths differ, with {len(a.sensors):,} positions in A and {len(b.sensors):,} in B"
